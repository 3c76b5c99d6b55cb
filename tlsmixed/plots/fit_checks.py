"""Figures that check a fit: its random effects and its residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_MOST_NAMED = 40


def draw_effects(table: pd.DataFrame, caption: str, degrees: str | None, ax: Any) -> "Figure":
    """Draw each `level`'s `estimate`, `lower` and `upper` by rank, in a panel for each `group` and `term`."""
    parts = [part for _, part in table.groupby(["group", "term"], sort=False)]
    named = max((len(part) for part in parts if len(part) <= _MOST_NAMED), default=0)
    figure, axes = canvas.panels(ax, len(parts), 3, (4.0, max(3.4, 0.9 + 0.17 * named)))
    for panel, part in zip(axes, parts, strict=True):
        _caterpillar(panel, part.sort_values("estimate", kind="stable"), caption, degrees)
    return figure


def _caterpillar(ax: "Axes", part: pd.DataFrame, caption: str, degrees: str | None) -> None:
    from matplotlib.collections import LineCollection

    estimate, lower, upper = part[["estimate", "lower", "upper"]].to_numpy().T
    count, (group, term) = len(part), part[["group", "term"]].iloc[0]
    rank, few = np.arange(1, count + 1), count <= _MOST_NAMED
    look: dict[str, Any] = {"color": canvas.COLOURS[0], "rasterized": count > canvas.MOST_VECTORS}
    ax.axvline(0, color=canvas.GREY, lw=0.7, ls=":")
    shade = float(np.clip(100 / count, 0.02, 0.6))
    segments = np.transpose([[lower, upper], [rank, rank]])  # hlines would take seconds over many levels
    ax.add_collection(LineCollection(list(segments), lw=1.4 if few else 0.7, alpha=shade, **look))
    ax.plot(estimate, rank, "o", ms=4.5 if few else 1.5, **look)
    if few:
        ax.set_yticks(rank, [canvas.literal(level) for level in part["level"]], fontsize="small")
    ax.set_ylabel(canvas.literal(group if few else f"{group}, by rank among {count:,}"))
    unit = degrees if term in ("CTmax.Intercept", "CTmin.Intercept") else None
    ax.set_xlabel(f"{canvas.with_unit(term, unit)}: {canvas.literal(caption)}")


def draw_residuals(fitted: Floats, residuals: Floats, kind: str, ax: Any) -> "Figure":
    """Draw residuals on the normal scale: as a "qq" plot, against the "fitted" values, or "both"."""
    figure, axes = canvas.panels(ax, 2 if kind == "both" else 1, size=(4.2, 3.6))
    if kind != "fitted":
        _normal_quantiles(axes[0], np.sort(residuals))
    if kind != "qq":
        _against_fitted(axes[-1], fitted, residuals)
    for panel in axes:
        panel.set_ylabel("Quantile residual")
    return figure


def _normal_quantiles(ax: "Axes", ordered: Floats) -> None:
    count = len(ordered)
    expected = special.ndtri((np.arange(count) + 0.5) / count)
    shown = np.unique(np.round(expected, 3), return_index=True)[1]  # drops only marks that others cover
    # The k-th of n ordered uniforms is Beta(k, n + 1 - k).
    ranks = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 100)))
    band = special.ndtri(special.betaincinv(ranks + 1, count - ranks, [[0.025], [0.975]]))
    ax.fill_between(expected[ranks], *band, color=canvas.GREY, alpha=canvas.BAND_ALPHA, lw=0)
    ax.axline((0, 0), slope=1, color=canvas.GREY, lw=0.8)
    _scatter(ax, expected[shown], ordered[shown], 0.9)
    ax.set_xlabel("Normal quantile")


def _against_fitted(ax: "Axes", fitted: Floats, residuals: Floats) -> None:
    _scatter(ax, fitted, residuals, float(np.clip(15 / np.sqrt(len(fitted)), 0.03, 0.8)))
    quartiles = np.array([0.25, 0.5, 0.75])
    for level in special.ndtri(quartiles):
        ax.axhline(level, color="black", lw=0.7, ls=":")
    if (bins := min(len(fitted) // 30, 12)) > 1:
        edges = np.quantile(fitted, np.arange(1, bins) / bins)
        binned = pd.DataFrame({"x": fitted, "y": residuals}).groupby(np.searchsorted(edges, fitted))
        trend = binned["y"].quantile(quartiles).unstack()
        ax.plot(binned["x"].median().to_numpy(), trend.to_numpy(), color=canvas.COLOURS[1], lw=1.3)
    if fitted.max() > 1 and 0 < 100 * fitted.min() < fitted.max():
        canvas.log_axis(ax, "x")
    ax.set_xlabel("Fitted value")


def _scatter(ax: "Axes", x: Floats, y: Floats, shade: float) -> None:
    ax.plot(
        x,
        y,
        "o",
        color=canvas.COLOURS[0],
        ms=3.2,
        mew=0,
        alpha=shade,
        rasterized=len(x) > canvas.MOST_VECTORS,
    )
