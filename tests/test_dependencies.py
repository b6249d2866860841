"""pyproject.toml excludes broken releases, and constraints.txt agrees with it."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
SPECIFIERS = {
    canonicalize_name(requirement.name): requirement.specifier
    for requirement in map(Requirement, [*PROJECT["dependencies"], *EXTRAS])
    if requirement.name != PROJECT["name"]
}


@pytest.mark.parametrize(
    ("name", "version"),
    [("httpx2", "2.19.0"), ("httpx2", "2.19.1"), ("pint", "0.24.3"), ("jinja2", "3.1.5")],
)
def test_a_broken_release_is_excluded(name, version):
    assert version not in SPECIFIERS[name]


def test_every_dependency_is_pinned_within_its_bounds():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert SPECIFIERS.keys() <= {pin.name for pin in pins}
    for pin in pins:
        [specifier] = pin.specifier
        assert pin.name not in SPECIFIERS or specifier.version in SPECIFIERS[pin.name]
