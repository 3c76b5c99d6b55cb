"""The joint log density of the parameters and the random effects, in the sampler's coordinates.

A position holds the standardised q of `priors.chart`, and then the e of `levels`. One evaluation is three
compiled calls: from the position to the predictors, the engine's row kernel, and back to the gradient.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.priors.unbounded import Arrays, Chart, add_affine_slopes, affine, locate, log_prior
from tlsmixed.bayes.sampler import effect_loops
from tlsmixed.bayes.sampler.geometry import Geometry, Tier
from tlsmixed.engine.kernels.loading import kernel_for
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.shards import Shard
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Cellwise
from tlsmixed.numerics.jit import compiled, specialised


class Layout(NamedTuple):
    """A model and its geometry, as compiled code reads them.

    Attributes
    ----------
    columns
        The rows' data. Like the designs, they are merged where the engine merges them.
    standard, pulls
        The affine maps from a position to q, and to each level's r from what is `given`: the
        coefficients and the first effects.
    effects, cells, z
        The random design, as `engine.sweeps` reads it.
    tiers
        Each tier's numbers of effects and levels, and its starts in b, `places`, `curvatures` and `bases`.
    """

    columns: Floats
    standard: Floats
    design: Floats
    owners: Integers
    effects: Integers
    cells: Integers
    z: Floats
    tiers: Integers
    places: Integers
    curvatures: Floats
    bases: Floats
    pulls: Floats


class State(NamedTuple):
    """What the way to the predictors leaves for the way back."""

    q: Floats
    stretch: Floats
    y: Floats
    given: Floats
    b: Floats
    u: Floats
    pull: Floats
    inverses: Floats


@compiled
def _tier(layout: Layout, state: State, e: Floats, t: int) -> tuple:
    """The arguments that the two functions of `levels` share."""
    size, count, first, place, curvature, _ = layout.tiers[t]
    strips, matrices = slice(first, first + size * count), slice(curvature, curvature + size * size * count)
    return (
        layout.places[place : place + size * size].reshape(size, size),
        state.y,
        layout.curvatures[matrices].reshape(size, size, count),
        state.pull[strips].reshape(size, count),
        e[strips].reshape(size, count),
        state.inverses[matrices].reshape(size, size, count),
        state.u[strips].reshape(size, count),
    )


@compiled
def _put(layout: Layout, t: int, strips: Floats, out: Floats) -> None:
    first, values = layout.tiers[t, 2], strips.ravel()
    for j in range(len(values)):
        out[first + j] = values[j]


@compiled
def _between_levels(layout: Layout, t: int, strips: Floats, transpose: bool) -> Floats:
    """Each strip times the root of a known covariance, if the tier has one."""
    count, start = layout.tiers[t, 1], layout.tiers[t, 5]
    if start < 0:
        return strips
    basis, out = layout.bases[start : start + count * count].reshape(count, count), np.zeros(strips.shape)
    for k in range(len(strips)):
        for i in range(count):
            for j in range(count):
                into, of = (j, i) if transpose else (i, j)
                out[k, into] += basis[i, j] * strips[k, of]
    return out


@compiled
def _unpack(position: Floats, chart: Arrays, layout: Layout, state: State) -> None:
    affine(layout.standard, position, state.q)
    locate(chart, state.q, state.y, state.stretch)
    fixed, given = len(layout.owners), state.given
    for j in range(len(given)):
        given[j] = state.y[j] if j < fixed else 0.0
    for t in range(len(layout.tiers)):
        size, count, first = layout.tiers[t, :3]
        last = first + size * count
        affine(layout.pulls[first:last], given, state.pull[first:last])
        effects = effect_loops.effects_of(*_tier(layout, state, position[len(state.q) :], t))
        _put(layout, t, _between_levels(layout, t, effects, False), state.b)
        for j in range(first, min(last, len(given) - fixed)):
            given[fixed + j] = state.b[j]


@compiled
def _predictors(position: Floats, chart: Arrays, layout: Layout, state: State, count: int) -> Floats:
    _unpack(position, chart, layout, state)
    eta = row_loops.fixed_predictors(count, layout.design, layout.owners, state.y)
    row_loops.add_effects(eta, layout.effects, layout.cells, layout.z, state.b)
    return eta


@compiled
def _gradient(
    position: Floats, chart: Arrays, layout: Layout, state: State, rows: Floats, ones: Floats, every: Integers
) -> tuple[float, Floats]:
    free, fixed, total = len(state.q), len(layout.owners), rows[0].sum()
    in_y, gradient, in_given = np.zeros(len(state.y)), np.zeros(len(position)), np.zeros(len(state.given))
    scores = np.zeros((1, len(state.b)))
    row_loops.fixed_gradient(layout.design, layout.owners, rows[1:], in_y)
    row_loops.sum_by_level(scores, layout.effects, layout.cells, layout.z, ones, every, rows[1:])
    for t in range(len(layout.tiers) - 1, -1, -1):
        size, count, first = layout.tiers[t, :3]
        last = first + size * count
        for j in range(first, min(last, len(in_given) - fixed)):
            scores[0, j] += in_given[fixed + j]
        score = _between_levels(layout, t, scores[0, first:last].reshape(size, count), True)
        value, in_e, in_r = effect_loops.slopes_of(score, in_y, *_tier(layout, state, position[free:], t))
        total += value
        _put(layout, t, in_e, gradient[free:])
        add_affine_slopes(layout.pulls[first:last], in_r.ravel(), in_given)
    for j in range(fixed):
        in_y[j] += in_given[j]
    value, in_q = log_prior(chart, state.q, state.y, state.stretch, in_y)
    add_affine_slopes(layout.standard, in_q, gradient)
    total += value
    return (total if np.isfinite(total + gradient.sum()) else -np.inf), gradient


class Joint:
    """The log posterior, less a constant. It keeps working arrays, so each chain needs its own."""

    def __init__(self, likelihood: Likelihood, chart: Chart, layout: Layout) -> None:
        problem, effects = likelihood.problem, len(layout.pulls)
        self.size, self._kernel = chart.size + effects, kernel_for(problem.density, 1)
        of_parameters = (chart.size, chart.size, len(problem.lower), layout.pulls.shape[1] - 1)
        self._state = State(
            *map(np.zeros, (*of_parameters, effects, effects, effects, len(layout.curvatures)))
        )
        self._shared = (chart.arrays, layout, self._state)
        count, self._columns = problem.n_predictors, layout.columns
        # Cells are on the link scale here, so they do not bypass their links as in a fit.
        direct = (each.direct and not isinstance(each, Cellwise) for each in likelihood.predictors.values())
        self._settings = problem.density.settings(tuple(direct))
        self._rows = np.empty((1 + count, layout.columns.shape[1]))
        ones, every = np.ones((1, layout.columns.shape[1])), np.arange(count)[None]
        # Checking the types of so many arrays at every call would add a fifth to a small model's time.
        self._forward, self._back = (*self._shared, count), (*self._shared, self._rows, ones, every)
        self._predictors = specialised(_predictors, np.zeros(self.size), *self._forward)
        self._gradient = specialised(_gradient, np.zeros(self.size), *self._back)

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        position = np.ascontiguousarray(position, float)
        self._kernel(self._predictors(position, *self._forward), self._columns, self._settings, self._rows)
        return self._gradient(position, *self._back)

    def values(self, position: Floats) -> Floats:
        """`y`, and then the random effects in the user's units."""
        _unpack(position, *self._shared)
        return np.concatenate([self._state.y, self._state.b])


