"""The complex step, against derivatives worked by hand."""

import numpy as np
from numpy.testing import assert_allclose

from tlsmixed.numerics import complex_step


def product(x):
    return x[..., 0] * np.exp(x[..., 1])


def test_gradients_and_jacobians_have_the_variables_last():
    x, e = np.array([2.0, 1.0]), np.e
    assert_allclose(complex_step.gradient(product, x), [e, 2 * e], rtol=1e-15)
    assert_allclose(np.hstack(complex_step.value_and_gradient(product, x)), [2 * e, e, 2 * e], rtol=1e-15)
    assert_allclose(complex_step.jacobian(lambda x: x[..., [0, 0, 1]] ** 2, x), [[4, 0], [4, 0], [0, 2]])
    assert_allclose(complex_step.row_gradients(product, np.array([x, [3, 0]])), [[e, 2 * e], [1, 3]])
    assert_allclose(complex_step.derivative(product, x, np.array([1, -1])), -e)


def test_a_clipped_value_has_no_derivative_beyond_its_limits():
    found = complex_step.value_and_derivative(lambda t: complex_step.clip(t, 0, 1), np.array([-1, 0.5, 2]))
    assert_allclose(found, [[0, 0.5, 1], [0, 1, 0]])
