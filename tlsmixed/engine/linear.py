"""The likelihood of a Gaussian linear model, full or restricted, from cross-products alone.

The rows are quadratic in everything but sigma, so they are summed once and no kernel runs. What remains is
the algebra that every model shares. With V the marginal covariance and r the residual, the log likelihood is
``-(r' V^-1 r + log det V) / 2``; the restricted one subtracts ``log det(X' V^-1 X) / 2`` too.
"""

import copy
from typing import Self

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats
from tlsmixed.engine import sweeps
from tlsmixed.engine.covariance import average_to_expected
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.problem import Data, Point, Problem
from tlsmixed.engine.structure import Structure


class LinearGaussian:
    """The problem's last coefficient is log sigma, and its data are the response and the precisions."""

    resolution = 1e-5

    def __init__(self, problem: Problem, data: Data, start: Floats) -> None:
        self.problem, self._origin = problem, start[: problem.n_fixed - 1]
        self._restriction: float | None = None
        self.exact = problem.is_mean | (not problem.terms)
        self.levels = [[np.arange(size) for size in problem.levels]]
        self._estimated = np.flatnonzero(problem.is_mean & (problem.lower < problem.upper))
        rows = {(0, 0): 0, (0, 0, 0): 0}
        self._structure = Structure(problem.covariance, problem.terms, problem.codes, problem.levels, rows)
        self._design, self._precision = problem.design[: problem.n_fixed - 1], data.columns[1:2]
        self._curvature = -self._structure.curvature(self._precision)
        self._design_by_level = self._by_level(self._design)
        self._design_squares = (self._design * self._precision) @ self._design.T
        self._load(data)

    def _by_level(self, columns: Floats) -> Floats:
        return self._structure.sum_by_level(columns, np.zeros((len(columns), 1), np.intp), self._precision)

    def _load(self, data: Data) -> None:
        # Products of residuals from the start, not of the response, keep their digits when its mean is large.
        residual = data.columns[0] - self._origin @ self._design
        weighted = residual * self._precision[0]
        self._rows, self._constant = len(residual), data.constant
        self._by_levels = np.concatenate([self._design_by_level, self._by_level(residual[None])])
        self._squares = np.empty((len(self._design) + 1,) * 2)
        self._squares[:-1, :-1] = self._design_squares
        self._squares[-1] = self._squares[:, -1] = np.append(self._design @ weighted, residual @ weighted)

    def with_data(self, data: Data) -> Self:
        """The same design and precisions with another response."""
        other = copy.copy(self)
        other._load(data)
        return other

    def restricted(self, constant: float) -> Self:
        """The restricted likelihood, with its `constant`."""
        other = copy.copy(self)
        other._restriction = constant
        return other

    @np.errstate(all="ignore")
    def __call__(self, x: Floats, near: Point | None = None) -> Point:
        structure, covariance, p = self._structure, self.problem.covariance, len(self._origin)
        values, precision = covariance.values(x[p + 1 :]), np.exp(-2 * x[p])
        curvature, by_levels = precision * self._curvature, precision * self._by_levels
        factor = structure.factor(values, curvature)
        loads = structure.to_latents(values, by_levels)
        solved = factor.solve(loads.copy())
        squares = precision * self._squares - loads @ solved.T  # [X r]' V^-1 [X r]

        # Each row of `mixes` combines columns into one whose square enters the likelihood.
        mixes = np.append(self._origin - x[:p], 1.0)[None]
        pulls = squares @ mixes[0]
        spread = mixes[0] @ pulls
        value = (
            self._constant - self._rows * x[p] + (structure.log_det_precision - factor.log_det - spread) / 2
        )
        in_scale = spread - self._rows  # the slope when sigma and Lambda grow together
        if self._restriction is not None and len(kept := self._estimated):
            root, failed = lapack.dpotrf(squares[kept[:, None], kept], lower=True)
            value += np.nan if failed else self._restriction - np.log(root.diagonal()).sum()
            mixes = np.concatenate([mixes, np.zeros((len(kept), p + 1))])
            mixes[1:, kept] = lapack.dtrtri(root, lower=True)[0]
            in_scale += len(kept)
        if not (np.isfinite(value) and factor.definite and spread > 0):
            return Point.rejected(x)

        u = mixes @ solved
        scores = mixes @ by_levels - structure.times_curvature(curvature, structure.to_effects(values, u))
        in_values = sweeps.strip_products(structure.strips, scores, u)
        in_values -= sweeps.sandwich_slopes(structure.products, values, curvature, factor.inverse())[1]
        gradient = np.concatenate([pulls[:p], [in_scale - values @ in_values], in_values])

        # Log sigma counts as one more column, twice the conditional residual.
        residual = spread - u[0] @ structure.times_precision(u[:1])[0]
        information = np.zeros((len(x), len(x)))
        information[:p, :p] = precision * self._design_squares
        information[p, : p + 1] = information[: p + 1, p] = np.append(2 * pulls[:p], 4 * residual)
        cross = np.negative(by_levels, out=by_levels)
        cross[p] = -2 * scores[0]
        modes = Modes(structure, values, u[:1], scores[:1], curvature, cross, factor)
        energy = modes.marginalise(information)
        scale = average_to_expected(gradient[p], residual)
        information[p] *= scale
        information[:, p] *= scale
        covariance.complete(values, gradient, information, energy)
        return Point(x, value, gradient, information, [modes])
