"""An assay's rows as figures show them: split into groups, and summarised along the axes.

A frame of rows has `temp`, `weight` and `time`, with its `survival`, or an event time's `cens` and `end`.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers


class Group(NamedTuple):
    """A value for every covariate, the label of those that tell groups apart, and the group's data."""

    setting: dict[str, Any]
    label: str
    data: pd.DataFrame


class AssayScales(NamedTuple):
    """The units of an assay's axes. `unharmed` is the response at full survival: 1, or the upper bound."""

    time_unit: str | None
    temp_unit: str | None
    unharmed: float


def classes(values: Floats, most: int, width: float) -> Integers:
    """A rising class for each distinct value, or if there are over `most`, classes no wider than `width`."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return codes
    # Readings scattered about set points part at the gaps between those. A wider cluster is cut evenly.
    cluster = np.r_[0, np.cumsum(np.diff(distinct) > width / 2)]
    least, greatest = (
        pd.Series(distinct).groupby(cluster).transform(end).to_numpy() for end in ("min", "max")
    )
    pieces = np.ceil((greatest - least) / width).clip(1)
    piece = np.floor(pieces * (distinct - least) / np.maximum(greatest - least, width)).clip(0, pieces - 1)
    return np.r_[0, np.cumsum((np.diff(cluster) != 0) | (np.diff(piece) != 0))][codes]


def pooled(data: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """The weighted mean survival at each point on these axes, or in bins of those that have many values."""
    values = data[[*axes, "survival"]]
    if "time" in axes:
        values = values.assign(time=np.log(data["time"]))
    most, bins = (20, 12) if len(axes) == 1 else (100, 30)
    cells = [classes(values[name].to_numpy(), most, np.ptp(values[name]) / bins) for name in axes]
    means = (
        values.mul(data["weight"], axis=0)
        .groupby(cells)
        .sum()
        .div(data["weight"].groupby(cells).sum(), axis=0)
    )
    return means.assign(time=np.exp(means["time"])) if "time" in axes else means


def exposed(data: pd.DataFrame) -> pd.DataFrame:
    """The rows other than controls."""
    return data if "cens" in data else data[data["time"] > 0]


def temperatures(data: pd.DataFrame) -> tuple[float, float]:
    """The assayed range, or a degree either side of a lone temperature."""
    least, most = exposed(data)["temp"].agg(["min", "max"])
    return (least, most) if least < most else (least - 1, most + 1)


def time_grid(data: pd.DataFrame, count: int) -> Floats:
    """Times that are even on a log axis, and run a little past those of the data."""
    times = data.filter(["time", "end"]).to_numpy()
    first, last = np.log10([times[times > 0].min(), times.max()])
    margin = 0.05 * max(last - first, 1)
    return np.logspace(first - margin, last + margin, count)


def share_surviving(data: pd.DataFrame) -> tuple[Floats, Floats]:
    """Times, and the share that outlasts each, by Turnbull's (1976) estimator.

    With exact and right-censored times alone it is Kaplan and Meier's.
    """
    time, cens, end, weight = (data[name].to_numpy() for name in ("time", "cens", "end", "weight"))
    right = np.where(cens == 1, np.inf, end)
    support = np.unique(right)
    stop = np.searchsorted(support, right) + 1
    start = np.select([cens == -1, cens > 0], [0, np.searchsorted(support, time, "right")], stop - 1)
    start = np.minimum(start, stop - 1)
    mass = np.full(len(support), 1 / len(support))
    for _ in range(2_000):
        below = np.r_[0.0, mass.cumsum()]
        share = weight / weight.sum() / (below[stop] - below[start])
        steps = np.bincount(start, share, len(below)) - np.bincount(stop, share, len(below))
        before, mass = mass, mass * steps.cumsum()[:-1]
        if np.abs(mass - before).max() < 1e-9:
            break
    finite = np.isfinite(support)
    return support[finite], 1 - mass.cumsum()[finite]
