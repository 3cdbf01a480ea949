import numpy as np
import pytest

from refutil.numerics.serial_sums import excess_errors
from refutil.numerics.summation import Sum


def errors_of(lines, noise=0.0, start=None):
    lines = np.float64(np.float32(lines))
    sums = Sum(np.sum, [lines], lines.sum(axis=1), lines.shape[1], start=start)
    return excess_errors(sums, lines.__getitem__, np.full(len(lines), noise))


def error_by_hand(terms, start=0.0):
    total = np.float32(start)
    for term in np.float32(terms):
        total += term
    return float(total) - start - np.float64(np.float32(terms)).sum()


@pytest.mark.parametrize("count", [1, 3])
def test_the_errors_are_those_of_plain_loops(count):
    lines = np.random.default_rng(0).random((count, 1000))
    forward, backward, biased, in_lanes, *_ = errors_of(lines, start=np.array(4096.0))
    for at, line in enumerate(lines):
        assert forward[at] == pytest.approx(error_by_hand(line))
        assert backward[at] == pytest.approx(error_by_hand(line[::-1]))
        assert biased[at] == pytest.approx(error_by_hand(line, 4096.0))
        assert in_lanes[at] == pytest.approx(sum(error_by_hand(line[k::4]) for k in range(4)))


def test_many_sums_are_all_carried_out_only_if_a_sample_errs_beyond_chance():
    random = np.random.default_rng(0).random((300, 1000))
    noise = 2.0**-24 * 500 * np.sqrt(1000 / 3)
    assert errors_of(random, noise) == []
    assert np.all(errors_of(np.full_like(random, 0.7), noise)[0])
