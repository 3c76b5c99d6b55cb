"""The parametric bootstrap of a result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import StorageError
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.bootstrap import Refits, resample
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import Interval
from tlsmixed.intervals.pivots import bootstrap_interval
from tlsmixed.results.interval_frame import as_frame
from tlsmixed.storage import Record, Saveable
from tlsmixed.targets.target import Target

if TYPE_CHECKING:
    from tlsmixed.models.model import Model
    from tlsmixed.results.results import Results


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Displayed, Saveable, kind="bootstrap"):
    """The refits of a parametric bootstrap. They serve any target at any level, without fitting again."""

    results: "Results"
    _refits: Refits

    def _card(self) -> Card:
        table = pd.DataFrame(
            {"estimate": self.results.params, "mean": self.params.mean(), "sd": self.params.std()}
        )
        return Card(f"Bootstrap: {self.nboot:,} refits, of which {self.failures:,} failed", table)

    @property
    def nboot(self) -> int:
        """The number of data sets that were drawn."""
        return len(self._refits.x) + self.failures

    @property
    def failures(self) -> int:
        """The number of refits that did not converge. One that rests on a boundary is not a failure."""
        return self._refits.failures

    @property
    def params(self) -> pd.DataFrame:
        """The draws of `params`, one row for each refit that converged."""
        likelihood = self.results.fit.likelihood
        return pd.DataFrame(likelihood.params(self._refits.x), columns=likelihood.names)

    def draws(self, parm: str | Iterable[str] | None = None) -> pd.DataFrame:
        """The draws of any targets, one column each. `parm` is as in `Results.confint`."""
        return pd.DataFrame({each.label: each.value(self._refits.x) for each in self.results.targets(parm)})

    def confint(self, parm: str | Iterable[str] | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Studentised bootstrap intervals, with the arguments and columns of `Results.confint`."""
        check_alpha(alpha)
        targets = self.results.targets(parm)
        return as_frame(targets, self._intervals(targets, alpha))

    def _record(self) -> Record:
        return {"results": self.results, "params": self.params, "refits": self._refits._asdict()}

    @classmethod
    def _restore(cls, **record: Any) -> Self:
        restored, saved = cls(record["results"], Refits(**record["refits"])), record["params"]
        if not np.allclose(restored.params, saved, rtol=1e-3, atol=1e-6, equal_nan=True):
            raise StorageError("its refits do not give its draws.")
        return restored

    def _intervals(self, targets: Sequence[Target], alpha: float) -> list[Interval]:
        return [bootstrap_interval(self.results.fit, self._refits, target, alpha) for target in targets]


def _other_starts(model: "Model", refit: Fit) -> Iterable[Floats]:
    return map(refit.likelihood.start_at, model.other_starts(refit))


@np.errstate(all="ignore")
def bootstrap(self: "Results", nboot: int = 1000, seed: Any = None, n_jobs: int = 1) -> Bootstrap:
    """Draw data sets from the fitted model, with new random effects, and refit each with this fit's options.

    Parameters
    ----------
    nboot : int
    seed : int or Generator, optional
        One seed gives one answer, for any number of workers.
    n_jobs : int
        The number of joblib workers; -1 uses every core.

    Returns
    -------
    Bootstrap
        With `params`, `failures`, `draws(parm)` and `confint(parm, alpha)`.

    Raises
    ------
    DataError
        If a frequency weight is not a whole number, or the weights add up to over 5 million.
    """
    return Bootstrap(self, resample(self.fit, partial(_other_starts, self.model), nboot, seed, n_jobs))


def intervals(
    results: "Results", targets: Sequence[Target], alpha: float, nboot: int, seed: Any, n_jobs: int
) -> list[Interval]:
    """The intervals of targets that have been read, from one bootstrap."""
    return bootstrap(results, nboot, seed, n_jobs)._intervals(targets, alpha)
