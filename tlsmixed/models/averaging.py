"""The average of several fits to the same rows, by their Akaike weights."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.curves.performance import Performance
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import DataError, FormulaError
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import Interval, limit_status
from tlsmixed.intervals.tail_areas import Tails, averaged_interval
from tlsmixed.models.curve_figure import performance_figure
from tlsmixed.results.averaged_prediction import AveragedPrediction
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.results.likelihood_ratio import comparison_table
from tlsmixed.results.results import Results, model_fit
from tlsmixed.storage import Saveable
from tlsmixed.targets.target import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: A fit with less weight cannot move a limit, and is left out.
_NEGLIGIBLE = 1e-4
_OF_CURVES = ("Topt", "rmax", "breadth")
_KEY = r"""(?<=[\[,])\s*{}\s*=\s*("[^"]*"|'[^']*'|[^,\]]*),?"""


def average(*results: Results, names: Sequence[str] | None = None) -> "Average":
    """Average fits to the same rows, so that intervals carry the doubt about which model is right.

    Parameters
    ----------
    *results : Results
        Two or more fits without priors, such as one of each of several performance curves.
    names : list of str, optional
        Their labels, as in `compare`.

    Returns
    -------
    Average
        The fits with their Akaike weights, which come from the AICc.

    Examples
    --------
    >>> import numpy as np
    >>> import tlsmixed as tm
    >>> temp = np.repeat(np.arange(8.0, 39, 3), 2)  # simulated growth rates that peak at 28.3 degrees
    >>> rate = (temp - 5) ** 2 * (40 - temp) / 1000 + np.random.default_rng(1).normal(0, 0.5, len(temp))
    >>> data = {"temp": temp, "rate": rate}
    >>> fits = [tm.tpc("rate ~ temp(temp)", data, curve=c).fit() for c in ("thomas", "ratkowsky", "deutsch")]
    >>> tm.average(*fits).confint("Topt")[["estimate", "lower", "upper"]].round(1).to_numpy().tolist()
    [[27.9, 27.0, 28.7]]
    """
    if len(results) < 2:
        raise ValueError("average needs two or more results, as in average(first, second).")
    table = comparison_table([model_fit(each) for each in results], names, by_size=False)
    if table["weight"].isna().all():
        raise DataError("Every fit has too many parameters for its rows to have an AICc. Use simpler models.")
    return Average(results, table[["formula", "n_params", "llf", "aicc", "weight"]])


def _fewer_covariates(results: Results) -> int:
    return -len(results.model.design.variables)


@dataclass(frozen=True, eq=False, repr=False)
class Average(Displayed, Saveable, kind="average"):
    """What `average` returns. Estimates are weighted means, and intervals are model-averaged tail areas.

    Attributes
    ----------
    results : tuple of Results
        The fits.
    table : DataFrame
        Each one's `formula`, `n_params`, `llf`, `aicc` and `weight`.
    """

    results: Sequence[Results]
    table: pd.DataFrame

    def _card(self) -> Card:
        return Card(f"Average of {len(self.results)} fits", self.table, [])

    @property
    def weights(self) -> pd.Series:
        """Each fit's Akaike weight."""
        return self.table["weight"].copy()

    @cached_property
    def _members(self) -> tuple[list[Results], Floats]:
        """The fits that count, those with the most covariates first, and their weights."""
        weights = self.table["weight"].to_numpy()
        used = sorted(
            map(int, np.flatnonzero(weights > _NEGLIGIBLE)), key=lambda k: _fewer_covariates(self.results[k])
        )
        return [self.results[k] for k in used], weights[used] / weights[used].sum()

    def confint(
        self, parm: str | Iterable[str] | None = None, alpha: float = 0.05, method: str = "profile"
    ) -> pd.DataFrame:
        """Averaged estimates and intervals of targets that mean the same in every fit.

        Parameters
        ----------
        parm : str or list of str, optional
            Targets, as for a fit. They may name a covariate that only some of the fits use. By default, Topt,
            rmax and breadth for performance curves, and otherwise those that all the fits report.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald"}
            The kind of interval whose tails are averaged.

        Returns
        -------
        DataFrame
            The columns of a fit's `confint`. A side is ``unbounded`` if fits with weight leave it open.
        """
        check_alpha(alpha)
        if method not in ("profile", "wald"):
            raise ValueError(f"method must be 'profile' or 'wald', not {method!r}.")
        texts = [parm] if isinstance(parm, str) else self._usual() if parm is None else list(parm)
        shown = [target for text in texts for target in self._finest(text)]
        return as_frame(shown, [self._interval(target.label, alpha, method) for target in shown])

    def _usual(self) -> list[str]:
        if all(isinstance(each.fit.likelihood.curve, Performance) for each in self.results):
            return list(_OF_CURVES)
        first, *others = ([target.label for target in each.targets()] for each in self.results)
        return [label for label in first if all(label in each for each in others)]

    def _finest(self, text: str) -> list[Target]:
        """The targets that a text stands for in the fit that tells most groups apart."""
        curves = {each.fit.likelihood.curve.key: each.fit.likelihood.curve for each in self.results}.values()
        for curve in (each for each in curves if isinstance(each, Performance) and len(curves) > 1):
            for name in curve.own_names & set(
                re.findall(r"\b\w+\b(?!\s*=|\[temp)", re.sub(r"=[^,\]]*", "=", text))
            ):
                raise FormulaError(
                    f"{name!r} has a meaning of its own in the {curve.name} curve, so it cannot be averaged. "
                    "Use the targets that every curve has, such as Topt, rmax and limit_high."
                )
        return max(
            (self._targets(each, text) for each in sorted(self.results, key=_fewer_covariates)), key=len
        )

    def _targets(self, member: Results, text: str) -> list[Target]:
        """A fit's targets for a text, less any setting of a covariate that only other fits use."""
        others = {name for each in self.results for name in each.model.design.variables}
        for name in others - member.model.design.variables.keys():
            text = re.sub(r",?\s*\]", "]", re.sub(_KEY.format(re.escape(name)), "", text)).replace("[]", "")
        try:
            return member.targets(text)
        except FormulaError as error:
            label = self.table.index[[each is member for each in self.results]].tolist()[0]
            raise FormulaError(f"In the fit {label!r}: {error}") from None

    def _interval(self, label: str, alpha: float, method: str) -> Interval:
        (members, weights), rows = self._members, list[Interval]()

        def limits(member: Results, target: Target, level: float) -> Floats:
            rows.extend(member._inference.intervals([target], level, method))
            return np.c_[rows[-1][1:3]].T

        tails, estimates = [], []
        for member in members:
            target, *more = self._targets(member, label)
            if more:
                raise FormulaError(f"The fits split {label!r} by different factors. Give each one's level.")
            estimates.append(target.value(member.fit.x))
            tails.append(Tails(np.array(estimates[-1:]), partial(limits, member, target)))
        estimate, name = float(weights @ estimates), f"averaged {method}"
        if np.isnan(estimate):
            lack = "some fit has no estimate of it"
            return Interval(np.nan, np.nan, np.nan, name, np.nan, "unavailable", "unavailable", lack)
        ends, statuses, note = averaged_interval(tails, weights, alpha), ["crossed"] * 2, None
        for k, limit in enumerate(target.link.limits):
            if np.isinf(ends[k]) and any(np.isnan((row.lower, row.upper)[k]) for row in rows):
                ends[k], statuses[k], note = (
                    np.nan,
                    "failed",
                    "a fit with much weight has no limit on one side",
                )
            elif (ends[k] - limit) * (2 * k - 1) >= 0 if np.isfinite(limit) else np.isinf(ends[k]):
                ends[k], statuses[k] = limit, limit_status(limit)
        return Interval(estimate, ends[0], ends[1], name, np.nan, statuses[0], statuses[1], note)

    def predict(
        self, exog: Any = None, effects: str | Iterable[str] | None = None, allow_new_levels: bool = False
    ) -> pd.Series:
        """The weighted mean of the fits' predictions.

        Parameters
        ----------
        exog : DataFrame or dict, optional
            New rows. By default, the fitted ones.
        effects : {None, "conditional", "typical", "marginal"}
            Whose mean is predicted, as for a fit.
        allow_new_levels : bool
            Whether an unseen group counts as a typical one, instead of raising.

        Returns
        -------
        Series
            The expected response of each row.
        """
        members, weights = self._members
        parts = [each.predict(exog, "mean", effects, allow_new_levels) for each in members]
        return pd.Series(weights @ parts, parts[0].index, name=parts[0].name)

    def get_prediction(
        self, exog: Any = None, effects: str | Iterable[str] | None = None, allow_new_levels: bool = False
    ) -> AveragedPrediction:
        """Averaged predictions, with intervals for the mean and for a new response.

        Parameters
        ----------
        exog : DataFrame or dict, optional
            New rows. By default, the fitted ones.
        effects : {None, "conditional", "typical", "marginal", "new"}
            Whose mean is predicted, as for a fit.
        allow_new_levels : bool
            Whether an unseen group counts as a new one, instead of raising.

        Returns
        -------
        AveragedPrediction
            Its `summary_frame` gives the intervals.
        """
        members, weights = self._members
        parts = [each.get_prediction(exog, effects, allow_new_levels) for each in members]
        return AveragedPrediction(parts[0].rows, parts[0].effects, parts, weights)

    def plot_performance(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        effects: str | None = None,
        temps: tuple[float, float] | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Draw the averaged performance curve with its band, and the data, as a fit of `tpc` does.

        Parameters
        ----------
        by : str or list of str, optional
            Covariates whose values get their own curves, besides the curves' factors.
        at : mapping, optional
            Covariate values, which also select the data.
        effects : {None, "typical", "marginal"}
            The curve of a group whose random effects are zero, or the average over groups.
        temps : pair of float, optional
            The range to draw.
        alpha : float
            One minus the level of the band: 0.05 gives 95%.
        ax : Axes or sequence of Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.
        """
        if not all(isinstance(each.fit.likelihood.curve, Performance) for each in self.results):
            raise ValueError("plot_performance needs fits of tm.tpc. For others, plot get_prediction's band.")
        return performance_figure(*self._members, by, at, effects, temps, alpha, ax)
