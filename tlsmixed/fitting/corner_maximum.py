"""A maximum on a corner of the likelihood, as where the knot of a broken stick meets a row.

The gradient does not vanish there but jumps, so Newton's steps stall. A corner can run in any direction, and
nothing declares its place, as `Limit` does for a cusp. So it is learnt from the last few trial points, which
lie on its *faces*. Each step follows the mixture of their gradients that promises least, which points along
the corner, and the search ends where that promises nothing. This is a bundle method.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import TOLERANCE, Optimum, interior, maximise, observe, propose, stepper, strides
from tlsmixed.engine.problem import Objective, Point

_MOST_FACES = 8
#: A face is wrong at a point by at least this share of their squared distance, in standard errors.
_STALE = 0.01
#: The factor by which steps shorten after a loss, and lengthen after a gain.
_SHORTER = 3.0
#: The jump of a gradient, per standard error, that puts its coordinate across a corner.
_JUMP = 1e-3
_ON_SIMPLEX, _RIDGE = 1e2, 1e-12


class _Mixture(NamedTuple):
    """Faces' `shares` and their `gradients` at a point, and how far their mixed height there is `wrong`."""

    shares: Floats
    gradients: Floats
    wrong: float


def _mixture(faces: list[Point], point: Point, root: Floats) -> _Mixture:
    """The shares that promise least. ``root @ root.T`` is the inverse of the information."""
    from scipy.optimize import nnls

    moves, own = np.array([point.x - each.x for each in faces]), np.array([each.gradient for each in faces])
    changes = np.array([each.information @ move for each, move in zip(faces, moves, strict=True)])
    heights = [each.value for each in faces] + ((own - changes / 2) * moves).sum(axis=1)
    wrong = np.maximum(np.abs(heights - point.value), _STALE * np.abs((changes * moves).sum(axis=1)))
    whitened = (own - changes) @ root
    # Least squares without negative shares, with a penalty that makes their sum 1.
    gram = whitened @ whitened.T
    penalty = _ON_SIMPLEX * (gram[-1, -1] + TOLERANCE)
    factor = linalg.cholesky(gram + penalty + _RIDGE * np.diag(gram.diagonal() + penalty))
    shares = nnls(factor, linalg.solve_triangular(factor, penalty - wrong, trans="T"))[0]
    shares /= shares.sum()
    return _Mixture(shares, own - changes, float(shares @ wrong))


def _inverse_root(objective: Objective, point: Point, information: Floats) -> Floats:
    """Among the free coordinates, with negative curvature counted as positive, as in a Newton step."""
    scale = strides(objective, point.x) * interior(objective.problem, point.x)
    curvatures, axes = np.linalg.eigh(information * scale * scale[:, None])
    return scale[:, None] * axes / np.sqrt(np.maximum(np.abs(curvatures), TOLERANCE))


def settle_on_corner(objective: Objective, stalled: Optimum, maxiter: int) -> Optimum:
    """The maximum on the corner at which a search has stalled; or else `stalled`."""
    problem, point, information, length = objective.problem, stalled.point, stalled.point.information, 1.0
    others: list[Point] = []
    for steps in range(stalled.iterations, stalled.iterations + maxiter):
        faces = [*others[-_MOST_FACES:], point]
        shares, gradients, wrong = _mixture(faces, point, _inverse_root(objective, point, information))
        if np.isnan(shares).any():  # rounding has swamped the faces' differences
            break
        information = np.tensordot(shares, [each.information for each in faces], 1)
        along = point._replace(gradient=shares @ gradients)
        target, gain = propose(problem, along, information, 1.0, strides(objective, point.x))
        if gain + wrong < TOLERANCE:
            jumps = np.ptp(gradients[shares > 0], axis=0) > _JUMP * np.sqrt(np.abs(information.diagonal()))
            if not jumps.any():
                return maximise(objective, point.x, point, maxiter=maxiter)
            # No difference of the gradient may cross the corner, so those coordinates keep their information.
            free = interior(problem, point.x) & (stalled.free | problem.is_mean)
            information, changes = observe(objective, point, free & ~jumps, objective.resolution)
            return Optimum(point, True, steps, gain, free, information, changes)
        trial = stepper(objective)(point.x + length * (target - point.x), point)
        if trial.value > point.value:
            point, trial, length = trial, point, min(length * _SHORTER, 1.0)
        else:
            length /= _SHORTER
        others += [trial] * bool(trial.value > -np.inf)
    return stalled
