"""The joint log density of the parameters and the random effects, in the sampler's coordinates.

A position holds the standardised q of `unconstrained`, and then the e of `effect_loops`. One evaluation is
three compiled calls: from the position to the predictors, the rows' log densities, and back to the gradient.
"""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.sampler import effect_loops, residual_rows, tape
from tlsmixed.bayes.sampler.correlated_terms import CorrelatedResiduals, MovingLinks
from tlsmixed.bayes.sampler.effect_loops import SPARE, Group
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
from tlsmixed.numerics.jit import compiled, compiled_sums, inlined, specialised
from tlsmixed.numerics.views import view_of


class _Workspace(NamedTuple):
    """What the way to the predictors leaves for the way back, and room to work in.

    The rows of `small` are named below. The fields are few, since numba spends time on each at every call.
    """

    small: Floats
    coefficients: Floats
    effects: Floats
    u: Floats
    inverses: Floats
    registers: Floats
    spare: Floats

    @classmethod
    def of(cls, model: SampledModel, prior: UnconstrainedPrior, predictors: int) -> "_Workspace":
        arrays = model.arrays
        effects, latents, _, _, inverses = arrays.groups[-1, :5]
        longest = max(len(prior.arrays.basis), len(prior.surplus), arrays.potentials.shape[1])
        spare = max(
            (max(size, width) + SPARE) * max(size, width) * count
            for size, width, count in arrays.groups[:, 6:]
        )
        shapes = ((8, longest), (predictors, len(arrays.owners)), (3, effects), latents, inverses)
        return cls._make([*map(np.zeros, shapes), model.roots.registers.copy(), np.zeros(spare)])


# The rows of `small`, where _GIVEN is what the potentials read and _IN_ marks a gradient, and of `effects`.
_Q, _JACOBIAN, _Y, _GIVEN, _IN_Q, _IN_Y, _IN_GIVEN, _SPARE = range(8)
_B, _POTENTIAL, _SCORE = range(3)


@inlined
def _group(
    groups: Integers, curvatures: Floats, work: _Workspace, position: Floats, free: int, g: int
) -> tuple[Floats, Group]:
    """One group's `spare`, and its parts of the arrays."""
    size, width, count = groups[g, 6], groups[g, 7], groups[g, 8]
    side = max(size, width)
    return view_of(work.spare, 0, (side + SPARE, side, count)), (
        view_of(work.registers, groups[g, 2], (size, width)),
        view_of(curvatures, groups[g, 3], (size, size, count)),
        view_of(work.effects[_POTENTIAL], groups[g, 0], (size, count)),
        view_of(position, free + groups[g, 1], (width, count)),
        view_of(work.inverses, groups[g, 4], (width, width, count)),
        view_of(work.u, groups[g, 1], (width, count)),
    )


@compiled
def _between_levels(
    groups: Integers, bases: Floats, g: int, values: Floats, transpose: bool, spare: Floats
) -> None:
    """Multiply each effect's values by the root of a known covariance, if the group has one."""
    count = groups[g, 8]
    basis = view_of(bases, groups[g, 5], (count, count))
    for k in range(len(values) if groups[g, 5] < groups[g + 1, 5] else 0):
        for j in range(count):
            spare[j], values[k, j] = values[k, j], 0.0
        for i in range(count):
            for j in range(count):
                into, of = (j, i) if transpose else (i, j)
                values[k, into] += basis[i, j] * spare[of]


@compiled
def _predictors(
    position: Floats,
    eta: Floats,
    prior: PriorArrays,
    model: ModelArrays,
    work: _Workspace,
    links: Inheritance | None,
    bases: Floats | None,
) -> None:
    """numba leaves out the code for any argument that is None."""
    standard, design, owners, effects, cells, z, groups, curvatures, potentials, steps = model
    small, b, free, fixed = work.small, work.effects[_B], len(standard), len(owners)
    q, y, given = view_of(small[_Q], 0, (free,)), view_of(small[_Y], 0, (len(prior.basis),)), small[_GIVEN]
    affine(standard, position, q)
    locate(prior, q, y, small[_JACOBIAN], small[_SPARE])
    tape.evaluate(steps, work.registers, y)
    for j in range(len(given)):
        given[j] = y[j] if j < fixed else 0.0
    for g in range(len(groups) - 1):
        first, last = groups[g, 0], groups[g + 1, 0]
        affine(potentials[first:last], given, view_of(work.effects[_POTENTIAL], first, (last - first,)))
        spare, group = _group(groups, curvatures, work, position, free, g)
        own = view_of(b, first, group[2].shape)
        effect_loops.effects_of(own, spare, group)
        if links is not None and links.starts[g, 0] < links.starts[g + 1, 0]:
            inherit(own, links, g, group)
        if bases is not None:
            _between_levels(groups, bases, g, own, False, work.spare)
        for j in range(first, min(last, potentials.shape[1] - 1 - fixed)):
            given[fixed + j] = b[j]
    for j in range(fixed):
        work.coefficients[owners[j], j] = y[j]
    effect_loops.times(work.coefficients, design, False, eta)
    row_loops.add_effects(eta, effects, cells, z, b)


@compiled_sums
def _total(values: Floats) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j]
    return total


@compiled
def _clear(values: Floats) -> None:
    for j in range(len(values)):
        values[j] = 0.0


