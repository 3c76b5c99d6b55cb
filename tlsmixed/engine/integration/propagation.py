"""The marginal likelihood by expectation propagation (Minka 2001), for any pattern of random effects.

A sweep matches every site's factor to its cavity at once. At the fixed point the approximation is stationary
in the factors, so its gradient does not involve theirs.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.linear import Linear
from tlsmixed.engine.integration.site_nodes import SiteNodes
from tlsmixed.engine.integration.sites import Cavities, SiteFactors, SiteMoments, Sites
from tlsmixed.engine.integration.tilted import Tilted
from tlsmixed.engine.joint_density import Joint, Share
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.shards import Shard

_TOLERANCE = 1e-7  # of the relative change in any factor
#: After a move in the parameters, the share of its first change that may be left. A search needs no more
#: until its steps are small, and the value errs only by the square.
_REDUCTION = 1e-4
_SLIGHT = 2e-3  # a change in the factors that leaves the nodes as accurate as they were
_MAX_SWEEPS = 80
#: The fewest and the most sweeps that are remembered, and the numbers in them beyond which the fewest are.
_MEMORY, _MOST_REMEMBERED = (3, 8), 6e6
_LEAST_DAMPING = 0.25
#: Up to how many variance parameters their information is differenced, and over how many standard errors.
_FEW_VARIANCES, _NUDGE = 4, 0.01


class FixedPoint(NamedTuple):
    modes: Modes
    factors: SiteFactors
    cavities: Cavities
    nodes: list[SiteNodes]

    def predict(self, values: Floats, move: Floats) -> Floats:
        return self.modes.predict(values, move)


def _row_sites(shard: Shard) -> Integers:
    """The site of each row, before any are merged."""
    return shard.sites[1] if shard.pools is None else shard.sites[1][shard.pools]


def factors_of_rows(
    shards: Sequence[Shard], states: Sequence[FixedPoint], rows: Integers, part: Shard
) -> SiteFactors:
    """A warm start for a shard that has these `rows` of the others. Rows share a site's factor equally."""
    count, shares = shards[0].problem.design.shape[1], []
    for each in zip(*(state.factors for state in states), strict=True):
        whole = np.empty((count, *each[0].shape[1:]))
        for shard, own in zip(shards, each, strict=True):
            whole[shard.rows] = (own.T / np.bincount(_row_sites(shard))).T[_row_sites(shard)]
        sums = [np.bincount(_row_sites(part), column) for column in whole[rows].reshape(len(rows), -1).T]
        shares.append(np.array(sums, float).T.reshape(-1, *whole.shape[1:]))
    return SiteFactors(*shares)


class _Anderson:
    """Anderson's extrapolation of a fixed-point iteration, damped more after each setback."""

    def __init__(self, size: int) -> None:
        self._damping, memory = 1.0, int(np.clip(_MOST_REMEMBERED / size, *_MEMORY))
        self._last: tuple[Floats, Floats] | None = None
        #: From each sweep to the next, the change in where it ended, and in its residual.
        self._differences: deque[tuple[Floats, Floats]] = deque(maxlen=memory)

    def restart(self) -> None:
        self._last, self._damping = None, max(self._damping / 2, _LEAST_DAMPING)
        self._differences.clear()

    def advance(self, point: Floats, change: Floats, residual: Floats) -> Floats:
        """The next point. `residual` is the iteration's `change` on a scale that makes its parts compare."""
        if self._last and residual @ residual > 4 * self._last[1] @ self._last[1]:
            self.restart()
        last, end = self._last, point + self._damping * change
        self._last = end, residual
        if not last:
            return end
        self._differences.append((end - last[0], residual - last[1]))
        ends, residuals = zip(*self._differences, strict=True)
        products = np.array([[each @ other for other in (*residuals, residual)] for each in residuals])
        mix = np.linalg.lstsq(products[:, :-1], products[:, -1], 1e-12)[0]
        return end - sum(share * each for share, each in zip(mix, ends, strict=True))


