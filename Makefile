PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard kernels/*.h kernels/*.cpp kernels/*.cu stages/planner/native/* tests/support/*.h tests/support/*.cpp)

.PHONY: install demo test pytest lint format bench clean

install: .venv/installed

demo: .venv/installed
	rm -rf build/demo
	$(BIN)/kenflow init build/demo
	$(BIN)/kenflow run build/demo/pipeline.yaml

test: lint pytest

pytest: .venv/tools .venv/real-cupy/installed
	$(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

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

clean:
	rm -rf .venv build *.egg-info kernels/*.so stages/planner/*.so

.venv/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kenflow needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	touch $@

.venv/installed: .venv/created pyproject.toml $(filter-out tests/% %.cu,$(NATIVE))
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools: .venv/installed
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["dev"], sep="\n")' > .venv/tools.txt
	$(BIN)/pip install --quiet --requirement .venv/tools.txt
	touch $@

# Kept off the path, since most tests need CuPy absent. It is published for Linux, and not for macOS.
.venv/real-cupy/installed: .venv/created
	mkdir -p $(@D)
	[ "$$(uname)" != Linux ] || $(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) 'cupy-cuda13x>=14' 'cuda-pathfinder<2'
	touch $@
