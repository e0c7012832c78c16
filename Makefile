PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
TEXTNN := $(BIN)/textnn

.PHONY: demo test lint bench

demo: .venv/.installed
	$(TEXTNN) train demo:docstrings --out runs/demo --overwrite
	$(TEXTNN) train configs/dan.yaml --out runs/demo-dan --overwrite
	$(TEXTNN) train configs/cnn.yaml --out runs/demo-cnn --overwrite
	$(TEXTNN) train configs/ngram_lm.yaml --out runs/demo-lm --overwrite
	$(TEXTNN) eval runs/demo-cnn
	$(TEXTNN) predict runs/demo --explain "Wait until the worker thread ends." "Return the square root of x."
	$(TEXTNN) sample runs/demo-lm --prompt "A class" -n 3 --max-tokens 40 --temperature 0.7 --seed 0

test: .venv/.installed-dev
	$(BIN)/pytest -q

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs TEXTNN_DATA: see docs/benchmarks.md.
bench: .venv/.installed
	$(BIN)/python scripts/benchmark.py

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) --editable ".[dev,encoder,onnx,serve,tensorboard]"
	touch $@
