PYTHON ?= python3
BIN := .venv/bin
PROTOC := .venv/protoc
SYSTEM_TESTS = PATH="$(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -m system

.PHONY: demo test test-system test-deploy test-integrations lint stubs bench

demo: .venv/has-core
	$(BIN)/linkpilot demo

test: .venv/has-dev .venv/has-protoc
	$(BIN)/python -m linkpilot.service.warm_up
	$(BIN)/pytest -n 2 --dist worksteal

# Installs Prometheus, HAProxy, Valkey, ns-3 and Sionna: needs Debian, root and micromamba.
test-system: .venv/has-dev
	.ci/install-programs
	$(BIN)/pip install -q -e ".[system-test,sionna]"
	$(MAKE) -j2 --output-sync test-deploy test-integrations

# Two halves of about equal length. Each builds costly fixtures, which xdist would build twice.
test-deploy:
	$(SYSTEM_TESTS) tests/deploy

test-integrations:
	$(SYSTEM_TESTS) --ignore tests/deploy

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

stubs: .venv/has-protoc
	$(PROTOC)/bin/python proto/generate.py proto

bench: .venv/has-core
	$(BIN)/pip install -q -e ".[bench,sionna]" torch==2.13.0 trustme
	$(BIN)/python benchmarks/speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/has-core

.venv/has-protoc: proto/requirements.txt | $(BIN)/python
	$(PYTHON) -m venv $(PROTOC)
	$(PROTOC)/bin/pip install -q -r $<
	touch $@
