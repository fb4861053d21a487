PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
BENCHMARKS := throughput response workers growth crowded branches history monitor

.PHONY: demo test lint format bench clean

demo: $(READY)
	@$(BIN)/fsm demo

# Compiled first for the many processes that tests start, in case Python is set to write no bytecode.
test: $(READY)
	@$(BIN)/python -m compileall -q fsm_engine
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(READY)
	$(BIN)/pip install --quiet --editable '.[bench]'
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python -u -m tests.benchmarks.$$name || status=1; echo; done; exit $$status

clean:
	rm -rf .venv fsm-demo dist

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[postgres,web,dev]'
	@touch $@
