"""How many hidden bugs the search finds with its defaults, and whether it fails right kernels.

python -m benchmarks.search_detection [--seeds N] [--only bugs|twins] [NAME ...]
"""

import argparse
import statistics
import time
from collections import Counter
from typing import NamedTuple

from benchmarks import (
    search_held_out_kernels,
    search_jax_kernels,
    search_kernels,
    search_triton_kernels,
)
from refutil.search.result import SearchResult

SETS = {
    "tuning": search_kernels.CASES | search_jax_kernels.CASES | search_triton_kernels.CASES,
    "held-out": search_held_out_kernels.CASES,
}


class Run(NamedTuple):
    result: SearchResult
    wall: float
    cpu: float


def timed(case, bug, seed):
    wall, cpu = time.perf_counter(), time.process_time()
    result = case.search(bug, seed=seed)
    return Run(result, time.perf_counter() - wall, time.process_time() - cpu)


def run_bugs(cases, seeds):
    print("| Kernel | Bug | Found | By trial | Most CPU seconds | What the failing inputs share |")
    print("|---|---|--:|--:|--:|---|")
    found, everything = 0, []
    for name, case in cases.items():
        if not (usual := case.check(True, case.usual_input())).ok:
            raise SystemExit(f"The bug of {name} is not hidden from a usual input:\n{usual}")
        runs = [timed(case, True, seed) for seed in seeds]
        count = sum(case.is_bug(each.result) for each in runs)
        found, everything = found + count, everything + runs
        cells = (
            f"`{name}`",
            case.kernel.__doc__,
            f"{count} of {len(seeds)}",
            str(max(each.result.trials for each in runs)),
            f"{max(each.cpu for each in runs):.1f}",
            "; ".join(runs[0].result.shared),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nFound {found} of {len(everything)}; {timing(everything)}\n")


def run_twins(cases, seeds):
    everything, trials = [], Counter()
    for name, case in cases.items():
        runs = [timed(case, False, seed) for seed in seeds]
        everything += runs
        for result, _, _ in runs:
            trials.update(result.skipped | {"matched": result.matched})
            if not result.ok:
                print(f"{name}, seed {result.seed}: {result}\n")
        print(f"{name}: {timing(runs)}", flush=True)
    verdicts = Counter(each.result.verdict for each in everything)
    print(f"\nRight twins: {dict(verdicts)}; {timing(everything)}\nTheir trials: {dict(trials)}\n")


def timing(runs):
    clocks = {"CPU": [each.cpu for each in runs], "wall": [each.wall for each in runs]}
    return "; ".join(
        f"{clock} median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"
        for clock, seconds in clocks.items()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="of kernels or sets; all by default")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", choices=["bugs", "twins"])
    args = parser.parse_args()
    if unknown := set(args.names).difference(SETS, *SETS.values()):
        parser.error(f"no kernel or set is named {', '.join(sorted(unknown))}")
    for title, cases in SETS.items():
        chosen = {
            name: case
            for name, case in cases.items()
            if not args.names or {name, title} & set(args.names)
        }
        for part, run in ("bugs", run_bugs), ("twins", run_twins):
            if chosen and args.only in (None, part):
                print(f"## The {title} set: {len(chosen)} {part}\n")
                run(chosen, range(args.seeds))


if __name__ == "__main__":
    main()
