"""The sites of expectation propagation, their Gaussian factors and their cavities.

A *site* is a set of rows whose predictors have the same random part s. Its likelihood is stood in for by a
Gaussian factor ``exp(g's - s'Ts / 2)``, so that the effects have a Gaussian density with the usual sparse
precision. Taking a site's own factor out of that leaves its *cavity*. Quadrature integrates the site's true
likelihood against the cavity, and the factor is set to give the same mean and covariance of s.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.integration.expectations import Expectations, Placed
from tlsmixed.engine.integration.integrand import Directions, Integrand
from tlsmixed.engine.integration.nodes import NodeLevel
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.cholesky import Cholesky
from tlsmixed.numerics import stacks


class SiteFactors(NamedTuple):
    """Each site's g and T."""

    linear: Floats
    precision: Floats

    def flat(self) -> Floats:
        return np.concatenate([self.linear.ravel(), self.precision.ravel()])

    def like(self, flat: Floats) -> "SiteFactors":
        size = self.linear.size
        return SiteFactors(flat[:size].reshape(self.linear.shape), flat[size:].reshape(self.precision.shape))

    def slope(self, s: Floats) -> Floats:
        return self.linear - stacks.times(self.precision, s)


class Cavities(NamedTuple):
    """The Gaussian density of u; of each site's s under it; and of s without the site's own factor."""

    u: Floats
    curvature: Floats
    factor: Cholesky
    inverse: Floats
    mean: Floats
    covariance: Floats
    centre: Floats
    root: Floats


class Sites:
    """One shard's sites, at one value of the parameters."""

    def __init__(self, joint: Joint, beta: Floats, values: Floats) -> None:
        self.joint, self.values, self._fixed = joint, values, joint.predictors(beta)
        self.firsts, self._of_row, self._forest = joint.shard.sites
        self._size = len(joint.random)
        self._pairs = joint.problem.pair_rows[np.ix_(joint.random, joint.random)]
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

    def first_factors(self, start: Floats) -> SiteFactors:
        """Laplace's factors, without any upward curvature. Failing modes, the rows are left out."""
        count, random = len(self.firsts), self.joint.random
        if not (search := self.joint.find_modes(self._fixed, self.values, start)):
            return SiteFactors(np.zeros((count, self._size)), np.zeros((count, self._size, self._size)))
        sums = np.array([np.bincount(self._of_row, row) for row in search.rows[: self._pairs.max() + 1]])
        roots, vectors = np.linalg.eigh(-sums[self._pairs].transpose(2, 0, 1))
        precision = (vectors * np.maximum(roots, 0)[:, None]) @ vectors.mT
        return SiteFactors(
            sums[1 + random].T + stacks.times(precision, self._random_part(search.u)), precision
        )

    def cavities(self, factors: SiteFactors) -> Cavities | None:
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

    def matched(self, cavities: Cavities, expected: Expectations) -> SiteFactors:
        """The factors that match the sites' moments: the regression of a site's score on its s.

        Unlike a difference of precisions, that keeps its digits as the cavity narrows.
        """
        slopes = self.regression(cavities, expected)[0][:, :, : self._size]
        precision = -(slopes + slopes.mT) / 2
        mean = cavities.centre + stacks.times(cavities.root, expected.mean.reshape(-1, self._size))
        return SiteFactors(
            expected.scores[: self._size, self._forest.roots].T + stacks.times(precision, mean), precision
        )

    def in_lambda(self, factors: SiteFactors, cavities: Cavities) -> tuple[Floats, Floats]:
        """The factors' score in b, and the gradient in the entries of Lambda of their Gaussian integral."""
        structure = self.joint.structure
        score = self.joint.score(self.as_rows(factors.slope(cavities.mean), factors.precision)[1:])
        in_determinant = row_loops.sandwich_gradient(
            structure.products, self.values, cavities.curvature, cavities.inverse
        )
        gradient = structure.in_precision(self.values, cavities.inverse, cavities.u, cavities.u)
        return score, gradient + row_loops.strip_products(
            structure.strips, score, cavities.u
        ) - in_determinant[1]

    def carried(self, placed: Placed, old: Cavities, new: Cavities) -> Placed:
        """Nodes for a new cavity, at the same values of s. They still fit the site's own sharp features."""
        maps = stacks.solve(new.root, np.dstack([old.root, old.centre - new.centre]))
        nodes: list[NodeLevel] = []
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

    def relative(self, change: SiteFactors, factors: SiteFactors, cavities: Cavities) -> Floats:
        """A change in the factors, beside their precisions. So it counts where a variance is zero, too."""
        sizes = np.abs(factors.precision.diagonal(axis1=1, axis2=2))
        least = 1e-8 / cavities.covariance.max(axis=0).diagonal().clip(1e-6)
        scale = (sizes + sizes.mean(axis=0) + least) ** -0.5
        precision = change.precision * scale[:, None] * scale[..., None]
        return SiteFactors(change.slope(cavities.mean) * scale, precision).flat()

    def log_likelihood(self, factors: SiteFactors, cavities: Cavities, expected: Expectations) -> float:
        """The integral of all the factors, each scaled to have its site's integral against the cavity."""
        slope, covariance = factors.slope(cavities.centre), cavities.covariance
        own = ((factors.linear + slope) * cavities.centre + slope * stacks.times(covariance, slope)).sum()
        own += np.linalg.slogdet(np.eye(self._size) - covariance @ factors.precision)[1].sum()
        log_det = self.joint.structure.log_det_precision(self.values) - cavities.factor.log_det
        return expected.value + ((factors.linear * cavities.mean).sum() + log_det - own) / 2

    def cross(self, slopes: Floats) -> Floats:
        """The derivative of the score in b in each coefficient, from that of each site's score in s."""
        joint, count = self.joint, slopes.shape[2]
        at_rows = np.zeros((count, self._size, len(self._of_row)))
        at_rows[:, :, self.firsts] = slopes.T
        places = np.searchsorted(joint.random, np.arange(joint.problem.n_predictors)).clip(max=self._size - 1)
        which = self._size * np.arange(count)[:, None] + places
        return joint.structure.sum_by_level(np.ones_like(joint.shard.design), which, np.concatenate(at_rows))
