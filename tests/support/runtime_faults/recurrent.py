"""The ops with state."""

_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_ONLY_IN_LITERT = """LSTM BIDIRECTIONAL_SEQUENCE_LSTM RNN UNIDIRECTIONAL_SEQUENCE_RNN
    BIDIRECTIONAL_SEQUENCE_RNN"""

REFUSED = {
    *(("tflm", op, "every type") for op in _ONLY_IN_LITERT.split()),
    *((runtime, _LSTM, "int16") for runtime in ("litert-ref", "litert", "xnnpack")),
}
LACKING = {("tflm", _LSTM): ("coupled", "peepholes", "norms", "projection", "every_part")}
WRONG_CASES = {("tflm", _LSTM, case) for case in ("relu", "relu_one_batch")}
