"""Integrate the random effects out, around their modes. Laplace's approximation is the rule with one node."""

import functools
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine import sweeps
from tlsmixed.engine.modes import Search
from tlsmixed.engine.problem import Problem
from tlsmixed.engine.structure import Structure

MAX_NODES = 101
MAX_GRID = 20_000
MAX_DIMENSIONS = 3
#: By the number of effects in a group, the nodes that stand in for a Laplace fit that failed.
_RESCUES = {1: (15, 41), 2: (11, 21), 3: (7,)}


def _has_one_plain_factor(problem: Problem) -> bool:
    return len(problem.levels) == 1 and not problem.has_known_covariance


def check_nodes(problem: Problem, nagq: int) -> None:
    """Refuse a rule that does not suit the problem, or whose grid is too large."""
    if not isinstance(nagq, int | np.integer) or not 1 <= nagq <= MAX_NODES:
        raise ValueError(f"nagq must be a whole number from 1 to {MAX_NODES}, not {nagq!r}.")
    size = sum(term.width for term in problem.terms)
    if nagq == 1:
        return
    if not size:
        raise ValueError("nagq applies to random effects, and this model has none. Leave it at 1.")
    if not _has_one_plain_factor(problem):
        raise ValueError("Quadrature needs one grouping factor, with independent levels. Use nagq=1.")
    if size > MAX_DIMENSIONS:
        raise ValueError(f"Quadrature takes up to {MAX_DIMENSIONS} effects a group, not {size}. Use nagq=1.")
    if nagq**size > MAX_GRID:
        most = int(MAX_GRID ** (1 / size))
        raise ValueError(f"With {size} effects a group, nagq can be at most {most}, not {nagq}.")


def rescuing_nodes(problem: Problem) -> tuple[int, ...]:
    """The rules to try in turn, should Laplace's approximation have no maximum."""
    return (
        _RESCUES.get(sum(term.width for term in problem.terms), ()) if _has_one_plain_factor(problem) else ()
    )


class Average(NamedTuple):
    """A rule's result, and the averages over its nodes that the exact gradient needs.

    Attributes
    ----------
    value
        The log of the integral, less ``-log det H / 2``.
    slopes, in_values, gradient
        The joint log density's slopes in each row's predictors, in the entries of Lambda and in u.
    inverse
        M such that the slope in H, through the determinant and the nodes' spread, is ``-M / 2``.
    """

    value: float
    slopes: Floats
    in_values: Floats
    gradient: Floats
    inverse: Floats


def one_node(structure: Structure, search: Search, count: int) -> Average:
    # The caller adds gradient . step for the search's last step, of which the height gains only half.
    value = search.heights.sum() - 0.5 * search.gradient[0] @ search.step[0]
    in_values = sweeps.strip_products(structure.strips, search.score, search.u)
    return Average(value, search.rows[1 : 1 + count], in_values, search.gradient, search.factor.inverse())


@functools.cache
def _grid(nodes: int, dimensions: int) -> list[tuple[Floats, float]]:
    """Gauss-Hermite points, and the logs of their weights over the standard normal's kernel."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    logs = np.log(weights / weights.sum()) + points**2 / 2
    return [(points[list(at)], logs[list(at)].sum()) for at in product(range(nodes), repeat=dimensions)]


def many_nodes(
    structure: Structure,
    search: Search,
    values: Floats,
    at: Callable[[Floats], tuple[Floats, Floats, Floats, Floats]],
    nodes: int,
) -> Average:
    """Adaptive Gauss-Hermite quadrature on one factor, at ``u = mode + B x`` with ``B B' = H^-1``."""
    levels, codes = structure.levels[0], structure.cells[0]
    size = structure.n_latent // levels
    places = np.empty((levels, size, size), np.intp)
    for (first, second), start in structure.h_strips.starts.items():
        a, b = first // levels, second // levels
        places[:, a, b] = places[:, b, a] = start + np.arange(levels)
    spread = np.linalg.inv(np.linalg.cholesky(structure.hessian(values, search.curvature)[places])).mT
    effect_of, latent_of = (structure.strips[:, :2] // levels).T

    total, slopes, in_values, gradient, moments = (np.zeros(()) for _ in range(5))
    for x, log_weight in _grid(nodes, size):
        u = search.u.reshape(size, levels) + (spread @ x).T
        rows, heights, score, pull = at(u.reshape(1, -1))
        weight = np.exp(heights - search.heights + log_weight)
        if not weight.min() > 0:  # far nodes may overflow; they carry no weight
            weight = np.where(weight > 0, weight, 0.0)
            rows, score, pull = (np.nan_to_num(each, posinf=0, neginf=0) for each in (rows, score, pull))
        pull = weight * pull.reshape(size, levels)
        total = total + weight
        slopes = slopes + weight[codes] * rows[1:]
        in_values = in_values + weight * score.reshape(-1, levels)[effect_of] * u[latent_of]
        gradient = gradient + pull
        moments = moments + x[:, None, None] * pull

    tilt = np.tril((moments / total).transpose(2, 0, 1) @ spread)
    inverse = np.empty(len(structure.precision))
    inverse[places] = spread @ (np.eye(size) + tilt + np.tril(tilt, -1).mT) @ spread.mT
    value = (search.heights + np.log(total)).sum()
    return Average(
        value,
        slopes / total[codes],
        (in_values / total).sum(axis=1),
        (gradient / total).reshape(1, -1),
        inverse,
    )
