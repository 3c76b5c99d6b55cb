"""The figure of each row's or level's influence."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN, _MOST_COEFFICIENTS, _NAMED = 25, 12, 3


def draw_influence(cooks: pd.Series, changes: pd.DataFrame, unit: str, ax: Any) -> "Figure":
    """Draw the largest Cook's distances, and beside them how each coefficient moves, in standard errors."""
    ranked = np.argsort(-cooks.fillna(-1).to_numpy(), kind="stable")
    shown, labels = ranked[:_MOST_SHOWN], [canvas.literal(each) for each in cooks.index[ranked[:_MOST_SHOWN]]]
    figure, (left, right) = canvas.panels(ax, 2, size=(4.6, max(3.4, 0.9 + 0.17 * len(shown))))
    left.barh(np.arange(len(shown)), cooks.iloc[shown], 0.6, color=canvas.GREY)
    left.set_yticks(np.arange(len(shown)), labels, fontsize="small")
    left.set_ylim(len(shown) - 0.4, -0.6)
    left.set_xlabel("Cook's distance")
    left.set_ylabel(
        canvas.literal(unit + f", the top {len(shown)} of {len(cooks):,}" * (len(shown) < len(cooks)))
    )

    moved = changes.columns.isin(changes.abs().max().nlargest(_MOST_COEFFICIENTS).index)
    values, heights = changes.loc[:, moved].to_numpy(), np.arange(moved.sum())
    others = values[ranked[_NAMED:]]
    look: dict[str, Any] = {
        "ms": 3.5,
        "mew": 0,
        "alpha": 0.5,
        "rasterized": others.size > canvas.MOST_VECTORS,
    }
    right.axvline(0, color=canvas.GREY, lw=0.7, ls=":")
    right.plot(others.ravel(), np.tile(heights, len(others)), "o", color=canvas.GREY, **look)
    marks = [
        right.plot(values[k], heights, marker, color=colour, ms=6)[0]
        for k, colour, marker in zip(ranked[:_NAMED], canvas.COLOURS, canvas.MARKERS, strict=False)
    ]
    right.set_yticks(heights, [canvas.literal(each) for each in changes.columns[moved]], fontsize="small")
    right.set_ylim(len(heights) - 0.5, -0.5)
    right.set_xlabel("Change that it makes, in standard errors")
    right.legend(
        marks, labels[:_NAMED], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=_NAMED, frameon=False
    )
    return figure
