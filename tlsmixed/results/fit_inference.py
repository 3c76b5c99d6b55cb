"""Inference from a maximum of the likelihood."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows
from tlsmixed.intervals.bootstrap import Refits, resample
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.components import summary_interval
from tlsmixed.intervals.interval import Interval, wald_interval
from tlsmixed.intervals.own_levels import level_tests, with_predictions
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

    @np.errstate(all="ignore")
    def intervals(
        self,
        targets: Sequence[Target],
        alpha: float = 0.05,
        method: str | None = "profile",
        fallback: bool = False,
        nboot: int = 1000,
        seed: Any = None,
        n_jobs: int = 1,
    ) -> list[Interval]:
        check_alpha(alpha)
        check_method(method)
        options = alpha, method, fallback, nboot, seed, n_jobs
        return with_predictions(self.fit, targets, alpha, lambda others: self._confidence(others, *options))

    def _confidence(
        self,
        targets: Sequence[Target],
        alpha: float,
        method: str | None,
        fallback: bool,
        nboot: int,
        seed: Any,
        n_jobs: int,
    ) -> list[Interval]:
        if method == "bootstrap":
            refits = self.refits(nboot, seed, n_jobs)
            return [bootstrap_interval(self.fit, refits, target, alpha) for target in targets]
        if method == "profile":
            rows = profile_intervals(self.fit, targets, alpha)
        else:
            rows = [
                (wald_interval if method else summary_interval)(self.fit, target, alpha) for target in targets
            ]
        open_ended = [
            k for k, row in enumerate(rows) if {row.lower_status, row.upper_status} & {"unbounded", "failed"}
        ]
        if fallback and open_ended:
            drawn = self.intervals(
                [targets[k] for k in open_ended], alpha, "bootstrap", False, nboot, seed, n_jobs
            )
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
        natural = np.array([complex_step.gradient(target.value, self.fit.x) for target in targets])
        linked = np.array([complex_step.gradient(target.linked, self.fit.x) for target in targets])
        return (
            errors_and_df(self.fit, linked)[0]
            * np.linalg.norm(natural, axis=1)
            / np.linalg.norm(linked, axis=1)
        )

    @np.errstate(all="ignore")
    def compare(self, pairs: Sequence[tuple[Target, Target]]) -> dict[str, Floats]:
        """Wald tests on the link scale. Each statistic has the sign of the difference on the natural one."""
        has_levels = any(a.levels or b.levels for a, b in pairs)
        statistic, df = level_tests(self.fit, pairs) if has_levels else self._wald_tests(pairs)
        return {"statistic": statistic, "df": df, "pvalue": 2 * special.stdtr(df, -np.abs(statistic))}

    def _wald_tests(self, pairs: Sequence[tuple[Target, Target]]) -> tuple[Floats, Floats]:
        x, each = self.fit.x, {id(target): target for pair in pairs for target in pair}
        at = {
            key: np.r_[t.value(x), t.linked(x), complex_step.gradient(t.linked, x)] for key, t in each.items()
        }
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
