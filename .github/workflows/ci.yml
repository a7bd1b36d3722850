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
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes python3-dev python3-pip python3-venv
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: python3 -m pip install --break-system-packages "cmake>=4.4"
      - run: .ci/run
