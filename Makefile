PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PACKAGES := --editable '.[postgres,web,dev]'
# One more than the cores, as many tests wait for a lease, a retry or another process.
TEST_WORKERS ?= $(shell $(BIN)/python -c 'import os; print(min((os.cpu_count() or 1) + 1, 4))')
BENCHMARKS := response workers application growth sizes crowded tenants branches history business records proofs monitor large

.PHONY: demo test soak lint format bench bench-scale release clean install-with-uv

demo: $(READY)
	@$(BIN)/fsm demo

# The many processes that tests start need bytecode, even if Python is set to write none.
test: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses=$(TEST_WORKERS) --dist=worksteal

# The long forms of the fault tests and the random ones, and then the proof that they can fail.
soak: $(READY)
	FSM_TEST_SOAK=1 FSM_TEST_EXAMPLES=200 CI=true PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --timeout=900 --session-timeout=4500 \
		--numprocesses=2 -rP --show-capture=stdout tests/faults tests/model tests/fuzz tests/trees/test_random_trees.py \
		tests/business/test_random_histories.py tests/proof/test_against_the_engine.py
	$(BIN)/python -m tests.model.mutations

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# For a part of it, or for the chart: make bench ARGS=--help
bench: $(READY)
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -u -m tests.benchmarks.throughput $(ARGS)

bench-scale: $(READY)
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python -u -m tests.benchmarks.$$name || status=1; echo; done; exit $$status

# Pythons are found on the PATH or fetched by uv. To name them: make release PYTHONS="path/to/python3.12 ..."
release: $(READY)
	$(BIN)/python -m tests.release.matrix $(PYTHONS)

clean:
	rm -rf .venv fsm-demo dist

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PACKAGES)
	@touch $@

# The same in a fraction of the time. It is not the default, because uv does not read pip's settings.
install-with-uv:
	$(PYTHON) -m venv --without-pip .venv
	$(PYTHON) -m pip install --quiet --upgrade --only-binary=:all: --target .venv/uv uv
	.venv/uv/bin/uv pip install --quiet --python $(BIN)/python pip $(PACKAGES)
	@touch $(READY)
