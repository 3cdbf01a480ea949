"""A backend test for absltest: `python examples/test_backend_absltest.py`. The backend is XLA."""

import math

import jax.numpy as jnp
from absl.testing import absltest, parameterized

from literal import Array2D, ErrorSpec, MakeLinspaceArray2D, testing
from refutil import ReferenceUtil


class BackendTest(testing.TestCase):
    @parameterized.parameters("float32", "float16", "bfloat16")
    def test_exp(self, dtype):
        x = MakeLinspaceArray2D(-4, 4, 8, 16, dtype=dtype)
        expected = ReferenceUtil.MapArray2D(x, math.exp)
        self.assertNear(expected, jnp.exp(jnp.asarray(x)), ErrorSpec(ulp=2))

    def test_transpose(self):
        x = Array2D(3, 5, dtype="int32")
        x.FillUnique()
        self.assertLiteralEqual(ReferenceUtil.TransposeArray2D(x), jnp.asarray(x).T)


if __name__ == "__main__":
    absltest.main()
