"""The search across cusps: the likelihood is maximised piece by piece, from one region to its neighbours.

The limits of many cells would have too many neighbours, so a `LimitScreen` chooses among those.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.newton import ROUND_STEPS, SAME_HEIGHT, Optimum, climb, interior, invert_among
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.cusps import Cusps
from tlsmixed.fitting.limit_screen import LimitScreen, moved_together
from tlsmixed.fitting.maxima import USUAL_STEPS, Steps
from tlsmixed.fitting.regions import TOUCHING, InRegion, Region

#: The log likelihood below the best, within which a region's neighbours are searched too.
WORTH_A_VISIT = 6.0
#: After this many regions for each limit, only the neighbours of the best are searched.
_REGIONS_A_LIMIT = 10
#: A limit that moves outwards starts this share of its new stretch, or at most of the range, past the knot.
_INTO_STRETCH, _INTO_RANGE = 0.2, 0.02
#: The other parameters may gain this multiple of what one Newton step expects, and random effects this much.
_RESPONSES, _SLACK_OF_EFFECTS = 3.0, 0.5
_LEAST_CURVATURE = 0.25
#: A climb is left with this gain to go if it ends far below the best, or a little below and at no maximum.
_ROUGH, _FAR_BELOW, _JUST_BELOW = 1e-3, 3.5, 0.1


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
    def mean_covariance(self) -> Floats:
        """That of the curve's free coefficients, in the likelihood's coordinates, and kept plausible."""
        optimum, z = self.optimum, self.optimum.point.x
        among, jacobian = (
            optimum.free & self.region.problem.is_mean,
            self.region.with_derivatives(z)[1](0 * z)[0],
        )
        return (
            jacobian
            @ invert_among(optimum.information, among, np.ones(len(z)), _LEAST_CURVATURE)[0]
            @ jacobian.T
        )

    @property
    def is_held_back(self) -> bool:
        """Whether only its region's bounds stop some limit, where the whole likelihood has no maximum."""
        touching = self.clearance <= TOUCHING * self.region.span
        return bool(
            touching.any() and not (self.optimum.free[self.region.at] & (self.powers < 1))[touching].all()
        )

    @property
    def is_local_maximum(self) -> bool:
        return self.optimum.converged and not self.is_held_back


def best_first(pieces: Iterable[Piece]) -> list[Piece]:
    """In order of height. Of two that are about level, one that converged comes first."""
    return sorted(pieces, key=lambda each: -each.height - 10 * SAME_HEIGHT * each.optimum.converged)


def explore(
    cusps: Cusps, objective: Objective, starts: Iterable[Floats], steps: Steps = USUAL_STEPS
) -> list[Piece]:
    """Distinct maxima, the best first: from each start, and then in the regions next to the good ones."""
    walk = _Walk(objective, steps, ~cusps.screened, cusps.screened)
    for x in starts:
        region = Region.around(cusps, x)
        walk.visit(region, region.z(x))
    walk.through_neighbours()
    while cusps.screened.any() and walk.through_doubtful():
        walk.through_neighbours()
    return walk.distinct()


def pieces_along(piece: Piece, limits: Flags) -> list[Piece]:
    """The maxima that differ from a piece in the stretches of these limits alone."""
    walk = _Walk(piece.objective.plain, USUAL_STEPS, limits, np.zeros_like(limits))
    walk.found.append(piece)
    walk.through_neighbours()
    return [each for each in walk.distinct() if each is not piece]


