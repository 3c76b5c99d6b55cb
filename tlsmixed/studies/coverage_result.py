"""The measures of a simulation study, with their Monte Carlo errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tlsmixed.display import Card, Displayed
from tlsmixed.storage import Saveable

KEYS = ["target", "method", "calibration"]
_SHOWN = ["truth", "bias", "coverage", "coverage_mcse", "median_width", "open", "failed", "power"]


@dataclass(frozen=True, eq=False, repr=False)
class Coverage(Displayed, Saveable, kind="coverage"):
    """The outcome of `coverage`.

    Attributes
    ----------
    replicates : DataFrame
        One row for each data set, target, method and calibration: `truth`, `null` and `confint`'s columns.
    alpha : float
        The intervals claim the confidence ``1 - alpha``.
    """

    replicates: pd.DataFrame
    alpha: float

    def _card(self) -> Card:
        count = self.replicates["replicate"].nunique()
        return Card(
            f"{100 * (1 - self.alpha):g}% intervals in {count:,} data sets", self.summary()[_SHOWN].round(3)
        )

    def summary(self) -> pd.DataFrame:
        """The measures of each target, method and calibration, one row each.

        Returns
        -------
        DataFrame
            `coverage`, `too_low` and `too_high` (the whole interval lies below or above the truth) and
            `failed` (no fit, or a limit that is NaN) are shares of all `nsim` data sets, and add up to 1.
            `open` is the share with an infinite limit, and `power` the share that exclude `null`.
            `median_width` counts open intervals as infinite; `mean_width` is that of the closed ones.
            `bias` and `rmse` are those of the fits that gave an estimate. An `_mcse` is a Monte Carlo error.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> study = tm.coverage({"z": 4.0}, "z", method="wald", null=3.7, nsim=20, seed=1)
        >>> study.summary()[["coverage", "coverage_mcse", "power"]].round(2).reset_index()
          target method calibration  coverage  coverage_mcse  power
        0      z   wald        auto       0.9           0.07   0.45
        """
        groups = self.replicates.groupby(KEYS, sort=False)
        measures = {key: _measures(rows) for key, rows in groups}
        return pd.DataFrame.from_dict(measures, "index").rename_axis(KEYS)


@np.errstate(all="ignore")
def _measures(rows: pd.DataFrame) -> dict[str, float]:
    truth, null, lower, upper = rows["truth"].iloc[0], rows["null"].iloc[0], rows["lower"], rows["upper"]
    given, errors = lower.notna() & upper.notna(), rows["estimate"] - truth
    widths, closed = (upper - lower)[given], np.isfinite(lower) & np.isfinite(upper)
    rmse = np.sqrt((errors**2).mean())

    def share(name: str, events: pd.Series) -> dict[str, float]:
        p = (events & given).mean()
        return {name: p, f"{name}_mcse": np.sqrt(p * (1 - p) / len(rows))}

    power = share("power", (lower > null) | (upper < null))
    return {
        "nsim": len(rows),
        "truth": truth,
        "bias": errors.mean(),
        "bias_mcse": errors.sem(),
        "rmse": rmse,
        "rmse_mcse": (errors**2).sem() / (2 * rmse),
        **share("coverage", (lower <= truth) & (truth <= upper)),
        "too_low": (given & (upper < truth)).mean(),
        "too_high": (given & (lower > truth)).mean(),
        "failed": (~given).mean(),
        "open": (given & ~closed).mean(),
        "median_width": widths.median(),
        "mean_width": widths[closed].mean(),
        "mean_width_mcse": widths[closed].sem(),
        "null": null,
        **(dict.fromkeys(power, np.nan) if np.isnan(null) else power),
    }
