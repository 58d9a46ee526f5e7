PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet
PYTEST := $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder
# Name a Python that has kenflow, pytest and CuPy already, and the GPU targets install nothing.
GPU_PYTHON ?= build/gpu/bin/python
GPU_READY := $(if $(filter build/gpu/%,$(GPU_PYTHON)),build/gpu/installed)
GPU_TESTS = tests/kernels $(shell grep -rl --include='test_*.py' --exclude-dir=kernels mark.gpu tests)
NATIVE := $(wildcard kernels/*/*.h kernels/*/*.cpp kernels/*/*.cu stages/engine/core/native/* tests/support/*.h tests/support/*.cpp)

.PHONY: install demo test quick pytest lowest lint format bench test-gpu bench-gpu clean

install: .venv/installed

demo: .venv/installed
	rm -rf build/demo
	$(BIN)/kenflow init build/demo
	$(BIN)/kenflow run build/demo/pipeline.yaml

# The linters need no C++, so they run while it compiles.
test: .venv/tools .venv/real-cupy/installed
	$(MAKE) --no-print-directory --jobs 2 --keep-going lint pytest

quick: .venv/tools .venv/installed
	$(PYTEST) --quick -rfE $(PYTEST_ARGS)

pytest: .venv/tools .venv/installed .venv/real-cupy/installed
	$(PYTEST) $(PYTEST_ARGS)

lowest: .venv/tools .venv/installed
	.ci/lowest

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/pyright

format: .venv/tools
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

bench: .venv/installed
	$(BIN)/python -m compileall -q __init__.py flows kernels schemas stages
	$(BIN)/python tests/benchmarks/run.py $(BENCH_ARGS)

test-gpu: $(GPU_READY)
	REQUIRE_GPU=1 $(GPU_PYTHON) -m pytest -m gpu $(GPU_TESTS) $(PYTEST_ARGS)

bench-gpu: $(GPU_READY)
	$(GPU_PYTHON) tests/benchmarks/gpu.py $(BENCH_ARGS)

clean:
	rm -rf .venv build *.egg-info kernels/device/*.so stages/engine/core/*.so

.venv/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kenflow needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	touch $@

.venv/installed: .venv/created pyproject.toml $(filter-out tests/% %.cu,$(NATIVE))
	$(INSTALL) --editable .
	touch $@

.venv/tools: .venv/created pyproject.toml
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*project["dependencies"], *project["optional-dependencies"]["dev"], sep="\n")' > .venv/tools.txt
	$(INSTALL) --requirement .venv/tools.txt
	touch $@

build/gpu/installed: pyproject.toml $(filter-out tests/% %.cu,$(NATIVE))
	@mkdir -p $(@D)
	@$(PYTHON) tests/support/gpu_requirements.py > $(@D)/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $(@D)/requirements.txt
	$(@D)/bin/pip install --quiet --no-deps --editable .
	touch $@

# Kept off the path, since most tests need CuPy absent. It is published for Linux, and not for macOS.
.venv/real-cupy/installed: .venv/created
	mkdir -p $(@D)
	[ "$$(uname)" != Linux ] || $(INSTALL) --no-deps --upgrade --target $(@D) 'cupy-cuda13x>=14' 'cuda-pathfinder<2'
	touch $@
