"""The figure of an assay with one axis."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.figure_groups import curve_band, observations, whose_curves
from tlsmixed.models.tls.tls_figures import AssayFigures
from tlsmixed.plots import assay_rows
from tlsmixed.plots.canvas import FittedLine
from tlsmixed.plots.survival_curves import draw_one_axis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS, _MARGIN = 120, 0.04


class OneAxisFigures(AssayFigures):
    """There is one curve for each group, and neither a death time line nor a surface."""

    @cached_property
    def _data(self) -> pd.DataFrame:
        """Without a time axis, every row was exposed for the same time."""
        likelihood = self.catalogue.likelihood
        covariates = {"time": np.ones(likelihood.design.nobs)} | likelihood.design.covariates
        return observations(replace(likelihood.design, covariates=covariates), likelihood.family)

    def survival(
        self, x: str | None, levels: Sequence[float] | None, effects: str | None, alpha: float, ax: Any
    ) -> "Figure":
        check_alpha(alpha)
        likelihood = self.catalogue.likelihood
        design, (axis,) = likelihood.design, likelihood.design.covariate_names
        if x not in (None, axis) or levels is not None:
            raise ValueError(f"This model's one axis is {axis}(), so leave out x= and levels=.")
        effects, whose = whose_curves(self.catalogue, self._groups, effects, ("marginal", "typical"))
        if axis == "time":
            grid = assay_rows.time_grid(self._data, _POINTS)
        else:
            least, most = assay_rows.temperatures(self._data)
            grid = np.linspace(least - _MARGIN * (most - least), most + _MARGIN * (most - least), _POINTS)
        lines = []
        for group in self._groups:
            exog = group.setting | {design.covariate_names[axis]: grid}
            rows = replace(design.new_rows(exog, groups=False, covariates=False), covariates={axis: grid})
            band = curve_band(self.inference, self.catalogue, group, rows, effects, alpha)
            lines.append(FittedLine(grid, *np.maximum(band, 0)))  # a Gaussian mean's limit can pass zero
        name = "Survival" if likelihood.family.counted else design.response.name
        return draw_one_axis(self._groups, lines, axis, name, whose, self._scales, ax)
