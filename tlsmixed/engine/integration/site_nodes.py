"""The nodes at which sites are integrated, in blocks of sites that have equally many.

A node is a value of its site's random part s. So it does not move with the cavity, and neither does the
site's likelihood there.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.integration.nodes import Nodes, runs, starts_of
from tlsmixed.numerics import stacks

_BLOCK = 32_000  # pairs of a row and a node
_SIZES_AN_OCTAVE = 3


class SiteNodes(NamedTuple):
    """A block. Every array has the sites on its last axis.

    Attributes
    ----------
    s, log_width
        The nodes, as (size of s, nodes, sites), and the logs of their weights. Unused ones have -inf.
    allowed
        The error, in tolerances, beyond which a site needs new nodes.
    """

    sites: Integers
    s: Floats
    log_width: Floats
    allowed: Floats

    def part(self, kept: Flags) -> "SiteNodes":
        return SiteNodes(*(each.compress(kept, axis=-1) for each in self))


@functools.cache
def _hermite(count: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    return points[:, None], (np.log(weights) + points**2 / 2)[:, None]


def hermite_nodes(sites: Integers, mean: Floats, sd: Floats, count: int) -> SiteNodes:
    """Gauss-Hermite nodes in one dimension. `mean` and `sd` are those of the given sites."""
    points, logs = _hermite(count)
    return SiteNodes(sites, (mean + sd * points)[None], logs + np.log(sd), np.zeros(len(sites)))


def flattened(nodes: Nodes, centre: Floats, root: Floats) -> Iterator[SiteNodes]:
    """The innermost of nested nodes, which were placed in v for ``s = centre + root v``."""
    log_width = np.zeros(len(nodes[0].latent))
    for level in nodes:
        log_width = np.repeat(log_width[level.parent], level.sizes) + level.log_width
    site, sites = np.repeat(level.latent // len(nodes), level.sizes), nodes[0].latent // len(nodes)
    v = np.column_stack([np.repeat(level.above, level.sizes, axis=0), level.u])
    s = (centre[site] + stacks.times(root[site], v)).T
    counts = np.bincount(site, minlength=len(root))[sites]
    starts, log_det = starts_of(counts), np.log(root[sites].diagonal(axis1=1, axis2=2)).sum(axis=1)
    sizes = np.ceil(2 ** (np.ceil(_SIZES_AN_OCTAVE * np.log2(counts.clip(1))) / _SIZES_AN_OCTAVE))
    for size in np.unique(sizes):
        own, ranks = np.flatnonzero(sizes == size), np.arange(int(size))[:, None]
        at = starts[own] + np.minimum(ranks, counts[own] - 1)
        logs = np.where(ranks < counts[own], log_width[at] + log_det[own], -np.inf)
        yield SiteNodes(sites[own], s.take(at, axis=1), logs, np.zeros(len(own)))


def regrouped(blocks: Sequence[SiteNodes], row_counts: Integers) -> list[SiteNodes]:
    """The same nodes in blocks that fit the processor's cache, and otherwise are few."""
    grouped: list[SiteNodes] = []
    others: list[SiteNodes] = []
    for block in blocks:
        is_full = _BLOCK / 2 < len(block.log_width) * row_counts[block.sites].sum() <= _BLOCK
        (grouped if is_full else others).append(block)
    for size in sorted({len(block.log_width) for block in others}):
        first_block, *more = alike = [block for block in others if len(block.log_width) == size]
        whole = [np.concatenate(each, axis=-1) for each in zip(*alike, strict=True)] if more else first_block
        for first, end in runs(size * row_counts[whole[0]], _BLOCK):
            if end > first:
                grouped.append(SiteNodes(*(np.ascontiguousarray(each[..., first:end]) for each in whole)))
    return grouped
