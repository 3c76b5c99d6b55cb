"""How the fixed effects' covariance C follows the variance parameters theta, whose own covariance is V.

A weakly determined nuisance parameter must not spoil the rest. Its information is a small difference of large
numbers, which changes erratically with theta. So directions that the data do not determine are left out. And
C is taken part by part: the curve's coefficients given the family's, such as those of a zero model, and the
family's given the curve's. The latter follow only the random terms in their own formulas, and each biases
any other variance parameter no more than a coefficient of the curve does.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.newton import UNDETERMINED, invert
from tlsmixed.engine.rounding import least_step
from tlsmixed.fitting.fit import Fit


class Sensitivity(NamedTuple):
    """The positions of the fixed effects and of theta, and what links the two."""

    fixed: Integers
    spread: Integers
    conditional: Floats  # C
    changes: Floats  # the derivative of C^-1 in each variance parameter
    covariance: Floats  # V
    bias: Floats  # V grad(log det C) / 2, by which ML falls short of REML
    step: Floats  # V gradient, a scoring step that may pass a bound

    def variances(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Each target's variance, from its row of `slopes`, and the gradient of that in theta."""
        solved, own = slopes[:, self.fixed] @ self.conditional, slopes[:, self.spread]
        variance = (solved * slopes[:, self.fixed]).sum(axis=1) + ((own @ self.covariance) * own).sum(axis=1)
        return variance, -((solved @ self.changes) * solved).sum(axis=2).T


class _Known(NamedTuple):
    """What has been worked out for one fit."""

    changes: dict[int, Floats]
    sensitivities: dict[bytes, Sensitivity | None]


_known: WeakKeyDictionary[Fit, _Known] = WeakKeyDictionary()


def at_zero(fit: Fit) -> Flags:
    """The variance parameters that are estimated at their lower bound, such as an SD's square or 1 / phi."""
    problem = fit.likelihood.problem
    return fit.estimated & ~problem.is_mean & (fit.x == problem.lower)


def sensitivity(fit: Fit, released: Flags | bool = False) -> Sensitivity | None:
    """The sensitivity to the free variance parameters, and to those `released` from their bounds, if any."""
    moving = (fit.optimum.free & ~fit.likelihood.problem.is_mean) | released
    known = _known.setdefault(fit, _Known({}, {}))
    if (key := moving.tobytes()) not in known.sensitivities:
        usable = moving.any() and np.isfinite(fit.covariance).all()
        known.sensitivities[key] = _sensitivity(fit, moving.nonzero()[0], known.changes) if usable else None
    return known.sensitivities[key]


def _sensitivity(fit: Fit, spread: Integers, known: dict[int, Floats]) -> Sensitivity:
    likelihood, optimum, problem = fit.likelihood, fit.optimum, fit.likelihood.problem
    fixed = (optimum.free & problem.is_mean).nonzero()[0]
    block, scale = (fixed[:, None], fixed), fit.scale[fixed]
    # Without random effects, little curvature means a nearly flat ridge, along which C changes erratically.
    least = 1e-7 if likelihood.is_linear else UNDETERMINED**-2 if problem.terms else 4.0
    conditional = invert(optimum.point.information[block], scale, least)[0]
    known |= {j: _change(fit, j, fixed, conditional)[block] for j in spread.tolist() if j not in known}
    changes = np.array([known[j] for j in spread.tolist()])

    in_family = problem.owners[fixed] >= len(likelihood.curve.parameters)
    if has_parts := in_family.any() and not in_family.all():
        same_part = in_family == in_family[:, None]
        conditional = invert(optimum.point.information[block] * same_part, scale, least)[0]
        changes *= same_part
    losses = (changes * conditional).sum(axis=2)  # each coefficient's part of -grad log det C
    if has_parts:
        apart = ~_varies_family(fit)[spread, None] & in_family
        curve, family = (losses[:, part].mean(axis=1, keepdims=True) for part in (~in_family, in_family))
        losses = np.where(apart, np.clip(family, np.minimum(curve, 0), np.maximum(curve, 0)), losses)
        changes *= ~apart[:, None]

    covariance = _determined_part(_covariance(fit, spread), fit.scale[spread])
    bias, step = -covariance @ losses.sum(axis=1) / 2, covariance @ optimum.point.gradient[spread]
    return Sensitivity(fixed, spread, conditional, changes, covariance, bias, step)


def _covariance(fit: Fit, spread: Integers) -> Floats:
    """V. Past a bound only the expected information is positive, and a point's own is that in the variances.

    Between a variance and a dispersion it is so only in a linear model.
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


def _change(fit: Fit, j: int, fixed: Integers, conditional: Floats) -> Floats:
    """The derivative of a point's own information in one variance parameter.

    A dispersion trades off against a curve's shape, so the fixed effects follow it to their best values.
    """
    optimum, problem = fit.optimum, fit.likelihood.problem
    point, follows = optimum.point, not (problem.is_theta[j] or fit.likelihood.is_linear)
    least = 0.0 if fit.likelihood.is_linear else least_step(fit.marginal, point)
    if j in optimum.changes and not (follows or least):
        return optimum.changes[j]
    size = max(1e-4, least, fit.marginal.resolution)
    direction = np.eye(len(fit.x))[j]
    direction[fixed] = -conditional @ optimum.information[fixed, j] * follows
    step = size / np.sqrt(abs(point.information[j, j]) + fit.scale[j] ** -2)
    ahead, behind = (
        np.clip(fit.x + each * direction, problem.lower, problem.upper) for each in (step, -step)
    )
    there, back = (fit.marginal(x, point) if x[j] != fit.x[j] else point for x in (ahead, behind))
    return (there.information - back.information) / (ahead[j] - behind[j])
