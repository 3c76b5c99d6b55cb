"""Where a profile reaches its cutoff.

An endpoint is first solved for directly (Venzon and Moolgavkar 1988): each step moves the other parameters
to their best and the target to the cutoff, together. If that does not end at a verified solution, slices
are cut outwards until they bracket the cutoff, reach a limit, or show that there is none. Where they give
out first, the profile is approached from outside.

Both work on the signed root of the deviance, which is nearly linear in the target.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.engine.newton import interior, learn, propose
from tlsmixed.engine.problem import Point
from tlsmixed.intervals.slices import Slice, Slicer
from tlsmixed.numerics import complex_step

_PRECISION = 3e-4  # of the signed root, before a last Newton step
_FAR = 50.0  # plausible steps from the estimate, beyond which a flat profile counts as open
_GIVEN_OUT, _ON_RIDGE = 5.0, 0.1  # the same once slices give out, and if the target is also undetermined
_CLOSE = 0.3  # of the signed root, within which the latest slice is the best start for the next
_RESOLUTION = 0.004  # the share of its distance from the estimate to which a jump is placed
_KINK = 1e-5  # the bracket, in standard errors, that ends the search where the tangent misleads
_LEVEL = 0.05  # the fall in log likelihood over that distance below which a slice lies on a plateau
_WALL = 1e4  # the fall over that distance, at the slope with which a ridge resists a push, that marks a wall
_HOPELESS = 4.0  # the multiple of the cutoff from which a search behind a wall need not converge
_CLOSING = 0.8  # the most of the way back to the origin that one stride takes
_OFFSETS = (0.1, 0.5, 0.02)  # the shares of that distance at which searches start beyond a ridge's end
_MOST_SLICES, _MOST_SETBACKS, _MOST_RIDGES = 80, 7, 4
_RIVALS_MATTER = 8.0  # deviance above the cutoff within which another maximum may shape the profile


class Endpoint(NamedTuple):
    """A working-scale value and how it ended: `crossed`, `limit`, `open` or `failed`."""

    value: float
    outcome: str
    detour: bool = False  # whether it lies on another maximum's ridge
    pole: str | None = None  # the parameter at some value of which an open target is infinite


def find_endpoint(slicer: Slicer, side: int, cutoff: float) -> Endpoint:
    """The endpoint below (`side` -1) or above (1) the estimate, on the working scale."""
    rivals = [each for each in slicer.rivals() if each.rise < cutoff + _RIVALS_MATTER][:3]
    if slicer.regular and not rivals and (value := _solve(slicer, side, np.sqrt(cutoff))) is not None:
        return Endpoint(value, "crossed")
    inner = max(
        [slicer.start, *(each for each in rivals if each.rise < cutoff)], key=lambda each: side * each.value
    )
    end = _outwards(slicer, side, cutoff, inner)._replace(detour=inner is not slicer.start)
    for rival in rivals:
        if end.outcome == "crossed" and (other := slicer.at(end.value, rival)).rise < cutoff - 0.01:
            further = _outwards(slicer, side, cutoff, other)._replace(detour=True)
            end = end if side * (further.value - end.value) < 0 else further
    return end


def _advance(rate: float, growth: float, root: float) -> float:
    """How far the target moves over a change in the root, if its `rate` grows by `growth` per unit moved."""
    exponent = min(max(growth * root, -3.0), 2.0)
    return rate * root * (np.expm1(exponent) / exponent if exponent else 1.0)


def _link_growth(slicer: Slicer, side: int) -> float:
    """The growth of the rate, were the profile quadratic on the target's link scale."""
    target, step = slicer.target, 1e-3 * side * slicer.spread
    behind, here, ahead = target.link.forward(target.natural(slicer.peak.value + step * np.array([-1, 0, 1])))
    growth = 2e3 * (2 * here - ahead - behind) / (ahead - behind)
    return growth if np.isfinite(growth) and abs(growth) > 1e-3 else 0.0


