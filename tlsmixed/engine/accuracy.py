"""Whether a rule of integration is accurate enough at a maximum, and if it is not, which is.

A rule is judged by the step, in standard errors, that the next better one would take from there. A cheap
estimate of its error comes first, so that a few groups of many rows need no better rule at all.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.integration.cumulants import missing_likelihood
from tlsmixed.engine.integration.normality import level_errors
from tlsmixed.engine.integration.rules import (
    LAPLACE,
    PROPAGATION,
    QUADRATURE,
    SLOPES_ONLY,
    affords_slopes,
    ladder,
    rank,
)
from tlsmixed.engine.marginal import on_threads
from tlsmixed.engine.newton import UNDETERMINED, interior, invert_among, nudge, scales
from tlsmixed.engine.objective import MarginalLikelihood, Nagq
from tlsmixed.engine.problem import Point

#: The step that is allowed. It is short of the promised 0.05, since the better rule has an error too.
_STEP = 0.035
#: The step that is promised where quadrature does not apply.
ALLOWED_ERROR = 0.15
#: The error that is allowed in the log likelihood itself: in all, or for each row if that is more.
_HEIGHT, _HEIGHT_A_ROW = 0.09, 3e-5
#: The error for one level below which its density is nearly normal, and above which modes mislead.
_NEARLY_NORMAL, _MISLEADING = 0.05, 1.0


class Verdict(NamedTuple):
    """The rule to use, and its point at the same parameters if that is worth starting from.

    `error` is the step that the true likelihood would take, where no rule is accurate; NaN if it is unknown.
    """

    nagq: Nagq
    point: Point | None
    error: float = 0.0


def rule_without_modes(objective: MarginalLikelihood) -> Nagq:
    """The rule to try where Laplace's approximation has no value, as when a mode is on an edge."""
    problem = objective.problem
    return next(iter(ladder(problem, objective.shards, False) if problem.edges else ()), LAPLACE)


