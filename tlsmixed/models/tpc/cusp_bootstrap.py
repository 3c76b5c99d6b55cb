"""Bootstrap intervals of limits that run off."""

import numpy as np

from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.piecewise_fit import PiecewiseFit
from tlsmixed.fitting.regions import FARTHEST
from tlsmixed.intervals.bootstrap import Refits
from tlsmixed.intervals.interval import Interval, depends_on
from tlsmixed.intervals.pivots import bootstrap_interval
from tlsmixed.targets.target import Target


@bootstrap_interval.register
def _opened(fit: PiecewiseFit, refits: Refits, target: Target, alpha: float) -> Interval:
    """The interval of a limit is unbounded on a side where its end only echoes refits that ran off."""
    row = bootstrap_interval.dispatch(Fit)(fit, refits, target, alpha)
    if fit.is_smooth:
        return row
    moves = depends_on(fit, target)
    for name, *_ in fit.likelihood.curve.limits:
        moves[fit.likelihood.predictors[name].span] = False
    far = np.inf if moves.any() else FARTHEST / 10 * np.ptp(fit.likelihood.design.covariates["temp"])
    if row.lower < row.estimate - far:
        row = row._replace(lower=-np.inf, lower_status="unbounded")
    if row.upper > row.estimate + far:
        row = row._replace(upper=np.inf, upper_status="unbounded")
    return row
