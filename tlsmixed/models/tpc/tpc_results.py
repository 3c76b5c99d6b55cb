"""The fits and posteriors of a thermal performance curve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.figure_groups import curve_band, split_rows, whose_curves
from tlsmixed.plots.canvas import FittedLine
from tlsmixed.plots.performance_curves import draw_performance
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 160
_MARGIN = 0.15  # of the assayed range, on each side


class TPCEstimates(Estimates):
    """A fit or a posterior of `tm.tpc`, whose targets include ``Topt`` and ``breadth[fraction=w]``."""

    _also_reported = ("Topt",)

    def plot_performance(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        effects: str | None = None,
        temps: tuple[float, float] | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Draw each group's fitted curve with its pointwise band, and the data.

        Up to four groups share a panel; more get one each. A curve is dashed beyond its assayed temperatures.

        Parameters
        ----------
        by : str or list of str, optional
            Covariates whose values get their own curves. The curve's factors always do, unless `at` sets
            them.
        at : mapping, optional
            Covariate values, which also select the data. Other numeric covariates are at their means.
        effects : {None, "typical", "marginal"}
            The curve of a group whose random effects are zero, or the average over groups.
        temps : pair of float, optional
            The range to draw. By default it runs a little past the data.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> temp = np.repeat(np.arange(8.0, 39, 3), 4)  # simulated growth rates
        >>> rate = (temp - 5) ** 2 * (40 - temp) / 1000 + np.random.default_rng(1).normal(0, 0.2, len(temp))
        >>> figure = tm.tpc("rate ~ temp(temp)", {"temp": temp, "rate": rate}).fit().plot_performance()
        """
        check_alpha(alpha)
        design, family = self.model.design, self.model.family
        data = pd.DataFrame({"temp": design.covariates["temp"], "response": family.scaled(design.response)})
        groups, grid = split_rows(self.catalogue, data, by, at), _grid(design.covariates["temp"], temps)
        effects, whose = whose_curves(self.catalogue, groups, effects, ("typical", "marginal"))
        lines = []
        for group in groups:
            rows = design.new_rows(group.setting | {design.covariate_names["temp"]: grid}, groups=False)
            lines.append(
                FittedLine(grid, *curve_band(self._inference, self.catalogue, group, rows, effects, alpha))
            )
        name = design.response.name + " (proportion)" * family.counted + (f", {whose}" if whose else "")
        return draw_performance(groups, lines, data, name, self.model.options["temp_unit"], ax)


class TPCResults(TPCEstimates, Results):
    """A fit of `tm.tpc`: a `Results` with the methods of `TPCEstimates`."""


class TPCPosterior(TPCEstimates, Posterior):
    """A posterior of `tm.tpc`: a `Posterior` with the methods of `TPCEstimates`."""


def _grid(assayed: Floats, temps: tuple[float, float] | None) -> Floats:
    """The temperatures to draw: within `temps`, or a little past those assayed."""
    ends = np.array([assayed.min(), assayed.max()]) + _MARGIN * np.ptp(assayed) * np.array([-1, 1])
    ends = ends if temps is None else np.asarray(temps, dtype=float)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError(f"temps must be a lower and a higher temperature, not {temps!r}.")
    return np.linspace(ends[0], ends[1], _POINTS)
