"""What the closed forms of a Gaussian linear model share: the algebra of the coefficients and of REML.

With V the marginal covariance and r the residual, the log likelihood is ``-(r' V^-1 r + log det V) / 2``. The
restricted one subtracts ``log det(X' V^-1 X) / 2`` too. Both follow from the cross-products
``[X r]' V^-1 [X r]``, in which r is the residual at the `origin`. Unlike the response's, its products keep
their digits when the mean is large.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Data, Point, Problem

#: The rows of a kernel's output, where the only one is the rows' precision.
ONE_PREDICTOR = {(0, 0): 0, (0, 0, 0): 0}


class LinearDesign(ABC):
    """What does not depend on the response. `origin` is the start of the mean's coordinates."""

    def __init__(self, problem: Problem, origin: Floats) -> None:
        self.problem, self.origin, self.columns = problem, origin, problem.design[: len(origin)]
        self.estimated = np.flatnonzero(problem.is_mean & (problem.lower < problem.upper))
        self.layout = EffectLayout(
            problem.covariance, problem.terms, problem.codes, problem.levels, ONE_PREDICTOR, problem.solver
        )

    def residual(self, data: Data) -> Floats:
        return data.columns[0] - self.origin @ self.columns

    @abstractmethod
    def sums_of(self, data: Data) -> Any:
        """The cross-products that depend on a response."""


class ClosedForm(MarginalLikelihood):
    """The likelihood of one response's `sums`. With the constant `restriction`, it is the restricted one."""

    #: Within this many standard errors of a point, its approximate information in the variances still serves.
    _nearby = 2e-5

    def __init__(self, design: LinearDesign, sums: Any, restriction: float | None = None) -> None:
        self.problem, self._design, self._sums, self._restriction = design.problem, design, sums, restriction
        self.levels = [[np.arange(size) for size in design.problem.levels]]

    @property
    def layouts(self) -> list[EffectLayout]:
        return [self._design.layout]

    def with_data(self, data: Data) -> Self:
        """The same design and precisions with another response."""
        return type(self)(self._design, self._design.sums_of(data), self._restriction)

    def restricted(self, constant: float) -> Self:
        """The restricted likelihood, with its `constant`."""
        return type(self)(self._design, self._sums, constant)

    def _information_nearby(self, x: Floats, near: Point | None) -> Floats | None:
        """A copy of the information at `near`, if that is so close that the variances' part still serves."""
        if (
            near is None
            or not (x - near.x) ** 2 @ (np.abs(near.information.diagonal()) + 1) < self._nearby**2
        ):
            return None
        return near.information.copy()

    def _gradient_in_theta(self, theta: Floats, values: Floats, gradient: Floats) -> Floats:
        """From a gradient that ends in the entries of Lambda, which have these `values`."""
        covariance = self.problem.covariance
        gradient[len(gradient) - len(values) :] *= covariance.slopes(values)
        return covariance.rows_in_theta(theta, gradient)

    def _residual_weights(self, x: Floats) -> Floats:
        """The combination of [X r] that is the residual at `x`."""
        origin = self._design.origin
        weights = np.empty(len(origin) + 1)
        weights[:-1], weights[-1] = origin - x[: len(origin)], 1.0
        return weights

    def _at_best_coefficients(self, x: Floats, products: Floats) -> Floats:
        """A copy of `x` with the generalised least-squares coefficients. `products` may have any scale."""
        x, kept = x.copy(), self._design.estimated
        if len(kept):
            rows = products.take(kept, axis=0)
            block, sides = rows.take(kept, axis=1).T, rows @ self._residual_weights(x)
            x[kept] += lapack.dposv(block, sides, overwrite_a=True)[1]
        return x

    def _contrasts(self, x: Floats, products: Floats) -> tuple[Floats, float]:
        """The combinations of [X r] whose squares enter the gradient, and what restriction adds to the value.

        The first is the residual. Under restriction the others are the columns of X, made orthonormal in
        ``V^-1``: the derivative of the log determinant is that of the sum of their squares.
        """
        residual, kept = self._residual_weights(x), self._design.estimated
        if self._restriction is None or not len(kept):
            return residual[None], 0.0
        root, failed = lapack.dpotrf(products.take(kept, axis=0).take(kept, axis=1).T, overwrite_a=True)
        contrasts = np.zeros((1 + len(kept), len(residual)))
        places = slice(len(kept)) if kept[-1] < len(kept) else kept  # a slice is much quicker to fill
        contrasts[0], contrasts[1:, places] = residual, lapack.dtrtri(root)[0].T
        return contrasts, np.nan if failed else self._restriction - np.log(root.diagonal()).sum()
