PYTHON ?= python3
BIN := .venv/bin
LAYERS := api app bundles core data evaluation experiments memory models optimizers programs retrieval signatures tools
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --config-settings editable_mode=strict

.PHONY: setup demo test lint

# A strict editable install links files one by one, so it is redone when the set of files changes.
setup: .venv/installed
	@find $(LAYERS) -type f -not -path '*/__pycache__/*' | sort > .venv/files.now
	@if ! cmp -s .venv/files.now .venv/files || ! test -d build; then \
		$(INSTALL) --no-deps --editable . && mv .venv/files.now .venv/files; fi

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[dev]'
	@touch $@

demo: setup
	$(BIN)/honed demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p honed
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile
