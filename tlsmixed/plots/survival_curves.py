"""Survival curves with their bands and data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.data.durations import has_unit, read_time
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.mean_band import AverageBand, MeanBand
from tlsmixed.plots import assay_rows, canvas
from tlsmixed.plots.tdt import lethal_times
from tlsmixed.targets.rows import estimable, of_new_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure

    from tlsmixed.results.results import Results

_OTHER = {"time": "temp", "temp": "time"}
_CONTROL = canvas.Style("black", "x", ":")
_POINTS = 60
# Up to this many assayed values each have a curve, and a legend names up to this many curves.
_NEVER_POOLED, _MOST_LISTED = 10, 15
# Values that share a curve span at most this much in log10 of the dose, a factor of 4 / 3, unless a panel
# would then have more curves than this.
_WIDEST, _MOST_CURVES = 0.125, 30


class _Curve(NamedTuple):
    """One curve: where it is read on the other axis, and the range there of the data that go with it."""

    value: float
    least: float
    most: float

    @property
    def label(self) -> str:
        value, least, most = (f"{float(f'{number:.4g}'):g}" for number in self)
        return value if least == most else f"{least} to {most}"


def plot_survival(
    self: "Results",
    x: str = "time",
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    levels: Sequence[float] | None = None,
    effects: str | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> "Figure":
    """Draw fitted survival with pointwise confidence bands, and the data, in a panel for each group.

    A point pools the replicates of one temperature and duration, and controls are crosses. Event times are
    drawn as Kaplan-Meier steps, or Turnbull's under interval censoring.

    Parameters
    ----------
    x : {"time", "temp"}
        The horizontal axis. There is a curve for each assayed value of the other. If there are over 10, those
        whose doses differ by less than a third share one. Event times are drawn against time only.
    by : str or list of str, optional
        Covariates whose values get their own panels. The curve's factors always do, unless `at` sets them.
    at : mapping, optional
        Covariate values, which also select the data. Other numeric covariates are at their means.
    levels : list of float, optional
        The temperatures, or for ``x="temp"`` the durations, at which to draw curves. A duration may be text,
        such as ``"4h"``.
    effects : {None, "marginal", "typical"}
        By default the curves average over random groups, as the points do. Those of event times are typical.
    alpha : float
    ax : Axes or sequence of Axes, optional

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    design, everything = self.model.design, assay_rows.observations(self)
    events = "cens" in everything
    effects = _checked(x, effects, events)
    groups, other = assay_rows.groups(self, by, at), _OTHER[x]
    shown = pd.concat([group.data for group in groups])
    shown = everything if assay_rows.exposed(shown).empty else shown
    if levels is None:
        curves = _assayed_curves(self, groups, assay_rows.exposed(shown), other)
    else:
        curves = _chosen_curves(levels, other, design.time_unit)
    scale = _colour_scale(curves, other)
    shares = scale([curve.value for curve in curves]) if scale else np.linspace(0, 1, len(curves))
    styles = canvas.shaded_styles(np.asarray(shares))
    grid = (
        assay_rows.time_grid(shown, _POINTS)
        if x == "time"
        else np.linspace(*assay_rows.temperatures(shown), _POINTS)
    )

    size = (6.2, 3.8) if len(groups) == 1 else (3.3 + 1.2 / np.sqrt(len(groups)), 2.6)
    figure, axes = canvas.panels(ax, len(groups), size=size, sharex=True, sharey=True)
    for panel, group in zip(axes, groups, strict=True):
        exposed = assay_rows.exposed(group.data)
        for curve, style in zip(curves, styles, strict=True):
            data = exposed[exposed[other].between(curve.least, curve.most)]
            if data.empty and not exposed.empty and levels is None:
                continue  # this group was not assayed there
            value = data[other].median() if len(data) and levels is None else curve.value
            if events:
                _event_curve(panel, self, group, value, data, style, alpha)
            else:
                where = {x: grid, other: np.full(len(grid), value)}
                _assay_curve(panel, grid, _predicted(self, group, where, effects, alpha), style)
                _points(panel, data, x, style)
        panel.set_title(canvas.literal(group.label), fontsize="medium")
        if x == "time":
            panel.set_xlim(grid[0], grid[-1])
            canvas.log_axis(panel, "x")
    styles, labels = ([], []) if scale else (styles, [curve.label for curve in curves])
    if len(assay_rows.exposed(shown)) < len(shown):
        _controls(axes, groups, x, grid)
        styles, labels = [*styles, _CONTROL._replace(linestyle="none")], [*labels, "control"]

    full = assay_rows.unharmed(self)
    heights = [0, full, *(y for panel in axes for y in panel.dataLim.intervaly if np.isfinite(y))]
    for panel in axes:
        panel.set_ylim(min(heights) - 0.04 * full, max(heights) + 0.04 * full)
    names = {"time": canvas.with_unit("Exposure", design.time_unit), "temp": canvas.temperature(self.model)}
    over = "mean over groups" if effects == "marginal" else "typical group"
    canvas.label_edges(axes, names[x], f"Survival\n({over})" if design.random else "Survival")
    if scale:
        _colour_bar(axes, scale, names[other], bool(labels))
    else:
        canvas.key(axes, styles, labels, names[other])
    return figure


def _colour_scale(curves: Sequence[_Curve], axis: str) -> "Normalize | None":
    """The scale of a colour bar, if there are too many curves for a legend."""
    from matplotlib.colors import LogNorm, Normalize

    if len(curves) <= _MOST_LISTED:
        return None
    return (LogNorm if axis == "time" else Normalize)(curves[0].value, curves[-1].value)


def _colour_bar(axes: "Sequence[Axes]", scale: "Normalize", name: str, controls: bool) -> None:
    from matplotlib.cm import ScalarMappable

    label = name + "\n\N{MULTIPLICATION SIGN} marks controls" * controls
    place = canvas.corner(axes).inset_axes((1.04, 0, 0.04, 1))
    place.figure.colorbar(ScalarMappable(scale, canvas.shades()), place, label=label, format="{x:g}")


def _checked(x: str, effects: str | None, events: bool) -> str:
    """What `effects` comes to."""
    if x not in _OTHER:
        raise ValueError(f"x must be 'time' or 'temp', not {x!r}.")
    if events and x == "temp":
        raise ValueError(
            "Event times have no set durations to draw against temperature. Use x='time' or plot_tdt."
        )
    offered = ("typical",) if events else ("marginal", "typical")
    if effects not in (None, *offered):
        raise ValueError(
            f"For this model, effects must be {' or '.join(map(repr, offered))}, not {effects!r}."
        )
    return effects or offered[0]


def _assayed_curves(
    results: "Results", groups: Sequence[assay_rows.Group], data: pd.DataFrame, axis: str
) -> list[_Curve]:
    """A curve for each value on this axis, or for each run of values that give nearly one dose."""
    values, width = data[axis].to_numpy(), _WIDEST
    if axis == "time":
        values = np.log10(values)
    else:
        ends = np.array(assay_rows.temperatures(data))
        width *= np.fmin.reduce(
            np.ravel([assay_rows.curve_values(results, group, ends)["z"] for group in groups])
        )
    # A z that the data do not determine may be anything.
    width = np.fmax(np.fmin(width, np.ptp(values) / _NEVER_POOLED), np.ptp(values) / 1000)
    members = [data.index.isin(group.data.index) | group.data.empty for group in groups]
    while True:
        codes = assay_rows.classes(values, _NEVER_POOLED, width)
        if max(len(np.unique(codes[rows])) for rows in members) <= _MOST_CURVES:
            break
        width *= 1.1
    return [_Curve(*row) for row in data[axis].groupby(codes).agg(["median", "min", "max"]).to_numpy()]


