"""Recomputes each op from a device's own inputs to it, and says which rule or mistake fits."""

from refutil.tflite.checker.checking import assert_correct, check
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.verdicts import OpResult

__all__ = ["CheckResult", "OpResult", "assert_correct", "check"]
