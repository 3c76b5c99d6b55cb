"""The error that an overfitted zero model adds to the curve's coefficients.

Which zeros are extra is not observed. With few rows, maximum likelihood finds a zero model that explains away
the zeros that suit the curve worst, often with complete separation. The information then treats that
classification as known, and the standard errors of the curve's coefficients are too small.

So the estimates are judged against an approximate posterior, in which the zero model's effects have a weak
normal prior. If its mode lies `shift` from the estimates and its covariance is P, their mean squared error is
``P + shift shift'``. Any excess of that over their covariance is added to a target's variance. The estimates
do not change, and the excess vanishes as the zero model becomes well determined.

The same holds for any parameter of the family that has a formula and can run to a limit of its range.
"""

from weakref import WeakKeyDictionary

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.newton import MAXITER, climb, invert
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.fit import Fit

#: The gain in log density at which the search for the posterior mode stops.
_TOLERANCE = 1e-9

_excesses: WeakKeyDictionary[Fit, Floats | None] = WeakKeyDictionary()


class _Shrunk:
    """A log likelihood plus the log density of a normal prior that is centred on zero."""

    def __init__(self, likelihood: Objective, precision: Floats) -> None:
        self.problem, self.exact, self.resolution = (
            likelihood.problem,
            likelihood.exact,
            likelihood.resolution,
        )
        self._likelihood, self._precision = likelihood, precision

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        point, gradient = self._likelihood(x, near, lean), -self._precision @ x
        return point._replace(
            value=point.value + float(gradient @ x) / 2,
            gradient=point.gradient + gradient,
            information=point.information + self._precision,
        )


def overfitting_factor(fit: Fit, jacobian: Floats) -> Floats | float:
    """The factor, at least 1, on the variance of each target whose gradient is a row of `jacobian`."""
    if fit not in _excesses:
        _excesses[fit] = _excess_error(fit)
    if (excess := _excesses[fit]) is None:
        return 1.0
    jacobian = np.asarray(jacobian)
    added = ((jacobian @ excess) * jacobian).sum(axis=1) / fit.variance(jacobian)
    return 1 + np.where(np.isfinite(added) & (added > 0), added, 0.0)


def _excess_error(fit: Fit) -> Floats | None:
    """The mean squared error of the curve's coefficients less their covariance, at the estimated variances.

    It is None if nothing can be overfitted, or if the curve does not depend on it, as in a hurdle model.
    """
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
    posterior = _Shrunk(fit.marginal, precision)
    start = posterior(np.where(shrunk, fit.x / max(distance, 1.0), fit.x), estimate)
    if not np.isfinite(start.value):
        return None
    mode = climb(posterior, start, np.zeros_like(precision), MAXITER, _TOLERANCE, held=~fixed)
    shift = mode.target - fit.x
    error = _covariance(fit, mode.point, fixed) + np.outer(shift, shift)
    return (error - _covariance(fit, estimate, fixed)) * np.outer(in_curve, in_curve)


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


def _covariance(fit: Fit, point: Point, among: Flags) -> Floats:
    """The inverse of a point's information in some coordinates, with zeros elsewhere."""
    covariance, block = np.zeros(point.information.shape), np.ix_(among, among)
    covariance[block] = invert(point.information[block], fit.scale[among])[0]
    return covariance
