"""Special functions that are sums or integrals, with their derivatives to the third order.

Those of two arguments return them in the order of `symbolic.Bivariate`. The derivatives of the log of a sum
are cumulants of its terms' own log derivatives, with the terms as weights.
"""

import math

import numpy as np

from tlsmixed.engine.kernels.special import Derivatives, log1mexp, log1p_ratio, log_gamma
from tlsmixed.numerics.jit import compiled

#: The share of a sum below which its falling terms are dropped.
_NEGLIGIBLE = 1e-17
_UNDEFINED = (math.nan,) * 10
# A rule for integrals from 0 to infinity: the trapezoid rule in t, for u = exp(t - exp(-t)).
_STEP = 1 / 6
_T = np.arange(-21, 150) * _STEP
_NODES = np.exp(_T - np.exp(-_T))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_T))

#: The sums of w, w g1, w (g1^2 + g2) and w (g1^3 + 3 g1 g2 + g3), for terms w with the log derivatives g.
Sums = tuple[float, float, float, float]


@compiled
def _added(sums: Sums, w: float, g1: float, g2: float, g3: float) -> Sums:
    s0, s1, s2, s3 = sums
    return s0 + w, s1 + w * g1, s2 + w * (g1 * g1 + g2), s3 + w * (g1 * (g1 * g1 + 3 * g2) + g3)


@compiled
def _log_of(sums: Sums) -> Derivatives:
    m1, m2, m3 = sums[1] / sums[0], sums[2] / sums[0], sums[3] / sums[0]
    return math.log(sums[0]), m1, m2 - m1 * m1, m3 - m1 * (3 * m2 - 2 * m1 * m1)


@compiled
def _chained(outer: Derivatives, x1: float, x2: float, x3: float) -> Derivatives:
    """A function of x, where x has these derivatives."""
    f0, f1, f2, f3 = outer
    return f0, f1 * x1, f2 * x1 * x1 + f1 * x2, f3 * x1**3 + 3 * f2 * x1 * x2 + f1 * x3


@compiled
def log_wright(a: float, log_z: float) -> tuple[float, ...]:
    """The log of the sum of ``z^j / (j! Gamma(j a))`` over j >= 1.

    It runs both ways from the largest term. Where many terms count, every few stand for the rest.
    """
    peak = max(np.rint(math.exp((log_z - a * math.log(a)) / (1 + a))), 1.0)
    if not (0 < a < math.inf and peak < 1e14 and math.isfinite(log_z)):
        return _UNDEFINED
    stride = max(np.floor(math.sqrt(peak / (1 + a)) / 3), 1.0)
    at_peak = log_gamma(peak * a)
    top, top_slope = peak * log_z - math.lgamma(peak + 1) - at_peak[0], -peak * at_peak[1]
    sums = (0.0, 0.0, 0.0, 0.0)
    d1, d2, d3, dg, dgg, ddg = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0  # moments with d = j - peak
    for step in (stride, -stride):
        j = peak + min(step, 0.0)
        while j >= 1:
            l0, l1, l2, l3 = log_gamma(j * a)
            w = math.exp(j * log_z - math.lgamma(j + 1) - l0 - top)
            d, g1, g2 = j - peak, -j * l1 - top_slope, -j * j * l2
            sums = _added(sums, w, g1, g2, -(j**3) * l3)
            d1, d2, d3 = d1 + w * d, d2 + w * d * d, d3 + w * d**3
            dg, dgg, ddg = dg + w * d * g1, dgg + w * d * (g1 * g1 + g2), ddg + w * d * d * g1
            if not w > _NEGLIGIBLE * sums[0]:
                break
            j += step
    total, (value, fa, faa, faaa) = sums[0], _log_of(sums)
    _, fz, fzz, fzzz = _log_of((total, d1, d2, d3))
    faz = dg / total - fa * fz
    faaz = dgg / total - fz * (faa + fa * fa) - 2 * fa * faz
    fazz = ddg / total - fa * (fzz + fz * fz) - 2 * fz * faz
    return top + value + math.log(stride), fa + top_slope, fz + peak, faa, faz, fzz, faaa, faaz, fazz, fzzz


