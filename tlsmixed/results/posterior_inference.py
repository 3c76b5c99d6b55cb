"""Inference from the draws of a posterior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.formula import NewRows
from tlsmixed.intervals.calibration import each_alpha
from tlsmixed.intervals.interval import Interval
from tlsmixed.likelihood import Likelihood
from tlsmixed.results.effects import effect_table
from tlsmixed.results.inference import Inference, check_method
from tlsmixed.results.posterior_prediction import PosteriorPrediction
from tlsmixed.targets.target import Target, with_effects

#: The rows that `summarise_draws` gives.
STATISTICS = ["mean", "sd", "median", "lower", "upper"]


@np.errstate(all="ignore")
def summarise_draws(values: Floats, alpha: float) -> Floats:
    """The mean, SD, median and central credible limits of draws along the first axis."""
    ends = np.quantile(values, [0.5, alpha / 2, 1 - alpha / 2], axis=0)
    return np.array([values.mean(axis=0), (values - values[0]).std(axis=0, ddof=1), *ends])


def draws_at(target: Target, x: Floats, effects: Sequence[Floats]) -> Floats:
    """A target's value at each draw of the coordinates and of every term's effects."""
    return target.value(with_effects(x, effects, target.levels) if target.levels else x)


class PosteriorInference(Inference):
    """Medians and central credible intervals, from the draws of all chains along one axis.

    `noise_seed` fixes the new groups and responses that predictions simulate.
    """

    kind, effect_name = "credible", "median"

    def __init__(self, likelihood: Likelihood, x: Floats, effects: list[Floats], noise_seed: int) -> None:
        self.likelihood, self.x, self.effects, self.noise_seed = likelihood, x, effects, noise_seed

    def values(self, target: Target) -> Floats:
        """The target's draws."""
        return draws_at(target, self.x, self.effects)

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
        check_method(method)
        return list(map(self._interval, targets, each_alpha(alpha, len(targets))))

    def _interval(self, target: Target, alpha: float) -> Interval:
        values = self.values(target)
        if share := np.isnan(values).mean():
            note = f"there is no value in {100 * share:.3g}% of the draws, and the others alone would mislead"
            status = "unavailable"
            return Interval(np.nan, np.nan, np.nan, self.kind, np.nan, status, status, target.refusal or note)
        if (values == values[0]).all():
            return Interval(values[0], values[0], values[0], self.kind, np.nan, "fixed", "fixed")
        shares = [0.5, alpha / 2, 1 - alpha / 2]
        # Interpolation beside an infinite draw would give NaN.
        ends = np.quantile(values, shares, method="linear" if np.isfinite(values).all() else "nearest")
        lower_status, upper_status = ("crossed" if np.isfinite(end) else "unbounded" for end in ends[1:])
        return Interval(ends[0], ends[1], ends[2], self.kind, np.nan, lower_status, upper_status)

    def prediction(self, rows: NewRows, effects: str) -> PosteriorPrediction:
        return PosteriorPrediction(rows, effects, self.likelihood, self.x, self.effects, self.noise_seed)

    @np.errstate(all="ignore")
    def standard_errors(self, targets: Sequence[Target]) -> Floats:
        """The posterior SDs."""
        return np.array([self.values(target).std(ddof=1) for target in targets])

    def covariance(self, targets: Sequence[Target]) -> Floats:
        return np.cov([target.link.forward(self.values(target)) for target in targets])

    def compare(self, pairs: Sequence[tuple[Target, Target]]) -> dict[str, Floats]:
        """The posterior probability that the first of each pair is the greater."""
        each = {id(target): target for pair in pairs for target in pair}
        values = {key: self.values(target) for key, target in each.items()}
        shares = [np.heaviside(values[id(a)] - values[id(b)], 0).mean() for a, b in pairs]
        return {"prob_greater": np.array(shares)}

    def effect_intervals(self, alpha: float) -> pd.DataFrame:
        return self.effect_summary(alpha).rename(columns={"median": "estimate"})

    def effect_summary(self, alpha: float) -> pd.DataFrame:
        """The `STATISTICS` of each random effect, by `group`, `level` and `term`."""
        values = np.hstack([self.x[:, :0], *(each.reshape(len(each), -1) for each in self.effects)])
        return effect_table(self.likelihood, STATISTICS, summarise_draws(values, alpha))

    def points(self, with_effects: bool) -> tuple[Floats, list[Floats]]:
        return self.x, self.effects if with_effects else []

    def thinned(self, count: int) -> "PosteriorInference":
        kept = np.linspace(0, len(self.x) - 1, min(count, len(self.x))).astype(int)
        return PosteriorInference(
            self.likelihood, self.x[kept], [b[kept] for b in self.effects], self.noise_seed
        )
