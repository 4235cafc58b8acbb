PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-slow gpu-check lint docs install

demo: $(INSTALLED)  ## Show that correlation tangles two factors.
	$(BIN)/corrdis study demo --out runs/demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist worksteal

test-slow: $(INSTALLED)  ## The longer comparisons, such as those with scikit-learn's trees.
	$(BIN)/pytest -q -n 2 -m slow

gpu-check:  ## The GPU tests and benchmarks, as one table. Without a GPU it installs nothing.
	@if nvidia-smi -L >/dev/null 2>&1; then $(MAKE) install && $(BIN)/python benchmarks/gpu_check.py; \
	else echo "There is no NVIDIA GPU here, so nothing was checked."; fi

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)  ## Build the manual into site/.
	$(BIN)/mkdocs build --strict

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[anndata,safetensors,band,slurm,dashboard,docs,dev]'
	@# xgboost brings an NCCL too, into the same file as torch's.
	$(BIN)/python -c "from importlib.metadata import requires; print(*(r for r in requires('torch') if 'nccl' in r))" > .venv/nccl.txt
	if grep -q nccl .venv/nccl.txt; then $(BIN)/pip install --quiet --force-reinstall --no-deps -r .venv/nccl.txt; fi
	touch $@
