PYTHON ?= python3
BIN := .venv/bin
# CI's pins may have no wheels for other machines. Nothing is compiled: the old gym, which has no wheel, is pure Python.
PINS := $(if $(filter Linux_x86_64,$(shell uname -s)_$(shell uname -m)),--constraint constraints.txt)
INSTALL := $(BIN)/pip install --quiet --prefer-binary $(PINS) --editable
PACKAGING := pyproject.toml setup.py constraints.txt

CONDA ?= conda
# The other supported Pythons, each as PYTHON-TORCH, so that torch's range is tested too.
VERSIONS := 3.12-2.6.0 3.13-2.14.1 3.14-2.10.0
# The tests in which benchsuite reads, traces, saves or sends a user's code.
USERS_CODE := $(foreach name,compile identity inputs maths own_algorithms purity saved_config secrets settings takeover \
	tracing users_state versions wrappers wrapping,tests/test_$(name).py)
# It needs PPO to miss a reward with one seed, which depends on the last bits of a build of torch.
ONE_SEED := rnd_finds_a_reward

.PHONY: demo test test-scripts test-versions lint bench

demo: .venv/installed
	$(BIN)/python benchmarks/demo.py

test: .venv/installed-for-tests
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup -m "not alone and not scripts"
	$(BIN)/pytest -m "alone and not scripts"

test-scripts: .venv/installed-for-tests
	$(BIN)/pytest -m scripts

test-versions: $(VERSIONS:%=.venv/versions/%/installed)
	for version in $(VERSIONS); do \
		OMP_NUM_THREADS=1 .venv/versions/$$version/bin/pytest $(USERS_CODE) -k "not $(ONE_SEED)" || exit; \
	done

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
	$(INSTALL) ".[dev,agents,atari,bench,minari,mujoco,onnx,ray,search,slurm,video]"
	touch $@

.venv/versions/%/installed: pyproject.toml setup.py
	$(CONDA) create --yes --quiet --prefix ./$(@D) --override-channels --channel conda-forge \
		pip python=$(word 1,$(subst -, ,$*)) "pytorch=$(word 2,$(subst -, ,$*))=cpu*"
	$(@D)/bin/pip install --quiet --prefer-binary torch==$(word 2,$(subst -, ,$*)) --editable ".[atari,bench,mujoco]" \
		hypothesis ipykernel nbclient pytest
	touch $@

.venv/installed-for-bench: $(PACKAGING) | $(BIN)/pip
	$(INSTALL) ".[bench,sbx,rejax,mujoco]"
	touch $@
