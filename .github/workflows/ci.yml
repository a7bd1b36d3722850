name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: gcc:16
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - run: apt-get update && apt-get install --yes python3-dev python3-pip python3-venv
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: python3 -m pip install --break-system-packages "cmake>=4.4"
      - run: .ci/run

  macos:
    runs-on: macos-26
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: make demo
      - run: make build
      - run: .venv/bin/ctest --test-dir build --output-on-failure
      # Other Python tests look into /proc, or at ELF files.
      - run: >-
          .venv/bin/pytest tests/python/test_{numpy_distances,torch_distances,plugin,interrupt}.py
