"""Inference from a maximum of the likelihood."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows
from tlsmixed.intervals.band import StandardErrors, wald_covariance
from tlsmixed.intervals.bootstrap import Refits, resample
from tlsmixed.intervals.calibration import each_alpha
from tlsmixed.intervals.components import summary_interval
from tlsmixed.intervals.interval import Interval, linked_errors, wald_interval
from tlsmixed.intervals.inversion import with_inversions
from tlsmixed.intervals.own_levels import level_covariance, level_tests, predicted, with_predictions
from tlsmixed.intervals.pivots import bootstrap_interval
from tlsmixed.intervals.profile import profile_intervals
from tlsmixed.intervals.wald_tests import errors_and_df
from tlsmixed.numerics import complex_step
from tlsmixed.results.effects import ranef
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.results.inference import Inference, check_method
from tlsmixed.results.prediction_intervals import Prediction
from tlsmixed.targets.target import Target


class FitInference(Inference):
    """Confidence intervals by the profile, the delta method or the parametric bootstrap."""

    kind, effect_name = "confidence", "BLUP"

    def __init__(self, model: FittedModel, fit: Fit) -> None:
        self.model, self.fit, self.likelihood = model, fit, fit.likelihood
        self._last: tuple[Sequence[Target], StandardErrors] | None = None

    def _linked_errors(self, targets: Sequence[Target]) -> StandardErrors:
        """The last are kept, since a table asks for both the intervals and the errors of its targets."""
        if self._last is None or self._last[0] != list(targets):
            self._last = list(targets), linked_errors(self.fit, targets)
        return self._last[1]

    @np.errstate(all="ignore")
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
        alphas = each_alpha(alpha, len(targets))
        check_method(method)
        options = method, fallback, nboot, seed, n_jobs

        def rows(some: Sequence[Target], own: list[float]) -> list[Interval]:
            return with_predictions(
                self.fit, some, own, lambda others, own: self._confidence(others, own, *options)
            )

        return (
            rows(targets, alphas)
            if method == "bootstrap"
            else with_inversions(self.fit, targets, alphas, rows)
        )

    def _confidence(
        self,
        targets: Sequence[Target],
        alphas: Sequence[float],
        method: str | None,
        fallback: bool,
        nboot: int,
        seed: Any,
        n_jobs: int,
    ) -> list[Interval]:
        if method == "bootstrap":
            refits = self.refits(nboot, seed, n_jobs)
            return list(map(partial(bootstrap_interval, self.fit, refits), targets, alphas))
        if method == "profile":
            runs = groupby(zip(targets, alphas, strict=True), itemgetter(1))
            rows = [row for own, run in runs for row in profile_intervals(self.fit, [t for t, _ in run], own)]
        else:
            each = map(StandardErrors, *(column[:, None] for column in self._linked_errors(targets)))
            rows = list(
                map(partial(wald_interval if method else summary_interval, self.fit), targets, alphas, each)
            )
        open_ended = [
            k for k, row in enumerate(rows) if {row.lower_status, row.upper_status} & {"unbounded", "failed"}
        ]
        if fallback and open_ended:
            again = [targets[k] for k in open_ended], [alphas[k] for k in open_ended]
            drawn = self._confidence(*again, "bootstrap", False, nboot, seed, n_jobs)
            for k, row in zip(open_ended, drawn, strict=True):
                first = rows[k].method
                note = f"the {first} interval did not close. A finite bootstrap one does not identify it"
                rows[k] = row._replace(note=row.note or note)
        return rows

    @np.errstate(all="ignore")
    def refits(self, nboot: int, seed: Any, n_jobs: int) -> Refits:
        """The fits of data sets that are drawn from this one."""
        return resample(self.fit, partial(other_starts, self.model), nboot, seed, n_jobs)

    def prediction(self, rows: NewRows, effects: str) -> Prediction:
        return Prediction(rows, effects, self.fit)

    @np.errstate(all="ignore")
    def standard_errors(self, targets: Sequence[Target]) -> Floats:
        """By the delta method, calibrated on each target's link scale."""
        has_levels = np.array([bool(each.levels) for each in targets])
        own, others = ([each for each in targets if bool(each.levels) is kind] for kind in (True, False))
        linked, error = np.empty((2, len(targets)))
        if own:
            _, linked[has_levels], (error[has_levels], _) = predicted(self.fit, own, 0.05)
        if others:
            linked[~has_levels] = [each.linked(self.fit.x) for each in others]
            error[~has_levels] = self._linked_errors(others).error
        slopes = [
            complex_step.derivative(each.link.inverse, at) for each, at in zip(targets, linked, strict=True)
        ]
        return np.where((error > 0) & (error < np.inf), error * np.abs(slopes), np.nan)

    def covariance(self, targets: Sequence[Target]) -> Floats:
        if any(target.levels for target in targets):
            return level_covariance(self.fit, targets)
        gradients = np.array([target.linked_gradient(self.fit.x) for target in targets])
        return gradients @ wald_covariance(self.fit) @ gradients.T

    @np.errstate(all="ignore")
    def compare(self, pairs: Sequence[tuple[Target, Target]]) -> dict[str, Floats]:
        """Wald tests on the link scale. Each statistic has the sign of the difference on the natural one."""
        has_levels = any(a.levels or b.levels for a, b in pairs)
        statistic, df = level_tests(self.fit, pairs) if has_levels else self._wald_tests(pairs)
        return {"statistic": statistic, "df": df, "pvalue": 2 * special.stdtr(df, -np.abs(statistic))}

    def _wald_tests(self, pairs: Sequence[tuple[Target, Target]]) -> tuple[Floats, Floats]:
        x, each = self.fit.x, {id(target): target for pair in pairs for target in pair}
        at = {key: np.r_[t.value(x), t.linked(x), t.linked_gradient(x)] for key, t in each.items()}
        gaps = np.array([at[id(a)] - at[id(b)] for a, b in pairs])
        errors, df = errors_and_df(self.fit, gaps[:, 2:])
        return np.sign(gaps[:, 0]) * np.abs(gaps[:, 1]) / errors, df

    def effect_intervals(self, alpha: float) -> pd.DataFrame:
        table = ranef(self.fit)
        reach = -special.ndtri(alpha / 2) * table["std_error"]
        return table.assign(lower=table["estimate"] - reach, upper=table["estimate"] + reach)

    def points(self, with_effects: bool) -> tuple[Floats, list[Floats]]:
        return self.fit.x[None], [each[None] for each in self.fit.blups] if with_effects else []


def other_starts(model: FittedModel, refit: Fit) -> Iterable[Floats]:
    """Where else a doubtful refit may start."""
    return map(refit.likelihood.start_at, model._other_starts(refit))
