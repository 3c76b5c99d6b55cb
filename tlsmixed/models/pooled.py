"""Least squares for a curve with one value of each parameter, to turn a rough start into a good one."""

from collections.abc import Callable, Iterator

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.numerics import complex_step

#: Beyond this condition number of the scaled slopes, a search has run off along a ridge or onto a plateau.
_RIDGE = 1e5
#: At a minimum, the slopes explain no more than this share of the residuals.
_STATIONARY = 0.05
_RESTARTS = 3
_FACTORS = (0.2, 5.0, 0.02, 50.0, -1.0)


def pooled_fits(
    residuals: Callable[[Floats], Floats], given: Floats, free: Flags, allowed: Callable[[Floats], bool]
) -> list[Floats]:
    """Well-determined, `allowed` minima: the one near the `given` values, or else others, the least first.

    Others are sought by rescaling each value in turn. The given values then stay among them, since a rescaled
    search may have crossed into a region that the caller did not mean.
    """
    if not free.any():
        return [given]
    first = descend(residuals, given, free)
    if first is not None and allowed(first):
        return [first]
    others = (descend(residuals, start, free) for start in _rescaled(given, free))
    found = [each for each in others if each is not None and allowed(each)]
    best = [min(found, key=lambda values: np.sum(residuals(values) ** 2))] if found else []
    candidates = [given, *best] if allowed(given) or not found else best
    return sorted(candidates, key=lambda values: np.sum(residuals(values) ** 2))


def _rescaled(given: Floats, free: Flags) -> Iterator[Floats]:
    for factor in _FACTORS:
        for chosen in (free, *np.eye(len(given), dtype=bool)[free & (given != 0)]):
            yield np.where(chosen, factor * given, given)


def descend(residuals: Callable[[Floats], Floats], start: Floats, free: Flags) -> Floats | None:
    """Levenberg-Marquardt steps, which ignore units. None unless they end at a clear minimum."""
    from scipy.optimize import least_squares

    def placed(values: Floats) -> Floats:
        whole = start.copy()
        whole[free] = values
        return whole

    def finite(values: Floats) -> Floats:
        return np.nan_to_num(residuals(placed(values)), nan=1e100).clip(-1e100, 1e100)

    def jacobian(values: Floats) -> Floats:
        return np.nan_to_num(complex_step.jacobian(residuals, placed(values))[:, free], posinf=0, neginf=0)

    if len(finite(start[free])) < free.sum():
        return None
    # A search keeps the largest slopes that it has met as its scales. So after a start where the curve is
    # huge, its steps are tiny and it stops early, and a new search must take over.
    values = start[free]
    for _ in range(_RESTARTS):
        end = least_squares(finite, values, jacobian, method="lm", x_scale="jac", max_nfev=200)
        values, lengths = end.x, np.linalg.norm(end.jac, axis=0)
        if not (end.success and end.cost < 1e150 and ((lengths > 0) & (lengths < np.inf)).all()):
            return None
        explained = end.jac / lengths @ np.linalg.lstsq(end.jac / lengths, end.fun)[0]
        rounding = 1e-10 * np.linalg.norm(lengths * values)
        if np.linalg.norm(explained) <= _STATIONARY * np.linalg.norm(end.fun) + rounding:
            break
    else:
        return None
    # On a plateau, even doubling a parameter would do nothing.
    moves = lengths * np.maximum(np.abs(end.x), np.abs(start[free]))
    flat = (moves < 1e-8 * np.linalg.norm(end.fun)) & (start[free] != 0)
    return placed(end.x) if np.linalg.cond(end.jac / lengths) < _RIDGE and not flat.any() else None
