"""A Gaussian linear model whose residuals are correlated within series or fields.

Their precision is ``W = S Q S``, where Q is the inverse of the correlation and S holds the reciprocals of the
rows' SDs. Each series lies within one level of every grouping factor, so ``A = Z' W Z`` has its usual
pattern. Here the rows are in the order of their points.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.correlated_points import PointCorrelation
from tlsmixed.engine.gaussian.coefficients import ClosedForm, LinearDesign
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.problem import Data, Point, Problem


class _OrderedResponse(NamedTuple):
    """``[X r]``, one row a column; the roots of the weights; and the density's constant."""

    columns: Floats
    root_weights: Floats
    constant: float


class _OrderedDesign(LinearDesign):
    """`direct` says of each predictor whether it is held, and so stands in `x` without its link."""

    def __init__(
        self,
        problem: Problem,
        start: Floats,
        codes: Integers,
        correlation: PointCorrelation,
        direct: list[bool],
    ) -> None:
        self.order, self.correlation, self._direct = np.argsort(codes), correlation, direct
        ordered = replace(
            problem,
            design=problem.design.take(self.order, axis=1),
            codes=tuple(each[self.order] for each in problem.codes),
            terms=tuple(replace(term, z=term.z.take(self.order, axis=1)) for term in problem.terms),
        )
        super().__init__(ordered, start[: np.count_nonzero(problem.owners == 0)])
        self.problem, self.in_sigma = problem, ordered.design[len(self.origin) : -1]
        self.z = self.layout.z.reshape(-1, len(codes))

    def sums_of(self, data: Data) -> _OrderedResponse:
        data = data._replace(columns=data.columns.take(self.order, axis=1))
        columns = np.vstack([self.columns, self.residual(data)])
        return _OrderedResponse(columns, np.sqrt(data.columns[1]), data.constant)

    def residual_parts(self, x: Floats) -> tuple[Floats, PointCorrelation]:
        """Each row's log sigma, and the correlation."""
        problem, last = self.problem, self.problem.n_fixed - 1
        log_sigma, linked = x[len(self.origin) : last] @ self.in_sigma, x[last]
        linked = problem.density.parameters[2].link.forward(linked) if self._direct[2] else linked
        correlation = self.correlation.at(linked - self.correlation.origin)
        return np.log(log_sigma) if self._direct[1] else log_sigma, correlation

    def to_effects(self, vectors: Floats) -> Floats:
        """Z' times each vector."""
        which = np.zeros((len(vectors), 1), np.intp)
        return self.layout.sum_by_level(vectors, which, np.ones_like(vectors[:1]))

    def to_rows(self, effects: Floats) -> Floats:
        """Z times each vector."""
        zeros = np.zeros((len(effects), 1, len(self.order)))
        return np.vstack(
            [self.layout.add_effects(row, b[None]) for row, b in zip(zeros, effects, strict=True)]
        )

    def curvature(self, weighted: Floats) -> Floats:
        """A, from the product of W with each column of z."""
        layout, out = self.layout, np.zeros(len(self.layout.a_positions[0]))
        for e, f, cells, start in layout.couplings[:, :4].tolist():
            sums = np.bincount(layout.cells[cells], self.z[e] * weighted[f])
            out[start : start + len(sums)] += sums
        return out

    def leverages(self, weighted: Floats, in_curvature: Floats) -> Floats:
        """Each row's part of ``in_curvature @ curvature(weighted)``: the diagonal of ``Z Cov(b) Z' W``."""
        layout, z, out = self.layout, self.z, np.zeros(len(self.order))
        for e, f, cells, start in layout.couplings[:, :4].tolist():
            out += in_curvature[start:][layout.cells[cells]] * (z[e] * weighted[f] + z[f] * weighted[e])
        return out / 2


