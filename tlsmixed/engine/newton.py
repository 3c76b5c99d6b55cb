"""Maximise an objective within bounds, by Newton steps in a trust region.

Steps use each point's cheap information matrix, plus a correction learnt from the gradients on the way.
Where they stop, differences of the exact gradient give the observed information. That checks the optimum,
takes one last step, and later gives the standard errors. Convergence is judged by the likelihood still to
be gained.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.problem import Objective, Point, Problem
from tlsmixed.numerics.spectra import clear_inverse, eigen, eigen_towards

#: The gain in log likelihood below which steps stop.
TOLERANCE = 1e-7
#: The most steps from one start, unless the caller says otherwise.
MAXITER = 200
#: The most steps between two looks at the observed information.
ROUND_STEPS = 30
#: Maxima closer than this in log likelihood count as one.
SAME_HEIGHT = 1e-4
#: A standard error of this many plausible steps means that the data do not determine a quantity.
UNDETERMINED = 10.0
# A search that can make no progress has still converged if no more than this remains.
_ACCEPTABLE = 1e-4
# A trust region this small, round after round, has met a jump or a pole, which more steps do not get past.
_BLOCKED = 1e-5
# Far from its origin, a coefficient takes this many large steps to double its distance.
_FAR_STEPS = 4.0
# A wary first step that expects to gain more than this goes at most this share of the way to a bound.
_FAR_GAIN, _FIRST_SHARE = 50.0, 0.4
# The coordinates of a correlation in time or space that are tried where its variance is zero.
_CORRELATIONS = (-2.0, -1.0, -0.7, -0.4, 0.0, 1.0, 2.0, 3.0)


@dataclass(frozen=True)
class Optimum:
    """The whole story of one maximisation.

    Attributes
    ----------
    free
        The coordinates that are neither held nor resting on a bound.
    information
        Minus the Hessian. If the optimum was verified, it is exact among the free coordinates.
    changes
        For each coordinate that was differenced, the derivative in it of the point's own information.
    gain
        The log likelihood that one more step is expected to add.
    """

    point: Point
    converged: bool
    iterations: int
    gain: float
    free: Flags
    information: Floats
    changes: dict[int, Floats]


def scales(problem: Problem, x: Floats) -> Floats:
    """A large step in each coordinate. For theta it grows with theta itself."""
    return 1 + np.abs(x) * problem.is_theta


def strides(objective: Objective, x: Floats) -> Floats:
    """The scales of steps. If the objective has an `origin`, they grow as a coefficient runs far from it."""
    scale, origin = scales(objective.problem, x), getattr(objective, "origin", None)
    return scale if origin is None else np.maximum(scale, np.abs(x - origin) / _FAR_STEPS)


def invert(information: Floats, scale: Floats, least: float = 1e-7) -> tuple[Floats, Floats]:
    """The inverse, with at `least` some curvature in every scaled direction.

    The true curvatures come with it in ascending order, or else a bound below them and one above.
    """
    if not len(information) or not np.isfinite(information).all():
        return np.full(information.shape, np.nan), np.zeros(len(information))
    scaled = information * scale * scale[:, None]
    if clear := clear_inverse(scaled, least):
        return clear[0] * scale * scale[:, None], clear[1]
    roots, vectors = eigen(scaled)
    vectors *= scale[:, None]
    return (vectors / np.maximum(roots, least)) @ vectors.T, roots


def invert_among(
    information: Floats, among: Flags, scale: Floats, least: float = 1e-7
) -> tuple[Floats, Floats]:
    """As `invert`, for the block of the coordinates `among`. The inverse is zero outside that block."""
    if among.all():
        return invert(information, scale, least)
    at, inverse = among.nonzero()[0], np.zeros(information.shape)
    inverse[at[:, None], at], curvatures = invert(information[at[:, None], at], scale[at], least)
    return inverse, curvatures


def stepper(objective: Objective) -> Callable[[Floats, Point | None], Point]:
    """What a step calls: the objective, or its form with some coordinates at their best in closed form."""
    return getattr(objective, "concentrated", objective)


def interior(problem: Problem, x: Floats) -> Flags:
    return (x > problem.lower) & (x < problem.upper)


def solve_within(information: Floats, gradient: Floats, scale: Floats, radius: float) -> Floats:
    """Newton's step, damped until it lies within the radius. Negative curvature counts as positive."""
    if not len(gradient):
        return gradient
    _, step, failed = lapack.dposv(information, gradient)
    if not failed and (length := step / scale) @ length <= radius**2:
        return step
    roots, vectors = eigen_towards(information * scale * scale[:, None], gradient * scale)
    roots, loads = np.abs(roots), (gradient * scale) @ vectors
    damping = max(0.0, (np.abs(loads) / radius - roots).max()) + 1e-14 * roots.max() + 1e-150
    for _ in range(20):
        step = loads / (roots + damping)
        square = step @ step
        if not square > 1.2 * radius**2:
            break
        damping += (np.sqrt(square) / radius - 1) * square / (step @ (step / (roots + damping)))
    return scale * (vectors @ step)


