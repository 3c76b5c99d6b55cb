"""The restricted likelihood of any model: the Cox-Reid adjustment for the curve's coefficients.

It adds ``-log det S / 2``, where S is their information given the variance parameters. S is taken with the
coefficients at an anchor, their ML estimate, so that the adjustment moves only the variance parameters. For
a Gaussian linear model S does not depend on the anchor, and this is REML exactly.

In small groups the coefficients trade off against the variances, and at the anchor S soon stops being
positive. There the inverse of S is taken to be linear in the variances, as it is in a balanced normal model.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import Optimum, invert, nudge
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.engine.rounding import least_step

_STEP = 0.01  # standard errors
_UNDETERMINED = 0.05  # information, in plausible steps
_LEAST_RATIO = 0.02
_LEAST_CEILING = 1.0  # well under the fall in log likelihood at a 95% limit


def restricted(marginal: MarginalLikelihood, anchor: Optimum, constant: float) -> Objective:
    """The restricted likelihood: its closed form, or else the adjustment at the `anchor`."""
    adjusted = _Linearised if marginal.serves_small_groups else Restricted
    return marginal.restricted(constant) or adjusted(marginal, anchor, constant)


class Restricted:
    resolution = 1e-3  # coarse, because the adjustment's slope is itself a difference

    def __init__(self, objective: MarginalLikelihood, anchor: Optimum, constant: float) -> None:
        self.problem, self.exact = objective.problem, np.zeros_like(objective.exact)
        self._objective, self._anchor, self._constant = objective, anchor.point, constant
        self._steps: tuple[float, ...] = (3e-4,)
        if (least := least_step(objective, anchor.point)) > 1e-3:  # a long step needs both sides
            self._steps, self.resolution = (3 * least, -3 * least), max(least / 4, 1e-3)
        # Directions that the data do not determine use up no information, and S is only noise along them.
        kept = np.eye(len(anchor.free))[:, self.problem.is_mean & anchor.free]
        roots, vectors = np.linalg.eigh(kept.T @ anchor.point.information @ kept)
        self._basis = kept @ vectors[:, roots > _UNDETERMINED]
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

    def missing_information(self, point: Point) -> Floats | None:
        """The likelihood's own, since the adjustment does not depend on the fixed effects."""
        return self._objective.missing_information(point)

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


class _Linearised(Restricted):
    """``S^-1`` grows in step with each effect's variance, and in no direction faster than that variance.

    Only the coefficients of parameters with random effects count, and the others follow to their best values.
    Were a curve's steepness held or counted, the adjustment would keep every SD away from zero.
    A dispersion that can be zero counts as a variance. The adjustment is linear in any other.

    Correlated levels can have one row each, or a variance that grows with their range. The likelihood then
    hardly falls as the variance grows, and the adjustment would carry it off. So there it levels off, at
    twice what it gains to first order.
    """

    def __init__(self, objective: MarginalLikelihood, anchor: Optimum, constant: float) -> None:
        super().__init__(objective, anchor, constant)
        problem, point, covariance = self.problem, anchor.point, objective.problem.covariance
        self.resolution, self.exact = objective.resolution, objective.exact
        is_mixed = problem.is_mean & anchor.free
        is_mixed[: problem.n_fixed] &= np.isin(problem.owners, problem.density.random)
        roots, vectors = np.linalg.eigh(point.information[is_mixed][:, is_mixed])
        whitening = np.eye(len(point.x))[:, is_mixed] @ vectors[:, roots > _UNDETERMINED]
        whitening /= np.sqrt(roots := roots[roots > _UNDETERMINED])

        def growth(step: Floats) -> Floats:
            """The relative change in the inverse of S over a step, which the coefficients follow."""
            basis = self._basis
            follows = basis @ np.linalg.solve(
                basis.T @ point.information @ basis, basis.T @ anchor.information @ step
            )
            moved = objective(np.clip(point.x + step - follows, problem.lower, problem.upper), point)
            return np.nan_to_num(whitening.T @ (point.information - moved.information) @ whitening)

        # Each variance is a sum of coordinates, or of their squares.
        power = np.append(2 * (problem.lower[: problem.n_fixed] == 0), covariance.power)
        rows = np.append(np.arange(problem.n_fixed), problem.n_fixed + covariance.row)
        rows[power == 0] = -1
        self._is_root, is_variance = power == 1, power[self._moving] > 0
        self._sums = np.unique(rows[self._moving[is_variance]])[:, None] == rows
        self._slope = np.zeros(len(point.x))
        growths: list[Floats] = []
        steps = np.diag(_STEP / np.sqrt(np.abs(point.information.diagonal()) + 1))
        for j in self._moving[~is_variance].tolist():
            self._slope[j] = growth(steps[j]).trace() / 2 / steps[j, j]
        for summed, variance in zip(self._sums, self._variances(point.x), strict=True):
            step = steps[np.flatnonzero(summed & (problem.lower < problem.upper))[-1]]
            if self._is_root[summed].any() and variance > 1e-6:  # its covariances grow with it
                step = point.x * summed * _STEP * (2 - self._is_root) / 10
            rise = (self._variances(point.x + step) - self._variances(point.x))[len(growths)]
            rates, axes = np.linalg.eigh(growth(step) / rise)
            growths.append((axes * np.clip(rates, 0, 1 / max(variance, 1e-12))) @ axes.T)
        self._growths = np.reshape(growths, (len(growths), len(roots), len(roots)))
        self._ceiling = np.inf
        if any(term.known is not None for term in problem.terms):
            pull, free = self._adjust(point)[:-1][anchor.free], np.ix_(anchor.free, anchor.free)
            errors = invert(anchor.information[free], np.ones(len(pull)))[0]
            self._ceiling = max(_LEAST_CEILING, float(pull @ errors @ pull))

    def _variances(self, x: Floats) -> Floats:
        return self._sums @ np.where(self._is_root, x * x, x)

    def _adjust(self, near: Point) -> Floats:
        x, anchor = near.x, self._anchor
        changes, axes = np.linalg.eigh(
            np.tensordot(self._variances(x) - self._variances(anchor.x), self._growths, 1)
        )
        ratios = np.maximum(1 + changes, _LEAST_RATIO)  # below which the logarithm goes on as its tangent
        value = (np.log(ratios) + (1 + changes - ratios) / ratios).sum() / 2 + self._slope @ (x - anchor.x)
        in_variances = (self._growths * ((axes / ratios) @ axes.T)).sum(axis=(1, 2)) / 2
        gradient = in_variances @ self._sums * np.where(self._is_root, 2 * x, 1) + self._slope
        if value > 0 and self._ceiling < np.inf:
            share = np.tanh(value / self._ceiling)
            value, gradient = self._ceiling * share, gradient * (1 - share**2)
        return np.append(gradient, value + self._adjustment(anchor))
