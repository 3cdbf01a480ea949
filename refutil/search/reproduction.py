"""Writes the call that runs one trial again."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from refutil.search.trial import CONTIGUOUS, Trial
from refutil.search.values import NORMAL


def call_for(trial: Trial, axes: str, given: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """What is `given` has no literal form. It goes by the caller's name for it, or by its key."""
    scope = _callers_scope()
    names = {
        key: _name_in(scope, value) or key for key, value in given.items() if value is not None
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
        repr(axes),
        *(f"{key}={name}" for key, name in names.items()),
        *(f"{key}={value!r}" for key, value in keywords.items()),
    ]
    return f"search({', '.join(parts)}, trials=1)".replace("'", '"')


def _for_each(names: Sequence[str], default: str) -> str | dict[int, str]:
    others = {at: name for at, name in enumerate(names) if name != default}
    return names[0] if others and len(set(names)) == 1 else others


def _callers_scope() -> Mapping[str, Any]:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("refutil."):
        frame = frame.f_back
    return ChainMap(dict(frame.f_locals), frame.f_globals) if frame else {}


def _name_in(scope: Mapping[str, Any], value: Any) -> str | None:
    """Its own name is best, as a loop's variable or a parameter means nothing elsewhere."""
    own = getattr(value, "__name__", "")
    if scope.get(own) is value:
        return own
    public = {name: each for name, each in scope.items() if name[:1].isalpha()}
    exported = (
        f"{path}.{own}"
        for name, each in public.items()
        if isinstance(each, ModuleType)
        for path, module in _public_modules(name, each)
        if vars(module).get(own) is value
    )
    bound = (name for name, each in public.items() if each is value)
    return min(exported, key=len, default=None) or next(bound, None)


def _public_modules(name: str, package: ModuleType) -> Iterator[tuple[str, ModuleType]]:
    """The package and those under it, as a caller who knows it by `name` would write them."""
    for full, module in list(sys.modules.items()):
        rest = full.removeprefix(package.__name__)
        if rest != full and rest[:1] in ("", ".") and "._" not in rest and module:
            yield name + rest, module
