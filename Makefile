PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Some machines pin OpenBLAS to an old kernel, which would slow both sides of a benchmark.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest -q --benchmark-quiet -W ignore
KERAS_TESTS := $(wildcard tests/adapters/test_keras*.py)

.PHONY: demo test test-wide test-bounds test-installs test-tensorflow test-oldest bench bench-everyday bench-tuning bench-wide

%/bin/python:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet "pip>=25.1"

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(BIN)/pip install --quiet --editable ".[catboost,lightgbm,keras,optuna,plot,dask]" \
		--group frameworks --group test --group lint
	touch $@

$(VENV)/.bench: $(VENV)/.bench
	$(BENCH) $(addprefix bench/test_,analysis.py curves.py folds.py footprint.py metrics.py networks.py runs.py)

bench-everyday: $(VENV)/.bench
	$(BENCH) bench/test_everyday.py
	$(BENCH) bench/test_other_runs.py bench/test_first_call.py

bench-tuning: $(VENV)/.bench
	$(BENCH) bench/test_stopping.py bench/test_tuning.py

bench-wide: $(VENV)/.bench
	$(BENCH) bench/test_wide.py bench/test_growth.py --worst-first
