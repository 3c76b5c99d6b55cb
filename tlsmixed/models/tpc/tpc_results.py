"""The fits and posteriors of a thermal performance curve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlsmixed.models.curve_figure import performance_figure
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        return performance_figure([self], np.ones(1), by, at, effects, temps, alpha, ax)


class TPCResults(TPCEstimates, Results):
    """A fit of `tm.tpc`: a `Results` with the methods of `TPCEstimates`."""


class TPCPosterior(TPCEstimates, Posterior):
    """A posterior of `tm.tpc`: a `Posterior` with the methods of `TPCEstimates`."""
