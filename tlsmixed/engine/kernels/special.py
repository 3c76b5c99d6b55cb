"""Special functions for row kernels. Each returns its value and its first three derivatives."""

import math

from tlsmixed.numerics.functions import ROUNDING, TINY
from tlsmixed.numerics.jit import compiled

#: A value and its first three derivatives.
Derivatives = tuple[float, float, float, float]

_SQRT_2PI = math.sqrt(2 * math.pi)


@compiled
def expit(x: float) -> Derivatives:
    small = math.exp(-abs(x))
    large = 1 / (1 + small)
    p, q = (large, small * large) if x > 0 else (small * large, large)
    first = p * q
    return p, first, first * (q - p), first * (1 - 6 * first)


@compiled
def softplus(x: float) -> Derivatives:
    """log(1 + exp(x)), with a small absolute error."""
    p, first, second, _ = expit(x)
    return (x if x > 0 else 0.0) + math.log(1 + math.exp(-abs(x))), p, first, second


@compiled
def wright_omega(x: float) -> Derivatives:
    """The w for which ``w + log w = x``, by Newton's method. It is meant for x from 1 up."""
    w = x - math.log(x)
    for _ in range(5):
        w *= (1 + x - math.log(w)) / (1 + w)
    return w, w / (1 + w), w / (1 + w) ** 3, w * (1 - 2 * w) / (1 + w) ** 5


@compiled
def absolute(x: float) -> Derivatives:
    return abs(x), math.copysign(1.0, x), 0.0, 0.0


@compiled
def above_zero(x: float) -> Derivatives:
    return (max(x, 0.0) if x > -ROUNDING else x) + TINY, 1.0, 0.0, 0.0


@compiled
def finite_exp(x: float) -> Derivatives:
    """exp(x), cut off where it would soon overflow, so that zero times it is still zero."""
    value = math.exp(min(x, 100.0))
    return value, value, value, value


@compiled
def ndtr(x: float) -> Derivatives:
    density = math.exp(-x * x / 2) / _SQRT_2PI
    return math.erfc(-x / math.sqrt(2.0)) / 2, density, -x * density, (x * x - 1) * density


@compiled
def gumbel_survival(x: float) -> Derivatives:
    """exp(-exp(x))."""
    e = math.exp(min(x, 7.0))
    first = -e * math.exp(-e)
    return math.exp(-e), first, first * (1 - e), first * (1 - e * (3 - e))


@compiled
def log_ndtr(x: float) -> Derivatives:
    if x > -12:
        p, density, _, _ = ndtr(x)
        value = math.log(p) if x < 0 else math.log1p(-ndtr(-x)[0])
        hazard = density / p
        excess = hazard + x
    else:  # Laplace's continued fraction for the Mills ratio
        excess = 0.0
        for depth in range(16, 0, -1):
            excess = depth / (excess - x)
        hazard = excess - x
        value = -x * x / 2 - math.log(hazard * _SQRT_2PI)
    return value, hazard, -hazard * excess, hazard * (excess * (excess + hazard) - 1)


@compiled
def log1mexp(x: float) -> Derivatives:
    """log(1 - exp(-x)), for x > 0."""
    first = 1 / math.expm1(x)
    second = -first * (1 + first)
    return -math.log1p(first), first, second, -second * (1 + 2 * first)


@compiled
def log_gumbel_below(x: float) -> Derivatives:
    """log(1 - exp(-exp(x)))."""
    if x < -40:
        return x, 1.0, 0.0, 0.0
    e = math.exp(min(x, 7.0))
    first = e / math.expm1(e)
    second = first * (1 - e - first)
    return log1mexp(e)[0], first, second, second * (1 - e - 2 * first) - first * e


@compiled
def beta_series(top: float, bottom: float, x: float) -> tuple[float, ...]:
    """The hypergeometric F(top, 1; bottom; x), the sum of (top)_n x^n / (bottom)_n, for 0 < x < 1.

    It has two arguments to differentiate by: see `symbolic.Bivariate` for the order of the results.
    """
    u0, u1, u2, u3, w1, w2, w3 = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    f00, f10, f01, f20, f11, f02, f30, f21, f12, f03 = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for n in range(1_000_000):
        # u is the term with its derivatives in top; w are its derivatives in bottom, relative to it.
        t, v = top + n, 1 / (bottom + n)
        r = x * v
        u0, u1, u2, u3 = r * t * u0, r * (t * u1 + u0), r * (t * u2 + 2 * u1), r * (t * u3 + 3 * u2)
        w1 -= v
        w2 -= 2 * v * w1
        w3 -= 3 * v * w2
        f00, f10, f20, f30 = f00 + u0, f10 + u1, f20 + u2, f30 + u3
        f01, f11, f21 = f01 + u0 * w1, f11 + u1 * w1, f21 + u2 * w1
        f02, f12, f03 = f02 + u0 * w2, f12 + u1 * w2, f03 + u0 * w3
        if not u0 + u1 > 1e-18 * (1 - x) * f00:
            break
    else:
        f00 = math.nan
    return f00, f10, f01, f20, f11, f02, f30, f21, f12, f03


