"""How estimates and their uncertainty are found: the few operations on which `Estimates` is built."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.formula import NewRows
from tlsmixed.intervals.interval import Interval
from tlsmixed.likelihood import Likelihood
from tlsmixed.results.predicted_rows import PredictedRows
from tlsmixed.targets.target import Target

METHODS = ("profile", "wald", "bootstrap")
_MOST_VALUES = 1_000_000  # draws times the values of each, at one time


def check_method(method: str | None) -> None:
    if method is not None and method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")


class Inference(ABC):
    """The inference of a fit or of a posterior. Tables and figures use this alone, and so serve both."""

    #: The kind of its intervals: "confidence" or "credible".
    kind: ClassVar[str]
    #: What its estimate of a random effect is called.
    effect_name: ClassVar[str]
    likelihood: Likelihood

    @abstractmethod
    def intervals(
        self,
        targets: Sequence[Target],
        alpha: float | Floats = 0.05,
        method: str | None = "profile",
        fallback: bool = False,
        nboot: int = 1000,
        seed: Any = None,
        n_jobs: int = 1,
    ) -> list[Interval]:
        """Each target's estimate and interval, as in `confint`; without a `method`, as in `summary`.

        Each may have an `alpha` of its own.
        """

    @abstractmethod
    def prediction(self, rows: NewRows, effects: str) -> PredictedRows:
        """The mean of each row with its band, for the groups that `effects` names."""

    @abstractmethod
    def standard_errors(self, targets: Sequence[Target]) -> Floats:
        """Each target's standard error, on its natural scale."""

    @abstractmethod
    def covariance(self, targets: Sequence[Target]) -> Floats:
        """That of the targets on their link scales, without any calibration."""

    @abstractmethod
    def compare(self, pairs: Sequence[tuple[Target, Target]]) -> dict[str, Floats]:
        """The evidence that each pair differs: a t `statistic` with `df` and `pvalue`, or `prob_greater`."""

    @abstractmethod
    def effect_intervals(self, alpha: float) -> pd.DataFrame:
        """The `estimate`, `lower` and `upper` of each random effect, by `group`, `level` and `term`."""

    @abstractmethod
    def points(self, with_effects: bool) -> tuple[Floats, list[Floats]]:
        """The coordinates, and if wanted each block's effects, along an axis of draws. A fit has one."""

    def thinned(self, count: int) -> "Inference":
        """The same inference from at most `count` of its points, for work that is slow for each."""
        return self

    @np.errstate(all="ignore")
    def expected(
        self, function: Callable[[Floats, list[Floats]], Floats], with_effects: bool = False
    ) -> Floats:
        """The mean over `points` of a function of them, which keeps their first axis."""
        x, effects = self.points(with_effects)

        def total(batch: slice) -> Floats:
            return function(x[batch], [each[batch] for each in effects]).sum(axis=0)

        first = total(slice(1))
        size = 1 + _MOST_VALUES // max(first.size, 1)
        return sum((total(slice(k, k + size)) for k in range(1, len(x), size)), first) / len(x)
