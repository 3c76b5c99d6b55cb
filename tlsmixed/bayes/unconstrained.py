"""The unbounded coordinates q in which a prior is sampled, and its compiled log density there.

Each q is one factor's own quantity, with its limits moved to infinity. `y` is linear in those quantities, so
the factors' densities and Jacobians multiply to the density of q.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.distributions import Fixed
from tlsmixed.bayes.prior_density import PriorDensity, PriorFactor
from tlsmixed.bayes.prior_spline import DensitySpline, bounded, look_up
from tlsmixed.numerics.jit import compiled, compiled_sums

# Draws for each one that is kept, when surplus factors have to be allowed for by resampling.
_PROPOSALS = 50


class PriorArrays(NamedTuple):
    """An `UnconstrainedPrior`, as compiled code reads it.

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
def add_affine_gradient(matrix: Floats, in_result: Floats, out: Floats) -> None:
    """Add the gradient in the argument of `affine`, given that in its result."""
    for i in range(len(matrix)):
        for j in range(matrix.shape[1] - 1):
            out[j] += matrix[i, j] * in_result[i]


@compiled
def locate(prior: PriorArrays, q: Floats, y: Floats, jacobian: Floats, spare: Floats) -> None:
    """Fill in `y`, and the derivative of each link-scale quantity in its q. `spare` is as long as q."""
    numbers = prior.numbers
    for i in range(len(q)):
        spare[i], jacobian[i] = bounded(q[i], numbers[i, 0], numbers[i, 1], numbers[i, 2])
    affine(prior.basis, spare, y)


@compiled
def _factor(numbers: Floats, spans: Integers, pieces: Floats, i: int, q: float) -> tuple[float, float]:
    return look_up(q, numbers[i, 3], numbers[i, 4], numbers[i, 5], pieces[spans[i, 0] : spans[i, 1]])


@compiled
def log_prior(
    prior: PriorArrays, q: Floats, y: Floats, jacobian: Floats, in_y: Floats, in_q: Floats, spare: Floats
) -> float:
    """The log density of q. `spare` has room for the surplus factors.

    `in_q` is set to the gradient of its sum with a function whose gradient in `y` is `in_y`, which it spoils.
    """
    numbers, spans, pieces, basis, surplus = prior
    total = 0.0
    affine(surplus, y, spare)
    for i in range(len(surplus)):
        value, spare[i] = _factor(numbers, spans, pieces, len(q) + i, spare[i])
        total += value
    add_affine_gradient(surplus, spare, in_y)
    for i in range(len(q)):
        in_q[i] = 0.0
    add_affine_gradient(basis, in_y, in_q)
    for i in range(len(q)):
        value, slope = _factor(numbers, spans, pieces, i, q[i])
        total += value
        in_q[i] = in_q[i] * jacobian[i] + slope
    return total


