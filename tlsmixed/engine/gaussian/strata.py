"""A Gaussian linear model whose rows fall into strata, each with a residual variance of its own.

The strata's weights change with every step, so the rows are visited again, through a sparse Z. A variance
enters as an entry of Lambda does: it is its own coordinate, and can rest on zero.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.covariance_factor import average_to_expected
from tlsmixed.engine.gaussian.coefficients import ClosedForm, LinearDesign
from tlsmixed.engine.gaussian.made_up_rows import Repeats, made_up_rows
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.problem import Data, Point, Problem

#: Weights are the reciprocals of variances, so below this the likelihood is continued along its tangent.
LEAST_VARIANCE = 1e-6


class _Rows(NamedTuple):
    """Real or made-up rows: ``[X r]``, its weighted sums by cell and its cross-products by stratum."""

    design: "_StratifiedDesign"
    columns: Floats
    by_cell: Floats
    products: Floats
    repeats: Repeats | None = None


class _StratumSums(NamedTuple):
    """The rows as they are and as few as can be, and the density's constant."""

    real: _Rows
    few: _Rows
    constant: float


class _StratifiedModes(NamedTuple):
    """What a point keeps, for its modes. They lack their `cross`, which most points never need."""

    design: "_StratifiedDesign"
    modes: Modes
    sums: Floats  # Z' W [X r]
    row_scores: Floats
    variances: Floats


def _sparse(values: Floats, rows: Integers, columns: Integers, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), shape=shape)


class _StratifiedDesign(LinearDesign):
    """Z, and the same with a column for each *cell*: the rows of one stratum that an effect acts on."""

    def __init__(
        self, problem: Problem, origin: Floats, precision: Floats, strata: Integers, units: Floats
    ) -> None:
        super().__init__(problem, origin)
        layout, count = self.layout, len(units)
        self.strata, self.units, self.sizes = strata, units, np.bincount(strata, minlength=count)
        self.precision = precision / units[strata] ** 2
        by_stratum = (self.precision * (strata == stratum) for stratum in range(count))
        self.curvatures = np.array([-layout.curvature(each[None]) for each in by_stratum])
        effect, row = layout.z.nonzero()
        places = layout.effects[effect, 2] + layout.cells[layout.effects[effect, 1], row]
        keys, cells = np.unique(places * count + strata[row], return_inverse=True)
        self.cell_effects, self.cell_strata = np.divmod(keys, count)
        z, numbers = layout.z[effect, row], np.arange(len(keys))
        self.z = _sparse(z, row, places, (len(strata), layout.n_effects))
        self.to_effects = self.z.T.tocsr()
        self.to_cells = _sparse(z, cells, row, (len(keys), len(strata)))
        self.join_cells = _sparse(
            np.ones(len(keys)), self.cell_effects, numbers, (layout.n_effects, len(keys))
        )

    def sums_of(self, data: Data) -> _StratumSums:
        columns = np.vstack([self.columns, self.residual(data)]).T.copy()
        real = few = self._rows(columns)
        if made_up := made_up_rows(self.problem, columns, self.precision, self.strata):
            ones = np.ones(len(self.units))
            design = _StratifiedDesign(made_up.problem, self.origin, made_up.precision, made_up.strata, ones)
            few = design._rows(made_up.columns)._replace(repeats=made_up.repeats)
        return _StratumSums(real, few, data.constant - float(self.sizes @ np.log(self.units)))

    def _rows(self, columns: Floats) -> _Rows:
        weighted = columns * self.precision[:, None]
        members = (self.strata == stratum for stratum in range(len(self.units)))
        products = np.stack([weighted[rows].T @ columns[rows] for rows in members], axis=-1)
        return _Rows(self, columns, self.to_cells @ weighted, products)


