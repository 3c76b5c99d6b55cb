"""The fits and posteriors of a thermal-load-sensitivity model."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from tlsmixed.curves.one_axis import OneAxis
from tlsmixed.data.temperature import symbol
from tlsmixed.models.field.followed_groups import evenly_spaced
from tlsmixed.models.tls.injury.heat_injury import heat_injury
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.one_axis.axis_figures import OneAxisFigures
from tlsmixed.models.tls.tls_figures import AssayFigures
from tlsmixed.models.tls.tolerance import tolerance_targets
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TLSEstimates(Estimates):
    """What thermal biologists derive from a fit or a posterior of `tm.tls`."""

    def tdt(
        self,
        by: str | Sequence[str] | None = None,
        time: Any = None,
        survival: float | None = None,
        method: str = "profile",
        alpha: float = 0.05,
        *,
        fraction: float | None = None,
        at: Mapping[str, Any] | None = None,
        fallback: bool = False,
        nboot: int = 1000,
        seed: Any = None,
        n_jobs: int = 1,
    ) -> pd.DataFrame:
        """CTmax (CTmin under cold), z and, if the time unit is known, T_crit, for typical or named groups.

        A model with one axis has its T50 or LT50 instead.

        Parameters
        ----------
        by : str or list of str, optional
            The covariates whose observed combinations get rows. Other factors are averaged over with equal
            weights (z geometrically), and the label says so. By default each quantity is split by every
            factor that it depends on. A random factor gives each level's own values, with prediction
            intervals.
        time : float, str or timedelta, optional
            The exposure at which CTmax is stated; `tref` by default.
        survival : float, optional
            An absolute survival level, such as 0.5. By default, halfway between the asymptotes. If the shape
            depends on temperature, z is then the local one at the mean temperature of the data.
        method : {"profile", "wald", "bootstrap"}
            How a fit's intervals are found.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        fraction : float, optional
            A relative level in place of `survival`: the share of the way from `low` to `up` that remains.
        at : mapping, optional
            Values of covariates. Numeric ones are otherwise at their means.
        fallback : bool
            Whether to replace unbounded or failed rows by the bootstrap, as in `confint`.
        nboot : int
            The number of data sets that the bootstrap draws.
        seed : int or Generator, optional
            The bootstrap's seed.
        n_jobs : int
            The number of the bootstrap's workers; -1 uses every core.

        Returns
        -------
        DataFrame
            As from `confint`. `T_crit` is the centre of its conventional range, whose ends are the rows
            ``T_crit[rate=0.1]`` and ``T_crit[rate=1]``. That range is a choice of definition: `lower` and
            `upper` hold the uncertainty of the estimates alone.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.tdt()[["estimate", "lower", "upper"]].round(2)
                          estimate  lower  upper
        target
        CTmax                36.14  35.61  36.68
        z                     4.07   3.96   4.19
        T_crit               25.96  25.37  26.55
        T_crit[rate=0.1]     23.92  23.31  24.53
        T_crit[rate=1]       28.00  27.43  28.56
        """
        targets = tolerance_targets(
            self.catalogue, by, time, {"survival": survival, "fraction": fraction}, at
        )
        return as_frame(
            targets, self._inference.intervals(targets, alpha, method, fallback, nboot, seed, n_jobs)
        )

    def heat_injury(
        self,
        trace: Any,
        at: Mapping[str, Any] | None = None,
        cutoff: float | None = None,
        repair: Repair | None = None,
        alpha: float = 0.05,
        *,
        reset: Any = None,
        freq: str | None = None,
        effects: str = "typical",
        time_unit: str | None = None,
        gaps: str = "raise",
        max_gap: Any = None,
        valid: tuple[float, float] | None = None,
        exact: bool = False,
        draws: int = 1000,
    ) -> Any:
        """The dose that a record of temperatures delivers, and the survival that it leaves.

        Temperature is taken as linear between readings.

        Parameters
        ----------
        trace : Series, DataFrame or xarray.DataArray
            One logger's temperatures, in the assay's unit, indexed by datetimes, timedeltas or numbers, in
            any order. Missing readings are left out. A DataFrame has one logger in each column. A DataArray
            with a ``time`` dimension gives a map, which is lazy if the array is backed by Dask.
        at : mapping, optional
            A value, or a list of values, for any covariates. Other factors take every observed combination of
            levels, and other numeric covariates their means. A level of a random factor, as in
            ``{"colony": "c04"}``, gives that colony's own injury, with a prediction band.
        cutoff : float, optional
            No damage is done below this temperature; under cold, above it.
        repair : Repair, optional
            The rate at which dose is repaired. A model that is not in degrees Celsius must know its
            `temp_unit`.
        alpha : float
            The bands are pointwise, at the level ``1 - alpha``: a fit's calibrated confidence bands, or a
            posterior's credible bands around its medians.
        reset : str, timedelta or float, optional
            A period, such as ``"1D"``, after each of which the survivors have recovered fully. The dose then
            starts again, and the periods' survivals multiply. Periods are counted from midnight.
        freq : str, optional
            For a DataArray, the span of each map, as in its ``resample``: ``"YS"`` gives one map a year.
        effects : {"typical", "marginal"}
            Unless `at` names a level, the injury is that of a typical group, whose random effects are zero,
            or else the mean over groups, as for a whole population.
        time_unit : {None, "seconds", "minutes", "hours", "days"}
            The unit of a numeric index.
        gaps : {"raise", "linear", "skip"}
            Whether a gap raises, is crossed by a straight line, or counts as doing neither damage nor repair.
        max_gap : str, timedelta or float, optional
            The longest step that is not a gap: by default 2 hours or four median steps, whichever is longer.
        valid : pair of float, optional
            The range of real readings. Others, such as a logger's -999, count as missing. Without it, a
            reading far from the assayed temperatures raises.
        exact : bool
            Whether the trace is right as it stands, as the corners of a programme are. No step is then a gap,
            two readings at one time are a jump, and no logger's fault is looked for.
        draws : int
            For a posterior, the most draws that are followed through the trace, evenly spaced along the
            chains.

        Returns
        -------
        Injury or xarray.Dataset
            An `Injury` has `frame`, `final`, `diagnostics` and `plot()`. Each diagnostic is also a warning.
            A map has `dose`, `survival`, `survival_lower` and `survival_upper` at the end of the trace.

        Raises
        ------
        DataError
            If the trace cannot give the dose: it mixes loggers, holds error codes, has gaps, or is too coarse
            to follow the day, as daily means are.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> import pandas as pd
        >>> trace = pd.Series([30.0, 35, 35, 30], pd.to_timedelta(range(4), "h"))
        >>> res.heat_injury(trace).final[["dose", "survival"]].round(2)
           dose  survival
        0  0.87      0.57
        """
        reading = {"time_unit": time_unit, "gaps": gaps, "max_gap": max_gap, "valid": valid, "exact": exact}
        options: dict[str, Any] = reading | self._injury_source(draws)
        return heat_injury(
            trace=trace,
            at=at,
            cutoff=cutoff,
            repair=repair,
            alpha=alpha,
            reset=reset,
            freq=freq,
            effects=effects,
            temp_unit=self._temp_unit,
            **options,
        )

    @abstractmethod
    def _injury_source(self, draws: int) -> dict[str, Any]:
        """The arguments that give `heat_injury` this result's estimates."""

    def plot_survival(
        self,
        x: str | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        levels: Sequence[float] | None = None,
        effects: str | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Draw fitted survival with pointwise bands, and the data, in a panel for each group.

        A point pools the replicates of one temperature and duration, and controls are crosses. Event times
        are drawn as Kaplan-Meier steps, or Turnbull's under interval censoring.

        Parameters
        ----------
        x : {None, "time", "temp"}
            The horizontal axis: by default time, or the model's one axis. There is a curve for each assayed
            value of the other. If there are over 10, those whose doses differ by less than a third share one.
            Event times are drawn against time only.
        by : str or list of str, optional
            Covariates whose values get their own panels. The curve's factors always do, unless `at` sets
            them.
        at : mapping, optional
            Covariate values, which also select the data. Other numeric covariates are at their means.
        levels : list of float, optional
            The temperatures, or for ``x="temp"`` the durations, at which to draw curves. A duration may be
            text, such as ``"4h"``.
        effects : {None, "marginal", "typical"}
            By default the curves average over random groups, as the points do. Those of event times are
            typical. If `by` or `at` names a random factor, each level has its own curves.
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
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> figure = res.plot_survival(levels=[32, 36])
        """
        return self._figures(by, at).survival(x, levels, effects, alpha, ax)

    def plot_tdt(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        survival: float | None = None,
        alpha: float = 0.05,
        method: str = "wald",
        ax: Any = None,
    ) -> "Figure":
        """Draw the lethal time against temperature, with a pointwise band, over each group's assayed range.

        The line meets the dotted reference time at CTmax, and z is the change in temperature that it takes to
        cross a power of ten. Up to four groups share a panel; more get one each, over the others' lines in
        grey. Event times are drawn too. So are the assays of a group that has a panel to itself, filled where
        survival was below the line's level. Random effects are at zero, unless `by` or `at` names their
        factor.

        Parameters
        ----------
        by : str or list of str, optional
            Covariates whose values get their own lines. The curve's factors always do, unless `at` sets them.
        at : mapping, optional
            Covariate values, which also select the data. Other numeric covariates are at their means.
        survival : float, optional
            An absolute survival level. By default, halfway between the asymptotes. The line is missing where
            the level cannot be attained, and the band fills the axes where the data set no limit.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"wald", "profile"}
            How a fit's band is found.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> figure = res.plot_tdt(survival=0.5)
        """
        return self._figures(by, at).tdt(survival, alpha, method, ax)

    def plot_surface(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Shade fitted survival over temperature and time, with contours at 10%, 50% and 90%.

        Each assay is a dot in the colour of its observed survival, so a dot that stands out fits badly.
        Random effects are at zero, unless `by` or `at` names their factor.

        Parameters
        ----------
        by : str or list of str, optional
            Covariates whose values get their own panels. The curve's factors always do, unless `at` sets
            them.
        at : mapping, optional
            Covariate values, which also select the data. Other numeric covariates are at their means.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> figure = res.plot_surface()
        """
        return self._figures(by, at).surface(ax)

    @property
    def _temp_unit(self) -> str | None:
        return self.model.options["temp_unit"]

    @property
    def _units(self) -> tuple[str | None, str | None]:
        return symbol(self._temp_unit), self.model.design.time_unit

    def _figures(self, by: str | Sequence[str] | None, at: Mapping[str, Any] | None) -> AssayFigures:
        figures = OneAxisFigures if isinstance(self.catalogue.likelihood.curve, OneAxis) else AssayFigures
        return figures(self._inference, self.catalogue, self._temp_unit, by, at)


class TLSResults(TLSEstimates, Results):
    """A fit of `tm.tls`: a `Results` with the methods of `TLSEstimates`."""

    def _injury_source(self, draws: int) -> dict[str, Any]:
        return {
            "fit": self.fit,
            "diagnostics": [each for each in self.concerns if each.code == "not_converged"],
        }


class TLSPosterior(TLSEstimates, Posterior):
    """A posterior of `tm.tls`: a `Posterior` with the methods of `TLSEstimates`."""

    def _injury_source(self, draws: int) -> dict[str, Any]:
        return {"fit": self.reference.fit, "draws": evenly_spaced(self._inference, draws)}
