"""The derivatives of the fixed effects' covariance C in the variance parameters theta, whose covariance is V.

The information on a weakly determined nuisance parameter is a small difference of large numbers, and changes
erratically with theta. Three rules keep that from spoiling the calibration of the other parameters.

- Directions that the data do not determine are left out of C and V.
- C is taken in two blocks, each given the other: the curve's coefficients, and the family's, such as those of
  a zero model.
- The family's block depends only on the random terms in its own formulas. Each of its coefficients biases any
  other variance parameter no more than a coefficient of the curve does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.newton import UNDETERMINED, invert
from tlsmixed.engine.rounding import least_step
from tlsmixed.fitting.fit import Fit
from tlsmixed.numerics.combinations import Gradients, quadratic_forms

# The least curvature, per squared plausible step, that C grants to any direction. Without random effects,
# little curvature means a nearly flat ridge, along which C changes erratically.
_LEAST_IF_LINEAR, _LEAST_IF_MIXED, _LEAST_OTHERWISE = 1e-7, UNDETERMINED**-2, 4.0
#: The usual step, in standard errors, of a central difference of the information.
_DIFFERENCE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """What Satterthwaite's rule needs of a fit.

    Attributes
    ----------
    fixed, spread
        The positions among the coordinates of the fixed effects, and of theta.
    conditional
        C, the covariance of the fixed effects given theta.
    derivatives
        The derivative of the inverse of C in each variance parameter.
    covariance
        V, the covariance of theta.
    bias
        ``V grad(log det C) / 2``, by which the ML estimate of theta falls short of REML's.
    step
        V times the score of theta: a step of Fisher scoring, which may pass a bound.
    """

    fixed: Integers
    spread: Integers
    conditional: Floats
    derivatives: Floats
    covariance: Floats
    bias: Floats
    step: Floats

    def variances(self, jacobian: Gradients) -> tuple[Floats, Floats]:
        """The variance of each target whose gradient is a row of `jacobian`, and its gradient in theta."""
        variance, *falls = quadratic_forms(jacobian, self._forms)
        return variance, -np.array(falls).T

    def _forms(self, jacobian: Floats, pair: Callable[[Floats, Floats], Floats]) -> list[Floats]:
        in_fixed, in_theta = jacobian[:, self.fixed], jacobian[:, self.spread]
        solved = in_fixed @ self.conditional
        variance = pair(solved, in_fixed) + pair(in_theta @ self.covariance, in_theta)
        return [variance, *(pair(solved @ each, solved) for each in self.derivatives)]


class _Memo(NamedTuple):
    """One fit's derivatives by variance parameter, and its sensitivities by set of variance parameters."""

    derivatives: dict[int, Floats]
    sensitivities: dict[bytes, Sensitivity | None]


_memos: WeakKeyDictionary[Fit, _Memo] = WeakKeyDictionary()


def at_zero(fit: Fit) -> Flags:
    """The variance parameters that are estimated at their lower bound, such as an SD's square or 1 / phi."""
    problem = fit.likelihood.problem
    return fit.estimated & ~problem.is_mean & (fit.x == problem.lower)


def sensitivity(fit: Fit, released: Flags | bool = False) -> Sensitivity | None:
    """The sensitivity to the free variance parameters, and to those `released` from their bounds, if any."""
    moving = (fit.optimum.free & ~fit.likelihood.problem.is_mean) | released
    memo = _memos.setdefault(fit, _Memo({}, {}))
    if (key := moving.tobytes()) not in memo.sensitivities:
        usable = moving.any() and np.isfinite(fit.covariance).all()
        memo.sensitivities[key] = _sensitivity(fit, moving.nonzero()[0], memo.derivatives) if usable else None
    return memo.sensitivities[key]


def is_least_squares(fit: Fit) -> bool:
    """Whether the only variance parameter is the one residual SD of a normal response."""
    likelihood = fit.likelihood
    if likelihood.family.name != "gaussian" or likelihood.blocks:
        return False
    return (
        "sigma" in likelihood.dispersions
        and np.count_nonzero(fit.estimated & ~fit.problem.is_mean) == 1
        and not likelihood.design.correlation
    )