def _chosen_curves(levels: Any, axis: str, unit: str | None) -> list[_Curve]:
    given = list(levels) if pd.api.types.is_list_like(levels) else [levels]
    if axis == "time":
        given = [read_time(each, unit, "levels") if has_unit(each) else each for each in given]
    wanted = np.unique(np.asarray(given, dtype=float))
    if not (len(wanted) and np.isfinite(wanted).all()) or (axis == "time" and wanted[0] <= 0):
        kind = "temperatures" if axis == "temp" else "positive durations"
        raise ValueError(f"levels must be a list of finite {kind}, not {levels!r}.")
    return [_Curve(value, value - 1e-9 * abs(value), value + 1e-9 * abs(value)) for value in wanted]


@np.errstate(all="ignore")
def _predicted(
    results: "Results", group: assay_rows.Group, where: Mapping[str, Floats], effects: str, alpha: float
) -> Floats:
    """The mean and its limits, as in `get_prediction`. The axes are set directly: they may be expressions."""
    new = replace(assay_rows.rows_at(results, group, where["temp"]), covariates=dict(where))
    if effects == "marginal" and new.random:
        band: MeanBand = AverageBand(results.fit, of_new_groups(new))
    else:
        band = MeanBand(results.fit, new)
    return np.where(estimable(new), [band.mean, *band.limits(alpha)], np.nan)


def _assay_curve(ax: "Axes", grid: Floats, predicted: Floats, style: canvas.Style) -> None:
    ax.fill_between(grid, *predicted[1:], color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
    ax.plot(grid, predicted[0], color=style.color, lw=1.4)


def _points(ax: "Axes", data: pd.DataFrame, x: str, style: canvas.Style) -> None:
    if len(data):
        points = assay_rows.pooled(data, [x])
        look: dict[str, Any] = {"color": style.color, "mec": "black", "mew": 1 if style is _CONTROL else 0.4}
        ax.plot(points[x].to_numpy(), points["survival"].to_numpy(), style.marker, ms=5, zorder=3, **look)


def _event_curve(
    ax: "Axes",
    results: "Results",
    group: assay_rows.Group,
    temp: float,
    data: pd.DataFrame,
    style: canvas.Style,
    alpha: float,
) -> None:
    """The band runs across time: it joins the intervals of the time to each survival level."""
    levels = special.expit(np.linspace(-6, 6, 41))
    times = lethal_times(results, group, ((temp, level) for level in levels), alpha)
    ax.fill_betweenx(levels, *times[1:], color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
    ax.plot(times[0], levels, color=style.color, lw=1.4)
    if len(data):
        steps, share = assay_rows.share_surviving(data)
        last = data["end"].max()
        steps, share = (
            np.r_[steps[:1], steps, last],
            np.r_[np.ones(len(steps[:1])), share, share.min(initial=1)],
        )
        look: dict[str, Any] = {"marker": style.marker, "ms": 3.5, "markevery": 0.25, "lw": 0.8}
        ax.step(steps, share, where="post", color=style.color, **look)


def _controls(axes: "Sequence[Axes]", groups: Sequence[assay_rows.Group], x: str, grid: Floats) -> None:
    """A log axis has no zero, so controls get a place of their own, left of a dotted line."""
    span = grid[-1] / grid[0] if x == "time" else 1.0
    zero = grid[0] / span**0.07
    for panel, group in zip(axes, groups, strict=True):
        controls = group.data[group.data["time"] == 0]
        _points(panel, controls.assign(time=zero), x, _CONTROL)
        if x == "time":
            panel.axvline(grid[0], color=canvas.GREY, lw=0.6, ls=":")
            for minor in (True, False):
                ticks = [tick for tick in panel.get_xticks(minor=minor) if grid[0] <= tick <= grid[-1]]
                panel.set_xticks(ticks, minor=minor)
            panel.set_xticks([zero, *ticks], ["0", *(f"{tick:g}" for tick in ticks)])
            panel.set_xlim(grid[0] / span**0.12, grid[-1])
