"""The damage along a linear stretch, and functions of it, with their derivatives to the third order.

I, b and repair are as in `path_dose`. The derivatives of I are moments of temperature and of age.
"""

import math

from tlsmixed.engine.dose import exponential_moments
from tlsmixed.numerics.jit import compiled

#: A function of b or z (x) and of repair (y), then its derivatives by x, y, xx, xy, yy, xxx, xxy, xyy, yyy.
Jet = tuple[float, float, float, float, float, float, float, float, float, float]

_LN10 = math.log(10)


@compiled
def stretch_sum(first: float, last: float, duration: float, b: float, repair: float) -> Jet:
    """I at the end of one linear stretch."""
    rise = b * (last - first) + repair * duration
    # From the end with the greater weight, temperature is p + dp s, and minus the age is q + dq s.
    p, dp, q, dq = (
        (last, first - last, 0.0, -duration) if rise >= 0 else (first, last - first, -duration, duration)
    )
    m0, m1, m2, m3 = exponential_moments(abs(rise))
    x0, x1, x2 = p * m0 + dp * m1, p * m1 + dp * m2, p * m2 + dp * m3
    y0, y1, y2 = q * m0 + dq * m1, q * m1 + dq * m2, q * m2 + dq * m3
    xx0, xx1, yy0, yy1 = p * x0 + dp * x1, p * x1 + dp * x2, q * y0 + dq * y1, q * y1 + dq * y2
    w = duration if p == 0 and q == 0 else duration * math.exp(b * p + repair * q)
    return (
        w * m0, w * x0, w * y0, w * xx0, w * (q * x0 + dq * x1), w * yy0,
        w * (p * xx0 + dp * xx1), w * (q * xx0 + dq * xx1),
        w * (p * yy0 + dp * yy1), w * (q * yy0 + dq * yy1),
    )  # fmt: skip


@compiled
def then(early: Jet, late: Jet, span: float, kept: float) -> Jet:
    """I after two parts of a path. The later one lasts `span`, which leaves the share `kept` of the other."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = early
    return (
        late[0] + kept * f,
        late[1] + kept * x,
        late[2] + kept * (y - span * f),
        late[3] + kept * xx,
        late[4] + kept * (xy - span * x),
        late[5] + kept * (yy - span * (2 * y - span * f)),
        late[6] + kept * xxx,
        late[7] + kept * (xxy - span * xx),
        late[8] + kept * (xyy - span * (2 * xy - span * x)),
        late[9] + kept * (yyy - span * (3 * yy - span * (3 * y - span * f))),
    )


@compiled
def composed(jet: Jet, f0: float, f1: float, f2: float, f3: float) -> Jet:
    """A function of a jet, from its own value and derivatives there."""
    _, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = jet
    return (
        f0, f1 * x, f1 * y, f1 * xx + f2 * x * x, f1 * xy + f2 * x * y, f1 * yy + f2 * y * y,
        f1 * xxx + 3 * f2 * xx * x + f3 * x * x * x,
        f1 * xxy + f2 * (xx * y + 2 * xy * x) + f3 * x * x * y,
        f1 * xyy + f2 * (yy * x + 2 * xy * y) + f3 * x * y * y,
        f1 * yyy + 3 * f2 * yy * y + f3 * y * y * y,
    )  # fmt: skip


@compiled
def log_of(jet: Jet) -> Jet:
    return composed(composed(jet, 1.0, 1 / jet[0], 0.0, 0.0), math.log(jet[0]), 1.0, -1.0, 2.0)


@compiled
def plus_line(jet: Jet, factor: float, b: float, temp: float) -> Jet:
    """``factor jet + b temp``."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = composed(jet, factor * jet[0], factor, 0.0, 0.0)
    return f + b * temp, x + temp, y, xx, xy, yy, xxx, xxy, xyy, yyy


@compiled
def growth_of(log_sum: Jet, temp: float, b: float, repair: float) -> Jet:
    """The derivative of log I in time, ``exp(b T) / I - repair``."""
    log_ratio = plus_line(log_sum, -1.0, b, temp)
    ratio = math.exp(log_ratio[0])
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = composed(log_ratio, ratio, ratio, ratio, ratio)
    return f - repair, x, y - 1, xx, xy, yy, xxx, xxy, xyy, yyy


@compiled
def at_turn(log_sum: Jet, temp: float, slope: float, b: float, repair: float) -> Jet:
    """log I where it turns from rising to falling. That time moves with b and repair, by `u` and `v`."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = log_sum
    _, gx, gy, gxx, gxy, gyy, _, _, _, _ = growth_of(log_sum, temp, b, repair)
    gt = repair * b * slope
    gtx, gty, gtt = gt * (temp - x) + repair * (slope - gx), -gt * y - repair * gy, gt * (b * slope - repair)
    u, v = -gx / gt, -gy / gt
    return (
        f, x, y, xx + gx * u, xy + gx * v, yy + gy * v,
        xxx + u * (3 * gxx + u * (3 * gtx + u * gtt)),
        xxy + gxx * v + u * (2 * gxy + 2 * gtx * v + u * (gty + gtt * v)),
        xyy + gyy * u + v * (2 * gxy + 2 * gty * u + v * (gtx + gtt * u)),
        yyy + v * (3 * gyy + v * (3 * gty + v * gtt)),
    )  # fmt: skip


@compiled
def in_z(jet: Jet, z: float, factor: float) -> Jet:
    """`factor` times a jet in b, as one in z."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = composed(jet, factor * jet[0], factor, 0.0, 0.0)
    v = 1 / z
    b1 = -_LN10 * v * v
    b2, b3 = -2 * b1 * v, 6 * b1 * v * v
    return (
        f, x * b1, y, xx * b1 * b1 + x * b2, xy * b1, yy,
        xxx * b1 * b1 * b1 + 3 * xx * b1 * b2 + x * b3, xxy * b1 * b1 + xy * b2, xyy * b1, yyy,
    )  # fmt: skip
