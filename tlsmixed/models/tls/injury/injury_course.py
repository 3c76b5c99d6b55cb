"""Every group's dose, survival and band along any one trace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.trace import Trace, read_clock
from tlsmixed.data.trace_periods import Periods, period_ends
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.own_levels import OwnLevels
from tlsmixed.models.tls.injury.average_injury import AverageInjury
from tlsmixed.models.tls.injury.group_injury import GroupInjury, exposure_of, knots_for
from tlsmixed.models.tls.injury.injury_band import SurvivalBand
from tlsmixed.models.tls.injury.injury_checks import extrapolated_damage
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.lethal_time import death_time_curve, survival_parameters
from tlsmixed.results.posterior_inference import PosteriorInference
from tlsmixed.targets.target import GroupLevel, with_effects

OUTCOMES = ("dose", "survival", "survival_lower", "survival_upper")
# The draws that are integrated at one time, which bounds the memory for their complex arrays.
_BATCH = 50


@dataclass(frozen=True, eq=False)
class InjuryCourse:
    """The options of `heat_injury`. Each group has its setting, and the random levels that it names."""

    fit: Fit
    draws: PosteriorInference | None
    settings: Sequence[Mapping[str, Any]]
    levels: Sequence[Sequence[GroupLevel]]
    effects: str
    alpha: float
    assays: Assayed
    cutoff: float | None
    repair: Repair | None
    reset: Any
    time_unit: str | None
    _profiled: dict[bytes, float] = field(default_factory=dict)

    @property
    def is_averaged(self) -> bool:
        likelihood = self.fit.likelihood
        read = survival_parameters(death_time_curve(likelihood))
        return self.effects == "marginal" and any(
            name in read for b in likelihood.blocks for name in b.parameters
        )

    def periods(self, time: pd.Index, steps: Floats) -> Periods | None:
        if self.reset is None:
            return None
        return Periods.of(
            read_clock(time, self.time_unit)[1], steps, period_ends(time, self.time_unit, self.reset)
        )

    def groups(self, trace: Trace, periods: Periods | None = None) -> list[GroupInjury | None]:
        """Each group under a trace, or None if it cannot be estimated."""
        likelihood, assays = self.fit.likelihood, self.assays
        knots = knots_for(likelihood, self.settings, trace.temp)
        exposure = exposure_of(trace, knots, assays.sign, self.cutoff, self.repair, assays.unit, periods)
        groups = (GroupInjury(likelihood, setting, knots, exposure) for setting in self.settings)
        return [
            group if group.estimable and all(level.code >= 0 for level in levels) else None
            for group, levels in zip(groups, self.levels, strict=True)
        ]

    def band(self, group: GroupInjury, levels: Sequence[GroupLevel]) -> SurvivalBand:
        own = OwnLevels(self.fit, [levels]) if levels else None
        accumulated = group.accumulate(own.points[0] if own else self.fit.x)
        return SurvivalBand(self.fit, self.alpha, group, accumulated, self._profiled, own)

    def along(self, trace: Trace, only_last: bool = False) -> tuple[Floats, list[list[tuple[str, str]]]]:
        """An array of outcomes by groups by readings, and each group's diagnostics as codes and details."""
        periods = self.periods(trace.time, trace.steps)
        given = np.arange(len(trace.temp)) if periods is None else np.flatnonzero(periods.place % 1 == 0)
        given = given[-1:] if only_last else given
        outcomes, details = np.full((len(OUTCOMES), len(self.settings), len(given)), np.nan), []
        for g, (group, levels) in enumerate(zip(self.groups(trace, periods), self.levels, strict=True)):
            if group is None:
                details.append([("not_estimable", "")])
                continue
            band, determined = self.band(group, levels), True
            if self.draws is not None:
                x = with_effects(self.draws.x, self.draws.effects, levels)
                course = AverageInjury(group) if self.is_averaged else group
                outcomes[:, g] = _posterior_outcomes(course.outcomes, x, given, self.alpha)
            elif self.is_averaged:
                found, determined = AverageInjury(group).with_band(self.fit, self.alpha)
                outcomes[:, g] = found[:, given]
            else:
                survival, (lower, upper, determined) = (
                    group.survival(band.x, band.accumulated),
                    band.limits(only_last),
                )
                outcomes[:, g] = with_limits(band.accumulated.dose, survival, lower, upper)[:, given]
            undetermined = [] if determined else [("dose_not_determined", "")]
            details.append([*extrapolated_damage(group, band.accumulated), *undetermined])
        return outcomes, details


def with_limits(dose: Floats, survival: Floats, lower: Floats, upper: Floats) -> Floats:
    """The `OUTCOMES`, with a band that holds the estimate."""
    return np.array([dose, survival, np.minimum(lower, survival), np.maximum(upper, survival)])


def _posterior_outcomes(
    outcomes: Callable[[Floats], Any], draws: Floats, readings: Any, alpha: float
) -> list[Floats]:
    doses, survivals = np.empty((2, len(draws), len(readings)))
    for batch in (slice(first, first + _BATCH) for first in range(0, len(draws), _BATCH)):
        doses[batch], survivals[batch] = (each[..., readings] for each in outcomes(draws[batch]))
    limits = np.quantile(survivals, [0.5, alpha / 2, 1 - alpha / 2], axis=0, overwrite_input=True)
    return [np.median(doses, axis=0, overwrite_input=True), *limits]
