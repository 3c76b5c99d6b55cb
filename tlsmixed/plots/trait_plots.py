"""Figures for models of several traits."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _label_rows(panel: "Axes", labels: Any) -> None:
    panel.set_yticks(range(len(labels)), [canvas.literal(label) for label in labels])
    panel.set_ylim(len(labels) - 0.5, -0.5)
    panel.axvline(0, color=canvas.GREY, linewidth=0.8, zorder=0)


def draw_loadings(loadings: pd.DataFrame, group: str, ax: Any) -> "Figure":
    """Draw one tier's standardised loadings, traits by latent variables, in a panel for each variable."""
    figure, axes = canvas.panels(ax, loadings.shape[1], size=(3.6, 1.4 + 0.28 * len(loadings)), sharey=True)
    for panel, (axis, values) in zip(axes, loadings.items(), strict=True):
        panel.barh(
            range(len(values)), values.to_numpy(), 0.6, color=[canvas.COLOURS[int(v < 0)] for v in values]
        )
        _label_rows(panel, loadings.index)
        panel.set(xlim=(-1.05, 1.05), xlabel="Loading / total SD")
        panel.set_title(canvas.literal(f"{group}: latent variable {axis}"), fontsize="medium")
    return figure


def draw_correlations(table: pd.DataFrame, alpha: float, ax: Any) -> "Figure":
    """Draw a table from `correlations`, in a panel for each tier."""
    tiers, method = list(table.groupby("group", sort=False)), table["method"].iloc[0]
    figure, axes = canvas.panels(ax, len(tiers), size=(4.4, 1.4 + 0.28 * len(tiers[0][1])), sharey=True)
    for panel, (name, rows) in zip(axes, tiers, strict=True):
        _draw_intervals(panel, rows)
        _label_rows(panel, [f"{a} with {b}" for a, b in zip(rows["trait_1"], rows["trait_2"], strict=True)])
        panel.set(xlim=(-1.05, 1.05), xlabel=f"Correlation ({canvas.percent(alpha)} {method} interval)")
        panel.set_title(canvas.literal(name), fontsize="medium")
    return figure


def _draw_intervals(panel: "Axes", rows: pd.DataFrame) -> None:
    places, colour = np.arange(len(rows)), canvas.COLOURS[0]
    lower, upper = (rows[side].fillna(rows["estimate"]) for side in ("lower", "upper"))
    faces = np.where(rows[["lower", "upper"]].isna().any(axis=1), "white", colour)
    panel.hlines(places, lower, upper, color=colour)
    panel.scatter(rows["estimate"], places, 28, list(faces), edgecolors=colour, zorder=3)
