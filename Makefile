# Each target does its own set-up, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
SEED ?= 0
export PATH := $(abspath $(VENV))/bin:$(PATH)
export PJRT_DEVICE ?= CPU

CXX_FILES := $(shell find csrc tests examples torch_xla_status -name '*.cpp' -o -name '*.cc' -o -name '*.h')

.PHONY: demo test conformance lint bench clean

demo: $(VENV)/.built
	$(VENV)/bin/python examples/demo.py

test: $(VENV)/.built
	$(VENV)/bin/cmake -B build/cpp-tests -DTXS_WERROR=ON --log-level=WARNING
	$(VENV)/bin/cmake --build build/cpp-tests
	build/cpp-tests/status_test
	$(VENV)/bin/python -m pytest -n 2 -q
	cd tests && python -m conformance --seed 0 --share 0.1

conformance: $(VENV)/.built
	cd tests && python -m conformance --seed $(SEED)

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run -Werror $(CXX_FILES)

bench: $(VENV)/.built
	$(VENV)/bin/pip install -q -e ".[bench]"
	for script in overhead pooling scaling training one_graph lowerings debugging ffi_kernel; do $(VENV)/bin/python benchmarks/$$script.py || exit; done

# torch goes in first, so that the build finds it and fetches no second copy.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q "torch==2.9.*" "cmake>=3.24"
	$(VENV)/bin/pip install -q -e ".[demo,ffi,test,lint]"
	touch $@ $(VENV)/.built

$(VENV)/.built: $(filter csrc/%,$(CXX_FILES)) CMakeLists.txt setup.py | $(VENV)/.installed
	$(if $(shell find $^ -newer $@),$(VENV)/bin/pip install -q --no-deps -e .)
	touch $@

clean:
	rm -rf build dist *.egg-info torch_xla_status/*.so $(VENV)/.built $(VENV)/.installed
