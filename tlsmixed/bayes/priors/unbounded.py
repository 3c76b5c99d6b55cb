"""The unbounded coordinates q in which a prior is sampled, and its compiled log density there.

Each q is one factor's own quantity, with its limits moved to infinity. `y` is linear in those quantities, so
the factors' densities and Jacobians multiply to the density of q.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.priors.distributions import Fixed
from tlsmixed.bayes.priors.factors import Factor
from tlsmixed.bayes.priors.tables import Table, bounded, look_up
from tlsmixed.numerics.jit import compiled, compiled_sums

# Draws for each one that is kept, when surplus factors have to be allowed for by resampling.
_PROPOSALS = 50


class Arrays(NamedTuple):
    """A chart, as compiled code reads it.

    Attributes
    ----------
    numbers, spans
        For each factor: the arguments of `bounded` and of `look_up`, and the range of its rows in `pieces`.
        Those that have a q come first.
    basis, surplus
        `y` from the link-scale quantities, and the surplus factors' quantities from `y`. The last column of
        each is the constant.
    """

    numbers: Floats
    spans: Integers
    pieces: Floats
    basis: Floats
    surplus: Floats


@compiled_sums
def affine(matrix: Floats, vector: Floats, out: Floats) -> None:
    """The matrix times the vector's first entries, plus its last column."""
    for i in range(len(matrix)):
        total = matrix[i, -1]
        for j in range(matrix.shape[1] - 1):
            total += matrix[i, j] * vector[j]
        out[i] = total


@compiled
def add_affine_slopes(matrix: Floats, slopes: Floats, out: Floats) -> None:
    """Add the slopes in the argument of `affine`, given those in its result."""
    for i in range(len(matrix)):
        for j in range(matrix.shape[1] - 1):
            out[j] += matrix[i, j] * slopes[i]


@compiled
def locate(chart: Arrays, q: Floats, y: Floats, stretch: Floats) -> None:
    """Fill in `y`, and the slope of each link-scale quantity in its q."""
    linked, numbers = np.empty(len(q)), chart.numbers
    for i in range(len(q)):
        linked[i], stretch[i] = bounded(q[i], numbers[i, 0], numbers[i, 1], numbers[i, 2])
    affine(chart.basis, linked, y)


@compiled
def _factor(chart: Arrays, i: int, q: float) -> tuple[float, float]:
    pieces = chart.pieces[chart.spans[i, 0] : chart.spans[i, 1]]
    return look_up(q, chart.numbers[i, 3], chart.numbers[i, 4], chart.numbers[i, 5], pieces)


@compiled
def log_prior(chart: Arrays, q: Floats, y: Floats, stretch: Floats, in_y: Floats) -> tuple[float, Floats]:
    """The log density of q, and the gradient of its sum with a function whose slopes in `y` are `in_y`."""
    total, gradient, others = 0.0, np.zeros(len(q)), np.empty(len(chart.surplus))
    affine(chart.surplus, y, others)
    for i in range(len(others)):
        value, others[i] = _factor(chart, len(q) + i, others[i])
        total += value
    add_affine_slopes(chart.surplus, others, in_y)
    add_affine_slopes(chart.basis, in_y, gradient)
    for i in range(len(q)):
        value, slope = _factor(chart, i, q[i])
        total += value
        gradient[i] = gradient[i] * stretch[i] + slope
    return total, gradient


