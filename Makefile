# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLING := "Installing into $(VENV). The first time takes a few minutes and, on Linux, about 6 GB."

.PHONY: demo test lint

demo: $(VENV)/.runtime
	$(BIN)/sawtk train demo --work-dir "work_dirs/demo/$$(date +%Y%m%d_%H%M%S)"

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: setup.cfg requirements/runtime.txt | $(BIN)/python
	@echo $(INSTALLING)
	$(BIN)/python -m pip install -q -c requirements/constraints.txt -e .
	touch $@

$(VENV)/.dev: setup.cfg $(wildcard requirements/*.txt) | $(BIN)/python
	@echo $(INSTALLING)
	$(BIN)/python -m pip install -q -c requirements/constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.runtime
