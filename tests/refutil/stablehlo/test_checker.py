import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import stablehlo_planted
from literal import compare, golden
from refutil.stablehlo import UnsupportedOpError, assert_correct, check, open_backend, reduced
from refutil.stablehlo.reading import read
from tests.support import faulty_compiler

T = "tensor<8xf32>"
X = np.linspace(0.2, 1.6, 8, dtype=np.float32)


@pytest.fixture(scope="module")
def backend():
    with open_backend(faulty_compiler.run) as started:
        started.restart = lambda: None  # which takes a second, and this backend has no state
        yield started


@pytest.fixture
def texts(backend, monkeypatch):
    """The programs that the backend is given."""
    given, run = [], backend.run
    monkeypatch.setattr(backend, "run", lambda text, xs: given.append(text) or run(text, xs))
    return given


def chain(*names):
    """Op n is on line n + 2. A binary op also takes the argument."""
    lines = [f"func.func @main(%v0: {T}) -> {T} {{"]
    for at, name in enumerate(names):
        second = ", %v0" * (name in ("add", "multiply", "subtract", "atan2"))
        lines.append(f"%v{at + 1} = stablehlo.{name} %v{at}{second} : {T}")
    return "\n".join([*lines, f"return %v{len(names)} : {T} }}"])


def lowered(function, *args):
    return jax.jit(function).lower(*args).as_text(debug_info=True)


def names(case):
    return [op.name.removeprefix("stablehlo.") for op in case.module.main.walk()]


def test_a_right_backend_matches_and_gets_the_users_own_text(backend, texts):
    text = "// as it was typed\n" + chain("tanh", "add")
    result = check(text, X, backend=backend, each_op=False)
    assert (result.verdict, result.seed, result.fault, texts) == ("match", None, None, [text])
    assert_correct(text, backend=backend, seed=3)


def test_an_op_among_many_is_named_in_three_compilations(backend, texts):
    text = chain(*["tanh", "add"] * 20, "cosine", *["add", "tanh"] * 2, "cosine")
    result = check(text, X, backend=backend)
    assert (result.verdict, len(texts)) == ("mismatch", 3)
    assert (result.fault.primitive, result.fault.source) == ("stablehlo.cosine", "line 42")
    assert json.loads(json.dumps(result.to_json()))["fault"]["source"] == "line 42"
    with pytest.raises(AssertionError, match=r"First op at fault: stablehlo\.cosine at line 42"):
        assert_correct(text, X, backend=backend)


def faulty(x):
    return jnp.cos(x)


def looped(step):
    return lambda x: jax.lax.fori_loop(0, 5, lambda i, y: step(i, jnp.tanh(y) + x), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jax.jit(faulty)(x + 1) * 2,
        looped(lambda i, y: faulty(y)),
        looped(lambda i, y: jax.lax.cond(i == 4, faulty, jnp.sin, y)),
        lambda x: jax.lax.while_loop(lambda y: faulty(y[0]) > 0, lambda y: y + x, x),
        lambda x: jax.lax.switch(x.argmax(), [jnp.cos, jnp.sin, faulty], x),
        lambda x: jax.lax.composite(faulty, "my.op")(x) + x,
    ],
    ids=["call", "loop", "last trip's branch", "condition", "switch", "composite"],
)
def test_an_op_is_named_and_cut_out_at_any_depth(backend, function, tmp_path):
    result = check(lowered(function, X), X, backend=backend, reduce=tmp_path)
    assert result.fault.source == f"{__file__}:{faulty.__code__.co_firstlineno + 1}"
    assert names(result.case) == ["cosine"]


def test_a_wrong_op_that_reaches_no_wrong_result_is_not_blamed(backend):
    def function(x):
        return jnp.minimum(jnp.cos(x) + 5, x), faulty(x)

    result = check(lowered(function, X), X, backend=backend)
    assert result.fault.source.endswith(f":{faulty.__code__.co_firstlineno + 1}")
    assert check(lowered(function, X), X, backend=backend, skip=1, each_op=False)


def test_each_op_finds_an_error_that_no_result_shows(backend):
    hiding = lowered(lambda x: jnp.minimum(faulty(x) + 5, x), X)
    assert check(hiding, X, backend=backend, each_op=False)
    result = check(hiding, X, backend=backend)
    assert (result.verdict, result.fault.primitive) == ("mismatch", "stablehlo.cosine")
    assert check(chain("tanh", "add"), X, backend=backend)


