"""Elementwise functions, and arithmetic beyond ADD, SUB and MUL."""

FAULTY = {("ADD_N", "int8", "int8"): {"tflm"}}

NEVER_NEGATIVE = {"double-rounding-up", "float64-away"}
ALIKE = {"ABS": NEVER_NEGATIVE, "RELU_0_TO_1": NEVER_NEGATIVE}
