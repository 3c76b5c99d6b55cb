"""The fits and posteriors of a thermal performance curve."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlsmixed.fitting.fit import Fit
from tlsmixed.models.curve_figure import performance_figure
from tlsmixed.models.field.followed_groups import evenly_spaced
from tlsmixed.models.tpc.field_performance import performance
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.posterior_inference import PosteriorInference
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TPCEstimates(Estimates):
    """A fit or a posterior of `tm.tpc`, whose targets include ``Topt`` and ``breadth[fraction=w]``."""

    _also_reported = ("Topt",)

    def performance(
        self,
        trace: Any,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        *,
        per: Any = "1D",
        freq: str | None = None,
        time_unit: str | None = None,
        gaps: str = "raise",
        max_gap: Any = None,
        valid: tuple[float, float] | None = None,
        exact: bool = False,
        draws: int = 1000,
    ) -> Any:
        """The rate along a record of temperatures, its sum, and the time that development takes.

        Temperature is taken as linear between readings. The rate is the fitted mean at each moment.

        Parameters
        ----------
        trace : Series, DataFrame or xarray.DataArray
            One logger's temperatures, in the assay's unit, indexed by datetimes, timedeltas or numbers.
            A DataFrame has one logger in each column. A DataArray with a ``time`` dimension gives a map,
            which is lazy if the array is backed by Dask.
        at : mapping, optional
            A value, or a list of values, for any covariates. Other factors take every observed combination of
            levels, and other numeric covariates their means. Random effects are zero, unless `at` names a
            level.
        alpha : float
            The bands are pointwise, at the level ``1 - alpha``.
        per : str or timedelta
            The time to which the fitted rates refer: ``"1D"`` for rates per day, ``"1h"`` for rates per hour.
            It scales `cumulative`, and is the unit of `development_time`.
        freq : str, optional
            For a DataArray, the span of each map, as in its ``resample``: ``"YS"`` gives one map a year.
        time_unit : {None, "seconds", "minutes", "hours", "days"}
            The unit of a numeric index.
        gaps : {"raise", "linear", "skip"}
            Whether a gap raises, is crossed by a straight line, or is left out of the sum and of the mean.
        max_gap : str, timedelta or float, optional
            The longest step that is not a gap: by default 2 hours or four median steps, whichever is longer.
        valid : pair of float, optional
            The range of real readings. Others, such as a logger's -999, count as missing.
        exact : bool
            Whether the trace is right as it stands, so that no gap or logger's fault is looked for.
        draws : int
            For a posterior, the most draws that are followed through the trace.

        Returns
        -------
        TracePerformance or xarray.Dataset
            A `TracePerformance` has `frame`, `final`, `diagnostics` and `plot()`. A map has `mean_rate`,
            `mean_rate_lower` and `mean_rate_upper`.

        Raises
        ------
        DataError
            If the trace mixes loggers, holds error codes, has gaps, or is too coarse to follow the day.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> import tlsmixed as tm
        >>> temp = np.repeat(np.arange(8.0, 39, 3), 4)  # simulated rates of development, per day
        >>> rate = (temp - 5) ** 2 * (40 - temp) / 60_000 + np.random.default_rng(1).normal(0, 0.003, 44)
        >>> res = tm.tpc("rate ~ temp(temp)", {"temp": temp, "rate": rate}).fit()
        >>> hours = np.arange(24 * 20)
        >>> trace = pd.Series(24 + 8 * np.sin(np.pi * hours / 12), pd.to_timedelta(hours, "h"))
        >>> res.performance(trace).final[["constant_temp", "development_time"]].round()
           constant_temp  development_time
        0           22.0              12.0
        """
        reading = {"time_unit": time_unit, "gaps": gaps, "max_gap": max_gap, "valid": valid, "exact": exact}
        return performance(self, *self._fit_and_draws(draws), trace, at, alpha, per, freq, reading)

    @abstractmethod
    def _fit_and_draws(self, draws: int) -> tuple[Fit, PosteriorInference | None]:
        """The fit, and up to this many draws if it is a posterior's."""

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

    def _fit_and_draws(self, draws: int) -> tuple[Fit, None]:
        return self.fit, None


class TPCPosterior(TPCEstimates, Posterior):
    """A posterior of `tm.tpc`: a `Posterior` with the methods of `TPCEstimates`."""

    def _fit_and_draws(self, draws: int) -> tuple[Fit, PosteriorInference]:
        return self.reference.fit, evenly_spaced(self._inference, draws)
