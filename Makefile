# To choose the interpreter: make PYTHON=/path/to/python3.14
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-warn-conflicts \
	--only-binary :all: --constraint constraints.txt

.PHONY: install run test lint faults bench bench-accuracy bench-serving bench-batches bench-learning \
	bench-records bench-routes FORCE
.PRECIOUS: %/pyvenv.cfg

install: .venv/.developing

# Create a virtual environment, or replace one whose interpreter is missing or of another version.
%/pyvenv.cfg: FORCE
	@test -x $*/bin/pip && scripts/find-python $(PYTHON_VERSION) $*/bin/python >/dev/null 2>&1 || { \
		python=$$(scripts/find-python $(PYTHON_VERSION) "$(PYTHON)") && "$$python" -m venv --clear $*; }

# Serving needs only this half, which is the quicker one.
.venv/.serving: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(PIP_INSTALL) --editable .
	@touch $@

# --no-deps: openapi-python-client caps httpx and typer below the versions that Loandesk requires.
.venv/.developing: .venv/.serving
	$(PIP_INSTALL) --editable '.[dev]'
	$(PIP_INSTALL) --no-deps openapi-python-client
	@touch $@

# As in: make run ARGS='--port 8080'
run: .venv/.serving
	@exec $(BIN)/loandesk serve $(ARGS)

test: install
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

faults: install
	LOANDESK_TEST_FULL_FAULTS=1 $(BIN)/pytest --capture=no tests/faults
	$(BIN)/python -m benchmarks.memory

# Each peer has an environment of its own, so that none decides another's versions.
PEERS := $(foreach peer,plain mlserver,.venv-peers/$(peer)/.installed)

# MLServer 1.7.1 supports no Python later than 3.12.
.venv-peers/mlserver/pyvenv.cfg: override PYTHON_VERSION := 3.12
.venv-peers/mlserver/pyvenv.cfg: override PYTHON :=

.venv-peers/%/.installed: benchmarks/peers/%.txt .venv-peers/%/pyvenv.cfg
	$(@D)/bin/pip install --quiet --upgrade pip
	$(@D)/bin/pip install --quiet $(if $(filter weka,$*),--no-deps) --requirement $<
	@touch $@

.venv-bench/.installed: .venv-bench/pyvenv.cfg pyproject.toml benchmarks/requirements-accuracy.txt
	.venv-bench/bin/pip install --quiet --editable . --requirement benchmarks/requirements-accuracy.txt
	@touch $@

bench-accuracy: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.accuracy $(ARGS)

bench: bench-serving bench-batches bench-learning bench-records bench-routes

bench-serving: install $(PEERS)
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.policy

bench-batches: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.batches

bench-learning: install .venv-bench/.installed .venv-peers/weka/.installed
	.venv-bench/bin/python -m benchmarks.learning
	$(BIN)/python -m benchmarks.training

bench-records: install
	$(BIN)/python -m benchmarks.records

bench-routes: install
	$(BIN)/python -m benchmarks.routes
	$(BIN)/python -m benchmarks.monitoring
	$(BIN)/python -m benchmarks.reading
