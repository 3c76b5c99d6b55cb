"""What the log determinant of Laplace's approximation adds to the observed information in the coefficients.

Differences of the gradient find it at the price of one evaluation for each coefficient. Here it takes one
call of the kernel for each predictor. With J the derivative of the rows' predictors, whose modes follow the
coefficients, the Hessian of ``-log det H / 2`` has two parts. One is ``J' M J``, where M is the change in
each row's own share of the gradient. The other comes from the change in the inverse of H.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.modes import Modes, effect_covariances
from tlsmixed.numerics.sparse_columns import SparseColumns

_NUDGE = 1e-6  # of a predictor in its plausible steps, and of H


def determinant_curvature(joint: Joint, beta: Floats, modes: Modes) -> Floats:
    """Minus that Hessian, for one shard."""
    structure, values, count = joint.structure, modes.values, len(beta)
    eta = joint.shifted(joint.predictors(beta), values, modes.u)
    rows, moves = joint.rows(eta), modes.moves()[:count]
    curvature = structure.curvature(rows)
    spread = _spread(modes, curvature)

    bends = _row_bends(joint, modes, eta, rows, spread)
    through_modes = joint.cross(bends) - structure.times_curvature(structure.curvature(bends), moves) / 2
    half = through_modes @ moves.T
    information = joint.in_coefficients(bends[1:], bends, False)[1][:count, :count] - half - half.T

    changes = _curvature_changes(joint, rows, moves)
    if count <= len(curvature):
        return information + _spread_changes(modes, curvature, spread, changes) @ changes.T / 2
    between = _spread_changes(modes, curvature, spread, np.eye(len(curvature)))
    return information + changes @ between @ changes.T / 2


def _spread(modes: Modes, curvature: Floats) -> Floats:
    """The effects' covariance at the entries of A, were that this `curvature`."""
    structure, values = modes.structure, modes.values
    return effect_covariances(structure, values, structure.factor(values, curvature).inverse())


def _row_bends(joint: Joint, modes: Modes, eta: Floats, rows: Floats, spread: Floats) -> Floats:
    """M, in the place of the second derivatives among a kernel's output."""
    problem, structure, values = joint.problem, joint.structure, modes.values
    tables = structure.couplings, structure.cells, structure.z, spread
    tilt = joint.score(row_loops.determinant_gradient(*tables, rows, len(eta)))
    adjoint = structure.to_effects(values, modes.factor.solve(structure.to_latents(values, tilt)))
    shift, bends = structure.add_effects(np.zeros(eta.shape), adjoint), np.zeros(rows.shape)
    units = np.abs(joint.predictors(np.ones(problem.n_fixed))).mean(axis=1)
    estimated = problem.is_mean & (problem.lower < problem.upper)
    for k in sorted({*problem.owners[estimated[: problem.n_fixed]].tolist(), *problem.density.random}):
        moved, step = eta.copy(), _NUDGE * (units[k] or 1.0)
        moved[k] += step
        change = (joint.rows(moved) - rows) / step
        slopes = row_loops.determinant_gradient(*tables, change, len(eta))
        row_loops.add_hessian_products(slopes, problem.pair_rows, joint.random, shift, change)
        bends[problem.pair_rows[k]] = slopes
    return bends


def _curvature_changes(joint: Joint, rows: Floats, moves: Floats) -> Floats:
    """The derivative of the entries of A in each coefficient, given the `moves` of the effects."""
    from scipy.sparse import csr_array

    structure, design, owners = joint.structure, joint.shard.design, joint.problem.owners
    changes, every = np.zeros((len(moves), len(structure.a_positions[0]))), np.arange(rows.shape[1])
    for e, f, cells, start, _, third in structure.couplings.tolist():
        weights = -structure.z[e] * structure.z[f] * rows[third : third + joint.problem.n_predictors]
        codes = structure.cells[cells]
        own = changes[:, start : start + (size := int(codes.max()) + 1)]
        if isinstance(design, SparseColumns):
            own += design.sums(owners, weights, codes, size)
        else:
            own += (design * weights[owners]) @ csr_array((np.ones(len(every)), (every, codes)))
        for z, (owner, levels, first) in zip(structure.z, structure.effects.tolist(), strict=True):
            places = first + structure.cells[levels], codes
            own += moves @ csr_array((z * weights[owner], places), (structure.n_effects, size))
    return changes


def _spread_changes(modes: Modes, curvature: Floats, spread: Floats, directions: Floats) -> Floats:
    """The derivative of `_spread` along each direction."""
    sizes = np.abs(directions).max(axis=1) * np.abs(modes.values).max() ** 2
    steps = _NUDGE / np.where(sizes > 0, sizes, 1.0)
    nudged = [_spread(modes, curvature + each) for each in directions * steps[:, None]]
    return (np.array(nudged) - spread) / steps[:, None]
