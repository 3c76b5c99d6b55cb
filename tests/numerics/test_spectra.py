import numpy as np
import pytest

from tlsmixed.engine.newton import invert, solve_within
from tlsmixed.numerics.spectra import clear_inverse


def with_eigenvalues(roots):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(roots),) * 2))[0]
    return (axes * roots) @ axes.T, axes


@pytest.mark.parametrize("lowest", [-3.0, 1e-9, 0.5, 50.0])
def test_a_large_inverse_raises_only_the_curvatures_below_the_least(lowest):
    roots, scale = np.append(lowest, np.linspace(100, 900, 59)), np.linspace(1, 2, 60)
    matrix, axes = with_eigenvalues(roots)
    inverse, curvatures = invert(matrix / scale / scale[:, None], scale, least=1.0)
    expected = (axes / np.maximum(roots, 1)) @ axes.T * scale * scale[:, None]
    np.testing.assert_allclose(inverse, expected, atol=1e-11)
    assert curvatures[0] <= lowest + 1e-9 and curvatures[-1] >= 900 - 1e-9
    assert (clear_inverse(matrix, 1.0) is not None) == (lowest > 1)


@pytest.mark.parametrize("roots", [np.geomspace(1, 300, 300), np.repeat([-2.0, 40.0, 90.0], 100)])
def test_a_large_damped_step_solves_a_damped_system_at_the_radius(roots):
    matrix, axes = with_eigenvalues(roots)
    gradient = 30 * np.random.default_rng(1).normal(size=300)
    step = solve_within(matrix, gradient, np.ones(300), 1.0)
    damping = (gradient @ axes) / (step @ axes) - np.abs(roots)
    assert 1 <= step @ step <= 1.2
    np.testing.assert_allclose(damping, damping.mean(), rtol=1e-6)


def test_a_large_singular_problem_without_a_gradient_takes_no_step():
    assert not solve_within(np.zeros((300, 300)), np.zeros(300), np.ones(300), 1.0).any()
