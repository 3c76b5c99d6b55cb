"""Bootstrap refits that search across the cusps, as the fit itself did."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tlsmixed.engine.newton import Optimum
from tlsmixed.inference.bootstrap import Refits, Resampler
from tlsmixed.inference.parallel import check_count, replicate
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
