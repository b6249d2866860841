"""Results, caches, journals and calibrations of format 1 still open, with all their fields."""

import shutil
from pathlib import Path

import pytest
from support.in_process import invoke_command
from support.programs import read_lines

from eigendoubt import Calibration, read


@pytest.fixture
def stored_directory(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "data/stored-v1", tmp_path / "v1")


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "xlsx"])
def test_results_open_and_are_scored_again(make_doubt, stored_directory, suffix):
    first, second = rows = list(read(stored_directory / f"result.{suffix}"))
    assert (first["verdict"], second["verdict"], second["team"]) == (
        "answer",
        "abstain",
        "=history",
    )
    assert first["scores"] == pytest.approx({"snne": -3.2472508745, "risk": 0.0529684295})
    assert second["meanings"][0] == {"text": "1869", "share": 0.5}
    results = list(make_doubt().score(rows, "risk,snne"))
    assert [result.verdict for result in results] == ["answer", "abstain"]
    assert (results[0].scores["snne"], results[1].team) == (-3.2472508745, "=history")


def test_the_cache_serves_every_request(make_doubt, stored_directory):
    # Nothing listens there, so any request would end the run.
    doubt = make_doubt(
        model="m", base_url="http://127.0.0.1:18099/v1", cache=stored_directory / "cache"
    )
    results = list(doubt.score(read(stored_directory / "questions.jsonl"), "snne"))
    assert [(result.error, len(result.samples)) for result in results] == [(None, 10)] * 2


def test_an_interrupted_run_resumes(stored_directory):
    output = stored_directory / "stopped.jsonl"
    stderr = invoke_command(
        "score", stored_directory / "long.jsonl", "--methods", "snne", "-o", output
    ).stderr
    rows = read_lines(output.read_text())
    assert "139 of" in stderr
    assert [row["id"] for row in rows] == [
        row["id"] for row in read(stored_directory / "long.jsonl")
    ]
    assert len({row["run"]["format"] for row in rows}) == 1


def test_a_calibration_opens_and_runs_with_the_stricter_threshold(make_doubt, stored_directory):
    calibration = Calibration.load(stored_directory / "calibration.json")
    assert (calibration.max_error, calibration.certified_on) == (0.3, 173)
    assert calibration.weights["dissent"] == 3.027
    row = {"question": "Q?", "answer": "Oslo", "samples": ["Oslo"] * 5 + ["Rome"] * 5}
    [result] = make_doubt(calibration=calibration).score([row])
    assert 0.2 < result.risk < calibration.threshold
    assert (result.verdict, result.calibrated) == ("abstain", False)
    assert "Refit it" in result.run["notes"][0]
    strict_doubt = make_doubt(calibration=calibration.model_copy(update={"threshold": 0.01}))
    assert next(strict_doubt.score([row | {"samples": ["Oslo"] * 10}])).verdict == "abstain"


def test_a_field_added_in_format_2_is_an_input_field(make_doubt, stored_directory):
    [result] = make_doubt().score(
        [next(read(stored_directory / "result.jsonl")) | {"cause": "flood"}]
    )
    assert (result.input_cause, result.cause) == ("flood", "supported")


def test_a_finished_file_is_unchanged(stored_directory):
    expected = (stored_directory / "result.jsonl").read_bytes()
    invoke_command(
        "score",
        stored_directory / "input.jsonl",
        "--methods",
        "risk,snne",
        "-o",
        stored_directory / "result.jsonl",
    )
    assert (stored_directory / "result.jsonl").read_bytes() == expected
