"""Pairwise comparisons of a target across the levels of a factor."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.curves.links import LOG
from tlsmixed.curves.survival import DeathTime
from tlsmixed.intervals import simultaneous
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.simultaneous import ADJUSTMENTS, LargestT
from tlsmixed.numerics import functions
from tlsmixed.results.inference import Inference
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.marginal_means import marginal_cells
from tlsmixed.targets.reference_grid import Cell, as_names, quantity_cells
from tlsmixed.targets.settings import Settings
from tlsmixed.targets.target import Target, of_values

_MOST_PAIRS = 20_000

Pair = tuple[Cell, Cell]


class Compared(NamedTuple):
    """A quantity or else the mean, any covariate in which it has a `slope`, and the factors to compare."""

    parm: str | None
    slope: str | None
    by: list[str]
    within: list[str]

    @classmethod
    def read(cls, catalogue: Catalogue, parm: Any, slope: str | None, by: Any, within: Any, at: Any) -> Self:
        """The first argument of `contrasts` may also be the factor itself, or the covariate of a slope."""
        design = catalogue.likelihood.design
        covariates = [*design.variables, *design.covariate_names.values()]
        is_quantity = isinstance(parm, str) and parm.partition("[")[0] in (*catalogue.quantities, "mean")
        if by is None and (not is_quantity or parm in covariates):
            parm, by = None, parm
            _require_exposure(catalogue, as_names(by), [*as_names(within), *(at or ())])
        elif not is_quantity and parm in covariates and slope is None:
            if parm in design.variables and design.variables[parm].levels:
                raise ValueError(
                    f"{parm!r} is a factor. To compare its levels at each of {by!r}, use within=."
                )
            parm, slope = None, parm
        elif parm == "mean" and parm not in catalogue.quantities:
            parm = None
        if not (by := as_names(by)):
            raise ValueError("contrasts needs the factor whose levels are compared, as in by='species'.")
        return cls(parm, slope, by, as_names(within))

    def pairs(
        self,
        catalogue: Catalogue,
        at: Mapping[str, Any] | None,
        reference: Any,
        needs_reference: bool,
        scale: str | None,
        effects: str,
        weights: str,
    ) -> list[Pair]:
        """The pairs of cells that differ only in `by`. If a reference is needed, it defaults to the first."""
        shown = as_names([*self.within, *self.by])
        if self.parm is None or self.slope or (effects, weights) != ("typical", "equal"):
            cells = marginal_cells(catalogue, self.parm, self.slope, shown, at, scale, effects, weights)
        elif scale not in (None, "response"):
            raise ValueError("scale= is for marginal means. Name a link scale itself, as in 'log_z'.")
        else:
            cells = quantity_cells(catalogue, self.parm, shown, at)
        if needs_reference and reference is None:
            reference = [cells[0].levels[name] for name in self.by]
        return _pairs(catalogue.settings, _families(cells, self.by), self.by, reference)


def _require_exposure(catalogue: Catalogue, by: Sequence[str], given: Sequence[str]) -> None:
    """A factor alone could mean a thermal assay's critical temperature as well as its response."""
    curve, axes = catalogue.likelihood.curve, catalogue.likelihood.design.covariate_names.values()
    if by and isinstance(curve, DeathTime) and {*by, *given}.isdisjoint(axes):
        raise ValueError(
            f"Say what to compare, as in contrasts({curve.parameters[0].name!r}, by={by[0]!r}). To compare "
            f"the response, give {' and '.join(map(repr, axes))} in at=."
        )


