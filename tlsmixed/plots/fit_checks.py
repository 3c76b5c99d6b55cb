"""Figures that check a fit: its random effects and its residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula.response import INTERVAL
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.plots import canvas
from tlsmixed.targets import rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tlsmixed.results.results import Results

_MOST_NAMED = 40
_MOST_REPEATED = 1_000_000


def plot_ranef(
    self: "Results", group: str | None = None, term: str | None = None, alpha: float = 0.05, ax: Any = None
) -> "Figure":
    """Draw the BLUPs in rank order, with normal intervals from the `std_error` of `ranef`.

    Each grouping factor and term has a panel. Up to 40 levels are named; more are drawn against their rank.

    Parameters
    ----------
    group, term : str, optional
        Keep one grouping factor or one term, as `ranef` spells it.
    alpha : float
    ax : Axes or sequence of Axes, optional

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    table = self.ranef()
    if table.empty:
        raise ValueError("The model has no random effects to draw. Add a term such as (1 | colony).")
    for column, wanted in (("group", group), ("term", term)):
        known = list(table[column].unique())
        if wanted not in (None, *known):
            raise ValueError(f"{column} must be one of {', '.join(map(repr, known))}, not {wanted!r}.")
        table = table if wanted is None else table[table[column] == wanted]
    parts = [part for _, part in table.groupby(["group", "term"], sort=False)]
    named = max((len(part) for part in parts if len(part) <= _MOST_NAMED), default=0)
    figure, axes = canvas.panels(ax, len(parts), 3, (4.0, max(3.4, 0.9 + 0.17 * named)))
    for panel, part in zip(axes, parts, strict=True):
        _caterpillar(panel, part.sort_values("estimate", kind="stable"), alpha, canvas.degrees(self.model))
    return figure


def _caterpillar(ax: "Axes", part: pd.DataFrame, alpha: float, degrees: str | None) -> None:
    estimate, reach = part["estimate"].to_numpy(), -special.ndtri(alpha / 2) * part["std_error"].to_numpy()
    count, (group, term) = len(part), part[["group", "term"]].iloc[0]
    rank, few = np.arange(1, count + 1), count <= _MOST_NAMED
    look: dict[str, Any] = {"color": canvas.COLOURS[0], "rasterized": count > canvas.MOST_VECTORS}
    ax.axvline(0, color=canvas.GREY, lw=0.7, ls=":")
    shade = float(np.clip(100 / count, 0.02, 0.6))
    ax.hlines(rank, estimate - reach, estimate + reach, lw=1.4 if few else 0.7, alpha=shade, **look)
    ax.plot(estimate, rank, "o", ms=4.5 if few else 1.5, **look)
    if few:
        ax.set_yticks(rank, [canvas.literal(level) for level in part["level"]], fontsize="small")
    ax.set_ylabel(canvas.literal(group if few else f"{group}, by rank among {count:,}"))
    unit = degrees if term in ("CTmax.Intercept", "CTmin.Intercept") else None
    ax.set_xlabel(f"{canvas.with_unit(term, unit)}: BLUP, {canvas.percent(alpha)} interval")


def quantile_residuals(fit: Fit, seed: Any) -> tuple[Floats, Floats]:
    """Fitted values and randomised quantile residuals (Dunn and Smyth 1996), given the BLUPs.

    They are sorted, so that a seed gives one answer for any row order. A row counts as often as a whole
    frequency weight says.
    """
    likelihood, family, response = fit.likelihood, fit.likelihood.family, fit.likelihood.design.response
    at = rows.fitted_rows(likelihood.design)
    mean, values = rows.distribution(likelihood, fit.x, at, rows.effects_at(likelihood, at, fit.blups))
    below, through = family.cdf(response.value, mean, values)
    if (cens := response.cens) is not None:
        end = through
        if response.upper is not None:
            end = family.cdf(np.where(cens == INTERVAL, response.upper, response.value), mean, values)[1]
        below = np.select([cens == -1, cens > 0], [0.0, through], below)
        through = np.where(cens == 1, 1.0, end)
    table = np.array(np.broadcast_arrays(family.expectation(mean, values), below, through))
    counts = None if family.precision_weights else response.weights
    if counts is not None and not (counts % 1).any() and counts.sum() <= _MOST_REPEATED:
        table = np.repeat(table, counts.astype(int), axis=1)
    fitted, below, through = table[:, np.lexsort(table.astype(np.float32))]
    drawn = below + (through - below) * np.random.default_rng(seed).random(len(fitted))
    return fitted, special.ndtri(np.clip(drawn, 1e-15, 1 - 1e-15))


def plot_residuals(self: "Results", kind: str = "both", seed: Any = None, ax: Any = None) -> "Figure":
    """Draw randomised quantile residuals, which are standard normal for any family if the model is right.

    They are conditional on the BLUPs. A count or a censored row is drawn at random within the
    probability that it spans.

    Parameters
    ----------
    kind : {"both", "qq", "fitted"}
        A normal QQ plot with a pointwise 95% band; or residuals against fitted values, with their
        quartiles in bins, which should follow the dotted lines.
    seed : int or Generator, optional
        A pattern that is real stays for other seeds.
    ax : Axes or sequence of Axes, optional

    Returns
    -------
    Figure
    """
    if kind not in ("both", "qq", "fitted"):
        raise ValueError(f"kind must be 'both', 'qq' or 'fitted', not {kind!r}.")
    fitted, residuals = quantile_residuals(self.fit, seed)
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