class _Walk:
    """The pieces `found` so far. Some limits change their stretch `singly`, and others `together`."""

    def __init__(self, objective: Objective, steps: Steps, singly: Flags, together: Flags) -> None:
        self._objective, self._steps, self._singly, self._together = objective, steps, singly, together
        self.found: list[Piece] = []
        self._done: set[tuple[int, ...]] = set()
        self._doubted: set[tuple[int, int]] = set()

    def _key(self, region: Region) -> tuple[int, ...]:
        return tuple(compress(region.stretches, self._singly))

    def _climb(self, region: Region, z: Floats, near: Point | None) -> Piece:
        """The last steps are most of a climb that slides up to a knot, and are taken only if they matter."""
        inside, steps, problem = InRegion(self._objective, region), self._steps, region.problem
        if not self.found or (point := inside(z.clip(problem.lower, problem.upper), near)).value == -np.inf:
            return Piece(inside, steps.maximise(inside, z, near))
        most = min(steps.maxiter, ROUND_STEPS)
        point, _, _, gain, taken, _ = climb(inside, point, 0 * point.information, most, _ROUGH, steps.report)
        rough = Piece(
            inside, Optimum(point, False, taken, gain, interior(problem, point.x), point.information, {})
        )
        below = max(each.height for each in self.found) - rough.height
        if gain < _ROUGH and (below > _FAR_BELOW or (below > _JUST_BELOW and rough.is_held_back)):
            return rough
        optimum = steps.at_most(max(steps.maxiter - taken, 1)).maximise(inside, point.x, point)
        return Piece(inside, replace(optimum, iterations=optimum.iterations + taken))

    def visit(self, region: Region, z: Floats, near: Point | None = None, least: float = -np.inf) -> None:
        """Climb in a region. From above the `least` height, go on while limits gain by moving together."""
        piece = self._climb(region, z, near)
        while self._together.any() and piece.height > least and not self._steps.are_spent(piece.optimum):
            point = piece.optimum.point
            move = moved_together(piece.region, point.modes, self._together)
            if not (move and (higher := self._climb(*move, point)).height > piece.height + SAME_HEIGHT):
                break
            piece = higher
        self.found.append(piece)

    def through_neighbours(self) -> None:
        """Visit the regions next to the good pieces."""
        found = self.found
        most = len(found) + _REGIONS_A_LIMIT * np.count_nonzero(self._singly)
        while True:
            found[:] = best_first(found)
            best = found[0]
            piece = next((each for each in found if self._key(each.region) not in self._done), None)
            if piece is None or not piece.height > (least := best.height - WORTH_A_VISIT):
                return
            if piece is not best and len(found) > most:
                return
            self._done.add(self._key(piece.region))
            for region, z in _neighbours(piece, self._singly):
                if piece is best or all(self._key(each.region) != self._key(region) for each in found):
                    self.visit(region, z, piece.optimum.point, least)

    def through_doubtful(self) -> bool:
        """Try, one by one, the moves that a screen cannot rule out. Return whether any has gained."""
        first = best = self.found[0]
        for k, stretch, outward in _doubtful(first) if first.height > -np.inf else ():
            step, point = stretch - best.region.stretches[k], best.optimum.point
            if (k, stretch) not in self._doubted and (region := best.region.neighbour(k, step)):
                self._doubted.add((k, stretch))
                self.visit(region, region.with_limit(point.x, k, outward), point, best.height)
                best = best_first([best, self.found[-1]])[0]
        self.found[:] = best_first(self.found)
        return best.height > first.height + SAME_HEIGHT

    def distinct(self) -> list[Piece]:
        kept = {(each.region.stretches, round(each.height, 2)): each for each in reversed(self.found)}
        return [each for each in self.found if kept[each.region.stretches, round(each.height, 2)] is each]


def _outwards(region: Region) -> Floats:
    return np.minimum(_INTO_STRETCH * region.gap, _INTO_RANGE * region.span)


def _neighbours(piece: Piece, among: Flags) -> Iterator[tuple[Region, Floats]]:
    """A start in each region that differs from a piece's by one stretch of one of these limits."""
    for k in np.flatnonzero(among).tolist():
        for step in (1, -1):
            if region := piece.region.neighbour(k, step):
                z = piece.optimum.point.x.copy()
                z[region.at[k]] = region.of_distance(_outwards(region) if step > 0 else region.gap)[k]
                yield region, z


def _doubtful(piece: Piece) -> list[tuple[int, int, float]]:
    """The limits, stretches and places that may be higher once the other parameters follow.

    The nearest rivals are among them, so that a fit knows if it has several maxima.
    """
    region, cusps, found = piece.region, piece.region.cusps, list[Any]()
    slack, covariance = _SLACK_OF_EFFECTS * bool(cusps.likelihood.blocks), piece.mean_covariance
    for screen in LimitScreen.each(cusps, piece.optimum.point.modes, cusps.screened):
        for step in (1, -1):
            stretches, outward, gain, is_peak = screen.best_places(region, step)
            outward = outward + step * ~is_peak * _outwards(region)[screen.chosen]
            hope = screen.gains(outward) + _RESPONSES * screen.responses(outward, covariance)[1] + slack
            is_doubtful = (hope > 0) & (gain > -np.inf)
            rival = np.where(is_peak, gain, -np.inf).argmax()
            is_doubtful[rival] |= is_peak[rival] and gain[rival] > -WORTH_A_VISIT
            found += zip(
                *(each[is_doubtful].tolist() for each in (screen.chosen, stretches, outward)), strict=True
            )
    return found
