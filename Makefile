PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test lint format bench clean

demo: $(READY)
	@$(BIN)/fsm demo

test: $(READY)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(READY)
	$(BIN)/python -m tests.benchmarks.throughput
	$(BIN)/python -m tests.benchmarks.branches
	$(BIN)/python -m tests.benchmarks.history

clean:
	rm -rf .venv fsm-demo dist

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[postgres,dev]'
	@touch $@