class Judge:
    """Judges an objective's rule `nagq` at a `point` of its own, which is at or near its maximum.

    If the response `is_normal` about a linear predictor, and only that has random effects, Laplace's
    approximation is exact, and any error that it seems to have is rounding.
    """

    def __init__(self, objective: MarginalLikelihood, nagq: Nagq, point: Point, is_normal: bool) -> None:
        self._objective, self._nagq, self._point = objective, nagq, point
        self._problem, self._shards, self._points = objective.problem, objective.shards, {nagq: point}
        self._is_normal = is_normal and self._problem.density.random == (0,)
        self._far_points: dict[Nagq, Point] = {}
        self._height = max(_HEIGHT, _HEIGHT_A_ROW * self._problem.design.shape[1])

    def verdict(self, unusable: set[Nagq], is_final: bool = True) -> Verdict:
        """`unusable` rules are passed over. One with no value here, where a lesser has one, joins them.

        Unless the verdict `is_final`, the next rule is taken on trust, to be judged at its own maximum.
        """
        if self._nagq == LAPLACE and self._is_negligible(self._level_errors.sum(), 0.75):
            return Verdict(LAPLACE, self._point)
        verdict, shards = self._by_ladder(unusable, is_final), self._shards
        # Beside corners, two Gauss-Hermite rules can agree and both be wrong.
        if (
            verdict.nagq != self._nagq
            or not shards[0].has_corners
            or self._points.keys() & {PROPAGATION, QUADRATURE}
        ):
            return verdict
        return verdict._replace(error=self.gap(SLOPES_ONLY) if affords_slopes(shards) else np.nan)

    def _by_ladder(self, unusable: set[Nagq], is_final: bool) -> Verdict:
        nagq, error = self._nagq, np.nan
        for better in (each for each in self.better_rules() if each not in unusable):
            if nagq == PROPAGATION and self._is_negligible(self._missing_at(self._at(nagq)), 0.5):
                return Verdict(nagq, self._at(nagq))
            if self._at(better).value == -np.inf:
                if nagq == LAPLACE and isinstance(better, str):  # this maximum may be a false one
                    return Verdict(better, None)
                unusable.add(better)
            elif self._agree(nagq, better):
                return Verdict(nagq, self._at(nagq))
            elif is_final:
                nagq = better
            else:
                return Verdict(better, self._at(better))
        if nagq == QUADRATURE or nagq != self._nagq:
            error = 0.0
        elif nagq == PROPAGATION:
            error = self._propagation_error()
        elif nagq != LAPLACE:  # the most nodes that can be afforded: fewer show their error
            error = self.gap(int(nagq) - 2)
        return Verdict(nagq, self._at(nagq), error)

    def better_rules(self) -> list[Nagq]:
        nagq = self._nagq
        if self._is_normal:
            return []
        is_nearly_normal = self._level_errors.max() < _NEARLY_NORMAL if nagq == LAPLACE else True
        rules = ladder(self._shards[0].problem, self._shards, is_nearly_normal)
        return [each for each in rules if rank(each) > rank(nagq)]

    def is_misleading(self) -> bool:
        """Whether Laplace's approximation is so poor here that it may have led to a false maximum."""
        return not self._level_errors.max() < _MISLEADING

    def gap(self, other: Nagq) -> float:
        """The step that another rule would take."""
        return self._step(self._point.gradient, self._at(other).gradient)

    def _at(self, nagq: Nagq) -> Point:
        if nagq not in self._points:
            self._points[nagq] = self._objective.with_rule(nagq)(self._point.x, self._point)
        return self._points[nagq]

    def _agree(self, nagq: Nagq, better: Nagq) -> bool:
        """Whether two rules agree here, and also where an interval for a weakly determined variance ends."""
        first, second = self._at(nagq), self._at(better)
        gap = second.value - first.value
        if not (abs(gap) < self._height and self._step(first.gradient, second.gradient) < _STEP):
            return False
        if (
            isinstance(nagq, str)
            or not (np.abs(self._far) > 1.5 * np.abs(first.x))[self._problem.is_theta].any()
        ):
            return True
        for each in {nagq, better} - self._far_points.keys():
            self._far_points[each] = self._objective.with_rule(each)(self._far, self._at(each))
        return abs(self._far_points[better].value - self._far_points[nagq].value - gap) < 3 * _STEP

    def _step(self, gradient: Floats, other: Floats) -> float:
        """How far apart two gradients put the maximum, in standard errors of the most affected target."""
        problem, x = self._problem, self._point.x
        inward = [
            np.where(np.where(g > 0, x < problem.upper, x > problem.lower), g, 0) for g in (gradient, other)
        ]
        change = np.where(np.isnan(other - gradient), np.nan, inward[1] - inward[0])
        moving = interior(problem, x) | (change != 0)
        return float(np.sqrt(change[moving] @ self._covariance(moving) @ change[moving]))

    def _covariance(self, among: Flags) -> Floats:
        scale = scales(self._problem, self._point.x)
        return invert_among(self._point.information, among, scale, UNDETERMINED**-2)[0][among][:, among]

    def _is_negligible(self, error: float, margin: float) -> bool:
        """Whether an estimated error in the log likelihood is small, and cannot change much in one SE."""
        if not abs(error) < margin * self._height:
            return False
        return 1.5 * abs(error) < _STEP or 1.5 * abs(error) * self._looseness < _STEP

    @cached_property
    def _looseness(self) -> float:
        """The greatest relative standard error, up to 1. Rules err in step with the variances and slopes."""
        problem, x = self._problem, self._point.x
        if (problem.is_theta & (problem.lower < problem.upper) & (x == problem.lower)).any():
            return 1.0
        free = interior(problem, x)
        sizes = np.where(problem.is_theta & (problem.lower == 0), x, 1.0)[free]
        return float((np.sqrt(self._covariance(free).diagonal()) / sizes).max(initial=0).clip(max=1))

    @cached_property
    def _wide(self) -> Floats:
        """The parameters with every variance near the upper end of its interval."""
        problem, x = self._problem, self._point.x.copy()
        covariance, theta = problem.covariance, slice(problem.n_fixed, None)
        errors = np.abs(self._point.information.diagonal()[theta]) ** -0.5
        rise = (1.0 + covariance.power) * covariance.is_pivot * errors
        x[theta] += np.copysign(np.fmin(rise, 3 * scales(problem, x)[theta]), x[theta])
        return np.clip(x, problem.lower, problem.upper)

    @cached_property
    def _far(self) -> Floats:
        """The same, with the other parameters following."""
        problem, x = self._problem, self._wide.copy()
        follows = interior(problem, self._point.x) & ~problem.is_theta
        forces = self._point.information[follows] @ (x - self._point.x)
        x[follows] -= np.clip(self._covariance(follows) @ forces, -0.5, 0.5)
        return np.clip(x, problem.lower, problem.upper)

    @cached_property
    def _level_errors(self) -> Floats:
        if self._is_normal:
            return np.zeros(1)
        widest = self._problem.covariance.values(self._wide[self._problem.n_fixed :])
        each = on_threads(level_errors, [(*job, widest) for job in self._objective.states(self._point)])
        return np.fmin(np.concatenate(each), np.inf)  # NaN counts as infinite

    def _missing_at(self, point: Point, negligible: float = 0.0) -> float:
        """The estimated log likelihood that expectation propagation leaves out at a point of its own."""
        if not point.modes:
            return np.nan
        jobs = self._objective.with_rule(PROPAGATION).states(point)
        return sum(on_threads(missing_likelihood, [(*job, negligible / len(jobs)) for job in jobs]))

    def _propagation_error(self) -> float:
        """The step that the estimate of what is missing would cause, or a bound on it if that is small."""
        point, problem = self._point, self._problem
        missing = self._missing_at(
            point, ALLOWED_ERROR / 1.5 / self._looseness if self._looseness else np.inf
        )
        if (bound := 1.5 * abs(missing) * self._looseness) < ALLOWED_ERROR:
            return bound
        slope = np.zeros(len(point.x))
        for j in np.flatnonzero(problem.lower < problem.upper).tolist():
            moved, step = nudge(self._objective, point, j, 0.05, lean=True)
            slope[j] = (self._missing_at(moved) - missing) / step
        return self._step(point.gradient, point.gradient + slope)
