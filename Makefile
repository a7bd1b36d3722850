# Every target sets up what it needs in .venv and build/.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Ninja and the builds inside tests choose their own parallelism.
unexport MAKEFLAGS

.PHONY: demo test test-cuda bench lint format build sanitize fuzz
.PHONY: test-large test-package test-oldest-torch test-aarch64

demo: build
	$(BIN)/python examples/digits.py

test: build
	$(BIN)/ctest --test-dir build --output-on-failure
	$(BIN)/python -m pytest
	$(BIN)/python -m pytest tests/conformance

test-cuda: build
	scripts/check-cuda quick

sanitize: .venv/ready
	scripts/sanitize address
	scripts/sanitize thread

# These five are too slow for CI. docs/testing.md says what each needs.
fuzz: .venv/ready
	scripts/sanitize address 600

test-large: build
	$(BIN)/python -m pytest tests/large

test-package: .venv/ready
	scripts/check-package

test-oldest-torch: .venv/ready
	scripts/check-package "torch==2.11.*"

test-aarch64: .venv/ready
	scripts/check-aarch64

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
	$(BIN)/python -m pip install --quiet --no-compile --group build --group test --group bench --group lint
	touch $@
