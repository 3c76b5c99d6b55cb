"""Pairwise comparisons of a target across the levels of a factor."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.curves.links import LOG
from tlsmixed.results.inference import Inference
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.reference_grid import Cell, as_names, marginal_means, quantity_cells
from tlsmixed.targets.settings import Settings
from tlsmixed.targets.target import Target, combined

ADJUSTMENTS = ("holm", "tukey", "bonferroni", "sidak", "fdr_bh", "fdr_by", "none")
_MOST_PAIRS = 20_000

Pair = tuple[Cell, Cell]


def contrast_pairs(
    catalogue: Catalogue,
    parm: str | None,
    by: Sequence[str],
    within: Sequence[str],
    at: Mapping[str, Any] | None,
    reference: Any,
    scale: str,
) -> list[Pair]:
    """The pairs of cells that differ only in their levels of `by`."""
    if not by:
        raise ValueError("contrasts needs the factor whose levels are compared, as in by='species'.")
    shown = as_names([*within, *by])
    if parm is None or (parm == "mean" and parm not in catalogue.quantities):
        cells = marginal_means(catalogue, None, shown, at, scale)
    elif scale != "response":
        raise ValueError("scale= is for marginal means. Name a parameter's link scale itself, as in 'log_z'.")
    else:
        cells = quantity_cells(catalogue, parm, shown, at)
    return _pairs(catalogue.settings, _families(cells, by), by, reference)


def contrast_table(
    inference: Inference,
    pairs: Sequence[Pair],
    by: Sequence[str],
    within: Sequence[str],
    adjust: str,
    ratio: bool,
    **options: Any,
) -> pd.DataFrame:
    """Each pair's difference or ratio, with its interval and its test. `options` go to the intervals."""
    if adjust not in ADJUSTMENTS:
        raise ValueError(f"adjust must be one of {', '.join(map(repr, ADJUSTMENTS))}, not {adjust!r}.")
    targets = [(_ratio if ratio else _difference)(a.target, b.target) for a, b in pairs]
    table = as_frame(targets, inference.intervals(targets, **options))
    tests = inference.compare([(a.target, b.target) for a, b in pairs])
    if "pvalue" in tests:
        tests["pvalue_adjusted"] = _adjust_within(tests, pairs, by, within, adjust)
    return table.assign(**{name: column for name, column in tests.items() if name != "df"})


def _adjust_within(
    tests: Mapping[str, Floats], pairs: Sequence[Pair], by: Sequence[str], within: Sequence[str], adjust: str
) -> Floats:
    """Adjust the p-values at each level of `within` apart. Comparisons without one are not counted."""
    statistic, df, pvalue = (tests[name] for name in ("statistic", "df", "pvalue"))
    strata: dict[tuple[Any, ...], list[int]] = {}
    for row in np.flatnonzero(~np.isnan(pvalue)).tolist():
        levels = pairs[row][0].levels
        strata.setdefault(tuple(levels[name] for name in within if name not in by), []).append(row)
    adjusted = pvalue.copy()
    for rows in strata.values():
        if adjust == "tukey":
            adjusted[rows] = _tukey(statistic[rows], df[rows], [pairs[row] for row in rows], by)
        elif adjust != "none":
            adjusted[rows] = _adjusted(pvalue[rows], adjust)
    return adjusted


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


def _pairs(settings: Settings, families: list[list[Cell]], by: Sequence[str], reference: Any) -> list[Pair]:
    if reference is None:
        if (count := sum(len(family) * (len(family) - 1) // 2 for family in families)) > _MOST_PAIRS:
            raise ValueError(
                f"That would be {count:,} comparisons. Give a reference=, or fewer levels in at=."
            )
        return [pair for family in families for pair in combinations(family, 2)]
    given = reference if isinstance(reference, tuple | list) else [reference]
    if len(given) != len(by):
        raise ValueError(f"reference= needs one level for each of {', '.join(by)}.")
    wanted = {
        n: settings.value(n, v) if n in settings.design.variables or n in settings.groups.labels else v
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
    return combined(f"{a.label} - {b.label}", (a, b), lambda x, a, b: a.value(x) - b.value(x))


def _ratio(a: Target, b: Target) -> Target:
    if a.link.limits[0] < 0:
        raise ValueError(f"{a.label} need not be positive, so its ratios mean nothing. Leave out ratio=True.")
    label = f"{a.label} / {b.label}"
    return combined(
        label, (a, b), lambda x, a, b: np.log(a.value(x) / b.value(x)), natural=LOG.inverse, link=LOG
    )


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
