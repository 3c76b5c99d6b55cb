"""The Confidence Eye: a pale lens across each interval, with a hollow point at the estimate."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_IN_DEGREES = re.compile(r"(CTmax|CTmin|T_crit|z)( ?[-+] ?\1)*|sd\(CTm(ax|in)\.Intercept\|.*\)")


def draw_eye(
    table: pd.DataFrame, alpha: float, degrees: str | None, time_unit: str | None, ax: Any
) -> "Figure":
    """Draw a table from `confint`. The units are those of a thermal assay's targets, if it has them."""
    if table.empty:
        raise ValueError("There is no target to draw. Name one, or leave parm out.")
    scales = list(table.groupby(table.index.map(_scale), sort=False))
    heights = [len(rows) + 0.4 for _, rows in scales]
    size = (6.0, 0.3 * float(np.mean(heights)) + 0.42 + 0.4 / len(scales))
    figure, axes = canvas.panels(ax, len(scales), 1, size, height_ratios=heights)
    for panel, (scale, rows) in zip(axes, scales, strict=True):
        _draw_panel(panel, rows)
        unit = degrees if _IN_DEGREES.fullmatch(str(scale)) else time_unit if scale == "LT" else None
        panel.set_xlabel(canvas.literal(unit or ""), labelpad=1)
    methods = " and ".join(name.replace("wald", "Wald") for name in table["method"].unique())
    kind = methods if methods == "credible" or "prediction" in methods else f"{methods} confidence"
    axes[0].set_title(f"{canvas.percent(alpha)} {kind} intervals", fontsize="medium")
    return figure


def _scale(label: str) -> str:
    """Targets share a scale if they differ only inside square brackets. So do all correlations."""
    return "cor" if label.startswith("cor(") else re.sub(r"""\[(?:"[^"]*"|[^]])*]""", "", label)


def _draw_panel(ax: "Axes", rows: pd.DataFrame) -> None:
    colour, towards = canvas.COLOURS[0], np.linspace(0, 1, 40)
    for y, row in enumerate(rows.itertuples()):
        if note := _note(row):
            where = (row.estimate, y) if np.isfinite(row.estimate) else (0.0, y)
            system = "data" if np.isfinite(row.estimate) else ("axes fraction", "data")
            look: dict[str, Any] = {"va": "center", "fontsize": "small", "color": canvas.GREY}
            ax.annotate(note, where, (8, 0), system, "offset points", **look)
            continue
        widest = np.clip(row.estimate, row.lower, row.upper)
        x = np.r_[widest + (row.lower - widest) * towards[::-1], widest + (row.upper - widest) * towards]
        half = 0.36 * (1 - np.r_[towards[::-1], towards] ** 2)
        ax.fill_between(x, y - half, y + half, facecolor=(colour, 0.25), edgecolor=(colour, 0.5), lw=0.6)
    ax.plot(rows["estimate"].to_numpy(), np.arange(len(rows)), "o", color=colour, mfc="white", mew=1.3)
    if (rows["lower"] < 0).any() and (rows["upper"] > 0).any():
        ax.axvline(0, color=canvas.GREY, lw=0.7, ls=":", zorder=0)
    if not ax.collections:  # a fine scale around a lone point would suggest precision
        ticks = rows["estimate"][np.isfinite(rows["estimate"])].unique()
        ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.set_yticks(range(len(rows)), [canvas.literal(label) for label in rows.index])
    ax.set_ylim(len(rows) - 0.3, -0.7)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)


def _note(row: Any) -> str:
    """Why a row has no lens, if it has none."""
    if row.lower_status == "fixed":
        return "held"
    if np.isnan(row.estimate):
        return "not estimable"
    sides = (("lower", row.lower, row.lower_status), ("upper", row.upper, row.upper_status))
    notes = [f"{side} limit {status}" for side, end, status in sides if not np.isfinite(end)]
    if len(notes) == 2 and row.lower_status == row.upper_status:
        notes = [f"limits {row.lower_status}"]
    return ", ".join(notes if np.isfinite(row.estimate) else ["estimate infinite", *notes])
