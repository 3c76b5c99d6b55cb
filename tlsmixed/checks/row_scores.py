"""The derivatives of each row's log density, averaged over the random effects given the data.

By Fisher's identity, such averages add up to the marginal likelihood's score in any coefficient that the
model lacks. Scores at the BLUPs do not: with many small groups their bias outgrows their noise.
"""

from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.correlations import semidefinite_root
from tlsmixed.engine.gaussian.coefficients import ONE_PREDICTOR
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.modes import effect_covariances
from tlsmixed.engine.problem import Data, Problem
from tlsmixed.engine.row_subsets import of_rows
from tlsmixed.engine.scores import ScoredProblem
from tlsmixed.engine.shards import Shard, split
from tlsmixed.fitting.fit import Fit

#: Below this pivot, the rows' curvature is no guide to the spread of an effect.
_FLAT = 0.25
#: A residual SD below this share of its trait's unit leaves the rows no error of their own.
_NO_RESIDUAL = 0.05


class EffectAlgebra(NamedTuple):
    """The random effects of some rows, in the terms of `sparse_layout`.

    Attributes
    ----------
    values, curvature, factor
        The entries of Lambda and of A, and the factor of H.
    spread
        The effects' covariance at the entries of A, doubled off the diagonal.
    gradient
        The joint log density's gradient in u, by the averaged scores.
    means
        The effects' means, if they are far from normal given the data.
    """

    layout: EffectLayout
    values: Floats
    curvature: Floats
    factor: Any
    spread: Floats
    gradient: Floats
    means: Floats | None = None


class RowScores(NamedTuple):
    """Arrays with rows on their last axis, and predictors on any others.

    Attributes
    ----------
    rows, pools
        The rows of the data, and if equal ones are merged, the place of each in the arrays.
    design
        The engine's design, for `problem`'s coefficients.
    averaged, central
        The scores, averaged over the effects and at their centre.
    weights
        Minus the second derivatives.
    shifts
        The random part of the predictors, at that centre.
    """

    problem: Problem
    rows: Integers
    pools: Integers | None
    design: Floats
    averaged: Floats
    central: Floats
    weights: Floats
    effects: EffectAlgebra | None
    shifts: Floats | None = None
    joint: Joint | None = None
    predictors: Floats | None = None


def row_scores(fit: Fit, rows: Integers | None, pooled: bool = True) -> RowScores | None:
    """Those of some rows, or of all. There are none if the rows are not independent given the effects."""
    if fit.likelihood.design.correlation:
        return None
    problem, x = fit.problem, fit.x
    if isinstance(problem, ScoredProblem):
        x, problem = problem.lift(x)[0], problem.wider()
    if fit.likelihood.is_linear:
        return _of_linear_model(fit, problem, x, rows)
    marginal, point = fit.marginal, fit.optimum.point
    if rows is not None or len(marginal.shards) > 1 or not pooled:
        rows = np.arange(fit.likelihood.design.nobs) if rows is None else rows
        part, data = of_rows(problem, rows), Data(fit.likelihood.data.columns.take(rows, axis=1), 0.0)
        _, every, levels, codes, clusters, _ = next(split(part, data.columns, whole=True))
        shard = Shard(part, every, levels, codes, clusters, data.columns, pooled)
        marginal = own = Marginal(part, data, fit.nagq, [shard])
        if not problem.terms:
            return _of_kernel(own.joints[0], x, None, False, rows)
        present = (np.unique(problem.codes[term.grouping][rows]) for term in problem.terms)
        blups = [fit.conditional.mean[at[k]] for at, k in zip(fit.conditional.places, present, strict=True)]
        near = own.near_whole(fit.marginal, point, rows)
        point = own(x, near or (None if problem.has_known_covariance else own.near(x, blups)), lean=True)
        if point.value == -np.inf:
            return None
    ((joint, beta, _),) = marginal.states(point)
    effects = marginal.modes(point)[0] if problem.terms else None
    rows = np.arange(fit.likelihood.design.nobs) if rows is None else rows
    return _of_kernel(joint, beta, effects, not marginal.takes_effects_as_normal, rows)


