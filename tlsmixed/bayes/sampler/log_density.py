"""The joint log density of the parameters and the random effects, in the sampler's coordinates.

A position holds the standardised q of `unconstrained`, and then the e of `effect_loops`. One evaluation is
three compiled calls: from the position to the predictors, the rows' log densities, and back to the gradient.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.sampler import effect_loops, residual_rows, tape
from tlsmixed.bayes.sampler.correlated_terms import CorrelatedResiduals, MovingLinks
from tlsmixed.bayes.sampler.inheritance import Inheritance, add_own_gradient, inherit, pass_up
from tlsmixed.bayes.sampler.model_arrays import ModelArrays, SampledModel
from tlsmixed.bayes.unconstrained import (
    PriorArrays,
    UnconstrainedPrior,
    add_affine_gradient,
    affine,
    locate,
    log_prior,
)
from tlsmixed.engine import corners
from tlsmixed.engine.kernels.loading import kernel_for
from tlsmixed.engine.linalg import row_loops
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Cellwise
from tlsmixed.numerics.functions import ROUNDING
from tlsmixed.numerics.jit import compiled, specialised


class _Workspace(NamedTuple):
    """What the way to the predictors leaves for the way back. `given` is what the potentials read."""

    q: Floats
    jacobian: Floats
    y: Floats
    given: Floats
    b: Floats
    potential: Floats
    u: Floats
    inverses: Floats
    registers: Floats
    links: Inheritance

    @classmethod
    def of(cls, model: SampledModel, prior: UnconstrainedPrior) -> "_Workspace":
        effects, latents, _, _, inverses = model.arrays.groups[-1, :5]
        parameters = (prior.size, prior.size, len(prior.arrays.basis), model.arrays.potentials.shape[1] - 1)
        arrays = map(np.zeros, (*parameters, effects, effects, latents, inverses))
        return cls._make([*arrays, model.roots.registers.copy(), Inheritance.of(model.recursions)])


@compiled
def _group(model: ModelArrays, work: _Workspace, e: Floats, g: int) -> tuple:
    """One group's part of the arguments that the two functions of `effect_loops` share."""
    first, last = model.groups[g], model.groups[g + 1]
    size, width, count = first[6], first[7], first[8]
    return (
        work.registers[0, first[2] : last[2]].reshape(size, width),
        model.curvatures[first[3] : last[3]].reshape(size, size, count),
        work.potential[first[0] : last[0]].reshape(size, count),
        e[first[1] : last[1]].reshape(width, count),
        work.inverses[first[4] : last[4]].reshape(width, width, count),
        work.u[first[1] : last[1]].reshape(width, count),
    )


@compiled
def _put(values: Floats, out: Floats) -> None:
    flat = values.ravel()
    for j in range(len(flat)):
        out[j] = flat[j]


@compiled
def _between_levels(groups: Integers, bases: Floats, g: int, values: Floats, transpose: bool) -> Floats:
    """Each effect's values times the root of a known covariance, if the group has one."""
    count, first, last = groups[g, 8], groups[g, 5], groups[g + 1, 5]
    if first == last:
        return values
    basis, out = bases[first:last].reshape(count, count), np.zeros(values.shape)
    for k in range(len(values)):
        for i in range(count):
            for j in range(count):
                into, of = (j, i) if transpose else (i, j)
                out[k, into] += basis[i, j] * values[k, of]
    return out


@compiled
def _unpack(position: Floats, prior: PriorArrays, model: ModelArrays, work: _Workspace) -> None:
    affine(model.standard, position, work.q)
    locate(prior, work.q, work.y, work.jacobian)
    tape.evaluate(model.steps, work.registers, work.y)
    fixed, given = len(model.owners), work.given
    for j in range(len(given)):
        given[j] = work.y[j] if j < fixed else 0.0
    for g in range(len(model.groups) - 1):
        first, last = model.groups[g, 0], model.groups[g + 1, 0]
        affine(model.potentials[first:last], given, work.potential[first:last])
        group = _group(model, work, position[len(work.q) :], g)
        effects = effect_loops.effects_of(*group)
        if work.links.starts[g, 0] < work.links.starts[g + 1, 0]:
            inherit(effects, work.links, g, *group)
        _put(_between_levels(model.groups, model.bases, g, effects, False), work.b[first:])
        for j in range(first, min(last, len(given) - fixed)):
            given[fixed + j] = work.b[j]


@compiled
def _predictors(
    position: Floats, prior: PriorArrays, model: ModelArrays, work: _Workspace, count: int
) -> Floats:
    _unpack(position, prior, model, work)
    eta = row_loops.fixed_predictors(count, model.design, model.owners, work.y)
    row_loops.add_effects(eta, model.effects, model.cells, model.z, work.b)
    return eta


