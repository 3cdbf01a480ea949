PYTHON ?= python3

.PHONY: demo test test-all lint arm64 iree torch

demo: .venv/demo/installed
	.venv/demo/bin/python examples/demo.py

# The workers fill the cores already, and BLAS threads would only wait for each other.
PYTEST = OPENBLAS_NUM_THREADS=1 .venv/test/bin/python -m pytest -n auto --maxprocesses 8

test: .venv/test/installed
	$(PYTEST) $(if $(CI),,--sample)

test-all: .venv/test/installed
	$(PYTEST)

lint: .venv/test/installed
	.venv/test/bin/ruff check .
	.venv/test/bin/ruff format --check .
	.venv/test/bin/mypy
	.venv/test/bin/lint-imports

# LiteRT for 64-bit Arm, under QEMU. Without it, `make test` skips the tests that need it.
arm64: .venv/arm64/installed

.venv/arm64/installed: .venv/test/installed .ci/install-arm64
	.ci/install-arm64 .venv/test/bin/python

# IREE takes 380 MB. Without it, `make test` skips the tests that need it.
iree: .venv/test/installed
	.venv/test/bin/python -m pip install --quiet --disable-pip-version-check -e ".[iree]"

# PyTorch and Triton take 2 GB or more. Without them, `make test` skips the tests that need them.
# The tests name ops of this release's op_db, which needs expecttest.
torch: .venv/test/installed
	.venv/test/bin/python -m pip install --quiet --disable-pip-version-check torch==2.13.0 triton expecttest

.venv/demo/installed: EXTRAS = stablehlo,tflite
.venv/test/installed: EXTRAS = test,lint
.venv/%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -e ".[$(EXTRAS)]"
	touch $@
