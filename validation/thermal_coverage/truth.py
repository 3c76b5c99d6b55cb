"""The simulated truth, worked out without the package's own integration."""

import numpy as np
import pandas as pd

CTMAX, Z, K, LOW = 36.0, 4.0, 5.0, 0.02
ASSAY = 34  # the temperature of the LT50
REPAIR = 0.02  # lethal doses per hour

# Three days of hourly readings, which leave most, about half, and few alive.
_HOURS = np.arange(73)
_PEAKS = np.array([31.5, 33.0, 35.5, 35.5])[_HOURS // 24]
TRACE = pd.Series(18 + (_PEAKS - 18) * np.sin(np.pi * _HOURS / 24) ** 4, pd.to_timedelta(_HOURS, "h"))
DAYS = [24, 48, 72]


def lethal_time(up: float) -> float:
    """The minutes after which half are alive."""
    return 60 * 10 ** ((CTMAX - ASSAY) / Z + np.log((up - 0.5) / (0.5 - LOW)) / K)


def critical(up: float) -> float:
    """The temperature at which half are alive after an hour."""
    return CTMAX + Z * np.log((up - 0.5) / (0.5 - LOW)) / K


def survival(up: float, repair: float, per_hour: int = 600) -> np.ndarray:
    """Survival at the end of each day, by small steps."""
    temps = np.interp((np.arange(_HOURS[-1] * per_hour) + 0.5) / per_hour, _HOURS, TRACE)
    dose, alive = 0.0, [up]
    for rate in 10 ** ((temps - CTMAX) / Z):
        dose = max(dose + (rate - repair * alive[-1] / up) / per_hour, 0.0)
        alive.append(min(alive[-1], LOW + (up - LOW) / (1 + dose ** (K / np.log(10)))))
    return np.array(alive)[np.array(DAYS) * per_hour]
