PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PACKAGING := pyproject.toml setup.py constraints.txt

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/python benchmarks/demo.py

test: .venv/installed-for-tests
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup -m "not alone"
	$(BIN)/pytest -m alone

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-for-bench
	$(BIN)/python benchmarks/speed/training.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(PACKAGING) | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-for-tests: $(PACKAGING) | $(BIN)/pip
	$(INSTALL) ".[dev,atari,bench,mujoco,onnx,search,slurm,video]"
	touch $@

.venv/installed-for-bench: $(PACKAGING) | $(BIN)/pip
	$(INSTALL) ".[bench,sbx,rejax,mujoco]"
	touch $@
