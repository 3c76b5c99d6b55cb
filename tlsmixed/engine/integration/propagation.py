"""The marginal likelihood by expectation propagation (Minka 2001), for any pattern of random effects.

A sweep matches every site's factor to its cavity at once. At the fixed point the approximation is stationary
in the factors, so its gradient does not involve theirs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.engine.integration.expectations import Placed
from tlsmixed.engine.integration.sites import Cavities, SiteFactors, Sites
from tlsmixed.engine.joint_density import Joint, Share
from tlsmixed.engine.modes import Modes

_TOLERANCE = 3e-7  # of the relative change in any factor
#: After a move in the parameters, the share of its first change that may be left. A search needs no more
#: until its steps are small, and the value errs only by the square.
_REDUCTION = 1e-3
_MAX_SWEEPS = 80
_MEMORY = 8  # sweeps
_LEAST_DAMPING = 0.25
#: Up to how many variance parameters their information is differenced, and over how many standard errors.
_FEW_VARIANCES, _NUDGE = 4, 0.01


class FixedPoint(NamedTuple):
    modes: Modes
    factors: SiteFactors
    cavities: Cavities
    placed: Placed

    def predict(self, values: Floats, move: Floats) -> Floats:
        return self.modes.predict(values, move)


class _Anderson:
    """Anderson's extrapolation of a fixed-point iteration, damped more after each setback."""

    def __init__(self) -> None:
        self._damping = 1.0
        self._history: list[tuple[Floats, Floats, Floats]] = []

    def restart(self) -> None:
        self._history, self._damping = [], max(self._damping / 2, _LEAST_DAMPING)

    def advance(self, point: Floats, change: Floats, residual: Floats) -> Floats:
        """The next point. `residual` is the iteration's `change` on a scale that makes its parts compare."""
        if self._history and residual @ residual > 4 * self._history[-1][2] @ self._history[-1][2]:
            self.restart()
        self._history = [*self._history[-_MEMORY:], (point, change, residual)]
        points, changes, residuals = map(np.array, zip(*self._history, strict=True))
        differences, ends = np.diff(residuals, axis=0), points + self._damping * changes
        mix = np.linalg.lstsq(differences @ differences.T, differences @ residual, 1e-12)[0]
        return ends[-1] - mix @ np.diff(ends, axis=0)


def _settle(
    sites: Sites, factors: SiteFactors, earlier: FixedPoint | None
) -> tuple[SiteFactors, Cavities, Placed] | None:
    """Sweep until no factor changes. Factors that leave a density improper go halfway back."""
    last, placed = (earlier.cavities, earlier.placed) if earlier else (None, None)
    proper, anderson, enough = np.zeros_like(factors.flat()), _Anderson(), 0.0
    for _ in range(_MAX_SWEEPS):
        if cavities := sites.cavities(factors):
            carried = sites.carried(placed, last, cavities) if placed and last else None
            expected = sites.integrate(cavities, carried, False)
            matched = sites.matched(cavities, expected)
        if not cavities or not np.isfinite(expected.value + matched.linear.sum()):
            factors = factors.like((factors.flat() + proper) / 2)
            anderson.restart()
            continue
        proper, last, placed = factors.flat(), cavities, expected.placed
        change = matched.flat() - proper
        residual = sites.relative(factors.like(change), matched, cavities)
        size = np.abs(residual).max()
        enough = enough or max(_TOLERANCE, _REDUCTION * min(size, 0.1) if earlier else 0)
        if size < enough:
            return factors, cavities, placed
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
        problem, sites, count = joint.problem, Sites(joint, beta, values), len(beta)
        if isinstance(earlier, FixedPoint):
            settled = _settle(sites, earlier.factors, earlier)
        else:
            start = earlier.predict(values, move) if earlier else np.zeros((1, joint.structure.n_latent))
            settled = _settle(sites, sites.first_factors(start), None)
        if not settled:
            return None
        factors, cavities, placed = settled
        expected, size = sites.integrate(cavities, placed, True), len(joint.random)
        gradient, information = joint.in_coefficients(expected.rows[1:], expected.rows, lean)
        score, gradient[count:] = sites.in_lambda(factors, cavities)

        # What a site's s does not explain of its scores' variance is lost to the information. The effects
        # then absorb their part, as they do in any Gaussian approximation.
        slopes, covariances = (each[:, :, size:] for each in sites.regression(cavities, expected))
        explained = np.tensordot(slopes, covariances, ((0, 1), (0, 1)))
        information[:count, :count] += explained - expected.variance[size:, size:]
        cross = sites.cross(slopes)
        modes = Modes(joint.structure, values, cavities.u, score, cavities.curvature, cross, cavities.factor)
        state = FixedPoint(modes, factors, cavities, expected.placed)
        if not lean:
            problem.covariance.complete(values, gradient.copy(), information, modes.marginalise(information))
            if problem.covariance.size <= _FEW_VARIANCES and not isinstance(problem.density.curve, Linear):
                _observe_variances(joint, beta, state, information)
        return Share(sites.log_likelihood(factors, cavities, expected), gradient, information, None, state)


def _observe_variances(joint: Joint, beta: Floats, state: FixedPoint, information: Floats) -> None:
    """Replace the information's rows for theta by differences of the gradient, each after one sweep.

    A Gaussian approximation cannot see that a steeper curve and a larger variance fit alike. A variance at
    zero keeps its expected information.
    """
    covariance, count = joint.problem.covariance, len(beta)
    theta = np.where(covariance.squared, state.modes.values**2, state.modes.values)
    steps = _NUDGE / np.sqrt(np.abs(information.diagonal()[count:]) + 1)

    def gradient_at(moved: Floats) -> Floats:
        sites = Sites(joint, beta, covariance.from_entrywise(moved))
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

    if (moving := np.flatnonzero((np.abs(theta) > 1e-6) & ~covariance.is_mapped)).size:
        here = gradient_at(theta)
        rows = np.array(
            [(here - gradient_at(theta + steps * (np.arange(len(theta)) == j))) / steps[j] for j in moving]
        )
        if np.isfinite(rows).all():
            at = count + moving
            rows[:, at] = (rows[:, at] + rows[:, at].T) / 2
            information[at], information[:, at] = rows, rows.T
