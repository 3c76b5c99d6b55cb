"""Likelihoods with a corner or a cusp that a random effect moves.

The integral over such an effect is smooth, and its gradient is still the expected score. But a corner holds
curvature that no node sees. So second derivatives do not measure a rule's error there, and the information
takes their expectations by parts.
"""

from itertools import combinations_with_replacement
from types import SimpleNamespace

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.linear import Linear
from tlsmixed.engine.problem import Problem
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric

#: The least change in a predictor over one SD of its effect. Below it, integration by parts loses its digits.
LEAST_LOAD = 1e-3
_LEAST_CORNER = 1e-4  # of expected curvature, below which it is the rule's error


def is_clipped(problem: Problem) -> bool:
    """Whether random effects can carry the mean out of its family's range."""
    density = problem.density
    return bool(problem.edges) and any(k < len(density.curve.parameters) for k in density.random)


@np.errstate(all="ignore")
def has_corners(problem: Problem) -> bool:
    """Whether the mean is clipped, or a random parameter is in an absolute value or decides a case."""
    density, deciding = problem.density, list[Numeric]()

    def absolute(x: Numeric) -> Numeric:
        deciding.append(x)
        return x

    def cases(*branches: tuple[Numeric, Numeric], otherwise: Numeric) -> Numeric:
        deciding.extend(condition for condition, _ in branches)
        return otherwise

    supplied = density.curve.supplied.names if density.curve.supplied else ()
    # Only the random parameters are arrays, and so only what depends on them is.
    values: dict[str, Numeric] = dict.fromkeys((*density.columns, *supplied), np.float64(0.5))
    for k, parameter in enumerate(density.parameters):
        values[parameter.name] = np.full((1,) if k in density.random else (), 0.5)
    density.curve.mean(SimpleNamespace(**vars(functions) | {"absolute": absolute, "cases": cases}), values)
    # Most own curves never leave their range, so none is denied a rule in several dimensions on that account.
    may_leave = isinstance(density.curve, Linear) or sum(term.width for term in problem.terms) == 1
    return (may_leave and is_clipped(problem)) or any(map(np.ndim, deciding))


def clip(problem: Problem, eta: Floats, data: Floats, out: Floats) -> None:
    """Where a mean has left its range, give the kernel's output `out` for a mean on the edge.

    There a count of none, or of all, is certain. Any other stays impossible.
    """
    density, edges, lost = problem.density, problem.edges, np.flatnonzero(~np.isfinite(out[0]))
    assert edges
    values = dict(zip(density.columns, data[:, lost], strict=False))
    values |= edges.parameters(eta[:, lost])
    curve = density.curve.mean(functions, values)
    for limit, sign in zip(edges.limits, edges.signs, strict=True):
        count = values["failures"] if sign < 0 else values.get("successes", values.get("y"))
        out[:, lost[(sign * (curve - limit) <= 0) & (count == 0)]] = 0


def add_curvature(rows: Floats, corner: Floats, k: int, places: Integers) -> None:
    """Add a corner's curvature among the predictors other than k, to these `places` of `rows`.

    It has rank one, so it follows from that between k and each predictor, which is `corner`.
    """
    inverse = corner[k] / (corner[k] ** 2 + _LEAST_CORNER**2)
    for a, b in combinations_with_replacement(np.delete(np.arange(len(places)), k), 2):
        rows[places[a, b]] += corner[a] * corner[b] * inverse
