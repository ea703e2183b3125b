PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint format bench soak

install: .venv/.install

demo: .venv/.install
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh docs/demo.sh

test: .venv/.test
	$(BIN)/pytest -q -n 4 $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: .venv/.lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/.install
	@test -n "$(FLASK)" -a -n "$(MULTIMAIL)" || { echo "Set FLASK and MULTIMAIL; see docs/performance.md"; exit 2; }
	$(BIN)/python -m compileall -q mirrorbot # as an install would
	$(BIN)/python benchmarks/speed.py --flask "$(FLASK)" --multimail "$(MULTIMAIL)" $(ARGS)
	$(if $(ARGS),,for each in large scaling ageing; do $(BIN)/python benchmarks/$$each.py || exit; done)

soak: .venv/.install
	$(BIN)/python benchmarks/soak.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.install: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ .venv/.install
