"""The error that an overfitted zero model adds to the coefficients.

Which zeros are extra is not observed. With few rows, maximum likelihood finds a zero model that explains away
the zeros that suit the curve worst, often with complete separation. The information then treats that
classification as known, so standard errors are too small, and the likelihood's peak is too high.

So the fit is judged from the mode of a posterior in which the zero model's effects have a weak normal prior.
Let Q be that prior's precision, and P the posterior's covariance.

- The prior is there to steady the estimates, not to add evidence. To first order, its pull on the mode x is
  undone by the step ``P Q x``, and its information by the covariance ``P + P Q P``. That gives each target a
  second estimate and variance. Its own variance is raised to its mean squared error under those, but no
  further than makes its interval hold the second one.
- A separated coefficient has no variance to raise. So a profile or a likelihood ratio that involves the zero
  model also discounts the deviance between the peak and that mode.

The estimates do not change, and both allowances vanish as the zero model becomes well determined. The same
holds for any parameter of the family that has a formula and can run to a limit of its range.
"""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.newton import MAXITER, climb, invert_among
from tlsmixed.engine.problem import Point
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.penalised import Penalised

#: The gain in log density at which the search for the posterior mode stops.
_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class _NormalPrior:
    """The log density of a normal prior that is centred on zero."""

    precision: Floats

    @property
    def exact(self) -> Flags:
        return np.ones(len(self.precision), dtype=bool)

    def __call__(self, x: Floats) -> Point:
        gradient = -self.precision @ x
        return Point(x, float(gradient @ x) / 2, gradient, self.precision)


class _Steadied(NamedTuple):
    """The second estimates of the fixed effects, at the estimated variances.

    Attributes
    ----------
    shrunk
        The coefficients of the formulas that have the prior.
    shift, covariance
        How far they lie from the fit's, and their covariance.
    own_covariance
        That of the fit's, by the same kind of information.
    deviance
        That of the posterior mode.
    """

    shrunk: Flags
    shift: Floats
    covariance: Floats
    own_covariance: Floats
    deviance: float


_cache: WeakKeyDictionary[Fit, _Steadied | None] = WeakKeyDictionary()


@np.errstate(all="ignore")
def overfitting_factor(fit: Fit, jacobian: Floats, alpha: float) -> Floats | float:
    """The factor, at least 1, on the variance of each target whose gradient is a row of `jacobian`.

    The two intervals are compared at the level `alpha`.
    """
    if (second := _steadied(fit)) is None:
        return 1.0
    jacobian = np.asarray(jacobian)
    variance, own = (np.vecdot(jacobian @ c, jacobian) for c in (second.covariance, second.own_covariance))
    gap = np.abs(jacobian @ second.shift)
    error = np.minimum(variance + gap**2, (np.sqrt(variance) + gap / special.ndtri(1 - alpha / 2)) ** 2)
    added = (error - own) / fit.variance(jacobian)
    return 1 + np.where(np.isfinite(added) & (added > 0), added, 0.0)


def overfitted_deviance(fit: Fit, jacobian: Floats) -> float:
    """The deviance to discount in a hypothesis on the quantities whose gradients are these rows."""
    second = _steadied(fit) if fit.calibration == "auto" else None
    return second.deviance if second and jacobian[:, second.shrunk].any() else 0.0


def _steadied(fit: Fit) -> _Steadied | None:
    if fit not in _cache:
        _cache[fit] = _steady(fit)
    return _cache[fit]


def _steady(fit: Fit) -> _Steadied | None:
    """It is None if nothing can be overfitted, or if the curve does not depend on it, as in a hurdle."""
    problem, estimate, precision = fit.likelihood.problem, fit.optimum.point, _prior_precision(fit)
    if not precision.any():
        return None
    fixed = fit.optimum.free & problem.is_mean
    shrunk, in_curve = precision.diagonal() != 0, fixed.copy()
    for predictor in fit.likelihood.predictors.values():  # an intercept goes with its formula
        shrunk[predictor.span] = shrunk[predictor.span].any()
    in_curve[: problem.n_fixed] &= problem.owners < len(fit.likelihood.curve.parameters)
    if not estimate.information[np.ix_(in_curve, shrunk)].any():
        return None

    # Separated coefficients lie arbitrarily far out, so the search starts no further than a typical draw.
    distance = float(np.sqrt(abs(fit.x @ precision @ fit.x) / np.count_nonzero(shrunk)))
    posterior = Penalised(fit.marginal, prior := _NormalPrior(precision))
    start = posterior(np.where(shrunk, fit.x / max(distance, 1.0), fit.x), estimate)
    if not np.isfinite(start.value):
        return None
    mode = climb(posterior, start, np.zeros_like(precision), MAXITER, _TOLERANCE, held=~fixed)
    peak = fit.marginal(fit.x, estimate) if fit.reml else estimate
    deviance = max(2 * (peak.value - mode.point.value + prior(mode.point.x).value), 0.0)
    covariance, own = (invert_among(at.information, fixed, fit.scale)[0] for at in (mode.point, estimate))
    undone = np.eye(len(fit.x)) + covariance @ precision
    return _Steadied(shrunk, undone @ mode.target - fit.x, undone @ covariance, own, deviance)


def _prior_precision(fit: Fit) -> Floats:
    """The log prior is minus half the variance, over the rows, of each parameter's linear predictor.

    That leaves its mean free, and makes every orthonormal contrast standard normal, whatever the coding.
    A parameter with one value for all rows, or for each cell, cannot single out rows, and gets no prior.
    """
    likelihood, precision = fit.likelihood, np.zeros((len(fit.x), len(fit.x)))
    for parameter in likelihood.family.parameters:
        predictor = likelihood.predictors[parameter.name]
        if parameter.closed and not (parameter.spread or predictor.direct or predictor.design.constant):
            columns = predictor.columns[: len(predictor.names)]  # without any offset
            precision[predictor.span, predictor.span] = np.cov(
                columns, aweights=likelihood.frequencies, bias=True
            )
    return precision
