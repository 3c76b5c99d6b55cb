"""Sigmoids are compiled in forms that cannot overflow, and must still be the curves that were written."""

import numpy as np
import pytest

import tlsmixed as tm
from tlsmixed.numerics import functions


@pytest.mark.parametrize(
    "curve",
    [
        "a / (1 + exp(b * (e - x)))",
        "a / (exp(b * (e - x)) + 1)",
        "a / (1 + (e / x)**b)",
        "a / (1 + (x / e)**b)",
        "a * x**b / (e**b + x**b)",
        "x**b * a / (x**b + e**b)",
        "a + exp(b * x - e) / (1 + exp(b * x - e))",
        "a / (1 + 10**(b * (e - x)))",
        "a * exp(-exp(b * (e - x)))",
        "a * exp(-(x / e)**b)",
    ],
)
def test_a_rewritten_step_keeps_its_values_and_stays_finite(curve):
    x = np.array([0, 0.5, 1, 2, 4, 8])
    own = tm.nlmm(f"y ~ {curve}", {"x": x, "y": np.sin(x)}, start={"a": 1, "b": 1, "e": 3}).curve
    for b in (1.7, -0.8):
        values = {"a": 2.0, "b": b, "e": np.float64(3)}
        with np.errstate(all="ignore"):  # a zero stands for the limit from above
            written = eval(curve, {"exp": np.exp, "x": np.maximum(x, 1e-100)} | values)
        np.testing.assert_allclose(own.mean(functions, values | own.columns({"x": x})), written, atol=1e-12)
    steep = own.mean(functions, values | {"b": 1e6 + 1e-100j} | own.columns({"x": x}))
    assert np.isfinite(steep).all()