def contrast_table(
    inference: Inference,
    compared: Compared,
    pairs: Sequence[Pair],
    adjust: str,
    ratio: bool | str,
    alpha: float,
    **options: Any,
) -> pd.DataFrame:
    """Each pair's difference or ratio, with its interval and its test. `options` go to the intervals."""
    if adjust not in ADJUSTMENTS:
        raise ValueError(f"adjust must be one of {', '.join(map(repr, ADJUSTMENTS))}, not {adjust!r}.")
    if ratio not in (False, True, "odds"):
        raise ValueError(f"ratio must be False, True or 'odds', not {ratio!r}.")
    check_alpha(alpha)
    contrast = _odds_ratio if ratio == "odds" else _ratio if ratio else _difference
    targets = [contrast(a.target, b.target) for a, b in pairs]
    tests, alphas = inference.compare([(a.target, b.target) for a, b in pairs]), np.full(len(pairs), alpha)
    if "pvalue" in tests:
        tests["pvalue_adjusted"], alphas = _adjusted(inference, compared, pairs, tests, adjust, alpha)
    table = as_frame(targets, inference.intervals(targets, alphas, **options))
    table = table.assign(**{name: column for name, column in tests.items() if name != "df"})
    return table.rename_axis(columns=pairs[0][0].heading)


def _adjusted(
    inference: Inference,
    compared: Compared,
    pairs: Sequence[Pair],
    tests: Mapping[str, Floats],
    adjust: str,
    alpha: float,
) -> tuple[Floats, Floats]:
    """Each row's adjusted p-value and the alpha of its interval, at each level of `within` apart.

    Comparisons without a p-value are not counted. Tukey's and Dunnett's adjustments hold within a family of
    levels, and Bonferroni's bound joins the families.
    """
    statistic, df, pvalue = (tests[name] for name in ("statistic", "df", "pvalue"))
    strata: dict[tuple[Any, ...], dict[tuple[Any, ...], list[int]]] = {}
    for row in np.flatnonzero(~np.isnan(pvalue)).tolist():
        cell = pairs[row][0]
        stratum = tuple(cell.levels[name] for name in compared.within if name not in compared.by)
        strata.setdefault(stratum, {}).setdefault(_family_of(cell, compared.by), []).append(row)
    adjusted, alphas = pvalue.copy(), np.full(len(pairs), alpha)
    for families in strata.values():
        if adjust in ("tukey", "dunnett"):
            for rows in families.values():
                largest = _largest(inference, [pairs[row] for row in rows], adjust)
                adjusted[rows] *= largest.multiple(statistic[rows], df[rows]) * len(families)
                alphas[rows] = largest.alpha(alpha / len(families), df[rows])
        elif adjust != "none":
            rows = [row for family in families.values() for row in family]
            adjusted[rows] = simultaneous.adjusted_pvalues(pvalue[rows], adjust)
            alphas[rows] = simultaneous.adjusted_alpha(alpha, len(rows), adjust)
    return np.minimum(adjusted, 1), alphas


def _largest(inference: Inference, family: Sequence[Pair], adjust: str) -> LargestT:
    """The distribution of a family's largest statistic."""
    if adjust == "tukey" or len(family) == 1:
        return simultaneous.tukey(len({id(cell) for pair in family for cell in pair}))
    cells = inference.covariance([family[0][1].target, *(cell.target for cell, _ in family)])
    return simultaneous.dunnett(cells[1:, 1:] - cells[:1, 1:] - cells[1:, :1] + cells[0, 0])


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
    return of_values(f"{a.label} - {b.label}", (a, b), np.subtract)


def _ratio(a: Target, b: Target) -> Target:
    if a.link.limits[0] < 0:
        raise ValueError(f"{a.label} need not be positive, so its ratios mean nothing. Leave out ratio=True.")
    return of_values(
        f"{a.label} / {b.label}", (a, b), lambda a, b: np.log(a / b), natural=LOG.inverse, link=LOG
    )


def _odds_ratio(a: Target, b: Target) -> Target:
    if a.link.limits[0] < 0 or a.link.limits[1] > 1:
        raise ValueError(f"{a.label} is not a probability, so it has no odds. Leave out ratio='odds'.")

    def log_ratio(first: Floats, second: Floats) -> Floats:
        return functions.logit(first) - functions.logit(second)

    return of_values(f"odds({a.label}) / odds({b.label})", (a, b), log_ratio, natural=LOG.inverse, link=LOG)
