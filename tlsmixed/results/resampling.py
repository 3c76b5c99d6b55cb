"""The parametric bootstrap of a result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from tlsmixed.display import Card, Displayed
from tlsmixed.errors import StorageError
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.bootstrap import Refits
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.pivots import bootstrap_interval
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.results.saved_results import bootstrap_from_format_1
from tlsmixed.storage import Migrations, Record, Saveable
from tlsmixed.targets.catalogue import without_levels
from tlsmixed.targets.target import Target


class Resampled(Protocol):
    """What a bootstrap needs of the `Results` that made it."""

    @property
    def fit(self) -> Fit: ...
    @property
    def params(self) -> pd.Series: ...
    def targets(self, parm: str | Iterable[str] | None = None) -> list[Target]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Displayed, Saveable, kind="bootstrap"):
    """The refits of a parametric bootstrap. They serve any target at any level, without fitting again.

    Attributes
    ----------
    results : Results
        The fit from which the data sets were drawn.
    """

    results: Resampled
    _refits: Refits

    def _card(self) -> Card:
        table = pd.DataFrame(
            {"estimate": self.results.params, "mean": self.params.mean(), "sd": self.params.std()}
        )
        return Card(f"Bootstrap: {self.nboot:,} refits, of which {self.failures:,} failed", table)

    @property
    def nboot(self) -> int:
        """The number of data sets that were drawn.

        Returns
        -------
        int
            Those whose refits failed are included.
        """
        return len(self._refits.x) + self.failures

    @property
    def failures(self) -> int:
        """The number of refits that did not converge.

        Returns
        -------
        int
            A refit that rests on a boundary is not a failure.
        """
        return self._refits.failures

    @property
    def params(self) -> pd.DataFrame:
        """The draws of `params`.

        Returns
        -------
        DataFrame
            One row for each refit that converged.
        """
        likelihood = self.results.fit.likelihood
        return pd.DataFrame(likelihood.params(self._refits.x), columns=likelihood.names)

    def _targets(self, parm: str | Iterable[str] | None) -> list[Target]:
        """The refits keep no effects, so they serve no target that reads a level's or a smooth's."""
        targets = self.results.targets(parm)
        return [each for each in targets if not each.levels] if parm is None else without_levels(targets)

    def draws(self, parm: str | Iterable[str] | None = None) -> pd.DataFrame:
        """The draws of any targets.

        Parameters
        ----------
        parm : str or list of str, optional
            Any targets, as in `confint`.

        Returns
        -------
        DataFrame
            One row for each refit that converged, and one column for each target.
        """
        return pd.DataFrame({each.label: each.value(self._refits.x) for each in self._targets(parm)})

    def confint(self, parm: str | Iterable[str] | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Studentised bootstrap intervals.

        Parameters
        ----------
        parm : str or list of str, optional
            Any targets, as in `confint`.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            Indexed by target, with the columns of `Results.confint`.
        """
        check_alpha(alpha)
        targets = self._targets(parm)
        return as_frame(
            targets, [bootstrap_interval(self.results.fit, self._refits, each, alpha) for each in targets]
        )

    _migrations: ClassVar[Migrations] = {2: bootstrap_from_format_1}

    def _record(self) -> Record:
        return {"results": self.results, "params": self.params, "refits": self._refits._asdict()}

    @classmethod
    def _restore(cls, **record: Any) -> Self:
        restored, saved = cls(record["results"], Refits(**record["refits"])), record["params"]
        if not np.allclose(restored.params, saved, rtol=1e-3, atol=1e-6, equal_nan=True):
            raise StorageError("its refits do not give its draws.")
        return restored
