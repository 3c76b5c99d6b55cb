"""The thermal death time line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.formula.response import INTERVAL
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import wald
from tlsmixed.intervals.profile import profile_interval
from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tlsmixed.results.results import Results

_METHODS = {"wald": wald, "profile": profile_interval}
_FAR = 1e30


def plot_tdt(
    self: "Results",
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    survival: float | None = None,
    alpha: float = 0.05,
    method: str = "wald",
    ax: Any = None,
) -> "Figure":
    """Draw the lethal time against temperature, with a pointwise band, over each group's assayed range.

    The line meets the dotted reference time at CTmax, and z is the change in temperature that it takes to
    cross a power of ten. Up to four groups share a panel; more get one each, over the others' lines in grey.
    Event times are drawn too. So are the assays of a group that has a panel to itself, filled where survival
    was below the line's level. Random effects are at zero.

    Parameters
    ----------
    by, at
        As in `plot_survival`. Each group is a line.
    survival : float, optional
        An absolute survival level. By default, halfway between the asymptotes. The line is missing where
        the level cannot be attained, and the band fills the axes where the data set no limit.
    alpha : float
    method : {"wald", "profile"}
    ax : Axes or sequence of Axes, optional

    Returns
    -------
    Figure
    """
    from matplotlib.markers import MarkerStyle

    check_alpha(alpha)
    if method not in _METHODS:
        raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
    groups, everything = assay_rows.groups(self, by, at), assay_rows.observations(self)
    lines = []
    for group in groups:
        assayed = assay_rows.temperatures(
            group.data if assay_rows.exposed(group.data)["temp"].nunique() > 1 else everything
        )
        temps = np.linspace(*assayed, 25)
        lines.append((temps, lethal_times(self, group, ((t, survival) for t in temps), alpha, method)))
    if all(np.isnan(times[0]).all() for _, times in lines):
        raise ValueError(f"survival={survival} lies outside the fitted asymptotes, so no time attains it.")

    overlaid, model = 1 < len(groups) <= canvas.MOST_OVERLAID, cast(Any, self.model)
    size = (7.0, 3.8) if overlaid else (5.0, 3.8) if len(groups) == 1 else (3.2, 2.4)
    figure, axes = canvas.panels(ax, 1 if overlaid else len(groups), size=size, sharex=True, sharey=True)
    styles = canvas.styles(len(groups)) if overlaid else canvas.styles(1) * len(groups)
    labels = [
        group.label + " (not attained)" * bool(np.isnan(times[0]).all())
        for group, (_, times) in zip(groups, lines, strict=True)
    ]
    for k, (group, (temps, times), style) in enumerate(zip(groups, lines, styles, strict=True)):
        panel = axes[0 if overlaid else k]
        panel.fill_between(temps, *times[1:], color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
        panel.plot(temps, times[0], **style._asdict(), markevery=[0, -1] if overlaid else [], ms=4)
        if "cens" in group.data:
            _event_times(panel, group.data, style)
        if not overlaid:
            panel.set_title(canvas.literal(labels[k]), fontsize="medium")
            for other_temps, other_times in lines[:k] + lines[k + 1 :]:
                panel.plot(other_temps, other_times[0], color=canvas.GREY, alpha=0.25, lw=0.6, zorder=0)
            if "survival" in everything:
                _assays(panel, self, group, survival)
    level = "halfway"
    if survival is not None:
        level = f"{100 * survival:g}%" if assay_rows.unharmed(self) == 1 else f"{survival:g}"
    if overlaid:
        canvas.key(axes, styles, labels, None)
    elif "survival" in everything:
        dots = [canvas.Style(canvas.GREY, MarkerStyle("o", fill), "none") for fill in ("full", "none")]
        canvas.key(axes, dots, [f"below {level}", "above"], "Assayed survival")
    view = _view([times for _, times in lines], everything, model.tref)
    for panel in axes:
        panel.axhline(model.tref, color=canvas.GREY, lw=0.7, ls=":", zorder=0)
        panel.set_ylim(view)
        canvas.log_axis(panel, "y")
    name = "Lethal time" if survival is None else f"Time to {level} survival"
    canvas.label_edges(axes, canvas.temperature(model), canvas.with_unit(name, model.time_unit))
    return figure


@np.errstate(all="ignore")
def lethal_times(
    results: "Results",
    group: assay_rows.Group,
    points: Iterable[tuple[float, float | None]],
    alpha: float,
    method: str = "wald",
) -> Floats:
    """LT, its lower and its upper limits, at pairs of temperature and survival.

    An open or unknown limit is put far out of view, so that weak data get a wide band rather than none.
    """
    catalogue, found = results.catalogue, []
    for temp, survival in points:
        keys = {"temp": str(temp)} | ({} if survival is None else {"survival": str(survival)})
        setting = group.setting | {str(catalogue.settings.temperature): temp}
        found.append(
            _METHODS[method](results.fit, catalogue.quantities["LT"].target("LT", setting, keys), alpha)[:3]
        )
    estimate, lower, upper = np.transpose(found)
    estimate = np.where((estimate > 0) & (estimate < np.inf), estimate, np.nan)
    limits = np.fmax(lower, estimate / _FAR), np.fmin(upper, estimate * _FAR)
    return np.where(np.isnan(estimate), np.nan, [estimate, *limits])


def _view(lines: Sequence[Floats], data: pd.DataFrame, tref: float) -> tuple[float, float]:
    """The lines and the data, and the bands as far as a decade beyond those."""
    estimate, lower, upper = np.hstack(lines)
    core = np.r_[estimate, assay_rows.time_grid(data, 2), tref]
    least, most = np.nanmin(core), np.nanmax(core)
    return np.clip(np.nanmin(lower), least / 10, least) / 1.2, np.clip(
        np.nanmax(upper), most, most * 10
    ) * 1.2


def _event_times(ax: "Axes", data: pd.DataFrame, style: canvas.Style) -> None:
    """Exact times are dots, intervals are bars, and a censored time points the way that the event lies."""
    data = data.drop_duplicates(["temp", "time", "cens", "end"])
    look: dict[str, Any] = {
        "color": style.color,
        "alpha": 0.45,
        "rasterized": len(data) > canvas.MOST_VECTORS,
    }
    for flag, marker, face in ((0, "o", style.color), (1, "^", "none"), (-1, "v", "none")):
        ax.plot("temp", "time", marker, data=data[data["cens"] == flag], ms=3.5, mew=0.6, mfc=face, **look)
    spans = data[data["cens"] == INTERVAL]
    ax.vlines(spans["temp"], spans["time"], spans["end"], lw=1.5, **look)


def _assays(ax: "Axes", results: "Results", group: assay_rows.Group, survival: float | None) -> None:
    exposed = assay_rows.exposed(group.data)
    if exposed.empty:
        return
    cells = assay_rows.pooled(exposed, ["temp", "time"])
    level: Any = survival
    if survival is None:
        values = assay_rows.curve_values(results, group, cells["temp"].to_numpy())
        level = (values["low"] + values["up"]) / 2
    below = (cells["survival"] < level).to_numpy()
    for which, face in ((below, canvas.GREY), (~below, "none")):
        ax.plot(cells["temp"][which], cells["time"][which], "o", color=canvas.GREY, mfc=face, ms=3.5, mew=0.7)
