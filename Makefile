PYTHON ?= python3
BIN := .venv/bin
LAYERS := api app bundles core data evaluation experiments memory models optimizers programs retrieval signatures tools
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --config-settings editable_mode=strict

CHROMIUM := $(shell command -v chromium || command -v chromium-browser || command -v google-chrome)
POSTGRES := $(shell command -v initdb || ls /usr/lib/postgresql/*/bin/initdb 2> /dev/null)
APT := $(shell test "$$(id -u)" = 0 && test -f /etc/debian_version && ! grep -qi ubuntu /etc/os-release && echo yes)

.PHONY: setup demo docs test lint browser packages

# A strict editable install links files one by one, so it is redone when the set of files changes.
setup: .venv/installed
	@find $(LAYERS) -type f -not -path '*/__pycache__/*' | sort > .venv/files.now
	@if ! cmp -s .venv/files.now .venv/files || ! test -d build; then \
		$(INSTALL) --no-deps --editable . && mv .venv/files.now .venv/files; fi
	@# Where Python may not write bytecode, every process would otherwise compile the source again.
	@$(BIN)/python -m compileall -qq build/__editable__* || true

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[dev]'
	@touch $@

demo: setup
	$(BIN)/honed demo

docs: setup
	$(BIN)/python scripts/reference.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p honed
	$(BIN)/lint-imports

# For the tests of pages and of replicas. Root on Debian gets the system's packages (Ubuntu's Chromium is only a snap).
MISSING := $(strip $(if $(CHROMIUM),,chromium) $(if $(POSTGRES),,postgresql))
ifeq ($(and $(APT),$(MISSING)),)
packages:
else
packages:
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $(MISSING) > /dev/null
endif

ifeq ($(CHROMIUM)$(APT),)
browser: setup
	$(BIN)/playwright install --only-shell chromium
else
browser:
endif

test:
	$(MAKE) --no-print-directory --jobs 2 packages browser lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile
