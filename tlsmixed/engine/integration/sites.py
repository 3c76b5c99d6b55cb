"""The sites of expectation propagation, their Gaussian factors and their cavities.

A *site* is a set of rows whose predictors have the same random part s. Its likelihood is stood in for by a
Gaussian factor ``exp(g's - s'Ts / 2)``, so that the effects have a Gaussian density with the usual sparse
precision. Taking a site's own factor out of that leaves its *cavity*. Quadrature integrates the site's true
likelihood against the cavity, and the factor is set to give the same mean and covariance of s.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.factorisation import Factorisation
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
    factor: Factorisation
    inverse: Floats
    mean: Floats
    covariance: Floats
    centre: Floats
    root: Floats


class SiteMoments(NamedTuple):
    """The sum of the logs of the sites' integrals, and each one's moments, for ``s = centre + root v``.

    They are the means of v and of the score in s, the covariance of v, and that of v with the score.
    """

    value: float
    mean: Floats
    score: Floats
    covariance: Floats
    with_score: Floats


class Sites:
    """One shard's sites, at one value of Lambda."""

    def __init__(self, joint: Joint, values: Floats) -> None:
        self.joint, self.values = joint, values
        self.firsts, self._of_row, _ = joint.shard.sites
        self._size = len(joint.random)
        self._pairs = joint.problem.pair_rows[np.ix_(joint.random, joint.random)]

    def as_rows(self, slope: Floats, precision: Floats) -> Floats:
        """Derivatives in s, laid out like the kernel's output, with each site's at its first row."""
        rows = np.zeros((self.joint.problem.pair_rows.max() + 1, len(self._of_row)))
        for a, k in enumerate(self.joint.random):
            rows[1 + k][self.firsts] = slope[:, a]
            for b, pair in enumerate(self._pairs[a, : a + 1]):
                rows[pair][self.firsts] = -precision[:, a, b]
        return rows

    def _random_part(self, u: Floats) -> Floats:
        joint = self.joint
        shifts = joint.shifted(np.zeros((joint.problem.n_predictors, len(self._of_row))), self.values, u)
        return shifts[joint.random].take(self.firsts, axis=1).T

    def first_factors(self, beta: Floats, start: Floats) -> SiteFactors:
        """Laplace's factors, without any upward curvature. Failing modes, the rows are left out."""
        count, random = len(self.firsts), self.joint.random
        if not (search := self.joint.find_modes(self.joint.predictors(beta), self.values, start)):
            return SiteFactors(np.zeros((count, self._size)), np.zeros((count, self._size, self._size)))
        sums = np.array(
            [np.bincount(self._of_row, row) for row in search.rows[: self._pairs.max() + 1]], float
        )
        precision = stacks.semidefinite_part(-sums[self._pairs].transpose(2, 0, 1))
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
        covariance = joint.row_covariances(values, inverse).take(self.firsts, axis=2).transpose(2, 0, 1)
        wider = stacks.solve(identity - stacks.product(covariance, factors.precision), covariance)
        # Effects of lower rank than s, or a row that has none, leave a direction without variance.
        variances = covariance.diagonal(axis1=1, axis2=2)
        root = stacks.cholesky(
            wider + (1e-10 * variances + 1e-14 * variances.max(axis=0))[:, None] * identity
        )
        centre = mean - stacks.times(wider, factors.slope(mean))
        is_proper = np.isfinite(root.sum() + centre.sum())
        return Cavities(u, curvature, factor, inverse, mean, covariance, centre, root) if is_proper else None

    @staticmethod
    def matched(cavities: Cavities, moments: SiteMoments) -> SiteFactors:
        """The factors that match the sites' moments: the regression of a site's score on its s.

        Unlike a difference of precisions, that keeps its digits as the cavity narrows.
        """
        slopes = stacks.solve(cavities.root.mT, stacks.solve(moments.covariance, moments.with_score))
        precision = -(slopes + slopes.mT) / 2
        mean = cavities.centre + stacks.times(cavities.root, moments.mean)
        return SiteFactors(moments.score + stacks.times(precision, mean), precision)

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

    def relative(self, change: SiteFactors, factors: SiteFactors, cavities: Cavities) -> Floats:
        """A change in the factors, beside their precisions. So it counts where a variance is zero, too."""
        sizes = np.abs(factors.precision.diagonal(axis1=1, axis2=2))
        least = 1e-8 / cavities.covariance.max(axis=0).diagonal().clip(1e-6)
        scale = (sizes + sizes.mean(axis=0) + least) ** -0.5
        precision = change.precision * scale[:, None] * scale[..., None]
        return SiteFactors(change.slope(cavities.mean) * scale, precision).flat()

    def log_likelihood(self, factors: SiteFactors, cavities: Cavities, moments: SiteMoments) -> float:
        """The integral of all the factors, each scaled to have its site's integral against the cavity."""
        slope, covariance = factors.slope(cavities.centre), cavities.covariance
        own = ((factors.linear + slope) * cavities.centre + slope * stacks.times(covariance, slope)).sum()
        own += stacks.log_det(np.eye(self._size) - stacks.product(covariance, factors.precision)).sum()
        log_det = self.joint.structure.log_det_precision(self.values) - cavities.factor.log_det
        return moments.value + ((factors.linear * cavities.mean).sum() + log_det - own) / 2

    def cross(self, slopes: Floats) -> Floats:
        """The derivative of the score in b in each coefficient, from the `slopes` of rows' scores on s."""
        joint, problem = self.joint, self.joint.problem
        places = np.searchsorted(joint.random, np.arange(problem.n_predictors)).clip(max=self._size - 1)
        which, at_rows = self._size * problem.owners[:, None] + places, slopes.reshape(-1, len(self._of_row))
        return joint.structure.sum_by_level(joint.shard.design, which, np.ascontiguousarray(at_rows))
