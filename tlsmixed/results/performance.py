"""The result of a thermal-performance fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.inference.band import AverageBand, Band
from tlsmixed.inference.calibration import check_alpha
from tlsmixed.inference.intervals import Interval
from tlsmixed.inference.target import Target
from tlsmixed.plots import performance
from tlsmixed.results.bands import Prediction
from tlsmixed.results.inspection import Inspection
from tlsmixed.results.intervals import as_frame, compute
from tlsmixed.results.resampling import Bootstrap
from tlsmixed.results.results import Results
from tlsmixed.thermal.performance.band import AveragePerformanceBand, PerformanceBand
from tlsmixed.thermal.performance.bootstrap import opened, resample
from tlsmixed.thermal.performance.profile import profile_interval
from tlsmixed.thermal.performance.search import PerformanceFit


class _CurvePrediction(Prediction):
    def _columns(self, count: int, columns: Callable[[Band], list[Floats]]) -> Floats:
        kinds = {Band: PerformanceBand, AverageBand: AveragePerformanceBand}
        return super()._columns(count, lambda band: columns(kinds[type(band)](band.fit, band.rows)))


class _CurveBootstrap(Bootstrap):
    def _intervals(self, targets: Sequence[Target], alpha: float) -> list[Interval]:
        rows = super()._intervals(targets, alpha)
        return [opened(self.results.fit, *pair) for pair in zip(targets, rows, strict=True)]


class TPCResults(Results):
    """A result whose targets include ``Topt``, ``breadth`` and ``breadth[fraction=w]``."""

    plot_performance = performance.plot_performance

    def get_prediction(
        self, exog: Any = None, effects: str | None = None, allow_new_levels: bool = False
    ) -> Prediction:
        """As `Results.get_prediction`. The band has no width outside the estimated limits."""
        plain = super().get_prediction(exog, effects, allow_new_levels)
        return _CurvePrediction(self.fit, plain._rows, plain.effects)

    def bootstrap(self, nboot: int = 1000, seed: Any = None, n_jobs: int = 1) -> Bootstrap:
        """As `Results.bootstrap`. Near a cusp, each refit searches across the assay temperatures."""
        if isinstance(self.fit, PerformanceFit) and not self.fit.is_clear:
            return _CurveBootstrap(self, resample(self.fit, nboot, seed, n_jobs))
        return super().bootstrap(nboot, seed, n_jobs)

    def confint(
        self,
        parm: str | Iterable[str] | None = None,
        alpha: float = 0.05,
        method: str = "profile",
        fallback: bool = False,
        nboot: int = 1000,
        seed: Any = None,
        n_jobs: int = 1,
    ) -> pd.DataFrame:
        """As `Results.confint`. Profiles search across the cusps, and Topt is among the defaults."""
        check_alpha(alpha)
        catalogue = self.catalogue
        targets = catalogue.usual() + catalogue.find("Topt") if parm is None else catalogue.find(parm)
        if method == "bootstrap":
            return as_frame(targets, self.bootstrap(nboot, seed, n_jobs)._intervals(targets, alpha))
        if method != "profile":
            return as_frame(targets, compute(self, targets, alpha, method, fallback, nboot, seed, n_jobs))
        with np.errstate(all="ignore"):
            rows = [profile_interval(self.fit, target, alpha) for target in targets]
        unclosed = [
            k for k, row in enumerate(rows) if {row.lower_status, row.upper_status} & {"unbounded", "failed"}
        ]
        if fallback and unclosed:
            drawn = self.bootstrap(nboot, seed, n_jobs)._intervals([targets[k] for k in unclosed], alpha)
            for k, row in zip(unclosed, drawn, strict=True):
                rows[k] = row._replace(
                    note=row.note or "the profile did not close, so it may not be identified"
                )
        return as_frame(targets, rows)

    def confint_inspect(self, parm: str, alpha: float = 0.05) -> Inspection:
        """As `Results.confint_inspect`, with the endpoints of `confint`. The curve may break at a cusp."""
        found, row = super().confint_inspect(parm, alpha), self.confint(parm, alpha).iloc[0]
        ends, wald = row[["lower", "upper"]].to_numpy(float), found.bounds["wald"].to_numpy()
        disagrees = ~np.isclose(ends, wald, rtol=0, atol=np.nan_to_num(np.ptp(wald)) / 8) & ~np.isnan(ends)
        statuses = [row["lower_status"], row["upper_status"]]
        return replace(found, bounds=found.bounds.assign(profile=ends, status=statuses, disagrees=disagrees))
