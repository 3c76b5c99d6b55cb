"""What each of many independent clusters adds to the gradient and the information, in one pass over them all.

Under Gauss-Hermite rules both are sums over rows and levels, which are here kept apart by cluster.
"""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.integration.hermite import Hermite, Slopes
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.marginal import Marginal


def cluster_shares(marginal: Marginal, x: Floats, clusters: Integers) -> tuple[Floats, ...] | None:
    """Each cluster's gradient, its rows' information in the coefficients, and what the effects absorb.

    It is None unless the levels are independent, and a Gauss-Hermite rule has a value at `x`.
    """
    problem, rule, count = marginal.problem, marginal.rule, int(clusters.max()) + 1
    if not isinstance(rule, Hermite) or problem.has_known_covariance or marginal.noise:
        return None
    covariance, (beta, theta) = problem.covariance, np.split(x, [problem.n_fixed])
    values, homes = covariance.values(theta), [np.zeros(size, np.intp) for size in problem.levels]
    for own, codes in zip(homes, problem.codes, strict=True):
        own[codes] = clusters
    gradients, information = np.zeros((len(beta) + len(values), count)), np.zeros((2, count, len(x), len(x)))
    for joint in marginal.joints:
        structure = joint.structure
        if not (slopes := rule.slopes(joint, beta, values, np.zeros((1, structure.n_latent)))):
            return None
        of_levels = [own[levels] for own, levels in zip(homes, joint.shard.levels, strict=True)]
        of_rows, of_effects = of_levels[0][structure.cells[0]], np.empty(structure.n_effects, np.intp)
        for strip, grouping in zip(structure.effect_strips, structure.effects[:, 1], strict=True):
            of_effects[strip] = of_levels[grouping]
        gradients[len(beta) :] += _in_values(joint, slopes, values, of_effects, count)
        design, rows = np.asarray(joint.shard.design), slopes.search.rows
        loads, moves, _ = slopes.modes(joint, values, joint.cross(rows)).response()
        for a, owner in enumerate(problem.owners):
            gradients[a] += np.bincount(of_rows, design[a] * slopes.row_scores[owner], count)
            for b, second in enumerate(problem.pair_rows[owner, problem.owners[: a + 1]]):
                information[0, :, a, b] -= np.bincount(of_rows, design[a] * design[b] * rows[second], count)
                information[1, :, a, b] += np.bincount(of_effects, loads[a] * moves[b], count)
    gradients[len(beta) :] *= covariance.slopes(values)[:, None]
    return covariance.rows_in_theta(theta, gradients).T, *(information + np.tril(information, -1).mT)


def _in_values(joint: Joint, slopes: Slopes, values: Floats, of_effects: Integers, count: int) -> Floats:
    """Each cluster's gradient in the entries of Lambda, as `Hermite.share` sums it over them all."""
    structure, search, average = joint.structure, slopes.search, slopes.average
    sums = np.zeros((len(values), count))
    for j, (b, u, size) in enumerate(structure.strips.tolist()):
        effects, latents = slice(b, b + size), slice(u, u + size)
        score = search.score[0, effects]
        own = score * search.u[0, latents] if average.by_level is None else average.by_level[j]
        own = own + slopes.in_effects[0, effects] * slopes.u[0, latents] + score * slopes.adjoint[0, latents]
        sums[j] = np.bincount(of_effects[effects], own, count)
    for i, j, in_a, in_h, size, times, _ in structure.products.tolist():
        cells = slice(in_a, in_a + size)
        products = search.curvature[cells] * average.inverse[in_h : in_h + size]
        half = np.bincount(of_effects[structure.a_positions[0][cells]], products, count) * times / 2
        sums[i] -= values[j] * half
        sums[j] -= values[i] * half
    return sums
