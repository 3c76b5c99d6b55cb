"""Parameters, means and new responses at some rows. Coordinates may be complex, with leading axes."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.covariance.correlations import semidefinite_root
from tlsmixed.curves.links import LOG, Link
from tlsmixed.engine.corners import is_clipped
from tlsmixed.formula import Design, FixedDesign, FixedRows, NewRows, RandomRows
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import ONE_ROW
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric

#: The random part of each parameter's predictor, for each row.
Effects = Mapping[str, Numeric]

# Gauss-Hermite nodes in each dimension, by the number of parameters that have random effects.
_NODES, _FEWEST_NODES = {1: 101, 2: 41, 3: 15, 4: 7}, 5


def fitted_rows(design: Design) -> NewRows:
    """The rows of the data, in the form of rows to predict."""
    everywhere, response = np.ones(design.nobs, dtype=bool), design.response
    return NewRows(
        design.index,
        everywhere,
        design.covariates,
        response.trials,
        response.weights,
        {name: FixedRows(each.coded, each.offset, everywhere) for name, each in design.fixed.items()},
        tuple(RandomRows(block.matrix, block.codes) for block in design.random),
        smooths=design.smooths,
    )


def response_scale(likelihood: Likelihood) -> Link:
    """A link whose limits are those of the response."""
    if likelihood.family.is_unbounded:
        return likelihood.link
    lower, upper = likelihood.family.response_limits
    return Link("logit", lower, upper - lower) if upper < np.inf else LOG


def take(rows: NewRows, chosen: slice | Integers) -> NewRows:
    """Some of the complete rows."""

    def part(values: Numeric) -> Numeric:
        return None if values is None else values[chosen]

    fixed = {name: FixedRows(*map(part, each)) for name, each in rows.fixed.items()}
    count = next(iter(fixed.values())).size
    return NewRows(
        rows.index[:0],
        np.ones(count, dtype=bool),
        {name: part(values) for name, values in rows.covariates.items()},
        part(rows.trials),
        part(rows.weights),
        fixed,
        tuple(RandomRows(*map(part, each)) for each in rows.random),
        {term: each.take(chosen) for term, each in rows.points.items()},
        rows.smooths,
    )


def of_new_groups(rows: NewRows) -> NewRows:
    """The same rows, with an unseen level of every grouping factor."""
    random = (
        RandomRows(z, np.full(len(z), 0 if t in rows.smooths else -1)) for t, (z, _) in enumerate(rows.random)
    )
    return replace(rows, random=tuple(random), points={})


def of_typical_groups(rows: NewRows) -> NewRows:
    """The same rows, without the effects of any group."""
    random = (own if t in rows.smooths else own._replace(codes=None) for t, own in enumerate(rows.random))
    return replace(rows, random=tuple(random), points={})


def smooth_effects(likelihood: Likelihood, rows: NewRows, by_level: Sequence[Numeric]) -> Effects:
    """What the smooths alone add to the predictors. Without any, `by_level` is not read."""
    return effects_at(likelihood, of_typical_groups(rows), by_level) if rows.smooths else {}


def summed(first: Effects, second: Effects) -> Effects:
    """Both sets of additions to the predictors."""
    return {**first, **{name: value + first.get(name, 0.0) for name, value in second.items()}}


def distinct_rows(design: FixedDesign) -> FixedRows:
    """The fitted rows of one parameter's design, or just one if they are all equal."""
    return ONE_ROW if design.constant else FixedRows(design.coded, design.offset, ONE_ROW.estimable)


def estimable(rows: NewRows) -> Flags:
    """The rows that need no empty cell or aliased column."""
    return np.logical_and.reduce([each.estimable for each in rows.fixed.values()])


def effects_at(likelihood: Likelihood, rows: NewRows, by_level: Sequence[Numeric]) -> dict[str, Numeric]:
    """Spread each block's effects (..., levels, effects) over the rows. A row without a level has none."""
    effects: dict[str, Numeric] = {}
    for block, (matrix, codes), values in zip(likelihood.blocks, rows.random, by_level, strict=True):
        if codes is None:
            continue
        for e, name in enumerate(block.design.parameters):
            effects[name] = effects.get(name, 0.0) + values[..., codes, e] * (matrix[:, e] * (codes >= 0))
    return effects


@np.errstate(all="ignore")
def working_values(likelihood: Likelihood, x: Numeric, rows: NewRows, effects: Effects) -> dict[str, Numeric]:
    """Every parameter on its working scale."""
    predictors = likelihood.predictors.items()
    return {name: each.working(x, rows.fixed[name], effects.get(name, 0.0)) for name, each in predictors}


