# Every target sets up what it needs in .venv and build/.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Ninja and the builds inside tests choose their own parallelism.
unexport MAKEFLAGS
# Packages are installed without bytecode, so each of the tests' many processes would compile torch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-python test-cpp test-conformance test-cuda bench lint format build sanitize fuzz
.PHONY: wheel test-wheel test-large test-package test-oldest-torch test-aarch64 test-macos

INSTALL := $(BIN)/python -m pip install --quiet --no-compile
# The demo and the tests share a build folder, so the library is compiled once.
BUILD := $(INSTALL) --no-build-isolation --no-deps --editable . -Cbuild-dir=build -Cinstall.strip=false

demo: .venv/ready-for-demo
	$(BUILD) -Ccmake.define.CALIPERS_TESTS=OFF
	$(BIN)/python examples/digits.py

# With several jobs, the longest must start first.
test: test-python test-cpp test-conformance

test-python: build
	$(BIN)/python -m pytest

test-cpp: build
	$(BIN)/ctest --test-dir build --output-on-failure

test-conformance: build
	$(BIN)/python -m pytest tests/conformance

test-cuda: build
	scripts/check-cuda quick

sanitize: .venv/ready
	scripts/sanitize address
	scripts/sanitize thread

wheel:
	scripts/wheel/build

# These are too slow for CI. docs/testing.md says what each needs.
fuzz: .venv/ready
	scripts/sanitize address 600

test-wheel:
	scripts/wheel/check

test-large: build
	$(BIN)/python -m pytest tests/large

test-package: .venv/ready
	scripts/check-package

test-oldest-torch: .venv/ready
	scripts/check-package "torch==2.11.*"

test-aarch64: .venv/ready
	scripts/check-aarch64

test-macos: .venv/ready
	scripts/check-macos

# Options go in ARGS, for example: make bench ARGS="--help"
bench: build
	$(BIN)/python -m benchmarks $(ARGS)

lint: build
	scripts/lint

format: .venv/ready
	scripts/lint --fix

build: .venv/ready
	$(BUILD) -Ccmake.define.CALIPERS_TESTS=ON

.venv/ready: pyproject.toml | .venv/pip
	$(INSTALL) --group build --group test --group bench --group lint
	touch $@ .venv/ready-for-demo

.venv/ready-for-demo: pyproject.toml | .venv/pip
	$(INSTALL) --group build --group demo
	touch $@

.venv/pip:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) "pip>=25.1"
	touch $@
