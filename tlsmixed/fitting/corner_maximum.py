"""A maximum on a corner of the likelihood, as where the knot of a broken stick meets a row.

The gradient does not vanish there but changes sign, so Newton's steps stall. The point is a maximum if one
coordinate's gradient jumps from positive to negative, and the others have nothing left to gain.
"""

import numpy as np

from tlsmixed.arrays import Flags
from tlsmixed.engine.newton import TOLERANCE, Optimum, climb, maximise, observe, scales
from tlsmixed.engine.problem import Objective, Point

#: How far to each side the gradient is read, in large steps.
_BESIDE = 1e-5
#: How many times its smooth change a gradient must fall by, to have jumped.
_JUMP = 20.0


def _on_corner(objective: Objective, point: Point, among: Flags) -> Flags:
    flags, steps = np.zeros(len(point.x), bool), np.diag(_BESIDE * scales(objective.problem, point.x))
    for j in np.flatnonzero(among & objective.problem.is_mean):
        below, above = (objective(point.x + side * steps[j], point).gradient[j] for side in (-1, 1))
        smooth = 2 * steps[j, j] * abs(point.information[j, j])
        flags[j] = below > 0 > above and below - above > _JUMP * smooth
    return flags


def settle_on_corner(objective: Objective, stalled: Optimum, maxiter: int) -> Optimum:
    """The maximum at which a search has stalled, if one coordinate's corner stopped it; or else `stalled`."""
    if np.count_nonzero(held := _on_corner(objective, stalled.point, stalled.free)) != 1:
        return stalled
    end = climb(objective, stalled.point, np.zeros_like(stalled.information), maxiter, held=held)
    if end.gain > TOLERANCE:
        return stalled
    if not _on_corner(objective, end.point, held).any():  # the others' move has freed it
        return maximise(objective, end.point.x, end.point, maxiter=maxiter)
    # No difference of the gradient may cross the corner, so its coordinate keeps the point's information.
    information, changes = observe(objective, end.point, stalled.free & ~held, objective.resolution)
    steps = stalled.iterations + end.steps
    return Optimum(end.point, True, steps, end.gain, stalled.free, information, changes)
