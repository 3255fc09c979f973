PYTHON ?= python3
BIN := .conda/bin
PYTEST := -m pytest --numprocesses 2 $(PYTEST_ARGS)

.PHONY: demo quick test test-wheel lint env

demo: env
	$(BIN)/connnet demo

quick: env
	$(BIN)/python $(PYTEST) --quick

test: env
	$(BIN)/python $(PYTEST)

test-wheel:
	tools/test_wheel.sh $(PYTEST_ARGS)

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

env: .conda/.complete

# py-rattler stands in for conda, so the machine needs only Python.
.conda/.complete: environment.yml pyproject.toml
	$(PYTHON) -m venv --clear .bootstrap
	.bootstrap/bin/python -m pip install --quiet py-rattler pyyaml
	.bootstrap/bin/python tools/create_env.py environment.yml .conda
	$(BIN)/python -m pip install --quiet --no-deps --group peers
	rm -rf .bootstrap
	touch $@
