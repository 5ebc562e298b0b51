# `make demo` and `make test` each set up all that they need in .venv/.
PYTHON ?= python3
# Any release from 2.9 on works: make test TORCH=torch==2.9.1
TORCH ?= torch==2.13.*

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

CORE_SOURCES := CMakeLists.txt $(wildcard cmake/*) $(filter-out src/backend/%,$(wildcard src/*/* src/*/*/*))
CPP_FILES = $(shell find src tests -name '*.cpp' -o -name '*.h')
EDITABLE := $(BIN)/pip install --quiet --no-build-isolation --config-settings=build-dir=build/core --editable

.PHONY: demo test build core-test python-test sanitize lint format bench

demo: build
	@echo; echo '$$ foothill run examples/generate.py'
	@$(BIN)/foothill run examples/generate.py; test $$? -eq 3
	@echo; echo '$$ foothill run examples/generate.py --wait'
	@$(BIN)/foothill run examples/generate.py --wait

test: core-test python-test

build: .venv/core
	@$(BIN)/python -m foothill._build > /dev/null

.venv/tools: pyproject.toml
	@PYTHON=$(PYTHON) tools/need c++ python-headers venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)' scikit-build-core pybind11 cmake ninja
	$(EDITABLE) '.[dev]'
	@touch $@

.venv/core: .venv/tools $(CORE_SOURCES)
	@$(EDITABLE) . --no-deps
	@touch $@

# $(call core-tests,FOLDER,SANITIZERS,FILTER)
define core-tests
	@tools/need googletest
	@$(BIN)/cmake -S . -B build/$(1) -G Ninja -DFOOTHILL_TESTS=ON -DFOOTHILL_SANITIZE=$(2) --log-level=WARNING > /dev/null
	@$(BIN)/cmake --build build/$(1) --parallel $$(nproc) -- --quiet
	$(4) build/$(1)/tests/core/core_tests --gtest_brief=1 --gtest_filter='$(3)'
endef

core-test: .venv/tools
	$(call core-tests,tests,,*)

# ThreadSanitizer cannot lay out its shadow memory under the wider address randomisation of new kernels.
sanitize: .venv/tools
	$(call core-tests,address,address$(comma)undefined,*)
	$(call core-tests,thread,thread,Detector*:Oracle*:SharedMachine*,setarch -R)
comma := ,

python-test: build
	$(BIN)/pytest -q

lint: .venv/core
	@tools/need clang-format
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	clang-format --dry-run -Werror $(CPP_FILES)
	$(BIN)/python tools/tidy.py

format:
	$(BIN)/ruff check --fix --quiet --exit-zero
	$(BIN)/ruff format --quiet
	clang-format -i $(CPP_FILES)

bench: build
	$(BIN)/python bench/overhead.py
	$(BIN)/python bench/simd.py
