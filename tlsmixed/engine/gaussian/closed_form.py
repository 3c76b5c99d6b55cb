"""The likelihood of a Gaussian linear model with one sigma, from cross-products alone.

The rows are quadratic in everything but sigma, so they are summed once and no kernel runs.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, cross_products
from tlsmixed.engine.covariance_factor import average_to_expected
from tlsmixed.engine.gaussian.coefficients import ONE_PREDICTOR, ClosedForm, LinearDesign
from tlsmixed.engine.gaussian.merged_levels import merge_levels
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.factorisation import Factorisation
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.problem import Data, Point, Problem

_EPSILON = np.finfo(float).eps


class _Levels(NamedTuple):
    """A and ``Z' W [X r]``, and if the levels are merged, how many each stands for."""

    layout: EffectLayout
    curvature: Floats
    sums: Floats
    counts: Floats | None = None

    def determinant(self, factor: Factorisation) -> tuple[float, Floats]:
        """The log determinant of H, and its gradient in H's entries."""
        if self.counts is None:
            return factor.log_det, factor.inverse()
        logs, inverse = np.log(factor.pivots()), factor.inverse().reshape(-1, len(self.counts))
        return (logs.reshape(-1, len(self.counts)) @ self.counts).sum(), (inverse * self.counts).ravel()


class _ResponseSums(NamedTuple):
    """``[X r]' W [X r]``, the sums by level as they are and as few as can be, and the density's constant."""

    products: Floats
    levels: _Levels
    merged: _Levels
    constant: float


class _Solved(NamedTuple):
    """What depends only on `ratios`, the entries of Lambda over sigma."""

    levels: _Levels
    ratios: Floats
    factor: Factorisation
    latents: Floats  # the modes, were each column of [X r] the response
    products: Floats  # sigma^2 [X r]' V^-1 [X r]


class _WeightedDesign(LinearDesign):
    def __init__(self, problem: Problem, origin: Floats, precision: Floats) -> None:
        super().__init__(problem, origin)
        self._precision, self._curvature = precision, -self.layout.curvature(precision[None])
        self.layout.weigh(precision)
        self._by_level = self._sum_by_level(self.columns)
        is_weighted = (precision != 1).any()
        self._products = cross_products(self.columns * np.sqrt(precision) if is_weighted else self.columns)

    def _sum_by_level(self, columns: Floats) -> Floats:
        return self.layout.sum_by_level(columns, np.zeros((len(columns), 1), np.intp), self._precision[None])

    def sums_of(self, data: Data) -> _ResponseSums:
        problem, residual = self.problem, self.residual(data)
        weighted, products = residual * self._precision, np.empty((len(self.columns) + 1,) * 2)
        products[:-1, :-1] = self._products
        products[-1] = products[:, -1] = np.append(self.columns @ weighted, residual @ weighted)
        sums = np.concatenate([self._by_level, self._sum_by_level(residual[None])])
        levels = few = _Levels(self.layout, self._curvature, sums)
        if merged := merge_levels(problem, self._curvature, sums):
            terms, codes = [replace(term, z=term.z[:, :0]) for term in problem.terms], [np.empty(0, np.intp)]
            layout = EffectLayout(problem.covariance, terms, codes, [len(merged.counts)], ONE_PREDICTOR)
            few = _Levels(layout, *merged)
        return _ResponseSums(products, levels, few, data.constant)


