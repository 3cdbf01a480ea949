"""Ops that only move values."""

from refutil.tflite import registry

# TFLM pads with a byte of its arena that it never set, so the result changes from run to run.
ERRATIC = {("SPACE_TO_BATCH_ND", name, name): {"tflm"} for name in ("float32", "int8")}

LACKING = {("tflm", op): ("int64_indices",) for op in ("GATHER", "GATHER_ND")}

# The backends exchange no arrays of these types, so a test must put them inside a model.
ONLY_INSIDE = {("RESHAPE", name) for name in ("bfloat16", "int2", "int4", "uint4")}

_TWO = "float32 int8"
_FOUR = f"{_TWO} int16 int32"
_ALL_BUT_UINT16 = f"{_FOUR} uint8 int64 bool float16 float64 uint32 uint64"
_OPS_BY_TFLM_TYPES = {
    "": """BITCAST MATRIX_DIAG MATRIX_SET_DIAG NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 ONE_HOT
        RANGE RANK REVERSE_SEQUENCE SCATTER_ND SELECT TILE TOPK_V2 UNIQUE WHERE""",
    _TWO: """BATCH_TO_SPACE_ND DEPTH_TO_SPACE GATHER GATHER_ND MIRROR_PAD SPACE_TO_BATCH_ND
        SPACE_TO_DEPTH""",
    f"{_TWO} int16": "EXPAND_DIMS SELECT_V2 TRANSPOSE",
    f"{_TWO} int32": "FILL",
    _FOUR: "DYNAMIC_UPDATE_SLICE PAD PADV2 SPLIT SPLIT_V UNPACK",
    f"{_FOUR} bool": "SLICE STRIDED_SLICE",
    f"{_FOUR} bool uint32": "CAST",
    f"{_FOUR} int64": "BROADCAST_ARGS MAXIMUM MINIMUM PACK ZEROS_LIKE",
    f"{_FOUR} int64 bool": "CONCATENATION",
    f"{_FOUR} int64 bool uint8": "REVERSE_V2",
    _ALL_BUT_UINT16: "BROADCAST_TO SHAPE",
    f"{_ALL_BUT_UINT16} complex64": "SQUEEZE",
    f"{_ALL_BUT_UINT16} complex64 complex128": "RESHAPE",
}
_TFLM_TYPES = {op: types.split() for types, ops in _OPS_BY_TFLM_TYPES.items() for op in ops.split()}

# Each (runtime, op, types) for which there is no kernel.
REFUSED = {
    ("tflm", op, f"{source}->{result}")
    for op, taken in _TFLM_TYPES.items()
    for source, result in registry.find(op).types
    if not {source.name, result.name} <= set(taken) or (op, result.name) == ("SHAPE", "int64")
} | {(runtime, "DEPTH_TO_SPACE", "float16->float16") for runtime in ("litert-ref", "litert")}
