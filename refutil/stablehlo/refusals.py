"""How the user is told of the ops that cannot be evaluated."""

from collections.abc import Sequence

from literal.report.listing import first_few
from refutil.errors import UnsupportedOpError

_MOST_LISTED = 20
_COLLECTIVES = "all_gather all_reduce all_to_all collective_ reduce_scatter replica partition_id"
# Words of a refusal, and what to do about it.
_ADVICE = {
    "?": "Shapes must be static: export for one shape, or run stablehlo-refine-shapes.",
    "stablehlo.rng": "Random bits depend on the backend: pass them as arguments.",
    "@lapack_": "JAX calls LAPACK on the CPU: check the function itself, with refutil.jax.",
    **dict.fromkeys(_COLLECTIVES.split(), "The program must run in one process."),
}


def refuse(found: Sequence[tuple[str, str]]) -> None:
    """Raises, if anything was found. Each item is a thing that is refused, and its source line."""
    if not found:
        return
    places: dict[str, list[str]] = {}
    for what, source in found:
        places.setdefault(what, []).append(source)
    lines = [f"  {what} at {first_few(sources, 5)}" for what, sources in places.items()]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED:,} more"]
    advice = [text for words, text in _ADVICE.items() if any(words in each for each in places)]
    heading = "these are not supported, so the true result cannot be worked out:"
    raise UnsupportedOpError("\n".join([heading, *lines, *dict.fromkeys(advice)]))
