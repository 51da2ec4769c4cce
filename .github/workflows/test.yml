name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade tests run the last release
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - name: Make room for the CUDA deployments
        run: sudo rm -rf /usr/local/lib/android /opt/ghc /usr/local/.ghcup /usr/share/swift
      - run: bash .ci/run

  # The tests that stand in for hardware need Linux and skip here; a real deployment is made and verified instead.
  other:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: scripts/test tests/unit
        env:
          PYTHON: python
      - run: python scripts/install deploy --cpu
      - run: python scripts/install check --full
