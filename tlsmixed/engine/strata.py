"""A Gaussian linear model whose rows fall into strata, each with a residual variance of its own.

The strata's weights change with every step, so the rows are visited again, through a sparse Z. A variance
enters as an entry of Lambda does: it is its own coordinate, and can rest on zero.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine import sweeps
from tlsmixed.engine.covariance import average_to_expected
from tlsmixed.engine.linear import ONE_PREDICTOR, LinearGaussian
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.problem import Data, Point, Problem
from tlsmixed.engine.structure import Structure

#: Weights are the reciprocals of variances, so below this the likelihood is continued along its tangent.
LEAST_VARIANCE = 1e-6
# Within this many standard errors of a point, its approximate information in the variances still serves.
_NEARBY = 2e-3


def _sparse_design(structure: Structure, rows: int) -> Any:
    """Z', with a row for each level's effect."""
    from scipy.sparse import csr_array

    effect, row = structure.z.nonzero()
    places = structure.effects[effect, 2] + structure.cells[structure.effects[effect, 1], row]
    return csr_array((structure.z[effect, row], (places, row)), shape=(structure.n_effects, rows))


class Stratified(LinearGaussian):
    """The problem's last coefficients are the strata's variances, in the squares of their `units`."""

    resolution = 1e-4

    def __init__(self, problem: Problem, data: Data, start: Floats, strata: Integers, units: Floats) -> None:
        count = problem.n_fixed - len(units)
        self.problem, self._origin, self._restriction = problem, start[:count], None
        self.exact, self.levels = problem.is_mean, [[np.arange(size) for size in problem.levels]]
        self._estimated = np.flatnonzero(problem.is_mean & (problem.lower < problem.upper))
        self._strata, self._units, self._span = strata, units, slice(count, problem.n_fixed)
        self._members = (strata == np.arange(len(units))[:, None]).astype(float)
        self._sizes, self._precision = self._members.sum(axis=1), data.columns[1] / units[strata] ** 2
        self._structure = structure = Structure(
            problem.covariance, problem.terms, problem.codes, problem.levels, ONE_PREDICTOR
        )
        self._gather = _sparse_design(structure, len(strata))
        self._scatter = self._gather.T.tocsr()
        self._curvatures = np.array(
            [-structure.curvature(self._precision * each[None]) for each in self._members]
        )
        self._load(data)

    def _load(self, data: Data) -> None:
        design = self.problem.design[: len(self._origin)]
        self._columns = np.vstack([design, data.columns[0] - self._origin @ design]).T.copy()  # [X r]
        self._constant = data.constant - self._sizes @ np.log(self._units)
        rooted = self._columns * np.sqrt(self._precision)[:, None]
        parts = (rooted[self._strata == stratum] for stratum in range(len(self._units)))
        self._squares = np.array([part.T @ part for part in parts]).transpose(1, 2, 0).copy()

    def __call__(self, x: Floats, near: Point | None = None) -> Point:
        return self._point(x, near, concentrate=False)

    def concentrated(self, x: Floats, near: Point | None = None) -> Point:
        """The point with the best coefficients for the variances in `x`."""
        return self._point(x.copy(), near, concentrate=True)

    @np.errstate(all="ignore")
    def _point(self, x: Floats, near: Point | None, concentrate: bool) -> Point:
        structure, span, kept, p = self._structure, self._span, self._estimated, len(self._origin)
        variances = np.maximum(x[span], LEAST_VARIANCE)
        values, weights = (
            self.problem.covariance.values(x[span.stop :]),
            self._precision / variances[self._strata],
        )
        curvature = (1 / variances) @ self._curvatures
        factor = structure.factor(values, curvature)
        sums = np.ascontiguousarray((self._gather @ (self._columns * weights[:, None])).T)
        loads = structure.to_latents(values, sums)
        latents = factor.solve(loads.copy())
        squares = self._squares @ (1 / variances) - loads @ latents.T  # [X r]' V^-1 [X r]

        # Each row of `mixes` combines the columns into one whose square is in the likelihood.
        mixes = np.append(self._origin - x[:p], 1.0)[None]
        value = (
            self._constant
            + (structure.log_det_precision - factor.log_det - self._sizes @ np.log(variances)) / 2
        )
        if len(kept):
            root, failed = lapack.dpotrf(squares[kept[:, None], kept], lower=True)
            value += np.nan if failed else 0.0
            if concentrate:
                x[kept] += lapack.dpotrs(root, squares[kept] @ mixes[0], lower=True)[0]
                mixes[0, :p] = self._origin - x[:p]
            if self._restriction is not None:
                value += self._restriction - np.log(root.diagonal()).sum()
                mixes = np.concatenate([mixes, np.zeros((len(kept), p + 1))])
                mixes[1:, kept] = lapack.dtrtri(root, lower=True)[0]
        u = mixes @ latents
        residuals = self._columns @ mixes.T - self._scatter @ structure.to_effects(values, u).T
        pulls = residuals * weights[:, None]
        spreads = self._members @ (pulls[:, 0] * residuals[:, 0])
        value -= (spreads.sum() + u[0] @ structure.times_precision(u[:1])[0]) / 2

        scores = np.ascontiguousarray((self._gather @ pulls).T)
        in_curvature, in_values = sweeps.sandwich_slopes(
            structure.products, values, curvature, factor.inverse()
        )
        absorbed = self._curvatures @ in_curvature / variances
        in_variances = self._members @ np.einsum("im,im->i", pulls, residuals) + absorbed - self._sizes
        in_variances /= 2 * variances
        in_entries = sweeps.strip_products(structure.strips, scores, u) - in_values
        gradient = np.concatenate([pulls[:, 0] @ self._columns[:, :p], in_variances, in_entries])
        value += in_variances @ (x[span] - variances)
        if not (np.isfinite(value + gradient.sum()) and factor.definite):
            return Point.rejected(x)

        # A stratum's variance counts as one more column: its conditional residuals over that variance.
        cross = -(self._gather @ (self._members * pulls[:, 0]).T).T / variances[:, None]
        modes = Modes(structure, values, u[:1], scores[:1], curvature, np.ascontiguousarray(cross), factor)
        if near is not None and self._is_nearby(x, near):
            information = near.information.copy()
            gradient[span.stop :] *= self.problem.covariance.slopes(values)
        else:
            information = self._information(modes, gradient, spreads / variances, variances)
        information[:p, :p] = squares[:p, :p]
        return Point(x, value, gradient, information, (modes, sums[:-1]))

    @staticmethod
    def _is_nearby(x: Floats, near: Point) -> bool:
        """Whether this is only a nudge, as for a difference of the gradient."""
        return (x - near.x) ** 2 @ (np.abs(near.information.diagonal()) + 1) < _NEARBY**2

    def _information(self, modes: Modes, gradient: Floats, energy: Floats, variances: Floats) -> Floats:
        """The information in the variance parameters. The gradient is completed in place."""
        span, information = self._span, np.zeros((len(gradient),) * 2)
        information[span, span] = np.diag(energy / variances)
        of_effects = modes.marginalise(information[span.start :, span.start :])
        scale = average_to_expected(2 * gradient[span], energy)
        information[span] *= scale[:, None]
        information[:, span] *= scale
        self.problem.covariance.complete(modes.values, gradient, information, of_effects)
        return information

    def modes(self, point: Point) -> list[Modes]:
        """A point's modes, with the score's derivative in every coefficient."""
        modes, sums = point.modes
        return [modes._replace(cross=np.concatenate([-sums, modes.cross]))]
