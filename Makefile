PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed

.PHONY: demo test test-long test-fast test-fleet lint lock chart image bench chaos bytecode

demo: $(ENV)
	@$(BIN)/fleetns demo

# More workers than cores, since the tests spend much of their time waiting. tests/conftest.py orders the files.
test: bytecode
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder -m "not long"

# The tests that `make test` leaves out for time. FLEETNS_TEST_GITEA=1 adds one against a real Gitea to any run.
test-long: bytecode
	$(BIN)/pytest -n 2 --dist loadfile -m long

# The pure packages. Any test here that starts a process or uses a socket fails.
test-fast: bytecode
	$(BIN)/python -m pytest -q -p tests.serverless -m "not slow" \
		tests/model tests/config tests/podsecurity tests/bundle tests/plan \
		tests/git/test_urls.py tests/identity/test_decision.py tests/doctor/test_judgements.py \
		tests/suggest/test_edits.py tests/suggest/test_suggestions.py

# FLEETNS_TEST_FLEET has a folder for each release, such as v0.16.1, with fleet, fleetcontroller, fleetagent and crds.yaml.
# It needs Linux with user namespaces. `make test` runs the same scenarios beside a double of Fleet.
# FLEETNS_TEST_KUBERNETES, such as 1.30.3, runs it on that version with default feature gates.
test-fleet: bytecode
	$(BIN)/pytest tests/beside_fleet -k real_fleet

lint: $(ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For example: make bench ARGS="--only large". ARGS=--help lists the options.
bench: bytecode
	@$(BIN)/python -m benchmarks $(ARGS)

# SEED replays a run. DURATION, in seconds, ROUNDS and FAULTS bound it.
chaos: bytecode
	$(BIN)/python -m tests.chaos.soak $(if $(SEED),--seed $(SEED)) $(if $(DURATION),--seconds $(DURATION)) \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(if $(FAULTS),--faults $(FAULTS))

# Fleet refuses a chart with symbolic links, so it carries copies. Run this after changing an original.
chart:
	rm -rf deploy/chart/crds
	cp -R deploy/crds deploy/chart
	cp agent/fleetns/_admission/*.yaml deploy/chart/files

# Builds the image that IMAGE names, and runs the command in it.
image:
	PYTHON=$(PYTHON) deploy/build-image.sh

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements-dev.txt pyproject.toml

# As an installed package has. Under PYTHONDONTWRITEBYTECODE, each start of the command would compile it all.
bytecode: $(ENV)
	@$(BIN)/python -m compileall -q agent

# Two thirds of the code that is installed is the Kubernetes client's typed API, which nothing here imports.
$(ENV): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt
	$(BIN)/python -m compileall -q -j 0 -x '/kubernetes/(aio|client/api)/' .venv/lib
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@
