"""Diagnostics of an assay's design, judged for each group that has a death time line of its own."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.one_axis import OneAxis
from tlsmixed.curves.sigmoids import SIGMOIDS
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.data.levels import factorise
from tlsmixed.errors import DesignWarning, Diagnostic, IdentificationWarning, listing
from tlsmixed.families.censored.censoring import ends_of
from tlsmixed.families.censored.moving_times import MovingTime
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design
from tlsmixed.models.tls.assayed_range import assayed_temps, exposed_rows
from tlsmixed.models.tls.fixed_groups import group_label, groups_by, line_factors, with_label
from tlsmixed.models.tls.moving.moving_curves import MovingLine
from tlsmixed.models.tls.tls_starts import shape_error
from tlsmixed.numerics import functions
from tlsmixed.targets import rows

#: The temperatures, and the durations at each, that a line needs.
_ENOUGH = 3
#: A plateau shows in the data if some treatment comes within this share of the range of it.
_NEAR_PLATEAU = 0.2
#: Standard errors between the controls and the plateau: one fit in a thousand by chance.
_DISAGREEMENT = 3.3
#: The standard error of log z or log k from which its interval spans a factor of three.
_WEAK_SHAPE = 0.28
_HARSHER, _MILDER = "Assay harsher conditions.", "Assay milder conditions."


class _Treatments:
    """The combinations of group, temperature and any duration that were assayed. Controls are not among them.

    `group`, `temp` and `time` hold each treatment's codes, and `series` one for its group and temperature.
    """

    def __init__(self, design: Design, curve: DeathTime) -> None:
        self.groups, self.group_of_row = groups_by(design, line_factors(design, curve))
        self.exposed = exposed = exposed_rows(design)
        temps = assayed_temps(design) if "temp" in design.covariates else np.zeros(design.nobs)
        temp_codes, self.temps = pd.factorize(temps[exposed])
        time_codes, times = pd.factorize(design.covariates.get("time", np.ones(design.nobs))[exposed])
        self.n_times = len(times)
        series = self.group_of_row[exposed] * len(self.temps) + temp_codes
        treatments = factorise(series * self.n_times + time_codes)
        self._of_row, (self.series, self.time) = treatments.codes, np.divmod(treatments.levels, self.n_times)
        self.group, self.temp = np.divmod(self.series, len(self.temps))

    def means(self, values: Floats | Flags, weights: Floats) -> Floats:
        """Each treatment's weighted mean of a value for each row."""
        weights = weights[self.exposed]
        return np.bincount(self._of_row, values[self.exposed] * weights) / np.bincount(self._of_row, weights)

    def extremes(self, values: Floats) -> tuple[Floats, Floats]:
        """Each group's least and greatest of a value for each treatment."""
        least, most = np.full(len(self.groups), np.inf), np.full(len(self.groups), -np.inf)
        np.minimum.at(least, self.group, values)
        np.maximum.at(most, self.group, values)
        return least, most

    def too_few(self, codes: np.ndarray, count: int) -> Flags:
        """The groups with too few distinct values of a code that is below `count`."""
        pairs = factorise(self.group * count + codes).levels
        return np.bincount(pairs // count, minlength=len(self.groups)) < _ENOUGH

    def report(self, flags: Flags, code: str, message: str, action: str) -> Iterator[Diagnostic]:
        """A diagnostic if any group is flagged. It names them, unless all are."""
        if (count := np.count_nonzero(flags)) == len(flags):
            yield Diagnostic(code, f"{message}.", action, DesignWarning)
        elif count:
            labels = [f"[{group_label(self.groups[g])}]" for g in np.flatnonzero(flags).tolist()]
            yield Diagnostic(code, f"{message} for {listing(labels)}.", action, DesignWarning)


def survival_diagnostics(fit: Fit, curve: Survival) -> list[Diagnostic]:
    design = fit.likelihood.design
    treatments, survival = _Treatments(design, curve), fit.likelihood.family.scaled(design.response)
    weights = fit.likelihood.frequencies * (1 if design.response.trials is None else design.response.trials)
    least, most = treatments.extremes(treatments.means(survival, weights))
    return [
        *_few_temperatures(treatments),
        *_few_durations(treatments),
        *_midpoint_unseen(treatments, least, most, curve.bounds),
        *_plateaus_unseen(treatments, least, most, curve.bounds),
        *_extrapolated(treatments, fit, curve),
        *_controls_disagree(treatments, fit, survival),
        *_weak_shape(fit),
    ]


def one_axis_diagnostics(fit: Fit, curve: OneAxis) -> list[Diagnostic]:
    """A plateau may lie at any height, as for Fv/Fm, so treatments are placed on the fitted curve.

    A fit can always put a plateau through the last treatment, so it takes two to show one away from a bound.
    """
    likelihood, design = fit.likelihood, fit.likelihood.design
    treatments, survival = _Treatments(design, curve), likelihood.family.scaled(design.response)
    weights, fitted = likelihood.frequencies, rows.fitted_rows(design)
    values = rows.working_values(likelihood, fit.x, fitted, rows.effects_at(likelihood, fitted, fit.blups))
    log_dose = curve.log_dose(functions, values | curve.columns(design.covariates))
    remaining = SIGMOIDS[curve.shape].surviving(functions, values["k"] * log_dose)
    remaining = treatments.means(remaining, weights)
    least, most = treatments.extremes(remaining)
    lowest, highest = treatments.extremes(treatments.means(survival, weights))
    no_deaths, no_survivors = lowest >= curve.bounds[1], highest <= curve.bounds[0]
    varied = ~no_deaths & ~no_survivors
    crosses = (least <= 0.5) & (most >= 0.5)
    (lower, upper), count = curve.bounds, len(treatments.groups)
    shows_up = np.bincount(treatments.group, remaining > 1 - _NEAR_PLATEAU, count) > 1
    shows_up |= np.bincount(treatments.group_of_row, ~treatments.exposed) > 0
    shows_up |= highest > upper - _NEAR_PLATEAU * (upper - lower)
    shows_low = np.bincount(treatments.group, remaining < _NEAR_PLATEAU, count) > 1
    shows_low |= lowest < lower + _NEAR_PLATEAU * (highest - lower)
    if design.fixed["k"].constant:  # a steepness that other groups have shown leaves one treatment enough
        shows_up |= shows_up.any() & (most > 1 - _NEAR_PLATEAU)
        shows_low |= shows_low.any() & (least < _NEAR_PLATEAU)
    codes, count, plural = treatments.time, treatments.n_times, "durations"
    if curve.axis == "temp":
        codes, count, plural = treatments.temp, len(treatments.temps), "temperatures"
    found = [
        (
            treatments.too_few(codes, count),
            f"few_{plural}",
            f"Fewer than {_ENOUGH} {plural} were assayed",
            f"The curve is weakly determined, or not at all. Assay more {plural}.",
        ),
        (
            varied & ~crosses & (curve.critical not in likelihood.fixed),
            "extrapolated",
            f"{curve.critical} lies outside the assayed {plural}",
            "It is extrapolated. Assay conditions on both sides of it.",
        ),
        (
            varied & ~shows_up & ("up" not in likelihood.fixed),
            "no_upper_plateau",
            "The data do not show the upper plateau",
            f"`up` is poorly determined. {_MILDER}",
        ),
        (
            varied & ~shows_low & ("low" not in likelihood.fixed),
            "no_lower_plateau",
            "The data do not show the lower plateau",
            f"`low` is poorly determined. {_HARSHER}",
        ),
    ]
    return [
        *_no_change(treatments, no_deaths, no_survivors),
        *(diagnostic for each in found for diagnostic in treatments.report(*each)),
        *_controls_disagree(treatments, fit, survival),
        *_weak_shape(fit, "k"),
    ]


def event_time_diagnostics(fit: Fit, curve: DeathTime) -> list[Diagnostic]:
    """A treatment's survival runs from the share unaffected at the first look to that at the last."""
    design, weights, family = fit.likelihood.design, fit.likelihood.frequencies, fit.likelihood.family
    times = family.as_times(design.response) if isinstance(family, MovingTime) else design.response
    treatments, (lower, upper) = _Treatments(design, curve), ends_of(times)
    least = treatments.extremes(treatments.means(np.isinf(upper), weights))[0]
    most = treatments.extremes(treatments.means(lower > 0, weights))[1]
    return [
        *_few_temperatures(treatments),
        *_midpoint_unseen(treatments, least, most, (0, 1)),
        *_extrapolated(treatments, fit, curve),
    ]


def _few_temperatures(treatments: _Treatments) -> Iterator[Diagnostic]:
    return treatments.report(
        treatments.too_few(treatments.temp, len(treatments.temps)),
        "few_temperatures",
        f"Fewer than {_ENOUGH} temperatures were assayed",
        "z is weakly determined, or not at all. Assay more temperatures, or hold z with fixed=.",
    )


def _few_durations(treatments: _Treatments) -> Iterator[Diagnostic]:
    few = treatments.too_few(treatments.time, treatments.n_times)
    yield from treatments.report(
        few,
        "few_durations",
        f"Fewer than {_ENOUGH} durations were assayed",
        "z and k are weakly told apart, or not at all. Assay more durations, and use profile intervals.",
    )
    series = factorise(treatments.series)
    group, temp = np.divmod(series.levels, len(treatments.temps))
    if len(short := np.flatnonzero((np.bincount(series.codes) < _ENOUGH) & ~few[group])):
        named = sorted((group[each], treatments.temps[temp[each]]) for each in short[:100])
        places = [with_label(f"{degrees:g}", group_label(treatments.groups[g])) for g, degrees in named]
        yield Diagnostic(
            "few_durations_at_temperature",
            f"Fewer than {_ENOUGH} durations were assayed at the temperatures {listing(places, len(short))}.",
            "The curve there is borrowed from the other temperatures. Check the fit by eye.",
            DesignWarning,
        )


def _no_change(treatments: _Treatments, no_deaths: Flags, no_survivors: Flags) -> Iterator[Diagnostic]:
    undetermined = "The curve is not determined."
    yield from treatments.report(no_deaths, "no_deaths", "There are no deaths", f"{undetermined} {_HARSHER}")
    yield from treatments.report(
        no_survivors & ~no_deaths, "no_survivors", "There are no survivors", f"{undetermined} {_MILDER}"
    )


def _midpoint_unseen(
    treatments: _Treatments, least: Floats, most: Floats, bounds: tuple[float, float]
) -> Iterator[Diagnostic]:
    """`least` and `most` are each group's extremes of the treatments' mean survival."""
    no_deaths, no_survivors, half = least >= bounds[1], most <= bounds[0], sum(bounds) / 2
    yield from _no_change(treatments, no_deaths, no_survivors)
    yield from treatments.report(
        ~no_deaths & ~no_survivors & ((least > half) | (most < half)),
        "never_crosses_half",
        f"Survival never crosses {half:g}",
        "The midpoint is extrapolated. Assay conditions on both sides of it.",
    )


def _plateaus_unseen(
    treatments: _Treatments, least: Floats, most: Floats, bounds: tuple[float, float]
) -> Iterator[Diagnostic]:
    lower, upper = bounds
    low, high = (lower + share * (upper - lower) for share in (_NEAR_PLATEAU, 1 - _NEAR_PLATEAU))
    varied = (least < upper) & (most > lower)
    yield from treatments.report(
        varied & (most <= high),
        "no_upper_plateau",
        f"Survival never exceeds {high:g}",
        f"`up` is poorly determined. {_MILDER}",
    )
    yield from treatments.report(
        varied & (least >= low),
        "no_lower_plateau",
        f"Survival never falls below {low:g}",
        f"`low` is poorly determined. {_HARSHER}",
    )


def _extrapolated(treatments: _Treatments, fit: Fit, curve: DeathTime) -> Iterator[Diagnostic]:
    predictor = fit.likelihood.predictors[curve.critical]
    if predictor.names:
        coolest, hottest = treatments.extremes(treatments.temps[treatments.temp])
        critical = predictor.linked(fit.x, rows.fitted_rows(fit.likelihood.design).fixed[curve.critical])
        # A row that moves has its damage from a span of temperatures, of about z.
        own, design = fit.likelihood.curve, fit.likelihood.design
        leeway = own.paths.usual_z / 2 if isinstance(own, MovingLine) and design.moves else 0.0
        means = np.bincount(treatments.group_of_row, critical) / np.bincount(treatments.group_of_row)
        yield from treatments.report(
            (means < coolest - leeway) | (means > hottest + leeway),
            "extrapolated",
            f"{curve.critical} lies outside the assayed temperatures",
            "It is extrapolated. Choose a tref within the assayed durations, or assay nearer to it.",
        )


def _controls_disagree(treatments: _Treatments, fit: Fit, survival: Floats) -> Iterator[Diagnostic]:
    likelihood, controls = fit.likelihood, ~treatments.exposed
    if not controls.any():
        return
    fitted = rows.fitted_rows(likelihood.design)
    effects = rows.effects_at(likelihood, fitted, fit.blups)
    mean, values = rows.distribution(likelihood, fit.x, fitted, effects)
    weights = controls * likelihood.frequencies
    excess = np.bincount(treatments.group_of_row, weights * (survival - mean))
    variance = np.bincount(treatments.group_of_row, weights * likelihood.family.variance(mean, values))
    # Half an individual is allowed for, or one death against an up of 0.999 would be a disagreement.
    slack = 0 if fitted.trials is None else 0.5 / fitted.trials[controls].mean()
    yield from treatments.report(
        (np.abs(excess) - slack > _DISAGREEMENT * np.sqrt(variance)) & (variance > 0),
        "controls_disagree",
        "The controls' survival disagrees with the fitted plateau `up`",
        "Handling may kill in the assays but not the controls, or the reverse. Compare a fit without them.",
    )


def _weak_shape(fit: Fit, slopes: str = "z or k") -> Iterator[Diagnostic]:
    if fit.optimum.converged and fit.is_determined and shape_error(fit) > _WEAK_SHAPE:
        yield Diagnostic(
            "weak_shape",
            f"The data say little about {slopes}, so the likelihood may have maxima that were not found.",
            "Use profile intervals. More individuals or treatments, or a prior on k, would help.",
            IdentificationWarning,
        )
