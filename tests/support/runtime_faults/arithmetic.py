"""Arithmetic, comparisons and activations."""

LITERT = {"litert-ref", "litert", "xnnpack"}

FAULTY = {
    ("ADD", "int32", "int32"): {"tflm"},
    ("DEQUANTIZE", "int8", "float32"): {"tflm"},
    ("DEQUANTIZE", "uint8", "float32"): {"tflm"},
    ("MUL", "int16", "int8"): {"tflm"},
    ("MUL", "int16", "uint8"): {"tflm"},
    ("RELU6", "int8", "int8"): {"tflm"},
    ("RELU6", "int16", "int16"): {"tflm"},
    ("GREATER", "int16", "bool"): LITERT | {"tflm"},
    ("GREATER_EQUAL", "int16", "bool"): LITERT,
    ("LESS", "int16", "bool"): LITERT,
    ("LESS_EQUAL", "int16", "bool"): LITERT,
}

CLAMPED = {"double-rounding-up", "float64-away"}
ALIKE = {"RELU": CLAMPED, "RELU6": CLAMPED, "TANH": {"table-away", "table-even"}}