def _solve(slicer: Slicer, side: int, goal: float) -> float | None:
    fit, error = slicer.fit, np.sqrt(slicer.variance)
    problem, point, weight = fit.likelihood.problem, fit.optimum.point, 1e6 / slicer.variance
    correction = fit.optimum.information - point.information
    value, slope = complex_step.value_and_gradient(slicer.target.working, point.x)
    move, held = _advance(error, _link_growth(slicer, side), goal), weight * slope * slope[:, None]
    for _ in range(14):
        pushed = point._replace(gradient=point.gradient + weight * side * move * slope)
        old, old_slope = point, slope
        point = fit.objective(propose(problem, pushed, point.information + correction + held, 4.0)[0], old)
        value, slope = complex_step.value_and_gradient(slicer.target.working, point.x)
        distance, rise = side * (value - slicer.peak.value), slicer.rise(point)
        if not (distance > 0 and rise < 30 * goal**2 + 100 and np.isfinite(slope.sum())):
            return None

        # Hold the target, and see what the other parameters would gain and how hard they pull on it.
        held, information = weight * slope * slope[:, None], point.information + correction
        best, gain = propose(problem, point, information + held, 4.0)
        free = interior(problem, best)
        along = slope * free
        pull = float(along @ (point.gradient - information @ (best - point.x)) / (along @ along))
        gain -= pull**2 / weight / 2
        if not (side * pull < 0 and rise > 2 * gain):
            return None
        root = np.sqrt(rise - 2 * gain)
        rate = root / abs(pull)
        move = _advance(rate, (rate - error) / distance, goal - root)
        if abs(goal - root) < _PRECISION and abs(gain) < 1e-6:
            is_maximum = lapack.dpotrf((information + held)[free][:, free])[1] == 0
            return value + side * move if is_maximum else None
        correction = learn(correction, _lagrangian(old, pull * old_slope), _lagrangian(point, pull * slope))
    return None


def _lagrangian(point: Point, force: np.ndarray) -> Point:
    return point._replace(gradient=point.gradient - force)


def _newton(piece: Slice, side: int, goal: float) -> float:
    """Where the tangent of the root reaches the goal; NaN if the slice has no usable slope."""
    root = np.sqrt(piece.rise)
    usable = piece.converged and not piece.stuck and side * piece.slope < 0 < root
    return piece.value - (goal - root) * root / piece.slope if usable else np.nan


def _outwards(slicer: Slicer, side: int, cutoff: float, inner: Slice) -> Endpoint:
    """Follow a ridge from a slice inside the interval. Where it gives out, look for another beyond it."""
    for _ in range(_MOST_RIDGES):
        end = _bracket(slicer, side, cutoff, inner)
        if isinstance(end, Endpoint):
            return end
        inner, settled = end
        # Far out on a flat ridge, slices give out because it grows too narrow, with no limit in sight.
        if _is_open(slicer, side, cutoff, settled, _GIVEN_OUT):
            return Endpoint(side * np.inf, "open")
        beyond = _beyond(slicer, side, cutoff, inner)
        if beyond is None:
            break
        if beyond.rise >= cutoff or beyond.stuck:
            return Endpoint(beyond.value, "crossed" if beyond.rise >= cutoff else "limit")
        inner = beyond
    is_flat = slicer.undetermined and _is_open(slicer, side, cutoff, settled, _ON_RIDGE)
    return Endpoint(side * np.inf, "open") if is_flat else Endpoint(np.nan, "failed")