def _settle(
    sites: Sites, tilted: Tilted, factors: SiteFactors, earlier: FixedPoint | None
) -> tuple[SiteFactors, Cavities, SiteMoments] | None:
    """Sweep until no factor changes. Factors that leave a density improper go halfway back."""
    proper = np.zeros_like(factors.flat())
    anderson, enough, size = _Anderson(len(proper)), 0.0, np.inf
    known = earlier.cavities if earlier and (earlier.modes.values == sites.values).all() else None
    for _ in range(_MAX_SWEEPS):
        cavities, known = known or sites.cavities(factors), None
        if cavities and (moments := tilted.moments(cavities, size > _SLIGHT)):
            matched = sites.matched(cavities, moments)
        if not (cavities and moments and np.isfinite(matched.linear.sum())):
            factors, size = factors.like((factors.flat() + proper) / 2), np.inf
            anderson.restart()
            continue
        proper = factors.flat()
        change = matched.flat() - proper
        residual = sites.relative(factors.like(change), matched, cavities)
        size = np.abs(residual).max()
        enough = enough or max(_TOLERANCE, _REDUCTION * min(size, 0.1) if earlier else 0)
        if size < enough:
            return factors, cavities, moments
        tilted.forget_cavities()
        del cavities, moments, matched  # a million sites' are worth freeing before the next are made
        factors = factors.like(anderson.advance(proper, change, residual))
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
        problem, sites, count = joint.problem, Sites(joint, values), len(beta)
        if is_warm := isinstance(earlier, FixedPoint):
            tilted = Tilted(joint, beta, earlier.nodes)
            settled = _settle(sites, tilted, earlier.factors, earlier)
        elif isinstance(earlier, SiteFactors):
            settled = _settle(sites, tilted := Tilted(joint, beta), earlier, None)
        else:
            start = earlier.predict(values, move) if earlier else np.zeros((1, joint.structure.n_latent))
            tilted = Tilted(joint, beta)
            settled = _settle(sites, tilted, sites.first_factors(beta, start), None)
        if not settled:
            return None
        factors, cavities, moments = settled
        if lean and is_warm:
            scores, cross = tilted.scores(), earlier.modes.cross
            gradient, information = joint.in_coefficients(scores, scores, True)
        else:
            averages = tilted.averages()
            gradient, information = joint.in_coefficients(averages.rows[1:], averages.rows, lean)
            information[:count, :count] += averages.information
            cross = sites.cross(averages.slopes)
        score, gradient[count:] = sites.in_lambda(factors, cavities)
        modes = Modes(joint.structure, values, cavities.u, score, cavities.curvature, cross, cavities.factor)
        state = FixedPoint(modes, factors, cavities, tilted.nodes)
        if not lean:  # the effects absorb their part, as they do in any Gaussian approximation
            problem.covariance.complete(values, gradient.copy(), information, modes.marginalise(information))
            if problem.covariance.size <= _FEW_VARIANCES and not isinstance(problem.density.curve, Linear):
                _observe_variances(joint, tilted, state, information)
        return Share(sites.log_likelihood(factors, cavities, moments), gradient, information, None, state)


def _observe_variances(joint: Joint, tilted: Tilted, state: FixedPoint, information: Floats) -> None:
    """Replace the information's rows for theta by differences of the gradient, each after one sweep.

    A Gaussian approximation cannot see that a steeper curve and a larger variance fit alike. A variance at
    zero keeps its expected information.
    """
    covariance, count = joint.problem.covariance, joint.problem.n_fixed
    theta = np.where(covariance.squared, state.modes.values**2, state.modes.values)
    steps = _NUDGE / np.sqrt(np.abs(information.diagonal()[count:]) + 1)

    def gradient_at(moved: Floats, known: Cavities | None = None) -> Floats:
        sites, factors = Sites(joint, covariance.from_entrywise(moved)), state.factors
        for is_last in (False, True):
            cavities, known = known or sites.cavities(factors), None
            if not (cavities and (moments := tilted.moments(cavities))):
                return np.full(len(information), np.nan)
            factors = factors if is_last else sites.matched(cavities, moments)
        scores = tilted.scores()
        gradient = joint.in_coefficients(scores, scores, True)[0]
        assert cavities
        gradient[count:] = sites.in_lambda(factors, cavities)[1] * covariance.slopes(sites.values)
        return gradient

    if (moving := np.flatnonzero((np.abs(theta) > 1e-6) & ~covariance.is_mapped)).size:
        here = gradient_at(theta, state.cavities)
        rows = np.array(
            [(here - gradient_at(theta + steps * (np.arange(len(theta)) == j))) / steps[j] for j in moving]
        )
        if np.isfinite(rows).all():
            at = count + moving
            rows[:, at] = (rows[:, at] + rows[:, at].T) / 2
            information[at], information[:, at] = rows, rows.T