@np.errstate(all="ignore")
def distribution(
    likelihood: Likelihood, x: Numeric, rows: NewRows, effects: Effects
) -> tuple[Numeric, dict[str, Numeric]]:
    """The two arguments of a family's methods: its mean, and its other values by name."""
    values, curve = working_values(likelihood, x, rows, effects), likelihood.curve
    mean = likelihood.link.inverse(curve.mean(functions, values | curve.columns(rows.covariates)))
    if is_clipped(likelihood.problem):
        mean = complex_step.clip(mean, *likelihood.family.mean_limits)
    return mean, family_values(likelihood, rows, values)


def family_values(likelihood: Likelihood, rows: NewRows, values: Mapping[str, Numeric]) -> dict[str, Numeric]:
    """The family's own of these parameters, with each row's trials and precision."""
    own = {parameter.name: values[parameter.name] for parameter in likelihood.family.parameters}
    given = {**rows.covariates, **values}
    own |= {name: given[name] for name in likelihood.family.reads if name in given}
    precision = rows.weights if likelihood.family.precision_weights and rows.weights is not None else 1.0
    return own | {"trials": 1.0 if rows.trials is None else rows.trials, "precision": precision}


def expectation(likelihood: Likelihood, x: Numeric, rows: NewRows, effects: Effects) -> Numeric:
    """The expected response, as a proportion where it counts out of trials."""
    return likelihood.family.expectation(*distribution(likelihood, x, rows, effects))


def effect_covariance(likelihood: Likelihood, x: Numeric, rows: NewRows) -> tuple[list[str], Numeric]:
    """The parameters that vary between groups, and the covariance of that: (..., rows, names, names)."""
    names = list(dict.fromkeys(name for design in likelihood.design.grouped for name in design.parameters))
    covariance = np.zeros((*x.shape[:-1], np.count_nonzero(rows.complete), len(names), len(names)), x.dtype)
    for block, (matrix, _) in zip(likelihood.blocks, rows.random, strict=True):
        if block.design.term.is_smooth:
            continue
        known = block.design.known
        sigma = block.matrix(x) * (1.0 if known is None else known.mean_variance)
        owners = np.array([names.index(name) for name in block.design.parameters])
        for a, b in product(np.unique(owners).tolist(), repeat=2):
            part = sigma[..., owners == a, :][..., owners == b]
            covariance[..., a, b] += np.einsum(
                "...if,if->...i", matrix[:, owners == a] @ part, matrix[:, owners == b]
            )
    return names, covariance


@functools.cache
def _normal_grid(dimensions: int) -> list[tuple[Floats, float]]:
    points, weights = np.polynomial.hermite_e.hermegauss(_NODES.get(dimensions, _FEWEST_NODES))
    weights /= weights.sum()
    grid = (
        (points[list(at)], weights[list(at)].prod()) for at in product(range(len(points)), repeat=dimensions)
    )
    return [(point, weight) for point, weight in grid if weight > 1e-30]


def over_groups(names: Sequence[str], covariance: Numeric) -> Iterator[tuple[Effects, float]]:
    """Quadrature nodes and weights for normal random parts with this covariance, which may be singular."""
    root = semidefinite_root(covariance)
    for point, weight in _normal_grid(len(names)):
        yield dict(zip(names, np.moveaxis(root @ point, -1, 0), strict=True)), weight


class Simulator:
    """Draws new responses at some rows, by default the fitted ones, with every random tier drawn afresh."""

    def __init__(self, likelihood: Likelihood, x: Floats, rows: NewRows | None = None) -> None:
        self._likelihood, self._x, self._rows = likelihood, x, rows or fitted_rows(likelihood.design)
        self._sample = likelihood.family.sample if rows else likelihood.family.sample_fitted
        self._roots = []
        for block in likelihood.blocks:
            between = block.structure.between_at(x[block.span])
            self._roots.append((between and between.root(), semidefinite_root(block.matrix(x)).T))
        self._typical = distribution(likelihood, x, self._rows, {})

    def effects(self, rng: np.random.Generator) -> list[Floats]:
        """Each block's effects, as an array of levels by effects."""
        drawn = []
        for block, (between, within) in zip(self._likelihood.blocks, self._roots, strict=True):
            values = rng.standard_normal((block.design.n_levels, len(within))) @ within
            drawn.append(values if between is None else between @ values)
        return drawn

    def response(self, rng: np.random.Generator, by_level: Sequence[Floats] | None = None) -> Floats:
        """A response for each row, given each block's effects or else new ones."""
        likelihood, rows = self._likelihood, self._rows
        if not likelihood.blocks:
            return self._sample(rng, *self._typical)
        effects = effects_at(likelihood, rows, self.effects(rng) if by_level is None else by_level)
        return self._sample(rng, *distribution(likelihood, self._x, rows, effects))