class CorrelatedRows(ClosedForm):
    """The problem's coefficients are those of the mean, those of log sigma, and the correlation's one."""

    resolution = 1e-4
    row_cost = 1.0
    _design: _OrderedDesign
    _sums: _OrderedResponse

    def __init__(
        self, design: LinearDesign, sums: _OrderedResponse, restriction: float | None = None
    ) -> None:
        super().__init__(design, sums, restriction)
        self.exact = self.problem.is_mean

    @classmethod
    def of(
        cls,
        problem: Problem,
        data: Data,
        start: Floats,
        codes: Integers,
        correlation: PointCorrelation,
        direct: list[bool],
    ) -> Self:
        design = _OrderedDesign(problem, start, codes, correlation, direct)
        return cls(design, design.sums_of(data))

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        return self._point(x, concentrate=False)

    def concentrated(self, x: Floats, near: Point | None = None) -> Point:
        """The point with the best coefficients for the variances and the correlation in `x`."""
        return self._point(x, concentrate=True)

    @np.errstate(all="ignore")
    def _point(self, x: Floats, concentrate: bool) -> Point:
        design, (columns, root_weights, constant) = self._design, self._sums
        layout, covariance, p = design.layout, self.problem.covariance, len(design.origin)
        theta, (log_sigma, correlation) = x[self.problem.n_fixed :], design.residual_parts(x)
        scale, precision, slope = (
            root_weights / np.exp(log_sigma),
            correlation.precision,
            correlation.precision_slope,
        )
        weighted, weighted_z = (scale * precision.times(scale * each) for each in (columns, design.z))
        values, curvature, sums = (
            covariance.values(theta),
            design.curvature(weighted_z),
            design.to_effects(weighted),
        )
        factor = layout.factor(values, curvature)
        loads = layout.to_latents(values, sums)
        latents = factor.solve(loads.copy())
        products = weighted @ columns.T - loads @ latents.T
        x = self._at_best_coefficients(x, products) if concentrate else x
        contrasts, value = self._contrasts(x, products)

        u = contrasts @ latents
        residuals = contrasts @ columns - design.to_rows(layout.to_effects(values, u))
        row_scores, changes = (scale * each.times(scale * residuals) for each in (precision, slope))
        square = row_scores[0] @ residuals[0] + u[0] @ layout.times_precision(values, u[:1])[0]
        log_det = precision.log_det + layout.log_det_precision(values) - factor.log_det
        value += constant - log_sigma.sum() + (log_det - square) / 2

        scores, inverse = design.to_effects(row_scores), factor.inverse()
        in_curvature, in_values = row_loops.sandwich_gradient(layout.products, values, curvature, inverse)
        in_log_sigma = (row_scores * residuals).sum(axis=0) + design.leverages(weighted_z, in_curvature) - 1
        absorbed = in_curvature @ design.curvature(scale * slope.times(scale * design.z))
        gradient = np.concatenate(
            [
                columns[:p] @ row_scores[0],
                design.in_sigma @ in_log_sigma,
                [(slope.log_det - np.vdot(changes, residuals) - absorbed) / 2],
                row_loops.strip_products(layout.strips, scores, u)
                - in_values
                + layout.in_precision(values, inverse, u, u),
            ]
        )
        if not (np.isfinite(value + gradient.sum()) and factor.definite):
            return Point.rejected(x)

        # The average information. Each parameter of the residual counts as one more column, c, of which
        # W c is minus the derivative of W times the residuals.
        moved = design.in_sigma * row_scores[0] + scale * precision.times(
            design.in_sigma * (scale * residuals[0])
        )
        moved, span = np.vstack([moved, -changes[:1]]), slice(p, self.problem.n_fixed)
        information = np.zeros((len(gradient),) * 2)
        information[span, span] = (
            moved / scale @ np.transpose([correlation.times(each) for each in moved / scale])
        )
        modes = Modes(layout, values, u[:1], scores[:1], curvature, -design.to_effects(moved), factor)
        energy = modes.marginalise(information[p:, p:])
        information[span] /= np.sqrt(2)
        information[:, span] /= np.sqrt(2)
        covariance.complete(values, gradient, information, energy)
        information[:p, :p] = products[:p, :p]
        modes = modes._replace(cross=np.concatenate([-sums[:-1], modes.cross]))
        return Point(x, value, *covariance.in_theta(theta, gradient, information), modes)

    def modes(self, point: Point) -> list[Modes]:
        return [point.modes]
