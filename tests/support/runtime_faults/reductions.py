"""Reductions, scans and normalizations."""

FAULTY = {
    ("CUMSUM", "int8", "int8"): {"tflm"},
    ("LOCAL_RESPONSE_NORMALIZATION", "float32", "float32"): {"litert-ref"},
}
