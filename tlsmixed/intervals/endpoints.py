"""Where a profile reaches its cutoff.

The endpoint of a regular profile is solved for directly. Otherwise, or if that fails, a `Bracket` follows the
ridge of the likelihood outwards from the outermost maximum that is inside the interval. Where a ridge ends,
the profile just beyond it is approached from outside: if that is above the cutoff the interval ends there,
and if not the search goes on along the new ridge. Last, the ridges of the other maxima may carry it further,
and so may those through a curve's `outposts`.
"""

import numpy as np

from tlsmixed.intervals.bracket import ARRIVED, FAILED, JUMP, RESOLUTION, Bracket, Endpoint
from tlsmixed.intervals.direct_endpoint import solve_endpoint
from tlsmixed.intervals.slices import HIGHER_RIDGE, Slice, Slicer

_MOST_MAXIMA, _MOST_RIDGES = 3, 4
_RELEVANT = 8.0  # the deviance above the cutoff within which another maximum may shape the profile
# Plausible steps beyond which a flat profile is open: once slices give out, and if it is also undetermined.
_GIVEN_OUT, _ON_RIDGE = 5.0, 0.1

# Past the end of a ridge, lengths are shares of its distance from the estimate, and falls are over all of it.
_LEAST_DISTANCE = 0.1  # that distance is at least this many standard errors
_OFFSETS = (0.1, 0.5, 0.02)  # where the approaches start
_APPROACH_SLICES = 3
_HOLD = 3.0  # a slice is held as if it had been moved by its gap over this
_PLATEAU = 0.05  # a fall in log likelihood below which a slice lies on a plateau
_WALL = 1e4  # the fall, at the slope with which a ridge resists a push, that marks a wall
_HOPELESS = 4.0  # the multiple of the cutoff from which a search behind a wall need not converge
# Nor need it if a further search wins back less than this share of its excess over the cutoff.
_MORE_SEARCHES, _HEADWAY = 16, 0.05


def find_endpoint(slicer: Slicer, side: int, cutoff: float) -> Endpoint:
    """The endpoint below (`side` -1) or above (1) the estimate, on the working scale."""
    if not slicer.spread > 0:
        return FAILED
    end = _along_maxima(slicer, side, cutoff)
    for _ in range(_MOST_RIDGES):
        if end.outcome != "crossed" or not (inner := slicer.past_by_outpost(side, cutoff, end.value)):
            break
        further = _follow_ridges(slicer, side, cutoff, inner)._replace(detour=True)
        if side * (further.value - end.value) <= 0:
            break
        end = further
    return end


def _along_maxima(slicer: Slicer, side: int, cutoff: float) -> Endpoint:
    others = [each for each in slicer.other_maxima() if each.rise < cutoff + _RELEVANT][:_MOST_MAXIMA]
    if slicer.regular and not others and (value := solve_endpoint(slicer, side, cutoff)) is not None:
        return Endpoint(value, "crossed")
    inside = [slicer.start, *(each for each in others if each.rise < cutoff)]
    inner = max(inside, key=lambda each: side * each.value)
    end = _follow_ridges(slicer, side, cutoff, inner)._replace(detour=inner is not slicer.start)
    for other in others + [slicer.start] * end.detour:  # the estimate's own ridge may reach further
        if end.outcome == "crossed" and (inner := slicer.at(end.value, other)).rise < cutoff - HIGHER_RIDGE:
            further = _follow_ridges(slicer, side, cutoff, inner)._replace(detour=True)
            end = end if side * (further.value - end.value) < 0 else further
    return end


def _follow_ridges(slicer: Slicer, side: int, cutoff: float, inner: Slice) -> Endpoint:
    """Follow a ridge from a slice inside the interval. Where it ends, look for another beyond it."""
    for _ in range(_MOST_RIDGES):
        bracket = Bracket(slicer, side, cutoff, inner)
        if end := bracket.search():
            return end
        # Far out on a flat ridge, slices give out because it grows too narrow, with no limit in sight.
        if bracket.is_open(_GIVEN_OUT):
            return Endpoint(side * np.inf, "open")
        # So may the target, as where a curve stops falling to the share of its peak that defines a limit.
        gap = side * RESOLUTION * slicer.distance(bracket.inner.value)
        if slicer.has_no_value_past(bracket.inner, gap, cutoff):
            return Endpoint(side * np.inf, "open")
        if not (beyond := _beyond(slicer, side, cutoff, bracket.inner)):
            break
        if beyond.rise >= cutoff or beyond.stuck:
            return Endpoint(beyond.value, "crossed" if beyond.rise >= cutoff else "limit")
        inner = beyond
    return Endpoint(side * np.inf, "open") if slicer.undetermined and bracket.is_open(_ON_RIDGE) else FAILED


def _beyond(slicer: Slicer, side: int, cutoff: float, last: Slice) -> Slice | None:
    """The profile just past the end of a ridge, reached from outside; None if no search there can be trusted.

    A curve that steepens into a step fits equally wherever the step lies between two assays, and no further.
    There the profile jumps, and only a search from the fit's starting values sees what lies behind.
    """

    def cut(gap: float, near: Slice) -> tuple[Slice, bool]:
        """The slice aimed `gap` past the end, and whether it has arrived."""
        piece = slicer.at(last.value + side * gap, near, width=gap / _HOLD)
        return piece, side * (piece.value - last.value) > ARRIVED * gap

    distance = max(slicer.distance(last.value), _LEAST_DISTANCE * slicer.spread)
    least = RESOLUTION * distance / 2
    pushed, has_arrived = cut(least, last)
    if pushed.rise < cutoff and (has_arrived or pushed.stuck):
        return pushed
    # On a plateau a search sees no way up. That proves nothing, unless the ridge has itself met a wall.
    is_wall = pushed.rise > max(cutoff, last.rise + JUMP) or abs(pushed.slope) * distance > _WALL
    for offset in _OFFSETS:
        piece = slicer.at_starting_values()
        for gap in np.geomspace(offset * distance, least, _APPROACH_SLICES):
            piece, has_passed = cut(gap, piece)
            is_hopeless = is_wall and _HOPELESS * cutoff < piece.rise < np.inf
            for _ in range(_MORE_SEARCHES):
                if piece.converged or is_hopeless or not (is_wall and cutoff < piece.rise < np.inf):
                    break
                before, (piece, has_passed) = piece.rise, cut(gap, piece)
                is_hopeless = abs(before - piece.rise) < _HEADWAY * (piece.rise - cutoff)
            if piece.rise < cutoff and (has_passed or piece.stuck):
                return piece
            falls = is_wall or side * piece.slope * distance < -_PLATEAU
            if not (has_passed and falls and (piece.converged or is_hopeless) and not piece.stuck):
                break
        else:
            return piece
    # A ridge that slices could only creep along, towards a cliff, may still cross the cutoff without a jump.
    has_crossed = has_arrived and pushed.converged and cutoff <= pushed.rise < last.rise + JUMP
    return pushed if has_crossed and slicer.fit.likelihood.curve.has_rival_shapes else None