def propose(
    problem: Problem, point: Point, information: Floats, radius: float, scale: Floats | None = None
) -> tuple[Floats, float]:
    """The next trial point within the bounds, the edges and the radius, and the gain expected there."""
    x, gradient = point.x, point.gradient
    within = partial(_within_bounds, problem, x, scales(problem, x) if scale is None else scale, radius)
    target = within(gradient, information)
    if problem.edges and (
        on_edges := problem.edges.follow(x, gradient, information, target, within, interior(problem, x))
    ):
        return np.clip(on_edges[0], problem.lower, problem.upper), on_edges[1]
    step = target - x
    return target, float(step @ (gradient - information @ step / 2))


def _short_of_bounds(
    problem: Problem, point: Point, information: Floats, scale: Floats, target: Floats
) -> tuple[Floats, float] | None:
    """A first step in place of one to `target`, if that takes some coefficient most of the way to a bound.

    Far from the maximum, a step can push an asymptote or a dispersion to its bound for want of a better
    slope. The likelihood is like a logarithm there, so each step back only doubles the distance.
    """
    bounds = np.array([problem.lower, problem.upper])
    lower, upper = np.where(problem.is_theta, bounds, point.x + _FIRST_SHARE * (bounds - point.x))
    if not ((target < lower) | (target > upper)).any():
        return None
    shorter = propose(replace(problem, lower=lower, upper=upper), point, information, 1.0, scale)
    return shorter if shorter[1] > 1 else None


def _within_bounds(
    problem: Problem, x: Floats, scale: Floats, radius: float, slope: Floats, information: Floats
) -> Floats:
    lower, upper = problem.lower, problem.upper
    free = np.where(slope > 0, x < upper, x > lower).nonzero()[0]
    target = x.copy()
    while True:
        if len(free) == len(x):
            target += solve_within(information, slope, scale, radius)
        else:
            block = information.take(free, 0).take(free, 1)
            target[free] = x[free] + solve_within(block, slope[free], scale[free], radius)
        crossed = ((target < lower) | (target > upper)).nonzero()[0]
        if not len(crossed):
            return target
        inside = np.minimum(np.maximum(target, lower), upper)
        first = crossed[np.argmin((inside - x)[crossed] / (target - x)[crossed])]
        target[first], free = inside[first], free[free != first]
        slope = slope - information[first] * (inside[first] - x[first])


def learn(correction: Floats, old: Point, new: Point) -> Floats:
    """Update the correction so that it explains the change in the gradient (Dennis, Gay and Welsch 1981)."""
    step = new.x - old.x
    expected, added = (old.information + new.information) @ step / 2, correction @ step
    missing, explained, curvature = old.gradient - new.gradient - expected, step @ added, step @ expected
    if not curvature > 0 or abs(step @ missing) > 2 * curvature:
        return correction * 0
    shrink = min(1.0, abs(float(step @ missing / explained))) if explained else 1.0
    missing, direction = missing - shrink * added, expected / curvature
    update = (missing - (step @ missing / 2) * direction)[:, None] * direction
    return shrink * correction + update + update.T


def nudge(objective: Objective, point: Point, j: int, size: float, lean: bool = False) -> tuple[Point, float]:
    """The objective about `size` standard errors away along one coordinate, and that distance."""
    problem, x = objective.problem, point.x.copy()
    step = size / math.sqrt(abs(point.information[j, j]) + strides(objective, x)[j] ** -2)
    x[j] += step if problem.lower[j] < x[j] + step < problem.upper[j] else -step
    moved = objective(x, point, lean)
    if moved.value == -np.inf and problem.lower[j] < (back := 2 * point.x[j] - x[j]) < problem.upper[j]:
        x = np.where(np.arange(len(x)) == j, back, x)
        moved = objective(x, point, lean)
    return moved, x[j] - point.x[j]


