# Needs only make and the Python of .python-version. Each target sets up what it uses.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
SHARED ?= ../shared
# MXNet 1.9.1 needs NumPy 1.23, which has no wheel for Python 3.12 or later.
MXNET_PYTHON ?= python3.11
# How many of MXNet's tests `conformance` runs again with compilation forced.
SAMPLE ?= 200

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-cuda lint conformance quick-conformance bench peers

demo: $(VENV)/.demo
	$(BIN)/python examples/digits.py $(ARGS)

test: lint
	$(BIN)/python -m pytest -q -n auto $(ARGS)

# With a GPU, install the `cuda` extra first.
test-cuda: $(VENV)/.cuda-tests
	$(BIN)/python -m pytest -q -n auto tests/gpu $(ARGS)
ifneq ($(wildcard $(SHARED)),)
	$(BIN)/python tools/on_gpu.py "$(SHARED)/checkpoints/check.py"
	$(BIN)/python tools/on_gpu.py -m pytest -q -c /dev/null -p no:cacheprovider \
		"$(SHARED)/cases/test_foundations.py" -m "not large" -k "fus or graph"
endif

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

conformance: $(VENV)/.dev
	$(BIN)/python tools/conformance.py --shared "$(SHARED)" --sample $(SAMPLE) \
		$(if $(MXNET_TESTS),--mxnet-tests "$(MXNET_TESTS)")

quick-conformance: $(VENV)/.dev
	$(BIN)/python tools/conformance.py --shared "$(SHARED)" --quick

bench: $(VENV)/.base
	$(BIN)/python -m benchmarks $(ARGS)

peers: .peers/mxnet/.installed .peers/others/.installed

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.demo $(VENV)/.dev $(VENV)/.cuda-tests: $(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable ".[$*]"
	@touch $@

.peers/mxnet/.installed:
	$(MXNET_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install mxnet==1.9.1 numpy==1.23.5
	@touch $@

.peers/others/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install torch jax onnx onnxruntime scipy
	@touch $@
