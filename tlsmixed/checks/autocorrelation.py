"""The check of whether a series' successive residuals are alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.checks.actions import group_text, is_plain, quoted
from tlsmixed.checks.examination import Examination, Finding
from tlsmixed.checks.expansion import Expansion
from tlsmixed.errors import DataError
from tlsmixed.formula import Design


class Autocorrelation:
    """The score test of a serial effect on the first parameter of the mean.

    `time` and `group` are as `Results.check` takes them. Rows of one series and time count as one.
    """

    def __init__(self, design: Design, time: Any, group: Any) -> None:
        column = design.column(time, "time")
        self._time = _name(time, "time")
        if column.labels is not None and not (column.declared or column.holds_numbers()):
            raise DataError(
                f"The times in {self._time!r} are text. Give numbers, dates or an ordered Categorical."
            )
        self._values = column.with_numbers_restored().values
        self._ranks = np.unique(self._values, return_inverse=True)[1]
        if group is not None:
            self._group, self._codes = (
                quoted(_name(group, "group")),
                design.column(group, "group").factor.codes,
            )
            return
        # The widest groups in which no time repeats, or else the narrowest that hold several times.
        self._group, self._codes = "", np.zeros(design.nobs, np.intp)
        for block in sorted(
            (each for each in design.random if is_plain(each.term)), key=lambda b: (b.n_levels, b.group)
        ):
            if (points := len(np.unique(block.codes * design.nobs + self._ranks))) > block.n_levels:
                self._group, self._codes = group_text(block.columns), block.codes
                if points == design.nobs:
                    break

    def __call__(self, examination: Examination) -> Iterator[Finding]:
        expansion, likelihood = examination.expansion, examination.likelihood
        if any(block.term.axes for block in likelihood.design.random):  # it has a series or a field already
            return
        if expansion and expansion.arrays.pools is not None:
            expansion = examination.expanded(pooled=False)
        if not (expansion and examination.curve_parameters) or likelihood.design.traits:
            return
        k, name = examination.curve_parameters[0]
        keys = self._codes.astype(np.int64) * len(self._ranks) + self._ranks
        _, firsts, points = np.unique(keys[expansion.firsts], return_index=True, return_inverse=True)
        series = self._codes[expansion.firsts[firsts]]
        if not len(before := np.flatnonzero(series[1:] == series[:-1])):
            raise DataError(f"No series has two different times in {self._time!r}.")
        scores = np.bincount(points, expansion.scores[k])
        sizes = expansion.dispersion * np.bincount(points, expansion.weights[k, k] * (1 - expansion.leverage))
        products = scores[before] * scores[before + 1]
        total = products.sum() + _taken_by_effects(expansion, k, firsts, points, before)
        variance = max(products @ products, sizes[before] @ sizes[before + 1])
        correlation = total / np.sqrt((scores[before] ** 2).sum() * (scores[before + 1] ** 2).sum())
        is_whole = self._values.dtype.kind in "iu" or (
            self._values.dtype.kind == "f" and not (self._values % 1).any()
        )
        is_residual = likelihood.is_linear and len(firsts) == len(points)
        for block in likelihood.design.random:  # each series must lie within one level of every term
            pairs = np.unique(self._codes.astype(np.int64) * block.n_levels + block.codes)
            is_residual &= block.known is None and len(pairs) == int(self._codes.max()) + 1
        inside = f"{quoted(self._time)} | {self._group}".removesuffix(" | ") + ", residual=True" * is_residual
        action = examination.lines.with_term(name, f"{'ar1' if is_whole else 'ou'}({inside})")
        pvalue = special.ndtr(-total / np.sqrt(variance))
        yield Finding("autocorrelation", correlation, pvalue, "Successive residuals are alike", action)


def _name(given: Any, default: str) -> str:
    name = given if isinstance(given, str) else getattr(given, "name", None)
    return name if isinstance(name, str) else default


def _taken_by_effects(
    expansion: Expansion, k: int, firsts: Integers, points: Integers, before: Integers
) -> float:
    """By how much the BLUPs lower the expected sum of products, among times that share all their levels."""
    if not expansion.effects:
        return 0.0
    layout = expansion.effects.layout
    levels = layout.cells[: len(layout.levels)]
    is_mixed = np.bincount(points, (levels != levels[:, firsts[points]]).any(axis=0)) > 0
    is_shared = (levels[:, firsts[before]] == levels[:, firsts[before + 1]]).all(axis=0)
    before = before[is_shared & ~is_mixed[before] & ~is_mixed[before + 1]]
    loads: Floats = np.array(
        [np.bincount(points, each) for each in layout.z * expansion.weights[k, layout.effects[:, 0]]]
    )
    early, late = loads[:, before], loads[:, before + 1]
    pairs = expansion.couplings()
    return sum(each[firsts[before]] @ (early[e] * late[f] + early[f] * late[e]) / 2 for e, f, each in pairs)
