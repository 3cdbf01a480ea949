"""Further cases for a kernel that skips a feature which many cases have only in passing.

The op's samples are drawn again without the feature, so each twin is fitted and solved anew.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from refutil.tflite.invocation import Invocation
from refutil.tflite.samples import Draw, Sample, Samples
from refutil.tflite.vectors.features import FEATURES

# Each feature, the suffix of its twins, and the share of the cases that must ask for it. A twin
# also lacks the features before its own, so that a kernel can skip them all.
_AVOIDED = [("batches", "one_batch", 0.0), ("per_channel", "one_scale", 0.5)]


def twins(draw: Draw, samples: Sequence[Sample], call: Callable[[Sample], Invocation]) -> Samples:
    """`samples` are those that `draw` gave. Only an op's usual form of weights has twins."""
    draw_samples = draw.kernel.samples
    assert draw_samples
    if draw.weights:
        return
    calls = {each.name: call(each) for each in samples}
    for feature, suffix, share in _AVOIDED:
        asks = FEATURES[feature]
        draw = replace(draw, without=draw.without | {feature})
        free = {name for name, each in calls.items() if not asks(each)}
        if len(calls) - len(free) > share * len(calls):
            for twin in draw_samples(draw):
                if twin.name not in free and not asks(call(twin)):
                    yield replace(twin, name=f"{twin.name}_{suffix}")
