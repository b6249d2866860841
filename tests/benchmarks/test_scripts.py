"""The benchmark and training scripts stay consistent with the package."""

import importlib
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = sorted(
    f"{directory}.{path.stem}"
    for directory in ("benchmarks", "training")
    for path in (ROOT / directory).glob("*.py")
)
SCRIPTS_WITH_HELP = "ambiguity fidelity gate judges limits load papers scale speed".split()
pytestmark = pytest.mark.integration  # Some scripts import torch and transformers.


@pytest.mark.parametrize("name", [*MODULES, "benchmarks.peers.plain"])
def test_module_imports(name):
    assert importlib.import_module(name).__doc__


@pytest.mark.parametrize("name", SCRIPTS_WITH_HELP)
def test_help_shows_the_usage(name, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "benchmarks" / f"{name}.py"), run_name="__main__")
    assert f"python -m benchmarks.{name}" in capsys.readouterr().out


def test_scale_times_every_measure(tmp_path, capsys):
    importlib.import_module("benchmarks.scale").benchmark_measures(tmp_path)
    assert "| 50 | 50 | 3 |" in capsys.readouterr().out
