"""The weighted average of several fits' predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.display import Card, Displayed
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.tail_areas import Tails, averaged_band
from tlsmixed.results.predicted_rows import COLUMNS, PredictedRows


def mixed_band(bands: Sequence[Callable[[float], Floats]], weights: Floats, alpha: float) -> Floats:
    """The averaged mean and its limits. Each of `bands` gives a fit's own three rows at any alpha."""

    def limits(band: Callable[[float], Floats], level: float) -> Floats:
        return band(level)[1:]

    bands = [cache(band) for band in bands]
    means = np.array([band(alpha)[0] for band in bands])
    tails = [Tails(mean, partial(limits, band)) for mean, band in zip(means, bands, strict=True)]
    return np.vstack([weights @ means, averaged_band(tails, weights, alpha)])


@dataclass(frozen=True, eq=False, repr=False)
class AveragedPrediction(PredictedRows, Displayed):
    """What `Average.get_prediction` returns. Its standard errors include the fits' disagreement."""

    _members: Sequence[PredictedRows]
    _weights: Floats
    #: Each member's rows, in the order of `rows`.
    _orders: Sequence[Integers | slice]

    def _card(self) -> Card:
        table = pd.DataFrame(self._estimates, self.row_labels, ["mean", "mean_se"])
        title = f"Averaged prediction: {len(table):,} rows, effects={self.effects!r}"
        return Card(title, table, ["summary_frame() adds the intervals."])

    @property
    def _ordered(self) -> list[tuple[PredictedRows, Integers | slice]]:
        return list(zip(self._members, self._orders, strict=True))

    @cached_property
    def _estimates(self) -> Floats:
        means, errors = np.array([each._estimates[order, :2].T for each, order in self._ordered]).swapaxes(
            0, 1
        )
        mean = self._weights @ means
        return np.c_[mean, np.sqrt(self._weights @ (errors**2 + (means - mean) ** 2))]

    def band(self, alpha: float = 0.05) -> Floats:
        def band(member: PredictedRows, order: Integers | slice, level: float) -> Floats:
            return member.band(level)[:, order]

        check_alpha(alpha)
        return mixed_band([partial(band, *each) for each in self._ordered], self._weights, alpha)

    def _response_limits(self, alpha: float) -> Floats:
        def limits(member: PredictedRows, order: Integers | slice, level: float) -> Floats:
            return member.conf_int(True, level)[order].T

        tails = [
            Tails(limits(*each, 1 - 1e-6).mean(axis=0), partial(limits, *each)) for each in self._ordered
        ]
        return averaged_band(tails, self._weights, alpha).T

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each row's averaged mean, with limits for it and for a new response.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            The columns of a fit's prediction.
        """
        values = np.c_[self._estimates, self.conf_int(False, alpha), self.conf_int(True, alpha)]
        return pd.DataFrame(values, self.row_labels, COLUMNS)
