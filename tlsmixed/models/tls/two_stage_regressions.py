"""The classical two stages: an LT50 at each temperature, then a line through their logs."""

import warnings

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.survival import DeathTime
from tlsmixed.likelihood import Likelihood

_ENOUGH_DURATIONS = 3
_MARGIN = 0.5  # how far an LT50 may lie beyond the tested durations, in log10 units


def stage_one(likelihood: Likelihood, groups: Integers) -> pd.DataFrame:
    """The LT50 of each group at each temperature, as in `TwoStage.lethal_times`."""
    design, trials = likelihood.design, likelihood.design.response.trials
    weight = likelihood.frequencies * (1.0 if trials is None else trials)
    alive = weight * np.clip(likelihood.family.scaled(design.response), 0, 1)
    rows = pd.DataFrame({"group": groups, "weight": weight, "alive": alive, **design.covariates})
    pooled = rows[rows["time"] > 0].groupby(["group", "temp", "time"], as_index=False).sum()
    table = []
    for (group, temp), series in pooled.groupby(["group", "temp"]):
        time, total, living = series[["time", "weight", "alive"]].to_numpy().T
        log_time, reason = _log_lt50(np.log10(time), living / total, total)
        table.append((group, temp, len(series), 10 ** min(log_time, 300), not reason, reason))
    return pd.DataFrame(table, columns=["group", "temp", "durations", "LT50", "used", "reason"])


def _log_lt50(log_time: Floats, survival: Floats, total: Floats) -> tuple[float, str]:
    """log10 LT50 by logistic regression, and why it is left out, if it is."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    if len(log_time) < _ENOUGH_DURATIONS:
        return np.nan, f"fewer than {_ENOUGH_DURATIONS} durations"
    if survival.min() == 1 or survival.max() == 0:
        return np.nan, "no deaths" if survival[0] else "no survivors"
    centre = log_time.mean()
    terms = np.column_stack([np.ones(len(log_time)), log_time - centre])
    with warnings.catch_warnings():  # under separation the slope has no limit, but the LT50 has one
        warnings.simplefilter("ignore")
        intercept, slope = GLM(survival, terms, Binomial(), var_weights=total).fit().params
    if not slope < -1e-8:
        return np.nan, "survival does not fall with time"
    median = centre - intercept / slope
    if median > log_time[-1] + _MARGIN:
        return median, "LT50 is far beyond the longest duration"
    return median, "LT50 is far below the shortest duration" if median < log_time[0] - _MARGIN else ""


@np.errstate(all="ignore")
def stage_two(temp: Floats, log_time: Floats, curve: DeathTime, alpha: float) -> tuple[Floats, str]:
    """The estimate and limits of the critical temperature and of z, and what is wrong with them."""
    count = len(temp)
    if count < 2:
        return np.full((2, 3), np.nan), "cannot be drawn: fewer than 2 temperatures have an LT50"
    offsets, heights = temp - temp.mean(), log_time - log_time.mean()
    squares = offsets @ offsets
    slope = offsets @ heights / squares
    if not curve.sign * slope < 0:
        return np.full((2, 3), np.nan), f"has no z: LT50 does not shorten as the {curve.stress} grows"
    shift = (np.log10(curve.tref) - log_time.mean()) / slope
    estimates = np.array([temp.mean() + shift, -curve.sign / slope])
    variance = np.sum((heights - slope * offsets) ** 2) / (count - 2) if count > 2 else np.nan
    errors = np.sqrt(variance * np.array([1 / count + shift**2 / squares, 1 / (squares * slope**2)]))
    half_width = -special.stdtrit(count - 2, alpha / 2) * errors / abs(slope)
    trouble = "" if count > 2 else "has no intervals: only 2 temperatures have an LT50"
    return np.column_stack([estimates, estimates - half_width, estimates + half_width]), trouble
