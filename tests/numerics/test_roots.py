"""The root-finder, against closed forms."""

import numpy as np
from scipy import special

from tlsmixed.numerics import complex_step
from tlsmixed.numerics.roots import find_root, implicit_root


def test_roots_of_steep_and_flat_functions_in_either_order():
    p = np.array([1e-12, 1e-3, 0.3, 0.5, 0.999])
    for ends in [(-40.0, 10.0), (10.0, -40.0)]:
        np.testing.assert_allclose(
            find_root(lambda t: special.ndtr(t) - p, *ends), special.ndtri(p), atol=1e-9
        )


def test_ends_jumps_and_brackets_without_a_root():
    found = find_root(lambda t: t - np.array([0.0, 1.0, 2.0, np.nan]), 0.0, 1.0)
    np.testing.assert_array_equal(found, [0, 1, np.nan, np.nan])
    np.testing.assert_allclose(find_root(lambda t: np.where(t < 0.3, -np.inf, 1.0), 0.0, 1.0), 0.3, atol=1e-9)


def test_a_root_carries_the_derivatives_of_its_parameters():
    def root(x):
        return implicit_root(
            lambda v, t: t ** v["power"] - v["a"], {"a": x[..., 0], "power": x[..., 1]}, 0.1, 50.0
        )

    x = np.array([5.0, 3.0])
    exact = complex_step.gradient(lambda x: x[..., 0] ** (1 / x[..., 1]), x)
    np.testing.assert_allclose(root(x), 5 ** (1 / 3), rtol=1e-14)
    np.testing.assert_allclose(complex_step.gradient(root, x), exact, rtol=1e-9)
