PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# The first check must find the miscompile, which is exit status 1.
demo: .venv/installed
	@echo "== What LLVM 8 made of the 2017 diamond"
	@$(BIN)/ifcvt check fixtures/diamond-2017.txt; test $$? -eq 1
	@echo; echo "== What ifcvt makes of it"
	@$(BIN)/ifcvt convert fixtures/diamond-2017.mir --explain | $(BIN)/ifcvt asm -
	@$(BIN)/ifcvt check fixtures/diamond-2017.mir

test: .venv/installed-dev
	$(BIN)/pytest -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
