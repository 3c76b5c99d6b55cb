"""Diagnostics of a survival assay's design, judged overall and for each fixed group."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.errors import DesignWarning, Diagnostic, listing
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design
from tlsmixed.targets import rows

_ENOUGH = 3
_DISAGREEMENT = 3.3  # standard errors between the controls and the plateau: one fit in a thousand by chance


class Groups:
    """The cells of the factors that the death time line depends on."""

    def __init__(self, design: Design, curve: DeathTime) -> None:
        names = dict.fromkeys(
            v for parameter in (curve.critical, "z") for v in design.fixed[parameter].variables
        )
        factors = [name for name in names if design.variables[name].levels is not None]
        self.cells, self.codes = design.cells(factors) if factors else ([{}], np.zeros(design.nobs, np.intp))

    def place(self, group: int) -> str:
        return ", ".join(f"{name}={level}" for name, level in self.cells[group].items())

    def concern(self, flags: Flags, code: str, message: str, action: str) -> Iterator[Diagnostic]:
        if flags.any():
            where = (
                ""
                if flags.all()
                else " for " + listing([f"[{self.place(g)}]" for g in np.flatnonzero(flags).tolist()])
            )
            yield Diagnostic(code, f"{message}{where}.", action, DesignWarning)

    def extremes(self, groups: Integers, values: Floats) -> tuple[Floats, Floats]:
        least, most = np.full(len(self.cells), np.inf), np.full(len(self.cells), -np.inf)
        np.minimum.at(least, groups, values)
        np.maximum.at(most, groups, values)
        return least, most


def design_concerns(fit: Fit, curve: Survival) -> list[Diagnostic]:
    design = fit.likelihood.design
    groups, exposed = Groups(design, curve), design.covariates["time"] > 0
    survival = fit.likelihood.family.scaled(design.response)
    weights = fit.likelihood.frequencies * (1 if design.response.trials is None else design.response.trials)

    temp_codes, temps = pd.factorize(design.covariates["temp"][exposed])
    time_codes, times = pd.factorize(design.covariates["time"][exposed])
    cell_codes, cells = pd.factorize(
        (groups.codes[exposed] * len(temps) + temp_codes) * len(times) + time_codes
    )
    means = np.bincount(cell_codes, (survival * weights)[exposed]) / np.bincount(cell_codes, weights[exposed])
    series, cell_times = np.divmod(cells, len(times))
    cell_groups = series // len(temps)
    return [
        *sparseness(groups, series, cell_groups * len(times) + cell_times, temps, len(times)),
        *span(groups, *groups.extremes(cell_groups, means), curve.bounds),
        *extrapolation(fit, curve, groups, *groups.extremes(cell_groups, temps[series % len(temps)])),
        *(() if exposed.all() else _controls(fit, groups, ~exposed, survival)),
    ]


def sparseness(
    groups: Groups, series: Integers, group_times: Integers, temps: Floats, n_times: int
) -> Iterator[Diagnostic]:
    """`series` and `group_times` number each cell by its group and its temperature, or its duration."""
    count, (distinct, lengths) = len(groups.cells), np.unique(series, return_counts=True)
    yield from groups.concern(
        np.bincount(distinct // len(temps), minlength=count) < _ENOUGH,
        "few_temperatures",
        f"Fewer than {_ENOUGH} temperatures were assayed",
        "z is weakly determined, or not at all. Assay more temperatures, or hold z with fixed=.",
    )
    few = np.bincount(np.unique(group_times) // n_times, minlength=count) < _ENOUGH
    yield from groups.concern(
        few,
        "few_durations",
        f"Fewer than {_ENOUGH} durations were assayed",
        "z and k are weakly told apart, or not at all. Assay more durations, and use profile intervals.",
    )
    short = distinct[(lengths < _ENOUGH) & ~few[distinct // len(temps)]]
    if len(short):
        named = sorted((int(each // len(temps)), temps[each % len(temps)]) for each in short[:100])
        places: Sequence[str] = [f"{temp:g} [{groups.place(g)}]".removesuffix(" []") for g, temp in named]
        yield Diagnostic(
            "few_durations_at_temperature",
            f"Fewer than {_ENOUGH} durations were assayed at the temperatures {listing(places, len(short))}.",
            "The curve there is borrowed from the other temperatures. Check the fit by eye.",
            DesignWarning,
        )


def span(groups: Groups, least: Floats, most: Floats, bounds: tuple[float, float]) -> Iterator[Diagnostic]:
    """What the mean survival of the cells, from `least` to `most` in each group, fails to show."""
    lower, upper = bounds
    half, high, low = (lower + share * (upper - lower) for share in (0.5, 0.8, 0.2))
    no_deaths, no_survivors = least >= upper, most <= lower
    varied, harsher, milder = (
        ~no_deaths & ~no_survivors,
        "Assay harsher conditions.",
        "Assay milder conditions.",
    )
    yield from groups.concern(
        no_deaths, "no_deaths", "There are no deaths", f"The curve is not determined. {harsher}"
    )
    yield from groups.concern(
        no_survivors & ~no_deaths,
        "no_survivors",
        "There are no survivors",
        f"The curve is not determined. {milder}",
    )
    yield from groups.concern(
        varied & ((least > half) | (most < half)),
        "never_crosses_half",
        f"Survival never crosses {half:g}",
        "The midpoint is extrapolated. Assay conditions on both sides of it.",
    )
    yield from groups.concern(
        varied & (most <= high),
        "no_upper_plateau",
        f"Survival never exceeds {high:g}",
        f"`up` is poorly determined. {milder}",
    )
    yield from groups.concern(
        varied & (least >= low),
        "no_lower_plateau",
        f"Survival never falls below {low:g}",
        f"`low` is poorly determined. {harsher}",
    )


def extrapolation(
    fit: Fit, curve: DeathTime, groups: Groups, coolest: Floats, hottest: Floats
) -> Iterator[Diagnostic]:
    predictor = fit.likelihood.predictors[curve.critical]
    if predictor.names:
        critical = predictor.linked(fit.x, rows.fitted_rows(fit.likelihood.design).fixed[curve.critical])
        means = np.bincount(groups.codes, critical) / np.bincount(groups.codes)
        yield from groups.concern(
            (means < coolest) | (means > hottest),
            "extrapolated",
            f"{curve.critical} lies outside the assayed temperatures",
            "It is extrapolated. Choose a tref within the assayed durations, or assay nearer to it.",
        )


def _controls(fit: Fit, groups: Groups, controls: Flags, survival: Floats) -> Iterator[Diagnostic]:
    likelihood = fit.likelihood
    fitted = rows.fitted_rows(likelihood.design)
    mean, values = rows.distribution(
        likelihood, fit.x, fitted, rows.effects_at(likelihood, fitted, fit.blups)
    )
    weights = controls * likelihood.frequencies
    excess = np.bincount(groups.codes, weights * (survival - mean))
    variance = np.bincount(groups.codes, weights * likelihood.family.variance(mean, values))
    # Half an individual is allowed for, or one death against an up of 0.999 would be a disagreement.
    slack = 0 if fitted.trials is None else 0.5 / fitted.trials[controls].mean()
    yield from groups.concern(
        (np.abs(excess) - slack > _DISAGREEMENT * np.sqrt(variance)) & (variance > 0),
        "controls_disagree",
        "The controls' survival disagrees with the fitted plateau `up`",
        "Handling may kill in the assays but not the controls, or the reverse. Compare a fit without them.",
    )
