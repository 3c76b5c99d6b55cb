"""What the predictions of a fit and of a posterior have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.formula import NewRows
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.targets import rows

#: Those of `summary_frame`, as in statsmodels.
COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]


def in_place(new: NewRows, values: Floats) -> Floats:
    """Values for all the rows that were asked for, with NaN where one is incomplete or not estimable."""
    full = np.full(len(new.complete), np.nan)
    full[new.complete] = np.where(rows.estimable(new), values, np.nan)
    return full


@dataclass(frozen=True, eq=False, repr=False)
class PredictedRows(ABC):
    """The base of `Prediction` and `PosteriorPrediction`. Incomplete or inestimable rows are NaN."""

    rows: NewRows
    effects: str

    @property
    def row_labels(self) -> pd.Index:
        """The labels of the rows.

        Returns
        -------
        Index
            That of `exog`, or of the fitted rows.
        """
        return self.rows.index

    @property
    def predicted_mean(self) -> Floats:
        """The expected response.

        Returns
        -------
        ndarray
            One value for each row, as `predict` gives it.
        """
        return self._estimates[:, 0].copy()

    @property
    def se_mean(self) -> Floats:
        """The mean's standard error, or its posterior SD.

        Returns
        -------
        ndarray
            One value for each row. For a new group it includes the variation between groups.
        """
        return self._estimates[:, 1].copy()

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """The limits of the mean, or of a new response.

        Parameters
        ----------
        obs : bool
            Whether to give the limits of a new response, which cost more.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        ndarray
            A row for each that was asked for, with the lower and the upper limit.
        """
        check_alpha(alpha)
        return self._response_limits(alpha) if obs else self.band(alpha)[1:].T

    @abstractmethod
    def band(self, alpha: float = 0.05) -> Floats:
        """The mean with its pointwise limits, ready to be drawn.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        ndarray
            Three rows: the mean, its lower limit and its upper limit.
        """

    @abstractmethod
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean and both intervals, as a table."""

    @property
    @abstractmethod
    def _estimates(self) -> Floats:
        """The mean and its standard error, as the first two columns."""

    @abstractmethod
    def _response_limits(self, alpha: float) -> Floats:
        """The limits of a new response, as two columns."""
