"""Survival as a function of dose, and the lethal times that follow, for survival and event-time models alike.

A dose of 1 takes survival halfway from `up` to `low`. At a constant temperature it is ``t / 10**mid``, where
`mid` is the death time line. So a lethal time has two parts: `DoseResponse` gives the dose at a threshold of
survival, and the line gives the time that this dose takes.

`values` holds the parameters by name. They broadcast against one another and against the other arguments, and
may be complex.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.one_axis import OneAxis
from tlsmixed.curves.sigmoids import SIGMOIDS, Sigmoid
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.errors import FormulaError
from tlsmixed.families import Family
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.settings import number

#: The keys of a target that set a level of survival: an absolute one, or one between the asymptotes.
THRESHOLDS = ("survival", "fraction")
_HUGE = 1e30  # stands for an infinite log dose, which a complex product would turn into NaN


class DoseResponse(NamedTuple):
    """Survival is ``low + (up - low) sigmoid(k log10 dose)``."""

    sigmoid: Sigmoid
    low: Numeric
    up: Numeric
    k: Numeric

    @classmethod
    def of(cls, curve: DeathTime, family: Family, values: Values) -> "DoseResponse":
        """Event times survive from 1 to 0, by the distribution of their error, with ``k = 1 / sigma``.

        So does a curve whose asymptotes are left out of `values`: its survival is then a fraction.
        """
        if isinstance(curve, Survival):
            return cls(SIGMOIDS[curve.shape], values.get("low", 0.0), values.get("up", 1.0), values["k"])
        return cls(family.sigmoid, 0.0, 1.0, 1 / values["sigma"])  # type: ignore[attr-defined]

    def at_fraction(self, fraction: Numeric) -> Numeric:
        """Survival where this share of the way from `low` to `up` remains."""
        return self.low + (self.up - self.low) * fraction

    def at_argument(self, argument: Numeric) -> Numeric:
        """Survival where ``k log10 dose`` has this value."""
        return self.at_fraction(self.sigmoid.surviving(functions, argument))

    @np.errstate(all="ignore")
    def log_dose(self, survival: Numeric) -> Numeric:
        """log10 of the dose that leaves an absolute level of survival; NaN outside (low, up)."""
        attainable = (np.real(self.low) < np.real(survival)) & (np.real(survival) < np.real(self.up))
        fraction = np.where(attainable, (survival - self.low) / (self.up - self.low), 0.5)
        return self.sigmoid.quantile(fraction) / self.k * np.where(attainable, 1.0, np.nan)


def death_time_curve(likelihood: Likelihood) -> DeathTime:
    """The curve, for a call that needs the line across temperatures and times."""
    assert isinstance(likelihood.curve, DeathTime)
    if isinstance(likelihood.curve, OneAxis):
        raise ValueError(
            f"This needs a death time line, and so both time() and temp(), but the model has only "
            f"{likelihood.curve.axis}(). It offers {likelihood.curve.critical}, tdt() and plot_survival()."
        )
    return likelihood.curve


def has_repair(curve: DeathTime) -> bool:
    return curve.parameters[-1].name == "repair"


def line_parameters(curve: DeathTime) -> tuple[str, ...]:
    """The parameters of the death time line, which the midpoint's lethal time needs."""
    return (*curve.line, *["repair"] * has_repair(curve))


def survival_parameters(curve: DeathTime) -> tuple[str, ...]:
    """Those of the line and of the `DoseResponse`, which any other level of survival needs."""
    return line_parameters(curve) + (("low", "up", "k") if isinstance(curve, Survival) else ("sigma",))


def threshold_parameters(curve: DeathTime, keys: Mapping[str, str]) -> tuple[str, ...]:
    """The parameters that a target with these keys needs. A ``fraction`` does not involve the asymptotes."""
    if "fraction" in keys:
        return tuple(name for name in survival_parameters(curve) if name not in ("low", "up"))
    return survival_parameters(curve) if "survival" in keys else line_parameters(curve)


def threshold_level(keys: Mapping[str, str]) -> float | None:
    """The level of survival that these keys set, on the curve of their `threshold_parameters`."""
    if "fraction" not in keys:
        return number("survival", keys["survival"]) if "survival" in keys else None
    if "survival" in keys:
        raise FormulaError("Give survival= for an absolute level or fraction= for a relative one, not both.")
    if not 0 < (fraction := number("fraction", keys["fraction"])) < 1:
        raise FormulaError(f"fraction= is a share between 0 and 1, such as 0.95, not {keys['fraction']}.")
    return fraction


def log_lethal_time(
    curve: DeathTime, family: Family, values: Values, temp: Numeric, survival: Numeric = None
) -> Numeric:
    """log10 of the time, in the model's unit, at which survival is halfway down or else equals `survival`.

    It is the time without any repair, which `mending.log_repaired` adds.
    """
    mid = np.log10(curve.tref) + curve.relative_mid({**values, "temp": temp})
    return mid if survival is None else mid + DoseResponse.of(curve, family, values).log_dose(survival)


@np.errstate(all="ignore")
def survival_at(curve: DeathTime, family: Family, values: Values, log_dose: Numeric) -> Numeric:
    """Survival after a dose, given as its log10. At -inf it is `up`."""
    response = DoseResponse.of(curve, family, values)
    finite = np.where(np.isinf(log_dose), np.copysign(_HUGE, np.real(log_dose)), log_dose)
    return response.at_argument(response.k * finite)
