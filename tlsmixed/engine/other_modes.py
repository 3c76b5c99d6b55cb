"""A group's other modes.

A curve can fit one group in several ways: a stunted animal has a low asymptote, or grows late and slowly.
A search for the modes stays with the way that it met first, and the likelihood built on that can be far too
low. So the modes are sought again from zero and from both ends of each effect's range, and each cluster takes
the one that carries the most probability.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.modes import KnownModes, Modes, ModeSearch
from tlsmixed.engine.problem import Point
from tlsmixed.engine.shards import Shard

#: How far out, in prior SDs, the other searches start.
_REACH = 2.0
#: The gain in a cluster's log probability that shows a mode to be another one.
_HEAVIER = 0.01


def heavier_modes(joints: Sequence[Joint], found: Sequence[Modes], point: Point) -> Point | None:
    """A warm start at the same parameters, if some cluster has a mode with more probability than its own."""
    problem, starts, is_better = joints[0].problem, [], False
    beta, values = point.x[: problem.n_fixed], problem.covariance.values(point.x[problem.n_fixed :])
    for joint, modes in zip(joints, found, strict=True):
        shard, u = joint.shard, modes.u.copy()
        search = partial(joint.find_modes, joint.predictors(beta), values)
        if own := search(modes.u.copy()):
            best = _log_masses(shard, own)
            for other in filter(None, map(search, _starts(shard))):
                heavier = (masses := _log_masses(shard, other)) > best + _HEAVIER
                u = np.where(heavier[shard.latent_clusters], other.u, u)
                best, is_better = np.where(heavier, masses, best), is_better or bool(heavier.any())
        starts.append(KnownModes(u))
    return Point.rejected(point.x)._replace(modes=starts) if is_better else None


def _starts(shard: Shard) -> Iterator[Floats]:
    yield np.zeros((1, shard.structure.n_latent))
    for _, strip in shard.structure.latents:
        for side in (-1, 1):
            u = np.zeros((1, shard.structure.n_latent))
            u[0, strip] = side * _REACH
            yield u


def _log_masses(shard: Shard, search: ModeSearch) -> Floats:
    """Laplace's approximation for each cluster. A mode gets no credit for being flatter than the prior."""
    logs = np.log(np.maximum(search.factor.pivots(), 1))
    return search.heights - np.bincount(shard.latent_clusters[: len(logs)], logs, shard.n_clusters) / 2