class LinearGaussian(ClosedForm):
    """The problem's last coefficient is log sigma, and its data are the response and the precisions."""

    resolution = 1e-5
    _sums: _ResponseSums

    def __init__(self, design: LinearDesign, sums: _ResponseSums, restriction: float | None = None) -> None:
        super().__init__(design, sums, restriction)
        self.exact = self.problem.is_mean | (not self.problem.terms)
        self._log_sigma, self._rows = design.columns.shape  # its place in x, and their number
        self._is_entry = ~self.problem.covariance.is_between

    @classmethod
    def of(cls, problem: Problem, data: Data, start: Floats) -> Self:
        design = _WeightedDesign(problem, start[: problem.n_fixed - 1], data.columns[1])
        return cls(design, design.sums_of(data))

    @np.errstate(all="ignore")
    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        return self._at(x, self._solve(x, self._sums.merged), near)

    @np.errstate(all="ignore")
    def concentrated(self, x: Floats, near: Point | None = None) -> Point:
        """The point with the best coefficients and sigma for the ratio of Lambda to sigma in `x`.

        H depends on that ratio alone, so this costs no more than the point at `x` itself.
        """
        solved, p, covariance = self._solve(x, self._sums.merged), self._log_sigma, self.problem.covariance
        x = self._at_best_coefficients(x, solved.products)
        if covariance.scales_freely:
            weights, lost = self._residual_weights(x), len(self._design.estimated)
            variance = (
                weights @ solved.products @ weights / (self._rows - lost * (self._restriction is not None))
            )
            growth = np.sqrt(variance) / np.exp(x[p])
            x[p] += np.log(growth)
            x[p + 1 :] *= growth**covariance.power
        return self._at(x, solved, near)

    def _units(self, x: Floats) -> Floats:
        """Sigma for each entry of Lambda, and 1 for a parameter of the covariance between levels."""
        return np.exp(x[self._log_sigma] * self._is_entry)

    def _solve(self, x: Floats, levels: _Levels) -> _Solved:
        (layout, curvature, sums, _), p = levels, self._log_sigma
        ratios = self.problem.covariance.values(x[p + 1 :]) / self._units(x)
        factor = layout.factor(ratios, curvature)
        loads = layout.to_latents(ratios, sums)
        latents = factor.solve(loads.copy())
        return _Solved(levels, ratios, factor, latents, self._sums.products - loads @ latents.T)

    def _at(self, x: Floats, solved: _Solved, near: Point | None = None) -> Point:
        levels, ratios, factor, latents, products = solved
        (layout, curvature, sums, _), p, covariance = levels, self._log_sigma, self.problem.covariance
        sigma, (log_det, inverse) = np.exp(x[p]), levels.determinant(factor)
        products = products / sigma**2
        contrasts, value = self._contrasts(x, products)
        in_coefficients = products @ contrasts[0]
        square = contrasts[0] @ in_coefficients
        log_det -= layout.log_det_precision(ratios)
        value += self._sums.constant - self._rows * x[p] - (log_det + square) / 2
        if not (math.isfinite(value) and factor.definite and square > 0):
            return Point.rejected(x)

        contrasts = contrasts / sigma
        u, scores = contrasts @ latents, contrasts @ sums
        scores -= layout.times_curvature(curvature, layout.to_effects(ratios, u))
        in_ratios = row_loops.strip_products(layout.strips, scores, u)
        in_ratios -= row_loops.sandwich_gradient(layout.products, ratios, curvature, inverse)[1]
        in_scale = square - self._rows + len(contrasts) - 1  # when sigma and Lambda grow together
        gradient = np.concatenate([in_coefficients[:p], [in_scale - ratios @ in_ratios], in_ratios / sigma])
        if layout.varying:
            gradient[p + 1 :] += layout.in_precision(ratios, inverse, u, u)

        score, theta = scores[:1] / sigma, x[p + 1 :]
        modes = Modes(layout, self._units(x) * ratios, u[:1], score, curvature / sigma**2, -2 * score, factor)
        if covariance.size and (information := self._information_nearby(x, near)) is not None:
            gradient = self._gradient_in_theta(theta, modes.values, gradient)
        else:
            residual = square - u[0] @ layout.times_precision(ratios, u[:1])[0]
            gradient, information = covariance.in_theta(
                theta, gradient, self._information(modes, gradient, residual)
            )
        information[:p, :p] = products[:p, :p]
        # Where the effects dwarf sigma, the residual's square is a small difference of large numbers.
        rounding = _EPSILON * self._sums.products[p, p] / sigma**2 / math.sqrt(self._rows)
        return Point(x, value, gradient, information, modes, min(20 * math.sqrt(rounding), 0.2))

    def _information(self, modes: Modes, gradient: Floats, residual: Floats) -> Floats:
        """The information in the variance parameters. The gradient is completed in place.

        Log sigma counts as one more column: twice the conditional residual, whose square is `residual`. In
        expectation the coefficients are orthogonal to all of these.
        """
        p, information = self._log_sigma, np.zeros((len(gradient),) * 2)
        information[p, p] = 4 * residual
        energy = modes.marginalise(information[p:, p:])
        scale = average_to_expected(gradient[p], residual)
        information[p] *= scale
        information[:, p] *= scale
        self.problem.covariance.complete(modes.values, gradient, information, energy)
        return information

    @np.errstate(all="ignore")
    def modes(self, point: Point) -> list[Modes]:
        """A point's modes for the real levels, with the score's derivative in every coefficient."""
        x, levels = point.x, self._sums.levels
        modes = point.modes if levels is self._sums.merged else self._at(x, self._solve(x, levels)).modes
        in_coefficients = levels.sums[:-1] / -np.exp(2 * x[self._log_sigma])
        return [modes._replace(cross=np.concatenate([in_coefficients, modes.cross]))]
