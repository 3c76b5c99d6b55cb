"""Profile intervals across the cusps of a performance curve.

The values of a target that the data allow are the union of those that each box of stretches allows, and
within a box the likelihood is smooth. So the ordinary search for an endpoint runs in every box that reaches
above the cutoff, and the outermost endpoint stands.
"""

from dataclasses import replace

import numpy as np

from tlsmixed.curves.links import IDENTITY
from tlsmixed.engine.newton import maximise, scales
from tlsmixed.engine.problem import Point
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.pieces import Piece
from tlsmixed.fitting.piecewise_fit import PiecewiseFit, region_fit
from tlsmixed.fitting.regions import TOUCHING
from tlsmixed.intervals.bracket import Endpoint
from tlsmixed.intervals.endpoints import find_endpoint
from tlsmixed.intervals.profile import endpoint
from tlsmixed.intervals.slices import HigherPoint, Slice, Slicer
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import Target

_HALVINGS = 4


class _Open(Exception):
    """A point above the cutoff carries the target off to its limit."""


class _BoxSlicer(Slicer):
    """Slices within one box, on one `side` of the estimate, with rises from the best of all boxes."""

    def __init__(self, best: PiecewiseFit, summit: Piece, target: Target, side: int, cutoff: float) -> None:
        self._best, self._plain, self._side, self._cutoff = best, target, side, cutoff
        self.region, start = summit.region, best.likelihood.start
        slope = complex_step.gradient(target.working, start) * best.estimated
        reach = float(np.linalg.norm(slope * scales(best.likelihood.problem, start)))
        # A limit's profile is smooth in its reciprocal far away, so it is cut on a scale that ends there.
        self._of_limits = slope.any() and not np.delete(slope, self.region.at).any()
        self._centre, self._width = float(target.working(start)), 8 * reach
        own = replace(target, natural=IDENTITY.inverse, link=IDENTITY) if self._of_limits else target
        super().__init__(region_fit(summit, best.calibration), replace(own, working=self._working))
        reach = 1 / 8 if self._of_limits else reach
        self.start = self.farthest = self.start._replace(rise=self.rise(self.start.point))
        self.regular = False
        if not best.likelihood.problem.is_theta[slope != 0].any():
            self.reach = max(self.reach, reach)
            touching = (summit.clearance < TOUCHING * self.region.span).any()
            self.spread = min(max(self.spread, 0.03 * reach * touching), reach) or self.spread

    def _working(self, z: Numeric) -> Numeric:
        return self.cut_scale(self._plain.working(self.region.x(z)))

    def cut_scale(self, value: Numeric) -> Numeric:
        return np.arctan((value - self._centre) / self._width) if self._of_limits else value

    def plain_scale(self, value: float) -> float:
        return self._centre + self._width * np.tan(value) if self._of_limits and np.isfinite(value) else value

    def at_starting_values(self) -> Slice:
        """The point of this box that is nearest to the model's starting values."""
        z = self.region.z(self._best.likelihood.start)
        return Slice(float(self._working(z)), np.inf, 0.0, self.fit.objective(z), converged=False)

    def rise(self, point: Point) -> float:
        if point.value > self._best.llf + 0.005:
            raise HigherPoint(point.modes)
        return max(2 * (self._best.llf - point.value), 0.0)

    def note(self, piece: Slice) -> Slice:
        """Keep the farthest slice that is inside the interval, and see whether it proves that side open."""
        if piece.rise < self._cutoff:
            z = piece.point.x
            if self._side in self.region.drift(
                z, complex_step.gradient(lambda z: self._plain.working(self.region.x(z)), z)
            ):
                raise _Open
            self.farthest = max(self.farthest, piece, key=lambda each: self._side * each.value)
        return piece

    def at(
        self, aim: float, near: Slice, slope: float = 0.0, verify: bool = False, width: float = 0.0
    ) -> Slice:
        """A long step can land on a plateau, where alpha is 0 or 1. So one that goes astray is halved.

        A slice with a `width` is wanted at its aim and nowhere else.
        """
        for _ in range(_HALVINGS):
            piece = self.cut(aim, near, slope, verify, width)
            if (
                verify
                or width
                or piece.rise < self._cutoff
                or (piece.converged and piece.rise < 2 * self._cutoff)
            ):
                break
            near, slope = self.farthest, 0.0
            aim = (near.value + aim) / 2
        return piece

    def cut(
        self, aim: float, near: Slice, slope: float = 0.0, verify: bool = False, width: float = 0.0
    ) -> Slice:
        """Close to its knot a limit's coordinate has no leverage, so a second search starts clear of it."""
        piece, region = super().at(aim, near, slope, verify, width), self.region
        clear = region.of_distance(np.minimum(10 * TOUCHING * region.span, region.gap / 2))
        decisive = piece.stuck or not piece.converged or piece.rise > 0.99 * self._cutoff
        if decisive and not verify and (region.distance(piece.point.x) < TOUCHING * region.span).any():
            z = piece.point.x.copy()
            z[region.at] = np.maximum(z[region.at], clear)
            if (lifted := self.fit.objective(z, piece.point)).value > -np.inf:
                other = super().at(aim, near._replace(point=lifted), slope, width=width)
                advance = self._side * (other.value - piece.value)
                gained = advance * abs(piece.slope + other.slope) - (other.rise - piece.rise)
                piece = other if other.converged and (gained > 1e-4 or not piece.converged) else piece
        return self.note(piece)


