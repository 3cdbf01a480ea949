"""A backend test for pytest: `pytest examples/test_backend_pytest.py`. The backend here is XLA."""

import jax.numpy as jnp
import pytest
from jax import lax

from literal import Array2D, Array4D, ErrorSpec, LiteralTestUtil, LiteralUtil
from refutil import ReferenceUtil


def test_matmul():
    a = Array2D([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    b = Array2D([[7.0, 8.0], [9.0, 10.0], [11.0, 12.0]])
    expected = ReferenceUtil.MatmulArray2D(a, b)
    LiteralTestUtil.ExpectR2Near(
        [[58, 64], [139, 154]], LiteralUtil.CreateR2FromArray2D(expected), ErrorSpec(0.0001)
    )
    LiteralTestUtil.ExpectR2NearArray2D(
        expected, jnp.asarray(a) @ jnp.asarray(b), ErrorSpec(0.0001)
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_convolution(padding):
    images, kernel = Array4D(2, 3, 9, 7), Array4D(4, 3, 3, 2)
    images.FillRandom(stddev=1.0, seed=1)
    kernel.FillRandom(stddev=1.0, seed=2)
    expected = ReferenceUtil.ConvArray4D(images, kernel, (2, 1), padding)
    actual = lax.conv(jnp.asarray(images), jnp.asarray(kernel), (2, 1), padding, "highest")
    LiteralTestUtil.ExpectR4NearArray4D(expected, actual, ErrorSpec(abs=1e-5, rel=1e-5))
