"""Turns a program into the one that a backend is given: arrays in, arrays out."""

from collections.abc import Iterator
from dataclasses import replace

from literal import dtypes
from refutil.numerics.ensemble import Array
from refutil.stablehlo.evaluation import true_results
from refutil.stablehlo.module import Block, Module, Op, Variable
from refutil.stablehlo.rewriting import with_main
from refutil.stablehlo.value_types import Type


def without_checks(module: Module) -> tuple[Module, list[Array] | None]:
    """For a test in the style of StableHLO's own: what it computes, and the inputs that it holds.

    Those become arguments, or a backend would only fold constants. Any other program is returned
    as it is, with None.
    """
    main = module.main
    checks = [op for op in main.ops if _is_check(op)]
    if not checks:
        return module, None
    unwanted = {result for op in checks for result in op.results}
    results = [each for each in main.results if each not in unwanted]
    for checked in (each for op in checks for each in op.operands):
        if checked not in results and not _is_stored(main.makers.get(checked)):
            results.append(checked)
    module = with_main(module, replace(main, results=results))
    if main.parameters:
        return module, None
    ops = module.main.ops
    holders = [op for op in ops if _calls(op, "inputs")] or list(filter(_is_float_data, ops))
    inputs = [result for op in holders for result in op.results]
    values = true_results(with_main(module, Block([], ops, inputs)), []) if inputs else []
    rest = [op for op in ops if op not in holders]
    return with_main(module, Block(inputs, rest, results)), values


def flattened(module: Module) -> Module:
    """With arrays in place of the tuples that `main` takes and returns, and with no tokens."""
    main = module.main
    if all(each.type.leaves == (each.type,) for each in (*main.parameters, *main.results)):
        return module
    parameters: list[Variable] = []
    ops = [op for each in main.parameters for op in _assembled(each, parameters)]
    results: list[Variable] = []
    ops += [*main.ops, *(op for each in main.results for op in _taken_apart(each, results))]
    return with_main(module, Block(parameters, ops, results))


def _assembled(whole: Variable, arrays: list[Variable]) -> Iterator[Op]:
    if whole.type.members is not None:
        members = list(map(Variable, whole.type.members))
        for member in members:
            yield from _assembled(member, arrays)
        yield Op("stablehlo.tuple", members, [whole])
    elif whole.type.leaves:
        arrays.append(whole)
    else:
        yield Op("stablehlo.after_all", [], [whole])


def _taken_apart(whole: Variable, arrays: list[Variable]) -> Iterator[Op]:
    if whole.type.members is None:
        arrays += [whole] * len(whole.type.leaves)
    for index, member in enumerate(map(Variable, whole.type.members or ())):
        yield Op("stablehlo.get_tuple_element", [whole], [member], {"index": f"{index} : i32"})
        yield from _taken_apart(member, arrays)


def _is_check(op: Op) -> bool:
    return op.name == "stablehlo.custom_call" and op["call_target_name"].startswith("check.")


def _calls(op: Op, function: str) -> bool:
    return op.name == "func.call" and op["callee"] == function


def _is_stored(op: Op | None) -> bool:
    return op is not None and (op.name == "stablehlo.constant" or _calls(op, "expected"))


def _is_float_data(op: Op) -> bool:
    """An integer or a scalar may be a size, an index or an identity, which must stay constant."""
    if op.name != "stablehlo.constant":
        return False
    held: Type = op.results[0].type
    return held.is_array and bool(held.shape) and dtypes.is_inexact(held.dtype)
