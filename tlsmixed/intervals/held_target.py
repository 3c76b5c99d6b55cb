"""The objective of a slice: a likelihood, less a stiff penalty that holds a target near one value.

The penalty makes a narrow valley. If the target is not linear the valley is curved, and straight steps would
creep along it. So steps are bent to follow it, and the information takes in the target's own Hessian.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.newton import interior
from tlsmixed.engine.problem import Point, Problem
from tlsmixed.fitting.fit import Fit
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target

_DIFFERENCE = 1e-7  # for the target's Hessian
#: Penalties on a straight step, in deviance: that which shows a bend, and that from which it is measured.
_BENT, _SHARP = 1e-6, 1.0
#: The most coefficients of the mean in which the Hessian is taken.
_MOST_CURVED = 12


class _Expansion(NamedTuple):
    """A target around one point. Its `hessian` is `among` some of the coordinates."""

    value: float
    gradient: Floats
    among: Integers
    hessian: Floats


def unit_move(problem: Problem, plain: Point, gradient: Floats) -> Floats:
    """A move of the mean's free coefficients that adds 1 to a target at little cost; or else zeros."""
    move = (
        gradient / (np.abs(plain.information.diagonal()) + 1) * (problem.is_mean & interior(problem, plain.x))
    )
    return move / rate if 0 < (rate := gradient @ move) < np.inf else np.zeros(len(move))


class HeldTarget:
    """A fit's objective less ``weight (target - centre)^2 / 2``. A point's modes are the plain point."""

    def __init__(self, fit: Fit, target: Target, centre: float, weight: float) -> None:
        objective = fit.objective
        self.problem = objective.problem
        self.resolution = objective.resolution
        self.origin = fit.start
        self.exact = np.zeros_like(objective.exact)
        self._objective, self._target, self._centre, self._weight = objective, target, centre, weight
        self._known: dict[bytes, _Expansion] = {}
        self._curved = np.zeros(0, np.intp)  # the coefficients of the mean, once a step has shown a bend

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        return self.penalised(self._objective(x, near.modes if near else None, lean))

    def concentrated(self, x: Floats, near: Point | None = None) -> Point:
        """A step from `near`, bent so that the target ends where its tangent there says."""
        if near is None or self.problem.edges:
            return self(x, near)
        here, step, problem = self._expansion(near.x), x - near.x, self.problem
        gradient, error = here.gradient, step[here.among] @ here.hessian @ step[here.among] / 2
        if not len(here.among) or self._weight * error**2 > _SHARP:
            value, gradient, _, _ = self._expansion(x)
            error = value - here.value - here.gradient @ step
        if self._weight * error**2 > _BENT and (move := unit_move(problem, near.modes, gradient)).any():
            x, read = (
                np.clip(x - error * move, problem.lower, problem.upper),
                problem.is_mean & (gradient != 0),
            )
            if len(self._curved) < np.count_nonzero(read) <= _MOST_CURVED:
                self._curved = np.flatnonzero(read)
        return self(x, near)

    def penalised(self, plain: Point) -> Point:
        value, gradient, among, hessian = self._expansion(plain.x)
        force = self._weight * (value - self._centre)
        if not np.isfinite(plain.value + force + gradient.sum()):
            return Point.rejected(plain.x)
        height = plain.value - force * (value - self._centre) / 2
        information = plain.information + self._weight * gradient * gradient[:, None]
        if len(among):  # Lagrange's multiplier is what the force will come to, and is steadier on the way
            multiplier = plain.gradient @ unit_move(self.problem, plain, gradient)
            information[among[:, None], among] += multiplier * hessian
        theta = (self.problem.is_theta & (gradient != 0)).nonzero()[0]
        if len(theta) > 1:  # a variance is curved in Lambda, of which only the positive part is safe
            roots, vectors = np.linalg.eigh(force * self._expanded(plain.x, theta).hessian)
            information[theta[:, None], theta] += (vectors * np.maximum(roots, 0)) @ vectors.T
        return Point(plain.x, height, plain.gradient - force * gradient, information, plain)

    def _expansion(self, x: Floats) -> _Expansion:
        if (key := x.tobytes()) not in self._known:
            self._known[key] = self._expanded(x, self._curved)
        return self._known[key]

    def _expanded(self, x: Floats, among: Integers) -> _Expansion:
        """From one call of the target, which may have a root to find."""
        if not (count := len(among)):
            return _Expansion(
                *complex_step.value_and_gradient(self._target.working, x), among, np.zeros((0, 0))
            )
        size, axes = len(x), np.eye(len(x))
        points = x + np.vstack([0 * axes, _DIFFERENCE * np.repeat(axes[among], count, axis=0)])
        directions = np.vstack([axes, np.tile(axes[among], (count, 1))])
        values, slopes = complex_step.value_and_derivative(self._target.working, points, directions)
        hessian = np.nan_to_num((slopes[size:].reshape(count, count) - slopes[among]) / _DIFFERENCE)
        return _Expansion(values[0], slopes[:size], among, (hessian + hessian.T) / 2)
