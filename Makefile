# Needs only Python 3.11+ and make. Everything is installed into .venv, without root.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Passed on to the target's command: make run ARGS="--writer-port 9081", make test ARGS="-k history"
ARGS ?=
# .ci/run names `uv pip` here, which is faster but does not read pip's configuration.
INSTALLER ?= $(BIN)/python -m pip

.PHONY: bench load chaos help install run test test-browser test-deploy test-python313 test-redis test-slow lint format

help:
	@echo "make run           Redis, a writer, two edges and the demo page on this machine"
	@echo "make install       all that the targets below need, at once; otherwise each installs its own part"
	@echo "make test          the tests"
	@echo "make test-browser  the tests that need chromium or its headless shell, firefox, node and npm on PATH"
	@echo "make test-deploy   the Dockerfile, compose.yaml and k8s/, without a container engine; needs Linux, nginx and chromium"
	@echo "make test-redis    the tests that depend on Redis, on Redis 8 and on Valkey"
	@echo "make test-slow     the tests that take a minute or more"
	@echo "make test-python313  shutdown, the parsers and TLS again, on Python 3.13"
	@echo "make chaos         traffic under faults, checked against the promise; takes SEED, FAULTS and DELIVERIES"
	@echo "make load          locust against a stack on this machine; LOAD replaces its options, ARGS adds to them"
	@echo "make bench         Tailrace beside Nchan; writes the figures in the README and docs"
	@echo "make lint          ruff, mypy and import-linter"
	@echo "make format        let ruff fix what it can"

run: $(VENV)/.has-local
	@exec $(BIN)/tailrace dev $(ARGS)

install: $(VENV)/.has-local,test,load,lint,bench

# More workers than cores, since many tests wait. With worksteal, neighbours share a worker and its stacks.
test: $(VENV)/.has-local $(VENV)/.has-test
	$(BIN)/pytest -n 6 --dist worksteal -m "not slow and not browser and not deploy" $(ARGS)

test-browser: $(VENV)/.has-local $(VENV)/.has-test
	$(BIN)/pytest -n 2 --dist loadfile -m browser $(ARGS)

test-deploy: $(VENV)/.has-local $(VENV)/.has-test
	$(BIN)/pytest -n 3 --dist loadfile -m deploy tests/deploy $(ARGS)

test-redis: $(VENV)/.has-local $(VENV)/.has-test
	$(BIN)/python -m tests.system.redis.on_each_server -n 3 --dist loadfile -m redis_server $(ARGS)

test-slow: $(VENV)/.has-local $(VENV)/.has-load $(VENV)/.has-test $(VENV)/.has-bench
	$(BIN)/pytest -n 4 -m "slow and not deploy" $(ARGS)

# How asyncio ends servers and tasks changed after 3.11, and how strictly certificates are checked.
test-python313: $(VENV)/.has-local
	python=$$($(BIN)/python .ci/find-python 3.13) && \
	  $(MAKE) test PYTHON="$$python" VENV=$(VENV)/python313 ARGS="-n 3 -m interpreter $(ARGS)"

SEED ?= 1
FAULTS ?= 75
DELIVERIES ?= 100000

chaos: $(VENV)/.has-local $(VENV)/.has-test
	$(BIN)/python -m tests.chaos --seed $(SEED) --faults $(FAULTS) --deliveries $(DELIVERIES) $(ARGS)

LOAD ?= --headless --only-summary --users 200 --spawn-rate 100 --run-time 30s --storm-every 10

load: $(VENV)/.has-local $(VENV)/.has-load
	@exec $(BIN)/python -m loadtest.swarm.local $(LOAD) $(ARGS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m loadtest.bench --report $(or $(ARGS),table)

lint: $(VENV)/.has-local $(VENV)/.has-load $(VENV)/.has-lint $(VENV)/.has-bench
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: $(VENV)/.has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Two pips must not share an environment.
.NOTPARALLEL:

# Tailrace with one extra of pyproject.toml, or with several that commas separate.
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing Tailrace with its '$*' extra into $(VENV) ..."
	@VIRTUAL_ENV=$(VENV) $(INSTALLER) install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@ $(VENV)/.has-$(subst $(comma), $(VENV)/.has-,$*)

comma := ,

# pip comes last in a new environment, so a half-made one is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "Tailrace needs Python 3.11 or later, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)"; \
	  echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	@$(PYTHON) -m venv $(VENV) || { \
	  echo "Could not make $(VENV). On Debian and Ubuntu, that needs the python3-venv package."; exit 1; } >&2
