PYTHON ?= python3
BIN := .venv/bin
OIDC_PROVIDER := tests/support/oidc_provider
TORCH := $(shell grep -o 'torch==[0-9.]*' pyproject.toml)

.PHONY: try demo test test-fast lint install

demo: install
	$(BIN)/keyatlas demo $(ARGS)

try: install
	$(BIN)/keyatlas try $(ARGS)

# Sorted by their number of tests, the slowest files would come last and leave a core idle.
test: .venv/dev-installed $(OIDC_PROVIDER)/node_modules
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-fast: .venv/dev-installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow and not browser" $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: .venv/installed

# PyTorch's own page has the CPU build for Linux. Out of reach, it is passed over with a warning.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --retries 0 -f https://download.pytorch.org/whl/cpu/torch/ --no-deps $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --editable '.[agent,dev]'
	touch $@

# Without Node.js, the single sign-on tests skip.
$(OIDC_PROVIDER)/node_modules: $(OIDC_PROVIDER)/package.json
	if hash npm 2>/dev/null; then cd $(OIDC_PROVIDER) && npm install --silent --no-package-lock; fi
