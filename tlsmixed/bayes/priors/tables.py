"""One factor of a prior on an unbounded scale q, with its log density there as a spline.

The spline holds the distribution's own density and both Jacobians. So compiled code needs to know no
distribution, and one from scipy is as fast as ours. Its knots are evenly spaced in
``asinh((q - centre) / scale)``.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.bayes.priors.factors import Factor
from tlsmixed.numerics.jit import compiled

STEP = 0.01
_GRID: Floats = STEP * np.arange(-1500.0, 1501.0)


@compiled
def bounded(q: float, lower: float, upper: float, unit: float) -> tuple[float, float]:
    """The link-scale value that q stands for, and its slope. Far from a single end it is linear in q."""
    if lower == -math.inf and upper == math.inf:
        return q, 1.0
    small = math.exp(-abs(q))
    near, far = small / (1 + small), 1 / (1 + small)
    if lower > -math.inf and upper < math.inf:
        width = upper - lower
        return (upper - width * near if q > 0 else lower + width * near), width * near * far
    if upper == math.inf:
        return lower + unit * (max(q, 0.0) + math.log1p(small)), unit * (far if q > 0 else near)
    return upper - unit * (max(-q, 0.0) + math.log1p(small)), unit * (near if q > 0 else far)


@compiled
def all_bounded(q: Floats, lower: float, upper: float, unit: float) -> Floats:
    out = np.empty((2, len(q)))
    for i in range(len(q)):
        out[0, i], out[1, i] = bounded(q[i], lower, upper, unit)
    return out


@compiled
def look_up(q: float, centre: float, scale: float, first: float, pieces: Floats) -> tuple[float, float]:
    """The log density and its slope. Past the last knot, millions of SDs out or at a limit, it is a line."""
    standard = (q - centre) / scale
    t = math.asinh(standard) - first
    inside = min(max(t, 0.0), STEP * len(pieces)) if t == t else 0.0
    at = min(int(inside / STEP), len(pieces) - 1)
    edge = standard if inside == t else math.sinh(inside + first)
    d, cubic, square, linear = inside - at * STEP, pieces[at, 0], pieces[at, 1], pieces[at, 2]
    slope = (linear + d * (2 * square + 3 * d * cubic)) / math.sqrt(1 + edge * edge)
    return pieces[at, 3] + d * (linear + d * (square + d * cubic)) + slope * (standard - edge), slope / scale


@dataclass(frozen=True, eq=False)
class Table:
    """The tabulated density of one factor."""

    factor: Factor

    @cached_property
    @np.errstate(all="ignore")
    def _quartiles(self) -> Floats:
        """On the link scale; NaN if the distribution has none within its limits."""
        factor = self.factor
        if not factor.distribution.proper:
            return np.full(3, np.nan)
        frozen = factor.distribution.scipy
        below, through = frozen.cdf(factor.limits)
        return np.sort(factor.link.forward(frozen.ppf(np.linspace(below, through, 5)[1:-1])))

    @cached_property
    def ends(self) -> tuple[float, float, float]:
        """The arguments of `bounded`."""
        spread = np.ptp(self._quartiles) if self.factor.link.name == "identity" else 1.0
        return (*map(float, self.factor.ends), float(spread) if 0 < spread < np.inf else 1.0)  # type: ignore[return-value]

    @np.errstate(all="ignore")
    def unbounded(self, linked: Floats) -> Floats:
        """The inverse of `bounded`. It is not finite at or beyond an end."""
        lower, upper, unit = self.ends
        if np.isfinite(lower) and np.isfinite(upper):
            return special.logit((linked - lower) / (upper - lower))
        if np.isinf(lower) and np.isinf(upper):
            return linked
        sign, gap = (1, (linked - lower) / unit) if np.isfinite(lower) else (-1, (upper - linked) / unit)
        return sign * (gap + np.log(-np.expm1(-gap)))

    @cached_property
    def frame(self) -> tuple[float, float]:
        """The centre and the scale of the knots."""
        lower, centre, upper = self.unbounded(self._quartiles)
        if not (np.isfinite(centre) and 0 < upper - lower < np.inf):
            return 0.0, 1.0
        plain = self.factor.link.name == "identity" and np.isinf(self.ends[:2]).all()
        return (
            (centre, upper - lower) if plain else (float(np.clip(centre, -20, 20)), min(upper - lower, 1.0))
        )

    @cached_property
    @np.errstate(all="ignore")
    def _knots(self) -> tuple[Floats, Floats, Floats]:
        """The knots, their q and the log density, as far out as rounding leaves that accurate."""
        factor, (centre, scale) = self.factor, self.frame
        q = centre + scale * np.sinh(_GRID)
        linked, stretch = all_bounded(q, *self.ends)
        stepped = factor.link.inverse(linked + 1e-20j)
        value, steepness = stepped.real, np.abs(stepped.imag) * 1e20
        height = factor.weight * (factor.distribution.log_kernel(value) + np.log(steepness)) + np.log(stretch)
        sound = np.isfinite(height) & (steepness > 1e-100) & (steepness < 1e100)
        for limit in filter(np.isfinite, factor.limits):
            sound &= np.abs(value - limit) > 1e-9 * abs(limit) + 1e-100
        for end in filter(np.isfinite, factor.ends):
            sound &= np.abs(linked - end) > 1e-9 * abs(end)
        if sound.sum() < 100:
            raise ValueError(
                f"The prior on {factor.name!r}, {factor.prior}, has no usable mass in its range."
            )
        kept = np.flatnonzero(sound & (height > height[sound].max() - 1e9))
        if kept[-1] - kept[0] >= len(kept):
            raise ValueError(
                f"The prior on {factor.name!r}, {factor.prior}, has gaps, which no chain can cross."
            )
        return (
            _GRID[kept],
            q[kept],
            height[kept] - height[len(_GRID) // 2 if sound[len(_GRID) // 2] else kept[0]],
        )

    @cached_property
    def spline(self) -> tuple[float, Floats]:
        """The first knot, and each piece's coefficients from the cubic one down."""
        from scipy.interpolate import CubicSpline

        knots, _, height = self._knots
        return knots[0], CubicSpline(knots, height).c.T

    def quantile(self, share: Floats) -> Floats:
        """The q below which each share of a proper factor lies."""
        from scipy.integrate import cumulative_trapezoid

        _, q, height = self._knots
        below = cumulative_trapezoid(np.exp(height - height.max()), q, initial=0)
        return np.interp(share * below[-1], below, q)
