"""Checks of a random factor: effects that it lacks, correlations that it lacks, and a level that stands out.

All rest on each level's score in some direction. That of a variance is their sum of squares (Lin 1997).
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers, cross_products
from tlsmixed.checks.actions import is_plain
from tlsmixed.checks.examination import Examination, Finding
from tlsmixed.checks.expansion import SPANNED, inverse_of
from tlsmixed.checks.tails import explained_tail, skewed_tail
from tlsmixed.data.levels import as_list
from tlsmixed.engine.linalg import row_loops
from tlsmixed.numerics.sparse_columns import Columns, SparseColumns

#: Levels must vary this many times as much as the model allows, for a diagnostic.
_MATERIAL_RATIO = 1.5
#: An asymptote seldom moves what users report. It counts as this much of a test, and only in `check`.
_ASYMPTOTE = 0.05
_FEWEST_LEVELS = 3
_ONE_EFFECT = np.zeros((1, 3), np.intp)


def random_factors(examination: Examination) -> Iterator[Finding]:
    """`omitted_effect`, `omitted_correlation` and `outlying_group`, for each factor of unrelated levels."""
    assert examination.expansion
    if not (effects := examination.expansion.effects):
        return
    pairs = list(zip(effects.layout.terms, examination.likelihood.blocks, strict=True))
    unusual = {term.grouping for term, block in pairs if not is_plain(block.design.term)}
    for grouping, size in enumerate(effects.layout.levels):
        if grouping not in unusual and size >= _FEWEST_LEVELS:
            factor = RandomFactor(examination, grouping)
            yield from factor.omitted_effect()
            yield from factor.omitted_correlation()
            yield from factor.outlying_group()


def _sums(codes: Integers, size: int, rows: Columns) -> Floats:
    """Each of the `rows`, summed by level."""
    sums, ones = np.zeros((len(rows), size)), np.ones((1, len(codes)))
    which = np.zeros((len(rows), 1), np.intp)
    if isinstance(rows, SparseColumns):
        return rows.sums(which[:, 0], ones, codes, size)
    row_loops.sum_by_level(sums, _ONE_EFFECT, codes[None], ones, np.ascontiguousarray(rows), which, ones)
    return sums


class RandomFactor:
    """Each level's scores and information: in the factor's own `count` effects, then in those it might have.

    The information allows for the effects of this factor and of those nested in it. It ignores the others,
    which could only lower it, so a test errs towards passing.
    """

    def __init__(self, examination: Examination, grouping: int) -> None:
        assert examination.expansion and examination.expansion.effects
        self._examination, self._grouping = examination, grouping
        self._expansion = expansion = examination.expansion
        self._effects = examination.expansion.effects
        layout, blocks = self._effects.layout, examination.likelihood.blocks
        self._codes, self._size = layout.cells[grouping], layout.levels[grouping]
        terms = [t for t, term in enumerate(layout.terms) for _ in term.predictors]
        own = np.flatnonzero(layout.effects[:, 1] == grouping).tolist()
        self._blocks, self.count = [blocks[terms[e]] for e in own], len(own)
        self._design = self._blocks[0].design
        self._candidates, new_owners, new_columns = self._lacking()
        self._owners = np.array([*layout.effects[own, 0], *new_owners], np.intp)
        self._columns = np.concatenate([layout.z[own], *new_columns])
        owners, columns, every = self._owners, self._columns, len(self._owners)

        by_effect = expansion.by_effect(owners, columns)
        values, factor, self._parents = self._nested()
        loads = layout.to_latents(values, by_effect)
        self._values, self._latents = values, factor.solve(loads.copy())
        rows = np.concatenate(
            [columns * expansion.scores[owners], columns**2 * expansion.weights[owners, owners]]
        )
        self.scores, self._whole = _sums(self._codes, self._size, rows).reshape(2, every, -1)
        self._strips = [layout.effect_strips[e] for e in own]
        self._whole_cross = np.array([by_effect[:, strip] for strip in self._strips])
        taken = np.concatenate(
            [*(loads[e] * self._latents for e in range(self.count)), loads * self._latents]
        )
        taken = self._by_level(taken).reshape(self.count + 1, every, -1)
        #: Between each of the own effects and every direction, and of each direction with itself.
        self.cross, self.information = self._whole_cross - taken[:-1], self._whole - taken[-1]

    def _lacking(self) -> tuple[list[tuple[str, str | None]], list[int], list[Floats]]:
        """The effects that might be added: each one's parameter and slope, its owner, and their columns."""
        examination, codes = self._examination, self._codes
        present = {
            pair for b in self._blocks for pair in zip(b.design.parameters, b.design.effects, strict=True)
        }
        candidates: list[tuple[str, str | None]] = []
        owners, columns, ones = [], [], np.ones((1, len(codes)))
        for k, name in examination.curve_parameters if len(codes) > self._size else ():
            if examination.likelihood.parameters[name].closed and not examination.thorough:
                continue
            slopes = (each for each in examination.covariates(name) if (name, each.text) not in present)
            varying = [each for each in slopes if self._varies_within(each.columns)]
            options = [(None, ones)] * ((name, "Intercept") not in present) + [each[:2] for each in varying]
            for text, block in options:
                candidates += [(name, text)] * len(block)
                owners += [k] * len(block)
                columns.append(block)
        return candidates, owners, columns

    def _varies_within(self, columns: Floats) -> bool:
        """Whether some columns differ within a level. The first rows usually tell."""
        for rows in slice(64), slice(None):
            codes, last = self._codes[rows], np.empty((len(columns), self._size))
            last[:, codes] = columns[:, rows]
            if (last[:, codes] != columns[:, rows]).any():
                return True
        return False

    def _nested(self) -> tuple[Floats, Any, dict[int, Integers | None]]:
        """Lambda and the factor of H with the nested effects alone, and each nested level's level of this."""
        layout, values, curvature, factor, *_ = self._effects
        parents: dict[int, Integers | None] = {self._grouping: None}
        related = {term.grouping for term in layout.terms if term.known is not None}
        for other in set(range(len(layout.levels))) - related - {self._grouping}:
            parent = np.zeros(layout.levels[other], np.intp)
            parent[layout.cells[other]] = self._codes
            if (parent[layout.cells[other]] == self._codes).all():
                parents[other] = parent
        if len(parents) == len(layout.levels):
            return values, factor, parents
        is_nested = np.array([each in parents for each in layout.effects[layout.covariance.effect, 1]])
        values = values * (is_nested | layout.covariance.is_between)
        return values, layout.factor(values, curvature), parents

    def _by_level(self, latents: Floats) -> Floats:
        """Values for each latent, summed within the levels of this factor."""
        layout, total = self._effects.layout, np.zeros((len(latents), self._size))
        for t, strip in layout.latents:
            if (grouping := layout.terms[t].grouping) in self._parents:
                parent, part = self._parents[grouping], latents[:, strip]
                total += part if parent is None else _sums(parent, self._size, part)
        return total

    def _variances(self, information: Floats, mixture: Floats) -> Floats:
        """Each level's variance of the scores in some mixtures of the directions.

        A third of it is the rows' own sum of squares, which keeps the tails of sparse counts as light as
        the normal's (Delyon 2009).
        """
        expansion, latents = self._expansion, mixture @ self._latents
        rows = mixture @ (self._columns * expansion.noise[self._owners])
        rows -= expansion.through_effects(
            self._effects.layout.to_effects(self._values, latents), expansion.noise
        )
        squares = _sums(self._codes, self._size, rows * rows) + self._by_level(latents * latents)
        return (2 * expansion.dispersion * information + squares) / 3

    def omitted_effect(self) -> Iterator[Finding]:
        if not self._candidates:
            return
        # What the own effects mimic on average is taken out, so no origin of a slope or of time matters.
        q, pooled = self.count, self._whole_cross.sum(axis=2)
        slopes = pooled[:, q:].T @ inverse_of(pooled[:, :q])
        mixture, whole = np.concatenate([-slopes, np.eye(len(slopes))], axis=1), self._whole[q:].sum(axis=1)
        scores = mixture @ self.scores
        shared = np.einsum("me,ejg,mj->mg", slopes, self.cross[:, :q], slopes)
        information = self.information[q:] - 2 * np.einsum("me,emg->mg", slopes, self.cross[:, q:]) + shared
        is_new = information.sum(axis=1) > SPANNED * np.abs(whole)
        parameters = self._examination.likelihood.parameters
        shares = np.array([_ASYMPTOTE if parameters[name].closed else 1.0 for name, _ in self._candidates])
        squares, tests = np.vecdot(scores, scores), shares @ is_new
        usual = information.sum(axis=1) + 1.7 * np.sqrt(2 * np.vecdot(information, information))
        if not (self._examination.thorough or (squares > usual)[is_new].any()):
            yield Finding("omitted_effect", 1.0, 1.0, tests=tests)
            return
        variances = self._variances(information, mixture)
        sizes = np.abs(variances)
        mean, second, third = variances.sum(axis=1), np.vecdot(sizes, sizes), np.vecdot(sizes, sizes**2)
        kept = np.maximum(
            1 - second / sizes.sum(axis=1) ** 2, 0.5
        )  # the fixed effect takes one level's worth
        pvalues = skewed_tail(squares - kept * mean, 2 * kept * second, 8 * kept * third) / shares
        if not (usable := np.flatnonzero(is_new & (mean > 0) & np.isfinite(pvalues))).size:
            return
        best = usable[pvalues[usable].argmin()]
        ratio, (name, slope) = squares[best] / (kept[best] * mean[best]), self._candidates[best]
        seen = action = ""
        if self._examination.is_of_interest(pvalues[best], "omitted_effect"):
            lines = self._examination.lines
            what = f"the effect of {slope} on {lines.shown(name)}" if slope else lines.shown(name)
            group = self._design.group
            seen = f"Intervals are too narrow, because {what} varies between the levels of {group!r}"
            action = lines.with_effects(self._design.columns, name, slope)
        yield Finding("omitted_effect", ratio, pvalues[best], seen, action, ratio > _MATERIAL_RATIO, tests)

    @cached_property
    def _df(self) -> float:
        """The levels, less what the fixed effects take of them."""
        expansion = self._expansion
        columns = expansion.design[expansion.owners == self._owners[0]]
        sums, counts = _sums(self._codes, self._size, columns), np.bincount(self._codes, None, self._size)
        between = np.vecdot(sums / np.maximum(counts, 1), sums) / cross_products(columns).diagonal()
        return self._size - float(np.nansum(between))

    def omitted_correlation(self) -> Iterator[Finding]:
        for e, f in combinations(range(self.count), 2):
            if (self._blocks[e] is self._blocks[f] and self._blocks[e].design.correlated) or self._df < 3:
                continue
            # The scores in the two variances and the covariance, and their information, level by level.
            (u, v), a, b, c = self.scores[[e, f]], self.cross[e, e], self.cross[f, f], self.cross[e, f]
            own = np.array([[a @ a, c @ c], [c @ c, b @ b]]) / 2
            cross, in_variances = np.array([a @ c, b @ c]), np.array([u @ u - a.sum(), v @ v - b.sum()]) / 2
            slopes = inverse_of(own) @ cross
            score, whole = u @ v - c.sum() - slopes @ in_variances, a @ b + c @ c
            if not (variance := whole - slopes @ cross) > SPANNED * abs(whole):
                continue
            # A variance that rests on zero may leave scores wider than the model expects.
            variance *= max(1.0, u @ u / abs(a.sum())) * max(1.0, v @ v / abs(b.sum()))
            pvalue, action = explained_tail(score**2 / variance / self._size, self._df - 1), ""
            if self._examination.is_of_interest(pvalue):
                action = self._examination.lines.with_effects(self._design.columns)
            seen = f"The effects of {self._design.group!r} are correlated, but the model has them independent"
            yield Finding("omitted_correlation", score**2 / variance, pvalue, seen, action)

    def outlying_group(self) -> Iterator[Finding]:
        """Each level's standardised score over the SD of the others', as in Grubbs's test."""
        information, tests = self.information[: self.count], self.count * self._size
        rough = self._over_others(information, self._size - 1).max()
        if not self._examination.is_of_interest(special.fdtrc(1, self._size - 1, rough) * tests):
            yield Finding("outlying_group", 0.0, 1.0, tests=tests)
            return
        if (df := self._df - 1) < 3:
            return
        variances = self._variances(information, np.eye(self.count, len(self._owners)))
        if not self._examination.likelihood.is_linear:  # a level's own data may understate its information
            variances = np.maximum(variances, information.mean(axis=1, keepdims=True))
        ratios = self._over_others(np.maximum(information, variances), df)
        if (means := self._effects.means) is not None:  # the scores are then rough, so the BLUPs must agree
            squares = np.array([means[strip] for strip in self._strips]) ** 2
            ratios = np.fmin(ratios, squares * df / (squares.sum(axis=1, keepdims=True) - squares))
        ratio, level = ratios.max(), ratios.max(axis=0).argmax()
        design, row = (
            self._examination.likelihood.design,
            self._expansion.firsts[(self._codes == level).argmax()],
        )
        labels = {
            name: design.column(name, "group").take(np.array([row])).array() for name in self._design.columns
        }
        others = [f"data[{name!r}] != {as_list(label)[0]!r}" for name, label in labels.items()]
        action = "subset=" + (others[0] if len(others) == 1 else " | ".join(f"({each})" for each in others))
        name = as_list(self._design.levels[[self._design.codes[row]]].to_numpy())[0]
        seen = f"The level {name!r} of {self._design.group!r} lies far from the rest. Check its records first"
        yield Finding(
            "outlying_group", np.sqrt(ratio), special.fdtrc(1, df, ratio), seen, action, tests=tests
        )

    def _over_others(self, variances: Floats, df: float) -> Floats:
        """An outlier inflates the fitted SD and so shrinks the others, but not below their sampling error."""
        information, whole = self.information[: self.count], np.abs(self._whole[: self.count])
        squares = np.where(information > SPANNED * whole, self.scores[: self.count] ** 2 / variances, 0.0)
        others = (squares.sum(axis=1, keepdims=True) - squares) / df
        return squares / np.fmax(np.fmax(others, np.minimum(information / whole, 1)), 1e-300)
