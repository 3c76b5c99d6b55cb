"""Where a profile reaches its cutoff.

An endpoint is first solved for directly (Venzon and Moolgavkar 1988): each step moves the other parameters
to their best and the target to the cutoff, together. If that does not end at a verified solution, slices
are cut outwards until they bracket the cutoff, reach a limit, or show that there is none.

Both work on the signed root of the deviance, which is nearly linear in the target.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.engine.newton import interior, learn, propose
from tlsmixed.engine.problem import Point
from tlsmixed.inference.slices import Slice, Slicer
from tlsmixed.inference.target import value_and_slope

_PRECISION = 3e-4  # of the signed root, before a last Newton step
_FAR = 50.0  # plausible steps from the estimate, beyond which a flat profile counts as open
_WALL = 1e4  # the fall in log likelihood, at a ridge's last slope, over its whole length
_RIVALS_MATTER = 8.0  # deviance above the cutoff within which another maximum may shape the profile


class Endpoint(NamedTuple):
    """A working-scale value and how it ended: `crossed`, `limit`, `open` or `failed`."""

    value: float
    outcome: str
    detour: bool = False  # whether it lies on another maximum's ridge


def find_endpoint(slicer: Slicer, side: int, cutoff: float) -> Endpoint:
    """The endpoint below (`side` -1) or above (1) the estimate, on the working scale."""
    rivals = [each for each in slicer.rivals() if each.rise < cutoff + _RIVALS_MATTER][:3]
    if slicer.regular and not rivals and (value := _solve(slicer, side, np.sqrt(cutoff))) is not None:
        return Endpoint(value, "crossed")
    inner = max(
        [slicer.start, *(each for each in rivals if each.rise < cutoff)], key=lambda each: side * each.value
    )
    end = _bracket(slicer, side, cutoff, inner)._replace(detour=inner is not slicer.start)
    for rival in rivals:
        if end.outcome == "crossed" and (other := slicer.at(end.value, rival)).rise < cutoff - 0.01:
            further = _bracket(slicer, side, cutoff, other)._replace(detour=True)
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
    value, slope = value_and_slope(slicer.target.working, point.x)
    move, held = _advance(error, _link_growth(slicer, side), goal), weight * slope * slope[:, None]
    for _ in range(14):
        pushed = point._replace(gradient=point.gradient + weight * side * move * slope)
        old, old_slope = point, slope
        point = fit.objective(propose(problem, pushed, point.information + correction + held, 4.0)[0], old)
        value, slope = value_and_slope(slicer.target.working, point.x)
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


def _bracket(slicer: Slicer, side: int, cutoff: float, inner: Slice) -> Endpoint:
    """Any point above the cutoff is inside the interval, but only a converged slice proves one outside it."""
    goal, outer, most = np.sqrt(cutoff), None, 2 * slicer.spread
    settled, latest, setbacks, run = inner, inner, 0, 0
    for _ in range(80):
        if outer is None and _is_open(slicer, side, cutoff, settled, _FAR):
            return Endpoint(side * np.inf, "open")
        if setbacks > 5:
            break
        aim = tangent = _newton(latest, side, goal)
        if outer is None:
            aim = aim if 0 < side * (aim - inner.value) < most else inner.value + side * most
        elif not 0 < (aim - inner.value) / (outer.value - inner.value) < 1:
            aim = (inner.value + outer.value) / 2
        near = latest if aim == tangent and abs(np.sqrt(latest.rise) - goal) < 0.3 else inner
        latest = piece = slicer.at(aim, near, near.slope if near.converged or outer else 0.0)
        if (value := _verified(slicer, piece, side, goal)) is not None:
            return Endpoint(value, "crossed")

        step, progress = abs(aim - inner.value), side * (piece.value - inner.value)
        if piece.rise < cutoff and piece.stuck:
            return Endpoint(piece.value, "limit")
        if piece.rise < cutoff and progress > 0:
            inner, settled, run = piece, piece if piece.converged else settled, run + 1
            most = max(most, 3 * progress) if piece.converged else max(progress, step / 4)
            setbacks += not piece.converged
        elif piece.rise >= cutoff and piece.converged and progress > 0:
            outer, run = piece, 0
        else:
            outer, most, setbacks = None, step / 4, setbacks + 1

        distance = abs(inner.value - slicer.start.value)
        gap = abs(outer.value - inner.value) if outer else np.inf
        jumps = outer is not None and gap < 0.004 * distance and outer.rise > inner.rise + 1
        strains = abs(piece.slope) * step > 20 and not piece.converged
        blocked = piece.rise < 0.98 * cutoff and (strains or 0 < progress < 1e-3 * distance)
        if (jumps or blocked) and distance < 5 * slicer.reach:
            end = _past_edge(
                slicer, inner.value, side * 0.005 * distance, abs(inner.slope) * distance > _WALL
            )
            if end.rise < cutoff and end.stuck:
                return Endpoint(end.value, "limit")
            if end.rise < cutoff:
                inner = latest = end if side * (end.value - inner.value) > 0 else inner
                outer, most, setbacks = None, 0.2 * distance, setbacks + 1
            elif end.converged:
                return Endpoint(end.value, "crossed")
        if outer and gap < 1e-5 * slicer.spread:  # a kink, where the tangent misleads
            if jumps:
                break
            return Endpoint(outer.value, "crossed")
        if outer and run >= 3:  # the outer slice may have slipped onto a lower ridge: cut it again from here
            outer, most, run = None, 2 * gap, 0
    # The refits gave out. On a flat ridge that is the ridge growing too narrow, with no limit in sight.
    if _is_open(slicer, side, cutoff, settled, 0.1 if slicer.undetermined else 5):
        return Endpoint(side * np.inf, "open")
    return Endpoint(np.nan, "failed")


def _past_edge(slicer: Slicer, edge: float, margin: float, is_wall: bool) -> Slice:
    """The profile a `margin` past the end of a ridge, reached from the other side.

    A curve that steepens into a step fits alike wherever the step lies between two assays, and no further.
    There the profile jumps.
    """
    piece = slicer.afresh()
    for beyond in (20 * margin, margin):
        piece = slicer.at(edge + beyond, piece, width=abs(beyond))
    # On a plateau the search sees no way up. That proves nothing, unless the ridge has itself met a wall.
    arrived, falls = (piece.value - edge) / margin > 0.5, is_wall or piece.slope * margin < -1e-3
    return piece._replace(converged=piece.converged and arrived and falls and not piece.stuck)


def _verified(slicer: Slicer, piece: Slice, side: int, goal: float) -> float | None:
    """The endpoint, if this slice is at the cutoff and the observed information shows it to be a maximum."""
    if abs(np.sqrt(piece.rise) - goal) > _PRECISION or piece.stuck or not piece.converged:
        return None
    piece = slicer.at(piece.value, piece, piece.slope, verify=True)
    value = _newton(piece, side, goal)
    return value if abs(np.sqrt(piece.rise) - goal) < 10 * _PRECISION and np.isfinite(value) else None


def _is_open(slicer: Slicer, side: int, cutoff: float, last: Slice, far: float) -> bool:
    """Whether the profile is still flat `far` plausible steps from the estimate.

    A level ridge need not be followed that far. But under separation the estimate has itself run far along
    a plateau, so the way back to the starting value does not count.
    """
    distance = abs(last.value - slicer.start.value)
    if (
        slicer.undetermined
        and last.rise < 1e-3
        and min(distance, side * (last.value - slicer.origin)) > 4 * slicer.reach
    ):
        return True
    flat = last.rise + 10 * max(-side * last.slope, 0) * distance < cutoff
    return distance > slicer.reach * (far if flat else 1e8)
