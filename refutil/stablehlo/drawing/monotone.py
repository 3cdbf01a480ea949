"""The functions of one operand that can be undone."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Monotone(NamedTuple):
    function: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    least_operand: float = -inf

    def at(self, x: Any) -> Any:
        return self.function(np.maximum(x, self.least_operand))

    def undone(self, y: Any) -> Any:
        return self.inverse(np.clip(y, *np.sort(self.at([-inf, inf]))))


MONOTONE = {
    "negate": Monotone(np.negative, np.negative),
    "exponential": Monotone(np.exp, np.log),
    "exponential_minus_one": Monotone(np.expm1, np.log1p),
    "log": Monotone(np.log, np.exp, 0),
    "log_plus_one": Monotone(np.log1p, np.expm1, -1),
    "sqrt": Monotone(np.sqrt, np.square, 0),
    "rsqrt": Monotone(lambda x: x**-0.5, lambda y: y**-2.0, 0),
    "cbrt": Monotone(np.cbrt, lambda y: y**3),
    "tanh": Monotone(np.tanh, np.arctanh),
    "logistic": Monotone(special.expit, special.logit),
    "erf": Monotone(special.erf, special.erfinv),
    "sinh": Monotone(np.sinh, np.arcsinh),
}
ROUNDINGS = ("floor", "ceil", "round_nearest_afz", "round_nearest_even")
PRODUCTS = ("dot", "dot_general", "convolution", "ragged_dot")
