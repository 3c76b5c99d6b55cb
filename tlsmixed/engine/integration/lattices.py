"""Evenly spaced nodes for many integrals at once. They grow at their ends, and by halving their steps."""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.forest import ranges
from tlsmixed.engine.integration.integrand import SLOPE_WEIGHT


class Runs(NamedTuple):
    """New nodes, in runs of `sizes` nodes a `gap` apart. `ends` are those with a new lower or upper end."""

    owner: Integers
    first: Floats
    gap: Floats
    sizes: Integers
    ends: tuple[Integers, Integers]

    def nodes(self) -> Floats:
        counted = ranges(np.zeros_like(self.sizes), self.sizes)
        return np.repeat(self.first, self.sizes) + np.repeat(self.gap, self.sizes) * counted


class Lattices:
    """They start with the step and the reach that a normal density needs, and a margin for others."""

    def __init__(self, centre: Floats, spread: Floats, tolerance: Floats) -> None:
        digits = np.maximum(-np.log(tolerance * spread**2), 3)
        self.step = spread * 2 * np.pi / np.sqrt(2 * digits + 16)
        reach = np.ceil(spread * np.sqrt(2 * digits + 6) / self.step) * self.step
        self._ends = np.array([centre - reach, centre + reach])
        # The log of the integrand at each end, and how steeply it falls outwards.
        self._heights, self._falls = np.zeros((2, *self._ends.shape))

    def spans(self, which: Integers) -> Floats:
        """How many steps lie between the ends."""
        return np.rint((self._ends[1, which] - self._ends[0, which]) / self.step[which])

    def first(self) -> Runs:
        every = np.arange(len(self.step))
        sizes = np.nan_to_num(self.spans(every)).astype(np.intp) + 1
        return Runs(every, self._ends[0].copy(), self.step.copy(), sizes, (every, every))

    def note_ends(self, side: int, which: Integers, heights: Floats, slopes: Floats) -> None:
        self._heights[side, which], self._falls[side, which] = heights, -slopes if side else slopes

    def lacking(self, which: Integers, log_allowed: Floats) -> Floats:
        """The nodes to add at each end, so that the error of stopping there is as small as is allowed.

        Past an end, the log of the integrand is taken to fall by its slope and by the prior's curvature.
        """
        falls = self._falls[:, which]
        excess = self._heights[:, which] + np.log(SLOPE_WEIGHT + np.abs(falls)) - log_allowed
        return np.ceil(
            np.where(excess > 0, np.sqrt(falls**2 + 2 * excess + 2) - falls, 0.0) / self.step[which]
        )

    def refined(self, which: Integers, added: Floats, halved: Flags) -> Runs:
        """Add nodes at the ends of these lattices, or else between their nodes."""
        step, (lower, upper) = self.step[which], self._ends[:, which]
        chosen = np.array([added[0] > 0, added[1] > 0, halved])
        kind, place = np.nonzero(chosen)
        first = np.array([lower - added[0] * step, upper + step, lower + step / 2])[chosen]
        sizes = np.array([*added, self.spans(which)])[chosen].astype(np.intp)
        self._ends[:, which] += added * step * [[-1], [1]]
        self.step[which[halved]] /= 2
        return Runs(
            which[place], first, step[place], sizes, (np.flatnonzero(kind == 0), np.flatnonzero(kind == 1))
        )
