"""What ramp(), trace(), `traces=` and `repair=` make of a `tls` model's parts."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tlsmixed.curves.links import LOG
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.data.durations import one_hour
from tlsmixed.data.regimes import Regimes
from tlsmixed.data.temperature import TEMP_UNITS
from tlsmixed.errors import FormulaError
from tlsmixed.families import Family
from tlsmixed.families.censored.event_times import EventTime
from tlsmixed.families.censored.moving_times import FailureTemperature, MovingTime, mirrored_flags
from tlsmixed.formula import Design, Formula
from tlsmixed.formula.plan import failure_temperature
from tlsmixed.models.tls.assay_errors import check_ramps
from tlsmixed.models.tls.moving.moving_curves import MovingLine, MovingSurvival
from tlsmixed.models.tls.moving.paths import Paths
from tlsmixed.models.tls.moving.static_equivalent import path_codes, usual_times

_REPAIR = Parameter("repair", "log_repair", LOG, closed=True)


class ExposureOptions:
    """The parts of a formula and the options by which a dose is more than a time at one temperature."""

    def __init__(
        self, formula: Formula, traces: Any, repair: Any, time_unit: str | None, stress: str
    ) -> None:
        self._called = {term.call()[0] for _, term in formula.first.fixed}
        self._is_temperature, self._time_unit = failure_temperature(formula) is not None, time_unit
        if not isinstance(repair, bool | np.bool_):
            raise ValueError(
                f"repair must be True or False, not {repair!r}. To hold its rate, pass repair=True and "
                "fixed={'repair': rate}."
            )
        if traces is not None and "trace" not in self._called:
            raise FormulaError("traces= is given, but the formula has no trace(regime) to name them.")
        if self._is_temperature and self._called & {"ramp", "trace", "time"} != {"ramp"}:
            raise formula.error(
                "A failure temperature needs a ramp alone: `temp(fell) ~ temp(start) + ramp(rate)`.",
                "temp(",
            )
        for name in () if repair else {"repair", "log_repair"}.intersection(formula.parameter_names):
            raise formula.error(f"A part for {name} needs repair=True.", name)
        self.parameters: tuple[Parameter, ...] = (_REPAIR,) if repair else ()
        self.regimes = None
        if "trace" in self._called:
            self.regimes = Regimes(traces, time_unit or "hours", DeathTime(stress, 1.0).sign)

    @property
    def is_plain(self) -> bool:
        """Whether every dose is a time at one temperature."""
        return not (self.parameters or self._called & {"ramp", "trace"})

    @property
    def record(self) -> dict[str, Any]:
        """The options that build the model again."""
        options: dict[str, Any] = {"repair": True} if self.parameters else {}
        return options | ({"traces": self.regimes.given} if self.regimes else {})

    def axes(self, static: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the formula. Where every row has a trace, it needs no temp()."""
        needs_temp = self._called & {"temp", "ramp"} or "trace" not in self._called
        own = [axis for axis in ("ramp", "trace") if axis in self._called]
        return (*(axis for axis in static if axis != "temp" or needs_temp), *own)

    def applied(
        self, design: Design, curve: DeathTime, family: Family, temp_unit: str | None
    ) -> tuple[Design, DeathTime, Family]:
        """The parts of the model, from those of a static one."""
        if self.is_plain:
            return design, curve, family
        if self.regimes and self.regimes.needs_unit:
            one_hour(design.time_unit, "A trace that is indexed by datetimes or timedeltas")
        self._require_unit(design)
        paths = Paths(curve.sign, curve.tref, self.regimes, TEMP_UNITS[temp_unit or "C"].degree)
        if isinstance(family, EventTime):
            kind = FailureTemperature if self._is_temperature else MovingTime
            family = kind(type(family)(path_codes(design.covariates)), paths, design.covariates)
            if self._is_temperature and curve.sign < 0:  # the flag 1 is for an animal that outlasted the ramp
                design = replace(design, response=mirrored_flags(design.response))
        if "ramp" in self._called:
            check_ramps(design, curve, family)
        repair = tuple(replace(each, step=_repair_step(design, family)) for each in self.parameters)
        return (
            design,
            (MovingSurvival if isinstance(curve, Survival) else MovingLine)(curve, paths, repair),
            family,
        )

    def _require_unit(self, design: Design) -> None:
        """Timedeltas are read in hours by default, but plain numbers beside them could be in any unit."""
        is_numbered = self.regimes and any(isinstance(each, Real) for each in self.regimes.origins)
        if design.time_unit and not self._time_unit and (is_numbered or "ramp" in self._called):
            what = "a trace's numeric index" if is_numbered else "the ramp's rate"
            raise ValueError(
                f"The times are timedeltas, which do not say in what unit {what} is given. State it, as in "
                "time_unit='minutes'."
            )


def _repair_step(design: Design, family: Family) -> float:
    """A large but plausible rate: one that mends two fifths of the damage during a usual exposure."""
    family.check(design)
    times = usual_times(design, family)[0]
    return 0.5 / float(np.exp(np.log(times[times > 0]).mean())) if (times > 0).any() else 1.0
