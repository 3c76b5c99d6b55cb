"""Small-sample calibration: how much to widen each target's variance, and its degrees of freedom.

Let v be a target's variance given the variance parameters theta, C the fixed effects' covariance given
theta, and V the covariance of theta. With ``a = grad log v``, the ML estimate of v is too low by the factor

    r = 1 / (1 - a' V grad(log det C) / 2),    and has    nu = 2 / (r a' V a)

degrees of freedom (Satterthwaite's). Both are exact for a balanced normal model. Under REML r is 1.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.newton import nudge
from tlsmixed.inference.fit import Fit, invert

CALIBRATIONS = ("auto", "residual", "none")
_MOST_INFLATION = 4.0


class Calibrated(NamedTuple):
    """The factor on each target's Wald variance, and its degrees of freedom."""

    inflation: Floats
    df: Floats

    def quantile(self, alpha: float) -> Floats:
        """The two-sided critical value."""
        return -special.stdtrit(self.df, alpha / 2)

    def cutoff(self, alpha: float) -> Floats:
        """The rise in deviance at which a profile ends: the Wald interval's, were the model normal."""
        square = self.quantile(alpha) ** 2
        return self.inflation * special.xlog1py(np.minimum(self.df, 1e15), square / np.minimum(self.df, 1e15))


class _Sensitivity(NamedTuple):
    fixed: Integers
    spread: Integers
    conditional: Floats  # C
    changes: Floats  # the derivative of C^-1 in each variance parameter
    covariance: Floats  # V
    bias: Floats  # V grad(log det C) / 2


_sensitivities: WeakKeyDictionary[Fit, _Sensitivity | None] = WeakKeyDictionary()


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, as in 0.05 for a 95% interval, not {alpha!r}.")


def calibrate(fit: Fit, slopes: Floats) -> Calibrated:
    """Calibrate targets by the fit's rule, from one row of `slopes` in the coordinates for each.

    A target of the variance parameters alone gets the degrees of freedom of a sample variance: one less than
    the levels behind it.
    """
    ones, residual = np.ones(len(slopes)), max(fit.df_resid, 1.0)
    if fit.calibration != "auto":
        return Calibrated(ones, ones * (np.inf if fit.calibration == "none" else residual))
    if fit not in _sensitivities:
        _sensitivities[fit] = _sensitivity(fit)
    sensitivity, problem = _sensitivities[fit], fit.likelihood.problem
    inflation, df = _satterthwaite(fit, sensitivity, slopes) if sensitivity else (ones, ones * residual)
    moved = (slopes != 0) & fit.estimated
    for row in np.flatnonzero(moved.any(axis=1) & ~moved[:, problem.is_mean].any(axis=1)):
        theta = moved[row, problem.n_fixed :]
        terms = (term for t, term in enumerate(problem.terms) if theta[problem.covariance.span(t)].any())
        df[row] = min([residual, *(problem.levels[term.grouping] - 1 for term in terms)])
        inflation[row] = 1 if fit.reml else 1 + 1 / df[row]
    return Calibrated(inflation, df)


@np.errstate(all="ignore")
def _satterthwaite(fit: Fit, sensitivity: _Sensitivity, slopes: Floats) -> Calibrated:
    fixed, spread, conditional, changes, covariance, bias = sensitivity
    rows = max(fit.n_observations - np.count_nonzero(fit.estimated & fit.likelihood.problem.is_mean), 1)
    solved, own = slopes[:, fixed] @ conditional, slopes[:, spread]
    variance = (solved * slopes[:, fixed]).sum(axis=1) + ((own @ covariance) * own).sum(axis=1)
    a = np.nan_to_num(-((solved @ changes) * solved).sum(axis=2).T / variance[:, None])
    most = max(_MOST_INFLATION, fit.n_observations / rows)  # least squares itself may need more
    inflation = np.ones(len(a)) if fit.reml else 1 / np.clip(1 - a @ bias, 1 / most, 1)
    return Calibrated(inflation, np.clip(2 / (inflation * ((a @ covariance) * a).sum(axis=1)), 1, rows))


def _sensitivity(fit: Fit) -> _Sensitivity | None:
    """None without a variance parameter that is away from its limit."""
    optimum, is_mean = fit.optimum, fit.likelihood.problem.is_mean
    fixed, spread = (optimum.free & is_mean).nonzero()[0], (optimum.free & ~is_mean).nonzero()[0]
    if not len(spread) or not np.isfinite(fit.covariance).all():
        return None
    block = (fixed[:, None], fixed)
    conditional = invert(optimum.point.information[block], fit.scale[fixed])[0]
    changes = np.array([_change(fit, j)[block] for j in spread])
    covariance = fit.covariance[spread[:, None], spread]
    bias = -covariance @ (changes * conditional).sum(axis=(1, 2)) / 2
    return _Sensitivity(fixed, spread, conditional, changes, covariance, bias)


def _change(fit: Fit, j: int) -> Floats:
    if j in fit.optimum.changes:
        return fit.optimum.changes[j]
    point = fit.optimum.point
    (ahead, step), (behind, back) = (nudge(fit.marginal, point, j, size) for size in (1e-4, -1e-4))
    if step * back > 0:  # a bound is in the way
        behind, back = point, 0.0
    return (ahead.information - behind.information) / (step - back)
