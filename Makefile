# Every target sets up what it needs in .venv and build/.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test bench lint format build

demo: build
	$(BIN)/python examples/digits.py

test: build
	ctest --test-dir build --output-on-failure
	$(BIN)/python -m pytest

# Options go in ARGS, for example: make bench ARGS="--help"
bench: build
	$(BIN)/python -m benchmarks $(ARGS)

lint: build
	scripts/lint

format: .venv/ready
	scripts/lint --fix

build: .venv/ready
	$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --editable . \
	  -Cbuild-dir=build -Cinstall.strip=false -Ccmake.define.CALIPERS_TESTS=ON

.venv/ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group build --group test --group bench --group lint
	touch $@
