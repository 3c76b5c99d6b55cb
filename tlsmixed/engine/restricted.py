"""The restricted likelihood of any model: the Cox-Reid adjustment for the curve's coefficients.

It adds ``-log det S / 2``, where S is their information given the variance parameters. S is taken with the
coefficients at an anchor, their ML estimate, so that the adjustment moves only the variance parameters. For
a Gaussian linear model S does not depend on the anchor, and this is REML exactly.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import Optimum, nudge
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.engine.rounding import least_step


class Restricted:
    resolution = 1e-3  # coarse, because the adjustment's slope is itself a difference

    def __init__(self, objective: Objective, anchor: Optimum, constant: float) -> None:
        self.problem, self.exact = objective.problem, np.zeros_like(objective.exact)
        self._objective, self._anchor, self._constant = objective, anchor.point, constant
        self._steps: tuple[float, ...] = (3e-4,)
        if (
            least := max(least_step(objective, anchor.point), objective.resolution)
        ) > 1e-3:  # a long step needs both sides
            self._steps, self.resolution = (3 * least, -3 * least), max(least / 4, 1e-3)
        # Directions that the data do not determine use up no information, and S is only noise along them.
        kept = np.eye(len(anchor.free))[:, self.problem.is_mean & anchor.free]
        roots, vectors = np.linalg.eigh(kept.T @ anchor.point.information @ kept)
        self._basis = kept @ vectors[:, roots > 0.05]
        self._moving = np.flatnonzero(~self.problem.is_mean & (self.problem.lower < self.problem.upper))
        self._latest = b"?", np.zeros(len(anchor.free) + 1)  # steps in the fixed effects alone reuse it

    def _adjustment(self, point: Point) -> float:
        if point.value == -np.inf:
            return np.nan
        roots = np.linalg.eigvalsh(self._basis.T @ point.information @ self._basis)
        return self._constant - np.log(np.maximum(roots, 1e-3)).sum() / 2

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        point = self._objective(x, near or self._anchor, lean)
        key, (known, adjustment) = x[self._moving].tobytes(), self._latest
        if key != known and point.value > -np.inf:
            self._latest = key, (adjustment := self._adjust(point))
        if not np.isfinite(point.value + adjustment.sum()):
            return Point.rejected(x)
        return point._replace(value=point.value + adjustment[-1], gradient=point.gradient + adjustment[:-1])

    def _adjust(self, near: Point) -> Floats:
        """The adjustment's gradient, followed by its value, at a point's variance parameters."""
        objective = self._objective
        anchored = objective(np.where(self.problem.is_mean, self._anchor.x, near.x), near)
        if self.problem.terms and anchored.modes:  # S is less forgiving of rough modes than the value is
            anchored = objective(anchored.x, anchored)
        result = np.zeros(len(near.x) + 1)
        result[-1] = self._adjustment(anchored)
        for j in self._moving.tolist() if np.isfinite(result[-1]) else ():
            for size in self._steps:
                moved, step = nudge(objective, anchored, j, size)
                result[j] += (self._adjustment(moved) - result[-1]) / step / len(self._steps)
        return result
