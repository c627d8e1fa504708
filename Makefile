PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
PORT ?= 8000
# The tests start hundreds of processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: help demo test test-rest test-all simulate bench drill n8n lint release lock environment postgresql chromium curl temporal redis nginx pgbouncer alertmanager wrk wordpress python3.14
.PHONY: node node20 mcp-programs client-js types-js gcc

help:
	@echo "make demo       Run Loose Ends with a sample shop and agent (PORT=8000)"
	@echo "make test       Run the tests, except the slow ones"
	@echo "make test-rest  Run the slow tests"
	@echo "make test-all   Run all of them, at full size"
	@echo "make simulate   Search new histories for a double payment (OPTIONS=--help)"
	@echo "make bench      Measure speed and memory"
	@echo "make drill      Break a running installation, and check that nothing is lost"
	@echo "make n8n        Run the example workflow in a real n8n"
	@echo "make lint       Check style, types and imports"
	@echo "make types-js   Update the TypeScript client's types from the OpenAPI document"
	@echo "make release    Store this version's database for the upgrade test"
	@echo "make lock       Update requirements.lock from pyproject.toml (OPTIONS=--upgrade)"

demo: ENVIRONMENT_OPTIONS := --server-only
demo: postgresql
	@exec $(BIN)/python manage.py demo --port $(PORT)

test: client-js mcp-programs postgresql chromium curl temporal redis nginx pgbouncer alertmanager
	$(PYTEST) -m "not full"

test-rest: gcc client-js mcp-programs node20 postgresql chromium curl temporal redis nginx pgbouncer alertmanager wordpress python3.14
	$(PYTEST) -m full

test-all: gcc client-js mcp-programs node20 postgresql chromium curl temporal redis nginx pgbouncer alertmanager wordpress python3.14
	LOOSE_ENDS_TEST_ALL=1 $(PYTEST)

simulate: postgresql
	@exec $(BIN)/python -m tests.simulation $(OPTIONS)

bench: postgresql wrk
	$(BIN)/python -m bench

release: postgresql
	$(BIN)/python -m tests.upgrade record

drill: postgresql redis gcc
	@exec $(BIN)/python -m drill $(OPTIONS)

n8n: postgresql
	@$(BIN)/python -m scripts.install_n8n
	$(BIN)/python -m pytest tests/n8n/in_n8n.py

# mypy loads the settings. Given a key, they create no data directory.
lint: environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	LOOSE_ENDS_SECRET_KEY=a-key-that-only-the-type-checker-sees $(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/python -m scripts.prepare_programs client-js
	PATH="$$($(BIN)/python -m scripts.prepare_programs --path)" npm --prefix client-js run --silent lint

types-js: client-js
	$(BIN)/python -m scripts.generate_typescript

environment:
	@$(or $(PYTHON),$(error Loose Ends needs Python 3.11 or later)) scripts/prepare_environment.py $(ENVIRONMENT_OPTIONS)

lock: environment
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --quiet \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock $(OPTIONS)

gcc node node20 mcp-programs client-js postgresql chromium curl temporal redis nginx pgbouncer alertmanager wrk wordpress python3.14: environment
	@$(BIN)/python -m scripts.prepare_programs $@

# Two package managers must not run at once.
.NOTPARALLEL:
