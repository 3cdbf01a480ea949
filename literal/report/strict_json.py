"""Numbers as strict JSON has them."""

import math
from typing import Any

import numpy as np


def json_number(value: Any) -> Any:
    """NaN and the infinities become strings, and a complex number [real, imaginary]."""
    number = np.asarray(value).item()
    if isinstance(number, complex):
        return [json_number(number.real), json_number(number.imag)]
    if isinstance(number, float) and not math.isfinite(number):
        return str(number)
    return number
