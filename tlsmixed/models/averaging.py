"""The average of several fits to the same rows, by their Akaike weights."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.performance import Performance
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import DataError, FormulaError
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import Interval, limit_status
from tlsmixed.intervals.own_levels import predicted
from tlsmixed.intervals.tail_areas import Tails, averaged_interval, tail_weights
from tlsmixed.likelihood.nesting import matching_rows
from tlsmixed.models.curve_figure import performance_figure
from tlsmixed.results.averaged_prediction import AveragedPrediction
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.results.likelihood_ratio import comparison_table
from tlsmixed.results.results import Results, model_fit
from tlsmixed.storage import Saveable
from tlsmixed.targets.target import Target
from tlsmixed.targets.target_text import Tree, references

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Less weight cannot move an estimate. A fit with less weight even in the tails is left out.
_NEGLIGIBLE = 1e-4
_OF_CURVES = ("Topt", "rmax", "breadth")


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
    [[27.9, 26.8, 28.9]]
    """
    if len(results) < 2:
        raise ValueError("average needs two or more results, as in average(first, second).")
    table = comparison_table([model_fit(each) for each in results], names, by_size=False)
    if table["weight"].isna().all():
        raise DataError("Every fit has too many parameters for its rows to have an AICc. Use simpler models.")
    for first, second in combinations(results, 2):
        _refuse_other_scales(first, second)
    return Average(results, table[["formula", "n_params", "llf", "aicc", "weight"]])


def _numeric_columns(results: Results) -> dict[str, Floats]:
    design = results.model.design
    read = {name: each.values for name, each in design.variables.items() if each.levels is None}
    names = design.covariate_names
    return read | {names[role]: values for role, values in design.covariates.items() if role in names}


def _refuse_other_scales(first: Results, second: Results) -> None:
    """Likelihoods compare whatever the covariates' units, but estimates and new rows do not."""
    order = matching_rows(first.fit.likelihood, second.fit.likelihood)
    ours, theirs = map(_numeric_columns, (first, second))
    for name in sorted(ours.keys() & theirs.keys()):
        if not np.allclose(ours[name], theirs[name][order], rtol=1e-6, atol=0, equal_nan=True):
            raise DataError(
                f"The fits hold different values of {name!r}, so their estimates cannot be averaged. "
                "Fit them all to the same columns, in the same units."
            )
    units = {unit for each in (first, second) if (unit := each.model.options.get("temp_unit"))}
    if len(units) > 1:
        raise DataError(
            f"The fits' temperatures are in {' and '.join(sorted(units))}. Fit them all in one unit."
        )


def _estimate(member: Results, target: Target) -> float:
    return float(predicted(member.fit, [target], 0.05)[0][0] if target.levels else target.value(member.fit.x))


