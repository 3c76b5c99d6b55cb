"""A `PriorDensity` on an unbounded scale q, as a cubic spline that compiled code can read.

The spline only interpolates that density, times the Jacobian of q. So compiled code needs to know no
distribution, and one from scipy is as fast as ours. Its knots are evenly spaced in
``asinh((q - centre) / scale)``.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.bayes.prior_density import PriorDensity
from tlsmixed.numerics.jit import compiled

STEP = 0.01
_GRID: Floats = STEP * np.arange(-1500.0, 1501.0)
_LEAST_KNOTS = 100
# Knots are dropped where the log density is this far below its peak.
_NEGLIGIBLE = 1e9


@compiled
def bounded(q: float, lower: float, upper: float, unit: float) -> tuple[float, float]:
    """The link-scale value that q stands for, and its derivative. Far from a single end it is linear in q."""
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
    """The log density and its derivative. Past the last knot, far out or at a limit, it is a line."""
    standard = (q - centre) / scale
    t = math.asinh(standard) - first
    inside = min(max(t, 0.0), STEP * len(pieces)) if t == t else 0.0
    at = min(int(inside / STEP), len(pieces) - 1)
    edge = standard if inside == t else math.sinh(inside + first)
    d, cubic, square, linear = inside - at * STEP, pieces[at, 0], pieces[at, 1], pieces[at, 2]
    slope = (linear + d * (2 * square + 3 * d * cubic)) / math.sqrt(1 + edge * edge)
    return pieces[at, 3] + d * (linear + d * (square + d * cubic)) + slope * (standard - edge), slope / scale


@dataclass(frozen=True, eq=False)
class DensitySpline:
    """The spline of one density. `subject` names its prior in messages."""

    density: PriorDensity
    subject: str

    @cached_property
    @np.errstate(all="ignore")
    def _quartiles(self) -> Floats:
        """On the link scale; NaN if the distribution has none within its limits."""
        density = self.density
        if not density.distribution.proper:
            return np.full(3, np.nan)
        frozen = density.distribution.scipy
        below, through = frozen.cdf(density.limits)
        return np.sort(density.link.forward(frozen.ppf(np.linspace(below, through, 5)[1:-1])))

    @cached_property
    def ends(self) -> tuple[float, float, float]:
        """The arguments of `bounded`."""
        spread = np.ptp(self._quartiles) if self.density.link.name == "identity" else 1.0
        return (*self.density.linked_limits, float(spread) if 0 < spread < np.inf else 1.0)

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
        plain = self.density.link.name == "identity" and np.isinf(self.ends[:2]).all()
        return (
            (centre, upper - lower) if plain else (float(np.clip(centre, -20, 20)), min(upper - lower, 1.0))
        )

    @cached_property
    @np.errstate(all="ignore")
    def _knots(self) -> tuple[Floats, Floats, Floats]:
        """The knots, their q and the log density, as far out as rounding leaves that accurate."""
        centre, scale = self.frame
        q = centre + scale * np.sinh(_GRID)
        linked, jacobian = all_bounded(q, *self.ends)
        height = self.density.linked_log_density(linked) + np.log(jacobian)
        usable, middle = np.isfinite(height), len(_GRID) // 2
        if usable.sum() < _LEAST_KNOTS:
            raise ValueError(f"The prior on {self.subject}, has no usable mass in its range.")
        kept = np.flatnonzero(usable & (height > height[usable].max() - _NEGLIGIBLE))
        if kept[-1] - kept[0] >= len(kept):
            raise ValueError(f"The prior on {self.subject}, has gaps, which no chain can cross.")
        return _GRID[kept], q[kept], height[kept] - height[middle if usable[middle] else kept[0]]

    @property
    def first_knot(self) -> float:
        return self._knots[0][0]

    @cached_property
    def pieces(self) -> Floats:
        """Each piece's coefficients, from the cubic one down."""
        from scipy.interpolate import CubicSpline

        knots, _, height = self._knots
        return CubicSpline(knots, height).c.T

    def quantile(self, share: Floats) -> Floats:
        """The q below which each share of a proper density lies."""
        from scipy.integrate import cumulative_trapezoid

        _, q, height = self._knots
        below = cumulative_trapezoid(np.exp(height - height.max()), q, initial=0)
        return np.interp(share * below[-1], below, q)