def _bracket(slicer: Slicer, side: int, cutoff: float, inner: Slice) -> Endpoint | tuple[Slice, Slice]:
    """Cut slices outwards until one is beyond the cutoff, and then between the last two.

    Each is aimed by the tangent, or else by a growing stride or by bisection. Any point below the cutoff is
    inside the interval, but only a converged slice proves one outside it. If the profile jumps, or slices
    stop making headway, this returns the furthest inside, and the furthest that converged.
    """
    goal, outer, stride = np.sqrt(cutoff), None, 2 * slicer.spread
    settled, latest, setbacks, run = inner, inner, 0, 0
    for _ in range(_MOST_SLICES):
        if outer is None and _is_open(slicer, side, cutoff, settled, _FAR):
            return Endpoint(side * np.inf, "open")
        aim = tangent = _newton(latest, side, goal)
        if outer is None:
            # On the way back from an estimate that has run off, strides shrink again towards the origin.
            if (ahead := side * (slicer.origin - inner.value)) > 0 and slicer.undetermined:
                stride = min(stride, max(_CLOSING * ahead, slicer.reach))
            aim = aim if 0 < side * (aim - inner.value) < stride else inner.value + side * stride
        elif not 0 < (aim - inner.value) / (outer.value - inner.value) < 1:
            aim = (inner.value + outer.value) / 2
        near = latest if aim == tangent and abs(np.sqrt(latest.rise) - goal) < _CLOSE else inner
        piece, has_leapt = slicer.at(aim, near, near.slope if near.converged or outer else 0.0), False
        if abs(np.sqrt(piece.rise) - goal) < _PRECISION and piece.converged and not piece.stuck:
            piece = slicer.at(piece.value, piece, piece.slope, verify=True)
            value = _newton(piece, side, goal)
            if abs(np.sqrt(piece.rise) - goal) < 10 * _PRECISION and np.isfinite(value):
                return Endpoint(value, "crossed")
            has_leapt = True  # to a higher ridge, of which earlier slices say nothing

        latest, step, progress = piece, abs(aim - inner.value), side * (piece.value - inner.value)
        is_inside = piece.rise < cutoff
        if is_inside and piece.stuck:
            return Endpoint(piece.value, "limit")
        if is_inside and progress > 0:
            inner, settled, run = piece, piece if piece.converged else settled, run + 1
            outer = outer if outer and side * (outer.value - inner.value) > 0 and not has_leapt else None
            has_arrived = piece.converged and progress > step / 2
            stride = max(stride, 3 * progress) if has_arrived else max(progress, step / 4)
            setbacks += not piece.converged
        elif not is_inside and piece.converged and progress > 0:
            outer, run = piece, 0
        else:
            outer, stride, setbacks = None, step / 4, setbacks + 1

        distance = slicer.distance(inner.value)
        gap = abs(outer.value - inner.value) if outer else np.inf
        jumps = outer is not None and gap < _RESOLUTION * distance and outer.rise > inner.rise + 1
        is_blocked = piece.rise < 0.98 * cutoff and progress < min(_RESOLUTION * distance, step / 2)
        if jumps or is_blocked or setbacks > _MOST_SETBACKS:
            break
        if outer and gap < _KINK * slicer.spread:
            return Endpoint(outer.value, "crossed")
        if outer and run >= 3:  # the outer slice may have slipped onto a lower ridge: cut it again from here
            outer, stride, run = None, 2 * gap, 0
    return inner, settled


def _beyond(slicer: Slicer, side: int, cutoff: float, last: Slice) -> Slice | None:
    """The profile just past the end of a ridge, reached from outside; None if no search there can be trusted.

    A curve that steepens into a step fits alike wherever the step lies between two assays, and no further.
    There the profile jumps, and only a search from the fit's starting values sees what lies behind.
    """
    distance = max(slicer.distance(last.value), slicer.spread / 10)
    least = _RESOLUTION * distance / 2
    pushed = slicer.at(last.value + side * least, last, width=least / 3)
    if pushed.rise < cutoff and (pushed.stuck or side * (pushed.value - last.value) > least / 2):
        return pushed
    # On a plateau a search sees no way up. That proves nothing, unless the ridge has itself met a wall.
    is_wall = pushed.rise > cutoff + 1 or abs(pushed.slope) * distance > _WALL
    for offset in distance * np.array(_OFFSETS):
        piece = slicer.afresh()
        for gap in np.geomspace(offset, least, 3):
            piece = slicer.at(last.value + side * gap, piece, width=gap / 3)
            has_passed = side * (piece.value - last.value) > gap / 2
            if piece.rise < cutoff and (has_passed or piece.stuck):
                return piece
            falls = is_wall or side * piece.slope * distance < -_LEVEL
            is_sure = piece.converged or (is_wall and _HOPELESS * cutoff < piece.rise < np.inf)
            if not (has_passed and falls and is_sure and not piece.stuck):
                break
        else:
            return piece
    return None


def _is_open(slicer: Slicer, side: int, cutoff: float, last: Slice, far: float) -> bool:
    """Whether the profile is still flat `far` plausible steps from the estimate.

    A level ridge need not be followed that far. But under separation the estimate has itself run far along
    a plateau, so the way back to the starting value does not count.
    """
    distance = abs(last.value - slicer.start.value)
    beyond = min(distance, side * (last.value - slicer.origin)) if slicer.undetermined else distance
    if slicer.undetermined and last.rise < 1e-3 and beyond > 4 * slicer.reach:
        return True
    flat = last.rise + 10 * max(-side * last.slope, 0) * distance < cutoff
    return beyond > slicer.reach * (far if flat else 1e8)