def test_a_bug_in_a_fusion_keeps_its_ops_and_is_judged_by_its_own_truth(backend, tmp_path):
    text = chain("tanh", "add", "exponential", "sqrt", "negate", "add", "multiply", "add", "sine")
    result = check(text, X, backend=backend, reduce=tmp_path)
    assert (result.fault.source, "together" in result.fault.reason) == ("line 8", True)
    assert names(result.case) == ["exponential", "negate", "multiply"]
    program, stored = read(result.files[0]), golden.load(result.files[1])
    assert "// stablehlo.negate is from line 6" in program.text
    inputs = [stored.pop(name) for name in stored.provenance["inputs"]]
    assert compare(list(stored.values()), faulty_compiler.Xla()(program.text, inputs))
    assert check(program, *inputs, backend=backend).verdict == "mismatch"


def test_a_bug_that_needs_its_loop_keeps_the_loop_with_a_shorter_body(backend):
    step = looped(lambda i, y: jnp.sqrt(jax.lax.rem(jnp.sin(y) + 3, X)))
    found = names(reduced(lowered(step, X), [X], backend))
    assert {"while", "remainder"} <= set(found) and not {"sqrt", "tanh"} & set(found)


@pytest.mark.slow
def test_a_crash_is_reported_and_reduced_to_the_same_crash(backend, tmp_path):
    result = check(chain("tan", "abs", "cbrt", "tanh"), X, backend=backend, reduce=tmp_path)
    assert (result.verdict, result.ok, result.printed) == ("crashed", False, "cannot fuse cbrt\n")
    assert "cannot fuse cbrt" in str(result)
    assert names(result.case) == ["abs", "cbrt"]


@pytest.mark.slow
def test_a_case_fails_in_a_new_process_too():
    damage = []

    def damaging(text, inputs):
        """NumPy stands in for a compiler whose `negate` spoils all that runs after it."""
        steps = re.findall(r"stablehlo\.(\w+)", text)
        damage.extend({"negate"} & {*steps})
        return [inputs[0] * (-1) ** steps.count("negate") + len(damage)]

    assert names(reduced(chain("convert", "negate"), [X], damaging)) == ["negate"]


def test_a_refusal_is_no_pass_and_is_not_reduced(backend, tmp_path):
    result = check(chain("atan2"), backend=backend, reduce=tmp_path / "out")
    assert (result.verdict, result.ok, list(tmp_path.iterdir())) == ("refused", False, [])
    assert "no atan2 yet" in str(result)
    for text in chain("atan2"), chain("tanh"):
        with pytest.raises(ValueError, match="nothing to reduce"):
            reduced(text, [X], backend)


@pytest.mark.parametrize("name", ["floor", "ceil", "sign"], ids=["number", "type", "shape"])
def test_results_of_the_wrong_form_mismatch(backend, name, tmp_path):
    result = check(chain("tanh", "add", name, "add"), X, backend=backend, reduce=tmp_path)
    assert (result.verdict, names(result.case)) == ("mismatch", [name])


def test_a_failure_that_only_the_users_text_shows_is_kept_whole(backend, tmp_path):
    text = chain("tanh", "add").replace(f"%v0: {T}", f"%v0: {T} {{my.donated}}")
    given = X.copy()
    result = check(text, given, backend=backend, reduce=tmp_path)
    assert (result.verdict, result.fault, result.case.text) == ("mismatch", None, text)
    assert compare(X, given) and compare(X, result.case.arguments[0])


def test_lower_precision_is_suggested_and_then_matches(backend):
    text = lowered(lambda a, b: a @ b, *np.ones((2, 32, 32), np.float32))
    arguments = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)
    options = check(text, *arguments, backend=backend).would_match_with
    assert check(text, *arguments, backend=backend, precision=options["precision"])


