"""`calibrate`: from labelled records to a calibration, and when that applies."""

import json

import numpy as np
import pytest
from support import fakes
from support.fakes import labelled_records
from support.programs import read_lines, write_lines

from eigendoubt import Calibration, DoubtError
from eigendoubt.decision.calibration import CALIBRATION_FORMAT
from eigendoubt.errors import SetupError

AMBIGUITY_CALIBRATION = Calibration(format=CALIBRATION_FORMAT, ambiguity={"probe": {"bias": 1.0}})
# Few enough to calibrate quickly.
CORRECT_RECORDS = [
    {
        "question": f"Which city is {index}?",
        "answer": "Oslo",
        "samples": ["Oslo"] * 10,
        "correct": True,
    }
    for index in range(80)
]


def test_calibrate_and_score_commands_meet_the_error_rate(invoke_command, tmp_path):
    rows = [row | {"answer_logprobs": [-0.1]} for row in labelled_records(400)]
    source, calibration_path = write_lines(tmp_path / "logs.jsonl", rows), tmp_path / "c.json"
    stdout = invoke_command("calibrate", source, "-o", calibration_path)
    assert "Columns used: question, answer, samples, correct." in stdout
    assert "will be answered" in stdout
    test_path = write_lines(tmp_path / "fresh.jsonl", labelled_records(200, seed=1))
    results = read_lines(invoke_command("score", test_path, "--calibration", calibration_path))
    answered = [row["correct"] for row in results if row["verdict"] == "answer"]
    assert all(row["calibrated"] for row in results)
    assert len(answered) > 83
    assert np.mean(answered) > 0.88


def test_an_unachievable_max_error_names_an_achievable_one(make_doubt):
    rows = [row | {"correct": index % 3 > 0} for index, row in enumerate(CORRECT_RECORDS)]
    with pytest.raises(DoubtError, match=r"They do support --max-error 0\.[3-5]"):
        make_doubt().calibrate(rows)
    with pytest.raises(DoubtError, match="too few"):
        make_doubt().calibrate(labelled_records(5) * 10)


def test_a_calibration_restores_its_settings_and_rejects_others(make_doubt, tmp_path):
    model = fakes.Sampler(lambda *_: "Oslo")
    make_doubt(model=model, temperature=0.7).calibrate(CORRECT_RECORDS).save(tmp_path / "c.json")
    options = {"calibration": tmp_path / "c.json", "model": model}
    result = make_doubt(**options).ask("Q?", methods="risk")
    assert (result.calibrated, len(result.samples), model.seen[-1].temperature) == (True, 10, 0.7)
    for change in ({"model": fakes.Sampler(None, "other")}, {"system": "Hi"}, {"samples": 3}):
        with pytest.raises(SetupError, match="calibrate again"):
            make_doubt(**options | change)
    messages = [{"role": "system", "content": "Rhyme."}, {"role": "user", "content": "Q?"}]
    with pytest.raises(DoubtError, match="another system prompt"):
        make_doubt(**options).ask(messages=messages)
    assert not make_doubt(**options).ask("Q?", samples=["Oslo"] * 3, methods="risk").calibrated


def test_the_adaptive_rule_is_kept(make_doubt):
    model = fakes.Sampler(lambda *_: "Oslo")
    calibration = make_doubt(model=model).calibrate(
        {"question": f"Q{n}", "references": "Oslo"} for n in range(99)
    )
    result = make_doubt(model=model, calibration=calibration).ask("Q?", methods="risk")
    assert (result.calibrated, result.verdict, result.run["stopped_early"]) == (
        True,
        "answer",
        True,
    )


def test_a_newer_format_is_rejected(tmp_path):
    stored = AMBIGUITY_CALIBRATION.model_dump() | {"format": 4}
    (tmp_path / "c.json").write_text(json.dumps(stored))
    with pytest.raises(SetupError, match="upgrade"):
        Calibration.load(tmp_path / "c.json")


def test_a_failed_save_keeps_the_earlier_calibration(tmp_path, monkeypatch):
    path = tmp_path / "gate.json"
    earlier = AMBIGUITY_CALIBRATION
    earlier.save(path)

    def raise_disk_full(_):
        raise OSError("no space left")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        earlier.model_copy(update={"threshold": 0.9}).save(path)
    assert Calibration.load(path) == earlier


def test_a_frequent_wrong_question_counts_once_per_row(make_doubt):
    frequent = {"question": "Which?", "answer": "Oslo", "samples": ["Oslo"] * 10, "correct": False}
    assert make_doubt().calibrate(CORRECT_RECORDS).answered == 1
    with pytest.raises(DoubtError, match="cannot support"):
        make_doubt().calibrate(CORRECT_RECORDS + [frequent] * 15)


def test_adaptive_rounds_and_fixed_samples_do_not_share_a_calibration(make_doubt):
    model = fakes.Sampler(lambda *_: "Oslo")
    rows = [{"question": f"Q{n}", "references": "Oslo"} for n in range(99)]
    result = make_doubt(model=model, calibration=make_doubt(model=model).calibrate(rows)).ask(
        "Q?", methods="risk,dse"
    )
    assert (len(result.samples), result.calibrated) == (10, False)
    assert "adaptive rounds" in result.run["notes"][0]


def test_one_calibration_for_several_languages(make_doubt):
    text = "Der Zug fährt jeden Morgen nach Oslo."
    german = {"question": "Wohin fährt der Zug?", "answer": text, "samples": [text] * 10}
    calibration = make_doubt().calibrate([german | {"correct": True}, *CORRECT_RECORDS])
    assert next(make_doubt(calibration=calibration).score([german])).calibrated
