PYTHON ?= python3
BIN := .conda/bin

.PHONY: demo test lint env

demo: env
	$(BIN)/connnet demo

test: env
	$(BIN)/python -m pytest --numprocesses 2

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

env: .conda/.complete

# py-rattler stands in for conda, so the machine needs only Python.
.conda/.complete: environment.yml pyproject.toml
	$(PYTHON) -m venv .bootstrap
	.bootstrap/bin/python -m pip install --quiet py-rattler pyyaml
	.bootstrap/bin/python tools/create_env.py environment.yml .conda
	rm -rf .bootstrap
	touch $@
