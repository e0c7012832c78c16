PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
TEXTNN := $(BIN)/textnn

CORE := $(wildcard $(addprefix textnn/runtime/kernels/,*.h *.cpp simd/*.h simd/*.cpp))
BINDINGS := $(wildcard textnn/runtime/kernels/python/*)
KERNELS := $(CORE) $(BINDINGS)
BUILT_FROM := pyproject.toml constraints.txt setup.py $(KERNELS)
INCLUDES = $(shell $(BIN)/python -c "import nanobind, sysconfig; root = nanobind.include_dir(); \
	print('', sysconfig.get_path('include'), root, root + '/../src', root + '/../ext/robin_map/include', sep=' -isystem ')")
WARNINGS := -std=c++17 -fsyntax-only -fvisibility=hidden -Wall -Wextra -Werror
SANITISERS := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS

.PHONY: demo test test-lowest test-arm64 test-avx512 lint lint-python lint-kernels sanitise bench

demo: .venv/.installed
	$(TEXTNN) train demo:docstrings --out runs/demo --overwrite
	$(TEXTNN) train configs/dan.yaml --out runs/demo-dan --overwrite
	$(TEXTNN) train configs/cnn.yaml --out runs/demo-cnn --overwrite
	$(TEXTNN) train configs/ngram_lm.yaml --out runs/demo-lm --overwrite
	$(TEXTNN) eval runs/demo-cnn
	$(TEXTNN) predict runs/demo --explain "Wait until the worker thread ends." "Return the square root of x."
	$(TEXTNN) sample runs/demo-lm --prompt "A class" -n 3 --max-tokens 40 --temperature 0.7 --seed 0

test: .venv/.installed-dev
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

# The tests, with the oldest release of each dependency that pyproject.toml allows. TESTS=PATH... picks some.
# typer-slim is named because transformers needs it, and its newest release would bring a newer typer.
test-lowest: .venv/.installed
	$(PIP) uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct \
		--editable ".[encoder,onnx,serve,sklearn,tensorboard]" "typer-slim>=0.19"
	$(BIN)/uv pip install --quiet --python build/lowest hypothesis openpyxl pip pytest
	build/lowest/bin/python -m pytest -q $(TESTS)

# The kernels' paths for other processors, in emulators. docs/kernels.md lists what they need.
test-arm64 test-avx512: test-%: .venv/.installed-dev
	scripts/emulate.sh $* $(BIN)/python

lint: lint-python lint-kernels

lint-python: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The core is checked without Python's headers, which it must not need.
lint-kernels: .venv/.installed-dev
	$(BIN)/clang-format --dry-run --Werror $(KERNELS)
	$(CXX) $(WARNINGS) $(filter %.cpp,$(CORE))
	$(CXX) $(WARNINGS) $(INCLUDES) $(filter %.cpp,$(BINDINGS))

# The kernels' tests, on a build in build/sanitised that has the address and undefined-behaviour sanitisers. Needs GCC.
sanitise: .venv/.installed-dev
	TEXTNN_REQUIRE_KERNELS=1 CXXFLAGS="$(SANITISERS)" LDFLAGS="$(SANITISERS)" \
		$(BIN)/python setup.py --quiet build --force --build-base build/sanitised --build-lib build/sanitised
	PYTHONPATH=$(CURDIR)/build/sanitised PYTHONSAFEPATH=1 ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest -q --capture=sys tests/runtime tests/runs/test_format.py tests/convert/test_fasttext.py \
			tests/ops/test_kernel_twins.py tests/trainer/test_solver.py

# Needs TEXTNN_DATA: see docs/benchmarks.md.
bench: .venv/.installed
	$(BIN)/python scripts/benchmark.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: $(BUILT_FROM) | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: $(BUILT_FROM) | $(BIN)/pip
	$(PIP) --editable ".[dev,encoder,onnx,serve,tensorboard]"
	touch .venv/.installed $@
