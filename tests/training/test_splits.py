"""No question is both fitted on and reported on."""

import json

import pytest
from support.programs import write_lines

from training import splits


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "HELD_OUT_ROW_COUNTS", {"counted": 10})
    monkeypatch.setattr(splits, "QUESTION_FILES", ["listed"])
    for name in ("recorded", "questions"):
        (tmp_path / name).mkdir()
    (tmp_path / "questions/listed.json").write_text(json.dumps([{"question": "city 10"}]))
    for name in ("counted", "hashed"):
        rows = [{"question": f"City {index}?"} for index in range(200)]
        write_lines(tmp_path / f"recorded/{name}.jsonl", rows)
    return tmp_path


@pytest.mark.parametrize(("name", "low", "high"), [("counted", 189, 189), ("hashed", 55, 95)])
def test_the_splits_partition_a_file(data_directory, name, low, high):
    development, held_out = (
        {row["question"] for row in load_rows(data_directory, f"recorded/{name}")}
        for load_rows in (splits.load_development_rows, splits.load_held_out_rows)
    )
    assert (development & held_out, len(development | held_out)) == (set(), 200)
    assert held_out >= {f"City {index}?" for index in range(11)}
    assert low <= len(development) <= high
