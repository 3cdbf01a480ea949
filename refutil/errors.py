"""Exceptions that several packages share."""


class UnsupportedOpError(ValueError):
    """A reference, program or model has ops whose true result cannot be worked out."""


class NotApplicableError(ValueError):
    """An op, rule or quantization does not apply to these operands or options.

    Code that tries alternatives catches only this, so that it never takes a bug for a refusal.
    """
