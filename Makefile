# `make demo` and `make test` each set up all that they need in .venv/.
PYTHON ?= python3
# Any release from 2.9 on works: make test TORCH=torch==2.9.1
TORCH ?= torch==2.13.*

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Packages are compiled to bytecode as they are used, which most of them never are.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install --quiet --no-compile

CORE_SOURCES := CMakeLists.txt $(wildcard cmake/*) $(filter-out src/backend/%,$(wildcard src/*/* src/*/*/*))
CPP_FILES = $(shell find src tests -name '*.cpp' -o -name '*.h')
EDITABLE := $(INSTALL) --no-build-isolation --config-settings=build-dir=build/core --editable

.PHONY: demo test test-stacks test-arm build core-test python-test sanitize lint format bench

demo: build
	@echo; echo '$$ foothill run examples/generate.py'
	@$(BIN)/foothill run examples/generate.py; test $$? -eq 3
	@echo; echo '$$ foothill run examples/generate.py --wait'
	@$(BIN)/foothill run examples/generate.py --wait

test: core-test python-test

build: .venv/core
	@$(BIN)/foothill setup > /dev/null

.venv/tools: pyproject.toml
	@PYTHON=$(PYTHON) tools/need c++ python-headers venv
	$(PYTHON) -m venv .venv
	$(INSTALL) '$(TORCH)' scikit-build-core pybind11 cmake ninja
	$(EDITABLE) '.[dev]'
	@touch $@

.venv/core: .venv/tools $(CORE_SOURCES)
	@$(EDITABLE) . --no-deps
	@touch $@

# $(call core-tests,FOLDER,CMAKE OPTIONS,LAUNCHER)
define core-tests
	@tools/need googletest
	@$(BIN)/cmake -S . -B build/$(1) -G Ninja -DFOOTHILL_TESTS=ON $(2) --log-level=WARNING > /dev/null
	@$(BIN)/cmake --build build/$(1) --target core_tests --parallel $$(nproc) -- --quiet
	$(3) build/$(1)/tests/core/core_tests --gtest_brief=1
endef

core-test: .venv/core
	$(call core-tests,core)

# With g++ 11, as on most Ascend servers. Faults are tried again with SVE and pages of 64 KiB.
# Without -singlestep, qemu 7.2 blames a fault of `dc zva` on an earlier instruction.
test-arm: .venv/core
	@tools/need qemu-user g++-11-aarch64-linux-gnu
	$(call core-tests,arm,$(FOR_ARM) '-DFOOTHILL_TESTED_LAYERS=$(ARM_LAYERS)',GTEST_FILTER='-RawAccess.*' $(QEMU) -cpu cortex-a72)
	GTEST_FILTER='RawAccess.*' $(QEMU) -cpu cortex-a72 -singlestep build/arm/tests/core/core_tests --gtest_brief=1
	GTEST_FILTER='RawAccess.*' $(QEMU) -cpu max,sve256=on,pauth=off -p 65536 -singlestep build/arm/tests/core/core_tests --gtest_brief=1
ARM_LAYERS ?= kernels;machine;check
FOR_ARM := -Wno-deprecated -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc-11 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++-11
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu

# ThreadSanitizer cannot lay out its shadow memory under the wider address randomisation of new kernels.
sanitize: .venv/core
	$(call core-tests,address,-DFOOTHILL_SANITIZE=address$(comma)undefined)
	$(call core-tests,thread,-DFOOTHILL_SANITIZE=thread '-DFOOTHILL_TESTED_LAYERS=check;machine',setarch -R)
	FOOTHILL_SANITIZE=address $(SANITIZED) $(BIN)/foothill setup > /dev/null
	$(SANITIZED) $(UNDER_ASAN) $(BIN)/pytest -q --numprocesses 2 --capture=sys $(BACKEND_TESTS)
