PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := configs corpus jobs launcher slurm

.PHONY: demo check test lint docs install

demo: $(VENV)/installed
	$(BIN)/sarto run demo --site local site.resources.pretrain.ranks_per_node=2 site.resources.pretrain.gpus_per_node=0

check: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile -m "not (slow or slurm or gpu)" $(PYTEST_ARGS)

# Many tests wait for Slurm, so three files at a time keep two cores busy.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile $(PYTEST_ARGS)

lint: $(VENV)/installed-dev sarto
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports --no-cache

docs: $(VENV)/installed
	$(BIN)/python -m sarto.configs.schema.reference > docs/settings.md

install: $(VENV)/installed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.cfg constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/installed-dev: setup.cfg constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,documents,mlflow,onnx,wandb]'
	touch $(VENV)/installed $@

# mypy and editors cannot follow the mapping in setup.cfg, so they get a tree of links.
sarto:
	mkdir $@
	$(foreach package,$(PACKAGES),ln -s ../$(package) $@/$(package);)
