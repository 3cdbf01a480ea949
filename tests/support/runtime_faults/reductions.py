"""Reductions, scans, normalizations, BATCH_MATMUL and the RESIZE ops."""

from tests.support.runtime_faults._tables import LITERT, WITHOUT_XNNPACK, refusals

FAULTY = {
    ("CUMSUM", "int8", "int8"): {"tflm"},
    ("LOCAL_RESPONSE_NORMALIZATION", "float32", "float32"): {"litert-ref"},
}

_FLOAT16_ONLY_IN_XNNPACK = "BATCH_MATMUL MEAN REDUCE_MAX REDUCE_MIN SUM"
_TFLM_LACKS = {
    "all": """CONV_3D CONV_3D_TRANSPOSE LOCAL_RESPONSE_NORMALIZATION REDUCE_ANY REDUCE_PROD
        SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD
        UNSORTED_SEGMENT_SUM""",
    "float16": _FLOAT16_ONLY_IN_XNNPACK,
    "float16 uint32 bool": "RESIZE_NEAREST_NEIGHBOR",
    "int8->int32": "BATCH_MATMUL",
    "int16": "REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR",
    "int32": "CUMSUM REDUCE_MAX REDUCE_MIN RESIZE_NEAREST_NEIGHBOR SUM",
}
REFUSED = (
    refusals(["tflm"], _TFLM_LACKS)
    | refusals(WITHOUT_XNNPACK, {"float16": _FLOAT16_ONLY_IN_XNNPACK})
    | refusals(LITERT, {"int8": "CUMSUM"})
)
