"""The order in which latent variables are integrated, one at a time.

Latents form a forest: the elimination tree of H. All that a row depends on lie on one path from a root, so
given its ancestors, a latent's subtrees are separate integrals. One factor with d effects gives chains of
length d, nested factors give their own nesting, and effects that share no row give separate trees.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.numerics.jit import compiled
from tlsmixed.numerics.ordering import group_order

#: The longest path that is integrated by quadrature.
MAX_DEPTH = 3


class Forest:
    """Each latent's `parent` (-1 for a root) and `depth`, and each row's `home`: its deepest latent."""

    def __init__(self, parent: Integers, depth: Integers, home: Integers) -> None:
        self.parent, self.depth, self.home = parent, depth, home
        self.height = int(depth.max()) + 1
        self.roots = np.flatnonzero(parent < 0)
        self.row_order, self.row_starts = group_order(home, len(parent))
        self.row_counts = np.diff(self.row_starts)

    @classmethod
    def chains(cls, homes: Integers, count: int, length: int) -> "Forest":
        """`count` chains, with latent d of chain c at ``c * length + d``. `homes` are the rows' chains."""
        depth = np.tile(np.arange(length), count)
        parent = np.where(depth > 0, np.arange(len(depth)) - 1, -1)
        return cls(parent, depth, homes * length + length - 1)

    @cached_property
    def _children(self) -> tuple[Integers, Integers]:
        return group_order(self.parent + 1, len(self.parent) + 1)

    def children(self, latents: Integers) -> tuple[Integers, Integers]:
        """The children of these latents, and the position of each one's parent among them."""
        order, starts = self._children
        counts = starts[latents + 2] - starts[latents + 1]
        return order[ranges(starts[latents + 1], counts)], np.repeat(np.arange(len(latents)), counts)

    def work(self, nodes: float) -> Floats:
        """For each root, how many rows are evaluated if each latent takes this many nodes."""
        root = np.arange(len(self.parent))
        for _ in range(self.height - 1):
            root = np.where(self.parent[root] < 0, root, self.parent[root])
        return np.bincount(root, self.row_counts * nodes ** (self.depth + 1.0))[self.roots].astype(float)


class Nesting(NamedTuple):
    """A shard's forest.

    Attributes
    ----------
    depths
        For each column of Lambda and each row, the depth of the row's latent, or -1 if it has none.
    chains
        For each factor that has several columns which reach every row, those, from the outermost.
    """

    forest: Forest
    depths: Integers
    chains: list[Integers]


def ranges(firsts: Integers, counts: Integers) -> Integers:
    """The runs ``first .. first + count - 1``, end to end."""
    ends = np.cumsum(counts)
    return np.repeat(firsts + counts - ends, counts) + np.arange(ends[-1] if len(ends) else 0)


@compiled
def _tree(order: Integers, starts: Integers, earlier: Integers) -> tuple[Integers, Integers]:
    """The elimination tree (Liu 1986) and its depths, from the earlier neighbours of each latent in turn.

    It stops, with depths that are too great, at the first path that is too long.
    """
    size = len(starts) - 1
    parent, depth = np.full(size, -1, np.intp), np.full(size, MAX_DEPTH, np.intp)
    for latent in range(size):
        for edge in order[starts[latent] : starts[latent + 1]]:
            root, steps = earlier[edge], 0
            while parent[root] >= 0:
                root, steps = parent[root], steps + 1
            if steps >= MAX_DEPTH:
                return parent, depth
            if root != latent:
                parent[root] = latent
    for latent in range(size - 1, -1, -1):
        depth[latent] = 0 if parent[latent] < 0 else depth[parent[latent]] + 1
    return parent, depth


def nesting(structure: EffectLayout) -> Nesting | None:
    """None if levels are correlated, or some path is longer than `MAX_DEPTH`."""
    if any(term.known is not None for term in structure.terms):
        return None
    covariance, rows = structure.covariance, structure.z.shape[1]
    loaded = structure.z[covariance.effect] != 0
    touched = np.array([loaded[covariance.latent == k].any(axis=0) for k in range(len(structure.latents))])
    touched[0] |= ~touched.any(axis=0)
    if touched.sum(axis=0).max() > MAX_DEPTH:
        return None

    # Latents with the fewest rows each come first, and so lie deepest.
    strips = [np.arange(strip.start, strip.stop) for _, strip in structure.latents]
    turns = sorted(range(len(strips)), key=lambda k: (touched[k].sum() / len(strips[k]), -k))
    by_rank = np.concatenate([strips[k] for k in turns])
    rank = np.argsort(by_rank)
    ranks = np.array(
        [rank[strip.start + structure.cells[structure.terms[t].grouping]] for t, strip in structure.latents]
    )
    home, latest, edges = np.full(rows, -1), np.full(rows, -1), []
    for k in turns:
        joined = touched[k] & (latest >= 0)
        edges.append((latest[joined], ranks[k, joined]))
        home = np.where(touched[k] & (home < 0), ranks[k], home)
        latest = np.where(touched[k], ranks[k], latest)
    earlier, later = map(np.concatenate, zip(*edges, strict=True))
    parent, depth = _tree(*group_order(later, len(rank)), earlier)
    if depth.max() >= MAX_DEPTH:
        return None
    forest = Forest(np.where(parent < 0, -1, by_rank[parent])[rank], depth[rank], by_rank[home])
    groupings = np.array([structure.terms[t].grouping for t, _ in structure.latents])
    everywhere = np.array([k for k in reversed(turns) if touched[k].all()], dtype=np.intp)
    chains = [everywhere[groupings[everywhere] == each] for each in range(len(structure.levels))]
    return Nesting(forest, np.where(touched, depth[ranks], -1), [each for each in chains if len(each) > 1])
