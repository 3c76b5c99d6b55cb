"""Intervals of targets that can be infinite, by inverting the test of each value that they might have.

Under repair a lethal time is infinite below the incipient temperature, and near it no scale is close to
linear. But whether it exceeds a given time is the sign of a smooth function, its `Excess`. The interval holds
the values at which the interval of that function holds zero. For a profile that is the same interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tlsmixed.curves.links import IDENTITY
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.interval import Interval, limit_status
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target, with_effects

#: The steps, in the excess's own, over which a limit is sought. Beyond them it is infinite.
_STEPS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_PRECISION, _BEYOND = 1e-4, 1e-2
#: A limit of the excess that is this near zero only approaches it.
_ROUNDING = 1e-9

Method = Callable[[Sequence[Target], list[float]], list[Interval]]


def with_inversions(
    fit: Fit, targets: Sequence[Target], alphas: list[float], method: Method
) -> list[Interval]:
    """The rows of a table by this method, which is applied to the excess of any target that has one."""
    inverted = {k: _inverted(fit, each, alphas[k], method) for k, each in enumerate(targets) if each.excess}
    rest = [k for k in range(len(targets)) if not inverted.get(k)]
    direct = iter(method([targets[k] for k in rest], [alphas[k] for k in rest]))
    return [inverted.get(k) or next(direct) for k in range(len(targets))]


def _inverted(fit: Fit, target: Target, alpha: float, method: Method) -> Interval | None:
    """None if the target has no value, is held, or is beyond a Wald interval, which the method reports."""
    from scipy.optimize import brentq

    excess, x = target.excess, with_effects(fit.x, fit.blups, target.levels)
    estimate = float(target.value(x))
    assert excess
    if np.isnan(estimate):
        return None
    rows: dict[float, Interval] = {}

    def at(value: float) -> Interval:
        """The interval of the excess over a value on the link scale. It falls as the value rises."""
        if value not in rows:
            working = excess.over(target.link.inverse(np.float64(value)))
            plain = replace(target, working=working, natural=IDENTITY.inverse, link=IDENTITY, excess=None)
            rows[value] = method([plain], [alpha])[0]
        return rows[value]

    def is_borne_out(end: float, side: int) -> bool:
        """Whether a limit holds. Far out, where the target is about to be infinite, a profile can jam."""
        value, centre = target.link.forward(np.array([end, estimate])).tolist()
        if abs(value - centre) < _STEPS[0] * excess.step:
            return True
        beyond = at(value + side * _BEYOND * excess.step)
        return beyond.upper < 0 if side > 0 else beyond.lower > 0

    if np.isfinite(estimate):  # a profile that closes gives the same limits sooner
        (row,) = method([replace(target, excess=None)], [alpha])
        closes = "profile" in row.method and row.lower_status == row.upper_status == "crossed"
        if closes and is_borne_out(row.lower, -1) and is_borne_out(row.upper, 1):
            return row
    first = float(target.link.forward(np.float64(excess.usual if np.isinf(estimate) else estimate)))
    if at(first).lower_status == "fixed":
        return None
    if np.isinf(estimate) and "profile" not in at(first).method:
        moves = complex_step.gradient(excess.over(excess.usual), x)[: len(fit.x)] != 0
        if (moves & fit.estimated & ~fit.optimum.free).any():  # it is infinite because of that limit
            return None

    def limit(side: int) -> tuple[float, str]:
        def gap(value: float) -> float:
            return float(np.clip((at(value).lower, at(value).upper)[side], -1e3, 1e3))

        way, inner = int(np.sign(np.nan_to_num(gap(first)))), first
        for step in _STEPS:
            outer = inner + way * step * excess.step
            if np.isnan(gap(outer)):
                return np.nan, (at(outer).lower_status, at(outer).upper_status)[side]
            if way * gap(outer) < -_ROUNDING or not way:
                try:
                    root = brentq(gap, inner, outer, xtol=_PRECISION * excess.step) if way else inner
                except ValueError:  # a limit of the excess on the way is NaN
                    return np.nan, "failed"
                return float(target.link.inverse(root)), "crossed"
            if abs(gap(outer) - gap(inner)) < _ROUNDING:
                break
            inner = outer if way * gap(outer) > 0 else inner
        end = target.link.limits[way > 0]
        return end, limit_status(end)

    (lower, lower_status), (upper, upper_status) = limit(0), limit(1)
    note = next((row.note for row in rows.values() if row.note), None) if np.isnan(lower + upper) else None
    return Interval(estimate, lower, upper, at(first).method, at(first).df, lower_status, upper_status, note)
