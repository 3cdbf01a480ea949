"""Writes the call that runs one trial again."""

from collections.abc import Mapping, Sequence
from typing import Any

from refutil.search.call_site import CallSite
from refutil.search.trial import CONTIGUOUS, Trial
from refutil.search.values import NORMAL


def call_for(trial: Trial, axes: str, given: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """What is `given` has no literal form. It is written as the caller would, or as its key."""
    site = CallSite()
    names = {
        key: site.name_of(value) or site.expression_for(key) or key
        for key, value in given.items()
        if value is not None
    }
    arguments = {
        "sizes": trial.sizes,
        "dtypes": _for_each([each.name for each in trial.dtypes], "float32"),
        "values": _for_each(trial.values, NORMAL),
        "layouts": _for_each(trial.layouts, CONTIGUOUS),
    }
    keywords = {key: x for key, x in arguments.items() if x} | {**options, "seed": trial.seed}
    parts = [
        names.pop("fn"),
        _literal(axes),
        *(f"{key}={name}" for key, name in names.items()),
        *(f"{key}={_literal(value)}" for key, value in keywords.items()),
    ]
    # Whichever was called: in a test, a plain `search` would assert nothing.
    return f"{site.name_of(site.called) or site.called.__name__}({', '.join(parts)}, trials=1)"


def _for_each(names: Sequence[str], default: str) -> str | dict[int, str]:
    others = {at: name for at, name in enumerate(names) if name != default}
    return names[0] if others and len(set(names)) == 1 else others


def _literal(value: Any) -> str:
    text = repr(value)
    return text if '"' in text else text.replace("'", '"')
