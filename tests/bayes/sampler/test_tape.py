"""A recorded function has the values and the gradient of the function itself."""

import numpy as np
from numpy.testing import assert_allclose

from tlsmixed.bayes.sampler import tape
from tlsmixed.numerics import complex_step


def every_operation(y):
    a, b, c = (y[..., j, None] for j in range(3))
    parts = [np.exp(a) * np.tanh(b) - c, 2 / np.cosh(a) - np.log(c), -np.sqrt(c) / b, c**a + (1 - b) ** 3]
    return np.concatenate([*parts, c**0.5 * np.array([0.0, 2.0]), a, np.ones(a.shape)], axis=-1)


def test_values_and_gradient():
    recorded, weights = tape.record(every_operation, 3), np.arange(1.0, 9)
    registers = recorded.registers.copy()
    for y in np.array([[0.3, 1.7, 0.8], [-1.1, -0.2, 2.5]]):
        tape.evaluate(recorded.steps, registers, y)
        assert_allclose(registers[0, recorded.results :], every_operation(y))
        registers[1, recorded.results :], gradient = weights, np.zeros(3)
        tape.add_gradient(recorded.steps, registers, gradient)
        assert_allclose(gradient, complex_step.gradient(lambda at: every_operation(at) @ weights, y))
