"""Other maxima in the variances.

Where levels differ in how much they tell, the large ones can favour one variance and the small ones another.
Scoring steps from zero weigh the large levels most, and steps from far above weigh all alike. So a search is
sent in from each end, and is given up as soon as it heads for the variance that is already known.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.newton import Optimum, climb, stepper
from tlsmixed.engine.problem import Objective, Point, Problem
from tlsmixed.likelihood import Likelihood

#: The degrees of freedom of a variance's estimate from which no other maximum is sought.
_AMPLE_DF = 100
#: The ratio of information between levels from which they are uneven.
_UNEVEN = 2.0
#: Two maxima do not have variances within this factor of each other.
_APART = 3.0
#: A variance far above the usual, in squared plausible steps.
_LARGE = 3.0
#: The share of the way back up that is left to the other parameters when a variance is let go.
_ROUGH = 0.05
_STEPS = 12


class _Variance(NamedTuple):
    """One effect's variance, from its row of Lambda: the coordinates `at`, some of them `squared`."""

    at: Integers
    squared: Flags

    def __call__(self, x: Floats) -> float:
        return float(np.where(self.squared, x[self.at], x[self.at] ** 2).sum())

    def df(self, x: Floats, covariance: Floats) -> float:
        """Satterthwaite's degrees of freedom."""
        slope = np.where(self.squared, 1.0, 2 * x[self.at])
        return self(x) and float(2 * self(x) ** 2 / (slope @ covariance[self.at[:, None], self.at] @ slope))

    def lower(self, x: Floats) -> None:
        """Take it to zero, or just short of there in entries that would have no slope."""
        x[self.at] *= np.where(self.squared, 0.0, 0.03)

    def enlarge(self, x: Floats) -> None:
        size = max(_LARGE, _APART**2 * self(x))
        x[self.at[-1]] = size if self.squared[-1] else np.sqrt(size)


def other_variances(
    likelihood: Likelihood, objective: Objective, optimum: Optimum, covariance: Floats, in_doubt: bool
) -> Iterator[Point]:
    """Points on the way to maxima with some variance much smaller or much larger than at `optimum`.

    Even levels cannot disagree in this way, so they are tried only if the caller is `in_doubt`.
    """
    peak, falling, rising = optimum.point, [], []
    for variance, t, effect in _estimated(objective.problem):
        df = variance.df(peak.x, covariance)
        if not df > _AMPLE_DF and (in_doubt or _is_uneven(likelihood, t, effect)):
            falling += [variance] * (variance(peak.x) > 0)
            # With the degrees of freedom of most of its levels, the small ones have had their say.
            rising += [variance] * bool(df < likelihood.blocks[t].design.n_observed / 2)
    for variances, move in ((falling, _Variance.lower), (rising, _Variance.enlarge)):
        for moved in [[each] for each in variances] + [variances] * (len(variances) > 1):
            start = peak.x.copy()
            for variance in moved:
                move(variance, start)
            yield from _approach(objective, peak, moved, start)


def without_each_effect(problem: Problem, x: Floats) -> Iterator[Floats]:
    """Starts at which one effect after another hardly varies, so that groups must differ in the others."""
    for variance, _, _ in _estimated(problem):
        if variance(x) > 0:
            variance.lower(start := x.copy())
            yield start


def _estimated(problem: Problem) -> Iterator[tuple[_Variance, int, int]]:
    """Each variance that is not held, with the numbers of its term and its effect."""
    theta, is_held = problem.covariance, problem.lower == problem.upper
    for t, term in enumerate(problem.terms):
        for effect in range(len(term.predictors)):
            row = np.flatnonzero(theta.row == theta.effect_starts[t] + effect)
            if len(row) and not is_held[problem.n_fixed + row].any():
                yield _Variance(problem.n_fixed + row, theta.power[row] == 2), t, effect


def _approach(objective: Objective, peak: Point, moved: list[_Variance], start: Floats) -> Iterator[Point]:
    """Where steps from `start` end, unless they take the `moved` variances back to those at `peak`."""
    known = np.array([variance(peak.x) for variance in moved])
    is_below = moved[0](start) < known[0]

    def is_back(x: Floats) -> bool:
        reached = np.array([variance(x) for variance in moved])
        return bool((reached > known / _APART if is_below else reached <= known * _APART).all())

    point = stepper(objective)(start, peak)
    if point.value == -np.inf:
        return
    # The other parameters go first, since a dispersion may take over what a variance has given up.
    none, held = np.zeros_like(point.information), start != peak.x
    rough = _ROUGH * max(peak.value - point.value, 1.0)
    point = climb(objective, point, none, _STEPS, rough, held=held).point
    end = climb(objective, point, none, _STEPS, until=is_back)
    if not is_back(end.target):
        yield end.point


def _is_uneven(likelihood: Likelihood, t: int, effect: int) -> bool:
    """Whether the levels differ much in their rows, trials, weights or spread along this effect."""
    problem, response = likelihood.problem, likelihood.design.response
    term = problem.terms[t]
    if term.known is not None:
        return True
    sizes = term.z[effect] ** 2
    for factor in (response.trials, response.weights):
        sizes = sizes if factor is None else sizes * factor
    totals = np.bincount(problem.codes[term.grouping], sizes)
    return bool(totals.max() > _UNEVEN * totals[totals > 0].min(initial=np.inf))
