"""An allowance, in the limits of a group's mean, for a variance that may be larger than it seems.

The data show a variance v only through t = v + c, where c is the sampling variance of one level's effect.
Unless v dwarfs c, it is far less certain than a t quantile on the levels supposes, and it is often estimated
at zero. With S the estimate of t on nu degrees of freedom, t is distributed as nu S over a chi-square, given
that it is at least c (Box and Tiao's posterior). The allowance raises S to the harmonic mean of that, and
adds c / nu for the part of t's bias and spread that v alone does not carry. It fades as v grows.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.covariance.between_levels import independent_levels
from tlsmixed.engine.conditional import Conditional
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.sensitivity import at_zero, sensitivity
from tlsmixed.intervals.smooth_allowance import smooth_allowance

_PROBE = 1e-3  # a variance at which the effects are not held at zero, in the engine's units
_WIDEST = 0.5  # the largest standard error that is granted to a variance, in the same units


class Allowance(NamedTuple):
    """The covariance to add to a level's effects, in the engine's units, and its degrees of freedom.

    `by_level` has a matrix for each fitted level, and then one for a new level.
    """

    by_level: Floats
    df: float


_cache: WeakKeyDictionary[Fit, dict[int, Allowance | None]] = WeakKeyDictionary()


def allowance(fit: Fit, term: int) -> Allowance | None:
    """One random term's allowance. Held variances and latent variables have none."""
    cached, problem = _cache.setdefault(fit, {}), fit.likelihood.problem
    if term not in cached:
        is_estimated = fit.estimated[problem.n_fixed :][problem.covariance.span(term)].any()
        structure = fit.likelihood.blocks[term].structure
        suits, method = not structure.is_reduced_rank, _of_points if structure.n_between else _allowance
        cached[term] = method(fit, term) if fit.calibration == "auto" and is_estimated and suits else None
    return cached[term]


def _allowance(fit: Fit, term: int) -> Allowance | None:
    problem = fit.likelihood.problem
    between = problem.covariance.matrix(term, fit.x[problem.n_fixed :])
    if (probe := _probed(fit, term, between)) is None:
        return None
    if term in fit.likelihood.design.smooths:
        added = smooth_allowance(fit, term, probe[0], probe[1][0, 0])
        return None if added is None else Allowance(np.array([added, added]), np.inf)
    precisions = _precisions(fit, term, *probe)
    shrinkage = np.linalg.inv(np.eye(len(between)) + between @ precisions)  # c / t for each level
    inverses = precisions @ shrinkage  # and 1 / t
    inverses = inverses[: fit.likelihood.blocks[term].design.n_observed]

    # Unequal levels count by what each says of the variance.
    weights = np.einsum("lab,ba->l", inverses, np.linalg.pinv(inverses.mean(axis=0), hermitian=True))
    if not weights.sum() > 0:
        return None
    levels = independent_levels(problem.terms[term].known, len(weights))
    df = max(min(weights.sum() ** 2 / (weights @ weights), levels) - 1, 1.0)
    roots, vectors = np.linalg.eigh(np.average(inverses, axis=0, weights=weights))
    kept = roots > 1e-9 * roots[-1]
    whitening = vectors[:, kept] * np.sqrt(roots[kept])
    shares, axes = np.linalg.eigh(whitening.T @ between @ whitening)  # v / t, along independent axes
    floors = np.clip(1 - shares, 1e-12, 1)
    extra = special.chdtr(df, df / floors) / special.chdtr(df + 2, df / floors) - 1
    extra += floors / df * (1 if fit.reml else 2)
    axes = (whitening / roots[kept]) @ axes
    new = (axes * extra) @ axes.T
    # A fitted level's BLUP is off by the share of its effect that shrinkage takes away.
    return Allowance(np.concatenate([shrinkage @ new @ shrinkage.swapaxes(1, 2), new[None]]), df)


def _of_points(fit: Fit, term: int) -> Allowance:
    """That of a series or a field, whose variance the data can hardly tell from a nugget's.

    Each variance is raised to the mean of its normal likelihood, cut off at zero. A fitted effect's error
    follows the term's own where the data say little of it, and the nugget where they say much.
    """
    likelihood, block = fit.likelihood, fit.likelihood.blocks[term]
    own, sigma = block.span.start, likelihood.predictors.get("sigma")
    raised = np.zeros(len(fit.x))
    if curvature := sensitivity(fit, at_zero(fit)):
        errors, estimates = np.sqrt(curvature.covariance.diagonal()), fit.x[curvature.spread]
        errors = np.where(errors > 0, errors, np.inf).clip(max=_WIDEST)
        z = estimates / errors
        raised[curvature.spread] = errors * np.exp(-z * z / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
    nugget = 0.0
    if sigma and sigma.names and sigma.direct:
        nugget = raised[sigma.span.start] * sigma.parameter.step / block.transform[0, 0] ** 2
    places = fit.conditional.places[term][:, 0]
    left = np.nan_to_num(fit.conditional.covariance(places, places) / fit.x[own], nan=1.0).clip(0, 1)
    left = np.append(left, 1.0)
    return Allowance((raised[own] * left**2 + nugget * (1 - left) ** 2)[:, None, None], np.inf)


def _probed(fit: Fit, term: int, between: Floats) -> tuple[Conditional, Floats] | None:
    """The effects given the data, where this term's covariance is a little larger; and that covariance."""
    problem, x, size = fit.likelihood.problem, fit.x.copy(), len(between)
    covariance, theta = problem.covariance, x[problem.n_fixed :]
    theta[covariance.span(term)] = covariance.structures[term].nearest(between + _PROBE * np.eye(size))
    x = np.clip(x, problem.lower, problem.upper)
    point = fit.marginal(x, fit.optimum.point)
    if point.value == -np.inf:
        return None
    conditional = Conditional(
        fit.problem, point.x, fit.marginal.modes(point), fit.marginal.levels, rough=True
    )
    return conditional, covariance.matrix(term, x[problem.n_fixed :])


def _precisions(fit: Fit, term: int, conditional: Conditional, prior: Floats) -> Floats:
    """What the data alone say of each level's effects, 1 / c. It is read off their conditional covariance."""
    first, second = np.broadcast_arrays(
        conditional.places[term][:, None], conditional.places[term][..., None]
    )
    posterior = conditional.covariance(first.ravel(), second.ravel()).reshape(first.shape)
    if (known := fit.likelihood.problem.terms[term].known) is not None:
        posterior /= known.diagonal()[:, None, None]
    roots, vectors = np.linalg.eigh(
        np.linalg.pinv(posterior, hermitian=True) - np.linalg.pinv(prior, hermitian=True)
    )
    return (vectors * np.maximum(roots, 0)[:, None]) @ vectors.swapaxes(1, 2)
