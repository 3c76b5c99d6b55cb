"""An assay's rows as figures show them: split into groups, and summarised along the axes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.formula import NewRows
from tlsmixed.formula.response import INTERVAL
from tlsmixed.targets import rows

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

_MOST_GROUPS = 36


class Group(NamedTuple):
    """A value for every covariate, the label of those that tell groups apart, and the group's data."""

    setting: dict[str, Any]
    label: str
    data: pd.DataFrame


def unharmed(results: "Results") -> float:
    """The response that stands for full survival: 1, unless `bounds` put it on another scale."""
    return getattr(results.model.curve, "scale", 1.0)


def observations(results: "Results") -> pd.DataFrame:
    """`temp`, `weight` and `time` for each row, with its `survival`, or an event time's `cens` and `end`."""
    design = results.model.design
    response = design.response
    data = pd.DataFrame(design.covariates).assign(weight=1.0)
    for counts in (response.trials, response.weights):
        data["weight"] *= 1.0 if counts is None else counts
    if "time" in data:
        return data.assign(survival=results.model.family.scaled(response))
    cens = np.zeros(len(data)) if response.cens is None else response.cens
    end = (
        response.value
        if response.upper is None
        else np.where(cens == INTERVAL, response.upper, response.value)
    )
    return data.assign(time=response.value, cens=cens, end=end)


def groups(results: "Results", by: str | Sequence[str] | None, at: Mapping[str, Any] | None) -> list[Group]:
    """One group for each observed combination of `by` and of the curve's factors that `at` leaves open."""
    design, settings = results.model.design, results.catalogue.settings
    by = [by] if isinstance(by, str) else list(by or ())
    for name in [*by, *(at or ())]:
        if name == settings.temperature:
            raise ValueError(f"{name!r} is an axis of the figure, so it cannot be in by= or at=.")
        if name not in design.variables:
            settings.value(name, None)  # raises, and lists the covariates
    given = {name: settings.value(name, value) for name, value in (at or {}).items()}
    read = settings.variables(parameter.name for parameter in results.model.curve.parameters)
    factors = [variable.name for variable in read if variable.levels is not None]
    names = [name for name in dict.fromkeys(by + factors) if name not in given]
    usual = {
        name: each.mean if each.levels is None else each.levels[0] for name, each in design.variables.items()
    }

    data, chosen = observations(results), np.ones(design.nobs, dtype=bool)
    for name, value in given.items():
        chosen &= design.variables[name].values == value
    cells, codes = design.cells(names) if names else ([{}], np.zeros(design.nobs, dtype=int))
    present = np.unique(codes[chosen] if chosen.any() else codes)
    if len(present) > _MOST_GROUPS:
        raise ValueError(
            f"{' and '.join(names)} make {len(present)} groups, and a figure holds {_MOST_GROUPS}. "
            f"Choose some, as in at={{{names[0]!r}: {cells[0][names[0]]!r}}}."
        )
    return [
        Group(usual | cells[k] | given, _label(cells[k] | given), data[chosen & (codes == k)])
        for k in present
    ]


def _label(cell: Mapping[str, Any]) -> str:
    """Text levels speak for themselves, but a number needs its column's name."""
    return ", ".join(
        value
        if isinstance(value, str)
        else f"{name} {value:g}"
        if isinstance(value, float)
        else f"{name} {value}"
        for name, value in cell.items()
    )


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


def rows_at(results: "Results", group: Group, temps: Floats) -> NewRows:
    """The designs of a typical member of a group, at each temperature."""
    exog = group.setting | {str(results.catalogue.settings.temperature): temps}
    return results.model.design.new_rows(exog, groups=False, covariates=False)


def curve_values(results: "Results", group: Group, temps: Floats) -> dict[str, Floats]:
    """The parameters at those rows. NaN where they are not estimable."""
    fit, new = results.fit, rows_at(results, group, temps)
    values = rows.working_values(fit.likelihood, fit.x, new, {})
    return {name: np.where(rows.estimable(new), value, np.nan) for name, value in values.items()}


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
