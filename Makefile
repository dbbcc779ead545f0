PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-system test-durability benchmark install

install: .venv/installed

# pip would do, but uv installs these dependencies several times sooner.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@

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
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[benchmark]'
	$(BIN)/python -m benchmarks.landing $(ARGS)