@compiled
def _tail(
    side: float, own_side: float, relative: Sums, density: Derivatives, gx: float, gxx: float, gax: float
) -> tuple[float, ...]:
    """The log probability below x (`side` -1) or above it (1), with its derivatives in a shape a and in x.

    `density` is the log density g at x with its derivatives in a, and `relative` is the integral on
    `own_side` of the density over its value at x. The derivatives in x follow from the hazard.
    """
    g, ga, gaa, gaaa = density
    r0, r1, r2, r3 = _log_of(relative)
    f, fa, faa, faaa = g + r0, ga + r1, gaa + r2, gaaa + r3
    if side != own_side:
        f, fa, faa, faaa = _chained(log1mexp(-f), -fa, -faa, -faaa)
        r0, r1, r2 = f - g, fa - ga, faa - gaa
    h = -side * math.exp(-r0)
    v = gx - h
    return (
        f, fa, h, faa, -h * r1, h * v,
        faaa, h * (r1 * r1 - r2), h * (gax + r1 * (h - v)), h * (v * (v - h) + gxx),
    )  # fmt: skip


@compiled
def log_gamma_tail(a: float, log_x: float, side: float) -> tuple[float, ...]:
    """The log probability that a gamma variable of shape a and scale 1 is below x (`side` -1) or above it."""
    x, sums = math.exp(log_x), (0.0, 0.0, 0.0, 0.0)
    own_side = 1.0 if x > a + 1 else -1.0
    scale = 1 / (abs(x - a) + math.sqrt(a + 1))
    for k in range(len(_NODES)):
        u = scale * _NODES[k]
        # Upwards the variable is x (1 + u), and downwards x exp(-u). Either way d is the change in its log.
        d = math.log1p(u) if own_side > 0 else -u
        w = scale * _WEIGHTS[k] * math.exp((a - 1) * d - x * u if own_side > 0 else a * d - x * math.expm1(d))
        sums = _added(sums, w, d, 0.0, 0.0)
        if not w > _NEGLIGIBLE * sums[0]:
            break
    l0, l1, l2, l3 = log_gamma(a)
    return _tail(side, own_side, sums, (a * log_x - x - l0, log_x - l1, -l2, -l3), a - x, -x, 1.0)


@compiled
def log_student_constant(r: float) -> Derivatives:
    """The log of the density at 0 of Student's t with ``1 / r`` degrees of freedom, over the normal's."""
    if r < 0.03:
        s = r * r
        return (
            r * (-1 / 4 + s * (1 / 24 + s * (-1 / 20 + s * 17 / 112))),
            -1 / 4 + s * (1 / 8 + s * (-1 / 4 + s * 17 / 16)),
            r * (1 / 4 + s * (-1 + s * 51 / 8)),
            1 / 4 + s * (-3 + s * 255 / 8),
        )
    x = 1 / (2 * r)
    (a0, a1, a2, a3), (b0, b1, b2, b3) = log_gamma(x + 0.5), log_gamma(x)
    in_x = a0 - b0 - math.log(x) / 2, a1 - b1 - r, a2 - b2 + 2 * r * r, a3 - b3 - 8 * r**3
    return _chained(in_x, -2 * x * x, 8 * x**3, -48 * x**4)


@compiled
def _student_exponent(r: float, t: float) -> Derivatives:
    """``-(1 + r) log(1 + r t^2) / (2 r)``, with its derivatives in r."""
    q, c = t * t, 1 + r
    l0, l1, l2, l3 = log1p_ratio(r * q)
    h = -q / 2
    return h * c * l0, h * (l0 + c * q * l1), h * q * (2 * l1 + c * q * l2), h * q * q * (3 * l2 + c * q * l3)


@compiled
def log_student_tail(r: float, t: float, side: float) -> tuple[float, ...]:
    """The log probability that Student's t with ``1 / r`` df is below t (`side` -1) or above it."""
    (g0, g1, g2, g3), q, sums = _student_exponent(r, t), t * t, (0.0, 0.0, 0.0, 0.0)
    c = 1 / (1 + r * q)
    scale = 1 / (c * (1 + abs(t)))
    for k in range(len(_NODES)):
        e0, e1, e2, e3 = _student_exponent(r, abs(t) + scale * _NODES[k])
        w = scale * _WEIGHTS[k] * math.exp(e0 - g0)
        sums = _added(sums, w, e1 - g1, e2 - g2, e3 - g3)
        if not w > _NEGLIGIBLE * sums[0]:
            break
    c0, c1, c2, c3 = log_student_constant(r)
    density = g0 + c0 - math.log(2 * math.pi) / 2, g1 + c1, g2 + c2, g3 + c3
    gx, gxx, gax = -(1 + r) * t * c, -(1 + r) * (1 - r * q) * c * c, t * (q - 1) * c * c
    return _tail(side, math.copysign(1.0, t), sums, density, gx, gxx, gax)
