name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # On Linux, PyPI's torch comes with gigabytes of CUDA.
  TORCH_INDEX: https://download.pytorch.org/whl/cpu

jobs:
  core:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP for LightGBM and XGBoost
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install --editable . --group quick
      - run: python -m pytest -q -n auto "@tests/core.txt"

  complete:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make .venv/bin/python
      - run: .venv/bin/pip install torch==2.13.0 --index-url "$TORCH_INDEX"
      - run: .ci/run

  newest-releases:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install torch --index-url "$TORCH_INDEX"
      - run: python -m pip install --editable ".[catboost,keras,dask]" jax --group test
      - run: python -m pytest -q -n auto
      - run: make test-wide
        if: ${{ !cancelled() }}
