# Each target makes the environment that it needs, once. For another Python, also name a new folder or remove the old.
PYTHON ?= python3
VENV ?= .venv
ONEDL_VENV ?= .venv-onedl
CONDA_VENV ?= .venv-conda
LOWEST_VENV ?= .venv-lowest
LOWEST_PYTHON ?= python3.10
CONDA_PYTHON ?= 3.11
CONDA_TORCH ?= >=2.6
CONDA_TOOL ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) conda)
PYTEST_ARGS ?= -n 2

BIN = $(VENV)/bin
REQUIREMENTS = setup.py $(wildcard requirements/*.txt)
TESTED = $(patsubst %,requirements/%.txt,runtime tests cityscapes export heif tensorboard)
ANY_STACK = $(addprefix -r ,$(TESTED))

.PHONY: demo docs test test-onedl test-conda test-lowest lint

demo: $(VENV)/.installed
	$(BIN)/mmseg-tapadl demo

docs: $(VENV)/.installed-docs
	$(BIN)/mkdocs build --strict

test: lint
	$(BIN)/python -m pytest $(PYTEST_ARGS)

test-onedl: $(ONEDL_VENV)/.installed-onedl
	$(ONEDL_VENV)/bin/python -m pytest $(PYTEST_ARGS)

test-conda: $(CONDA_VENV)/.installed-conda
	$(CONDA_VENV)/bin/python -m pytest $(PYTEST_ARGS)

test-lowest: $(LOWEST_VENV)/.installed-lowest
	$(LOWEST_VENV)/bin/python -m pytest $(PYTEST_ARGS)

lint: $(VENV)/.installed-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: $(REQUIREMENTS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e .
	touch $@

$(VENV)/.installed-tests: $(VENV)/.installed
	$(BIN)/pip install -e ".[tests]"
	touch $@

$(VENV)/.installed-docs: $(VENV)/.installed
	$(BIN)/pip install -e ".[docs]"
	touch $@

# On the other stacks, --no-deps keeps the package from bringing the default one with it.
# Mask2Former is tested on this stack alone, as MMDetection slows every import.
$(ONEDL_VENV)/.installed-onedl: $(REQUIREMENTS)
	$(PYTHON) -m venv $(ONEDL_VENV)
	$(ONEDL_VENV)/bin/pip install $(ANY_STACK) -r requirements/onedl.txt onedl-mmdetection
	$(ONEDL_VENV)/bin/pip install --no-deps -e .
	touch $@

# Each lower bound becomes a pin.
$(LOWEST_VENV)/.installed-lowest: $(REQUIREMENTS)
	$(LOWEST_PYTHON) -m venv $(LOWEST_VENV)
	sed 's/>=/==/' $(TESTED) requirements/openmmlab.txt > $(LOWEST_VENV)/lowest.txt
	$(LOWEST_VENV)/bin/pip install -r $(LOWEST_VENV)/lowest.txt
	$(LOWEST_VENV)/bin/pip install --no-deps -e .
	touch $@

$(CONDA_VENV)/.created:
	$(CONDA_TOOL) create --yes --prefix $(abspath $(CONDA_VENV)) --override-channels --channel conda-forge \
		python=$(CONDA_PYTHON) pip mmcv=2.2.0 mmengine=0.10.7 "pytorch$(CONDA_TORCH)" torchvision
	touch $@

$(CONDA_VENV)/.installed-conda: $(CONDA_VENV)/.created $(REQUIREMENTS)
	$(CONDA_VENV)/bin/python -m pip install $(ANY_STACK) $(shell grep -e ^mmseg -e ^mmpre requirements/openmmlab.txt)
	$(CONDA_VENV)/bin/python -m pip install --no-deps -e .
	touch $@
