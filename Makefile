PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP ?= $(BIN)/python -m pip
INSTALL := $(PIP) install --quiet --no-compile --constraint constraints.txt --editable

# pip compiles nothing, so Python must keep what it compiles, or each new process starts four times slower.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs wheel

demo: .venv/installed | results/demo/surfaces.yaml
	$(BIN)/xilskorch scan results/demo/surfaces.yaml --accept 1
	$(BIN)/xilskorch run results/demo/surfaces.yaml

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

wheel: .venv/installed
	.ci/wheel

results/demo/surfaces.yaml: | .venv/installed
	$(BIN)/python examples/surface_photos.py results/demo

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch .venv/installed $@
