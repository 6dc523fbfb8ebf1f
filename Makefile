# Each target does its own set-up, and needs only Python 3.11 or newer.
# ARGS goes to the target's command: make run ARGS="--port 8080"

PYTHON ?= python3
VENV ?= .venv
TEST_WORKERS ?= 4
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
# The OAuth server that tests sign in to, and a compiler for a snippet. Without npm, those tests skip.
NPM_PACKAGES := tests/support/authorization_server tests/support/typescript
NODE_MODULES := $(if $(shell command -v npm),$(NPM_PACKAGES:=/node_modules/.package-lock.json))
PYTEST = -m pytest -p tests.support.no_skips --numprocesses $(TEST_WORKERS) --dist loadfile \
	--no-loadscope-reorder $(ARGS)

.PHONY: run test coverage lint bench lock

run: $(VENV)/.runtime
	@exec $(BIN)/oktivo serve --demo $(ARGS)

# Without cached bytecode, each of the tests' many processes would compile the source again.
test coverage: export PYTHONDONTWRITEBYTECODE :=
test: $(VENV)/.dev $(NODE_MODULES)
	$(BIN)/python $(PYTEST)

coverage: $(VENV)/.dev $(NODE_MODULES)
	$(BIN)/coverage erase
	$(BIN)/coverage run $(PYTEST)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

# Django's checks load the settings, which would otherwise make a data directory here.
lint: export OKTIVO_DATA_DIR := $(VENV)/lint-data
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint templates --lint
	$(BIN)/lint-imports .ci/importlinter.toml --no-cache --no-logo
	$(BIN)/oktivo makemigrations --check --dry-run
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.caller_wait)

lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.lock $(ARGS)

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Oktivo needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.runtime: pyproject.toml requirements.lock $(VENV)/.created
	@echo "Installing Oktivo into $(VENV)"
	@$(PIP) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml requirements.lock $(VENV)/.created
	@echo "Installing Oktivo and its development tools into $(VENV)"
	@$(PIP) --editable '.[dev,livekit,otel,pipecat,postgres]'
	@# Tests check exports against its types. It pins an older pydantic, so it stays out of the lock.
	@$(PIP) --no-deps vapi-server-sdk==3.0.0
	@touch $@ $(VENV)/.runtime

%/node_modules/.package-lock.json: %/package-lock.json
	@echo "Installing npm packages into $*"
	@cd $* && npm ci --loglevel error

$(BIN)/uv: | $(VENV)/.created
	@$(PIP) uv
