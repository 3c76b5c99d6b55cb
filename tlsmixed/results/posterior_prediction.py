"""Credible intervals for a mean, and prediction intervals for a new response."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.covariance.correlations import semidefinite_root
from tlsmixed.formula import RandomRows
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.likelihood import Likelihood
from tlsmixed.results.predicted_rows import PredictedRows, in_place
from tlsmixed.targets import rows as at_rows
from tlsmixed.targets.new_points import with_new_points
from tlsmixed.targets.rows import take

_MOST_VALUES = 1_000_000  # rows times simulated responses, at one time
_RESPONSES = 16_000  # at least, for each row
_LEAST_WEIGHT = 1e-12  # of a node over groups. Lighter ones add far less than the Monte Carlo error.
_COLUMNS = ["mean", "mean_sd", "credible_lower", "credible_upper", "prediction_lower", "prediction_upper"]


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorPrediction(PredictedRows):
    """What a posterior's `get_prediction` returns. A row that is incomplete or not estimable is NaN.

    Attributes
    ----------
    effects : str
        Whose mean is predicted: "conditional", "typical", "marginal" or "new".
    """

    _likelihood: Likelihood
    _x: Floats
    _fitted_effects: list[Floats]
    _seed: int

    def __repr__(self) -> str:
        return f"<PosteriorPrediction: {len(self.rows.index):,} rows, effects={self.effects!r}>"

    def _by_level(self, fitted: list[Floats], rng: np.random.Generator) -> list[Floats]:
        """Each block's draws of its fitted levels, and last of a level that was not seen."""
        likelihood, x = self._likelihood, self._x
        extended = []
        for term, (block, seen) in enumerate(zip(likelihood.blocks, fitted, strict=True)):
            known = 1.0 if block.design.known is None else block.design.known.mean_variance
            root = semidefinite_root(known * likelihood.blocks[term].matrix(x))
            unseen = root @ rng.standard_normal((*root.shape[:-1], 1))
            extended.append(np.concatenate([seen, unseen.swapaxes(1, 2)], axis=1))
        return extended

    def _batches(self) -> Iterator[tuple[Floats, Floats, dict[str, Floats]]]:
        """For some rows at a time: draws of the mean that is wanted, and of the family's two arguments."""
        likelihood, x = self._likelihood, self._x
        rng = np.random.default_rng([self._seed, 0])
        every, fitted = with_new_points(likelihood, x, self.rows, self._fitted_effects, rng)
        by_level = self._by_level(fitted, rng)
        size = 1 + _MOST_VALUES // max(len(x), _RESPONSES)
        for first in range(0, np.count_nonzero(self.rows.complete), size):
            rows, effects = take(every, slice(first, first + size)), {}
            if self.effects != "typical" or rows.smooths:
                pairs = zip(rows.random, by_level, strict=True)
                last = tuple(RandomRows(z, None if k is None else k % b.shape[1]) for (z, k), b in pairs)
                effects = at_rows.effects_at(likelihood, replace(rows, random=last), by_level)
            mean, values = at_rows.distribution(likelihood, x, rows, effects)
            expected = likelihood.family.expectation(mean, values)
            if self.effects == "marginal" and likelihood.blocks:
                nodes = at_rows.over_groups(*at_rows.effect_covariance(likelihood, x, rows))
                smooths = at_rows.smooth_effects(likelihood, rows, by_level)
                expected = sum(
                    weight * at_rows.expectation(likelihood, x, rows, at_rows.summed(smooths, at))
                    for at, weight in nodes
                    if weight > _LEAST_WEIGHT
                )
            yield expected, mean, values

    def _placed(self, parts: list[Floats], count: int) -> Floats:
        return np.array([in_place(self.rows, each) for each in np.hstack([np.empty((count, 0)), *parts])])

    @np.errstate(all="ignore")
    def _of_mean(self, count: int, statistics: Callable[[Floats], Any]) -> Floats:
        """`count` statistics of each row's mean, from its draws."""
        return self._placed([np.array(statistics(batch[0])) for batch in self._batches()], count)

    @cached_property
    def _estimates(self) -> Floats:
        return self._of_mean(2, lambda mean: [mean.mean(axis=0), mean.std(axis=0, ddof=1)]).T

    def band(self, alpha: float = 0.05) -> Floats:
        check_alpha(alpha)
        tails = [alpha / 2, 1 - alpha / 2]
        return self._of_mean(3, lambda mean: [mean.mean(axis=0), *np.quantile(mean, tails, axis=0)])

    def _response_limits(self, alpha: float) -> Floats:
        return self.summary_frame(alpha)[_COLUMNS[-2:]].to_numpy(copy=True)

    @property
    def draws(self) -> pd.DataFrame:
        """The draws of the mean.

        Returns
        -------
        DataFrame
            One row for each draw, and one column for each row that was asked for.
        """
        return pd.DataFrame(self._of_mean(len(self._x), lambda mean: mean), columns=self.rows.index)

    @np.errstate(all="ignore")
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The posterior of each row's mean, and limits for a new response there.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            `mean` and `mean_sd`; `credible_lower` and `credible_upper`, which hold the mean; and
            `prediction_lower` and `prediction_upper`, which hold a new response. Those two are quantiles of
            at least 16,000 simulated responses.
        """
        check_alpha(alpha)
        family, tails, parts = self._likelihood.family, [alpha / 2, 1 - alpha / 2], []
        rng = np.random.default_rng([self._seed, 1])
        for expected, mean, values in self._batches():
            shape, usable = (-(-_RESPONSES // len(mean)), *mean.shape), np.isfinite(mean).all(axis=0)
            given = {name: np.broadcast_to(value, shape)[..., usable] for name, value in values.items()}
            responses = family.sample(rng, np.broadcast_to(mean, shape)[..., usable], given) / given["trials"]
            limits = np.full((2, mean.shape[1]), np.nan)
            limits[:, usable] = np.quantile(
                np.concatenate(list(responses)), tails, axis=0, method="inverted_cdf"
            )
            moments = expected.mean(axis=0), expected.std(axis=0, ddof=1)
            parts.append(np.vstack([*moments, np.quantile(expected, tails, axis=0), limits]))
        return pd.DataFrame(self._placed(parts, len(_COLUMNS)).T, self.rows.index, _COLUMNS)
