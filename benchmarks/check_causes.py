"""Plants each cause in real models, and counts the trials in which `check` names it.

A trial takes the next form of the cause, and a random model, op, input and runtime that can have
it. A fault that leaves too little to go by is a bland draw: it is checked and counted apart, and
the trial draws again.
"""

import argparse
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.planted_causes import FORMS, UNLISTED, Site
from refutil import tflite
from refutil.tflite.backends import BackendError, run_backend

RUNTIMES = "litert-ref", "litert", "xnnpack"
FEWEST_CHANGED, FEWEST_DIFFERENT = 8, 8
MOST_DRAWS, MOST_BLAND = 1000, 10  # for one trial


def right_runs(models, seed):
    """Each model on each runtime, with an input of its own."""
    for number, (graph, runtime) in enumerate((x, y) for x in models for y in RUNTIMES):
        inputs = tflite.random_inputs(graph, 1000 * seed + number)
        yield runtime, graph, run_backend(runtime, graph, inputs)


def draws(form, runs, rng):
    """The sites at which the form changes the op's dump, and whether each is bland."""
    for _ in range(MOST_DRAWS):
        runtime, graph, clean = runs[rng.integers(len(runs))]
        site = Site(rng, runtime, graph, int(rng.integers(len(graph.ops))), clean)
        try:
            planted = form.plant(site)
        except BackendError:  # a later op aborts on what the fault gives it, so there are no dumps
            continue
        if planted:
            right = clean[site.tensor].ravel()
            wrong = planted.dumps[site.tensor].ravel()[: right.size]
            if changed := int(np.count_nonzero(wrong != right)):
                lost = (planted.offset or 0) // right.itemsize  # by a dump that is early or late
                held = right[lost:] if lost >= 0 else right[:lost]
                different = min(np.unique(each).size for each in (held, wrong))
                yield site, planted, changed < FEWEST_CHANGED or different < FEWEST_DIFFERENT


def checked(site, planted):
    """From raw files, if a dump is longer than its tensor."""
    if all(each.shape == site.clean[index].shape for index, each in planted.dumps.items()):
        return tflite.check(site.graph, planted.dumps)
    with tempfile.TemporaryDirectory() as folder:
        for index, values in planted.dumps.items():
            values.tofile(Path(folder, f"{index}.bin"))
        return tflite.check(site.graph, folder)


def outcome(site, planted):
    """It is "wrong" if another op has a cause, or if the planted one is not among the op's."""
    result, verdict = checked(site, planted), "unnamed"
    if result.ok:
        return "passed"
    for op in (each for each in result.ops if each.causes):
        names = {each.mistake.name for each in op.causes if each.offset == planted.offset}
        if not (names & planted.names and (planted.everywhere or op.index == site.position)):
            return "wrong"
        verdict = "named"
    return verdict


def trials(cause, runs, count, seed):
    """Each draw's form, place, whether it is bland, its outcome, and the seconds of its check."""
    forms = [each for each in FORMS if each.cause == cause]
    rng = np.random.default_rng([seed, FORMS.index(forms[0])])
    dropped = set()
    for form in cycle(forms):
        if not count or len(dropped) == len(forms):
            return
        if form in dropped:
            continue
        dropped.add(form)  # unless one of these models shows it
        for _, (site, planted, is_bland) in zip(
            range(MOST_BLAND), draws(form, runs, rng), strict=False
        ):
            start = time.process_time()
            found = outcome(site, planted)
            yield form, site, is_bland, found, time.process_time() - start
            if not is_bland:
                dropped.remove(form)
                count -= 1
                break


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help=".tflite files")
    parser.add_argument(
        "--trials",
        type=int,
        default=100,
        help="for each cause; five times as many of faults in no list",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of the name of the causes to plant")
    parser.add_argument("--verbose", action="store_true", help="list the bland draws too")
    args = parser.parse_args()
    models = {tflite.load(path): path.stem for path in args.models}
    runs = list(right_runs(models, args.seed))
    missed = False
    print(f"{'cause':24} forms trials named bland named wrong median s worst s")
    for cause in dict.fromkeys(each.cause for each in FORMS if args.only in each.cause):
        counts, shown, notes, times = Counter(), set(), [], []
        wanted = "unnamed" if cause == UNLISTED else "named"
        count = args.trials * (5 if cause == UNLISTED else 1)
        for form, site, is_bland, found, seconds in trials(cause, runs, count, args.seed):
            times.append(seconds)
            counts.update([is_bland, (is_bland, found), found])
            shown |= set() if is_bland else {form}
            if found == "wrong" or (found != wanted and (args.verbose or not is_bland)):
                place = f"{models[site.graph]}, op {site.position}, on {site.runtime}"
                notes.append(f"  {found}{' (bland)' * is_bland}: {form.label}; {place}")
        print(
            f"{cause:24} {len(shown):5} {counts[False]:6} {counts[False, 'named']:5} "
            f"{counts[True]:5} {counts[True, 'named']:5} {counts['wrong']:5} "
            f"{np.median(times or 0):8.2f} {max(times, default=0):7.2f}",
            *notes,
            sep="\n",
            flush=True,
        )
        missed |= counts["wrong"] > 0 or counts[False, wanted] < 0.95 * counts[False]
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
