"""Plants a fault in one op of a random 200-op program, and sees if it is named and reduced.

The backend is XLA behind a pass that miscompiles every op of one kind, types and attributes, or
one such chain of ops. A fault that changes no bit of any result is drawn again, and is counted.
A program that crashes XLA without any fault is drawn again too, and its seed is printed.

    python -m benchmarks.stablehlo_planted --seed 2027
"""

import argparse
import statistics
from collections import Counter
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.random_programs import random_program
from literal import dtypes
from literal.progress import progress_over
from refutil.stablehlo import check
from refutil.stablehlo.backends import CrashError, Xla, open_backend
from refutil.stablehlo.dense import text_of_values
from refutil.stablehlo.module import Op, Variable
from refutil.stablehlo.printing import text_of
from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference
from refutil.stablehlo.value_types import Type

CONSTANT = "stablehlo.constant"
MOST_OPS = 3
KINDS = [
    "all off by 32 roundoffs",  # or by 1, for an integer
    "all off by 10%",
    "half the bits",
    "one element off by 1",
    "one element NaN",  # or complemented, for an integer
    "last column zero",
    "reversed",
]


def signature(op):
    """What a compiler's pattern can match."""
    types = tuple(each.type.text for each in (*op.operands, *op.results))
    inner = tuple(each.name for region in op.regions for each in region.ops)
    return op.name, types, tuple(sorted(op.attributes.items())), inner


def blocks(block):
    yield block
    for op in block.ops:
        if op.name == "stablehlo.while":
            yield from blocks(op.regions[1])


def chains(block, length):
    """Ops that can fuse: each is the only user of the one before it."""
    users = Counter([*block.results, *(each for op in block.ops for each in set(op.inputs))])
    plain = [op for op in block.ops if op.name not in (CONSTANT, "stablehlo.while")]
    found = [(op,) for op in plain]
    for _ in range(length - 1):
        found = [
            (maker, *chain)
            for chain in found
            for each in dict.fromkeys(chain[0].operands)
            if users[each] == 1 and (maker := block.makers.get(each)) in plain
        ]
    return found


@dataclass(frozen=True)
class Miscompiling:
    """A backend that spoils the result of each chain of ops with these signatures."""

    pattern: tuple
    kind: str

    def __call__(self, text, inputs):
        return Xla()(self.miscompiled(text), inputs)

    def miscompiled(self, text):
        module = read(text)
        functions = {name: self.rewritten(body) for name, body in module.functions.items()}
        return text_of(replace(module, functions=functions))

    def rewritten(self, block):
        found = chains(block, len(self.pattern))
        hit = {chain[-1] for chain in found if tuple(map(signature, chain)) == self.pattern}
        ops = []
        for op in block.ops:
            if op in hit:
                right = Variable(op.results[0].type)
                ops += [replace(op, results=[right]), *spoiling(self.kind, right, op.results[0])]
            elif op.name == "stablehlo.while":
                ops.append(replace(op, regions=list(map(self.rewritten, op.regions))))
            else:
                ops.append(op)
        return replace(block, ops=ops)


