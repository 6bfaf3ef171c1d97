PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# pip compiles everything but an editable package.
COMPILE := $(BIN)/python -m compileall -q src data_modules

.PHONY: run test benchmark

run: .venv/.installed
	$(BIN)/python scripts/train.py modality=genes

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

benchmark: .venv/.installed-peers
	$(BIN)/python scripts/benchmark.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(COMPILE)
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	$(COMPILE)
	touch $@ .venv/.installed
