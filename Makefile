PYTHON ?= python3
BIN := .venv/bin
# pip compiles nothing that is editable, and Python may have been told to keep no bytecode.
COMPILE := $(BIN)/python -m compileall -q isa backend emulator ifcvt

.PHONY: demo test test-slow lint soundness without-keystone

# The first check must find the miscompile, which is exit status 1.
demo: .venv/installed
	@echo "== What LLVM 8 made of the 2017 diamond"
	@$(BIN)/ifcvt check fixtures/diamond-2017.txt; test $$? -eq 1
	@echo; echo "== What ifcvt makes of it"
	@$(BIN)/ifcvt convert fixtures/diamond-2017.mir --explain | $(BIN)/ifcvt asm -
	@$(BIN)/ifcvt check fixtures/diamond-2017.mir

test: .venv/installed-dev
	$(BIN)/pytest -n auto -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -n auto -m slow

soundness: .venv/installed
	$(BIN)/python -m bench.soundness --seconds 60 --seed 0

# As on arm64, where keystone has no wheel. The tests of that include a build.
without-keystone: .venv/installed-dev
	hidden=$$(mktemp -d) && trap 'rm -r "$$hidden"' EXIT && \
	  echo 'raise ImportError' >"$$hidden/keystone.py" && \
	  PYTHONPATH="$$hidden:$$PYTHONPATH" $(MAKE) demo
	$(BIN)/pytest tests/emulator/test_without_keystone.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(COMPILE)
	touch $@ .venv/installed
