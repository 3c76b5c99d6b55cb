"""The likelihood of a Gaussian linear model, full or restricted, from cross-products alone.

The rows are quadratic in everything but sigma, so they are summed once and no kernel runs. What remains is
the algebra that every model shares. With V the marginal covariance and r the residual, the log likelihood is
``-(r' V^-1 r + log det V) / 2``; the restricted one subtracts ``log det(X' V^-1 X) / 2`` too.
"""

import copy
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, cross_products
from tlsmixed.engine.covariance_factor import average_to_expected
from tlsmixed.engine.gaussian.merged_levels import merge_levels
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.cholesky import Cholesky
from tlsmixed.engine.linalg.sparse_layout import Structure
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Data, Point, Problem

ONE_PREDICTOR = {(0, 0): 0, (0, 0, 0): 0}


class _Levels(NamedTuple):
    """A and ``Z' W [X r]``, and if the levels are merged, how many each stands for."""

    structure: Structure
    curvature: Floats
    sums: Floats
    counts: Floats | None = None

    def determinant(self, factor: Cholesky) -> tuple[float, Floats]:
        """The log determinant of H, and its slope in H's entries."""
        if self.counts is None:
            return factor.log_det, factor.inverse()
        logs, inverse = np.log(factor.pivots()), factor.inverse().reshape(-1, len(self.counts))
        return (logs.reshape(-1, len(self.counts)) @ self.counts).sum(), (inverse * self.counts).ravel()


class _Solved(NamedTuple):
    """What depends only on `ratios`, the entries of Lambda over sigma."""

    ratios: Floats
    factor: Cholesky
    latents: Floats  # the modes, were each column of [X r] the response
    squares: Floats  # sigma^2 [X r]' V^-1 [X r]