def observe(objective: Objective, point: Point, free: Flags, size: float) -> tuple[Floats, dict[int, Floats]]:
    """The observed information, by differences of the exact gradient wherever the point's own is inexact."""
    problem, information = objective.problem, point.information.copy()
    inexact = (free & ~objective.exact).nonzero()[0]
    if hasattr(objective, "missing_information") and (is_mean := problem.is_mean[inexact]).any():
        missing = objective.missing_information(point)
        if missing is not None:
            information[: len(missing), : len(missing)] += missing
            inexact = inexact[~is_mean]
    size, changes = math.copysign(max(abs(size), point.least_step), size), {}
    for j in inexact.tolist():
        moved, step = nudge(objective, point, j, size, lean=bool(problem.is_mean[j]))
        if moved.value == -np.inf and problem.edges:  # wedged between two edges
            continue
        information[j] = (point.gradient - moved.gradient) / step
        if not problem.is_mean[j]:
            changes[j] = (moved.information - point.information) / step
        del moved  # a large problem's point is worth freeing before the next is made
    block = information[inexact[:, None], inexact]
    information[:, inexact] = information[inexact].T
    information[inexact[:, None], inexact] = (block + block.T) / 2
    return information, changes


class Climb(NamedTuple):
    """Where steps stopped, with the `target` of the next one and the `gain` expected there."""

    point: Point
    correction: Floats
    target: Floats
    gain: float
    steps: int
    radius: float


def climb(
    objective: Objective,
    point: Point,
    correction: Floats,
    maxiter: int,
    tolerance: float = TOLERANCE,
    report: Callable[[Point], None] | None = None,
    until: Callable[[Floats], bool] | None = None,
    held: Flags | None = None,
    wary: bool = False,
) -> Climb:
    """Step until little is left to gain, nothing helps, or the next trial point satisfies `until`.

    No step is proposed in the coordinates that are `held`. If `wary`, a long first step stays short of the
    bounds. That saves steps, but searches for other maxima are better without it: those often lie on a bound.
    """
    problem, learns, radius, steps = objective.problem, not objective.exact.all(), 1.0, 0
    while True:
        if held is not None:
            lower, upper = np.where(held, point.x, [problem.lower, problem.upper])
            problem = replace(problem, lower=lower, upper=upper)
        information, scale = point.information + correction, strides(objective, point.x)
        target, gain = propose(problem, point, information, radius, scale)
        if wary and not steps and gain > _FAR_GAIN:
            target, gain = _short_of_bounds(problem, point, information, scale, target) or (target, gain)
        if until and until(target):
            return Climb(point, correction, target, gain, steps, radius)
        if not gain > tolerance or steps >= maxiter:
            if radius < 1:
                target, gain = propose(problem, point, information, 1.0, scale)
            return Climb(point, correction, target, gain, steps, radius)
        trial, steps = stepper(objective)(target, point), steps + 1
        step = (target - point.x) / scale
        length, rise = math.sqrt(step @ step), trial.value - point.value
        if rise < 0.1 * gain:
            radius = min(length, radius) / 3  # a step that is bent onto an edge can exceed the radius
        elif rise > 0.6 * gain:
            radius = max(radius, 2 * length)
        if rise > -1e-13 * abs(point.value):
            if learns:
                correction = learn(correction, point, trial) if length < 0.5 else correction * 0
            point = trial
            if report:
                report(point)
        else:
            correction = correction / 2


def maximise(
    objective: Objective,
    start: Floats,
    near: Point | None = None,
    *,
    maxiter: int = MAXITER,
    report: Callable[[Point], None] | None = None,
) -> Optimum:
    """Climb from `start`, and verify the end with the observed information."""
    problem = objective.problem
    point = stepper(objective)(np.minimum(np.maximum(start, problem.lower), problem.upper), near)
    correction, steps, before = np.zeros((len(start), len(start))), 0, -np.inf
    free, blocked = interior(problem, point.x), 0
    while point.value > -np.inf:
        allowed = min(maxiter - steps, ROUND_STEPS)
        point, _, target, gain, taken, radius = climb(objective, point, correction, allowed, report=report)
        steps += max(taken, 1)
        # The last small step also polishes the modes, which differences of the gradient need.
        point = _step_unless_worse(objective, point, target if gain < _ACCEPTABLE else point.x)
        point, free = _settle(objective, point)
        information, changes = observe(objective, point, free, objective.resolution)
        if not np.isfinite(information).all():
            break
        correction = information - point.information
        target, gain = propose(problem, point, information, 1.0, strides(objective, point.x))
        stalled, before = point.value - before < TOLERANCE, point.value
        if (gain < TOLERANCE or stalled) and (higher := _escape(objective, point, information, free)):
            point, correction, gain = higher, correction * 0, np.inf
        elif gain < TOLERANCE or stalled:
            if 1e-13 < gain < TOLERANCE and (interior(problem, target) >= free).all():
                point = _step_unless_worse(objective, point, np.where(free, target, point.x))
            return Optimum(
                point, gain < _ACCEPTABLE, steps, gain, free, point.information + correction, changes
            )
        blocked = (blocked + 1) * (radius < _BLOCKED and gain > _ACCEPTABLE)
        if steps >= maxiter or blocked == 2:
            return Optimum(point, gain < _ACCEPTABLE, steps, gain, free, information, changes)
    return Optimum(point, False, steps, np.inf, free, point.information, {})


