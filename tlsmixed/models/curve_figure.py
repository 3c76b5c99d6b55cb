"""The curves and bands that `plot_performance` and `plot_fit` draw, for one fit or an average of several."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.figure_groups import curve_band, split_rows, whose_curves
from tlsmixed.plots.assay_rows import Group
from tlsmixed.plots.canvas import FittedLine, literal, temperature
from tlsmixed.plots.fitted_curves import draw_curves
from tlsmixed.results.averaged_prediction import mixed_band
from tlsmixed.results.estimates import Estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 160
_MARGIN = 0.15  # of the assayed range, on each side


class Axis(NamedTuple):
    """A curve's `column`, drawn between two `ends`, or else a `margin` of its range past the data."""

    column: str
    label: str
    ends: tuple[float, float] | None
    margin: float = 0.0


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
    """A performance curve is drawn from zero, and by default a little past the data."""
    model = members[0].model
    axis = Axis("temp", temperature(model.options["temp_unit"]), temps, _MARGIN)
    return curve_figure(members, weights, axis, by, at, effects, alpha, ax)


def curve_figure(
    members: Sequence[Estimates],
    weights: Floats,
    axis: Axis,
    by: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    effects: str | None,
    alpha: float,
    ax: Any,
) -> "Figure":
    """The first of the `members` decides the groups. The curve's other columns are at each group's means."""
    check_alpha(alpha)
    model, catalogue = members[0].model, members[0].catalogue
    design, family = model.design, model.family
    x, others = (
        design.covariates[axis.column],
        {k: v for k, v in design.covariates.items() if k != axis.column},
    )
    data = pd.DataFrame({"x": x, "response": family.scaled(design.response)})
    chosen = {
        name: value for name, value in (at or {}).items() if name not in others or name in design.variables
    }
    groups, grid = split_rows(catalogue, data, by, chosen), _grid(x, axis)
    effects, whose = whose_curves(catalogue, groups, effects, ("typical", "marginal"))

    def band_of(member: Estimates, group: Group) -> Callable[[float], Floats]:
        """A member's band for a group, at any alpha."""
        own, observed = member.model.design, (group.data if len(group.data) else data).index
        if lacking := own.variables.keys() - group.setting.keys():
            raise ValueError(f"No one fit has all the covariates to draw, such as {min(lacking)!r}.")
        setting = group.setting | {name: values[observed].mean() for name, values in others.items()}
        setting |= {name: value for name, value in (at or {}).items() if name in others}
        rows = own.new_rows(setting | {own.covariate_names[axis.column]: grid}, groups=False)
        return partial(curve_band, member._inference, member.catalogue, group, rows, effects)

    lines = []
    for group in groups:
        bands = [band_of(each, group) for each in members]
        lines.append(FittedLine(grid, *(mixed_band(bands, weights, alpha) if bands[1:] else bands[0](alpha))))
    name = design.response.name + " (proportion)" * family.counted + (f", {whose}" if whose else "")
    return draw_curves(groups, lines, data, (axis.label, literal(name)), bool(axis.margin), ax)


def _grid(observed: Floats, axis: Axis) -> Floats:
    ends = np.array([observed.min(), observed.max()]) + axis.margin * np.ptp(observed) * np.array([-1, 1])
    ends = ends if axis.ends is None else np.asarray(axis.ends, dtype=float)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError(f"temps must be a lower and a higher temperature, not {axis.ends!r}.")
    return np.linspace(ends[0], ends[1], _POINTS)
