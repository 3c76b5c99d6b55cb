"""The endpoints of a profile across the cusps of a curve with limits.

The likelihood is smooth within each region between cusps, and the values of a target that the data allow are
the union of those that each region allows. So the ordinary search for an endpoint runs in every region that
is inside the interval, and goes on into the neighbours that it touches. The outermost endpoint stands.
The limits of many cells that the target does not name go to their best places together, at each endpoint.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.links import IDENTITY
from tlsmixed.engine.newton import maximise, scales
from tlsmixed.engine.problem import Point
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.limit_screen import moved_together
from tlsmixed.fitting.pieces import Piece, pieces_along
from tlsmixed.fitting.piecewise_fit import region_fit
from tlsmixed.fitting.regions import TOUCHING, InRegion
from tlsmixed.intervals.bracket import FAILED, Endpoint
from tlsmixed.intervals.endpoints import find_endpoint
from tlsmixed.intervals.slices import HigherPoint, Slice, Slicer
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import Target

_HIGHER = 0.005  # the gain in log likelihood that makes a point a better optimum
_LINEAR_FOR = 8.0  # the plausible steps over which the scale of a limit's slices is about linear
_LEAST_SPREAD = 0.03  # in plausible steps, where a limit on a knot leaves the target no standard error
_ASTRAY, _HALVINGS = 2.0, 4  # a slice above this multiple of the cutoff is cut again, nearer, so many times
_DECISIVE = 0.99  # the share of the cutoff above which a slice may end the search
_CLEAR = 10 * TOUCHING  # the distance from its knot, in assayed ranges, at which a limit acts again
_BETTER = 1e-4  # the deviance by which a second search for a slice must gain on the first
_MOST_OWN = 4  # of many cells' limits, a target that reads no more than this has them searched one by one
_WELL_INSIDE = -0.5  # a limit's coordinate, about a third of the way across its stretch
_AT_CUTOFF = 1.002  # the multiple of the cutoff up to which a slice counts as being at it


class _Open(Exception):
    """A point inside the interval carries the target off to its limit."""


def endpoint_across_cusps(fit: Fit, target: Target, side: int, cutoff: float) -> Endpoint:
    """The endpoint below (`side` -1) or above (1) the estimate of a fit that has `pieces`."""
    return endpoint_and_curve(fit, target, side, cutoff)[0]


def endpoint_and_curve(fit: Fit, target: Target, side: int, cutoff: float) -> tuple[Endpoint, Floats]:
    """The same endpoint, and the coordinates of the outermost point that was found within the cutoff."""
    if not fit.optimum.converged:
        return FAILED, fit.x
    best, cusps = fit.pieces[0], fit.pieces[0].region.cusps
    own = cusps.screened & (complex_step.gradient(target.working, fit.start)[cusps.at] != 0)
    own &= np.count_nonzero(own) <= _MOST_OWN
    together, pieces = cusps.screened & ~own, [*fit.pieces, *(pieces_along(best, own) if own.any() else ())]
    queue: list[tuple[Piece, Point | None]] = [
        (piece, None) for piece in pieces if 2 * (fit.llf - piece.height) < cutoff
    ]
    outermost, entered, reached = None, set(), [fit.x]
    unresolved = -np.inf  # how far, towards this side, the searches that failed had come

    def result(end: Endpoint) -> tuple[Endpoint, Floats]:
        return end, max(reached, key=lambda x: side * target.working(x))

    while queue:
        piece, entry = queue.pop(0)
        try:
            slicer = _RegionSlicer(fit, piece, entry, target, side, cutoff)
            if outermost and not slicer.might_pass(outermost.value):
                continue
            end = slicer.endpoint()
        except _Open as proof:
            return Endpoint(side * np.inf, "open"), proof.args[0]
        reached.append(slicer.edge.point.modes.x)
        if end.outcome == "open":
            return result(end)
        if end.outcome == "failed":
            unresolved = max(unresolved, side * slicer.working_value(slicer.farthest.value))
        elif not outermost or side * end.value > side * outermost.value:
            outermost = end
        for objective, z in slicer.onward(piece.objective, together):
            point = objective(z, slicer.farthest.point)
            if objective.region.stretches not in entered and slicer.rise(point) < cutoff:
                entered.add(objective.region.stretches)
                queue.insert(
                    0 if together.any() else len(queue),
                    (Piece(objective, maximise(objective, z, point)), point),
                )
    return result(outermost if outermost and side * outermost.value > unresolved else FAILED)


class _RegionSlicer(Slicer):
    """Slices within one region, on one `side` of the estimate, with rises from the best of all regions.

    They start at the point of `entry` from a neighbour, or else at the region's own maximum. The profile of a
    curve's limit is smooth in its reciprocal far away, so it is sliced on the scale of an arctangent.

    Attributes
    ----------
    farthest, edge
        The outermost slice so far that is inside the interval, and that which is inside it or at its end.
    entrance
        The slice, if any, by which `might_pass` found that this region carries the interval further.
    """

    def __init__(
        self, best: Fit, piece: Piece, entry: Point | None, target: Target, side: int, cutoff: float
    ) -> None:
        self._best, self._plain, self._side, self._cutoff = best, target, side, cutoff
        self.region, start = piece.region, best.start
        gradient = complex_step.gradient(target.working, start) * best.estimated
        reach = float(np.linalg.norm(gradient * scales(best.problem, start)))
        self._of_limits = gradient.any() and not np.delete(gradient, self.region.at).any()
        self._centre, self._width = float(target.working(start)), _LINEAR_FOR * reach
        if self._of_limits:
            target, reach = replace(target, natural=IDENTITY.inverse, link=IDENTITY), 1 / _LINEAR_FOR
        super().__init__(region_fit(piece, best.calibration), replace(target, working=self._sliced))
        self.start = self.farthest = self.edge = self.start._replace(rise=self.rise(self.start.point))
        self.regular = False
        self.entrance: Slice | None = None
        if not best.problem.is_theta[gradient != 0].any():
            self.reach = max(self.reach, reach)
            touching = (piece.clearance < TOUCHING * self.region.span).any()
            self.spread = min(max(self.spread, _LEAST_SPREAD * reach * touching), reach) or self.spread
        if entry:
            self.start = Slice(float(self._sliced(entry.x)), self.rise(entry), 0.0, entry)
        self._record(self.start)

    def _working(self, z: Numeric) -> Numeric:
        return self._plain.working(self.region.x(z))

    def _sliced(self, z: Numeric) -> Numeric:
        return self._sliced_value(self._working(z))

    def _sliced_value(self, value: Numeric) -> Numeric:
        return np.arctan((value - self._centre) / self._width) if self._of_limits else value

    def working_value(self, value: float) -> float:
        """The target's working value, from that of a slice."""
        return self._centre + self._width * np.tan(value) if self._of_limits and np.isfinite(value) else value

    def endpoint(self) -> Endpoint:
        """This region's endpoint, on the working scale.

        One that is stopped by the region's own bound counts as a crossing: unless a neighbouring region takes
        the target further, the likelihood drops there.
        """
        end = find_endpoint(self, self._side, self._cutoff)
        if end.outcome == "limit":
            gradient = complex_step.gradient(self._plain.working, self.farthest.point.modes.x)
            end = end._replace(outcome="crossed") if gradient[self.region.at].any() else end
        return end._replace(value=self.working_value(end.value))

    def might_pass(self, value: float) -> bool:
        """Whether this region may carry the interval beyond a working value."""
        aim = float(self._sliced_value(value))
        if self._side * (self.start.value - aim) >= 0:
            return True
        found = self._cut(aim, self.start)
        if found.converged and found.rise >= self._cutoff:
            found = self.off_plateau(found)
        if found.rise >= self._cutoff:
            found = self.past_by_outpost(self._side, self._cutoff, aim) or found
        if found.rise < self._cutoff and self._side * (found.value - self.start.value) > 0:
            self.entrance = found
        return found.rise < self._cutoff or not found.converged

    def other_maxima(self) -> list[Slice]:
        """The `entrance`, which may lie on a ridge that no search from the start would meet."""
        return [self.entrance] if self.entrance else []

    def usual_coordinates(self) -> Floats:
        """The model's starting values, with each limit well inside its stretch."""
        z = self.region.z(self._best.start)
        z[self.region.at] = _WELL_INSIDE
        return z

    def onward(self, inside: InRegion, together: Flags) -> Iterator[tuple[InRegion, Floats]]:
        """Where other regions may carry the profile on from this one's endpoint."""
        yield from inside.adjoining(self.farthest.point, ~together)
        if together.any():
            plain = self.edge.point.modes
            slopes = complex_step.gradient(lambda x: self._sliced_value(self._plain.working(x)), plain.x)
            if move := moved_together(self.region, plain, together, -self.edge.slope * slopes):
                yield InRegion(inside.plain, move[0]), move[1]

    def at_starting_values(self) -> Slice:
        """The point of this region that is nearest to the model's starting values."""
        z = self.region.z(self._best.start)
        return Slice(float(self._sliced(z)), np.inf, 0.0, self.fit.objective(z), converged=False)

    def rise(self, point: Point) -> float:
        if point.value > self._best.llf + _HIGHER:
            raise HigherPoint(point.modes)
        return max(2 * (self._best.llf - point.value), 0.0)

    def at(
        self, aim: float, near: Slice, slope: float = 0.0, verify: bool = False, width: float = 0.0
    ) -> Slice:
        """A long step can land on a plateau of the curve's shape, so one that goes astray is halved.

        A slice with a `width` is wanted at its aim and nowhere else.
        """
        for _ in range(_HALVINGS):
            found = self._cut(aim, near, slope, verify, width)
            if verify or width or found.rise < self._cutoff * (_ASTRAY if found.converged else 1):
                break
            near, slope = self.farthest, 0.0
            aim = (near.value + aim) / 2
        return found

    def _cut(
        self, aim: float, near: Slice, slope: float = 0.0, verify: bool = False, width: float = 0.0
    ) -> Slice:
        """Close to its knot a limit's coordinate has no effect, so a second search starts clear of it."""
        found, region = super().at(aim, near, slope, verify, width), self.region
        is_decisive = found.stuck or not found.converged or found.rise > _DECISIVE * self._cutoff
        if is_decisive and not verify and (region.distance(found.point.x) < TOUCHING * region.span).any():
            z, clear = found.point.x.copy(), np.minimum(_CLEAR * region.span, region.gap / 2)
            z[region.at] = np.maximum(z[region.at], region.of_distance(clear))
            if (lifted := self.fit.objective(z, found.point)).value > -np.inf:
                other = super().at(aim, near._replace(point=lifted), slope, width=width)
                advance = self._side * (other.value - found.value)
                gain = advance * abs(found.slope + other.slope) - (other.rise - found.rise)
                found = other if other.converged and (gain > _BETTER or not found.converged) else found
        self._record(found)
        return found

    def _record(self, found: Slice) -> None:
        """Keep the farthest slice that is inside the interval, and raise `_Open` if it proves that."""
        if found.rise < _AT_CUTOFF * self._cutoff:
            self.edge = max(self.edge, found, key=lambda each: self._side * each.value)
        if found.rise < self._cutoff:
            z = found.point.x
            if self._side in self.region.drift(z, complex_step.gradient(self._working, z)):
                raise _Open(found.point.modes.x)
            self.farthest = max(self.farthest, found, key=lambda each: self._side * each.value)
