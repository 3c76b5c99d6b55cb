"""Follow one ridge of the likelihood outwards, until the profile reaches its cutoff or the ridge ends.

This is Newton's method on the signed root of the deviance, safeguarded by a bracket. The bracket's inner end
is the furthest slice below the cutoff, and its outer end the nearest converged slice above it. Each slice is
aimed where the tangent at the last one meets the cutoff. While there is no outer end the aim is at most one
stride ahead, and the stride grows when a slice arrives and shrinks when it does not; with an outer end, an
aim outside the bracket is replaced by the midpoint. A slice can slip onto a lower ridge, so an outer end is
dropped when later slices put it in doubt. The endpoint is `crossed` at a verified slice on the cutoff, a
`limit` where the target can go no further, and `open` where the profile is still flat far away. If instead
the bracket closes on a jump, or slices make no headway, the ridge has ended.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.intervals.slices import PRECISION, Slice, Slicer

#: The share of its distance from the estimate to which the end of a ridge is placed.
RESOLUTION = 0.004
#: A slice has arrived if it has come this share of the way to its aim.
ARRIVED = 0.5
#: A rise in deviance over that resolution that counts as a jump.
JUMP = 1.0

_MOST_SLICES, _MOST_SETBACKS = 80, 7
_FIRST_STRIDE = 2.0  # in standard errors
_GROWTH, _SHRINKAGE = 3.0, 4.0  # of the stride
_CLOSING = 0.8  # the most of the way back to the starting value that one stride takes
_DOUBT = 3  # so many slices in a row below the cutoff put the outer end in doubt

# These two are distances from the cutoff, in the signed root.
_CLOSE = 0.3  # within which the last slice is a better start for the next than the inner end is
_VERIFIED = 10 * PRECISION  # within which a slice must stay when it is verified

_ALMOST = 0.98  # the share of the cutoff above which a slice that makes no headway is just converging
_KINK = 1e-5  # the width, in standard errors, at which a bracket is the endpoint whatever the tangent says

# Distances from the estimate, in plausible steps, beyond which a profile is open.
_FAR_IF_LEVEL, _FAR_IF_FLAT, _FAR_ALWAYS = 4.0, 50.0, 1e8
_LONG_PLATEAU = 10.0  # the length, in the same steps, at which a level stretch at any height is open
_LEVEL = 1e-3  # the change in deviance below which a profile is level
_FLAT_FOR = 10.0  # a flat profile's tangent stays below the cutoff for this multiple of the distance


class Endpoint(NamedTuple):
    """A working-scale value and how it ended: `crossed`, `limit`, `open` or `failed`."""

    value: float
    outcome: str
    detour: bool = False  # whether it lies on another maximum's ridge
    pole: str | None = None  # the parameter at some value of which an open target is infinite


FAILED = Endpoint(np.nan, "failed")


class Bracket:
    """The search on one `side` of the estimate, from a slice that is inside the interval.

    Attributes
    ----------
    inner, outer
        The bracket's ends. Any point below the cutoff proves that its value is inside the interval, but only
        a converged slice proves that one is outside.
    """

    def __init__(self, slicer: Slicer, side: int, cutoff: float, inner: Slice) -> None:
        self.slicer, self.side, self.cutoff = slicer, side, cutoff
        self.inner = self._last_converged = self._last = self._level_from = inner
        self.outer: Slice | None = None
        self._stride = _FIRST_STRIDE * slicer.spread
        self._setbacks = self._inside_in_a_row = 0

    def search(self) -> Endpoint | None:
        """The endpoint; None if the ridge ends first, which it then does at `inner`."""
        for _ in range(_MOST_SLICES):
            if not self.outer and self.is_open(_FAR_IF_FLAT):
                return Endpoint(self.side * np.inf, "open")
            aim = self._aim()
            piece = self._cut(aim)
            if self._miss(piece) < PRECISION and piece.converged and not piece.stuck:
                piece = self.slicer.at(piece.value, piece, piece.slope, verify=True)
                if self._miss(piece) < _VERIFIED and np.isfinite(value := self._tangent(piece)):
                    return Endpoint(value, "crossed")
                self.outer = None  # the slice has climbed to a higher ridge than those before it
            if piece.rise < self.cutoff and piece.stuck:
                return Endpoint(piece.value, "limit")

            step, progress = self._ahead(aim), self._ahead(piece.value)
            self._update(piece, abs(step), progress)
            if self._has_ridge_ended(piece, abs(step), progress):
                break
            if self.outer and self._width < _KINK * self.slicer.spread:
                return Endpoint(self.outer.value, "crossed")
            if self.outer and self._inside_in_a_row >= _DOUBT:  # cut it again, from the nearer inner end
                self.outer, self._stride, self._inside_in_a_row = None, 2 * self._width, 0
        return None

    def is_open(self, far: float) -> bool:
        """Whether the profile is still flat `far` plausible steps from the estimate.

        A level ridge need not be followed that far. But under separation the estimate has itself run far
        along a plateau, so the way back to the starting value does not count. Nor is a long plateau followed
        to its end: a curve that has become a step fits equally at any steepness, until rounding spoils it.
        """
        slicer, last = self.slicer, self._last_converged
        distance = beyond = abs(last.value - slicer.start.value)
        plateau = abs(last.value - self._level_from.value)
        if plateau and min(plateau, self.side * (last.value - slicer.origin)) > _LONG_PLATEAU * slicer.reach:
            return True
        if slicer.undetermined:
            beyond = min(distance, self.side * (last.value - slicer.origin))
            if last.rise < _LEVEL and beyond > _FAR_IF_LEVEL * slicer.reach:
                return True
        is_flat = last.rise + _FLAT_FOR * max(-self.side * last.slope, 0) * distance < self.cutoff
        return beyond > slicer.reach * (far if is_flat else _FAR_ALWAYS)

    def _ahead(self, value: float) -> float:
        """How far a value lies beyond the inner end."""
        return self.side * (value - self.inner.value)

    @property
    def _width(self) -> float:
        return self._ahead(self.outer.value) if self.outer else np.inf

    def _miss(self, piece: Slice) -> float:
        """How far a slice is from the cutoff, in the signed root."""
        return abs(np.sqrt(piece.rise) - np.sqrt(self.cutoff))

    def _tangent(self, piece: Slice) -> float:
        """Where the tangent of the signed root meets the cutoff; NaN if the slice has no usable slope."""
        root = np.sqrt(piece.rise)
        usable = piece.converged and not piece.stuck and self.side * piece.slope < 0 < root
        return piece.value - (np.sqrt(self.cutoff) - root) * root / piece.slope if usable else np.nan

    def _aim(self) -> float:
        tangent = self._tangent(self._last)
        if self.outer:
            return (
                tangent
                if 0 < self._ahead(tangent) < self._width
                else (self.inner.value + self.outer.value) / 2
            )
        # On the way back from an estimate that has run off, strides shrink again towards the starting value.
        if self.slicer.undetermined and (left := self._ahead(self.slicer.origin)) > 0:
            self._stride = min(self._stride, max(_CLOSING * left, self.slicer.reach))
        return (
            tangent
            if 0 < self._ahead(tangent) < self._stride
            else self.inner.value + self.side * self._stride
        )

    def _cut(self, aim: float) -> Slice:
        is_converging = aim == self._tangent(self._last) and self._miss(self._last) < _CLOSE
        near = self._last if is_converging else self.inner
        return self.slicer.at(aim, near, near.slope if near.converged or self.outer else 0.0)

    def _update(self, piece: Slice, step: float, progress: float) -> None:
        """Take in a slice that was aimed `step` beyond the inner end, and lies `progress` beyond it."""
        self._last = piece
        if progress > 0 and piece.rise < self.cutoff:
            self.inner = piece
            self._inside_in_a_row += 1
            if self._width <= 0:
                self.outer = None
            if piece.converged:
                self._last_converged = piece
                if abs(piece.rise - self._level_from.rise) > _LEVEL:
                    self._level_from = piece
            else:
                self._setbacks += 1
            if piece.converged and progress > ARRIVED * step:
                self._stride = max(self._stride, _GROWTH * progress)
            else:
                self._stride = max(progress, step / _SHRINKAGE)
        elif progress > 0 and piece.converged:
            self.outer, self._inside_in_a_row = piece, 0
        else:
            self.outer, self._stride = None, step / _SHRINKAGE
            self._setbacks += 1

    def _has_ridge_ended(self, piece: Slice, step: float, progress: float) -> bool:
        resolution = RESOLUTION * self.slicer.distance(self.inner.value)
        jumps = (
            self.outer is not None and self._width < resolution and self.outer.rise > self.inner.rise + JUMP
        )
        is_blocked = piece.rise < _ALMOST * self.cutoff and progress < min(resolution, ARRIVED * step)
        return jumps or is_blocked or self._setbacks > _MOST_SETBACKS