def lay_out(likelihood: Likelihood, geometry: Geometry) -> Layout:
    problem, tiers = likelihood.problem, geometry.tiers
    every = [np.arange(count) for count in problem.levels]
    rows = Shard(problem, slice(None), every, list(problem.codes), [], likelihood.data.columns)
    design, terms = rows.design.copy(), rows.structure.terms
    for predictor in likelihood.predictors.values():
        if isinstance(predictor, Cellwise):
            design[predictor.span] /= predictor.parameter.step
    owners, starts, table, effects, z = list(likelihood.predictors), np.zeros(4, np.intp), [], [], []
    for t, tier in enumerate(tiers):
        size, _, count = tier.curvature.shape
        table.append([size, count, *starts[:3], -1 if tier.basis is None else starts[3]])
        predictors = []
        for term in tier.terms:
            block = likelihood.blocks[term]
            predictors += [owners.index(name) for name in block.design.parameters]
            z += list(np.linalg.solve(block.transform.T, terms[term].z))  # in the user's units
        effects += [[predictor, t, starts[0] + e * count] for e, predictor in enumerate(predictors)]
        starts += [size * count, size * size, size * size * count, 0 if tier.basis is None else count**2]
    codes = [rows.structure.cells[terms[tier.terms[0]].grouping] for tier in tiers]
    return Layout(
        rows.take(likelihood.data.columns),
        np.ascontiguousarray(np.column_stack([geometry.root, geometry.centre])),
        design,
        problem.owners,
        np.array(effects, np.intp).reshape(-1, 3),
        np.array(codes, np.intp).reshape(-1, design.shape[1]),
        np.array(z, float).reshape(-1, design.shape[1]),
        np.array(table, np.intp).reshape(-1, 6),
        _flat([tier.places for tier in tiers]).astype(np.intp),
        _flat([tier.curvature for tier in tiers]),
        _flat([tier.basis for tier in tiers if tier.basis is not None]),
        _pulls(tiers, problem.n_fixed),
    )


def _pulls(tiers: Sequence[Tier], fixed: int) -> Floats:
    """Every tier's map, with zeros before the constant for the effects that it is not given."""
    width = max((tier.pull.shape[-1] for tier in tiers), default=fixed + 1)
    padded = [np.insert(t.pull, [-1] * (width - t.pull.shape[-1]), 0.0, axis=-1) for t in tiers]
    return _flat(padded).reshape(-1, width)


def _flat(arrays: Sequence[Floats | Integers]) -> Floats:
    return np.concatenate([np.empty(0), *(each.ravel() for each in arrays)])


def by_block(likelihood: Likelihood, tiers: Sequence[Tier], b: Floats) -> list[Floats]:
    """Each block's effects as an array (..., levels, effects), from the sampler's vectors."""
    found, first = {}, 0
    for term in (term for tier in tiers for term in tier.terms):
        shape = (len(likelihood.blocks[term].effects), likelihood.blocks[term].design.n_levels)
        found[term] = (
            b[..., first : first + shape[0] * shape[1]].reshape(*b.shape[:-1], *shape).swapaxes(-1, -2)
        )
        first += shape[0] * shape[1]
    return [found[term] for term in sorted(found)]
