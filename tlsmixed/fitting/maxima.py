"""The search for the highest of a likelihood's maxima, once a first has been found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.own import Own
from tlsmixed.engine.newton import (
    MAXITER,
    ROUND_STEPS,
    SAME_HEIGHT,
    Optimum,
    climb,
    invert_among,
    maximise,
    scales,
    stepper,
)
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.corner_maximum import settle_on_corner
from tlsmixed.fitting.variance_starts import other_variances, without_each_effect
from tlsmixed.likelihood import Likelihood

#: Up to this many rows, further starts cost little and are often needed.
FEW_ROWS = 100
#: How much higher a search must end, if it has not converged, to beat one that has.
_CLEARLY_HIGHER = 2.0
#: The squared distance, in standard errors, and the gap in height at which a search has joined the best.
_JOINED, _LEVEL = 0.01, 0.1
#: How many axes are tried, from what standard error in plausible steps, and how many of those away.
_AXES, _WEAK, _OUTWARDS = 2, 0.1, 3.0
#: Corners part maxima that lie close together, so these standard errors are tried too, on the weakest axis.
_PAST_CORNERS = (0.2, 0.5, 1.0, 2.0)
#: The most times that the search moves on to a higher maximum, and the most steps from a start near one.
_ROUNDS, _FURTHER_STEPS = 8, 60


class Steps(NamedTuple):
    """The most Newton steps from any one start, and a function to call with each point that they reach."""

    maxiter: int = MAXITER
    report: Callable[[Point], None] | None = None

    def maximise(self, objective: Objective, start: Floats, near: Point | None = None) -> Optimum:
        end = maximise(objective, start, near, maxiter=self.maxiter, report=self.report)
        has_stalled = not (end.converged or self.are_spent(end)) and end.point.value > -np.inf
        if has_stalled and objective.problem.density.curve.has_cases:
            return settle_on_corner(objective, end, self.maxiter - end.iterations)
        return end

    def are_spent(self, optimum: Optimum) -> bool:
        """Whether a climb used them all up. To start again from its end would be to take more."""
        return not optimum.converged and optimum.iterations >= self.maxiter

    def at_most(self, count: int) -> "Steps":
        return Steps(min(self.maxiter, count), self.report)


USUAL_STEPS = Steps()


@dataclass(frozen=True, eq=False)
class Maxima:
    """The `best` end of any search of an objective so far, and the other local maxima, highest first.

    `marginal` is the objective before any restriction. Searches that did not converge are `stalled`.
    """

    likelihood: Likelihood
    marginal: MarginalLikelihood
    objective: Objective
    best: Optimum
    others: tuple[Point, ...] = ()
    stalled: tuple[Point, ...] = ()
    steps: Steps = USUAL_STEPS

    def from_starts(self, starts: Iterable[Floats | Point]) -> Self:
        """With the searches from these starts. A start that is a point brings its modes."""
        return self._with([end for start in starts if (end := self._search(start, self.steps))])

    def explored(self, in_doubt: bool = False, variances_only: bool = False) -> Self:
        """With the searches that start near the best maximum, and near each higher one in turn.

        Variances are tried at other sizes wherever levels are uneven or rows are few. If the model is
        nonlinear and is `in_doubt`, or has other maxima or few rows, searches also start along its weakest
        directions, and its groups are tried at other modes.
        """
        likelihood, found = self.likelihood, self
        is_small = likelihood.design.nobs <= FEW_ROWS
        is_glm = isinstance(likelihood.curve, Linear) and not likelihood.family.parameters
        is_nonlinear = not (is_glm or likelihood.is_linear or variances_only)
        is_thorough = is_nonlinear and (in_doubt or is_small or bool(self.others))
        is_usable = self.best.point.value > -np.inf and not self.steps.are_spent(self.best)
        if not (is_usable and (is_thorough or likelihood.blocks)):
            return self
        settle = self._at_heaviest_modes if is_thorough else lambda optimum: optimum
        if (best := settle(self.best)) is not self.best:  # then what was found before was no true maximum
            found = replace(self, best=best, others=(), stalled=())
            # Groups that can be fitted in two ways let whole sets of effects stand in for one another.
            ends = map(found._further, without_each_effect(self.objective.problem, best.point.x))
            found = found._with([settle(end) for end in ends if end])
        for _ in range(_ROUNDS):
            last, of = found, (likelihood, self.objective, found.best, found._covariance)
            starts: list[Floats | Point] = [*other_variances(*of, is_thorough or is_small)]
            starts += last._weak_axes() if is_thorough else []
            found = last._with([settle(end) for end in map(last._further, starts) if end])
            if found.best is last.best or not found.best.converged:
                break
        return found

    @cached_property
    def _scale(self) -> Floats:
        return scales(self.objective.problem, self.best.point.x)

    @cached_property
    def _covariance(self) -> Floats:
        return invert_among(self.best.information, self.best.free, self._scale)[0]

    @property
    def _has_knots(self) -> bool:
        """Whether the curve is a user's own in pieces, which may have a maximum between any two rows."""
        return isinstance(self.likelihood.curve, Own) and self.likelihood.curve.has_cases

    def _with(self, ends: list[Optimum]) -> Self:
        if not ends:
            return self
        best = self.best
        for end in ends:
            best = end if is_better(end, best) else best
        lower = [each for each in (self.best, *ends) if each is not best]
        others = [*self.others, *(each.point for each in lower if each.converged)]
        stalled = [*self.stalled, *(each.point for each in lower if not each.converged)]
        return replace(self, best=best, others=_distinct(others, best), stalled=_distinct(stalled, best))

    def _further(self, start: Floats | Point) -> Optimum | None:
        """A climb to a corner needs more steps than others, since it first has to stall there."""
        return self._search(start, self.steps if self._has_knots else self.steps.at_most(_FURTHER_STEPS))

    def _search(self, start: Floats | Point, steps: Steps) -> Optimum | None:
        """Where a search from a start ends; None if it cannot begin, or as soon as it joins the best."""
        objective, problem, peak = self.objective, self.objective.problem, self.best.point
        x, near = (start.x, start) if isinstance(start, Point) else (start, None)
        if not (self.best.converged and (self._covariance.diagonal() < self._scale**2).all()):
            return steps.maximise(objective, x, near)

        def joins(x: Floats) -> bool:
            gap = x - peak.x
            return abs(gap @ self.best.information @ gap) + 2 * np.abs(gap * peak.gradient).sum() < _JOINED

        point = stepper(objective)(np.clip(x, problem.lower, problem.upper), near)
        if point.value == -np.inf:
            return None
        none = np.zeros_like(point.information)
        end = climb(objective, point, none, min(steps.maxiter, ROUND_STEPS), report=steps.report, until=joins)
        if joins(end.target) and abs(end.point.value + end.gain - peak.value) < _LEVEL:
            return None
        optimum = steps.at_most(max(steps.maxiter - end.steps, 1)).maximise(objective, end.point.x, end.point)
        return replace(optimum, iterations=optimum.iterations + end.steps)

    def _weak_axes(self) -> list[Floats]:
        """Starts either way along the directions in which the likelihood falls most slowly."""
        if not (self.best.converged and np.isfinite(self._covariance).all()):
            return []
        variances, axes = np.linalg.eigh(self._covariance / self._scale / self._scale[:, None])
        moves = [
            min(np.sqrt(variance), 1) * axis * self._scale
            for variance, axis in zip(variances[-_AXES:], axes.T[-_AXES:], strict=True)
            if variance > _WEAK**2
        ]
        nearer = [share * move for move in moves[-1:] for share in _PAST_CORNERS]
        moves = [_OUTWARDS * move for move in moves] + nearer * self._has_knots
        return [self.best.point.x + side * move for move in moves for side in (-1, 1)]

    def _at_heaviest_modes(self, optimum: Optimum) -> Optimum:
        for _ in range(_ROUNDS):
            if optimum.point.value == -np.inf or not (start := self.marginal.heavier_modes(optimum.point)):
                break
            higher = self.steps.maximise(self.objective, start.x, start)
            if not is_better(higher, optimum):
                break
            optimum = higher
        return optimum


def _distinct(points: list[Point], best: Optimum) -> tuple[Point, ...]:
    """Those that differ in height from the best and from one another, the highest first."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda each: -each.value):
        if all(SAME_HEIGHT < abs(point.value - other.value) < np.inf for other in (best.point, *kept)):
            kept.append(point)
    return tuple(kept)


def is_better(optimum: Optimum, other: Optimum, convergence_worth: float = _CLEARLY_HIGHER) -> bool:
    """Whether one end of a search beats another, where having converged counts as this much height."""
    if optimum.converged != other.converged:
        bonus = convergence_worth if optimum.converged else -convergence_worth
        return optimum.point.value + bonus > other.point.value + SAME_HEIGHT
    return optimum.point.value > other.point.value + SAME_HEIGHT