@compiled
def _gradient(
    position: Floats,
    prior: PriorArrays,
    model: ModelArrays,
    work: _Workspace,
    rows: Floats,
    ones: Floats,
    every: Integers,
) -> tuple[float, Floats]:
    free, fixed, total = len(work.q), len(model.owners), rows[0].sum()
    in_y, gradient, in_given = np.zeros(len(work.y)), np.zeros(len(position)), np.zeros(len(work.given))
    scores = np.zeros((1, len(work.b)))
    row_loops.fixed_gradient(model.design, model.owners, rows[1:], in_y)
    row_loops.sum_by_level(scores, model.effects, model.cells, model.z, ones, every, rows[1:])
    for g in range(len(model.groups) - 2, -1, -1):
        first, last = model.groups[g], model.groups[g + 1]
        size, width, count = first[6], first[7], first[8]
        for j in range(first[0], min(last[0], len(in_given) - fixed)):
            scores[0, j] += in_given[fixed + j]
        score = _between_levels(
            model.groups, model.bases, g, scores[0, first[0] : last[0]].reshape(size, count), True
        )
        in_root = work.registers[1, first[2] : last[2]].reshape(size, width)
        group = _group(model, work, position[free:], g)
        if work.links.starts[g, 0] < work.links.starts[g + 1, 0]:
            pass_up(score, work.b[first[0] : last[0]].reshape(size, count), work.links, g, *group)
            add_own_gradient(work.links, g, in_y)
        value, in_e, in_r = effect_loops.gradients_of(score, in_root, *group)
        total += value
        _put(in_e, gradient[free + first[1] :])
        add_affine_gradient(model.potentials[first[0] : last[0]], in_r.ravel(), in_given)
    tape.add_gradient(model.steps, work.registers, in_y)
    for j in range(fixed):
        in_y[j] += in_given[j]
    value, in_q = log_prior(prior, work.q, work.y, work.jacobian, in_y)
    add_affine_gradient(model.standard, in_q, gradient)
    total += value
    return (total if np.isfinite(total + gradient.sum()) else -np.inf), gradient


@compiled
def _is_finite(rows: Floats) -> bool:
    return np.isfinite(rows[0].sum())


class LogPosterior:
    """The log posterior, less a constant. It keeps working arrays, so each chain needs its own."""

    def __init__(self, likelihood: Likelihood, prior: UnconstrainedPrior, model: SampledModel) -> None:
        self._problem = problem = likelihood.problem
        self._work = work = _Workspace.of(model, prior)
        self.size, self._columns = prior.size + len(work.u), model.columns
        is_correlated = likelihood.design.correlation
        self._kernel = CorrelatedResiduals(likelihood) if is_correlated else kernel_for(problem.density, 1)
        self._moving = MovingLinks([likelihood.blocks[term] for term in model.first_terms], work.links)
        # Cells are on the link scale here, so they do not bypass their links as in a fit.
        direct = (each.direct and not isinstance(each, Cellwise) for each in likelihood.predictors.values())
        self._settings = problem.density.settings(tuple(direct))
        self._edges = problem.edges if corners.is_clipped(problem) else None
        if self._edges:  # the rows that differ in a typical group's mean
            points = np.vstack([model.arrays.design, model.columns[: problem.density.curve_columns]])
            firsts = np.unique(points, return_index=True, axis=1)[1]
            design, columns = (each.take(firsts, axis=1) for each in (model.arrays.design, model.columns))
            self._typical = (design, columns, np.empty((1 + problem.n_predictors, len(firsts))))
        self._residual = None
        if block := residual_rows.residual_block(likelihood):
            root, in_root = (
                row[model.arrays.groups[-1, 2] :].reshape(len(block.effects), -1)
                for row in work.registers[:2]
            )
            self._residual = (residual_rows.ResidualRows.of(likelihood, block), root, in_root)

        count, self._shared = problem.n_predictors, (prior.arrays, model.arrays, work)
        self._rows = np.empty((1 + count, model.columns.shape[1]))
        ones, every = np.ones((1, model.columns.shape[1])), np.arange(count)[None]
        # Checking the types of so many arrays at every call would add a fifth to a small model's time.
        self._forward, self._back = (*self._shared, count), (*self._shared, self._rows, ones, every)
        self._predictors = specialised(_predictors, np.zeros(self.size), *self._forward)
        self._gradient = specialised(_gradient, np.zeros(self.size), *self._back)

    def _move_links(self, position: Floats) -> None:
        if self._moving.groups:
            prior, model, work = self._shared
            affine(model.standard, position, work.q)
            locate(prior, work.q, work.y, work.jacobian)
            with np.errstate(all="ignore"):
                self._moving.move_to(work.y)

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        position = np.ascontiguousarray(position, float)
        self._move_links(position)
        eta = self._predictors(position, *self._forward)
        if self._residual:
            residual_rows.log_density(eta, self._rows, *self._residual)
        else:
            self._kernel(eta, self._columns, self._settings, self._rows)
        result = self._gradient(position, *self._back)
        return self._in_range(position, eta, result) if self._edges else result

    def _in_range(self, position: Floats, eta: Floats, result: tuple[float, Floats]) -> tuple[float, Floats]:
        """As in a fit: a typical group's mean must lie in the family's range, and any other is clipped."""
        assert self._edges
        design, columns, rows = self._typical
        typical = row_loops.fixed_predictors(len(eta), design, self._problem.owners, self._work.y)
        self._kernel(typical, columns, self._settings, rows)
        if result[0] > -np.inf and _is_finite(rows):  # a quick proof that every mean is in range
            return result
        with np.errstate(all="ignore"):
            if self._edges.margins(self._work.y).min() < -ROUNDING:
                return -np.inf, result[1]
            if result[0] > -np.inf:
                return result
            self._predictors(position, *self._forward)  # the first pass has used up the tape's registers
            corners.clip(self._problem, eta, self._columns, self._rows)
        return self._gradient(position, *self._back)

    def values(self, position: Floats) -> Floats:
        """`y`, the random effects in the user's units, and any residual block's rows less their means."""
        self._move_links(position)
        if not self._residual:
            _unpack(position, *self._shared)
            return np.concatenate([self._work.y, self._work.b])
        mean = self._predictors(np.ascontiguousarray(position), *self._forward)[0]
        return np.concatenate([self._work.y, self._work.b, self._residual[0].response - mean])
