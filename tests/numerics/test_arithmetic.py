"""Generated loops give in vector lanes what Python gives one row at a time."""

import numpy as np
import pytest

from tlsmixed.numerics.jit import compiled_arithmetic

BRANCHES = """
import math
from tlsmixed.engine.kernels import special
def kernel(given, out):
    a = b = math.pi * given[1, 1]
    for i in range(given.shape[1]):
        x = given[0, i]
        b = given[1, 0]
        if x > 1 and not x == 3:
            a = x**5 - x**(1/3) + 2**-x + special.log_gamma(x)[2]
        elif x <= -1 or x != x:
            a = (-x if x < -2 else abs(x)**2) / 3 + special.softplus(x)[0]
        else:
            a = special.finite_exp(x)[1] + special.above_zero(x)[0]
            b = math.log1p(abs(x)) * math.tanh(x) / math.sqrt(x + 2) + math.copysign(2, x)
        out[0, i] = a
        out[1, i] = b * math.exp(-1) + math.sin(a) * math.cos(b) - math.expm1(math.log(b * b))
"""

REPEATS = """
from tlsmixed.engine.kernels import special
def kernel(given, out):
    for i in range(given.shape[1]):
        x = given[0, i]
        a = 0.0
        if x > -3:
            while x < 2:
                x = x + 0.7
                a = a + x
        out[0, i] = a + x + special.log_gamma(given[0, i] + 3.5)[1]
        out[1, i] = special.log_rising(abs(x) / 50, given[2, i])[2]
"""

ELEMENTARY = """
import math
def kernel(given, out):
    for i in range(given.shape[1]):
        out[0, i] = math.exp(given[0, i])
        out[1, i] = math.log(given[0, i])
"""


@pytest.mark.parametrize(
    ("source", "order"),
    [(BRANCHES, "C"), (BRANCHES, "F"), (REPEATS, "C")],
    ids=["branches", "by columns", "repeats"],
)
def test_each_row_takes_its_own_branches_and_turns(source, order):
    x = np.r_[0.5, 3, np.nan, np.linspace(-4, 2.5, 26)]
    counts = np.arange(len(x)) * 17 % 45
    given, (ours, pythons), names = np.array([x, x + 1, counts], order=order), np.empty((2, 2, len(x))), {}
    exec(source, names)
    names["kernel"](given, pythons)
    compiled_arithmetic(source)(given, ours := np.array(ours, order=order))
    np.testing.assert_allclose(ours, pythons, rtol=1e-13)


def test_exp_and_log_are_those_of_numpy_for_every_kind_of_float():
    rng = np.random.default_rng(1)
    edges = [0, -0.0, 1, np.inf, -np.inf, np.nan, 5e-324, 709.78, 709.79, -745.1, -745.2, np.finfo(float).max]
    any_bits = rng.integers(-(2**63), 2**63, 100_000).view(float)
    x = np.r_[edges, any_bits, rng.uniform(-750, 750, 100_000), rng.normal(1, 0.4, 100_000)]
    compiled_arithmetic(ELEMENTARY)(x[None], ours := np.empty((2, len(x))))
    with np.errstate(all="ignore"):
        numpys = np.array([np.exp(x), np.log(x)])
    is_finite = np.isfinite(numpys)
    np.testing.assert_array_equal(ours[~is_finite], numpys[~is_finite])
    np.testing.assert_array_max_ulp(ours[is_finite], numpys[is_finite], 2)
