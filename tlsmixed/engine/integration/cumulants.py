"""An estimate of the error of expectation propagation, from how far its sites are from normal.

With k3 and k4 the standardised cumulants of each site, and rho the correlation of two sites, the log
likelihood lacks the sum over pairs of ``k3 k3' rho^3 / 6 + k4 k4' rho^4 / 24``, and higher terms
(Opper, Paquet and Winther 2013).
"""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.integration.propagation import FixedPoint
from tlsmixed.engine.integration.tilted import Tilted
from tlsmixed.engine.joint_density import Joint
from tlsmixed.numerics import stacks
from tlsmixed.numerics.ordering import group_order

_MOST_PAIRS = 2e7
_BATCH = 1e6  # pairs
#: The latents, and the solves for them, from which a bound is taken, and its margin in standard errors.
_FEW_LATENTS, _FEW_SOLVES, _MARGIN = 200, 5, 6.0


def missing_likelihood(joint: Joint, beta: Floats, state: FixedPoint, negligible: float = 0.0) -> float:
    """With very many sites, the pairs of an evenly spaced sample stand for all.

    So do those of a few sites, if they show with room to spare that the result is `negligible`.
    """
    structure, cavities, values = joint.structure, state.cavities, state.modes.values
    tilted, firsts = Tilted(joint, beta, state.nodes), joint.shard.sites[0]
    if not tilted.moments(cavities):
        return np.nan
    variances, third, fourth = tilted.cumulants()
    count, size = cavities.mean.shape

    # Each standardised latent of a site's integral is a combination of the effects.
    from scipy.sparse import csr_array

    whitening = stacks.solve(cavities.root, np.broadcast_to(np.eye(size), cavities.root.shape))
    predictors, groupings, starts = structure.effects.T
    weights = whitening[:, :, np.searchsorted(joint.random, predictors)] * structure.z.T[firsts, None]
    weights /= np.sqrt(variances).reshape(count, size, 1)
    effects = np.repeat(starts + structure.cells[groupings].T[firsts], size, axis=0)
    edges = np.arange(count * size + 1) * len(starts)
    combinations = csr_array((weights.ravel(), effects.ravel(), edges), (count * size, structure.n_effects))

    # Clusters are independent, so one solve serves the k-th latent of them all.
    clusters = joint.shard.row_clusters[firsts].repeat(size)
    order, starts = group_order(clusters, joint.shard.n_clusters)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - starts[clusters[order]]
    every, pairs = np.arange(ranks.max() + 1), (ranks.max() + 1) * len(ranks)
    probes = csr_array((np.ones(len(ranks)), (ranks, np.arange(len(ranks))))) @ combinations

    def terms_of(batch: Integers) -> Floats:
        latents = cavities.factor.solve(structure.to_latents(values, probes[batch].toarray()))
        rho = combinations @ structure.to_effects(values, latents).T
        rho[ranks[:, None] // size == batch // size] = 0
        cubes, partners = rho * rho * rho, order.take(starts[:-1, None] + batch, mode="clip")
        of_third, of_fourth = (
            (csr_array((cumulant[order], order, starts)) @ powers * cumulant[partners]).sum(axis=0) / factor
            for cumulant, powers, factor in ((third, cubes, 2 * 6), (fourth, cubes * rho, 2 * 24))
        )
        return of_third + of_fourth

    def estimates(sample: Integers) -> Floats:
        """The total, were each of these ranks like all."""
        batches = min(int(np.ceil(len(sample) * len(ranks) / _BATCH)), len(sample))
        return len(every) * np.concatenate([terms_of(batch) for batch in np.array_split(sample, batches)])

    gap = int(np.ceil(pairs / _MOST_PAIRS)) * size + 1 if pairs > _MOST_PAIRS else 1
    wide = len(every) // max(_FEW_SOLVES, _FEW_LATENTS * len(every) // len(ranks)) // size * size + 1
    if negligible and wide > 3 * gap:
        few = estimates(every[wide // 2 :: wide])
        if abs(few.mean()) + _MARGIN * few.std(ddof=1) / np.sqrt(len(few)) < negligible:
            return float(few.mean())
    return float(estimates(every[::gap]).mean())
