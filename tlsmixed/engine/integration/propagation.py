"""The marginal likelihood by expectation propagation (Minka 2001), for any pattern of random effects.

A *site* is a set of rows whose predictors have the same random part s. Its likelihood is stood in for by a
Gaussian factor ``exp(g's - s'Ts / 2)``, so that the effects have a Gaussian density with the usual sparse
precision. Taking a site's own factor out of that leaves its *cavity*. Quadrature integrates the site's true
likelihood against the cavity, and the factor is set to give the same mean and covariance of s.

At the fixed point the approximation is stationary in the factors, so its gradient does not involve theirs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.engine import stacks, sweeps
from tlsmixed.engine.cholesky import Factor
from tlsmixed.engine.integration.expectations import Expectations, Placed
from tlsmixed.engine.integration.integrand import Directions, Integrand
from tlsmixed.engine.integration.nodes import Level
from tlsmixed.engine.joint import Joint, Share
from tlsmixed.engine.modes import Modes

_TOLERANCE = 3e-7  # of the relative change in any factor
#: After a move in the parameters, the share of its first change that may be left. A search needs no more
#: until its steps are small, and the value errs only by the square.
_REDUCTION = 1e-3
_FEW_VARIANCES, _NUDGE = 4, 0.01
_MAX_SWEEPS = 80
_MEMORY = 8  # the sweeps that Anderson's extrapolation draws on


class _Factors(NamedTuple):
    """Each site's g and T."""

    linear: Floats
    precision: Floats

    def flat(self) -> Floats:
        return np.concatenate([self.linear.ravel(), self.precision.ravel()])

    def like(self, flat: Floats) -> "_Factors":
        size = self.linear.size
        return _Factors(flat[:size].reshape(self.linear.shape), flat[size:].reshape(self.precision.shape))

    def slope(self, s: Floats) -> Floats:
        return self.linear - stacks.times(self.precision, s)


class Cavities(NamedTuple):
    """The Gaussian density of u; of each site's s under it; and of s without the site's own factor."""

    u: Floats
    curvature: Floats
    factor: Factor
    inverse: Floats
    mean: Floats
    covariance: Floats
    centre: Floats
    root: Floats


class FixedPoint(NamedTuple):
    modes: Modes
    factors: _Factors
    cavities: Cavities
    placed: Placed

    def predict(self, values: Floats, move: Floats) -> Floats:
        return self.modes.predict(values, move)


