PYTHON ?= python3
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
TORCH := $(shell grep '^torch==' constraints.txt)
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
# Packages are installed without bytecode, which Python then writes for the few modules that are used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-ros test-jazzy test-kilted test-gazebo test-cuda lint

# Each demo gets a new folder, so that it never overwrites a run.
demo: RUN := runs/demo-$(shell date +%Y%m%d-%H%M%S)
demo: .venv/.plain
	$(BIN)/trundle train follow --out $(RUN)
	$(BIN)/trundle watch $(RUN) --out $(RUN)/follow.gif

test: MARK := not slow
test-slow: MARK := slow
test test-slow: .venv/.dev
	TRUNDLE_THREADS=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup -m '$(MARK)'

# Each ROS 2 is installed in a cache outside the checkout, and needs no .venv.
test-ros:
	$(MAKE) --jobs 2 --output-sync test-jazzy test-kilted

test-jazzy test-kilted:
	PYTHON=$(PYTHON) tests/ros/run $(@:test-%=%)

test-gazebo: .venv/.dev
	tests/gazebo/run

# Needs torch's CUDA build: `make test-cuda TORCH_INDEX=https://pypi.org/simple`, in a clone with no .venv yet.
test-cuda: .venv/.dev
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no GPU here.")'
	$(BIN)/pytest tests/cuda
	$(BIN)/python scripts/cuda_times.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# On Linux, PyPI's torch brings 3 GB of CUDA libraries. Take the CPU build: from pip's own sources if they have it.
.venv/.torch: constraints.txt | $(BIN)/pip
	$(INSTALL) --no-deps '$(TORCH)+cpu' 2>/dev/null || $(INSTALL) --no-deps --index-url $(TORCH_INDEX) '$(TORCH)'
	touch $@

.venv/.plain: pyproject.toml .venv/.torch
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml .venv/.torch
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.plain