def _covariates_and_groups(results: Results) -> set[str]:
    return {*results.model.design.variables, *results.catalogue.settings.groups.labels}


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
        table = self.table.assign(tail_weight=self.tail_weights)
        note = "Estimates use `weight`, and intervals `tail_weight`."
        return Card(f"Average of {len(self.results)} fits", table, [note])

    @property
    def weights(self) -> pd.Series:
        """Each fit's Akaike weight."""
        return self.table["weight"].copy()

    @property
    def tail_weights(self) -> pd.Series:
        """Each fit's weight in the intervals, in proportion to the square root of its Akaike weight."""
        return pd.Series(tail_weights(self.weights.to_numpy()), self.table.index, name="tail_weight")

    @cached_property
    def _members(self) -> tuple[list[Results], Floats]:
        """The fits that count, those with the most covariates first, and their weights."""
        weights = self.table["weight"].to_numpy()
        counted = np.flatnonzero(tail_weights(weights) > _NEGLIGIBLE).tolist()
        used = sorted(counted, key=lambda k: _fewer_covariates(self.results[k]))
        return [self.results[k] for k in used], weights[used] / weights[used].sum()

    def confint(
        self, parm: str | Iterable[str] | None = None, alpha: float = 0.05, method: str = "profile"
    ) -> pd.DataFrame:
        """Averaged estimates and intervals of targets that mean the same in every fit.

        Parameters
        ----------
        parm : str or list of str, optional
            Targets, as for a fit. They may name a covariate or a group that only some of the fits use. By
            default, Topt, rmax and breadth for performance curves, and otherwise those that all report.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald"}
            The kind of interval whose tails are averaged. A fit that has no Wald interval gives its profile.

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
        fits = sorted(self.results, key=_fewer_covariates)
        return max((self._targets(each, text) for each in fits), key=len)

    def _targets(self, member: Results, text: str) -> list[Target]:
        """A fit's targets for a text, less any setting of a covariate or a group that only other fits use."""
        variables = {name for each in self.results for name in _covariates_and_groups(each)}
        try:
            tree = member.catalogue.read(text)
            self._refuse_own_names(member, tree)
            ignored = variables - _covariates_and_groups(member)
            return member.catalogue.of_tree(tree, text, ignored)
        except FormulaError as error:
            label = self.table.index[[each is member for each in self.results]].tolist()[0]
            raise FormulaError(f"In the fit {label!r}: {error}") from None

    def _refuse_own_names(self, member: Results, tree: Tree) -> None:
        curve = member.fit.likelihood.curve
        if not isinstance(curve, Performance) or all(
            each.fit.likelihood.curve.key == curve.key for each in self.results
        ):
            return
        for name, keys in references(tree):
            is_common = name == "Q10" and any(key.name == "temp" for key in keys)
            if name.partition(".")[0] in curve.own_names and not is_common:
                raise FormulaError(
                    f"{name!r} has a meaning of its own in the {curve.name} curve, so it cannot be averaged. "
                    "Use the targets that every curve has, such as Topt, rmax and limit_high."
                )

    def _interval(self, label: str, alpha: float, method: str) -> Interval:
        (members, weights), rows = self._members, list[Interval]()

        def limits(member: Results, target: Target, level: float) -> Floats:
            (row,) = member._inference.intervals([target], level, method)
            if method == "wald" and np.isnan([row.lower, row.upper]).any():
                (row,) = member._inference.intervals([target], level, "profile")
            rows.append(row)
            return np.array([[row.lower], [row.upper]])

        targets = [self._targets(member, label) for member in members]
        if any(len(each) > 1 for each in targets):
            raise FormulaError(f"The fits split {label!r} by different factors. Give each one's level.")
        own = [(member, target) for member, (target,) in zip(members, targets, strict=True)]
        estimates, name = np.array([_estimate(*each) for each in own]), f"averaged {method}"
        if weights[is_lacking := np.isnan(estimates)].max(initial=0) > _NEGLIGIBLE:
            lack = "some fit has no estimate of it"
            return Interval(np.nan, np.nan, np.nan, name, np.nan, "unavailable", "unavailable", lack)
        estimate = float(np.average(estimates[~is_lacking], weights=weights[~is_lacking]))
        tails = [
            Tails(np.array([value]), partial(limits, *each))
            for value, each in zip(np.where(is_lacking, estimate, estimates), own, strict=True)
        ]
        ends, statuses, note = averaged_interval(tails, weights, alpha), ["crossed"] * 2, None
        for k, limit in enumerate(targets[-1][0].link.limits):
            if np.isinf(ends[k]) and any(np.isnan((row.lower, row.upper)[k]) for row in rows):
                ends[k], statuses[k], note = (
                    np.nan,
                    "failed",
                    "a fit with much weight has no limit on one side",
                )
            elif (ends[k] - limit) * (2 * k - 1) >= 0 if np.isfinite(limit) else np.isinf(ends[k]):
                ends[k], statuses[k] = limit, limit_status(limit)
        return Interval(estimate, ends[0], ends[1], name, np.nan, statuses[0], statuses[1], note)

    def _orders(self, exog: Any) -> list[Integers | slice]:
        """Each member's predicted rows in the order of the first's. Fitted rows may be in any order."""
        likelihoods = [each.fit.likelihood for each in self._members[0]]
        return [matching_rows(likelihoods[0], each) if exog is None else slice(None) for each in likelihoods]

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
        ordered = [part.to_numpy()[order] for part, order in zip(parts, self._orders(exog), strict=True)]
        return pd.Series(weights @ ordered, parts[0].index, name=parts[0].name)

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
        return AveragedPrediction(parts[0].rows, parts[0].effects, parts, weights, self._orders(exog))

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
