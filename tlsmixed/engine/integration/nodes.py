"""The nodes of a quadrature over a forest, as one `NodeLevel` for each depth."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.forest import ranges


class NodeLevel(NamedTuple):
    """One-dimensional integrals: one over each latent of this depth, at each node of its parent.

    Attributes
    ----------
    latent, parent, above
        For each integral: its latent, its node in the level above (these rise), and its ancestors' values.
    starts
        Where each integral's nodes begin.
    u, log_width, importance
        For each node: the latent's value, the log of the rule's weight, and what the integral would lose
        without it.
    """

    latent: Integers
    parent: Integers
    above: Floats
    starts: Integers
    u: Floats
    log_width: Floats
    importance: Floats

    @property
    def sizes(self) -> Integers:
        return self.starts[1:] - self.starts[:-1]

    def part(self, first: int, end: int, offset: int = 0) -> "NodeLevel":
        """A run of integrals, whose parents are counted from `offset`."""
        own, nodes = slice(first, end), slice(self.starts[first], self.starts[end])
        starts = self.starts[first : end + 1] - nodes.start
        return NodeLevel(
            self.latent[own],
            self.parent[own] - offset,
            self.above[own],
            starts,
            self.u[nodes],
            self.log_width[nodes],
            self.importance[nodes],
        )


Nodes = list[NodeLevel]


def starts_of(sizes: Integers) -> Integers:
    starts = np.zeros(len(sizes) + 1, np.intp)
    np.cumsum(sizes, out=starts[1:])
    return starts


def runs(work: Floats | Integers, most: float) -> Iterator[tuple[int, int]]:
    """Cut items into runs that each hold about `most` work."""
    total = np.cumsum(work)
    if not len(total) or total[-1] <= most:
        return iter([(0, len(total))])
    edges = np.unique(np.searchsorted(total, np.arange(0, total[-1], most), "right"))
    return pairwise([0, *edges[edges > 0].tolist(), len(total)])


def part(nodes: Nodes, first: int, end: int) -> Nodes:
    """What lies under a run of parents."""
    parts = []
    for level in nodes:
        begin, stop = np.searchsorted(level.parent, [first, end]).tolist()
        parts.append(level.part(begin, stop, first))
        first, end = level.starts[begin], level.starts[stop]
    return parts


def under(nodes: Nodes, parents: Integers, least: float = 0.0) -> Nodes:
    """What lies under these parents, in their order, less nodes whose whole importance is below `least`."""
    kept, importance = [], np.ones(len(parents))
    for level in nodes:
        firsts = np.searchsorted(level.parent, parents)
        counts = np.searchsorted(level.parent, parents, "right") - firsts
        integrals, parent = ranges(firsts, counts), np.repeat(np.arange(len(parents)), counts)
        sizes = level.sizes[integrals]
        parents, starts = ranges(level.starts[integrals], sizes), starts_of(sizes)
        if least and len(parents):
            own = level.importance[parents]
            importance = np.repeat(importance[parent], sizes) * own
            stays = (importance > least) | (own == np.repeat(np.maximum.reduceat(own, starts[:-1]), sizes))
            parents, importance, starts = parents[stays], importance[stays], starts_of(stays)[starts]
        per_node = (level.u[parents], level.log_width[parents], level.importance[parents])
        kept.append(NodeLevel(level.latent[integrals], parent, level.above[integrals], starts, *per_node))
    return kept


def joined(pieces: Sequence[Nodes], parents: Sequence[int]) -> Nodes:
    """Several sets of nodes end to end. `parents` is how many nodes, or roots, each set hangs from."""
    if len(pieces) == 1:
        return pieces[0]
    nodes = []
    for levels in zip(*pieces, strict=True):
        offsets = np.cumsum([0, *parents[:-1]])
        moved = (
            level._replace(parent=level.parent + offset, starts=level.sizes)
            for level, offset in zip(levels, offsets, strict=True)
        )
        whole = NodeLevel(*map(np.concatenate, zip(*moved, strict=True)))
        nodes.append(whole._replace(starts=starts_of(whole.starts)))
        parents = [len(level.u) for level in levels]
    return nodes
