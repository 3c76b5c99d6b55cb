"""The curves and bands that `plot_performance` draws, for one fit or for the average of several."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.figure_groups import curve_band, split_rows, whose_curves
from tlsmixed.plots.assay_rows import Group
from tlsmixed.plots.canvas import FittedLine
from tlsmixed.plots.performance_curves import draw_performance
from tlsmixed.results.averaged_prediction import mixed_band
from tlsmixed.results.estimates import Estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 160
_MARGIN = 0.15  # of the assayed range, on each side


def performance_figure(
    members: Sequence[Estimates],
    weights: Floats,
    by: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    effects: str | None,
    temps: tuple[float, float] | None,
    alpha: float,
    ax: Any,
) -> "Figure":
    """The first of the `members` decides the groups."""
    check_alpha(alpha)
    model, catalogue = members[0].model, members[0].catalogue
    design, family = model.design, model.family
    data = pd.DataFrame({"temp": design.covariates["temp"], "response": family.scaled(design.response)})
    groups, grid = split_rows(catalogue, data, by, at), _grid(design.covariates["temp"], temps)
    effects, whose = whose_curves(catalogue, groups, effects, ("typical", "marginal"))

    def band(member: Estimates, group: Group, level: float) -> Floats:
        own = member.model.design
        if lacking := own.variables.keys() - group.setting.keys():
            raise ValueError(f"No one fit has all the covariates to draw, such as {min(lacking)!r}.")
        rows = own.new_rows(group.setting | {own.covariate_names["temp"]: grid}, groups=False)
        return curve_band(member._inference, member.catalogue, group, rows, effects, level)

    lines = []
    for group in groups:
        bands = [partial(band, each, group) for each in members]
        lines.append(FittedLine(grid, *(mixed_band(bands, weights, alpha) if bands[1:] else bands[0](alpha))))
    name = design.response.name + " (proportion)" * family.counted + (f", {whose}" if whose else "")
    return draw_performance(groups, lines, data, name, model.options["temp_unit"], ax)


def _grid(assayed: Floats, temps: tuple[float, float] | None) -> Floats:
    """The temperatures to draw: within `temps`, or a little past those assayed."""
    ends = np.array([assayed.min(), assayed.max()]) + _MARGIN * np.ptp(assayed) * np.array([-1, 1])
    ends = ends if temps is None else np.asarray(temps, dtype=float)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError(f"temps must be a lower and a higher temperature, not {temps!r}.")
    return np.linspace(ends[0], ends[1], _POINTS)