@compiled
def _gradient(
    position: Floats,
    gradient: Floats,
    rows: Floats,
    ones: Floats,
    every: Integers,
    prior: PriorArrays,
    model: ModelArrays,
    work: _Workspace,
    links: Inheritance | None,
    bases: Floats | None,
) -> float:
    """The log density, from the kernel's `rows`. Its gradient is added to `gradient`."""
    standard, design, owners, effects, cells, z, groups, curvatures, potentials, steps = model
    small, scores, free, fixed = work.small, work.effects[_SCORE], len(standard), len(owners)
    in_y, in_given = view_of(small[_IN_Y], 0, (len(prior.basis),)), small[_IN_GIVEN]
    for values in (in_y, in_given, scores):
        _clear(values)
    total, in_eta = _total(rows[0]), rows[1:]
    row_loops.fixed_gradient(design, owners, in_eta, in_y)
    row_loops.sum_by_level(view_of(scores, 0, (1, len(scores))), effects, cells, z, ones, every, in_eta)
    for g in range(len(groups) - 2, -1, -1):
        first, last = groups[g, 0], groups[g + 1, 0]
        for j in range(first, min(last, potentials.shape[1] - 1 - fixed)):
            scores[j] += in_given[fixed + j]
        spare, group = _group(groups, curvatures, work, position, free, g)
        score = view_of(scores, first, group[2].shape)
        if bases is not None:
            _between_levels(groups, bases, g, score, True, work.spare)
        if links is not None and links.starts[g, 0] < links.starts[g + 1, 0]:
            pass_up(score, view_of(work.effects[_B], first, score.shape), links, g, group)
            add_own_gradient(links, g, in_y)
        in_root = view_of(work.registers[1], groups[g, 2], group[0].shape)
        in_e = view_of(gradient, free + groups[g, 1], group[3].shape)
        total += effect_loops.gradients_of(score, in_root, in_e, spare, group)
        add_affine_gradient(potentials[first:last], view_of(scores, first, (last - first,)), in_given)
    tape.add_gradient(steps, work.registers, in_y)
    for j in range(fixed):
        in_y[j] += in_given[j]
    q, in_q = view_of(small[_Q], 0, (free,)), small[_IN_Q]
    total += log_prior(prior, q, small[_Y], small[_JACOBIAN], in_y, in_q, small[_SPARE])
    add_affine_gradient(standard, in_q, gradient)
    return total if math.isfinite(total + _total(gradient)) else -math.inf


class LogPosterior:
    """The log posterior, less a constant. It keeps working arrays, so each chain needs its own."""

    def __init__(self, likelihood: Likelihood, prior: UnconstrainedPrior, model: SampledModel) -> None:
        self._problem = problem = likelihood.problem
        work, links = _Workspace.of(model, prior, problem.n_predictors), Inheritance.of(model.recursions)
        self._y, self._b = work.small[_Y, : len(prior.arrays.basis)], work.effects[_B]
        self._prior, self._standard = prior, model.arrays.standard
        self.size, self._columns = prior.size + len(work.u), model.columns
        is_correlated = likelihood.design.correlation
        self._kernel = CorrelatedResiduals(likelihood) if is_correlated else kernel_for(problem.density, 1)
        self._moving = MovingLinks([likelihood.blocks[term] for term in model.first_terms], links)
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

        count, length = problem.n_predictors, model.columns.shape[1]
        self._eta, self._rows = np.empty((count, length)), np.empty((1 + count, length))
        optional = (links if any(model.recursions) else None, model.bases if len(model.bases) else None)
        shared = (prior.arrays, model.arrays, work, *optional)
        self._forward = (self._eta, *shared)
        self._back = (self._rows, np.ones((1, length)), np.arange(count)[None], *shared)
        # Checking the types of so many arrays at every call would add a fifth to a small model's time.
        self._predictors = specialised(_predictors, np.zeros(self.size), *self._forward)
        self._gradient = specialised(_gradient, np.zeros(self.size), np.zeros(self.size), *self._back)

    def _move_to(self, position: Floats) -> None:
        if self._moving.groups:
            q = np.empty(self._prior.size)
            affine(self._standard, position, q)
            with np.errstate(all="ignore"):
                self._moving.move_to(self._prior.at(q)[0])
        self._predictors(position, *self._forward)

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        position, gradient = np.ascontiguousarray(position, float), np.zeros(self.size)
        self._move_to(position)
        if self._residual:
            residual_rows.log_density(self._eta, self._rows, *self._residual)
        else:
            self._kernel(self._eta, self._columns, self._settings, self._rows)
        result = self._gradient(position, gradient, *self._back), gradient
        return self._in_range(position, result) if self._edges else result

    def _in_range(self, position: Floats, result: tuple[float, Floats]) -> tuple[float, Floats]:
        """As in a fit: a typical group's mean must lie in the family's range, and any other is clipped."""
        assert self._edges
        design, columns, rows = self._typical
        typical = row_loops.fixed_predictors(len(self._eta), design, self._problem.owners, self._y)
        self._kernel(typical, columns, self._settings, rows)
        if result[0] > -np.inf and np.isfinite(rows[0]).all():  # a quick proof that every mean is in range
            return result
        with np.errstate(all="ignore"):
            if self._edges.margins(self._y).min() < -ROUNDING:
                return -np.inf, result[1]
            if result[0] > -np.inf:
                return result
            self._predictors(position, *self._forward)  # the first pass has used up the tape's registers
            corners.clip(self._problem, self._eta, self._columns, self._rows)
        gradient = np.zeros(self.size)
        return self._gradient(position, gradient, *self._back), gradient

    def values(self, position: Floats) -> Floats:
        """`y`, the random effects in the user's units, and any residual block's rows less their means."""
        self._move_to(np.ascontiguousarray(position, float))
        residuals = [self._residual[0].response - self._eta[0]] if self._residual else []
        return np.concatenate([self._y, self._b, *residuals])
