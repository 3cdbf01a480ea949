"""Times rivals in turns, so that a busy machine slows them alike."""

import time


def best_times(*rivals, rounds=5, calls=1):
    """Returns each rival's best time per call, in seconds, after one call to warm it up."""
    for rival in rivals:
        rival()
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for position, rival in enumerate(rivals):
            start = time.perf_counter()
            for _ in range(calls):
                rival()
            best[position] = min(best[position], (time.perf_counter() - start) / calls)
    return best
