# Every target does its own set-up: a virtual environment in .venv, and a browser.

PYTHON ?= python3
# Tests spend a good part of their time waiting for pages, so two cores have room for three.
WORKERS ?= 3
BIN := .venv/bin
INSTALLED := .venv/.installed
LOWEST := .venv/lowest

.PHONY: help setup sandbox demo test test-all test-lowest lint bench

help:
	@echo "make demo      minimize an example, then run its test on the buggy and the fixed app"
	@echo "make test      run the tests, except the slow ones (ARGS='-k name' goes to pytest)"
	@echo "make test-all  run all tests"
	@echo "make test-lowest  run the main job at the lowest versions that pyproject.toml allows"
	@echo "make lint      run ruff, mypy and import-linter"
	@echo "make bench     measure the speed targets beside other reducers (ARGS='--only journey')"
	@echo "make setup     only prepare .venv and a browser"

$(INSTALLED): pyproject.toml $(wildcard startup/*.*)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@

setup: $(INSTALLED)
	@$(BIN)/python scripts/ensure_browser.py

sandbox: $(INSTALLED)
	@$(BIN)/python scripts/ensure_sandbox.py

demo: setup
	@$(BIN)/python scripts/demo.py

# conda-forge has actionlint. Without it and without micromamba, the test of the workflows is skipped.
$(BIN)/actionlint: $(INSTALLED)
	-command -v actionlint || ! command -v micromamba || \
		{ micromamba create -qy -p "$(CURDIR)/.venv/conda" -c conda-forge actionlint && cp .venv/conda/bin/actionlint $@; }

test: setup sandbox $(BIN)/actionlint
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

test-all: setup sandbox $(BIN)/actionlint
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m "" $(ARGS)

# A version with no wheel for this Python is passed over, as it would be of no use to a user either.
test-lowest: $(INSTALLED)
	rm -rf $(LOWEST)
	$(BIN)/uv venv --quiet --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --python $(LOWEST) --resolution lowest-direct --only-binary :all: --compile-bytecode \
		--requirement pyproject.toml "jsonschema>=4.20"
	$(BIN)/uv pip install --quiet --python $(LOWEST) --no-deps --editable .
	@$(LOWEST)/bin/python scripts/ensure_browser.py
	$(LOWEST)/bin/pytest -m "" $(or $(ARGS),tests/test_lowest.py)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[bench]"
	$(BIN)/python -m benchmarks.speed $(ARGS)
