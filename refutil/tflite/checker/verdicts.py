"""What was found of one op."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from literal import Comparison
from refutil.tflite.checker.mistakes import Explanation

Verdict: TypeAlias = Literal["exact", "explained", "close", "unchecked", "mismatch"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""From best to worst."""
Doubt: TypeAlias = str | tuple[str, ...]
"""One reason why a match proves nothing, or else every fault that would not have shown."""


class Place(NamedTuple):
    """Subgraph `number`, or op `position` of it."""

    number: int
    position: int | None = None


@dataclass(frozen=True)
class Cause:
    """A mistake in op `index` that reproduces the dump.

    If a dump is early or late, it starts `offset` bytes after its tensor does.
    """

    index: int
    mistake: Explanation
    offset: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "name": self.mistake.name,
            "family": self.mistake.family,
            "description": self.mistake.description,
            "offset": self.offset,
        }


@dataclass(frozen=True)
class Pattern:
    """What the wrong values have in common. `facts` has the numbers in its description."""

    name: str
    description: str
    facts: Mapping[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, **self.facts}


@dataclass(frozen=True)
class OpResult:
    """The verdict on op `index`, whose opcode is `op`.

    Attributes:
        tensor: the dumped tensor that the verdict rests on, or else the op's first output.
        runtimes: each rule that reproduces the dump, with the profiles that follow it here.
        profiles: those under which the op passes.
        step: the time step of that dump, counting from 0, if there were several.
        together: the ops that were checked as one, if some of their outputs were not dumped.
        doubt: why a match proves nothing. The op is unchecked unless another dump proves it.
        unseen_faults: where they are all known, the faults that would not have shown, each
            worded as a doubt. Each may be ruled out by another dump.
        proved_inside: the subgraphs that a control op ran, and their ops that this proved.
        differs: whether it is unchecked because its dump is off, perhaps by rounding alone.
        fused: whether the verdict holds only with the ops' inner tensors hidden.
        reason: why the op is unchecked or a mismatch, or how close it is.
        comparison: for a mismatch, the dump against the nearest right result.
        causes: the mistakes that reproduce the dump. If there are several, any one of them does.
        patterns: what the wrong values have in common, if there is no cause.
        witness: an op that reads the wrong dump's tensor, and gives what its right values lead to.
        hint: a suspicion of what went wrong, such as a dump that was taken too late.
        in_float16: for a mismatch, whether the op "passes" at that precision, or "overflows" or
            "underflows" it.
    """

    index: int
    op: str
    tensor: int | None
    verdict: Verdict
    runtimes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    profiles: tuple[str, ...] = ()
    together: tuple[int, ...] = ()
    doubt: str = ""
    fused: bool = False
    reason: str = ""
    comparison: Comparison | None = None
    causes: tuple[Cause, ...] = ()
    hint: str = ""
    skipped: bool = False
    step: int | None = None
    in_float16: str | None = None
    unseen_faults: tuple[str, ...] = ()
    proved_inside: frozenset[Place] = frozenset()
    differs: bool = False
    patterns: tuple[Pattern, ...] = ()
    witness: int | None = None

    @property
    def rules(self) -> tuple[str, ...]:
        """The name of every rule that reproduces the dump."""
        return tuple(self.runtimes)

    @property
    def passed(self) -> bool:
        return self.verdict not in ("unchecked", "mismatch")

    def doubting(self, doubt: "Doubt") -> "OpResult":
        if isinstance(doubt, str):
            return replace(self, doubt=doubt, unseen_faults=())
        return replace(self, doubt=next(iter(doubt), ""), unseen_faults=doubt)

    def to_json(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "op": self.op,
            "verdict": self.verdict,
            "rules": list(self.rules),
            "runtimes": {rule: list(users) for rule, users in self.runtimes.items()},
            "profiles": list(self.profiles),
            "tensor": self.tensor,
            "step": self.step,
            "together": list(self.together),
            "skipped": self.skipped,
            "reason": self.reason,
            "causes": [each.to_json() for each in self.causes],
            "patterns": [each.to_json() for each in self.patterns],
            "witness": self.witness,
            "hint": self.hint,
            "in_float16": self.in_float16,
            "comparison": None if self.comparison is None else self.comparison.to_json(),
        }


def combined(first: OpResult, second: OpResult) -> OpResult:
    """For an op that leads to two dumps: the worse verdict, and the rules that fit both."""
    worse = max(first, second, key=lambda result: (VERDICTS.index(result.verdict), result.differs))
    if not worse.passed:
        return worse
    # A float op's rules count only where it overflows, so one result may name none.
    ours, theirs = first.runtimes or second.runtimes, second.runtimes or first.runtimes
    runtimes = {rule: users for rule, users in ours.items() if rule in theirs}
    profiles = tuple(name for name in first.profiles if name in second.profiles)
    if ours and not runtimes:
        reason = f"tensors {first.tensor} and {second.tensor} fit different rules for it: "
        reason += "dump its own output"
        if first.tensor == second.tensor:
            reason = f"tensor {first.tensor} fits one rule in one run, and another in the next"
        return replace(worse, verdict="unchecked", runtimes={}, profiles=(), reason=reason)
    doubt: Doubt = first.doubt and second.doubt
    if first.unseen_faults and second.unseen_faults:
        doubt = tuple(each for each in first.unseen_faults if each in second.unseen_faults)
    elif doubt:
        doubt = first.unseen_faults or second.unseen_faults or doubt
    inside = first.proved_inside | second.proved_inside
    return replace(worse, runtimes=runtimes, profiles=profiles, proved_inside=inside).doubting(
        doubt
    )


def across_outputs(first: OpResult, second: OpResult) -> OpResult:
    """For two outputs of one op, each of which has to be proved."""
    is_known = all(each.unseen_faults or not each.doubt for each in (first, second))
    faults = tuple(dict.fromkeys(first.unseen_faults + second.unseen_faults))
    return combined(first, second).doubting(faults if is_known else first.doubt or second.doubt)


def across_inputs(earlier: OpResult, later: OpResult) -> OpResult:
    """For an op that was tried on two inputs: one that proves nothing takes nothing away."""
    if "mismatch" not in (earlier.verdict, later.verdict):
        # A dump was off, which no other input undoes. The later inputs are extreme ones, though.
        for result, is_off in (earlier, earlier.fused or earlier.differs), (later, later.fused):
            if is_off:
                return result
    if "unchecked" not in (earlier.verdict, later.verdict):
        return combined(earlier, later)
    return earlier if later.verdict == "unchecked" else later


def settled(result: OpResult) -> OpResult:
    """Once there are no more dumps to go by, a match that is in doubt is no pass."""
    if not (result.passed and result.doubt):
        return result
    return replace(result, verdict="unchecked", runtimes={}, profiles=(), reason=result.doubt)
