"""The random effects given the data: their centre, their covariance, and how they follow the parameters."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.linalg.iterative import Iterative
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.modes import effect_covariances
from tlsmixed.engine.problem import Problem
from tlsmixed.engine.scores import ScoredProblem

_BATCH = 256
_FEW_NEIGHBOURS = 3  # pairs for each level, as in a pedigree


class Effects(Protocol):
    """One shard's latents given the data. Their centre `u` is the mode or the mean, as the rule has it."""

    @property
    def structure(self) -> EffectLayout: ...

    @property
    def values(self) -> Floats:
        """The entries of Lambda."""

    @property
    def u(self) -> Floats: ...

    @property
    def factor(self) -> Any:
        """Their covariance: `inverse()` gives it at the entries of H, and `solve` multiplies by it."""

    def moves(self) -> Floats:
        """The derivative of the effects' centre in each coefficient and each entry of Lambda."""


class Conditional:
    """All effects as one vector, shard after shard. If `rough`, an iterative solver's own estimates will do.

    Attributes
    ----------
    places
        For each term, the position of each level's effects: an array of levels by effects.
    """

    def __init__(
        self,
        problem: Problem,
        x: Floats,
        shards: Sequence[Effects],
        levels: Sequence[Sequence[Integers]],
        rough: bool = False,
    ) -> None:
        self._problem, self._x, self._shards, self._rough = problem, x, shards, rough
        self._starts = np.cumsum([0, *(modes.structure.n_effects for modes in self._shards)])
        self._values = problem.covariance.exact_values(x[problem.n_fixed :])
        self.mean = np.concatenate([m.structure.to_effects(self._values, m.u)[0] for m in self._shards])
        self.places = []
        for term, first in zip(problem.terms, problem.covariance.effect_starts, strict=False):
            places = np.empty((problem.levels[term.grouping], len(term.predictors)), np.intp)
            for modes, start, own in zip(self._shards, self._starts, levels, strict=False):
                for e, strip in enumerate(modes.structure.effect_strips[first : first + places.shape[1]]):
                    places[own[term.grouping], e] = start + np.arange(strip.start, strip.stop)
            self.places.append(places)

    @cached_property
    def response(self) -> Floats:
        """The derivative of the centre in each parameter: an array of parameters by effects."""
        moves = np.concatenate([modes.moves() for modes in self._shards], axis=1)
        problem = self._problem
        covariance, values = problem.covariance, self._shards[0].values
        moves[len(moves) - len(values) :] *= covariance.slopes(values)[:, None]
        moves = covariance.rows_in_theta(self._x[problem.n_fixed :], moves)
        return problem.lift(self._x)[1].T @ moves if isinstance(problem, ScoredProblem) else moves

    @cached_property
    def _stored(self) -> tuple[Integers, Floats]:
        """The covariances of effects that share a row or are `_related`, under sorted keys."""
        keys, values = [], []
        for modes, start in zip(self._shards, self._starts, strict=False):
            structure, factor = modes.structure, modes.factor
            rows, columns = structure.a_positions
            is_refined = isinstance(factor, Iterative) and not self._rough
            inverse = factor.best_inverse() if is_refined else factor.inverse()
            spread = effect_covariances(structure, self._values, inverse)
            keys.append((start + rows) * len(self.mean) + start + columns)
            values.append(np.where(rows == columns, 1.0, 0.5) * spread)
            for (rows, columns), related in self._related(structure, inverse):
                keys.append((start + rows) * len(self.mean) + start + columns)
                values.append(related)
        order = np.argsort(np.concatenate(keys))
        return np.concatenate(keys)[order], np.concatenate(values)[order]

    def _related(self, structure: EffectLayout, inverse: Floats) -> Iterator[tuple[Integers, Floats]]:
        """For each term of one effect whose levels have few neighbours: those pairs, with covariances."""
        covariance, (rows, columns) = self._problem.covariance, structure.h_positions
        for t, strip in structure.latents:
            if structure.terms[t].known and (root := covariance.block(t, self._values)).size == 1:
                among = (strip.start <= columns) & (columns < rows) & (rows < strip.stop)
                shift = structure.effect_strips[covariance.effect_starts[t]].start - strip.start
                if np.count_nonzero(among) <= _FEW_NEIGHBOURS * (strip.stop - strip.start):
                    yield shift + np.array([rows[among], columns[among]]), root.item() ** 2 * inverse[among]

    def covariance(self, first: Integers, second: Integers) -> Floats:
        """The covariance of each pair of effects, given the parameters."""
        rows, columns = np.maximum(first, second), np.minimum(first, second)
        (keys, values), wanted = self._stored, rows * len(self.mean) + columns
        at = np.searchsorted(keys, wanted)
        result, absent = values[at], keys[at] != wanted
        result[absent] = self._solve(rows[absent], columns[absent])
        return result

    def times(self, vectors: Floats) -> Floats:
        """The covariance of all effects, given the parameters, times each row."""
        parts = np.split(vectors, self._starts[1:-1], axis=1)
        return np.hstack(list(map(self._shard_times, self._shards, map(np.ascontiguousarray, parts))))

    def _shard_times(self, modes: Effects, vectors: Floats) -> Floats:
        latents = modes.factor.solve(modes.structure.to_latents(self._values, vectors))
        return modes.structure.to_effects(self._values, latents)

    def block(self, places: Integers) -> Floats:
        """The covariance matrix of some effects, given the parameters."""
        first, second = np.meshgrid(places, places)
        return self.covariance(first.ravel(), second.ravel()).reshape(first.shape)

    def _estimate(self, modes: Effects, rows: Integers, columns: Integers) -> tuple[Floats, Flags]:
        """The covariances of pairs from different factors, without a solve for each; and the pairs left."""
        layout, covariance = modes.structure, self._problem.covariance
        (first, first_levels), (second, second_levels) = layout.locate(rows), layout.locate(columns)
        is_apart = layout.effects[first, 1] != layout.effects[second, 1]
        parts = []
        for i, j in product(range(len(self._values)), repeat=2):
            at = np.flatnonzero(is_apart & (first == covariance.effect[i]) & (second == covariance.effect[j]))
            latents = layout.strips[i, 1] + first_levels[at], layout.strips[j, 1] + second_levels[at]
            parts.append((at, *latents, np.full(len(at), self._values[i] * self._values[j])))
        pairs, *places, weights = map(np.concatenate, zip(*parts, strict=True))
        products = weights * modes.factor.inverse_apart(*places) if len(pairs) else weights
        return np.bincount(pairs, products, len(rows)).astype(float), ~is_apart

    def _solve(self, rows: Integers, columns: Integers) -> Floats:
        result = np.zeros(len(rows))
        for modes, start, end in zip(self._shards, self._starts, self._starts[1:], strict=False):
            is_left = (columns >= start) & (rows < end)
            is_vast = isinstance(modes.factor, Iterative) and not modes.factor.pattern.may_factor_once
            if is_vast and len(at := np.flatnonzero(is_left)):
                result[at], is_left[at] = self._estimate(modes, rows[at] - start, columns[at] - start)
            own = np.unique(rows[is_left])
            for batch in np.split(own, range(_BATCH, len(own), _BATCH)) if len(own) else ():
                units = np.zeros((len(batch), end - start))
                units[np.arange(len(batch)), batch - start] = 1
                pairs = is_left & (rows >= batch[0]) & (rows <= batch[-1])
                solved = self._shard_times(modes, units)
                result[pairs] = solved[np.searchsorted(batch, rows[pairs]), columns[pairs] - start]
        return result
