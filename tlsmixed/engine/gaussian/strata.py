"""A Gaussian linear model whose rows fall into strata, each with a residual variance of its own.

The strata's weights change with every step, so the rows are visited again, through a sparse Z. A variance
enters as an entry of Lambda does: it is its own coordinate, and can rest on zero.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.covariance_factor import average_to_expected
from tlsmixed.engine.gaussian.closed_form import ONE_PREDICTOR, LinearGaussian
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.sparse_layout import Structure
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.problem import Data, Point, Problem

#: Weights are the reciprocals of variances, so below this the likelihood is continued along its tangent.
LEAST_VARIANCE = 1e-6
# Within this many standard errors of a point, its approximate information in the variances still serves.
_NEARBY = 2e-3


class _State(NamedTuple):
    """What a point keeps, for its modes. They lack their `cross`, which most points never need."""

    modes: Modes
    sums: Floats  # Z' W [X r]
    pulls: Floats  # each row's score
    variances: Floats


def _sparse(values: Floats, rows: Integers, columns: Integers, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), shape=shape)


class Stratified(LinearGaussian):
    """The problem's last coefficients are the strata's variances, in the squares of their `units`."""

    resolution = 1e-4
    row_cost = 1.0

    def __init__(self, problem: Problem, data: Data, start: Floats, strata: Integers, units: Floats) -> None:
        count = problem.n_fixed - len(units)
        self.problem, self._origin, self._restriction = problem, start[:count], None
        self.exact, self.levels = problem.is_mean, [[np.arange(size) for size in problem.levels]]
        self._estimated = np.flatnonzero(problem.is_mean & (problem.lower < problem.upper))
        self._strata, self._units, self._span = strata, units, slice(count, problem.n_fixed)
        self._sizes, self._precision = np.bincount(strata), data.columns[1] / units[strata] ** 2
        self._structure = structure = Structure(
            problem.covariance, problem.terms, problem.codes, problem.levels, ONE_PREDICTOR
        )
        by_stratum = (self._precision * (strata == stratum) for stratum in range(len(units)))
        self._curvatures = np.array([-structure.curvature(each[None]) for each in by_stratum])
        self._place_cells()
        self._load(data)

    def _place_cells(self) -> None:
        """Z, and the same with a column for each *cell*: the rows of one stratum that an effect acts on."""
        structure, count, rows = self._structure, len(self._units), len(self._strata)
        effect, row = structure.z.nonzero()
        places = structure.effects[effect, 2] + structure.cells[structure.effects[effect, 1], row]
        keys, cells = np.unique(places * count + self._strata[row], return_inverse=True)
        self._cell_effects, self._cell_strata = np.divmod(keys, count)
        z, numbers = structure.z[effect, row], np.arange(len(keys))
        self._z = _sparse(z, row, places, (rows, structure.n_effects))
        self._gather = self._z.T.tocsr()
        self._to_cells = _sparse(z, cells, row, (len(keys), rows))
        self._join = _sparse(
            np.ones(len(keys)), self._cell_effects, numbers, (structure.n_effects, len(keys))
        )

    def _load(self, data: Data) -> None:
        design = self.problem.design[: len(self._origin)]
        self._columns = np.vstack([design, data.columns[0] - self._origin @ design]).T.copy()  # [X r]
        self._constant = data.constant - float(self._sizes @ np.log(self._units))
        weighted = self._columns * self._precision[:, None]
        self._cell_sums = self._to_cells @ weighted
        members = (self._strata == stratum for stratum in range(len(self._units)))
        self._squares = np.stack([weighted[rows].T @ self._columns[rows] for rows in members], axis=-1)

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        return self._point(x, near, concentrate=False)

    def concentrated(self, x: Floats, near: Point | None = None) -> Point:
        """The point with the best coefficients for the variances in `x`."""
        return self._point(x.copy(), near, concentrate=True)

    def _mixes(self, x: Floats, squares: Floats, concentrate: bool) -> tuple[Floats, float]:
        """The combinations of [X r] whose squares are in the likelihood, and what restriction adds to it.

        With `concentrate`, the coefficients in `x` first move to their best.
        """
        kept, p = self._estimated, len(self._origin)
        mixes = np.append(self._origin - x[:p], 1.0)[None]
        if not len(kept):
            return mixes, 0.0
        root, failed = lapack.dpotrf(squares[kept[:, None], kept], lower=True)
        if concentrate:
            x[kept] += lapack.dpotrs(root, squares[kept] @ mixes[0], lower=True)[0]
            mixes[0, :p] = self._origin - x[:p]
        if failed or self._restriction is None:
            return mixes, np.nan if failed else 0.0
        mixes = np.concatenate([mixes, np.zeros((len(kept), p + 1))])
        mixes[1:, kept] = lapack.dtrtri(root, lower=True)[0]
        return mixes, self._restriction - np.log(root.diagonal()).sum()

    @np.errstate(all="ignore")
    def _point(self, x: Floats, near: Point | None, concentrate: bool) -> Point:
        structure, covariance, span, p = (
            self._structure,
            self.problem.covariance,
            self._span,
            len(self._origin),
        )
        variances, values = np.maximum(x[span], LEAST_VARIANCE), covariance.values(x[span.stop :])
        curvature, weights = (1 / variances) @ self._curvatures, self._precision / variances[self._strata]
        factor = structure.factor(values, curvature)
        sums = np.ascontiguousarray((self._join @ (self._cell_sums / variances[self._cell_strata, None])).T)
        loads = structure.to_latents(values, sums)
        latents = factor.solve(loads.copy())
        squares = self._squares @ (1 / variances) - loads @ latents.T  # [X r]' V^-1 [X r]
        mixes, value = self._mixes(x, squares, concentrate)

        # Residuals come from the rows, since cross-products lose their digits where a variance is near zero.
        u, residuals = mixes @ latents, self._columns @ mixes.T
        residuals -= self._z @ structure.to_effects(values, u).T
        pulls, spreads = weights * residuals[:, 0], weights * np.einsum("im,im->i", residuals, residuals)
        log_det = factor.log_det - structure.log_det_precision + self._sizes @ np.log(variances)
        value += (
            self._constant
            - (log_det + pulls @ residuals[:, 0] + u[0] @ structure.times_precision(u[:1])[0]) / 2
        )

        residuals *= weights[:, None]
        scores = np.ascontiguousarray((self._gather @ residuals).T)
        in_curvature, in_values = row_loops.sandwich_gradient(
            structure.products, values, curvature, factor.inverse()
        )
        absorbed = self._curvatures @ in_curvature / variances
        in_variances = (np.bincount(self._strata, spreads) + absorbed - self._sizes) / (2 * variances)
        in_entries = row_loops.strip_products(structure.strips, scores, u) - in_values
        gradient = np.concatenate([pulls @ self._columns[:, :p], in_variances, in_entries])
        value += in_variances @ (x[span] - variances)
        if not (np.isfinite(value + gradient.sum()) and factor.definite):
            return Point.rejected(x)

        state = _State(
            Modes(structure, values, u[:1], scores[:1], curvature, sums[:0], factor), sums, pulls, variances
        )
        if near is not None and (x - near.x) ** 2 @ (np.abs(near.information.diagonal()) + 1) < _NEARBY**2:
            information = near.information.copy()
            gradient[span.stop :] *= covariance.slopes(values)
            gradient = covariance.rows_in_theta(x[span.stop :], gradient)
        else:
            information = self._information(state, gradient)
            gradient, information = covariance.in_theta(x[span.stop :], gradient, information)
        information[:p, :p] = squares[:p, :p]
        return Point(x, value, gradient, information, state)

    def _cross(self, state: _State) -> Floats:
        """The derivative of the effects' score in each stratum's variance."""
        cross = np.zeros((len(self._units), self._structure.n_effects))
        cross[self._cell_strata, self._cell_effects] = self._to_cells @ state.pulls
        return cross / -state.variances[:, None]

    def _information(self, state: _State, gradient: Floats) -> Floats:
        """The information in the variance parameters. The gradient is completed in place.

        A stratum's variance counts as one more column: its conditional residuals over that variance.
        """
        span, information = self._span, np.zeros((len(gradient),) * 2)
        energy = np.bincount(self._strata, state.pulls**2 / self._precision).astype(float)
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
        state = point.modes
        return [state.modes._replace(cross=np.concatenate([-state.sums[:-1], self._cross(state)]))]
