"""Points spread along the weak directions of a likelihood, from which a profile can reach other ridges.

Few rows often allow curves of several shapes, such as a gentle fall and a cliff at an assayed temperature.
Each shape is a ridge, which need not have a maximum of its own, and slices keep to the ridge that they start
on. So each weakly determined coefficient is walked across its plausible values, with the others at their
best. These *outposts* belong to no one target, so they are found once for a maximum.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import climb, interior, invert_among
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.fit import Fit

#: Where a walk halts, in plausible steps to either side of a coefficient's usual value.
_HALTS = np.array([0.5, 1, 1.5, 2.2, 3, 4.5, 7, 10])
_NEAREST_HALT = 0.2  # from the estimate
_WEAK = 0.1  # the standard error, in plausible steps, from which a coefficient is walked
_DEPTH = 8.0  # the fall in log likelihood at which a walk ends
_STEPS, _ROUGH = 12, 0.01  # the most steps at a halt, and the gain that they may leave
# Curvatures that keep an outpost's covariance plausible: in any direction, and along its walk.
_LEAST_CURVATURE, _BETWEEN_HALTS = 1.0, 16.0

_known: WeakKeyDictionary[Objective, dict[tuple[bytes, int], list["Outpost"]]] = WeakKeyDictionary()


class Outpost(NamedTuple):
    """The best `point` at one value of a coefficient, and a plausible `covariance` around it."""

    point: Point
    covariance: Floats


def outposts(fit: Fit, j: int, usual: Floats) -> list[Outpost]:
    """Those along the coordinate j, in its order. The halts lie around the `usual` coordinates."""
    if fit.optimum.free[j] and fit.covariance[j, j] < _WEAK**2:
        return []
    known, key = _known.setdefault(fit.objective, {}), (fit.x.tobytes(), j)
    if key not in known:
        halts = usual[j] + np.r_[-_HALTS, 0, _HALTS]
        halts = np.unique(halts.clip(fit.problem.lower[j], fit.problem.upper[j]))
        below, above = (halts[side * (halts - fit.x[j]) > _NEAREST_HALT][::side] for side in (-1, 1))
        known[key] = _walk(fit, j, below)[::-1] + _walk(fit, j, above)
    return known[key]


def _walk(fit: Fit, j: int, halts: Floats) -> list[Outpost]:
    """Each halt starts beside the last, or on the line through the last two if that is higher.

    A halt above both its neighbours is near another maximum, and moves there.
    """
    objective, problem, held = fit.objective, fit.problem, np.arange(len(fit.x)) == j
    last, course, found = fit.optimum.point, 1.0 * held, list[Point]()
    for halt in halts:
        moves = [(halt - last.x[j]) * each for each in ([held, course] if found else [held])]
        starts = (objective(np.clip(last.x + move, problem.lower, problem.upper), last) for move in moves)
        if (point := max(starts, key=lambda each: each.value)).value > -np.inf:
            point = climb(objective, point, 0 * point.information, _STEPS, _ROUGH, held=held).point
        if not point.value > fit.llf - _DEPTH:
            break
        found.append(point)
        last, course = point, (point.x - last.x) / (halt - last.x[j])
    heights = [fit.llf, *(each.value for each in found), -np.inf]
    for k, point in enumerate(found):
        if point.value > max(heights[k] + _ROUGH, heights[k + 2]):
            found[k] = climb(objective, point, 0 * point.information, _STEPS, _ROUGH).point

    def covariance(point: Point) -> Floats:
        free = interior(problem, point.x) & problem.is_mean
        information = point.information + np.diag(held * _BETWEEN_HALTS)
        return invert_among(information, free, fit.scale, _LEAST_CURVATURE)[0]

    return [Outpost(point, covariance(point)) for point in found]
