"""Lethal times and survival, for survival curves and event-time models alike.

`values` holds the parameters by name, as `inference.rows.working_values` gives them. They broadcast against
one another and against the other arguments, and may be complex.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.sigmoids import SIGMOIDS, Sigmoid
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.families import Family
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric


class Shape(NamedTuple):
    """Survival is ``low + (up - low) sigmoid(k (log10 t - mid))``."""

    sigmoid: Sigmoid
    low: Numeric
    up: Numeric
    k: Numeric


def shape_parameters(curve: DeathTime) -> tuple[str, ...]:
    """The parameters that an absolute survival level needs, beyond the critical temperature and z."""
    return ("low", "up", "k") if isinstance(curve, Survival) else ("sigma",)


def shape_of(curve: DeathTime, family: Family, values: Values) -> Shape:
    """Event times survive from 1 to 0, by the distribution of their error, with ``k = 1 / sigma``."""
    if isinstance(curve, Survival):
        return Shape(SIGMOIDS[curve.shape], values["low"], values["up"], values["k"])
    return Shape(family.sigmoid, 0.0, 1.0, 1 / values["sigma"])  # type: ignore[attr-defined]


@np.errstate(all="ignore")
def level_shift(curve: DeathTime, family: Family, values: Values, survival: Numeric = None) -> Numeric:
    """``log10 LT - mid`` at an absolute survival level: 0 for None, and NaN outside (low, up)."""
    if survival is None:
        return 0.0
    sigmoid, low, up, k = shape_of(curve, family, values)
    attainable = (np.real(low) < np.real(survival)) & (np.real(survival) < np.real(up))
    share = np.where(attainable, (survival - low) / (up - low), 0.5)
    return sigmoid.quantile(share) / k * np.where(attainable, 1.0, np.nan)


def log_lethal_time(
    curve: DeathTime, family: Family, values: Values, temp: Numeric, survival: Numeric = None
) -> Numeric:
    """log10 of the time, in the model's unit, at which survival is halfway down or else equals `survival`."""
    mid = np.log10(curve.tref) + curve.relative_mid({**values, "temp": temp})
    return mid + level_shift(curve, family, values, survival)


@np.errstate(all="ignore")
def survival_at(curve: DeathTime, family: Family, values: Values, excess: Numeric) -> Numeric:
    """Survival where ``log10 t - mid``, the log10 of the dose, is `excess`. At -inf it is `up`."""
    sigmoid, low, up, k = shape_of(curve, family, values)
    finite = np.where(np.isinf(excess), np.copysign(1e30, np.real(excess)), excess)
    return low + (up - low) * sigmoid.surviving(functions, k * finite)