def _of_kernel(joint: Joint, beta: Floats, effects: Any, is_skewed: bool, rows: Integers) -> RowScores | None:
    problem, layout, count = joint.problem, joint.structure, joint.problem.n_predictors
    eta = fixed = joint.predictors(beta)
    if effects is None:
        output, algebra = joint.rows(fixed), None
        averaged = central = output[1 : 1 + count]
    else:
        values, factor = effects.values, effects.factor
        eta, inverse = joint.shifted(fixed, values, effects.u), factor.inverse()
        spread = effect_covariances(layout, values, inverse)
        if is_skewed:
            output, _, _, gradient = joint.at(fixed, values, 2, effects.u)
            central = output[1 : 1 + count]
            output = _averaged(joint, eta, output, joint.row_covariances(values, inverse))
            averaged, curvature = output[1 : 1 + count], layout.curvature(output)
            if (own := layout.factor(values, curvature)).definite and own.pivots().min(initial=1) > _FLAT:
                factor = own
        else:
            output, curvature, gradient = joint.rows(eta), effects.curvature, np.zeros_like(effects.u)
            central = output[1 : 1 + count]
            tables = layout.couplings, layout.cells, layout.z
            averaged = central + row_loops.determinant_gradient(*tables, spread, output, count)
        gradient = gradient + layout.to_latents(values, joint.score(averaged - central))
        means = layout.to_effects(values, effects.u)[0] if is_skewed else None
        algebra = EffectAlgebra(layout, values, curvature, factor, spread, gradient, means)
    weights, shard = -output[problem.pair_rows], joint.shard
    if not np.isfinite(averaged.sum() + weights.sum()):
        return None
    arrays = shard.design, averaged, central, weights
    return RowScores(problem, rows, shard.pools, *arrays, algebra, eta - fixed, joint, eta)


def _averaged(joint: Joint, eta: Floats, central: Floats, covariances: Floats) -> Floats:
    """The kernel's output, averaged by three Gauss-Hermite nodes along each axis of a row's predictors."""
    total = central * (1 - len(covariances) / 3)
    for axis in np.sqrt(3) * semidefinite_root(np.moveaxis(covariances, -1, 0)).T:
        for step in axis, -axis:
            moved = eta.copy()
            moved[joint.random] += step
            output = joint.rows(moved)
            total += np.where(np.isfinite(output[0]), output, central) / 6
    return total


def _of_linear_model(fit: Fit, problem: Problem, x: Floats, rows: Integers | None) -> RowScores | None:
    """No kernel is needed. The effects are left at zero, since one Newton step finds them exactly."""
    likelihood, strata, is_whole = fit.likelihood, fit.likelihood.strata, rows is None
    sigma = likelihood.predictors["sigma"]
    if (strata or sigma.direct) and (fit.x[sigma.span] < _NO_RESIDUAL**2).any():
        return None
    chosen = slice(None) if rows is None else rows
    part = problem if rows is None else of_rows(problem, rows)
    y, precision = likelihood.data.columns[:2, chosen]
    count = problem.owners.searchsorted(1)
    variances = x[count] * sigma.parameter.step if sigma.direct else np.exp(2 * x[count])
    variances = strata.design.matrix[chosen] @ strata.variances(fit.x) if strata else variances
    weights = (precision / variances)[None]
    scores, algebra = weights * (y - x[:count] @ part.design[:count]), None
    if problem.terms:
        if is_whole:
            modes = fit.marginal.modes(fit.optimum.point)[0]
            layout, values, curvature, factor = modes.structure, modes.values, modes.curvature, modes.factor
        else:
            layout = EffectLayout(part.covariance, part.terms, part.codes, part.levels, ONE_PREDICTOR)
            values, curvature = part.covariance.values(x[part.n_fixed :]), layout.curvature(-weights)
            factor = layout.factor(values, curvature)
        by_level = layout.sum_by_level(np.ones_like(scores), np.zeros((1, 1), np.intp), scores)
        spread = effect_covariances(layout, values, factor.inverse())
        algebra = EffectAlgebra(
            layout, values, curvature, factor, spread, layout.to_latents(values, by_level)
        )
    rows = np.arange(len(y)) if rows is None else rows
    return RowScores(part, rows, None, part.design, scores, scores, weights[None], algebra)
