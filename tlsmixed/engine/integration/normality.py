"""A quick estimate of the error of Laplace's approximation, from how far each level is from normal.

With k3 and k4 the third and fourth derivatives of a level's log density, in units of its conditional SD, the
approximation misses about ``k4 / 8 + 5 k3^2 / 24`` of the log likelihood (Shun and McCullagh 1995). Both are
read off the rows' curvature on either side of the mode.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.modes import Modes
from tlsmixed.numerics import stacks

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
        (value, slope, second), (value_behind, slope_behind, second_behind) = (
            _derivatives_at(joint, eta, direction, side) for side in (_REACH, -_REACH)
        )
        third = (second - second_behind) / (2 * _REACH)
        fourth = (second + second_behind - (slope - slope_behind) / _REACH) * 1.5 / _REACH**2
        # A step between two plateaus shows in no derivative, but the values then imply another third one.
        unseen = third + 1.5 * (value - value_behind - _REACH * (slope + slope_behind)) / _REACH**3
        for e, (predictor, grouping, _) in enumerate(structure.effects.tolist()):
            if predictor == k:
                sign, codes = np.sign(structure.z[e]), structure.cells[grouping]
                k3, k4 = np.bincount(codes, third * sign), np.bincount(codes, fourth * sign * sign)
                errors[structure.effect_strips[e]][: len(k3)] = (  # the last levels may have no rows
                    np.abs(k4) / 8 + 5 * k3**2 / 24 + np.bincount(codes, (unseen * sign) ** 2)
                )
    return errors


def _derivatives_at(joint: Joint, eta: Floats, direction: Floats, distance: float) -> tuple[Floats, ...]:
    """Each row's log density and two derivatives, some way along a direction of its random predictors."""
    moved, random = eta.copy(), list(enumerate(joint.random.tolist()))
    for a, k in random:
        moved[k] += distance * direction[a]
    rows, pair_rows = joint.rows(moved), joint.problem.pair_rows
    slope = sum(direction[a] * rows[1 + k] for a, k in random)
    second = sum(direction[a] * direction[b] * rows[pair_rows[k, m]] for a, k in random for b, m in random)
    return rows[0], np.asarray(slope), np.asarray(second)