class Chart:
    """The coordinates of a whole prior.

    Attributes
    ----------
    free, surplus
        The factors that have a q, and those of any cells beyond the number of coefficients.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.factors = tuple(factors)
        spanning, self.surplus = _split(factors)
        self.free = [each for each in spanning if not isinstance(each.distribution, Fixed)]
        fixed = [each for each in spanning if isinstance(each.distribution, Fixed)]
        if not self.free:
            raise ValueError("Every parameter is held, so there is nothing to sample.")
        self.size, self.tables = len(self.free), _tables([*self.free, *self.surplus])
        inverse = np.linalg.inv([each.row for each in (*self.free, *fixed)])
        constant = inverse @ [*(-each.offset for each in self.free), *(f.ends[0] - f.offset for f in fixed)]
        distinct = list(dict.fromkeys(self.tables))
        edges = np.cumsum([0, *(len(table.spline[1]) for table in distinct)])
        self.arrays = Arrays(
            np.array([[*table.ends, *table.frame, table.spline[0]] for table in self.tables]),
            np.array([edges[distinct.index(table) :][:2] for table in self.tables], dtype=np.intp),
            np.ascontiguousarray(np.concatenate([table.spline[1] for table in distinct])),
            np.ascontiguousarray(np.column_stack([inverse[:, : self.size], constant])),
            np.array([[*each.row, each.offset] for each in self.surplus]).reshape(-1, len(inverse) + 1),
        )

    def at(self, q: Floats) -> tuple[Floats, Floats]:
        """`y` at one point, and the slope of each link-scale quantity in its q."""
        y, stretch = np.empty(len(self.arrays.basis)), np.empty(self.size)
        locate(self.arrays, q, y, stretch)
        return y, stretch

    def log_density(self, q: Floats, in_y: Floats | None = None) -> tuple[float, Floats]:
        """As `log_prior`."""
        y, stretch = self.at(q)
        return log_prior(self.arrays, q, y, stretch, np.zeros(len(y)) if in_y is None else in_y.copy())

    def nearest(self, y: Floats) -> Floats:
        """The q of a point. A quantity that its prior rules out goes to that prior's centre."""
        pairs = list(zip(self.free, self.tables, strict=False))
        q = np.array([table.unbounded(np.array(factor.row @ y + factor.offset)) for factor, table in pairs])
        return np.where(np.isfinite(q), q, self.arrays.numbers[: self.size, 3])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of q from the prior, one a row."""
        for factor in (each for each in self.free if not each.distribution.proper):
            raise ValueError(f"The prior on {factor.name!r} is flat, so nothing can be drawn from it.")
        shares = rng.random((self.size, count * _PROPOSALS if self.surplus else count))
        q = np.column_stack(
            [table.quantile(share) for table, share in zip(self.tables, shares, strict=False)]
        )
        if not self.surplus:
            return q
        values = (
            np.array([self.at(each)[0] for each in q]) @ self.arrays.surplus[:, :-1].T
            + self.arrays.surplus[:, -1]
        )
        heights = np.array(
            [sum(_factor(self.arrays, i, v)[0] for i, v in enumerate(row, self.size)) for row in values]
        )
        return q[rng.choice(len(q), count, p=np.exp(heights - np.logaddexp.reduce(heights)))]


def _split(factors: Sequence[Factor]) -> tuple[list[Factor], list[Factor]]:
    """As many independent factors as there are coordinates, and the rest."""
    rows = np.array([each.row / np.linalg.norm(each.row) for each in factors])
    if len(rows) == rows.shape[1]:
        return list(factors), []
    chosen = set(qr(rows.T, mode="r", pivoting=True)[1][: rows.shape[1]])
    surplus = [each for i, each in enumerate(factors) if i not in chosen]
    for factor in (each for each in surplus if np.isfinite(each.ends).any()):
        raise ValueError(
            f"{factor.prior} has hard limits, and is put on more cells than their formula has coefficients, "
            f"such as {factor.name!r}. Use a prior without limits, or name fewer cells."
        )
    return [each for i, each in enumerate(factors) if i in chosen], surplus


def _tables(factors: Sequence[Factor]) -> list[Table]:
    """A table for each factor. Like factors share theirs."""
    shared: dict[tuple, Table] = {}
    keys = [(each.distribution, each.link, each.weight, each.window) for each in factors]
    return [shared.setdefault(key, Table(each)) for key, each in zip(keys, factors, strict=True)]
