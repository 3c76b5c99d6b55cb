"""Thermal performance curves with their bands and data."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tlsmixed.results.results import Results

_POINTS = 160
_MARGIN = 0.15  # of the assayed range, on each side


def plot_performance(
    self: "Results",
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    effects: str | None = None,
    temps: tuple[float, float] | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> "Figure":
    """Draw each group's fitted curve with its pointwise confidence band, and the data.

    Up to four groups share a panel; more get one each. A curve is dashed beyond its assayed temperatures.

    Parameters
    ----------
    by : str or list of str, optional
        Covariates whose values get their own curves. The curve's factors always do, unless `at` sets them.
    at : mapping, optional
        Covariate values, which also select the data. Other numeric covariates are at their means.
    effects : {None, "typical", "marginal"}
        The curve of a group whose random effects are zero, or the average over groups.
    temps : pair of float, optional
        The range to draw. By default it runs a little past the data.
    alpha : float
    ax : Axes or sequence of Axes, optional

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    if (effects := effects or "typical") not in ("typical", "marginal"):
        raise ValueError(f"effects must be 'typical' or 'marginal', not {effects!r}.")
    design, groups = self.model.design, assay_rows.groups(self, by, at)
    temp, response = design.covariates["temp"], self.model.family.scaled(design.response)
    ends = np.array([temp.min(), temp.max()]) + _MARGIN * np.ptp(temp) * np.array([-1, 1])
    ends = ends if temps is None else np.asarray(temps, dtype=float)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError(f"temps must be a lower and a higher temperature, not {temps!r}.")
    grid, overlaid = np.linspace(ends[0], ends[1], _POINTS), len(groups) <= canvas.MOST_OVERLAID

    count, size = (1, (6.2, 3.8)) if overlaid else (len(groups), (3.2, 2.4))
    figure, axes = canvas.panels(ax, count, size=size, sharex=True, sharey=True)
    styles = canvas.styles(len(groups)) if overlaid else canvas.styles(1) * count
    for k, (group, style) in enumerate(zip(groups, styles, strict=True)):
        panel, rows = axes[0 if overlaid else k], group.data.index.to_numpy()
        predicted = self.get_prediction(
            group.setting | {design.covariate_names["temp"]: grid}, effects=effects
        )
        mean, own = predicted.predicted_mean, temp[rows] if len(rows) else temp
        band = predicted.conf_int(alpha=alpha).clip(
            max=1e3 * response.max()
        )  # an infinite one would not show
        panel.fill_between(grid, *band.T, color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
        panel.plot(grid, mean, color=style.color, lw=1, ls="--")
        panel.plot(
            grid, np.where((grid >= own.min()) & (grid <= own.max()), mean, np.nan), color=style.color, lw=1.6
        )
        look: dict[str, Any] = {"ms": 4, "mew": 0, "alpha": 0.8 if len(rows) < 100 else 0.3}
        many = len(rows) > canvas.MOST_VECTORS
        panel.plot(temp[rows], response[rows], style.marker, color=style.color, rasterized=many, **look)
        panel.set_xlim(*ends)
        if not overlaid or len(groups) == 1:
            panel.set_title(canvas.literal(group.label), fontsize="medium")
    for panel in axes:  # a band can be vast where the data end
        panel.set_ylim(
            min(response.min(), 0) - 0.04 * response.max(), min(panel.get_ylim()[1], 1.5 * response.max())
        )

    name = design.response.name + (" (proportion)" if self.model.family.counted else "")
    over = ", mean over groups" if effects == "marginal" else ", typical group"
    canvas.label_edges(
        axes, canvas.temperature(self.model), canvas.literal(name + over * bool(design.random))
    )
    if overlaid and len(groups) > 1:
        canvas.key(axes, styles, [group.label for group in groups], None)
    return figure
