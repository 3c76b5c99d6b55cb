"""Predictions with their confidence and prediction intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import Diagnostic, IdentificationWarning, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows, RandomRows
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.mean_band import MeanBand, band_of
from tlsmixed.results.prediction import EFFECTS, in_place, prediction_rows
from tlsmixed.targets.rows import of_new_groups, take

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

_MOST_SLOPES = 1_000_000  # rows times predictors times coordinates, at one time


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Displayed):
    """What `get_prediction` returns. Arrays have one row for each that was asked for, NaN where incomplete.

    Attributes
    ----------
    effects : str
        Whose mean is predicted: "conditional", "typical", "marginal" or "new".
    """

    _fit: Fit
    rows: NewRows
    effects: str

    def _card(self) -> Card:
        table = pd.DataFrame(self._estimates, self.row_labels, ["mean", "mean_se", "df"])
        title = f"Prediction: {len(table):,} rows, effects={self.effects!r}"
        return Card(title, table, ["summary_frame() adds the intervals."])

    @np.errstate(all="ignore")
    def _columns(self, count: int, columns: Callable[[MeanBand], list[Floats]]) -> Floats:
        """Work through the rows in batches, so that memory does not grow with rows times parameters."""
        fit, values = self._fit, np.empty((count, np.count_nonzero(self.rows.complete)))
        averaged = self.effects == "marginal" and bool(fit.likelihood.blocks)
        size = 1 + _MOST_SLOPES // (len(fit.x) * len(fit.likelihood.predictors))
        for batch in (slice(first, first + size) for first in range(0, values.shape[1], size)):
            values[:, batch] = columns(band_of(fit, take(self.rows, batch), averaged))
        return np.column_stack([in_place(self.rows, column) for column in values])

    @cached_property
    def _estimates(self) -> Floats:
        return self._columns(3, lambda band: [band.mean, band.error, band.df])

    @property
    def row_labels(self) -> pd.Index:
        """The index of the rows."""
        return self.rows.index

    @property
    def predicted_mean(self) -> Floats:
        """Each row's expected response."""
        return self._estimates[:, 0].copy()

    @property
    def se_mean(self) -> Floats:
        """The mean's standard error. For a new group it includes the variation between groups."""
        return self._estimates[:, 1].copy()

    @property
    def df(self) -> Floats:
        """The degrees of freedom of each standard error."""
        return self._estimates[:, 2].copy()

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """The lower and upper limits of the mean or, with `obs`, of a new response, which cost more."""
        check_alpha(alpha)
        return self._columns(2, lambda band: list((band.response_limits if obs else band.limits)(alpha)))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each row's `mean` and `mean_se`, and the limits of the mean and of a new response."""
        check_alpha(alpha)
        values = self._columns(
            6, lambda band: [band.mean, band.error, *band.limits(alpha), *band.response_limits(alpha)]
        )
        if count := np.count_nonzero(np.isinf(values[:, 1])):
            message = f"The data do not determine the mean of {count} of the rows to predict."
            warn(
                [
                    Diagnostic(
                        "not_identified",
                        message,
                        "Their intervals span the whole range.",
                        IdentificationWarning,
                    )
                ]
            )
        columns = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]
        return pd.DataFrame(values, self.row_labels, columns)


def get_prediction(
    self: "Results", exog: Any = None, effects: str | None = None, allow_new_levels: bool = False
) -> Prediction:
    """Predict the fitted rows or new ones, with intervals for the mean and for a new response.

    Parameters
    ----------
    exog : DataFrame or dict, optional
        For counts out of trials, a new response is the proportion among the row's trials. A row without them
        is one individual, and one without a weight has the weight 1.
    effects : {None, "conditional", "typical", "marginal", "new"}
        Whose mean is wanted: each row's own group's, with the uncertainty of its BLUPs; that of a group whose
        effects are zero; the average over groups; or that of a group not yet seen. The default is the first,
        or the second if `exog` lacks the grouping columns.
    allow_new_levels : bool
        Whether an unseen level counts as a new group, instead of raising.

    Returns
    -------
    Prediction
        Its ``summary_frame(alpha)`` holds the estimates and both intervals. Nothing is simulated.
    """
    if effects not in (None, *EFFECTS, "new"):
        raise ValueError(
            f"effects must be one of {', '.join(map(repr, (*EFFECTS, 'new')))}, not {effects!r}."
        )
    rows, chosen = prediction_rows(
        self.fit, exog, "typical" if effects == "new" else effects, allow_new_levels
    )
    if effects in ("new", "marginal"):
        rows = of_new_groups(rows)
    elif chosen == "typical":
        rows = replace(rows, random=tuple(RandomRows(matrix, None) for matrix, _ in rows.random))
    return Prediction(self.fit, rows, effects or chosen)
