# Each target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-postgres test-oldest lint docs figures

demo: .venv/installed
	$(BIN)/glassfit demo

# One worker per core, each with one BLAS thread, is faster than threads on these small matrices.
PYTEST = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(1)/pytest --numprocesses=auto --dist=worksteal -q

test: .venv/installed-test
	$(call PYTEST,$(BIN))

# Run the SQL tests on a temporary PostgreSQL server. Its programs must be installed.
test-postgres: .venv/installed-postgres-test
	$(BIN)/python tests/io/sql/postgres_server.py $(BIN)/pytest -q tests/io/sql

# Run the tests with every "name>=version" of pyproject.toml pinned to that version. Those releases
# have wheels for Python 3.11.
test-oldest:
	$(PYTHON) -m venv .venv/oldest
	grep -v '^requires' pyproject.toml | grep -oE '"[^"]+>=[0-9.]+"' \
	    | sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv/oldest/pins.txt
	.venv/oldest/bin/python -m pip install --quiet --constraint .venv/oldest/pins.txt --editable '.[test]'
	$(call PYTEST,.venv/oldest/bin)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Build the manual and the API reference. Open site/index.html, or run `.venv/bin/mkdocs serve`
# to get the search box too, which browsers do not allow on pages opened from disk.
docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

# Redraw each docs/figures/*.png from the script of the same name.
figures: .venv/installed
	$(BIN)/python docs/redraw_figures.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "glassfit needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
