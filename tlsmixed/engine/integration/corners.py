"""Likelihoods with a corner or a cusp that a random effect moves.

The integral over such an effect is smooth, and its gradient is still the expected score. But a corner holds
curvature that no node sees. So second derivatives do not measure a rule's error there, and the information
takes their expectations by parts.
"""

from types import SimpleNamespace

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves import numeric
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.numeric import Term
from tlsmixed.engine.problem import Problem

#: How far inside an edge of its range a mean is put, to see whether the response is then certain.
_INSIDE = 1e-13


def is_clipped(problem: Problem) -> bool:
    """Whether random effects can carry a linear model's mean out of its family's range."""
    density = problem.density
    return bool(problem.edges) and isinstance(density.curve, Linear) and 0 in density.random


@np.errstate(all="ignore")
def has_corners(problem: Problem) -> bool:
    """Whether the mean is clipped, or a random parameter is in an absolute value or decides a case."""
    density, deciding = problem.density, list[Term]()

    def absolute(x: Term) -> Term:
        deciding.append(x)
        return x

    def cases(*branches: tuple[Term, Term], otherwise: Term) -> Term:
        deciding.extend(condition for condition, _ in branches)
        return otherwise

    # Only the random parameters are arrays, and so only what depends on them is.
    values: dict[str, Term] = dict.fromkeys(density.columns, np.float64(0.5))
    for k, parameter in enumerate(density.parameters):
        values[parameter.name] = np.full((1,) if k in density.random else (), 0.5)
    density.curve.mean(SimpleNamespace(**vars(numeric) | {"absolute": absolute, "cases": cases}), values)
    return is_clipped(problem) or any(map(np.ndim, deciding))


def clip(problem: Problem, eta: Floats) -> Integers:
    """Move the means that have left their range to just inside its edge. Returns where they are."""
    assert problem.edges
    is_beyond = np.zeros(eta.shape[1], dtype=bool)
    for limit, sign in zip(problem.edges.limits, problem.edges.signs, strict=True):
        crossed = sign * (eta[0] - limit) < _INSIDE
        eta[0, crossed], is_beyond = limit + sign * _INSIDE, is_beyond | crossed
    return np.flatnonzero(is_beyond)
