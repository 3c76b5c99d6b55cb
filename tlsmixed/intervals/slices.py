"""Slices of a profile: the highest likelihood at one value of a target.

A target is held by a quadratic penalty. Whatever maximises the penalised likelihood is exactly the
constrained maximum at the value that the target has there, and the penalty's derivative is the slope of the
profile. So any target, however nonlinear, needs only the ordinary optimiser.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import climb, interior, maximise
from tlsmixed.engine.problem import Point
from tlsmixed.fitting.corner_maximum import settle_on_corner
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.held_target import HeldTarget, unit_move
from tlsmixed.intervals.outposts import outposts
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target

#: How near the cutoff an endpoint's slice must be, in the signed root, before a last Newton step.
PRECISION = 3e-4
#: The gain in log likelihood below which a slice has converged.
NO_GAIN = 1e-6
#: The deviance by which another ridge must be below the cutoff at an endpoint.
HIGHER_RIDGE = 0.01

_CLIMB_STEPS, _SEARCH_STEPS, _CORNER_STEPS = 25, 30, 80
_HIGHER = 1e-3  # the gain in log likelihood that makes a point a better optimum
_HIGHER_ON_RIDGE = 0.02  # the same where the likelihood may creep upwards for ever
_PLATEAU = 0.1  # the slope plus curvature below which a coefficient no longer acts
# A search that moves so many plausible steps for less gain is on a level ridge.
_FAR_ALONG, _LEVEL = 0.01, 1e-4
_INFINITE = 1e30
_INWARD = 0.1  # the share of a noticeable move by which a search starts inside a limit

_STIFFNESS = 400.0  # of the penalty, over the square of a slice's width
_AGAINST_SLOPE = 40.0  # the same, over the square of the profile's slope
# A slice's least width is this share of a standard error, or of the distance over which it falls so far.
_LEAST_WIDTH, _STEEP_FALL = 0.3, 10.0
_NO_ROOM = 1e-3  # in standard errors: a target that plausible steps move by less is at a limit
_VANISHED = 1e-4  # in standard errors: a variance below this is zero

_MOST_WALKED, _MOST_OUTPOSTS = 10, 6  # the coefficients of a walked model, and the outposts tried at an end
_HOPE = 2.5  # the multiple of its quadratic reach by which an outpost may carry a target
_SHORT_CLIMB, _ROUGH = 15, 1e-3  # the most steps from an outpost, and the gain that they may leave


class HigherPoint(Exception):
    """A profile met a point above the fit's own maximum."""

    def __init__(self, point: Point) -> None:
        self.point = point


class Slice(NamedTuple):
    """The profile at one working `value`: its `rise` in deviance, and the `slope` of its log likelihood.

    `stuck` means that the target could go no further, because it has reached a limit.
    """

    value: float
    rise: float
    slope: float
    point: Point
    converged: bool = True
    stuck: bool = False


