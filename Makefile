PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest
DEV := .venv/installed

.PHONY: run test test-fast test-rigs test-long test-windows test-gpu bench lint docs torch environments

# Exit codes from 3 up are a diagnosis, which is what was asked for.
run: torch
	@$(BIN)/kernodeck --python .targets/cuda || test $$? -ge 3
	@echo
	@$(BIN)/kernodeck --python .targets/cuda --device cpu

test: torch
	$(PYTEST) -n 2 -m "not rig and not gpu and not windows"

# The rules, on composed facts and logs. It needs no torch.
test-fast: $(DEV)
	$(PYTEST) -q -n 2 -m "not rig" tests/diagnose tests/explain/test_logs.py tests/explain/test_look_alikes.py \
		tests/explain/test_tracebacks.py tests/explain/test_packages.py

test-rigs: environments
	$(BIN)/python -m fixtures.managers
	$(BIN)/python -m fixtures.kubernetes
	$(PYTEST) -n 2 --dist loadfile -m "rig and not long"

test-long: environments
	$(PYTEST) -n 2 -m "rig and long"

test-windows: $(DEV)
	$(BIN)/python -m fixtures.wine
	$(PYTEST) -m windows

# It installs nothing, so that it needs no network. GPU_PYTHON names the interpreter to check.
test-gpu:
	@runner=$$(test -x $(BIN)/python && echo $(BIN)/python || echo $(PYTHON)); \
	if $$runner -c "import click, filelock, jsonschema, orjson, psutil, pytest, rich" 2>/dev/null; \
	then $$runner -m pytest tests/gpu; \
	else echo "Skipped: $$runner lacks the test's packages. Run 'make $(DEV)' where there is a network."; test -z "$$GPU_PYTHON"; fi

bench: torch
	$(BIN)/python -m tests.bench $(ONLY)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 kernodeck probe_worker
	$(BIN)/mypy --platform darwin kernodeck probe_worker
	$(BIN)/lint-imports
	$(PYTEST) -q tests/test_import_rules.py

docs: $(DEV)
	$(BIN)/python -c "from kernodeck._formats.code_tables import page; print(page(), end='')" > docs/codes.md
	$(BIN)/python -c "from kernodeck._formats.key_tables import page; print(page(), end='')" > docs/keys.md

torch: $(DEV)
	@$(BIN)/python -m fixtures.environments cuda

environments: torch
	$(BIN)/python -m fixtures.environments oldest newest numpy2 cpu models

# kernodeck's own environment has no torch, as it has none for most users.
$(DEV): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
