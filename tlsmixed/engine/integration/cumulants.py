"""An estimate of the error of expectation propagation, from how far its sites are from normal.

With k3 and k4 the standardised cumulants of each site, and rho the correlation of two sites, the log
likelihood lacks the sum over pairs of ``k3 k3' rho^3 / 6 + k4 k4' rho^4 / 24``, and higher terms
(Opper, Paquet and Winther 2013).
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.integration.propagation import FixedPoint
from tlsmixed.engine.integration.sites import Sites
from tlsmixed.engine.joint_density import Joint
from tlsmixed.numerics import stacks
from tlsmixed.numerics.ordering import group_order

_MOST_PAIRS = 2e7
_BATCH = 1e6  # pairs


def missing_likelihood(joint: Joint, beta: Floats, state: FixedPoint) -> float:
    """With very many sites, the pairs of an evenly spaced sample stand for all."""
    structure, cavities, values = joint.structure, state.cavities, state.modes.values
    sites = Sites(joint, beta, values)
    variances, third, fourth = sites.integrate(cavities, state.placed, False).cumulants()
    count, size = cavities.mean.shape

    # Each standardised latent of a site's integral is a combination of the effects.
    from scipy.sparse import csr_array

    whitening = stacks.solve(cavities.root, np.broadcast_to(np.eye(size), cavities.root.shape))
    predictors, groupings, starts = structure.effects.T
    weights = whitening[:, :, np.searchsorted(joint.random, predictors)] * structure.z.T[sites.firsts, None]
    weights /= np.sqrt(variances).reshape(count, size, 1)
    effects = np.repeat(starts + structure.cells[groupings].T[sites.firsts], size, axis=0)
    edges = np.arange(count * size + 1) * len(starts)
    combinations = csr_array((weights.ravel(), effects.ravel(), edges), (count * size, structure.n_effects))

    # Clusters are independent, so one solve serves the k-th latent of them all.
    clusters = joint.shard.row_clusters[sites.firsts].repeat(size)
    order, starts = group_order(clusters, joint.shard.n_clusters)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - starts[clusters[order]]
    total, every, pairs = 0.0, np.arange(ranks.max() + 1), (ranks.max() + 1) * len(ranks)
    sample = every[:: int(np.ceil(pairs / _MOST_PAIRS)) * size + 1] if pairs > _MOST_PAIRS else every
    probes = csr_array((np.ones(len(ranks)), (ranks, np.arange(len(ranks))))) @ combinations
    for batch in np.array_split(sample, min(int(np.ceil(len(sample) * len(ranks) / _BATCH)), len(sample))):
        latents = cavities.factor.solve(structure.to_latents(values, probes[batch].toarray()))
        rho = combinations @ structure.to_effects(values, latents).T
        rho[ranks[:, None] // size == batch // size] = 0
        cubes, partners = rho * rho * rho, order.take(starts[:-1, None] + batch, mode="clip")
        for cumulant, powers, factor in ((third, cubes, 6), (fourth, cubes * rho, 24)):
            by_cluster = csr_array((cumulant[order], order, starts)) @ powers
            total += np.vdot(by_cluster, cumulant[partners]) / factor
    return total / 2 * len(every) / len(sample)
