"""A calibration is valid only for the weights, models and settings that it was fitted to."""

import pytest
from support.fakes import labelled_records

from eigendoubt import Calibration, settings
from eigendoubt.decision import score_digest
from eigendoubt.decision.score_digest import compute_score_digest
from eigendoubt.models.local.hub import MODEL_REVISIONS


@pytest.fixture
def compute_digest_with_file(tmp_path_factory, monkeypatch):
    def compute_digest(name, content):
        directory = tmp_path_factory.mktemp("package")
        (directory / "nested").mkdir()
        (directory / "nested" / name).write_bytes(content)
        monkeypatch.setattr(score_digest, "PACKAGE_DIRECTORY", directory)
        return compute_score_digest({})

    return compute_digest


@pytest.mark.parametrize("name", ["risk.json", "probes.npz", "adapter.safetensors"])
def test_each_weight_file_changes_the_digest(compute_digest_with_file, name):
    first, same, other = (compute_digest_with_file(name, data) for data in (b"1", b"1", b"2"))
    assert first == same != other


def test_line_endings_do_not_change_the_digest(compute_digest_with_file):
    assert len({compute_digest_with_file("risk.json", data) for data in (b"1\n", b"1\r\n")}) == 1


def test_only_settings_that_affect_risk_change_the_digest():
    default_digest = compute_score_digest({})
    assert compute_score_digest({"temperature": 0.5}) != default_digest
    assert compute_score_digest({"temperature": 1.0, "seed": 7}) == default_digest


def test_another_model_revision_invalidates_a_calibration(make_doubt, tmp_path, monkeypatch):
    records, path = labelled_records(120), tmp_path / "calibration.json"
    make_doubt().calibrate(records, max_error=0.4).save(path)
    assert Calibration.load(path).score_digest
    assert next(make_doubt(calibration=path).score(records[:1])).calibrated
    monkeypatch.setitem(MODEL_REVISIONS, settings.DEFAULT_NLI, "f" * 40)
    assert not next(make_doubt(calibration=path).score(records[:1])).calibrated
