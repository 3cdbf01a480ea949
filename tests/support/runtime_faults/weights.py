"""Packed, sparse and hybrid weights.

WEIGHTS_FAULTY: by (op, type, form of weights), the runtimes that get a case wrong.
"""

from tests.support.runtime_faults._tables import refusals

REFUSED = {
    *refusals(["xnnpack"], {"all": "DENSIFY"}),  # as the model's output
    *refusals(["tflm"], {"int2 int4 uint4": "DEQUANTIZE", "all": "DENSIFY"}),
    *refusals(["tflm"], {"float16 int16 int32 int2 int4 int8->float16": "EMBEDDING_LOOKUP"}),
}

FAULTY = {("EMBEDDING_LOOKUP", "int8", "float32"): {"tflm"}}

WEIGHTS_FAULTY = {
    ("FULLY_CONNECTED", "float32", "sparse"): {"tflm"},
    ("FULLY_CONNECTED", "int8", "sparse-int8"): {"tflm"},
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", "int8"): {"tflm"},
}
