"""Results, journals and calibrations of format 2 still open, with all their fields."""

import json
import shutil
from pathlib import Path

import pytest
from support.in_process import invoke_command
from support.programs import read_lines

from eigendoubt import Calibration, read


@pytest.fixture
def stored_directory(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "data/stored-v2", tmp_path / "v2")


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "xlsx"])
def test_results_open_and_are_scored_again(make_doubt, stored_directory, suffix):
    expected_rows = read_lines((stored_directory / "result.jsonl").read_text("utf-8"))
    rows = list(read(stored_directory / f"result.{suffix}"))
    assert len(rows) == 3
    for row, expected in zip(rows, expected_rows, strict=True):
        for name in ("id", "answer", "samples", "passages", "verdict", "cause", "claims"):
            assert row.get(name) == expected.get(name)
        assert row["risk"] == pytest.approx(expected["risk"])
    results = list(make_doubt().score(rows, "risk"))
    assert [(result.id, result.error) for result in results] == [(name, None) for name in "abc"]
    assert [result.answer for result in results] == [row["answer"] for row in expected_rows]


def test_an_interrupted_run_resumes(stored_directory):
    source, output = stored_directory / "long.jsonl", stored_directory / "stopped.jsonl"
    stderr = invoke_command("score", source, "--methods", "snne", "-o", output).stderr
    rows = read_lines(output.read_text())
    assert "are already done" in stderr
    assert [row["id"] for row in rows] == [row["id"] for row in read(source)]
    assert all(row["scores"]["snne"] < 0 for row in rows)
    assert len({row["run"]["score_digest"] for row in rows}) == 1


def test_a_finished_file_is_unchanged(stored_directory):
    output = stored_directory / "result.jsonl"
    expected = output.read_bytes()
    invoke_command("score", stored_directory / "input.jsonl", "-o", output)
    assert output.read_bytes() == expected


def test_a_calibration_keeps_every_field(stored_directory):
    path = stored_directory / "calibration.json"
    expected = json.loads(path.read_text())
    assert Calibration.load(path).model_dump(include=set(expected)) == expected


def test_a_calibration_never_certifies_the_current_score(make_doubt, stored_directory):
    calibration = Calibration.load(stored_directory / "calibration.json")
    row = {"question": "Q?", "answer": "Oslo", "samples": ["Oslo"] * 5 + ["Rome"] * 5}
    [result] = make_doubt(calibration=calibration).score([row])
    assert (result.verdict, result.calibrated) == ("abstain", False)
    assert "Refit it" in result.run["notes"][0]