class Sites:
    """One shard's sites, at one value of the parameters."""

    def __init__(self, joint: Joint, beta: Floats, values: Floats) -> None:
        self.joint, self.values, self._fixed = joint, values, joint.predictors(beta)
        self.firsts, self._of_row, self._forest = joint.shard.sites
        self._size, self._pairs = (
            len(joint.random),
            joint.problem.pair_rows[np.ix_(joint.random, joint.random)],
        )
        self._shifts = Directions.of_columns(np.ones((self._size, len(self._of_row))), joint.random)

    def as_rows(self, slope: Floats, precision: Floats) -> Floats:
        """Derivatives in s, laid out like the kernel's output, with each site's at its first row."""
        rows = np.zeros((len(self.joint.problem.derivative_rows), len(self._of_row)))
        rows[1 + self.joint.random[:, None], self.firsts] = slope.T
        rows[self._pairs[..., None], self.firsts] = -precision.transpose(1, 2, 0)
        return rows

    def _random_part(self, u: Floats) -> Floats:
        return self.joint.shifted(np.zeros(self._fixed.shape), self.values, u)[self.joint.random].T[
            self.firsts
        ]

    def first_factors(self, start: Floats) -> _Factors:
        """Laplace's factors, without any upward curvature. Failing modes, the rows are left out."""
        count, random = len(self.firsts), self.joint.random
        if not (search := self.joint.find_modes(self._fixed, self.values, start)):
            return _Factors(np.zeros((count, self._size)), np.zeros((count, self._size, self._size)))
        sums = np.array([np.bincount(self._of_row, row) for row in search.rows[: self._pairs.max() + 1]])
        roots, vectors = np.linalg.eigh(-sums[self._pairs].transpose(2, 0, 1))
        precision = (vectors * np.maximum(roots, 0)[:, None]) @ vectors.mT
        return _Factors(sums[1 + random].T + stacks.times(precision, self._random_part(search.u)), precision)

    def cavities(self, factors: _Factors) -> Cavities | None:
        """None if these factors leave some density improper."""
        joint, structure, values = self.joint, self.joint.structure, self.values
        rows, identity = self.as_rows(*factors), np.eye(self._size)
        curvature = structure.curvature(rows)
        if not (factor := structure.factor(values, curvature)).definite:
            return None
        u, inverse = factor.solve(structure.to_latents(values, joint.score(rows[1:]))), factor.inverse()
        mean = self._random_part(u)
        covariance = joint.row_covariances(values, inverse).transpose(2, 0, 1)[self.firsts]
        wider = stacks.solve(identity - covariance @ factors.precision, covariance)
        # Effects of lower rank than s, or a row that has none, leave a direction without variance.
        variances = covariance.diagonal(axis1=1, axis2=2)
        root = stacks.cholesky(
            wider + (1e-10 * variances + 1e-14 * variances.max(axis=0))[:, None] * identity
        )
        centre = mean - stacks.times(wider, factors.slope(mean))
        is_proper = np.isfinite(root.sum() + centre.sum())
        return Cavities(u, curvature, factor, inverse, mean, covariance, centre, root) if is_proper else None

    def integrand(self, cavities: Cavities) -> Integrand:
        """Each site's likelihood, at ``s = centre + root v`` for a standard normal v."""
        fixed, loads = self._fixed.copy(), np.zeros((self._size, *self._fixed.shape))
        fixed[self.joint.random] += cavities.centre[self._of_row].T
        loads[:, self.joint.random] = cavities.root[self._of_row].T
        return Integrand(self.joint, self._forest, fixed, loads)

    def integrate(self, cavities: Cavities, placed: Placed | None, whole: bool) -> Expectations:
        """The scores are in s. If `whole`, those in the coefficients follow."""
        guess = stacks.solve(cavities.root, (cavities.mean - cavities.centre)[..., None]).ravel()
        directions = self._shifts
        if whole:
            values, owners = self.joint.shard.design, self.joint.problem.owners
            directions = Directions.of_columns(
                np.vstack([directions.values, values]), np.r_[directions.owners, owners]
            )
        return Expectations(self.integrand(cavities), directions, guess, placed, not whole)

    def regression(self, cavities: Cavities, expected: Expectations) -> tuple[Floats, Floats]:
        """The slopes on s of each site's scores, and the covariance of s with them."""
        shape = (len(self.firsts), self._size, -1)
        lower = np.tril(expected.with_ancestors().reshape(shape))
        covariances = expected.with_scores.reshape(shape)
        slopes = stacks.solve(cavities.root.mT, stacks.solve(lower + np.tril(lower, -1).mT, covariances))
        return slopes, cavities.root @ covariances

    def matched(self, cavities: Cavities, expected: Expectations) -> _Factors:
        """The factors that match the sites' moments: the regression of a site's score on its s.

        Unlike a difference of precisions, that keeps its digits as the cavity narrows.
        """
        slopes = self.regression(cavities, expected)[0][:, :, : self._size]
        precision = -(slopes + slopes.mT) / 2
        mean = cavities.centre + stacks.times(cavities.root, expected.mean.reshape(-1, self._size))
        return _Factors(
            expected.scores[: self._size, self._forest.roots].T + stacks.times(precision, mean), precision
        )

    def in_lambda(self, factors: _Factors, cavities: Cavities) -> tuple[Floats, Floats]:
        """The factors' score in b, and the gradient in the entries of Lambda of their Gaussian integral."""
        structure = self.joint.structure
        score = self.joint.score(self.as_rows(factors.slope(cavities.mean), factors.precision)[1:])
        in_determinant = sweeps.sandwich_slopes(
            structure.products, self.values, cavities.curvature, cavities.inverse
        )
        return score, sweeps.strip_products(structure.strips, score, cavities.u) - in_determinant[1]

    def carried(self, placed: Placed, old: Cavities, new: Cavities) -> Placed:
        """Nodes for a new cavity, at the same values of s. They still fit the site's own sharp features."""
        maps = stacks.solve(new.root, np.dstack([old.root, old.centre - new.centre]))
        nodes: list[Level] = []
        for depth, level in enumerate(placed.nodes):
            own = maps[level.latent // self._size]
            shifted = stacks.times(own[:, :, :depth], level.above) + own[:, :, -1]
            shift, stretch = (
                np.repeat(each, level.sizes) for each in (shifted[:, depth], own[:, depth, depth])
            )
            u, log_width = shift + stretch * level.u, level.log_width + np.log(stretch)
            nodes.append(
                level._replace(above=np.ascontiguousarray(shifted[:, :depth]), u=u, log_width=log_width)
            )
        return placed._replace(nodes=nodes)

    def settle(
        self, factors: _Factors, earlier: FixedPoint | None
    ) -> tuple[_Factors, Cavities, Placed] | None:
        """Update all factors at once until none changes, with Anderson's extrapolation."""
        last, placed = (earlier.cavities, earlier.placed) if earlier else (None, None)
        proper, damping, enough = factors.like(0 * factors.flat()), 1.0, 0.0
        points: list[Floats] = []
        changes: list[Floats] = []
        residuals: list[Floats] = []
        for _ in range(_MAX_SWEEPS):
            if cavities := self.cavities(factors):
                expected = self.integrate(
                    cavities, last and placed and self.carried(placed, last, cavities), False
                )
                change = factors.like(self.matched(cavities, expected).flat() - factors.flat())
            if not cavities or not np.isfinite(expected.value + change.linear.sum()):
                factors, damping = factors.like((factors.flat() + proper.flat()) / 2), max(damping / 2, 0.25)
                points, changes, residuals = [], [], []
                continue
            proper, last, placed = factors, cavities, expected.placed
            sizes = np.abs((factors.precision + change.precision).diagonal(axis1=1, axis2=2))
            scale = (
                sizes + sizes.mean(axis=0) + 1e-8 / cavities.covariance.max(axis=0).diagonal().clip(1e-6)
            ) ** -0.5
            relative = _Factors(
                change.slope(cavities.mean) * scale, change.precision * scale[:, None] * scale[..., None]
            )
            size = np.abs(residual := relative.flat()).max()
            enough = enough or max(_TOLERANCE, _REDUCTION * min(size, 0.1) if earlier else 0)
            if size < enough:
                return factors, cavities, placed
            for history, latest in (points, factors.flat()), (changes, change.flat()), (residuals, residual):
                history[:] = [*history[-_MEMORY:], latest]
            if len(residuals) > 1 and residual @ residual > 4 * residuals[-2] @ residuals[-2]:
                points, changes, residuals, damping = (
                    points[-1:],
                    changes[-1:],
                    residuals[-1:],
                    max(damping / 2, 0.25),
                )
            differences = np.diff(residuals, axis=0)
            mix = np.linalg.lstsq(differences @ differences.T, differences @ residual, 1e-12)[0]
            ends = np.array(points) + damping * np.array(changes)
            factors = factors.like(ends[-1] - mix @ np.diff(ends, axis=0))
        return None


@dataclass(frozen=True)
class Propagation:
    name = "expectation propagation"
    resolution = 3e-3  # coarse, because the factors settle only so far
    is_exact_in_coefficients = False
    serves_small_groups = True

    def conditional(self, state: FixedPoint) -> Modes:
        return state.modes

    def share(
        self, joint: Joint, earlier: Any, beta: Floats, values: Floats, move: Floats, lean: bool
    ) -> Share | None:
        structure, sites, size = joint.structure, Sites(joint, beta, values), len(joint.random)
        if isinstance(earlier, FixedPoint):
            settled = sites.settle(earlier.factors, earlier)
        else:
            start = earlier.predict(values, move) if earlier else np.zeros((1, structure.n_latent))
            settled = sites.settle(sites.first_factors(start), None)
        if not settled:
            return None
        factors, cavities, placed = settled
        u, curvature, factor, _, mean, spread, centre, _ = cavities
        expected = sites.integrate(cavities, placed, True)

        # Each factor is scaled to have its site's integral against the cavity.
        slope = factors.slope(centre)
        heights = ((factors.linear + slope) * centre + slope * stacks.times(spread, slope)).sum()
        heights += np.linalg.slogdet(np.eye(size) - spread @ factors.precision)[1].sum()
        gaussian = (factors.linear * mean).sum() + structure.log_det_precision - factor.log_det
        value = expected.value + (gaussian - heights) / 2

        gradient, information = joint.in_coefficients(expected.rows[1:], expected.rows, lean)
        score, gradient[len(beta) :] = sites.in_lambda(factors, cavities)

        # What a site's s does not explain of its scores' variance is lost to the information. The effects
        # then absorb their part, as they do in any Gaussian approximation.
        slopes, covariances = (each[:, :, size:] for each in sites.regression(cavities, expected))
        explained = np.tensordot(slopes, covariances, ((0, 1), (0, 1)))
        information[: len(beta), : len(beta)] += explained - expected.variance[size:, size:]
        at_rows = np.zeros((len(beta), size, joint.columns.shape[1]))
        at_rows[:, :, sites.firsts] = slopes.T
        places = np.searchsorted(joint.random, np.arange(joint.problem.n_predictors)).clip(max=size - 1)
        which = size * np.arange(len(beta))[:, None] + places
        cross = structure.sum_by_level(np.ones_like(joint.shard.design), which, np.concatenate(at_rows))
        modes = Modes(structure, values, u, score, curvature, cross, factor)
        state, covariance = FixedPoint(modes, factors, cavities, expected.placed), joint.problem.covariance
        if not lean:
            covariance.complete(values, gradient.copy(), information, modes.marginalise(information))
            if covariance.size <= _FEW_VARIANCES and not isinstance(joint.problem.density.curve, Linear):
                _observe_variances(joint, beta, state, information)
        return Share(value, gradient, information, None, state)


def _observe_variances(joint: Joint, beta: Floats, state: FixedPoint, information: Floats) -> None:
    """Replace the information's rows for theta by differences of the gradient, each after one sweep.

    A Gaussian approximation cannot see that a steeper curve and a larger variance fit alike. A variance at
    zero keeps its expected information.
    """
    covariance, count = joint.problem.covariance, len(beta)
    theta = np.where(covariance.squared, state.modes.values**2, state.modes.values)
    steps = _NUDGE / np.sqrt(np.abs(information.diagonal()[count:]) + 1)

    def gradient_at(moved: Floats) -> Floats:
        sites = Sites(joint, beta, covariance.values(moved))
        factors, last, placed = state.factors, state.cavities, state.placed
        for is_last in (False, True):
            if not (cavities := sites.cavities(factors)):
                return np.full(len(information), np.nan)
            expected = sites.integrate(cavities, sites.carried(placed, last, cavities), is_last)
            last, placed = cavities, expected.placed
            factors = factors if is_last else sites.matched(cavities, expected)
        gradient = joint.in_coefficients(expected.rows[1:], expected.rows, True)[0]
        gradient[count:] = sites.in_lambda(factors, last)[1] * covariance.slopes(sites.values)
        return gradient

    if (moving := np.flatnonzero(np.abs(theta) > 1e-6)).size:
        here = gradient_at(theta)
        rows = np.array(
            [(here - gradient_at(theta + steps * (np.arange(len(theta)) == j))) / steps[j] for j in moving]
        )
        if np.isfinite(rows).all():
            at = count + moving
            rows[:, at] = (rows[:, at] + rows[:, at].T) / 2
            information[at], information[:, at] = rows, rows.T
