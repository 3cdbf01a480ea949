"""The ops with state."""

LACKING = {
    ("tflm", "UNIDIRECTIONAL_SEQUENCE_LSTM"): (
        *("coupled", "peepholes", "norms", "projection", "every_part"),
    ),
}
