PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint dev results benchmarks

demo: $(VENV)/.train
	$(BIN)/casewise demo --port $(PORT)

# The tests of the training package import torch, which must not share a process with FAISS.
test: dev
	$(BIN)/pytest --quiet tests/training
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup --ignore tests/training

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

results: dev
	$(BIN)/python -m benchmarks.results

benchmarks: dev
	$(INSTALL) '.[bench]'
	for name in serving soak scale mmd; do $(BIN)/python -m benchmarks.$$name || exit; done

dev: $(VENV)/.dev

$(VENV)/.train: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Casewise needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	scripts/install-torch $(BIN)/pip
	$(INSTALL) '.[train]'
	touch $@

$(VENV)/.dev: $(VENV)/.train
	$(INSTALL) '.[train,ray,dev]'
	touch $@