def test_narrow_sums_of_products_are_not_blamed_where_there_is_no_product():
    f8 = "tensor<1xf8E4M3FN>"
    text = f"""func.func @main(%s: {f8}, %q: {f8}) -> {f8} {{
      %0 = chlo.zeta %s, %q : {f8}, {f8} -> {f8}
      return %0 : {f8} }}"""
    arguments = np.array([[4], [3.25]], jnp.float8_e4m3fn)
    result = check(text, *arguments, backend=lambda _, inputs: [np.zeros_like(inputs[0])])
    assert "Lower precision does not explain this." in str(result)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.log(-1 - x * x),
        lambda x: jnp.exp(x * x + 1000),
        lambda x: jnp.log(-1 - x * x) > x,
    ],
    ids=["NaN", "infinite", "constant"],
)
def test_drawn_inputs_that_prove_nothing_are_inconclusive(backend, function):
    text = lowered(function, X).replace("negate", "abs")
    assert check(text, backend=backend).verdict == "inconclusive"


def test_a_live_result_does_not_vouch_for_a_dead_one(backend):
    text = lowered(lambda x: (jnp.tanh(x), jnp.maximum(x - 99, 0)), X)
    assert "result 1 is one value" in str(check(text, backend=backend))
    assert check(text, backend=backend, skip=1)


def test_one_number_that_depends_on_the_inputs_is_proof_enough(backend):
    assert check(lowered(jnp.sum, X), backend=backend)


def test_a_test_in_upstreams_style_gets_its_inputs_as_arguments(backend, texts):
    text = f"""func.func @main() -> {T} {{
      %0 = call @inputs() : () -> {T}
      %1 = call @expected() : () -> {T}
      %2 = stablehlo.sqrt %0 : {T}
      stablehlo.custom_call @check.expect_close(%2, %1) {{has_side_effect = true}}
        : ({T}, {T}) -> ()
      return %2 : {T} }}
    func.func private @inputs() -> {T} {{
      %0 = stablehlo.constant dense<4.0> : {T}
      return %0 : {T} }}
    func.func private @expected() -> {T} {{
      %0 = stablehlo.constant dense<2.0> : {T}
      return %0 : {T} }}"""
    assert check(text, backend=backend).seed is None
    assert [op.name for op in read(texts[0]).main.ops] == ["stablehlo.sqrt"]
    assert check(text, backend=backend, seed=1).seed == 1
    case = reduced(text.replace("sqrt", "cosine"), backend=backend)
    assert case.arguments[0].tolist() == [4] * 8


def test_tuples_and_tokens_reach_the_backend_as_arrays(backend):
    pair, token = f"tuple<{T}, tuple<{T}>>", "!stablehlo.token"
    text = f"""func.func @main(%t: {token}, %p: {pair}) -> (tuple<{T}, {pair}>, {token}) {{
      %0 = stablehlo.get_tuple_element %p[0] : ({pair}) -> {T}
      %1 = stablehlo.sine %0 : {T}
      %2 = stablehlo.tuple %1, %p : tuple<{T}, {pair}>
      return %2, %t : tuple<{T}, {pair}>, {token} }}"""
    assert check(text, (X, (-X,)), backend=backend).comparison.element_count == 24
    assert check(text, X, -X, backend=backend)
    assert check(text.replace("sine", "cosine"), backend=backend).fault.source == "line 3"


def test_bad_input_is_refused_before_the_backend_runs(backend, texts):
    call = f"stablehlo.custom_call @mine(%v0) : ({T}) -> {T}"
    with pytest.raises(UnsupportedOpError, match="line 2"):
        check(chain("tanh").replace(f"stablehlo.tanh %v0 : {T}", call), backend=backend)
    for arguments, options in ([X], {"seed": 1}), ([], {"seed": -1}), ([], {"timeout": 5}):
        with pytest.raises(ValueError, match=r"seed|timeout"):
            check(chain("tanh"), *arguments, backend=backend, **options)
    assert texts == []


@pytest.mark.needs("iree")
def test_iree_matches_on_an_exported_function():
    artifact = jax.export.export(jax.jit(lambda x, i: jax.nn.softmax(x)[i]))(X, np.int32([1, 7]))
    assert_correct(artifact, backend="iree")


@pytest.mark.parametrize("length", [1, 2])
@pytest.mark.slow
def test_a_fault_planted_in_a_random_program_is_named_and_reduced(length):
    with open_backend("xla") as xla:
        found = stablehlo_planted.trial([1, length], length, xla, count=40)
    assert found.is_named and found.is_reduced, found
