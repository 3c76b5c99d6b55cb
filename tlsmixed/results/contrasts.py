"""Pairwise comparisons of a target across the levels of a factor."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.curves.links import LOG
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.wald_tests import errors_and_df
from tlsmixed.numerics import complex_step
from tlsmixed.results.interval_frame import as_frame
from tlsmixed.results.interval_tables import compute
from tlsmixed.targets.reference_grid import Cell, as_names, marginal_means, quantity_cells
from tlsmixed.targets.target import Target

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

ADJUSTMENTS = ("holm", "tukey", "bonferroni", "sidak", "fdr_bh", "fdr_by", "none")
_MOST_PAIRS = 20_000

Pair = tuple[Cell, Cell]


def contrasts(
    self: "Results",
    parm: str | None = None,
    by: str | Iterable[str] | None = None,
    adjust: str | None = "holm",
    *,
    within: str | Iterable[str] | None = None,
    at: Mapping[str, Any] | None = None,
    reference: Any = None,
    ratio: bool = False,
    scale: str = "response",
    alpha: float = 0.05,
    method: str = "wald",
    **bootstrap: Any,
) -> pd.DataFrame:
    """Differences between every two levels of `by`, with intervals and adjusted p-values.

    Parameters
    ----------
    parm : str, optional
        A parameter or a derived quantity, such as ``"CTmax"`` or ``"LT[temp=38]"``. It is compared within
        each observed combination of the other factors that it depends on. By default, or as ``"mean"``, the
        marginal means of `means` are compared, which average over the other factors.
    by : str or list of str
        The factor, or factors whose combinations are compared.
    adjust : {"holm", "tukey", "bonferroni", "sidak", "fdr_bh", "fdr_by", "none"}
        The adjustment of the p-values, over all the rows of the table, or of each level of `within`.
        The intervals are not adjusted.
    within : str or list of str, optional
        Covariates at each of whose levels the comparisons are made and adjusted apart, as by ``by=`` in
        emmeans.
    at : dict, optional
        Values of covariates, as in `means`. Numeric ones are otherwise at their means.
    reference : optional
        A level of `by`, or a tuple of levels, with which alone every other is compared.
    ratio : bool
        Whether to give ratios of a positive quantity in place of differences.
    scale : {"response", "link"}
        For marginal means, as in `means`. Under a logit link, "link" gives log odds ratios.
    alpha : float
    method : {"wald", "profile", "bootstrap"}
        How the intervals are found.
    **bootstrap
        `fallback`, `nboot`, `seed` and `n_jobs`, as in `confint`.

    Returns
    -------
    DataFrame
        `confint`'s columns, then `statistic`, `pvalue` and `pvalue_adjusted`. Under every `method` the test
        is Wald's on the quantity's link scale, so it agrees with the coefficients' own tests.
    """
    if (adjust := adjust or "none") not in ADJUSTMENTS:
        raise ValueError(f"adjust must be one of {', '.join(map(repr, ADJUSTMENTS))}, not {adjust!r}.")
    if not (names := as_names(by)):
        raise ValueError("contrasts needs the factor whose levels are compared, as in by='species'.")
    shown = as_names([*as_names(within), *names])
    if parm is None or (parm == "mean" and parm not in self.catalogue.quantities):
        cells = marginal_means(self.catalogue, None, shown, at, scale)
    elif scale != "response":
        raise ValueError("scale= is for marginal means. Name a parameter's link scale itself, as in 'log_z'.")
    else:
        cells = quantity_cells(self.catalogue, parm, shown, at)
    pairs = _pairs(self, _families(cells, names), names, reference)
    targets = [(_ratio if ratio else _difference)(a.target, b.target) for a, b in pairs]
    table = as_frame(targets, compute(self, targets, alpha, method, **bootstrap))
    statistic, df = _tests(self.fit, pairs)
    pvalue = 2 * special.stdtr(df, -np.abs(statistic))
    # Comparisons without a p-value are not counted.
    strata: dict[tuple[Any, ...], list[int]] = {}
    for row in np.flatnonzero(~np.isnan(pvalue)).tolist():
        levels = pairs[row][0].levels
        strata.setdefault(tuple(levels[name] for name in shown if name not in names), []).append(row)
    adjusted = pvalue.copy()
    for rows in strata.values():
        if adjust == "tukey":
            adjusted[rows] = _tukey(statistic[rows], df[rows], [pairs[row] for row in rows], names)
        elif adjust != "none":
            adjusted[rows] = _adjusted(pvalue[rows], adjust)
    return table.assign(statistic=statistic, pvalue=pvalue, pvalue_adjusted=adjusted)


def _family_of(cell: Cell, by: Sequence[str]) -> tuple[Any, ...]:
    return tuple(level for name, level in cell.levels.items() if name not in by)


def _families(cells: Sequence[Cell], by: Sequence[str]) -> list[list[Cell]]:
    """The sets of two or more cells that differ only in `by`."""
    families: dict[tuple[Any, ...], list[Cell]] = {}
    for cell in cells:
        families.setdefault(_family_of(cell, by), []).append(cell)
    if not (found := [family for family in families.values() if len(family) > 1]):
        raise ValueError(
            f"No two levels of {', '.join(by)} occur with the same levels of the other factors, so there is "
            "nothing to compare. Add those factors to by=, or give more values in at=."
        )
    return found


def _pairs(results: "Results", families: list[list[Cell]], by: Sequence[str], reference: Any) -> list[Pair]:
    if reference is None:
        if (count := sum(len(family) * (len(family) - 1) // 2 for family in families)) > _MOST_PAIRS:
            raise ValueError(
                f"That would be {count:,} comparisons. Give a reference=, or fewer levels in at=."
            )
        return [pair for family in families for pair in combinations(family, 2)]
    given = reference if isinstance(reference, tuple | list) else [reference]
    if len(given) != len(by):
        raise ValueError(f"reference= needs one level for each of {', '.join(by)}.")
    settings = results.catalogue.settings
    wanted = {
        n: settings.value(n, v) if n in settings.design.variables else v
        for n, v in zip(by, given, strict=True)
    }
    pairs = [
        (cell, base)
        for family in families
        for base in family
        if wanted.items() <= base.levels.items()
        for cell in family
        if cell is not base
    ]
    if not pairs:
        raise ValueError(f"The reference {reference!r} is not among the levels that are compared.")
    return pairs


def _difference(a: Target, b: Target) -> Target:
    return Target(f"{a.label} - {b.label}", lambda x: a.value(x) - b.value(x), refusal=a.refusal or b.refusal)


def _ratio(a: Target, b: Target) -> Target:
    if a.link.limits[0] < 0:
        raise ValueError(f"{a.label} need not be positive, so its ratios mean nothing. Leave out ratio=True.")
    label, refusal = f"{a.label} / {b.label}", a.refusal or b.refusal
    return Target(label, lambda x: np.log(a.value(x) / b.value(x)), LOG.inverse, LOG, refusal=refusal)


@np.errstate(all="ignore")
def _tests(fit: Fit, pairs: Sequence[Pair]) -> tuple[Floats, Floats]:
    """Each pair's t statistic on the link scale, signed as its difference, and its degrees of freedom."""
    each = {id(cell): cell.target for pair in pairs for cell in pair}
    at = {
        key: np.r_[t.value(fit.x), t.linked(fit.x), complex_step.gradient(t.linked, fit.x)]
        for key, t in each.items()
    }
    gaps = np.array([at[id(a)] - at[id(b)] for a, b in pairs])
    errors, df = errors_and_df(fit, gaps[:, 2:])
    return np.sign(gaps[:, 0]) * np.abs(gaps[:, 1]) / errors, df


@np.errstate(divide="ignore")
def _adjusted(pvalues: Floats, adjust: str) -> Floats:
    if adjust == "holm":  # statsmodels' own runs the garbage collector, which takes far longer than the tests
        order = np.argsort(pvalues)
        raised = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
        return np.minimum(raised, 1)[np.argsort(order)]
    from statsmodels.stats.multitest import multipletests

    return multipletests(pvalues, method=adjust)[1]


def _tukey(statistic: Floats, df: Floats, pairs: Sequence[Pair], by: Sequence[str]) -> Floats:
    """The studentised range within a family of levels, and Bonferroni's bound across families."""
    from scipy.stats import studentized_range

    members: dict[tuple[Any, ...], set[int]] = {}
    for pair in pairs:
        members.setdefault(_family_of(pair[0], by), set()).update(map(id, pair))
    sizes = [len(members[_family_of(first, by)]) for first, _ in pairs]
    return np.minimum(studentized_range.sf(np.sqrt(2) * np.abs(statistic), sizes, df) * len(members), 1)
