"""Reading and writing each format, including files as users save them."""

import csv
import json
from datetime import date

import openpyxl
import pandas
import polars
import pytest
from support.programs import read_lines, run_command, write_lines

from eigendoubt import limits, read
from eigendoubt.errors import SetupError
from eigendoubt.files.writers import write_rows
from eigendoubt.schema.record import UnreadableRow
from eigendoubt.schema.validation import validate_record

ROWS = [
    {
        "question": "Agent?",
        "answer": "007",
        "samples": ["007", "7"],
        "correct": True,
        "note": "=1+1",
    },
    {
        "question": "a\u2028b;c\n'd",
        "answer": "1.10",
        "samples": ["1.10", "é"],
        "correct": False,
        "note": "<r>x</r>",
    },
    {
        "question": "@Sum?",
        "answer": "-x",
        "samples": ["ab" * 9999] * 3,
        "correct": False,
        "note": "'=2",
    },
]
CLEAN_CSV = 'question,answer,samples,correct\nAgent?,007,"[""007"", 1.10]",true\n'


def read_fields(path, **options):
    names = {"question", "answer", "samples", "correct"}
    return [validate_record(row).model_dump(include=names) for row in read(path, **options)]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "parquet", "xlsx"])
def test_results_round_trip_in_every_format(make_doubt, tmp_path, suffix):
    results = [result.to_dict() for result in make_doubt().score(ROWS, "risk,dse")]
    write_rows(tmp_path / f"out.{suffix}", results)
    for row, result in zip(read(tmp_path / f"out.{suffix}"), results, strict=True):
        assert row.pop("scores") == pytest.approx(result.pop("scores"))
        assert row.pop("risk") == pytest.approx(result.pop("risk"))
        assert dict(row) | {"correct": validate_record(row).correct} == result


def test_no_cell_becomes_a_formula(make_doubt, tmp_path):
    for name in ("out.csv", "out.xlsx"):
        write_rows(
            tmp_path / name, [result.to_dict() for result in make_doubt().score(ROWS, "snne")]
        )
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [rows[0]["note"], rows[2]["question"], rows[0]["scores.snne"][0]] == [
        "'=1+1",
        "'@Sum?",
        "-",
    ]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.data_type for cell in sheet[2] if cell.value == "=1+1"] == ["s"]


def test_parquet_keeps_types_and_stores_mixed_types_as_text(tmp_path):
    rows = [
        {"question": "Q", "day": date(2020, 1, 2), "id": n or "x", "e": {}} for n in range(3000)
    ]
    write_rows(tmp_path / "out.parquet", rows)
    assert list(read(tmp_path / "out.parquet"))[1] == rows[1] | {"id": "1", "e": "{}"}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        'Question; Answer ;SAMPLES;Correct\nAgent?;007;"[""007"", 1.10]";Yes\n',
        "My export\n,,,\n" + CLEAN_CSV + "\n,,,\n",
        "question,answer,sample_2,sample_1,sample_10,correct\nAgent?,007,1.10,007,,1\n",
    ],
)
def test_csv_variants_give_the_same_record(tmp_path, text):
    (tmp_path / "in.csv").write_bytes(text.encode())
    expected = {"question": "Agent?", "answer": "007", "samples": ["007", "1.10"], "correct": True}
    assert read_fields(tmp_path / "in.csv") == [expected]


def test_json_lines_with_bom_crlf_and_an_invalid_line(tmp_path):
    text = '\ufeff{"question": "a\u2028b", "answer": 1.10}\r\n\n{oops\n{"Question": "c"}'
    (tmp_path / "in.jsonl").write_bytes(text.encode())
    first, broken, last = read(tmp_path / "in.jsonl")
    assert (first, last) == ({"question": "a\u2028b", "answer": "1.10"}, {"question": "c"})
    assert broken.message.startswith("line 3: not valid JSON")


def test_xlsx_number_formats_are_applied(tmp_path):
    workbook = openpyxl.Workbook()
    for cells in (["Log"], [], ["Prompt", "Answer", "Reply 1", "Reply 2"], ["Agent?", 7, 1.1, 3]):
        workbook.active.append(cells)
    workbook.active["B4"].number_format, workbook.active["C4"].number_format = "000", "0.00"
    workbook.save(tmp_path / "in.xlsx")
    [row] = read_fields(tmp_path / "in.xlsx", columns={"question": "prompt", "samples": "reply"})
    assert (row["question"], row["answer"], row["samples"]) == ("Agent?", "007", ["1.10", "3"])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("in.csv", b"prompt,answer\nQ,A\n", "--column question=NAME"),
        ("in.csv", b"question\nok\ncaf\xe9\n", "line 3 is not UTF-8"),
        ("in.csv", b'question\n"open\nnext\n', "line 2"),
        ("in.csv", b"question,question\na,b\n", "two columns"),
        ("in.jsonl", '{"question": "Q"}'.encode("utf-16"), "not UTF-8"),
        ("in.json", b"[" * 100_000, "nested more than"),
        ("in.xlsx", b"question\n", "not an xlsx"),
        ("in.parquet", b"question\n", "not a valid Parquet"),
        ("in.jsonl", '\n{"question": "Q"}'.encode("utf-16"), "not UTF-8"),
        ("in.jsonl", '{"question": "Q"}'.encode("utf-16-be"), "not UTF-8"),
        ("in.xls", b"question\n", "not supported"),
        ("in.parquet.gz", b"question\n", "not supported"),
    ],
)
def test_an_unreadable_file_is_rejected_with_its_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(SetupError, match=cause):
        list(read(tmp_path / name))


@pytest.mark.integration
def test_oversized_input_is_rejected_within_memory_and_cpu_limits(tmp_path):
    resource = pytest.importorskip("resource")
    valid_line = json.dumps(ROWS[0]).encode()
    with (tmp_path / "in.jsonl").open("wb") as file:
        file.write(valid_line + b"\n" + b'{"a":' * 5000 + b"\n" + b'{"question": "')
        file.seek(40 * limits.MAX_LINE_BYTES)
        file.write(b"\n" + valid_line)

    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    arguments = ["score", tmp_path / "in.jsonl", "--methods", "snne"]
    rows = read_lines(run_command(*arguments, status=1, preexec_fn=set_resource_limits).stdout)
    errors = [None, "line 2: nested more than 32 deep", "line 3: it is over 16 MiB long", None]
    assert [row.get("error") for row in rows] == errors


def test_a_row_with_too_many_cells_is_unreadable(tmp_path):
    (tmp_path / "in.csv").write_text("question,answer\nWho, me?,Yes\n")
    [row] = read(tmp_path / "in.csv")
    assert isinstance(row, UnreadableRow)
    assert "line 2" in row.message


def test_a_seeded_subset_is_repeatable_and_in_order(tmp_path):
    path = write_lines(tmp_path / "in.jsonl", [{"question": "Q", "id": n} for n in range(99)])
    first, repeated, other = ([row["id"] for row in read(path, limit=9, seed=s)] for s in (1, 1, 2))
    assert first == repeated == sorted(first) != other


@pytest.mark.parametrize("library", [pandas, polars])
def test_frames_round_trip(make_doubt, library):
    frame = make_doubt().score(library.DataFrame([row | {"risk": 5} for row in ROWS]), "risk,nss")
    assert isinstance(frame, library.DataFrame)
    assert list(frame["answer"]) == ["007", "1.10", "-x"]
    assert (list(frame["scores.nss"]), list(frame["input_risk"])) == ([2, 2, 1], [5] * 3)
    assert list(make_doubt().score(frame, "risk")["risk"]) == list(frame["risk"])
