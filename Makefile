PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed

.PHONY: demo test lint lock image bench chaos

demo: $(ENV)
	@$(BIN)/fleetns demo

test: $(ENV)
	$(BIN)/pytest -n 3 --dist loadfile

lint: $(ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For example: make bench ARGS="--only large". ARGS=--help lists the options.
bench: $(ENV)
	@$(BIN)/python -m benchmarks $(ARGS)

image:
	PYTHON=$(PYTHON) deploy/build-image.sh

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements-dev.txt pyproject.toml

$(ENV): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@