def examine(objective: Objective, x: Floats, near: Point | None, converged: bool, iterations: int) -> Optimum:
    """The optimum that an earlier search reported at `x`, which may have been rounded off its bounds."""
    problem = objective.problem
    for bound in (problem.lower, problem.upper):
        x = np.where(np.abs(x - bound) < 1e-11, bound, x)
    point = objective(np.clip(x, problem.lower, problem.upper), near)
    if point.value == -np.inf:
        return Optimum(point, False, iterations, np.inf, interior(problem, x), point.information, {})
    point, free = _settle(objective, objective(point.x, point))
    information, changes = observe(objective, point, free, objective.resolution)
    if not np.isfinite(information).all():
        information, changes = point.information, {}
    gain = propose(problem, point, information, 1.0)[1]
    return Optimum(point, converged, iterations, gain, free, information, changes)


def _step_unless_worse(objective: Objective, point: Point, target: Floats) -> Point:
    trial = stepper(objective)(target, point)
    return trial if trial.value > point.value - 1e-6 - 1e-13 * abs(point.value) else point


def _settle(objective: Objective, point: Point) -> tuple[Point, Flags]:
    """Set vanished columns of Lambda to exactly zero, and say which coordinates are free."""
    problem, count = objective.problem, objective.problem.n_fixed
    vanished = problem.is_theta.copy()
    vanished[count:] = problem.covariance.vanished(point.x[count:], point.information.diagonal()[count:])
    if point.x[vanished].any():
        point = _step_unless_worse(objective, point, np.where(vanished, 0.0, point.x))
    return point, interior(problem, point.x) & ~vanished


def _escape(objective: Objective, point: Point, information: Floats, free: Flags) -> Point | None:
    """A higher point along a direction of upward curvature, if this is a saddle.

    A column of Lambda that is zero is always stationary, so there the curvature is taken from its own probe.
    """
    problem, directions = objective.problem, []
    block = information[free][:, free]
    if len(block) and lapack.dpotrf(block)[1] != 0:
        directions.append(np.zeros(len(free)))
        directions[0][free] = np.linalg.eigh(block)[1][:, 0]
    if (vanished := interior(problem, point.x) & ~free).any():
        curvatures = observe(objective, point, vanished, objective.resolution)[0][vanished][:, vanished]
        if np.isfinite(curvatures).all() and lapack.dpotrf(curvatures)[1] != 0:
            directions.append(np.zeros(len(free)))
            directions[-1][vanished] = np.linalg.eigh(curvatures)[1][:, 0]
    for direction in directions:
        for length in (1.0, -1.0, 0.2, -0.2, 0.02, -0.02):
            trial = objective(np.clip(point.x + length * direction, problem.lower, problem.upper), point)
            if trial.value > point.value + TOLERANCE:
                return trial
    return _revive(objective, point)


def _revive(objective: Objective, point: Point) -> Point | None:
    """A higher point, if a series or a field has no variance, but would under another correlation.

    At zero the correlation has no effect, so no step moves it.
    """
    problem = objective.problem
    for t, structure in enumerate(problem.covariance.structures):
        j = problem.n_fixed + problem.covariance.span(t).start
        if not structure.n_between or point.x[j] > 0 or (problem.lower == problem.upper)[j : j + 2].any():
            continue
        starts = (np.where(np.arange(len(point.x)) == j + 1, each, point.x) for each in _CORRELATIONS)
        if rising := [each for x in starts if (each := objective(x, point)).gradient[j] > 0]:
            best = max(rising, key=lambda each: each.gradient[j] ** 2 / abs(each.information[j, j]))
            end = climb(objective, best, np.zeros_like(best.information), ROUND_STEPS).point
            if end.value > point.value + SAME_HEIGHT:
                return end
    return None
