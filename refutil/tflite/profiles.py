"""Profiles: which rule each runtime follows. Each kernel's file holds its own rows."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

from refutil.quant import DOUBLE_ROUNDING_AWAY, SINGLE_ROUNDING, Requantization, Rule

DEFAULT_PROFILE = "litert-ref"
PROFILES = {
    "litert-ref": "LiteRT's reference kernels",
    "litert": "LiteRT's optimized kernels, on x86-64",
    "xnnpack": "LiteRT with the XNNPACK delegate, on x86-64",
    "tflm": "TensorFlow Lite Micro's reference kernels",
    "single-rounding": "TensorFlow Lite Micro built with TFLITE_SINGLE_ROUNDING",
    "litert-arm64": "LiteRT's optimized kernels, on 64-bit Arm",
    "xnnpack-arm64": "LiteRT with the XNNPACK delegate, on 64-bit Arm",
}


class Rules:
    """The rule that each profile follows for one variant of one op.

    A profile left out does as the runtime that it is built on: `xnnpack` as `litert`,
    `single_rounding` as `tflm` but rounding once, and the rest as `litert_ref`. On Arm each does
    as on x86, but where XNNPACK has no rule of its own, `xnnpack_arm64` does as `litert_arm64`.
    `others` are known rules that no profile follows here.
    """

    def __init__(
        self,
        litert_ref: Rule,
        *,
        litert: Rule | None = None,
        xnnpack: Rule | None = None,
        tflm: Rule | None = None,
        single_rounding: Rule | None = None,
        litert_arm64: Rule | None = None,
        xnnpack_arm64: Rule | None = None,
        others: Iterable[Rule] = (),
    ) -> None:
        litert = litert or litert_ref
        litert_arm64 = litert_arm64 or litert
        self.by_profile = {
            "litert-ref": litert_ref,
            "litert": litert,
            "xnnpack": xnnpack or litert,
            "tflm": tflm or litert_ref,
            "single-rounding": single_rounding or _rounding_once(tflm or litert_ref),
            "litert-arm64": litert_arm64,
            "xnnpack-arm64": xnnpack_arm64 or xnnpack or litert_arm64,
        }
        self.known = tuple(dict.fromkeys([*self.by_profile.values(), *others]))

    def undelegated(self) -> "Rules":
        """The rules for an op that XNNPACK declines, and leaves to LiteRT's own kernel."""
        rules = copy.copy(self)
        rules.by_profile = self.by_profile | {
            "xnnpack": self.by_profile["litert"],
            "xnnpack-arm64": self.by_profile["litert-arm64"],
        }
        return rules

    def knowing(self, other: Rule) -> "Rules":
        """These rules, and another that no profile follows."""
        rules = copy.copy(self)
        rules.known = (*self.known, other)
        return rules

    def profiles(self, rule: Rule) -> tuple[str, ...]:
        """The profiles that follow `rule`."""
        return tuple(name for name, followed in self.by_profile.items() if followed == rule)


class Choice(NamedTuple):
    """The `rule` that a prepared op follows, out of the `rules` of its `variant`."""

    variant: str
    rule: Rule
    rules: Rules

    @property
    def requantization(self) -> Requantization:
        """The rule, for a variant whose rules are all requantizations."""
        assert isinstance(self.rule, Requantization)
        return self.rule


def check_profile(profile: str) -> None:
    if profile not in PROFILES:
        raise ValueError(f"unknown profile {profile!r}; the profiles are {', '.join(PROFILES)}")


def _rounding_once(rule: Rule) -> Rule:
    if isinstance(rule, Requantization) and rule.for_scale is DOUBLE_ROUNDING_AWAY.for_scale:
        return SINGLE_ROUNDING.with_precision(rule.precision)
    return rule
