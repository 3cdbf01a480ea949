"""Ops that only move values."""

# TFLM pads with a byte of its arena that it never set, so the result changes from run to run.
ERRATIC = {("SPACE_TO_BATCH_ND", name, name): {"tflm"} for name in ("float32", "int8")}
