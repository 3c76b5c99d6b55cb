"""The joint log density of the parameters and the random effects, in the sampler's coordinates.

A position holds the standardised q of `priors.chart`, and then the e of `levels`. One evaluation is three
compiled calls: from the position to the predictors, the engine's row kernel, and back to the gradient.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine import sweeps
from tlsmixed.engine.jit import compiled
from tlsmixed.engine.kernels import kernel_for
from tlsmixed.engine.shards import Shard
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Cellwise
from tlsmixed.posterior import levels
from tlsmixed.posterior.geometry import Geometry, Tier
from tlsmixed.priors.chart import Arrays, Chart, add_affine_slopes, affine, locate, log_prior


class Layout(NamedTuple):
    """A model and its geometry, as compiled code reads them.

    Attributes
    ----------
    columns
        The rows' data. Like the designs, they are merged where the engine merges them.
    standard, pulls
        The affine maps from a position to q, and from the coefficients to each level's r.
    effects, cells, z
        The random design, as `engine.sweeps` reads it.
    tiers
        For each tier: its numbers of effects and levels, and its starts in b, `places`, `curvatures` and `bases`.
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
    affine(layout.pulls, state.y, state.pull)
    for t in range(len(layout.tiers)):
        effects = levels.effects_of(*_tier(layout, state, position[len(state.q) :], t))
        _put(layout, t, _between_levels(layout, t, effects, False), state.b)


@compiled
def _predictors(position: Floats, chart: Arrays, layout: Layout, state: State, count: int) -> Floats:
    _unpack(position, chart, layout, state)
    eta = sweeps.fixed_predictors(count, layout.design, layout.owners, state.y)
    sweeps.add_effects(eta, layout.effects, layout.cells, layout.z, state.b)
    return eta


@compiled
def _gradient(
    position: Floats, chart: Arrays, layout: Layout, state: State, rows: Floats, ones: Floats, every: Integers
) -> tuple[float, Floats]:
    free, total = len(state.q), rows[0].sum()
    in_y, gradient, in_pull = np.zeros(len(state.y)), np.zeros(len(position)), np.empty(len(state.b))
    scores = np.zeros((1, len(state.b)))
    sweeps.fixed_gradient(layout.design, layout.owners, rows[1:], in_y)
    sweeps.sum_by_level(scores, layout.effects, layout.cells, layout.z, ones, every, rows[1:])
    for t in range(len(layout.tiers)):
        size, count, first = layout.tiers[t, :3]
        score = _between_levels(layout, t, scores[0, first : first + size * count].reshape(size, count), True)
        value, in_e, in_r = levels.slopes_of(*_tier(layout, state, position[free:], t), score, in_y)
        total += value
        _put(layout, t, in_e, gradient[free:])
        _put(layout, t, in_r, in_pull)
    add_affine_slopes(layout.pulls, in_pull, in_y)
    value, in_q = log_prior(chart, state.q, state.y, state.stretch, in_y)
    add_affine_slopes(layout.standard, in_q, gradient)
    total += value
    return (total if np.isfinite(total + gradient.sum()) else -np.inf), gradient


class Joint:
    """The log posterior, less a constant. It keeps working arrays, so each chain needs its own."""

    def __init__(self, likelihood: Likelihood, chart: Chart, layout: Layout) -> None:
        problem, effects = likelihood.problem, len(layout.pulls)
        self.size, self._kernel = chart.size + effects, kernel_for(problem.density, 1)
        sizes = (
            chart.size,
            chart.size,
            len(problem.lower),
            effects,
            effects,
            effects,
            len(layout.curvatures),
        )
        self._state = State(*map(np.zeros, sizes))
        self._shared = (chart.arrays, layout, self._state)
        self._count, self._columns = problem.n_predictors, layout.columns
        # Cells are on the link scale here, so they do not bypass their links as in a fit.
        direct = (each.direct and not isinstance(each, Cellwise) for each in likelihood.predictors.values())
        self._settings = problem.density.settings(tuple(direct))
        self._rows = np.empty((1 + self._count, layout.columns.shape[1]))
        self._ones, self._every = np.ones((1, layout.columns.shape[1])), np.arange(self._count)[None]

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        eta = _predictors(position, *self._shared, self._count)
        self._kernel(eta, self._columns, self._settings, self._rows)
        return _gradient(position, *self._shared, self._rows, self._ones, self._every)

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
        _flat([tier.pull for tier in tiers]).reshape(-1, problem.n_fixed + 1),
    )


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
