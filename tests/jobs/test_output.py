"""A rerun preserves the user's edits, and rejects corrupt data."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from eigendoubt import read
from eigendoubt.errors import SetupError
from eigendoubt.files.spool import Spool
from eigendoubt.files.writers import write_rows
from eigendoubt.jobs.journal import Journal
from eigendoubt.jobs.output import Output, validate_output_path
from eigendoubt.schema.result import RESULT_FORMAT
from eigendoubt.schema.validation import to_row

RECORDS = [{"question": f"Q{n}", "answer": 7, "samples": ["7", "8"], "team": "a"} for n in range(3)]
RESULT_FIELDS = {"scores": {"snne": 0.25}, "calibrated": False, "run": {"format": RESULT_FORMAT}}


def run_job(path, failing=(), overwrite=False, before_finish=lambda: None, records=RECORDS):
    """Return the indices of the records that were scored."""
    with Spool(records) as spool, Output(path, spool, "the job", "digest", overwrite) as output:
        pending = [index for index, _ in output.iter_pending()]
        for index in pending:
            output.add(index, RESULT_FIELDS | ({"error": "timed out"} if index in failing else {}))
        before_finish()
        output.finish()
    return pending


def edit_rows(path, **changes):
    write_rows(path, [to_row(row) | changes for row in read(path)])


def test_an_untouched_workbook_is_completed(tmp_path):
    run_job(tmp_path / "out.xlsx", failing=[1])
    assert run_job(tmp_path / "out.xlsx") == [1]


@pytest.mark.parametrize(
    "change",
    [
        lambda workbook: workbook.create_sheet("mine").append(["notes"]),
        lambda workbook: setattr(
            workbook.active["A2"], "comment", openpyxl.comments.Comment("Hm", "me")
        ),
        lambda workbook: setattr(workbook.active["A2"], "font", openpyxl.styles.Font(bold=True)),
    ],
)
def test_an_edited_workbook_is_not_replaced(tmp_path, change):
    run_job(path := tmp_path / "out.xlsx", failing=[1])
    change(workbook := openpyxl.load_workbook(path))
    workbook.save(path)
    expected = path.read_bytes()
    with pytest.raises(SetupError, match="--overwrite"):
        run_job(path)
    assert path.read_bytes() == expected
    assert run_job(path, overwrite=True) == [0, 1, 2]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_notes_and_labels_on_a_failed_row_are_kept(tmp_path, suffix):
    run_job(path := tmp_path / f"out.{suffix}", failing=[1])
    edit_rows(path, note="ask Zoë", team="b", correct="yes")
    assert run_job(path, failing=[1]) == run_job(path) == [1]
    assert {(r["note"], r["team"], r["correct"]) for r in read(path)} == {("ask Zoë", "b", "yes")}


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "xlsx"])
def test_unreadable_rows_do_not_look_like_edits(tmp_path, suffix):
    (source := tmp_path / "in.csv").write_text("question,answer,samples\nQ,#REF!,[]\nQ,A,[oops\n")
    records = [*read(source), *RECORDS]
    for _ in range(2):
        scored = run_job(tmp_path / f"out.{suffix}", failing=[0, 1], records=records)
    assert scored == [0, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "My title\n" + text, "above its rows"),
        (lambda text: text.replace("Q1", "Edited?"), "`question` was edited in row 2"),
        (lambda text: text + text.splitlines()[1], "row 1 twice"),
    ],
)
def test_an_edit_that_cannot_be_kept_is_rejected(tmp_path, change, cause):
    run_job(path := tmp_path / "out.csv", failing=[1])
    path.write_text(change(path.read_text("utf-8-sig")))
    with pytest.raises(SetupError, match=cause):
        run_job(path)


def test_an_edit_during_the_run_is_kept(tmp_path):
    run_job(path := tmp_path / "out.csv", failing=[1])
    with pytest.raises(SetupError, match="changed during this run"):
        run_job(path, before_finish=lambda: edit_rows(path, note="mine"))
    assert run_job(path) == []
    assert [row["note"] for row in read(path)] == ["mine"] * 3


def test_output_inside_the_input_directory_is_rejected(tmp_path):
    with pytest.raises(SetupError, match="part of this run's input"):
        validate_output_path(tmp_path / "out.parquet", tmp_path)


@pytest.fixture
def journal(tmp_path):
    stopped = Journal(tmp_path / "out.jsonl.partial", "the job", overwrite=False)
    run_fields = {"format": RESULT_FORMAT, "score_digest": "digest"}
    for number in (0, 1):
        stopped.add(number, RESULT_FIELDS | {"scores": {"snne": 0.125 + number}, "run": run_fields})
    stopped.close(keep=True)
    return stopped.path


def test_rows_with_another_score_digest_are_scored_again(journal):
    with (
        Spool(RECORDS) as spool,
        Output(journal.with_suffix(""), spool, "the job", "other digest") as output,
    ):
        assert [number for number, _ in output.iter_pending()] == [0, 1, 2]


@pytest.mark.parametrize("damage", [b"1.725", b"1.1\xff{"])
def test_a_damaged_row_is_scored_again(journal, caplog, damage):
    journal.write_bytes(journal.read_bytes().replace(b"1.125", damage))
    assert run_job(journal.with_suffix("")) == [1, 2]
    assert "damaged rows (1)" in caplog.text


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:5000],
        lambda data: data[:18] + b"\x09" + data[19:],
        lambda data: bytes(100) + data[100:],
        lambda data: data[:8192] + b"\xff" * 64 + data[8256:],
        lambda data: data.replace(b"the job", b"the \xffob"),
        lambda data: data.replace(b"failed INT", b"fa\xffled INT"),
    ],
)
def test_a_damaged_journal_is_reported_and_overwrite_replaces_it(journal, damage):
    journal.write_bytes(data := damage(journal.read_bytes()))
    with pytest.raises(SetupError, match=r"partial is damaged.*--overwrite"):
        run_job(journal.with_suffix(""))
    assert journal.read_bytes() == data
    assert run_job(journal.with_suffix(""), overwrite=True) == [0, 1, 2]


def test_overwrite_does_not_replace_a_locked_journal(journal):
    running = Journal(journal, "the job", overwrite=False)
    with pytest.raises(SetupError, match="another run"):
        run_job(journal.with_suffix(""), overwrite=True)
    running.close(keep=True)


def test_a_version_1_journal_gains_checksums(tmp_path):
    path = Path(
        shutil.copy(Path(__file__).parents[1] / "data/stored-v1/stopped.jsonl.partial", tmp_path)
    )
    with closing(sqlite3.connect(path)) as db, db:
        [job] = db.execute("SELECT key FROM job").fetchone()
        db.execute("UPDATE rows SET added = substr(added, 9) WHERE number = 3")
    for _ in range(2):
        journal = Journal(path, job, overwrite=False)
        assert (journal.finished_count, journal.get(3)) == (138, None)
        journal.close(keep=True)
