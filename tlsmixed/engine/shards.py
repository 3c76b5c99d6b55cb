"""Cut a problem into shards: sets of rows that share no random effect, and fit in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.corners import has_corners
from tlsmixed.engine.forest import Forest, Nesting, nesting
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.problem import Problem
from tlsmixed.numerics.ordering import group_order
from tlsmixed.numerics.sparse_columns import SparseColumns, row_keys

SHARD_ROWS = 16_384


class Shard:
    """Some rows of a problem, with their levels numbered from zero.

    A *cluster* is a set of levels that rows connect; clusters are independent given the parameters. Rows of
    a family that pools are merged where they have the same design point.

    Attributes
    ----------
    levels
        For each grouping factor, the problem's numbers of the levels in this shard.
    """

    def __init__(
        self,
        problem: Problem,
        rows: Integers | slice,
        levels: list[Integers],
        codes: list[Integers],
        clusters: list[Integers],
        columns: Floats,
        pooled: bool = True,
    ) -> None:
        self.problem, self.rows, self.levels, self._clusters = problem, rows, levels, clusters
        self.design, z = _take(problem.design, rows), [_take(term.z, rows) for term in problem.terms]
        self._pools = None
        if pooled and problem.density.family.pools:
            covariates = _take(columns[: problem.density.curve_columns], rows)
            keys = row_keys(self.design.stored).T if isinstance(self.design, SparseColumns) else self.design
            self._pools = repeated_points(np.vstack([keys, covariates, *z, *codes]))
        if self._pools is not None:
            kept = self._pools[0]
            self.design, z = _take(self.design, kept), [_take(each, kept) for each in z]
            codes = [each[kept] for each in codes]
        terms = [
            replace(term, z=each, known=term.known and term.known.part(levels[term.grouping]))
            for term, each in zip(problem.terms, z, strict=True)
        ]
        sizes = [len(each) for each in levels]
        self.structure = EffectLayout(
            problem.covariance, terms, codes, sizes, problem.derivative_rows, problem.solver
        )

    @property
    def pools(self) -> Integers | None:
        """If some rows are merged, the merged row that each belongs to."""
        return None if self._pools is None else self._pools[1]

    def take(self, columns: Floats) -> Floats:
        """This shard's part of the row data."""
        part = _take(columns, self.rows)
        if self._pools is None:
            return part
        kept, pools = self._pools
        pooled = _take(part, kept)
        for j in range(self.problem.density.curve_columns, len(part) - 1):
            pooled[j] = np.bincount(pools, part[j] * part[-1])
        pooled[-1] = 1
        return pooled

    @cached_property
    def nesting(self) -> Nesting | None:
        return nesting(self.structure)

    @cached_property
    def has_corners(self) -> bool:
        return has_corners(self.problem)

    @cached_property
    def sites(self) -> tuple[Integers, Integers, Forest]:
        """The sets of rows with the same random part: the first of each, each row's set, and their chains."""
        structure, every = self.structure, np.arange(self.design.shape[1])
        points = np.vstack([structure.z, structure.cells[: len(structure.levels)]])
        firsts, sets = repeated_points(points) or (every, every)
        return firsts, sets, Forest.chains(sets, len(firsts), len(self.problem.density.random))

    @cached_property
    def n_clusters(self) -> int:
        return int(self._clusters[0].max()) + 1

    @cached_property
    def row_clusters(self) -> Integers:
        return self._clusters[0][self.structure.cells[0]]

    @cached_property
    def latent_clusters(self) -> Integers:
        structure = self.structure
        clusters = np.empty(structure.n_latent, np.intp)
        for term, strip in structure.latents:
            clusters[strip] = self._clusters[structure.terms[term].grouping]
        return clusters


def _take(array: Any, rows: Integers | slice) -> Any:
    is_view = isinstance(rows, slice) and isinstance(array, np.ndarray)
    return np.ascontiguousarray(array[:, rows]) if is_view else array.take(rows, axis=1)


def repeated_points(points: Floats) -> tuple[Integers, Integers] | None:
    """The first of each set of equal columns, and each column's set; None if all differ."""
    keys = np.sqrt(np.arange(len(points)) + np.pi) @ points
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    order = np.argsort(keys, kind="stable")
    ranked = points.take(order, axis=1)
    opens = np.concatenate([[True], (ranked[:, 1:] != ranked[:, :-1]).any(axis=0)])
    firsts, sets = order[opens], np.empty_like(order)
    kept = np.sort(firsts)
    sets[order] = np.searchsorted(kept, firsts)[np.cumsum(opens) - 1]
    return kept, sets


def _level_clusters(problem: Problem) -> list[Integers]:
    """The cluster of each level of each grouping factor."""
    if not problem.has_known_covariance:
        return _connected(problem.codes, problem.levels)
    sets = [np.arange(size) for size in problem.levels]
    for term in problem.terms:
        if term.known is not None:
            if term.known.clusters is None:
                return [np.zeros(size, np.intp) for size in problem.levels]
            sets[term.grouping] = term.known.clusters
    codes = [own[each] for own, each in zip(sets, problem.codes, strict=True)]
    joined = _connected(codes, [own.max() + 1 for own in sets])
    return [each[own] for each, own in zip(joined, sets, strict=True)]


def _connected(codes: Sequence[Integers], levels: Sequence[int]) -> list[Integers]:
    """The same for independent levels, which only rows connect."""
    if len(levels) < 2:
        return [np.arange(size) for size in levels]
    from scipy.sparse import coo_array, csgraph

    starts = np.cumsum([0, *levels])
    others = np.concatenate([each + start for each, start in zip(codes[1:], starts[1:], strict=False)])
    ends = (np.tile(codes[0], len(codes) - 1), others)
    graph = coo_array((np.ones(len(others)), ends), shape=(starts[-1], starts[-1]))
    return np.split(csgraph.connected_components(graph, directed=False)[1].astype(np.intp), starts[1:-1])


def split(problem: Problem, columns: Floats, whole: bool = False) -> Iterator[tuple]:
    """The arguments of each shard's constructor, which is slow enough to be worth running on threads."""
    n, clusters = columns.shape[1], _level_clusters(problem)
    # Each shard of compressed columns transforms its own information, which its rows must outweigh.
    least = problem.n_fixed**2 if isinstance(problem.design, SparseColumns) else 0
    count = 2 * round(n / max(SHARD_ROWS, least) / 2)  # an even number, to load two threads alike
    if whole or not count:
        yield (
            problem,
            slice(None),
            [np.arange(size) for size in problem.levels],
            problem.codes,
            clusters,
            columns,
        )
        return
    if not clusters:
        for k in range(count):
            yield problem, slice(k * n // count, (k + 1) * n // count), [], [], [], columns
        return
    row_clusters = clusters[0][problem.codes[0]]
    sizes = np.bincount(row_clusters)
    homes = (np.cumsum(sizes) - sizes) * count // n
    row_order, row_starts = group_order(homes[row_clusters], count)
    sorted_levels = [group_order(homes[each], count) for each in clusters]
    ranks = [np.argsort(order) for order, _ in sorted_levels]
    for k in np.unique(homes):
        rows = row_order[row_starts[k] : row_starts[k + 1]]
        levels = [order[starts[k] : starts[k + 1]] for order, starts in sorted_levels]
        codes = [
            rank[each[rows]] - starts[k]
            for rank, each, (_, starts) in zip(ranks, problem.codes, sorted_levels, strict=True)
        ]
        first = np.searchsorted(homes, k)
        local = [each[mine] - first for each, mine in zip(clusters, levels, strict=True)]
        yield problem, rows, levels, codes, local, columns
