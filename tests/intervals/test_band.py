"""The delta method's limits, against least squares and a search around an ellipse."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import tlsmixed as tm
from tlsmixed.intervals.band import critical_values, parts_covariance, standard_errors
from tlsmixed.intervals.ellipsoids import Ellipsoids
from tlsmixed.numerics import complex_step


def test_one_part_or_two_give_the_band_of_least_squares():
    x, at = np.arange(8.0), np.array([-1.0, 3.0, 12.0])
    y = 0.1 * x + np.random.default_rng(0).normal(size=8)
    fit = tm.glmm("y ~ x", {"x": x, "y": y}).fit().fit
    line, covariance = np.polyfit(x, y, 1, cov=True)
    rows = np.vander(at, 2)
    half_width = stats.t.ppf(0.95, 6) * np.sqrt(((rows @ covariance) * rows).sum(axis=1))
    exact = np.exp([rows @ line - half_width, rows @ line + half_width])

    terms = rows[:, ::-1] * fit.likelihood.params(fit.x)[:2]
    jacobian = rows[:, ::-1, None] * complex_step.jacobian(fit.likelihood.params, fit.x)[:2]
    assert_allclose(standard_errors(fit, jacobian.sum(1)).limits(terms.sum(1), 0.1, np.exp), exact, rtol=1e-4)
    ellipsoids = Ellipsoids(terms, parts_covariance(fit, jacobian)).scaled(
        critical_values(fit, jacobian[0], 0.1)[None]
    )
    assert_allclose(ellipsoids.limits(lambda parts: np.exp(parts.sum(axis=-1))), exact, rtol=1e-4)


def test_the_extremes_of_a_curved_function_are_those_around_the_ellipse():
    def function(parts):
        return parts[..., 0] * np.exp(parts[..., 1])

    centre, root = np.array([[2.0, 0.0], [-3.0, 1.0]]), np.array([[1.0, 0.0], [-0.3, 0.4]])
    angles = np.linspace(0, 2 * np.pi, 10_000)
    around = function(centre + (np.c_[np.cos(angles), np.sin(angles)] @ root.T)[:, None])
    found = Ellipsoids(centre, np.array([root @ root.T] * 2)).limits(function)
    assert_allclose(found, [around.min(axis=0), around.max(axis=0)], rtol=1e-5)


def test_new_half_widths_keep_the_correlations_and_free_a_held_part():
    matrix = np.array([[[4.0, 1, 0], [1, 1, 0], [0, 0, 0]]])
    wider = Ellipsoids(np.zeros((1, 3)), matrix).with_half_widths(np.array([[2.0, 3, 1]]))
    assert_allclose(wider.matrix[0], [[4, 3, 0], [3, 9, 0], [0, 0, 1]])


def test_limits_do_not_depend_on_how_collinear_the_parts_are():
    mixing = np.array([[1.0, 0.0], [3000.0, 1.0]]).T  # both parts share a large error that cancels
    plain = Ellipsoids(np.zeros((1, 2)), np.eye(2)[None])
    collinear = Ellipsoids(np.zeros((1, 2)), (mixing @ mixing.T)[None])

    def curve(parts):
        return np.exp(parts[..., 0] + 0.5 * parts[..., 1])

    found = collinear.limits(lambda parts: curve(parts @ np.linalg.inv(mixing).T))
    np.testing.assert_allclose(found, plain.limits(curve), rtol=1e-6)
    np.testing.assert_allclose(found[:, 0], np.exp(np.sqrt(1.25) * np.array([-1, 1])), rtol=1e-6)
