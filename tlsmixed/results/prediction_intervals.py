"""Predictions with their confidence and prediction intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import Diagnostic, IdentificationWarning, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.mean_band import MeanBand, band_of
from tlsmixed.intervals.row_predictors import shared_basis
from tlsmixed.results.predicted_rows import COLUMNS, PredictedRows, in_place
from tlsmixed.targets.new_points import most_neighbours
from tlsmixed.targets.rows import take

_MOST_DERIVATIVES = 2_000_000  # rows times predictors times coordinates, at one time
_MOST_ROWS = 8_192  # whose arrays fit in the cache


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(PredictedRows, Displayed):
    """What a fit's `get_prediction` returns. A row that is incomplete or not estimable is NaN.

    Attributes
    ----------
    effects : str
        Whose mean is predicted: "conditional", "typical", "marginal" or "new".
    """

    _fit: Fit

    def _card(self) -> Card:
        table = pd.DataFrame(self._estimates, self.row_labels, ["mean", "mean_se", "df"])
        title = f"Prediction: {len(table):,} rows, effects={self.effects!r}"
        return Card(title, table, ["summary_frame() adds the intervals."])

    @np.errstate(all="ignore")
    def _columns(self, count: int, columns: Callable[[MeanBand], list[Floats]]) -> Floats:
        """Work through the rows in batches, so that memory does not grow with rows times parameters."""
        fit, values = self._fit, np.empty((count, np.count_nonzero(self.rows.complete)))
        averaged = self.effects == "marginal" and bool(fit.likelihood.design.grouped)
        width = len(fit.likelihood.predictors) + most_neighbours(fit.likelihood, self.rows)
        basis = None if averaged else shared_basis(fit, self.rows)
        size = min(_MOST_ROWS, _MOST_ROWS if basis else 1 + _MOST_DERIVATIVES // (len(fit.x) * width))
        for batch in (slice(first, first + size) for first in range(0, values.shape[1], size)):
            values[:, batch] = columns(band_of(fit, take(self.rows, batch), averaged, basis))
        return np.column_stack([in_place(self.rows, column) for column in values])

    @cached_property
    def _estimates(self) -> Floats:
        return self._columns(3, lambda band: [band.mean, band.error, band.df])

    @property
    def df(self) -> Floats:
        """The degrees of freedom of each standard error.

        Returns
        -------
        ndarray
            One value for each row.
        """
        return self._estimates[:, 2].copy()

    def band(self, alpha: float = 0.05) -> Floats:
        check_alpha(alpha)
        return self._columns(3, lambda band: [band.mean, *band.limits(alpha)]).T

    def _response_limits(self, alpha: float) -> Floats:
        return self._columns(2, lambda band: list(band.response_limits(alpha)))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each row's mean, with limits for it and for a new response.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            `mean` and `mean_se`; `mean_ci_lower` and `mean_ci_upper`, which hold the mean; and `obs_ci_lower`
            and `obs_ci_upper`, which hold a new response. Nothing is simulated.
        """
        check_alpha(alpha)
        values = self._columns(
            6, lambda band: [band.mean, band.error, *band.limits(alpha), *band.response_limits(alpha)]
        )
        if count := np.count_nonzero(np.isinf(values[:, 1])):
            message = f"The data do not determine the mean of {count} of the rows to predict."
            action = "Their intervals span the whole range."
            warn([Diagnostic("not_identified", message, action, IdentificationWarning)])
        return pd.DataFrame(values, self.row_labels, COLUMNS)
