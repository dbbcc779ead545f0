PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt
# The tests start hundreds of processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-system test-durability benchmark install constraints

install: .venv/installed

# pip would do, but uv installs these dependencies several times sooner.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable '.[dev]'
	$(BIN)/python -m compileall -q $(addprefix pdpp_pipeline/,. assets/. checks/. connectors/.)
	touch $@

# Pins what pyproject.toml has gained, by name and version alone. ARGS=--upgrade moves the rest.
constraints:
	echo uv | $(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate \
		--python-version 3.11 --output-file constraints.txt pyproject.toml - $(ARGS)

demo: install
	$(BIN)/pdpp demo $(ARGS)

test: install
	$(BIN)/pytest -q -n auto -m 'not system' $(ARGS)

test-system: install
	$(BIN)/pytest -q -n 2 -m system $(ARGS)

test-durability: install
	$(BIN)/python -m tests.durability $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(INSTALL) --editable '.[benchmark]'
	status=0; for name in exports landing startup history; do \
		$(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status
