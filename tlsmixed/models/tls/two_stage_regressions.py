"""The classical two stages: a midpoint along one axis at each value of the other, then a line."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.survival import DeathTime
from tlsmixed.formula.response import INTERVAL
from tlsmixed.plots.assay_rows import share_surviving

_ENOUGH = 3
_HALF = 1e-7  # a share this near one half is one half


class Order(NamedTuple):
    """The axis of stage one and that of stage two, the plurals of their values, and stage one's result.

    `margin` is how far that result may lie beyond the assays: in log10 units, or in degrees.
    """

    first: str
    second: str
    firsts: str
    seconds: str
    midpoint: str
    margin: float
    ends: tuple[str, str]


ORDERS = {
    "time": Order("time", "temp", "durations", "temperatures", "LT50", 0.5, ("shortest", "longest")),
    "temp": Order("temp", "time", "temperatures", "durations", "T50", 2.0, ("lowest", "highest")),
}


def stage_one(data: pd.DataFrame, groups: Integers, order: Order, sign: int) -> pd.DataFrame:
    """The midpoint of each group at each value of the second axis, as in `TwoStage.lethal_times`.

    `data` holds the rows as `observations` gives them, with survival as a share of the unharmed response.
    """
    is_events, table = "cens" in data, []
    rows = data.assign(group=groups) if is_events else data.assign(group=groups)[data["time"] > 0]
    for (group, value), series in rows.groupby(["group", order.second]):
        count = series["weight"].sum() if is_events else series[order.first].nunique()
        midpoint, reason = _median_time(series) if is_events else _logistic_midpoint(series, order, sign)
        table.append((group, value, count, midpoint, not reason, reason))
    counted = "individuals" if is_events else order.firsts
    return pd.DataFrame(table, columns=["group", order.second, counted, order.midpoint, "used", "reason"])


def _median_time(series: pd.DataFrame) -> tuple[float, str]:
    """The median by Kaplan and Meier's or Turnbull's estimator, and why it is left out, if it is.

    Between two inspections, the share that is left falls evenly in log time.
    """
    times, shares = share_surviving(series)
    if not (shares <= 0.5 + _HALF).any():
        return np.nan, "fewer than half failed"
    at = int(np.argmax(shares <= 0.5 + _HALF))
    if abs(shares[at] - 0.5) < _HALF and (series["cens"] == 0).all():
        return float(np.sqrt(times[at] * times[at + 1])), ""
    last = series[(series["end"] == times[at]) & series["cens"].isin([-1, INTERVAL])]
    if last.empty:
        return times[at], ""
    if (opens := last["time"].where(last["cens"] == INTERVAL, 0).max()) == 0:
        return np.nan, "half had failed at the first inspection"
    before, opens = (shares[at - 1], max(opens, times[at - 1])) if at else (1.0, opens)
    return opens * (times[at] / opens) ** ((before - 0.5) / (before - shares[at])), ""


def _logistic_midpoint(series: pd.DataFrame, order: Order, sign: int) -> tuple[float, str]:
    """LT50 or T50 by logistic regression, and why it is left out, if it is."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    alive = series["weight"] * series["survival"].clip(0, 1)
    pooled = series[["weight"]].assign(alive=alive).groupby(series[order.first]).sum()
    total, survival = pooled["weight"].to_numpy(), (pooled["alive"] / pooled["weight"]).to_numpy()
    in_time = order.first == "time"
    axis = np.log10(pooled.index.to_numpy()) if in_time else pooled.index.to_numpy()
    if len(axis) < _ENOUGH:
        return np.nan, f"fewer than {_ENOUGH} {order.firsts}"
    if survival.min() == 1 or survival.max() == 0:
        return np.nan, "no deaths" if survival[0] else "no survivors"
    terms = np.column_stack([np.ones(len(axis)), axis - axis.mean()])
    with warnings.catch_warnings():  # under separation the slope has no limit, but the midpoint has one
        warnings.simplefilter("ignore")
        intercept, slope = GLM(survival, terms, Binomial(), var_weights=total).fit().params
    if not slope * (1 if in_time else sign) < -1e-8:
        return np.nan, f"survival does not fall with {'time' if in_time else 'stress'}"
    middle, reason = axis.mean() - intercept / slope, ""
    if not axis[0] - order.margin <= middle <= axis[-1] + order.margin:
        is_above = int(middle > axis[-1])
        place = f"{('below', 'beyond')[is_above]} the {order.ends[is_above]} {order.firsts[:-1]}"
        reason = f"{order.midpoint} is far {place}"
    return 10 ** min(middle, 300) if in_time else middle, reason


@np.errstate(all="ignore")
def stage_two(used: pd.DataFrame, order: Order, curve: DeathTime, alpha: float) -> tuple[Floats, str]:
    """The estimate and limits of the critical temperature and of z, and what is wrong with them."""
    count, in_time = len(used), order.first == "time"
    x, y = used[[order.second, order.midpoint]].to_numpy().T
    x, y = (x, np.log10(y)) if in_time else (np.log10(x), y)
    with_midpoint = f"{order.seconds} have {'an' if in_time else 'a'} {order.midpoint}"
    if count < 2:
        return np.full((2, 3), np.nan), f"cannot be drawn: fewer than 2 {with_midpoint}"
    offsets, heights = x - x.mean(), y - y.mean()
    squares = offsets @ offsets
    slope = offsets @ heights / squares
    if not curve.sign * slope < 0:
        trend = f"shorten as the {curve.stress} grows" if in_time else "grow milder with time"
        return np.full((2, 3), np.nan), f"has no z: {order.midpoint} does not {trend}"
    log_tref = np.log10(curve.tref)
    shift = (log_tref - y.mean()) / slope if in_time else log_tref - x.mean()
    variance = np.sum((heights - slope * offsets) ** 2) / (count - 2) if count > 2 else np.nan
    errors = np.sqrt(variance * np.array([1 / count + shift**2 / squares, 1 / squares]))
    if in_time:  # the line is inverted, by the delta method
        estimates, errors = np.array([x.mean() + shift, -curve.sign / slope]), errors / [abs(slope), slope**2]
    else:
        estimates = np.array([y.mean() + slope * shift, -curve.sign * slope])
    half_width = -special.stdtrit(count - 2, alpha / 2) * errors
    trouble = "" if count > 2 else f"has no intervals: only 2 {with_midpoint}"
    return np.column_stack([estimates, estimates - half_width, estimates + half_width]), trouble
