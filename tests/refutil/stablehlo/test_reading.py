"""The forms in which a program may come, and what is refused."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.mlir.dialects import chlo, stablehlo

from literal import compare, dtypes
from refutil.stablehlo import UnsupportedOpError, ground_truth
from refutil.stablehlo.dense import text_of_values
from refutil.stablehlo.element_types import DTYPES
from refutil.stablehlo.ops import RULES
from refutil.stablehlo.printing import text_of
from refutil.stablehlo.reading import read
from refutil.stablehlo.rewriting import inlined
from tests.support.needs import ROOT
from tests.support.programs import on_xla, program

X = np.linspace(0.5, 2, 6, dtype=np.float32)
NEGATE = program("(%a: [2xf32]) -> [2xf32]", "%r = stablehlo.negate %a : [2xf32]")


def model(parameters, x):
    return {"y": jnp.cumsum(jnp.sin(x) * parameters["w"]), "z": jax.lax.erf(x)}


@pytest.fixture(scope="module")
def exported():
    parameters = {"unused": X[:2], "w": X}
    return jax.export.export(jax.jit(model), platforms=["cuda", "cpu"])(parameters, X)


@pytest.mark.parametrize("serialize", [False, True])
def test_an_artifact_takes_the_arguments_of_its_function(exported, serialize, tmp_path):
    args = {"unused": X[:2], "w": -X}, X
    (path := tmp_path / "model.jax").write_bytes(exported.serialize())
    truth = ground_truth(path if serialize else exported, *args)
    assert compare(truth, jax.tree.leaves(model(*args)))


def test_text_bytecode_and_files_as_editors_save_them_agree(tmp_path):
    artifact = jax.export.export(jax.jit(jnp.tanh))(X)
    text, bytecode = artifact.mlir_module(), artifact.mlir_module_serialized
    (tmp_path / "a.mlirbc").write_bytes(bytecode)
    (tmp_path / "a.mlir").write_text(text, "utf-8-sig", newline="\r\n")
    for form in text, bytecode, tmp_path / "a.mlirbc", str(tmp_path / "a.mlir"):
        assert compare(ground_truth(form, X), [np.tanh(X)])


@pytest.mark.parametrize("size", [1, 3, 200])  # MLIR prints one for all, a list, or hex
@pytest.mark.parametrize("name", DTYPES)
def test_constants_keep_their_bits(name, size):
    dtype, rng = DTYPES[name], np.random.default_rng(0)
    limit = min(2 ** dtypes.bit_width(dtype), 256)
    values = rng.integers(limit, size=size * dtype.itemsize, dtype=np.uint8).view(dtype)
    text = program(f"() -> [{size}x{name}]", f"%r = stablehlo.constant {text_of_values(values)}")
    assert read(text).main.ops[0]["value"].tobytes() == values.tobytes()


def test_weights_may_be_resources():
    text = program(
        "() -> [2xf32]",
        "%r = stablehlo.constant dense_resource<fc.weight> : [2xf32]",
        '{-# dialect_resources: { builtin: { fc.weight: "0x040000000000803F00000040" } } #-}',
    )
    assert compare(ground_truth(text), [np.float32([1, 2])])
    with pytest.raises(UnsupportedOpError, match="elided"):
        ground_truth(text.replace("<fc.weight>", "<__elided__>"))


def test_a_program_that_is_taken_apart_and_printed_computes_the_same():
    def loop(x):
        return jax.lax.fori_loop(0, 3, lambda i, y: jnp.sort(jnp.cos(y) * x + i), x)

    text = jax.jit(loop).lower(X).as_text()
    printed = text_of(inlined(read(text)))
    assert "call" in text
    assert "call" not in printed
    assert compare(on_xla(text, X), on_xla(printed, X))


def test_all_that_is_unsupported_is_listed_with_its_line(tmp_path):
    body = """%s, %b = stablehlo.rng_bit_generator %k, algorithm = DEFAULT : ([2xui64])
        -> ([2xui64], [2xui32])
        %c = stablehlo.custom_call @my_kernel(%b) : ([2xui32]) -> [2xui32]
        %dead = stablehlo.custom_call @unused(%b) : ([2xui32]) -> [2xui32]
        %r = "other.op"(%c) : ([2xui32]) -> [2xui32]"""
    (path := tmp_path / "p.mlir").write_text(program("(%k: [2xui64]) -> [2xui32]", body))
    with pytest.raises(UnsupportedOpError) as caught:
        ground_truth(path, [1, 2])
    assert str(caught.value).splitlines()[1:4] == [
        f"  stablehlo.rng_bit_generator at {path}:2",
        f"  stablehlo.custom_call @my_kernel at {path}:4",
        f"  other.op at {path}:6",
    ]


def test_a_location_is_the_users_line_where_the_program_has_it():
    line = inspect.currentframe().f_lineno + 1
    lowered = jax.jit(lambda x: jnp.linalg.cholesky(jnp.diag(x))).lower(X)
    with pytest.raises(UnsupportedOpError, match=rf"potrf\w* at \S*test_reading.py:{line}\n"):
        ground_truth(lowered.as_text(debug_info=True), X)


RECURSIVE = program("(%a: [2xf32]) -> [2xf32]", "%r = call @main(%a) : ([2xf32]) -> [2xf32]")


@pytest.mark.parametrize(
    ("source", "args", "error", "words"),
    [
        (NEGATE.replace("2x", "?x"), [X], UnsupportedOpError, "must be static"),
        (NEGATE.replace("negate", "negat"), [X], ValueError, "not valid StableHLO: line 2"),
        (NEGATE.replace("main", "f") + NEGATE.replace("main", "g"), [X], ValueError, "@f, @g"),
        (f"module {{ {NEGATE} }}\n" * 2, [X], ValueError, "several modules"),
        ("func.func @main() { return }", [], ValueError, "nothing to check"),
        (RECURSIVE, [X[:2]], ValueError, "@main calls itself at line 2"),
        (b"ML\xefRjunk", [], ValueError, "damaged"),
        (b"junk ML\xefR", [], ValueError, "no jax.export artifact"),
        (NEGATE.encode("utf-16"), [], ValueError, "UTF-8"),
        ("missing.mlir", [], FileNotFoundError, "missing.mlir"),
        (jnp.sin, [X], TypeError, "a path, text"),
        (NEGATE, [], TypeError, "given 0 arrays, and takes 1: tensor<2xf32>"),
        (NEGATE, [np.zeros(2)], TypeError, r"must be float32\[2\], not float64\[2\]"),
    ],
)
def test_bad_input_is_named(source, args, error, words):
    with pytest.raises(error, match=words):
        ground_truth(source, *args)


def test_every_op_has_a_rule_or_is_on_the_page_of_refusals():
    page = (ROOT / "docs/stablehlo-coverage.md").read_text(encoding="utf-8")
    refused = set(re.findall(r"`([\w-]+)`", page.partition("## What is refused")[2]))
    classes = (each for dialect in (stablehlo, chlo) for each in vars(dialect).values())
    names = {getattr(each, "OPERATION_NAME", None) for each in classes} - {None, "stablehlo.return"}
    assert len(names) > 150
    assert {each.partition(".")[2] for each in names - RULES.keys()} <= refused