def spoiling(kind, right, wrong):
    """The ops that make `wrong` from `right`."""
    shape, dtype, ops = right.type.shape, right.type.dtype, []

    def emit(name, *operands, declared=right.type, **attributes):
        ops.append(Op(f"stablehlo.{name}", operands, [Variable(declared)], attributes))
        return ops[-1].results[0]

    def constant(value, dtype=dtype):
        text = text_of_values(dtypes.round_to(np.broadcast_to(value, shape), dtype))
        return emit("constant", declared=Type.of(shape, dtype), value=text)

    def where(index, other):
        mask = np.zeros(shape, bool)
        mask[index if shape else ()] = True
        emit("select", constant(mask, np.dtype(bool)), other, right)

    is_float, middle = dtypes.is_float(dtype), tuple(size // 2 for size in shape)
    plus = "xor" if dtypes.is_bool(dtype) else "add"
    match kind:
        case "all off by 32 roundoffs" if is_float:
            emit("multiply", right, constant(1 + 32 * dtypes.unit_roundoff(dtype)))
        case "all off by 10%" if is_float:
            emit("multiply", right, constant(1.1))
        case "all off by 32 roundoffs":
            emit(plus, right, constant(1))
        case "all off by 10%":
            emit(plus, right, emit("divide", right, constant(10)) if plus == "add" else right)
        case "half the bits" if is_float:
            info = dtypes.finfo(dtype)
            bits = {"exponent_bits": info.nexp, "mantissa_bits": info.nmant // 2}
            emit("reduce_precision", right, **{key: f"{n} : i32" for key, n in bits.items()})
        case "half the bits":
            emit("and", right, constant(2 ** (4 * dtype.itemsize) - 1))
        case "one element off by 1":
            where(middle, emit(plus, right, constant(1)))
        case "one element NaN":
            where(middle, constant(np.nan) if is_float else emit("not", right))
        case "last column zero":
            where((..., -1), constant(0))
        case "reversed":
            emit("reverse", right, dimensions="array<i64: 0>" if shape else "array<i64>")
    return [*ops[:-1], replace(ops[-1], results=[wrong])]


@dataclass(frozen=True)
class Trial:
    kind: str
    planted: str
    redrawn: int
    verdict: str
    is_hidden: bool  # the results alone do not show the fault
    is_named: bool
    ops: int | None  # in the reduced program's `main`, constants included
    is_reduced: bool
    compilations: int

    @property
    def is_right(self):
        return self.is_named and self.is_reduced if self.planted else self.verdict == "match"


def planted(module, arguments, length, rng, xla):
    """A chain whose like is nowhere else in the program, with a fault that changes a result."""
    found = [chain for block in blocks(module.main) for chain in chains(block, length)]
    counts = Counter(tuple(map(signature, chain)) for chain in found)
    unique = [chain for chain in found if counts[tuple(map(signature, chain))] == 1]
    right, redrawn = xla.run(module.text, arguments), 0
    while True:
        chain = unique[rng.integers(len(unique))]
        backend = Miscompiling(tuple(map(signature, chain)), KINDS[rng.integers(len(KINDS))])
        pairs = zip(right, xla.run(backend.miscompiled(module.text), arguments), strict=True)
        if any(a.tobytes() != b.tobytes() for a, b in pairs):
            return chain, backend, redrawn
        redrawn += 1


def trial(seed, length, xla, count=200):
    """With a fault in a chain of `length` ops, or with none if that is 0. `xla` has no fault."""
    text, arguments = random_program(seed, count)
    try:
        if not length:
            xla.run(text, arguments)  # `check` would turn a crash into a verdict
            verdict = check(text, *arguments, backend=xla).verdict
            return Trial("none", "", 0, verdict, False, False, None, False, 1)
        rng = np.random.default_rng(seed)
        chain, faulty, redrawn = planted(read(text), arguments, length, rng, xla)
    except CrashError:
        print(f"  XLA itself crashes on {seed}", flush=True)
        return trial([*seed, 1], length, xla, count)
    with open_backend(faulty) as backend, TemporaryDirectory() as folder:
        actual = backend.run(text, arguments)
        shows = Reference(read(text), arguments).compare(actual).verdict == "mismatch"
        texts, run = [], backend.run
        backend.run = lambda text, inputs: texts.append(text) or run(text, inputs)
        result = check(text, *arguments, backend=backend, reduce=folder)
    ops = result.case.module.main.ops if result.case else None
    is_reduced = bool(ops) and len(ops) <= MOST_OPS
    return Trial(
        faulty.kind,
        " ".join(f"{op.name}:{op.results[0].type}" for op in chain),
        redrawn,
        result.verdict,
        not shows,
        bool(result.fault) and result.fault.source == chain[-1].source,
        ops and len(ops),
        is_reduced and {op.source for op in chain} <= {op.source for op in ops},
        len(set(texts)),
    )


def report(title, trials):
    verdicts = Counter(each.verdict for each in trials)
    print(f"{title}: {len(trials)} trials, {dict(verdicts)}")
    if found := [each for each in trials if each.ops]:
        both = sum(each.is_right for each in trials)
        print(f"  named: {sum(each.is_named for each in trials)}")
        print(f"  named and reduced to at most {MOST_OPS} ops: {both}")
        print(f"  found only by trying each op: {sum(each.is_hidden for each in trials)}")
        print(f"  ops after reduction: {dict(sorted(Counter(x.ops for x in found).items()))}")
        print(f"  median compilations: {statistics.median(x.compilations for x in found)}")
        print(f"  faults drawn again, as they changed nothing: {sum(x.redrawn for x in trials)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--trials", type=int, default=100, help="with a fault in one op")
    parser.add_argument("--others", type=int, default=10, help="of each other kind")
    args, xla = parser.parse_args(), open_backend("xla")
    titles = {1: "one op", 0: "no fault", 2: "a fusion of two", 3: "a fusion of three"}
    for length, title in titles.items():
        seeds = [[args.seed, length, n] for n in range(args.trials if length == 1 else args.others)]
        trials = []
        for seed in progress_over(seeds, title):
            trials.append(found := trial(seed, length, xla))
            if not found.is_right:
                print(f"  missed {seed}: {found}", flush=True)
        report(title, trials)


if __name__ == "__main__":
    main()