@compiled
def log_gamma(x: float) -> Derivatives:
    """Stirling's series, after the recurrence has raised x to 10."""
    x = x if x > 0 else math.nan
    product, first, second, third = 1.0, 0.0, 0.0, 0.0
    while x < 10:
        v = 1 / x
        product, first, second, third = product * x, first - v, second + v * v, third - 2 * v * v * v
        x = x + 1
    v, log = 1 / x, math.log(x)
    d0, d1, d2, d3 = _stirling_remainder(v)
    w = v * v
    return (
        (x - 0.5) * log - x + math.log(_SQRT_2PI / product) + d0,
        first + log - v / 2 - w * d1,
        second + v + w / 2 + w * v * (2 * d1 + v * d2),
        third - w - w * v - w * w * (6 * d1 + v * (6 * d2 + v * d3)),
    )


@compiled
def _stirling_remainder(v: float) -> Derivatives:
    """log gamma(1 / v) less its leading terms, for v <= 0.1."""
    w = v * v
    return (
        v * (1 / 12 + w * (-1 / 360 + w * (1 / 1260 + w * (-1 / 1680 + w * (1 / 1188 - w * 691 / 360360))))),
        1 / 12 + w * (-1 / 120 + w * (1 / 252 + w * (-1 / 240 + w * (1 / 132 - w * 691 / 32760)))),
        v * (-1 / 60 + w * (1 / 63 + w * (-1 / 40 + w * (2 / 33 - w * 691 / 3276)))),
        -1 / 60 + w * (1 / 21 + w * (-1 / 8 + w * (14 / 33 - w * 691 / 364))),
    )


@compiled
def log1p_ratio(x: float) -> Derivatives:
    """log(1 + x) / x, which is 1 at x = 0."""
    if abs(x) < 0.05:  # Horner's rule on the power series, carrying the derivatives
        f0, f1, f2, f3 = 0.0, 0.0, 0.0, 0.0
        for power in range(15, -1, -1):
            f0, f1, f2, f3 = 1 / (power + 1) - x * f0, -f0 - x * f1, -2 * f1 - x * f2, -3 * f2 - x * f3
        return f0, f1, f2, f3
    v, c = 1 / x, 1 / (1 + x)
    f0 = math.log1p(x) * v
    f1 = (c - f0) * v
    f2 = (-c * c - 2 * f1) * v
    return f0, f1, f2, (2 * c * c * c - 3 * f2) * v


@compiled
def log_rising(r: float, count: float) -> Derivatives:
    """The sum of log(1 + j r) over j = 0 .. count - 1, with its derivatives in r >= 0.

    It stands for a difference of log gamma functions that would cancel as r goes to 0. The first terms are
    summed, and the rest follow from the Euler-Maclaurin formula.
    """
    summed = count if count <= 32 and r < 1e6 else min(count, 10.0)
    product, first, second, third = 1.0, 0.0, 0.0, 0.0
    j = 1.0
    while j < summed:
        factor = 1 + j * r
        w = j / factor
        product, first, second, third = product * factor, first + w, second - w * w, third + 2 * w * w * w
        j = j + 1
    value = math.log(product) if summed > 1 else 0.0
    if summed != count:
        end, start = _rising_primitive(r, count), _rising_primitive(r, summed)
        value, first = value + end[0] - start[0], first + end[1] - start[1]
        second, third = second + end[2] - start[2], third + end[3] - start[3]
    return value, first, second, third


@compiled
def _rising_primitive(r: float, t: float) -> Derivatives:
    x = t * r
    c = 1 / (1 + x)
    w = t * c
    l0, l1, l2, l3 = log1p_ratio(x)
    d0, d1, d2, d3 = _stirling_remainder(r * c)
    v1, v2, v3 = c * c, -2 * w * c * c, 6 * w * w * c * c
    return (
        t * (l0 - 1) + (t - 0.5) * x * l0 + d0,
        t * t * l1 + (t - 0.5) * w + d1 * v1,
        t * t * t * l2 - (t - 0.5) * w * w + d2 * v1 * v1 + d1 * v2,
        t * t * t * t * l3 + (2 * t - 1) * w * w * w + d3 * v1 * v1 * v1 + 3 * d2 * v1 * v2 + d1 * v3,
    )
