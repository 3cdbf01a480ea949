"""Packed, sparse and hybrid weights.

WEIGHTS_FAULTY: by (op, type, form of weights), the runtimes that get a case wrong.
"""

from tests.support.runtime_faults._tables import refusals

REFUSED = refusals(["tflm"], {"int2 int4 uint4": "DEQUANTIZE"})

FAULTY = {("EMBEDDING_LOOKUP", "int8", "float32"): {"tflm"}}

WEIGHTS_FAULTY = {
    ("FULLY_CONNECTED", "float32", "sparse"): {"tflm"},
    ("FULLY_CONNECTED", "int8", "sparse-int8"): {"tflm"},
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", "int8"): {"tflm"},
}