@endpoint.register
def _across_boxes(fit: PiecewiseFit, slicer: Slicer, side: int, cutoff: float) -> Endpoint:
    if slicer.target.divides_by:  # a correlation, which no cusp affects
        return endpoint.dispatch(Fit)(fit, slicer, side, cutoff)
    return (
        _outermost(fit, slicer.target, side, cutoff) if fit.optimum.converged else Endpoint(np.nan, "failed")
    )


def _outermost(best: PiecewiseFit, target: Target, side: int, cutoff: float) -> Endpoint:
    inside = [each for each in best.pieces if 2 * (best.llf - each.height) < cutoff]
    queue: list[tuple[Piece, Point | None]] = [(each, None) for each in inside]
    ends: list[Endpoint] = []
    doubt, entered = -np.inf, set()
    try:
        while queue:
            summit, door = queue.pop(0)
            slicer = _BoxSlicer(best, summit, target, side, cutoff)
            if door:
                slicer.start = Slice(float(slicer.target.working(door.x)), slicer.rise(door), 0.0, door)
            slicer.note(slicer.start)
            if ends and not _might_pass(slicer, side, cutoff, max(side * end.value for end in ends) * side):
                continue
            end = find_endpoint(slicer, side, cutoff)
            if end.outcome == "open":
                return end
            reached = slicer.plain_scale(slicer.farthest.value)
            if end.outcome == "failed":
                doubt = max(doubt, side * reached)
            else:
                ends.append(_across_walls(end._replace(value=slicer.plain_scale(end.value)), slicer, target))
            for objective, z in summit.objective.adjoining(slicer.farthest.point):
                point = objective(z, slicer.farthest.point)
                if objective.region.stretches not in entered and slicer.rise(point) < cutoff:
                    entered.add(objective.region.stretches)
                    queue.append((Piece(objective, maximise(objective, z, point)), point))
    except _Open:
        return Endpoint(side * np.inf, "open")
    end = max(ends, key=lambda each: side * each.value, default=Endpoint(np.nan, "failed"))
    return end if side * end.value > doubt else Endpoint(np.nan, "failed")


def _might_pass(slicer: _BoxSlicer, side: int, cutoff: float, value: float) -> bool:
    """Whether a box may hold points above the cutoff beyond the endpoint found so far."""
    aim = float(slicer.cut_scale(value))
    if side * (slicer.start.value - aim) >= 0:
        return True
    piece = slicer.cut(aim, slicer.start)
    return not piece.converged or piece.rise < cutoff


def _across_walls(end: Endpoint, slicer: _BoxSlicer, target: Target) -> Endpoint:
    """A wall of a box is no limit of the target. If no neighbour goes further, the likelihood drops there."""
    at_wall = (
        end.outcome == "limit"
        and complex_step.gradient(target.working, slicer.farthest.point.modes.x)[slicer.region.at].any()
    )
    return end._replace(outcome="crossed") if at_wall else end
