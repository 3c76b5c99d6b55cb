"""The search for the highest of a likelihood's maxima, once a first has been found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.engine.integration.hermite import Hermite
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.newton import (
    MAXITER,
    ROUND_STEPS,
    SAME_HEIGHT,
    Optimum,
    climb,
    invert,
    maximise,
    scales,
    stepper,
)
from tlsmixed.engine.other_modes import heavier_modes
from tlsmixed.engine.problem import Objective, Point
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
_ROUNDS, _FURTHER_STEPS = 8, 60


@dataclass(frozen=True, eq=False)
class Maxima:
    """The `best` end of any search of an objective so far, and the other local maxima, highest first.

    `plain` is the likelihood under any penalty or restriction. Searches that did not converge are `stalled`.
    """

    likelihood: Likelihood
    plain: Objective
    objective: Objective
    best: Optimum
    rivals: tuple[Point, ...] = ()
    stalled: tuple[Point, ...] = ()
    maxiter: int = MAXITER
    report: Callable[[Point], None] | None = None

    def from_starts(self, starts: Iterable[Floats | Point]) -> Self:
        """With the searches from these starts. A start that is a point brings its modes."""
        return self._with([end for start in starts if (end := self._search(start, self.maxiter))])

    def explored(self, in_doubt: bool = False, variances_only: bool = False) -> Self:
        """With the searches that start near the best maximum, and near each higher one in turn.

        Variances are tried at other sizes wherever levels are uneven or rows are few. If a likelihood that
        can fold is `in_doubt`, or has rivals or few rows, searches also start along its weakest directions,
        and its groups are tried at other modes.
        """
        likelihood, found = self.likelihood, self
        is_small = likelihood.design.nobs <= FEW_ROWS
        is_glm = isinstance(likelihood.curve, Linear) and not likelihood.family.parameters
        can_fold = not (is_glm or likelihood.is_linear or variances_only)
        is_thorough = can_fold and (in_doubt or is_small or bool(self.rivals))
        if self.best.point.value == -np.inf or not (is_thorough or likelihood.blocks):
            return self
        settle = self._at_heaviest_modes if is_thorough else lambda optimum: optimum
        if (best := settle(self.best)) is not self.best:  # then what was found before was no true maximum
            found = replace(self, best=best, rivals=(), stalled=())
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
        free, covariance = self.best.free.nonzero()[0], np.zeros_like(self.best.information)
        block = free[:, None], free
        covariance[block] = invert(self.best.information[block], self._scale[free])[0]
        return covariance

    def _with(self, ends: list[Optimum]) -> Self:
        if not ends:
            return self
        best = self.best
        for end in ends:
            best = end if _is_better(end, best) else best
        others = [each for each in (self.best, *ends) if each is not best]
        rivals = [*self.rivals, *(each.point for each in others if each.converged)]
        stalled = [*self.stalled, *(each.point for each in others if not each.converged)]
        return replace(self, best=best, rivals=_distinct(rivals, best), stalled=_distinct(stalled, best))

    def _further(self, start: Floats | Point) -> Optimum | None:
        return self._search(start, min(self.maxiter, _FURTHER_STEPS))

    def _search(self, start: Floats | Point, maxiter: int) -> Optimum | None:
        """Where a search from a start ends; None if it cannot begin, or as soon as it joins the best."""
        objective, problem, peak = self.objective, self.objective.problem, self.best.point
        x, near = (start.x, start) if isinstance(start, Point) else (start, None)
        if not (self.best.converged and (self._covariance.diagonal() < self._scale**2).all()):
            return maximise(objective, x, near, maxiter=maxiter, report=self.report)

        def joins(x: Floats) -> bool:
            gap = x - peak.x
            return abs(gap @ self.best.information @ gap) + 2 * np.abs(gap * peak.gradient).sum() < _JOINED

        point = stepper(objective)(np.clip(x, problem.lower, problem.upper), near)
        if point.value == -np.inf:
            return None
        none = np.zeros_like(point.information)
        end = climb(objective, point, none, min(maxiter, ROUND_STEPS), report=self.report, until=joins)
        if joins(end.target) and abs(end.point.value + end.gain - peak.value) < _LEVEL:
            return None
        left = max(maxiter - end.steps, 1)
        optimum = maximise(objective, end.point.x, end.point, maxiter=left, report=self.report)
        return replace(optimum, iterations=optimum.iterations + end.steps)

    def _weak_axes(self) -> list[Floats]:
        """Starts either way along the directions in which the likelihood falls most slowly."""
        if not (self.best.converged and np.isfinite(self._covariance).all()):
            return []
        variances, axes = np.linalg.eigh(self._covariance / self._scale / self._scale[:, None])
        moves = [
            _OUTWARDS * min(np.sqrt(variance), 1) * axis * self._scale
            for variance, axis in zip(variances[-_AXES:], axes.T[-_AXES:], strict=True)
            if variance > _WEAK**2
        ]
        return [self.best.point.x + side * move for move in moves for side in (-1, 1)]

    def _at_heaviest_modes(self, optimum: Optimum) -> Optimum:
        plain = self.plain
        for _ in range(_ROUNDS if self.likelihood.blocks else 0):
            if (
                type(plain) is not Marginal
                or not isinstance(plain.rule, Hermite)
                or optimum.point.value == -np.inf
            ):
                break
            if not (start := heavier_modes(plain, optimum.point)):
                break
            higher = maximise(self.objective, start.x, start, maxiter=self.maxiter, report=self.report)
            if not _is_better(higher, optimum):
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


def _is_better(optimum: Optimum, other: Optimum) -> bool:
    bonus = _CLEARLY_HIGHER * (int(optimum.converged) - int(other.converged))
    return optimum.point.value + bonus > other.point.value + SAME_HEIGHT
