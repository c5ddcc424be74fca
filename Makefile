PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Each worker gets one thread, because threads that share a core wait for one another.
PYTEST := OMP_NUM_THREADS=1 TOKENIZERS_PARALLELISM=false $(BIN)/python -m pytest --numprocesses 2 --dist worksteal
# On Linux, PyPI's torch brings 3 GB of CUDA packages. For those, run: make demo TORCH_INDEX=
TORCH_INDEX ?= $(if $(filter Linux,$(shell uname)),https://download.pytorch.org/whl/cpu)

# pip compiles nothing, so let Python cache the bytecode of the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick

demo: .venv/.installed
	$(BIN)/python -m spacy project run all . --vars.labelled assets/labelled.csv
	$(BIN)/python -m spacy weak predict training/model assets/messages.csv metrics/predictions.csv
	@head -n 6 metrics/predictions.csv

test: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PYTEST)

test-quick: .venv/.installed-test
	$(PYTEST) -m "not slow and not network"

.venv/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
# A torch that is installed, or among pip's find-links, needs no index.
ifneq ($(TORCH_INDEX),)
	$(PIP) --no-deps --no-index torch 2>/dev/null || \
		$(PIP) --no-deps --retries 1 --timeout 15 --index-url $(TORCH_INDEX) torch || \
		echo "PyTorch's CPU build is unreachable, so torch will come from PyPI."
endif
	$(PIP) --editable .
	touch $@

.venv/.installed-test: .venv/.installed
	$(PIP) --editable ".[test]"
	touch $@
