"""Elementwise functions, and arithmetic beyond ADD, SUB and MUL."""

from tests.support.runtime_faults._tables import LITERT, WITHOUT_XNNPACK, refusals

FAULTY = {("ADD_N", "int8", "int8"): {"tflm"}}

NEVER_NEGATIVE = {"double-rounding-up", "float64-away"}
ALIKE = {"ABS": NEVER_NEGATIVE, "RELU_0_TO_1": NEVER_NEGATIVE}

_FLOAT16_ONLY_IN_XNNPACK = "ABS CEIL DIV ELU EXP LOG PRELU SQRT SQUARE SQUARED_DIFFERENCE"
_TFLM_LACKS = {
    "all": "ATAN2 BITWISE_XOR FAKE_QUANT GELU RELU_0_TO_1 RIGHT_SHIFT SIGN",
    "float16": f"""{_FLOAT16_ONLY_IN_XNNPACK} ADD COS EQUAL FLOOR GREATER GREATER_EQUAL LESS
        LESS_EQUAL NEG NOT_EQUAL ROUND SIN TANH""",
    "int8 int16": "EXP FLOOR_DIV FLOOR_MOD LOG NEG SQRT",
    "int16": "DIV",
    "int32": "ABS ADD_N FLOOR_DIV FLOOR_MOD NEG",
}
REFUSED = (
    refusals(["tflm"], _TFLM_LACKS)
    | refusals(WITHOUT_XNNPACK, {"float16": _FLOAT16_ONLY_IN_XNNPACK})
    | refusals(LITERT, {"int8": "ADD_N", "int16": "SQUARED_DIFFERENCE"})
)
