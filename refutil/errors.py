"""Exceptions that several packages share."""


class NotApplicableError(ValueError):
    """An op, rule or quantization does not apply to these operands or options.

    Code that tries alternatives catches only this, so that it never takes a bug for a refusal.
    """
