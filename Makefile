# Each target does its own set-up, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
TORCH ?= 2.9.*
SEED ?= 0
PYTHONS ?= python3.10 python3.11 python3.12 python3.13
COLABS_IPYTHON := ipython==7.34.0 backcall decorator pickleshare
PINNED_JAX := jax==0.7.1 jaxlib==0.7.1
export JAX_PLATFORMS ?= cpu
export PATH := $(abspath $(VENV))/bin:$(PATH)
export PJRT_DEVICE ?= CPU

CXX_FILES := $(shell find csrc tests examples torch_xla_status -name '*.cpp' -o -name '*.cc' -o -name '*.h')

.PHONY: demo finetune test slow-test conformance programs lint bench wheels clean

demo: $(VENV)/.built
	$(VENV)/bin/python examples/demo.py

finetune: $(VENV)/.built
	$(VENV)/bin/torch-xla-status run examples/finetune.py build/finetuned

test: $(VENV)/.built
	$(VENV)/bin/cmake -B build/cpp-tests -DTXS_WERROR=ON --log-level=WARNING
	$(VENV)/bin/cmake --build build/cpp-tests
	build/cpp-tests/status_test
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal -q -m "not slow"
	cd tests && python -m conformance --seed 0 --share 0.03
	cd tests && python -m conformance.programs --seed 0 --count 150

slow-test: $(VENV)/.built
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal -q -m slow
	PYTHONPATH=$(abspath $(VENV))/pinned-jax $(VENV)/bin/python -m pytest -n 2 --dist worksteal -q tests/pallas

conformance: $(VENV)/.built
	cd tests && python -m conformance --seed $(SEED)

programs: $(VENV)/.built
	cd tests && python -m conformance.programs --seed $(SEED) --count 2000

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache --no-logo
	$(VENV)/bin/python .ci/check_includes.py csrc
	$(VENV)/bin/clang-format --dry-run -Werror $(CXX_FILES)

bench: $(VENV)/.built
	$(VENV)/bin/pip install -q -e ".[bench]"
	for script in overhead default_checks loops pooling scaling training one_graph lowerings families debugging profiling ffi_kernel pallas_kernels sizing_a_pod; do $(VENV)/bin/python benchmarks/$$script.py || exit; done

# Every wheel is built against one copy of the oldest torch that we support: its C++ side is the same
# for each Python. The import finds torch's libraries loaded. torch_xla itself needs glibc 2.35.
TOOLS := build/wheel-tools
wheels: $(TOOLS)/.installed
	rm -rf build/lib.* build/wheels
	for python in $(PYTHONS); do \
	  TORCH_ROOT=$(TOOLS)/site/torch $(TOOLS)/bin/pip --python "$$(command -v $$python || echo $$python)" \
	    wheel -q --no-deps -w build/wheels . || exit; \
	done
	PATH="$(abspath $(TOOLS))/bin:$$PATH" auditwheel repair -w dist --plat manylinux_2_35_x86_64 \
	  --exclude libc10.so --exclude 'libtorch*.so' build/wheels/*.whl

$(TOOLS)/.installed:
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install -q "pip>=23" "auditwheel>=6.2" patchelf
	$(TOOLS)/bin/pip install -q --no-deps --target $(TOOLS)/site torch==2.9.0
	touch $@

# torch goes in first, so that the build finds it and fetches no second copy.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q "torch==$(TORCH)" "cmake>=3.24" ninja "setuptools>=77"
	$(VENV)/bin/pip install -q "torch==$(TORCH)" -e ".[demo,ffi,test,lint]"
	$(VENV)/bin/pip install -q --no-deps --target $(VENV)/ipython7 --upgrade $(COLABS_IPYTHON)
	$(VENV)/bin/pip install -q --no-deps --target $(VENV)/pinned-jax --upgrade $(PINNED_JAX)
	touch $@ $(VENV)/.built

$(VENV)/.built: $(filter csrc/%,$(CXX_FILES)) CMakeLists.txt setup.py | $(VENV)/.installed
	$(if $(shell find $^ -newer $@),$(VENV)/bin/pip install -q --no-deps --no-build-isolation -e .)
	touch $@

clean:
	rm -rf build dist *.egg-info torch_xla_status/*.so $(VENV)/.built $(VENV)/.installed