class UnconstrainedPrior:
    """A whole prior, in the coordinates q.

    Attributes
    ----------
    free, surplus
        The factors that have a q, and those of any cells beyond the number of coefficients.
    """

    def __init__(self, factors: Sequence[PriorFactor]) -> None:
        self.factors = tuple(factors)
        spanning, self.surplus = _split(factors)
        self.free = [each for each in spanning if not isinstance(each.density.distribution, Fixed)]
        fixed = [each for each in spanning if isinstance(each.density.distribution, Fixed)]
        if not self.free:
            raise ValueError("Every parameter is held, so there is nothing to sample.")
        self.size, self.splines = len(self.free), _splines([*self.free, *self.surplus])
        inverse = np.linalg.inv([each.row for each in (*self.free, *fixed)])
        constant = inverse @ [
            *(-each.offset for each in self.free),
            *(f.density.linked_limits[0] - f.offset for f in fixed),
        ]
        #: The centre of each q under its prior, and about its interquartile range.
        self.centre, self.widths = np.array([spline.frame for spline in self.splines[: self.size]]).T.copy()
        distinct = list(dict.fromkeys(self.splines))
        edges = np.cumsum([0, *(len(spline.pieces) for spline in distinct)])
        self.arrays = PriorArrays(
            np.array([[*spline.ends, *spline.frame, spline.first_knot] for spline in self.splines]),
            np.array([edges[distinct.index(spline) :][:2] for spline in self.splines], dtype=np.intp),
            np.ascontiguousarray(np.concatenate([spline.pieces for spline in distinct])),
            np.ascontiguousarray(np.column_stack([inverse[:, : self.size], constant])),
            np.array([[*each.row, each.offset] for each in self.surplus]).reshape(-1, len(inverse) + 1),
        )

    def at(self, q: Floats) -> tuple[Floats, Floats]:
        """`y` at one point, and the derivative of each link-scale quantity in its q."""
        y, jacobian = np.empty(len(self.arrays.basis)), np.empty(self.size)
        locate(self.arrays, q, y, jacobian, np.empty(self.size))
        return y, jacobian

    def log_density(self, q: Floats, in_y: Floats | None = None) -> tuple[float, Floats]:
        """As `log_prior`, with the gradient in q."""
        (y, jacobian), in_q, spare = self.at(q), np.empty(self.size), np.empty(len(self.surplus))
        in_y = np.zeros(len(y)) if in_y is None else in_y.copy()
        return log_prior(self.arrays, q, y, jacobian, in_y, in_q, spare), in_q

    def nearest(self, y: Floats) -> Floats:
        """The q of a point. A quantity that its prior rules out goes to that prior's centre."""
        pairs = list(zip(self.free, self.splines, strict=False))
        q = np.array([spline.unbounded(np.array(factor.row @ y + factor.offset)) for factor, spline in pairs])
        return np.where(np.isfinite(q), q, self.centre)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of q from the prior, one a row."""
        for factor in (each for each in self.free if not each.density.distribution.proper):
            raise ValueError(f"The prior on {factor.name!r} is flat, so nothing can be drawn from it.")
        shares = rng.random((self.size, count * _PROPOSALS if self.surplus else count))
        q = np.column_stack(
            [spline.quantile(share) for spline, share in zip(self.splines, shares, strict=False)]
        )
        if not self.surplus:
            return q
        values = (
            np.array([self.at(each)[0] for each in q]) @ self.arrays.surplus[:, :-1].T
            + self.arrays.surplus[:, -1]
        )
        heights = np.array(
            [sum(_factor(*self.arrays[:3], i, v)[0] for i, v in enumerate(row, self.size)) for row in values]
        )
        return q[rng.choice(len(q), count, p=np.exp(heights - np.logaddexp.reduce(heights)))]


def _split(factors: Sequence[PriorFactor]) -> tuple[list[PriorFactor], list[PriorFactor]]:
    """As many independent factors as there are coordinates, and the rest."""
    rows = np.array([each.row / np.linalg.norm(each.row) for each in factors])
    if len(rows) == rows.shape[1]:
        return list(factors), []
    chosen = set(qr(rows.T, mode="r", pivoting=True)[1][: rows.shape[1]])
    surplus = [each for i, each in enumerate(factors) if i not in chosen]
    for factor in (each for each in surplus if np.isfinite(each.density.linked_limits).any()):
        raise ValueError(
            f"{factor.description} has hard limits, and is put on more cells than their formula has "
            f"coefficients, such as {factor.name!r}. Use a prior without limits, or name fewer cells."
        )
    return [each for i, each in enumerate(factors) if i in chosen], surplus


def _splines(factors: Sequence[PriorFactor]) -> list[DensitySpline]:
    """A spline for each factor. Those with the same density share theirs."""
    shared: dict[PriorDensity, DensitySpline] = {}
    return [
        shared.setdefault(each.density, DensitySpline(each.density, f"{each.name!r}, {each.description}"))
        for each in factors
    ]
