"""The search across cusps: the likelihood is maximised piece by piece, from one region to its neighbours."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import SAME_HEIGHT, Optimum
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.cusps import Cusps
from tlsmixed.fitting.maxima import USUAL_STEPS, Steps
from tlsmixed.fitting.regions import TOUCHING, InRegion, Region

#: The log likelihood below the best, within which a region's neighbours are searched too.
WORTH_A_VISIT = 6.0
#: After this many regions for each limit, only the neighbours of the best are searched.
_REGIONS_A_LIMIT = 10
#: A limit that moves outwards starts this share of its new stretch, or at most of the range, past the knot.
_INTO_STRETCH, _INTO_RANGE = 0.2, 0.02


class Piece(NamedTuple):
    """A maximum within one region, in its coordinates."""

    objective: InRegion
    optimum: Optimum

    @property
    def region(self) -> Region:
        return self.objective.region

    @property
    def height(self) -> float:
        return self.optimum.point.value

    @property
    def x(self) -> Floats:
        """The maximum in the likelihood's coordinates."""
        return self.region.x(self.optimum.point.x)

    @property
    def clearance(self) -> Floats:
        """How far each limit is from the nearer end of its stretch."""
        distance = self.region.distance(self.optimum.point.x)
        return np.minimum(distance, np.where(self.region.outer, np.inf, self.region.gap - distance))

    @property
    def powers(self) -> Floats:
        """The curve's least exponent at each limit."""
        return self.region.cusps.powers(self.optimum.point.modes.x)

    @property
    def is_local_maximum(self) -> bool:
        """Whether this is a maximum of the whole likelihood, rather than one against its region's bounds."""
        touching = self.clearance <= TOUCHING * self.region.span
        if not (self.optimum.converged and touching.any()):
            return self.optimum.converged
        return bool((self.optimum.free[self.region.at] & (self.powers < 1))[touching].all())


def best_first(pieces: Iterable[Piece]) -> list[Piece]:
    """In order of height. Of two that are about level, one that converged comes first."""
    return sorted(pieces, key=lambda each: -each.height - 10 * SAME_HEIGHT * each.optimum.converged)


def explore(
    cusps: Cusps, objective: Objective, starts: Iterable[Floats], steps: Steps = USUAL_STEPS
) -> list[Piece]:
    """Distinct maxima, the best first: from each start, and then in the regions next to the good ones."""
    found: list[Piece] = []

    def visit(region: Region, z: Floats, near: Point | None = None) -> None:
        inside = InRegion(objective, region)
        found.append(Piece(inside, steps.maximise(inside, z, near)))

    for x in starts:
        region = Region.around(cusps, x)
        visit(region, region.z(x))
    done: set[tuple[int, ...]] = set()
    most = len(found) + _REGIONS_A_LIMIT * len(cusps.limits)
    while True:
        found[:] = best_first(found)
        best, piece = found[0], next((each for each in found if each.region.stretches not in done), None)
        if piece is None or not piece.height > best.height - WORTH_A_VISIT:
            break
        if piece is not best and len(found) > most:
            break
        done.add(piece.region.stretches)
        for region, z in _neighbours(piece):
            if piece is best or all(each.region.stretches != region.stretches for each in found):
                visit(region, z, piece.optimum.point)
    distinct = {(each.region.stretches, round(each.height, 2)): each for each in reversed(found)}
    return [each for each in found if distinct[each.region.stretches, round(each.height, 2)] is each]


def _neighbours(piece: Piece) -> Iterator[tuple[Region, Floats]]:
    """A start in each region that differs from a piece's by one stretch of one limit."""
    for k, coordinate in enumerate(piece.region.at):
        for step in (1, -1):
            if region := piece.region.neighbour(k, step):
                outwards = np.minimum(_INTO_STRETCH * region.gap, _INTO_RANGE * region.span)
                z = piece.optimum.point.x.copy()
                z[coordinate] = region.of_distance(outwards if step > 0 else region.gap)[k]
                yield region, z
