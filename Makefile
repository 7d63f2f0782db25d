PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv installs in seconds what takes pip minutes.
INSTALL := UV_SYSTEM_CERTS=1 $(BIN)/uv pip install -q --python $(BIN)/python

.PHONY: demo test lint bench

demo: $(VENV)/.core
	$(BIN)/kaggle-blend demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

# mypy needs an older NumPy than the tests use, so it gets an environment of its own.
lint:
	$(MAKE) VENV=.venv-lint .venv-lint/.lint
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports

# The peers pin older libraries, so they get an environment of their own.
bench:
	$(MAKE) VENV=.venv-bench .venv-bench/.bench
	.venv-bench/bin/python benchmarks/speed.py

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q uv

$(VENV)/.core $(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e ".$(if $(filter core,$*),,[$*])"
	touch $@
