PYTHON ?= python3
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
TORCH := $(shell grep '^torch==' constraints.txt)
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint

# Each demo gets a new folder, so that it never overwrites a run.
demo: RUN := runs/demo-$(shell date +%Y%m%d-%H%M%S)
demo: .venv/.plain
	$(BIN)/trundle train follow --out $(RUN)
	$(BIN)/trundle watch $(RUN) --out $(RUN)/follow.gif

test: .venv/.dev
	TRUNDLE_THREADS=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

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
