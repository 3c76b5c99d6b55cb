"""An endpoint of a regular profile, solved for directly (Venzon and Moolgavkar 1988).

Each step moves the other parameters to their best and the target to the cutoff, together. It works on the
signed root of the deviance, which is nearly linear in the target. The `rate` is the target's change per unit
of that root: at the estimate, its standard error.
"""

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import interior, learn, propose
from tlsmixed.engine.problem import Point
from tlsmixed.intervals.slices import NO_GAIN, PRECISION, Slicer
from tlsmixed.numerics import complex_step

_MOST_STEPS = 14
_STIFFNESS = 1e6  # of the hold on the target, against the likelihood's own curvature along it
_RADIUS = 4.0  # the trust region, in plausible steps
_ASTRAY = 30.0, 100.0  # a step has gone astray at this multiple of the cutoff, plus this deviance
_LOG_GROWTH = -3.0, 2.0  # the most that the log of the rate is taken to change over one step
_DIFFERENCE = 1e-3  # in standard errors, for the curvature of the link; less curvature than this is none


def solve_endpoint(slicer: Slicer, side: int, cutoff: float) -> float | None:
    """The working value at the cutoff; None unless the steps end at a verified constrained maximum."""
    fit, goal, error = slicer.fit, np.sqrt(cutoff), np.sqrt(slicer.variance)
    problem, point, weight = fit.problem, fit.optimum.point, _STIFFNESS / slicer.variance
    correction = fit.optimum.information - point.information
    value, gradient = complex_step.value_and_gradient(slicer.target.working, point.x)
    move, hold = _advance(error, _link_growth(slicer, side), goal), weight * gradient * gradient[:, None]
    for _ in range(_MOST_STEPS):
        pushed = point._replace(gradient=point.gradient + weight * side * move * gradient)
        old, old_gradient = point, gradient
        point = fit.objective(
            propose(problem, pushed, point.information + correction + hold, _RADIUS)[0], old
        )
        value, gradient = complex_step.value_and_gradient(slicer.target.working, point.x)
        distance, rise = side * (value - slicer.peak.value), slicer.rise(point)
        if not (distance > 0 and rise < _ASTRAY[0] * cutoff + _ASTRAY[1] and np.isfinite(gradient.sum())):
            return None

        # With the target held: what the other parameters would gain, and Lagrange's multiplier there.
        hold, information = weight * gradient * gradient[:, None], point.information + correction
        best, gain = propose(problem, point, information + hold, _RADIUS)
        free = interior(problem, best)
        normal = gradient * free
        multiplier = float(normal @ (point.gradient - information @ (best - point.x)) / (normal @ normal))
        gain -= multiplier**2 / weight / 2
        if not (side * multiplier < 0 and rise > 2 * gain):
            return None
        root = np.sqrt(rise - 2 * gain)
        rate = root / abs(multiplier)
        move = _advance(rate, (rate - error) / distance, goal - root)
        if abs(goal - root) < PRECISION and abs(gain) < NO_GAIN:
            is_maximum = lapack.dpotrf((information + hold)[free][:, free])[1] == 0
            return value + side * move if is_maximum else None
        before, after = _lagrangian(old, multiplier * old_gradient), _lagrangian(point, multiplier * gradient)
        correction = learn(correction, before, after)
    return None


def _advance(rate: float, growth: float, root: float) -> float:
    """How far the target moves over a change in the root, if its `rate` grows by `growth` per unit moved."""
    exponent = min(max(growth * root, _LOG_GROWTH[0]), _LOG_GROWTH[1])
    return rate * root * (np.expm1(exponent) / exponent if exponent else 1.0)


def _link_growth(slicer: Slicer, side: int) -> float:
    """The growth of the rate, were the profile quadratic on the target's link scale."""
    target, step = slicer.target, _DIFFERENCE * side * slicer.spread
    behind, here, ahead = target.link.forward(target.natural(slicer.peak.value + step * np.array([-1, 0, 1])))
    growth = 2 / _DIFFERENCE * (2 * here - ahead - behind) / (ahead - behind)
    return growth if np.isfinite(growth) and abs(growth) > _DIFFERENCE else 0.0


def _lagrangian(point: Point, force: Floats) -> Point:
    return point._replace(gradient=point.gradient - force)