comma := ,
SANITIZED := FOOTHILL_CACHE_DIR=$(CURDIR)/build/address/backend
# Python and torch are not built with it, and never free everything. The race check handles its own faults.
UNDER_ASAN = LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:handle_segv=0:verify_asan_link_order=0:alloc_dealloc_mismatch=0 setarch -R
BACKEND_TESTS := $(addprefix tests/backend/test_,dispatch.py graphs.py own_operators.py \
	hccl.py::test_collectives_give_the_right_values_and_no_findings no_values.py::test_launches_are_those_of_a_run_with_values) \
	tests/compat/ops/test_attention.py tests/compat/ops/test_matmuls.py \
	tests/tile/test_findings.py::test_kernels_race_only_where_their_stores_meet \
	tests/triton_kernels/test_addresses.py tests/triton_kernels/test_findings.py::test_kinds \
	tests/triton_kernels/test_language.py::test_operators_of_every_type

python-test: build
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --ignore tests/stacks

# Real frameworks on the device. It downloads a few small models. QUICK=1 leaves out an hour of tests.
test-stacks: build build/vllm/ready build/training/ready build/triton/ready
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile tests/stacks $(if $(QUICK),-m "not long")

# It shares the packages of .venv, torch among them.
build/vllm/ready: python/foothill/_install/vllm_environment.py .venv/tools | build
	rm -rf build/vllm
	$(BIN)/foothill setup vllm build/vllm
	@touch $@

SITE := -c 'import site; print(site.getsitepackages()[0])'
# The training frameworks hold transformers back, so they too have their own. It sees foothill, as a user's would.
build/training/ready: tests/stacks/training.txt .venv/tools
	$(BIN)/python -m venv --clear build/training
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$(build/training/bin/python $(SITE))/shared.pth"
	build/training/bin/pip install --quiet --no-compile --no-warn-conflicts -r $< "torch==$$($(BIN)/pip show torch | sed -n 's/^Version: //p')"
	FOOTHILL_CACHE_DIR=$(CURDIR)/.venv/var/foothill build/training/bin/pip install --quiet --no-compile --no-deps --no-build-isolation $(TRAINERS)
	@touch $@
TRAINERS := deepspeed==0.20.3 llamafactory==0.9.5 mindstudio-probe==26.2.0 ms-swift==4.6.0 torchtitan==0.2.2 torchtitan-npu==0.2.2.post2

# Libraries of Triton kernels, with Liger's tests; the oldest and the newest Triton; and apart from those, as it
# overwrites Triton's files, the vendor's compiler.
build/triton/ready: .venv/tools
	$(BIN)/python -m venv --clear build/triton
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$(build/triton/bin/python $(SITE))/shared.pth"
	$(INSTALL_KERNELS) einops fla-core==0.6.2 flag-gems==5.0.2 liger-kernel==0.8.5 $(FOR_LIGERS_TESTS)
	$(BIN)/pip download --quiet --no-deps --no-binary :all: --no-build-isolation --dest build/triton liger-kernel==0.8.5
	tar -xf build/triton/liger_kernel-0.8.5.tar.gz -C build/triton --strip-components 1 liger_kernel-0.8.5/test
	for release in 3.2.0 3.9.0; do $(INSTALL_KERNELS) --target build/triton/$$release triton==$$release || exit; done
	$(INSTALL_KERNELS) --target build/triton/vendor triton-ascend==3.2.0 ascendnpu-ir==1.2.0
	@touch $@
FOR_LIGERS_TESTS := transformers==5.15.0 tokenizers==0.22.2 huggingface-hub==1.33.0
INSTALL_KERNELS := build/triton/bin/pip install --quiet --no-compile --no-deps

lint: .venv/core
	@tools/need clang-format
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@for name in _core _serving_core _tile_core _triton_core; do $(BIN)/pybind11-stubgen --exit-code -o python foothill.$$name || exit; done
	$(BIN)/mypy
	@clang-format --dry-run -Werror $(CPP_FILES)
	$(BIN)/python tools/tidy.py

format:
	$(BIN)/ruff check --fix --quiet --exit-zero
	$(BIN)/ruff format --quiet
	clang-format -i $(CPP_FILES)

bench: build
	@for name in first_use overhead scale simd costs serving tile tune_kernel triton_kernels diffusion training report; do \
		printf '\n## bench/%s.py\n\n' $$name; $(BIN)/python bench/$$name.py || exit; \
	done
