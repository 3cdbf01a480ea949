"""Tries a backend on every StableHLO and CHLO op, in every element type that the op takes."""

from refutil.stablehlo.conformance.result import ConformanceResult
from refutil.stablehlo.conformance.running import case_names, run, write
from refutil.stablehlo.conformance.trying import Outcome

__all__ = ["ConformanceResult", "Outcome", "case_names", "run", "write"]