class Slicer:
    """Cuts slices of one target's profile.

    Attributes
    ----------
    slack
        How far above the fit a point may lie without counting as a better optimum.
    peak
        The slice at the estimate.
    start
        Where to search from. It is just inside any limit at which the target is flat or infinitely steep.
    spread, reach
        A change in the target that the data would notice (its standard error, if it has one), and one
        that is large but plausible.
    noticeable
        For each coordinate that rests on a limit, a move that the data would notice.
    regular
        Whether the likelihood is locally quadratic around the estimate, as far as can be told.
    """

    def __init__(self, fit: Fit, target: Target, slack: float | None = None) -> None:
        self.fit, self.target = fit, target
        self.slack = slack or (_HIGHER if fit.is_determined else _HIGHER_ON_RIDGE)
        optimum, problem = fit.optimum, fit.problem
        value, gradient = complex_step.value_and_gradient(target.working, fit.x)
        self.peak = self.start = Slice(value, 0.0, 0.0, optimum.point)
        resting = fit.estimated & ~optimum.free
        vanished, steep = resting & interior(problem, fit.x), np.abs(gradient * resting) > _INFINITE
        curvature = np.sqrt(np.abs(optimum.point.information.diagonal()))
        noticeable = resting / (2 * np.abs(optimum.point.gradient) + curvature + 1 / fit.scale)
        if is_degenerate := (vanished.any() or steep.any() or not gradient[fit.estimated].any()):
            inward = np.where(fit.x < problem.upper, _INWARD, -_INWARD) * noticeable
            point = fit.objective(fit.x + inward, optimum.point)
            value, gradient = complex_step.value_and_gradient(target.working, point.x)
            self.start = Slice(value, self.rise(point), 0.0, point)
            noticeable = np.where(steep, _INWARD * noticeable, noticeable)
        self.noticeable = noticeable
        self.variance = float(gradient @ fit.covariance @ gradient)
        self.reach = float(np.linalg.norm(gradient * np.where(steep, noticeable, fit.scale * fit.estimated)))
        moves = gradient * noticeable
        if contact := fit.contact:
            moves = np.append(moves, gradient @ np.linalg.pinv(contact.normals) / (2 * contact.forces + 1))
        self.spread = min(float(np.sqrt(self.variance + moves @ moves)), self.reach)
        self.undetermined = bool(np.isinf(fit.variance(gradient)))
        is_inside = optimum.converged and not (is_degenerate or contact)
        self.regular = is_inside and fit.is_determined and self.variance > 0

    @cached_property
    def origin(self) -> float:
        """The target at the fit's starting values."""
        return float(self.target.working(self.fit.start))

    def distance(self, value: float) -> float:
        """How far a value lies from the estimate, or from the origin if the estimate may have run off."""
        own = abs(value - self.start.value)
        return min(own, abs(value - self.origin) + self.reach) if self.undetermined else own

    def at_starting_values(self) -> Slice:
        """The fit's starting values, as a place to search from."""
        return Slice(self.origin, np.inf, 0.0, self.fit.objective(self.fit.start), converged=False)

    def rise(self, point: Point) -> float:
        """The deviance of a point above the fit's."""
        if point.value > self.fit.llf + self.slack:
            raise HigherPoint(point)
        return max(2 * (self.fit.llf - point.value), 0.0)

    def at(
        self, aim: float, near: Slice, slope: float = 0.0, verify: bool = False, width: float = 0.0
    ) -> Slice:
        """The slice at about `aim`, searched from `near`. A guess at its `slope` brings it closer.

        With `verify`, the observed information must confirm that it is a maximum, and it is taken off any
        plateau. The target is held to within a small part of `width`, by default the length of the move.
        """
        # The hold must be stiff beside the profile, which grows very steep as a correlated SD vanishes.
        steepness = max(abs(slope), abs(near.slope))
        width = width or max(
            abs(aim - near.value), _LEAST_WIDTH / (1 / self.spread + steepness / _STEEP_FALL)
        )
        weight = max(_STIFFNESS / width**2, _AGAINST_SLOPE * slope**2)
        centre = aim - slope / weight
        objective = HeldTarget(self.fit, self.target, centre, weight)
        point = objective.penalised(near.point)
        if point.value == -np.inf:
            return near._replace(converged=False)
        end = climb(objective, point, np.zeros_like(point.information), _CLIMB_STEPS)
        point, converged = end.point, end.gain < NO_GAIN
        if verify or not converged:
            optimum = maximise(objective, point.x, point, maxiter=_SEARCH_STEPS)
            if optimum.point.value > -np.inf:
                if not optimum.converged and objective.problem.density.curve.has_cases:
                    optimum = settle_on_corner(objective, optimum, _CORNER_STEPS)
                # Towards a cliff a ridge is level, and bends too sharply for a quadratic to tell that.
                has_moved = (np.abs(optimum.point.x - point.x) > _FAR_ALONG * self.fit.scale).any()
                is_level = (has_moved or converged) and optimum.point.value - point.value < _LEVEL
                is_cliff = is_level and self.fit.likelihood.curve.has_rival_shapes
                point, converged = optimum.point, bool(optimum.converged or is_cliff)
        value, gradient = complex_step.value_and_gradient(self.target.working, point.x)
        edges, free = objective.problem.edges, interior(objective.problem, point.x)
        contact = edges.contact(point.x, point.gradient, free) if edges else None
        room = np.linalg.norm(
            self.fit.scale * (contact.tangent_part(gradient, free) if contact else gradient * free)
        )
        stuck = room < _NO_ROOM * self.spread and weight * abs(value - centre) * self.spread > 1
        # A correlated variance is flat at zero in its coordinates, so it only ever comes close.
        is_variance = self.target.kind == "variance" and self.target.link.limits[0] == 0
        stuck |= is_variance and centre < 0 <= value < _VANISHED * self.spread
        found = Slice(
            value, self.rise(point.modes), weight * (value - centre), point.modes, converged, bool(stuck)
        )
        return self.off_plateau(found) if verify else found

    def off_plateau(self, found: Slice) -> Slice:
        """A slice, or a higher one at its value, searched with any coefficient that has run off put back.

        Where a coefficient no longer acts, as the log of a rate that has vanished, no step can return it.
        """
        x, problem = found.point.x, self.fit.problem
        is_flat = np.abs(found.point.information.diagonal()) + np.abs(found.point.gradient) < _PLATEAU
        if not (is_flat := is_flat & problem.is_mean & interior(problem, x)).any():
            return found
        start = self.fit.objective(np.where(is_flat, self.at_starting_values().point.x, x), found.point)
        if start.value == -np.inf:
            return found
        other = self.at(found.value, found._replace(point=start), width=_LEAST_WIDTH * self.spread)
        drift = abs(other.value - found.value) * (abs(found.slope) + abs(other.slope))
        return other if other.rise + drift < found.rise - _HIGHER_ON_RIDGE else found

    def has_no_value_past(self, last: Slice, gap: float, cutoff: float) -> bool:
        """Whether a point just past a slice is inside the interval, and has no value of the target at all."""
        x, problem = last.point.x, self.fit.problem
        gradient = complex_step.gradient(self.target.working, x)
        x = np.clip(x + gap * unit_move(problem, last.point, gradient), problem.lower, problem.upper)
        is_missing = np.isfinite(x).all() and np.isnan(self.target.working(x))
        return bool(is_missing and self.rise(self.fit.objective(x, last.point)) < cutoff)

    def other_maxima(self) -> list[Slice]:
        """The slices at the fit's other maxima."""
        found = (Slice(float(self.target.working(p.x)), self.rise(p), 0.0, p) for p in self.fit.other_maxima)
        return [each for each in found if np.isfinite(each.value)]

    def usual_coordinates(self) -> Floats:
        """A point around which the coefficients' plausible values lie."""
        return self.fit.start

    @cached_property
    def _outposts(self) -> list[list[tuple[Slice, float]]]:
        """Each walk's outposts, with the target's standard error there. Many coefficients get none."""
        fit, usual = self.fit, self.usual_coordinates()
        every = fit.problem.is_mean & fit.estimated
        read, found = every & (complex_step.gradient(self.target.working, usual) != 0), []
        walked = every & (read.any() and every.sum() <= _MOST_WALKED)
        for posts in filter(None, (outposts(fit, j, usual) for j in np.flatnonzero(walked).tolist())):
            points, covariances = zip(*posts, strict=True)
            x, axes = np.array([each.x for each in points]), np.eye(len(usual))[read]
            values, slopes = complex_step.value_and_derivative(self.target.working, x[:, None], axes)
            variances = np.einsum("na,nab,nb->n", slopes @ axes, covariances, slopes @ axes)
            slices = (
                Slice(v, self.rise(p), 0.0, p, False) for v, p in zip(values[:, 0], points, strict=True)
            )
            found.append(list(zip(slices, np.sqrt(variances), strict=True)))
        return found

    def past_by_outpost(self, side: int, cutoff: float, value: float) -> Slice | None:
        """A slice well within the cutoff and at or beyond a value, if one of a curve's outposts leads there.

        An outpost's hope is how far past the value its quadratic reaches. Those that are more hopeful than
        their neighbours are tried, each by a short climb.
        """
        hopeful, inside = [], cutoff - HIGHER_RIDGE
        for walk in self._outposts if self.fit.likelihood.curve.has_rival_shapes else ():
            posts = [(post, error) for post, error in walk if post.rise < inside and error >= 0]
            hopes = [
                side * (p.value - value) + _HOPE * error * np.sqrt(cutoff - p.rise) for p, error in posts
            ]
            for k, hope in enumerate(hopes):
                if hope > 0 and hope >= max(hopes[max(k - 1, 0) : k + 2]):
                    hopeful.append((side * (posts[k][0].value - value) > 0, hope, posts[k][0]))
        weight = _STIFFNESS / (_LEAST_WIDTH * self.spread) ** 2
        for is_past, _, post in sorted(hopeful, key=lambda each: each[:2], reverse=True)[:_MOST_OUTPOSTS]:
            if is_past:
                return post
            held = HeldTarget(self.fit, self.target, value, weight)
            if (point := held.penalised(post.point)).value > -np.inf:
                point = climb(held, point, 0 * point.information, _SHORT_CLIMB, _ROUGH).point
                short = side * (value - (own := float(self.target.working(point.x))))
                if (rise := self.rise(point.modes)) + 2 * weight * max(short, 0) ** 2 < inside:
                    return Slice(own, rise, 0.0, point.modes, False)
        return None