class Stratified(ClosedForm):
    """The problem's last coefficients are the strata's variances, in the squares of their `units`."""

    resolution = 1e-4
    row_cost = 1.0
    _nearby = 2e-3
    _design: _StratifiedDesign
    _sums: _StratumSums

    def __init__(self, design: LinearDesign, sums: _StratumSums, restriction: float | None = None) -> None:
        super().__init__(design, sums, restriction)
        self.exact, self._span = self.problem.is_mean, slice(len(design.origin), self.problem.n_fixed)

    @classmethod
    def of(cls, problem: Problem, data: Data, start: Floats, strata: Integers, units: Floats) -> Self:
        origin = start[: problem.n_fixed - len(units)]
        design = _StratifiedDesign(problem, origin, data.columns[1], strata, units)
        return cls(design, design.sums_of(data))

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        return self._point(self._sums.few, x, near, concentrate=False)

    def concentrated(self, x: Floats, near: Point | None = None) -> Point:
        """The point with the best coefficients for the variances in `x`."""
        return self._point(self._sums.few, x, near, concentrate=True)

    @np.errstate(all="ignore")
    def _point(self, rows: _Rows, x: Floats, near: Point | None, concentrate: bool) -> Point:
        (design, columns, by_cell, by_stratum, repeats), sizes = rows, self._design.sizes
        layout, covariance, span, p = design.layout, self.problem.covariance, self._span, self._span.start
        theta, variances = x[span.stop :], np.maximum(x[span], LEAST_VARIANCE)
        values, curvature = covariance.values(theta), (1 / variances) @ design.curvatures
        factor = layout.factor(values, curvature)
        sums = np.ascontiguousarray((design.join_cells @ (by_cell / variances[design.cell_strata, None])).T)
        loads = layout.to_latents(values, sums)
        latents = factor.solve(loads.copy())
        products = by_stratum @ (1 / variances) - loads @ latents.T
        x = self._at_best_coefficients(x, products) if concentrate else x
        contrasts, value = self._contrasts(x, products)

        # Residuals come from the rows, since cross-products lose their digits where a variance is near zero.
        u, residuals = contrasts @ latents, columns @ contrasts.T
        residuals -= design.z @ layout.to_effects(values, u).T
        weights = design.precision / variances[design.strata]
        row_scores, squares = weights * residuals[:, 0], weights * np.einsum("im,im->i", residuals, residuals)
        if repeats:
            log_det, inverse = repeats.determinant(layout, layout.hessian(values, curvature), factor)
        else:
            log_det, inverse = factor.log_det, factor.inverse()
        log_det += float(sizes @ np.log(variances)) - layout.log_det_precision(values)
        square = row_scores @ residuals[:, 0] + u[0] @ layout.times_precision(values, u[:1])[0]
        value += self._sums.constant - (log_det + square) / 2

        residuals *= weights[:, None]
        scores = np.ascontiguousarray((design.to_effects @ residuals).T)
        in_curvature, in_values = row_loops.sandwich_gradient(layout.products, values, curvature, inverse)
        in_values -= layout.in_precision(values, inverse, u, u)
        absorbed = design.curvatures @ in_curvature / variances
        in_variances = (np.bincount(design.strata, squares) + absorbed - sizes) / (2 * variances)
        in_entries = row_loops.strip_products(layout.strips, scores, u) - in_values
        gradient = np.concatenate([row_scores @ columns[:, :p], in_variances, in_entries])
        value += in_variances @ (x[span] - variances)
        if not (np.isfinite(value + gradient.sum()) and factor.definite):
            return Point.rejected(x)

        modes = Modes(layout, values, u[:1], scores[:1], curvature, sums[:0], factor)
        state = _StratifiedModes(design, modes, sums, row_scores, variances)
        if (information := self._information_nearby(x, near)) is not None:
            gradient = self._gradient_in_theta(theta, values, gradient)
        else:
            gradient, information = covariance.in_theta(theta, gradient, self._information(state, gradient))
        information[:p, :p] = products[:p, :p]
        return Point(x, value, gradient, information, state)

    def _cross(self, state: _StratifiedModes) -> Floats:
        """The derivative of the effects' score in each stratum's variance."""
        design = state.design
        cross = np.zeros((len(design.units), design.layout.n_effects))
        cross[design.cell_strata, design.cell_effects] = design.to_cells @ state.row_scores
        return cross / -state.variances[:, None]

    def _information(self, state: _StratifiedModes, gradient: Floats) -> Floats:
        """The information in the variance parameters. The gradient is completed in place.

        A stratum's variance counts as one more column: its conditional residuals over that variance.
        """
        design, span, information = state.design, self._span, np.zeros((len(gradient),) * 2)
        energy = np.bincount(design.strata, state.row_scores**2 / design.precision).astype(float)
        information[span, span] = np.diag(energy / state.variances)
        modes = state.modes._replace(cross=self._cross(state))
        of_effects = modes.marginalise(information[span.start :, span.start :])
        scale = average_to_expected(2 * gradient[span], energy)
        information[span] *= scale[:, None]
        information[:, span] *= scale
        self.problem.covariance.complete(modes.values, gradient, information, of_effects)
        return information

    def modes(self, point: Point) -> list[Modes]:
        """A point's modes, with the score's derivative in every coefficient."""
        state, real = point.modes, self._sums.real
        if state.design is not real.design:
            state = self._point(real, point.x, point, concentrate=False).modes
        return [state.modes._replace(cross=np.concatenate([-state.sums[:-1], self._cross(state)]))]
