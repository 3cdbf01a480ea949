"""Elementwise functions, and arithmetic beyond ADD, SUB and MUL."""

FAULTY = {}
ALIKE = {"ABS": {"double-rounding-up", "float64-away"}}
