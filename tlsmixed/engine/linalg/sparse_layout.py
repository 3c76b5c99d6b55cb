"""The sparse layout of the random effects of a set of rows, and the algebra on it.

With ``b = Lambda u`` and W the rows' curvature, ``A = Z' W Z`` and ``H = P + Lambda' A Lambda``, where P is
the precision of u. The vectors b and u are runs of *strips*, one value a level. A and H are runs of strips
too, one value a *cell*: a level, or a pair of levels of two factors that some row shares. Vectors are the
rows of two-dimensional arrays.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, cast

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelPrecision, SparsePrecision
from tlsmixed.covariance.correlated_points import PointCorrelation
from tlsmixed.covariance.known import DensePrecision
from tlsmixed.engine.covariance_factor import CovarianceFactor, TermArrays
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.cholesky import Pattern
from tlsmixed.engine.linalg.factorisation import Factorisation
from tlsmixed.engine.linalg.iterative import IterativePattern
from tlsmixed.engine.linalg.solver_choice import CHEAPEST, cheapest_pattern, may_iterate
from tlsmixed.numerics.jit import compiled
from tlsmixed.numerics.ordering import group_order
from tlsmixed.numerics.sparse_columns import Columns, SparseColumns

#: The SD of every effect in the trial of a solver, where a row's own SD is 1.
_TRIAL_SD = 2.0


@compiled
def _shared_cells(
    order: Integers, starts: Integers, other: Integers, count: int
) -> tuple[Integers, Integers, Integers]:
    """Each row's cell in the crossing of two factors, and each cell's level of both."""
    cells, first, second = np.empty_like(other), np.empty_like(other), np.empty_like(other)
    latest, found = np.full(count, -1, np.intp), 0
    for level in range(len(starts) - 1):
        before = found
        for row in order[starts[level] : starts[level + 1]]:
            if latest[other[row]] < before:
                latest[other[row]], first[found], second[found] = found, level, other[row]
                found += 1
            cells[row] = latest[other[row]]
    return cells, first[:found], second[:found]


def _table(rows: Sequence[Sequence[int]], width: int) -> Integers:
    return np.array(rows, dtype=np.intp).reshape(-1, width)


class _Strips:
    """Collects the strips of a symmetric matrix, as the positions of its lower triangle."""

    def __init__(self) -> None:
        self.starts: dict[tuple[int, int], int] = {}
        self.size = 0
        self._rows, self._columns = [np.empty(0, np.intp)], [np.empty(0, np.intp)]

    def append(self, rows: Integers, columns: Integers) -> int:
        self._rows.append(np.maximum(rows, columns))
        self._columns.append(np.minimum(rows, columns))
        self.size += len(rows)
        return self.size - len(rows)

    def start(self, first: int, second: int, levels: tuple[Integers, Integers]) -> int:
        """The start of the strip that joins the strips of a vector that begin at `first` and `second`."""
        key = (max(first, second), min(first, second))
        if key not in self.starts:
            self.starts[key] = self.append(first + levels[0], second + levels[1])
        return self.starts[key]

    def positions(self) -> tuple[Integers, Integers]:
        self._rows, self._columns = [np.concatenate(self._rows)], [np.concatenate(self._columns)]
        return self._rows[0], self._columns[0]


class _Varying(NamedTuple):
    """A precision whose parameter is the `entry` among the values: its places in u and among H's entries."""

    entry: int
    correlation: PointCorrelation
    strip: slice
    diagonal: slice
    below: slice

    def at(self, values: Floats) -> PointCorrelation:
        return self.correlation.at(values[self.entry])


