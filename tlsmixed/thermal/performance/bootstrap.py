"""Bootstrap refits that search across the cusps, as the fit itself did."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tlsmixed.curves.flextpc import OUTWARD
from tlsmixed.engine.newton import Optimum
from tlsmixed.inference.bootstrap import Refits, Resampler
from tlsmixed.inference.fit import Fit
from tlsmixed.inference.intervals import Interval, depends_on
from tlsmixed.inference.parallel import check_count, replicate
from tlsmixed.inference.target import Target
from tlsmixed.thermal.performance.chart import FARTHEST
from tlsmixed.thermal.performance.search import PerformanceFit, explore


@np.errstate(all="ignore")
def _refit(fit: PerformanceFit, draw: Resampler, _: int, rng: np.random.Generator) -> Optimum | None:
    marginal, likelihood = draw(rng), fit.summits[0].chart.likelihood
    summits = explore(likelihood, marginal, [fit.x, likelihood.start])
    if not summits[0].optimum.converged:
        return None
    refit = PerformanceFit.at(summits, marginal, fit.calibration, fit.nagq)
    optimum = (refit.restricted if fit.reml else refit).optimum
    return replace(optimum, point=optimum.point._replace(modes=None)) if optimum.converged else None


def resample(fit: PerformanceFit, nboot: int, seed: Any, n_jobs: int) -> Refits:
    check_count("nboot", nboot)
    ends = [
        end
        for end in replicate(partial(_refit, fit, Resampler(fit)), nboot, seed, n_jobs, "bootstrap")
        if end
    ]
    size = len(fit.x)
    x, gradient, free = np.reshape(
        [[e.point.x, e.point.gradient, e.free] for e in ends], (-1, 3, size)
    ).swapaxes(0, 1)
    information = np.reshape([end.information for end in ends], (-1, size, size))
    return Refits(x, gradient, information, free.astype(bool), nboot - len(ends))


def opened(fit: Fit, target: Target, row: Interval) -> Interval:
    """The interval of a limit, unbounded on a side where its end only echoes refits that ran off."""
    moves = depends_on(fit, target)
    for name in OUTWARD:
        moves[fit.likelihood.predictors[name].span] = False
    far = np.inf if moves.any() else FARTHEST / 10 * np.ptp(fit.likelihood.design.covariates["temp"])
    if row.lower < row.estimate - far:
        row = row._replace(lower=-np.inf, lower_status="unbounded")
    if row.upper > row.estimate + far:
        row = row._replace(upper=np.inf, upper_status="unbounded")
    return row
