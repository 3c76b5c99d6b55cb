"""A quick estimate of the error of Laplace's approximation, from how far each level is from normal.

With k3 and k4 the third and fourth derivatives of a level's log density, in units of its conditional SD, the
approximation misses about ``k4 / 8 + 5 k3^2 / 24`` of the log likelihood (Shun and McCullagh 1995). Both are
read off the rows' curvature on either side of the mode.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine import stacks
from tlsmixed.engine.joint import Joint
from tlsmixed.engine.modes import Modes

_REACH = 2.5  # conditional SDs


def level_errors(joint: Joint, beta: Floats, modes: Modes, widest: Floats) -> Floats:
    """The size of the error for each effect, were Lambda as large as `widest`."""
    structure, random = joint.structure, joint.random
    covariances = joint.row_covariances(widest, structure.factor(widest, modes.curvature).inverse())
    if len(random) == 1:
        roots = np.sqrt(covariances)
    else:
        roots = np.nan_to_num(stacks.cholesky(covariances.T * (1 + 1e-9 * np.eye(len(random))))).T
    eta, errors = joint.shifted(joint.predictors(beta), modes.values, modes.u), np.zeros(structure.n_effects)
    for k, direction in zip(random.tolist(), roots, strict=True):
        (slope, bend), (slope_behind, bend_behind) = (
            _along(joint, eta, direction, side) for side in (_REACH, -_REACH)
        )
        third = (bend - bend_behind) / (2 * _REACH)
        fourth = (bend + bend_behind - (slope - slope_behind) / _REACH) * 1.5 / _REACH**2
        for e, (predictor, grouping, _) in enumerate(structure.effects.tolist()):
            if predictor == k:
                sign, codes = np.sign(structure.z[e]), structure.cells[grouping]
                k3, k4 = np.bincount(codes, third * sign), np.bincount(codes, fourth * sign * sign)
                errors[structure.effect_strips[e]] = np.abs(k4) / 8 + 5 * k3**2 / 24
    return errors


def _along(joint: Joint, eta: Floats, direction: Floats, distance: float) -> tuple[Floats, Floats]:
    """Each row's first two derivatives along a direction of its random predictors, some way along it."""
    moved, random = eta.copy(), list(enumerate(joint.random.tolist()))
    for a, k in random:
        moved[k] += distance * direction[a]
    rows, pair_rows = joint.rows(moved), joint.problem.pair_rows
    slope = sum(direction[a] * rows[1 + k] for a, k in random)
    bend = sum(direction[a] * direction[b] * rows[pair_rows[k, m]] for a, k in random for b, m in random)
    return np.asarray(slope), np.asarray(bend)