class EffectLayout:
    """The random effects of one set of rows.

    `derivative_rows` tells where a kernel puts each derivative, by the predictors it is taken in.
    A known covariance that is singular, or large and dense, has no place in `precision` or among the entries
    of H: the `pattern` adds it when it factors. `rank` is the number of dimensions in which u can vary.
    Unless `solver` asks for the exact factorisation, large crossed factors may get the iterative one.
    """

    def __init__(
        self,
        covariance: CovarianceFactor,
        terms: Sequence[TermArrays],
        codes: Sequence[Integers],
        levels: Sequence[int],
        derivative_rows: dict[tuple[int, ...], int],
        solver: str = CHEAPEST,
    ) -> None:
        self.covariance, self.terms, self.levels = covariance, terms, levels
        self._may_iterate = len(levels) > 1 and solver == CHEAPEST and may_iterate(terms, levels)
        self.z = np.concatenate([term.z for term in terms]) if terms else np.empty((0, 0))
        self._place_vectors()
        self._place_matrices(codes, derivative_rows)
        self._place_precision()

    @cached_property
    def pattern(self) -> Pattern | IterativePattern:
        if self._may_iterate:
            return self._cheapest(np.ones(self.z.shape[1]))
        return Pattern(self.n_latent, *self.h_positions, self._dense, any(term.known for term in self.terms))

    @property
    def noise(self) -> float | None:
        """The SD of the error that an iterative solver gives the log likelihood; None for the exact one."""
        return self.pattern.noise if self._may_iterate else None

    def weigh(self, weights: Floats) -> None:
        """Choose the solver for rows whose curvatures are like these weights."""
        if self._may_iterate:
            self.pattern = self._cheapest(weights / min(1.0, weights.mean()))

    def _cheapest(self, weights: Floats) -> Pattern | IterativePattern:
        strips: list[list[Integers]] = [[] for _ in self.levels]
        for t, strip in self.latents:
            strips[self.terms[t].grouping].append(np.arange(strip.start, strip.stop))
        factors = sorted(map(np.column_stack, strips), key=lambda each: -each.size)
        values = np.where(np.diff(self.covariance.latent, prepend=-1) > 0, _TRIAL_SD, 0.0)
        curvature = self.curvature(np.tile(-weights, (self.couplings[:, 4].max() + 1, 1)))
        return cheapest_pattern(*self.h_positions, factors, self.hessian(values, curvature))

    def _place_vectors(self) -> None:
        """Factors with many levels come first, which keeps the factor of H sparse."""
        terms, sizes = self.terms, [self.levels[term.grouping] for term in self.terms]
        b_starts, u_starts, self.n_effects, self.n_latent = {}, {}, 0, 0
        is_fixed = [not isinstance(term.known, PointCorrelation | None) for term in terms]
        for t in sorted(range(len(terms)), key=lambda t: (is_fixed[t], -sizes[t])):
            b_starts[t], u_starts[t] = self.n_effects, self.n_latent
            self.n_effects += sizes[t] * len(terms[t].predictors)
            self.n_latent += sizes[t] * terms[t].width
        self._effects = [
            (predictor, term.grouping, b_starts[t] + e * sizes[t])
            for t, term in enumerate(terms)
            for e, predictor in enumerate(term.predictors)
        ]
        self.latents = [
            (t, slice(u_starts[t] + k * sizes[t], u_starts[t] + (k + 1) * sizes[t]))
            for t, term in enumerate(terms)
            for k in range(term.width)
        ]
        self.effect_strips = [slice(start, start + self.levels[g]) for _, g, start in self._effects]
        self.effects = _table(self._effects, 3)
        self._strips = [
            (self._effects[e][2], self.latents[k][1].start, self.levels[self._effects[e][1]] * is_entry)
            for (e, k), is_entry in zip(
                self.covariance.entries, (~self.covariance.is_between).tolist(), strict=True
            )
        ]
        self.strips = _table(self._strips, 3)

    def _place_matrices(self, codes: Sequence[Integers], derivative_rows: dict[tuple[int, ...], int]) -> None:
        cells = list(codes)
        crossings = {(g, g): (g, (np.arange(size),) * 2) for g, size in enumerate(self.levels)}
        for g, h in combinations(range(len(codes)), 2):
            shared, first, second = _shared_cells(
                *group_order(codes[g], self.levels[g]), codes[h], self.levels[h]
            )
            crossings[g, h], crossings[h, g] = (len(cells), (first, second)), (len(cells), (second, first))
            cells.append(shared)
        self.cells = np.array(cells, dtype=np.intp, ndmin=2)

        entries: list[list[tuple[int, int]]] = [[] for _ in self._effects]
        for j, (effect, _) in enumerate(self.covariance.entries):
            if not self.covariance.is_between[j]:
                entries[effect].append((j, self._strips[j][1]))
        a, h_strips, couplings, products = _Strips(), _Strips(), [], []
        traits = [trait for term in self.terms for trait in term.traits or (None,) * len(term.predictors)]
        for e, (predictor, grouping, start) in enumerate(self._effects):
            for f, (other_predictor, other_grouping, other_start) in enumerate(self._effects[: e + 1]):
                if traits[e] != traits[f] and None not in (traits[e], traits[f]):
                    continue
                row, pair = crossings[grouping, other_grouping]
                in_a, by = a.start(start, other_start, pair), tuple(sorted((predictor, other_predictor)))
                couplings.append((e, f, row, in_a, derivative_rows[by], derivative_rows[(*by, 0)]))
                for i, u in entries[e]:
                    for j, v in entries[f]:
                        if e != f or j <= i:
                            times = 1 if i == j else 2
                            in_h = h_strips.start(u, v, pair)
                            products.append((i, j, in_a, in_h, len(pair[0]), times, times if u == v else 1))
        self.couplings, self.products = _table(couplings, 6), _table(products, 7)
        self.a_positions, self.h_strips = a.positions(), h_strips

    def _place_precision(self) -> None:
        self._log_det, self.rank = 0.0, self.n_latent
        self.varying: list[_Varying] = []
        self._precisions: list[tuple[slice, LevelPrecision]] = []
        self._dense: list[tuple[slice, DensePrecision]] = []
        pieces = []
        for t, strip in self.latents:
            start, known = self.h_strips.starts[strip.start, strip.start], self.terms[t].known
            if known is None:
                pieces.append((start, np.ones(strip.stop - strip.start)))
                continue
            if isinstance(known, PointCorrelation):
                self._place_varying(known, strip, start)
                continue
            precision = known.precision
            self._precisions.append((strip, precision))
            self._log_det += precision.log_det
            self.rank -= strip.stop - strip.start - known.rank
            if (entries := precision.entries()) is None:
                self._dense.append((strip, cast(DensePrecision, precision)))
                continue
            between = self.h_strips.append(strip.start + entries.rows, strip.start + entries.columns)
            pieces += [(start, entries.diagonal), (between, entries.values)]
        self.h_positions, self.precision = self.h_strips.positions(), np.zeros(self.h_strips.size)
        for start, values in pieces:
            self.precision[start : start + len(values)] = values

    def _place_varying(self, correlation: PointCorrelation, strip: slice, start: int) -> None:
        entry, (rows, columns) = (
            np.flatnonzero(self.covariance.is_between)[len(self.varying)],
            correlation.pairs,
        )
        below = self.h_strips.append(strip.start + rows, strip.start + columns)
        places = slice(start, start + correlation.rank), slice(below, below + len(rows))
        self.varying.append(_Varying(int(entry), correlation, strip, *places))

    def to_effects(self, values: Floats, u: Floats) -> Floats:
        """Lambda u."""
        return row_loops.multiply_strips(self.strips, values, u, self.n_effects, False)

    def to_latents(self, values: Floats, scores: Floats) -> Floats:
        """Lambda' scores."""
        return row_loops.multiply_strips(self.strips, values, scores, self.n_latent, True)

    def locate(self, places: Integers) -> tuple[Integers, Integers]:
        """The effect and the level at each of these places in b."""
        order = np.argsort(self.effects[:, 2])
        effects = order[np.searchsorted(self.effects[order, 2], places, "right") - 1]
        return effects, places - self.effects[effects, 2]

    def times_curvature(self, curvature: Floats, b: Floats) -> Floats:
        """A b."""
        return row_loops.multiply_symmetric(*self.a_positions, curvature, b)

    def log_det_precision(self, values: Floats) -> float:
        return self._log_det + sum(each.at(values).precision.log_det for each in self.varying)

    def in_precision(self, values: Floats, inverse: Floats, left: Floats, right: Floats) -> Floats:
        """The gradient through P of ``(log det P - trace(inverse P) - sum(left * (P right))) / 2``."""
        gradient = np.zeros(len(values))
        for each in self.varying:
            slope = each.at(values).precision_slope
            entries = cast(SparsePrecision, slope.entries())
            trace = entries.diagonal @ inverse[each.diagonal] + 2 * entries.values @ inverse[each.below]
            square = np.vdot(left[:, each.strip], slope.times(right[:, each.strip]))
            gradient[each.entry] = (slope.log_det - trace - square) / 2
        return gradient

    def times_precision(self, values: Floats, u: Floats) -> Floats:
        """P u. The result may be `u` itself."""
        product = u.copy() if self._precisions or self.varying else u
        for strip, precision in (
            *self._precisions,
            *((v.strip, v.at(values).precision) for v in self.varying),
        ):
            product[:, strip] = precision.times(u[:, strip])
        return product

    def times_known(self, values: Floats, scores: Floats) -> Floats:
        """The covariance between levels, times one vector of scores."""
        spread = scores.copy() if self._precisions or self.varying else scores
        current: dict[Any, Any] = {each.correlation: each.at(values) for each in self.varying}
        for term, first in zip(self.terms, self.covariance.effect_starts, strict=False):
            if term.known is not None:
                for strip in self.effect_strips[first : first + len(term.predictors)]:
                    spread[strip] = current.get(term.known, term.known).times(scores[strip])
        return spread

    def add_effects(self, eta: Floats, b: Floats) -> Floats:
        """Add Z b to the predictors, in place."""
        row_loops.add_effects(eta, self.effects, self.cells, self.z, b[0])
        return eta

    def sum_by_level(self, x: Columns, which: Integers, rows: Floats) -> Floats:
        """``Z' (x[j] * rows[which[j, predictor]])`` for each j."""
        out = np.zeros((len(x), self.n_effects))
        if isinstance(x, SparseColumns):
            for z, (owner, cells, _), strip in zip(self.z, self.effects, self.effect_strips, strict=True):
                out[:, strip] = x.sums(which[:, owner], rows * z, self.cells[cells], strip.stop - strip.start)
            return out
        row_loops.sum_by_level(out, self.effects, self.cells, self.z, x, which, rows)
        return out

    def curvature(self, rows: Floats) -> Floats:
        """A, from a kernel's output."""
        out = np.zeros(len(self.a_positions[0]))
        row_loops.sum_curvature(out, self.couplings, self.cells, self.z, rows)
        return out

    def hessian(self, values: Floats, curvature: Floats) -> Floats:
        """The entries of H."""
        entries = self.precision.copy()
        for each in self.varying:
            own = cast(SparsePrecision, each.at(values).precision.entries())
            entries[each.diagonal], entries[each.below] = own.diagonal, own.values
        row_loops.add_sandwich(entries, self.products, values, curvature)
        return entries

    def factor(self, values: Floats, curvature: Floats) -> Factorisation:
        return self.pattern.factor(self.hessian(values, curvature))