def _sensitivity(fit: Fit, spread: Integers, known: dict[int, Floats]) -> Sensitivity:
    """The sensitivity to the coordinates `spread`. Derivatives are read from `known`, or added to it."""
    likelihood, optimum, problem = fit.likelihood, fit.optimum, fit.likelihood.problem
    fixed = (optimum.free & problem.is_mean).nonzero()[0]
    block, scale = (fixed[:, None], fixed), fit.scale[fixed]
    is_steady = likelihood.is_linear or is_least_squares(fit)  # sigma only rescales the rows' information
    least = _LEAST_IF_LINEAR if is_steady else _LEAST_IF_MIXED if problem.terms else _LEAST_OTHERWISE
    conditional = invert(optimum.point.information[block], scale, least)[0]
    for j in set(spread.tolist()) - known.keys():
        known[j] = _information_derivative(fit, j, fixed, conditional)[block]
    derivatives = np.array([known[j] for j in spread.tolist()])

    in_family = problem.owners[fixed] >= len(likelihood.curve.parameters)
    if has_blocks := in_family.any() and not in_family.all():
        same_block = in_family == in_family[:, None]
        conditional = invert(optimum.point.information[block] * same_block, scale, least)[0]
        derivatives *= same_block
    traces = (derivatives * conditional).sum(axis=2)  # each coefficient's term of -grad log det C
    if has_blocks:
        unrelated = ~_varies_family(fit)[spread, None] & in_family
        curve, family = (traces[:, part].mean(axis=1, keepdims=True) for part in (~in_family, in_family))
        traces = np.where(unrelated, np.clip(family, np.minimum(curve, 0), np.maximum(curve, 0)), traces)
        derivatives *= ~unrelated[:, None]

    covariance = _determined_part(_theta_covariance(fit, spread), fit.scale[spread])
    bias, step = -covariance @ traces.sum(axis=1) / 2, covariance @ optimum.point.gradient[spread]
    return Sensitivity(fixed, spread, conditional, derivatives, covariance, bias, step)


def _theta_covariance(fit: Fit, spread: Integers) -> Floats:
    """V, from the observed information or, on a bound, where that need not be positive, from the expected.

    A point's own information stands for the expected. Its entries between a variance and a dispersion do so
    only in a Gaussian linear model, and are otherwise left out.
    """
    if fit.optimum.free[spread].all():
        return fit.covariance[spread[:, None], spread]
    is_theta = fit.likelihood.problem.is_theta[spread]
    kept = fit.likelihood.is_linear or is_theta == is_theta[:, None]
    return invert(fit.optimum.point.information[spread[:, None], spread] * kept, fit.scale[spread])[0]


def _determined_part(covariance: Floats, scale: Floats) -> Floats:
    """A covariance without the directions that the data do not determine."""
    if not (covariance.diagonal() / scale**2).sum() > UNDETERMINED**2:
        return covariance
    roots, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    vectors *= scale[:, None]
    return (vectors * np.where(roots < UNDETERMINED**2, roots, 0)) @ vectors.T


def _varies_family(fit: Fit) -> Flags:
    """The coordinates of the random terms that have an effect on a parameter of the family."""
    problem, count = fit.likelihood.problem, len(fit.likelihood.curve.parameters)
    flags = np.zeros(len(fit.x), dtype=bool)
    for t, term in enumerate(problem.terms):
        flags[problem.n_fixed :][problem.covariance.span(t)] = max(term.predictors) >= count
    return flags


def _information_derivative(fit: Fit, j: int, fixed: Integers, conditional: Floats) -> Floats:
    """The derivative of a point's own information in one variance parameter.

    A dispersion trades off against a curve's shape, so the fixed effects follow it to their best values. They
    stay where the curve has cases, since the information jumps at a corner.
    """
    optimum, problem = fit.optimum, fit.likelihood.problem
    stays = fit.likelihood.is_linear or fit.likelihood.curve.has_cases
    point, follows = optimum.point, not (problem.is_theta[j] or stays)
    least = 0.0 if fit.likelihood.is_linear else least_step(fit.marginal, point)
    if j in optimum.changes and not (follows or least):
        return optimum.changes[j]
    size = max(_DIFFERENCE_STEP, least, fit.marginal.resolution)
    direction = np.eye(len(fit.x))[j]
    direction[fixed] = -conditional @ optimum.information[fixed, j] * follows
    step = size / np.sqrt(abs(point.information[j, j]) + fit.scale[j] ** -2)
    ahead, behind = (
        np.clip(fit.x + each * direction, problem.lower, problem.upper) for each in (step, -step)
    )
    there, back = (fit.marginal(x, point) if x[j] != fit.x[j] else point for x in (ahead, behind))
    return (there.information - back.information) / (ahead[j] - behind[j])
