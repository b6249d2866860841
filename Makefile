PYTHON ?= python3
BIN := .venv/bin
QUESTION ?= When did Dune come out?
export QUESTION

.PHONY: run test test-unit lint docs constraints

run: .venv/.installed
	$(BIN)/eigendoubt ask "$$QUESTION"

test: .venv/.dev-installed
	$(BIN)/pytest

# Only the tests that load no model and start no program.
test-unit: .venv/.dev-installed
	$(BIN)/pytest -m "not integration"

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.installed
	$(BIN)/python docs/generate.py

# Upgrade constraints.txt to the newest versions that pyproject.toml and .ci/uv.toml allow.
constraints:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv
	$(BIN)/uv pip compile -q --config-file .ci/uv.toml --upgrade pyproject.toml -o constraints.txt

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