class LinearGaussian(MarginalLikelihood):
    """The problem's last coefficient is log sigma, and its data are the response and the precisions."""

    resolution = 1e-5

    def __init__(self, problem: Problem, data: Data, start: Floats) -> None:
        self.problem, self._origin = problem, start[: problem.n_fixed - 1]
        self._restriction: float | None = None
        self.exact = problem.is_mean | (not problem.terms)
        self.levels = [[np.arange(size) for size in problem.levels]]
        self._estimated = np.flatnonzero(problem.is_mean & (problem.lower < problem.upper))
        self._scales_freely = all(each.scales_freely for each in problem.covariance.structures)
        self._design, self._precision = problem.design[: problem.n_fixed - 1], data.columns[1:2]
        structure = Structure(problem.covariance, problem.terms, problem.codes, problem.levels, ONE_PREDICTOR)
        sums = structure.sum_by_level(
            self._design, np.zeros((len(self._design), 1), np.intp), self._precision
        )
        self._of_design = _Levels(structure, -structure.curvature(self._precision), sums)
        is_weighted = (self._precision != 1).any()
        self._design_squares = cross_products(
            self._design * np.sqrt(self._precision) if is_weighted else self._design
        )
        self._load(data)

    def _load(self, data: Data) -> None:
        # Products of residuals from the start, not of the response, keep their digits when its mean is large.
        residual = data.columns[0] - self._origin @ self._design
        weighted = residual * self._precision[0]
        self._rows, self._constant = len(residual), data.constant
        self._squares = np.empty((len(self._design) + 1,) * 2)
        self._squares[:-1, :-1] = self._design_squares
        self._squares[-1] = self._squares[:, -1] = np.append(self._design @ weighted, residual @ weighted)
        problem, (structure, curvature, sums, _) = self.problem, self._of_design
        own = structure.sum_by_level(residual[None], np.zeros((1, 1), np.intp), self._precision)
        self._levels = self._real_levels = _Levels(structure, curvature, np.concatenate([sums, own]))
        if merged := merge_levels(problem, curvature, self._levels.sums):
            count = len(merged.counts)
            few = Structure(
                problem.covariance,
                [replace(t, z=t.z[:, :0]) for t in problem.terms],
                [np.empty(0, np.intp)],
                [count],
                ONE_PREDICTOR,
            )
            self._levels = _Levels(few, *merged)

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
    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        return self._at(x, self._solve(x))

    @np.errstate(all="ignore")
    def concentrated(self, x: Floats, near: Point | None = None) -> Point:
        """The point with the best coefficients and sigma for the ratio of Lambda to sigma in `x`.

        H depends on that ratio alone, so this costs no more than the point at `x` itself.
        """
        solved, kept, p = self._solve(x), self._estimated, len(self._origin)
        x, mix = x.copy(), np.append(self._origin - x[:p], 1.0)
        if len(kept):
            x[kept] += lapack.dposv(solved.squares[kept[:, None], kept], solved.squares[kept] @ mix)[1]
            mix[:p] = self._origin - x[:p]
        if self._scales_freely:
            variance = mix @ solved.squares @ mix / (self._rows - len(kept) * (self._restriction is not None))
            growth = np.sqrt(variance) / np.exp(x[p])
            x[p] += np.log(growth)
            x[p + 1 :] *= growth**self.problem.covariance.power
        return self._at(x, solved)

    def _solve(self, x: Floats) -> _Solved:
        (structure, curvature, sums, _), p = self._levels, len(self._origin)
        ratios = self.problem.covariance.values(x[p + 1 :]) / np.exp(x[p])
        factor = structure.factor(ratios, curvature)
        loads = structure.to_latents(ratios, sums)
        latents = factor.solve(loads.copy())
        return _Solved(ratios, factor, latents, self._squares - loads @ latents.T)

    def _at(self, x: Floats, solved: _Solved) -> Point:
        (structure, curvature, sums, _), (ratios, factor, latents, squares) = self._levels, solved
        p = len(self._origin)
        sigma, (log_det, inverse) = np.exp(x[p]), self._levels.determinant(factor)

        # Each row of `mixes` combines the columns into one, in sigmas, whose square is in the likelihood.
        mixes = np.append(self._origin - x[:p], 1.0)[None] / sigma
        pulls = squares @ mixes[0]
        spread = mixes[0] @ pulls
        value = self._constant - self._rows * x[p] + (structure.log_det_precision - log_det - spread) / 2
        in_scale = spread - self._rows  # the slope when sigma and Lambda grow together
        if self._restriction is not None and len(kept := self._estimated):
            root, failed = lapack.dpotrf(squares[kept[:, None], kept], lower=True)
            value += np.nan if failed else self._restriction - np.log(root.diagonal() / sigma).sum()
            mixes = np.concatenate([mixes, np.zeros((len(kept), p + 1))])
            mixes[1:, kept] = lapack.dtrtri(root, lower=True)[0]
            in_scale += len(kept)
        if not (np.isfinite(value) and factor.definite and spread > 0):
            return Point.rejected(x)

        u, scores = mixes @ latents, mixes @ sums
        scores -= structure.times_curvature(curvature, structure.to_effects(ratios, u))
        in_ratios = row_loops.strip_products(structure.strips, scores, u)
        in_ratios -= row_loops.sandwich_gradient(structure.products, ratios, curvature, inverse)[1]
        gradient = np.concatenate([pulls[:p] / sigma, [in_scale - ratios @ in_ratios], in_ratios / sigma])

        # Log sigma counts as one more column, twice the conditional residual. The coefficients' own block is
        # exact, and in expectation they are orthogonal to the rest.
        residual = spread - u[0] @ structure.times_precision(u[:1])[0]
        information = np.zeros((len(gradient),) * 2)
        information[:p, :p], information[p, p] = squares[:p, :p] / sigma**2, 4 * residual
        score = scores[:1] / sigma
        modes = Modes(structure, sigma * ratios, u[:1], score, curvature / sigma**2, -2 * score, factor)
        energy = modes.marginalise(information[p:, p:])
        scale = average_to_expected(gradient[p], residual)
        information[p] *= scale
        information[:, p] *= scale
        self.problem.covariance.complete(modes.values, gradient, information, energy)
        return Point(x, value, *self.problem.covariance.in_theta(x[p + 1 :], gradient, information), modes)

    def modes(self, point: Point) -> list[Modes]:
        """A point's modes for the real levels, with the score's derivative in every coefficient."""
        real = copy.copy(self)
        real._levels = self._real_levels
        modes = point.modes if self._levels is real._levels else real(point.x).modes
        in_coefficients = real._levels.sums[:-1] / -np.exp(2 * point.x[len(self._origin)])
        return [modes._replace(cross=np.concatenate([in_coefficients, modes.cross]))]
