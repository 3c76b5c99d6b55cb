"""A likelihood at its maximum."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.conditional import Conditional
from tlsmixed.engine.edges import Contact, stiffened
from tlsmixed.engine.integration.rules import LAPLACE
from tlsmixed.engine.newton import (
    SAME_HEIGHT,
    UNDETERMINED,
    Optimum,
    examine,
    invert_among,
    maximise,
    observe,
    scales,
)
from tlsmixed.engine.objective import MarginalLikelihood, Nagq
from tlsmixed.engine.problem import Objective, Point, Problem
from tlsmixed.engine.restricted import restricted
from tlsmixed.fitting.maxima import USUAL_STEPS, Maxima, Steps
from tlsmixed.fitting.penalised import Penalty
from tlsmixed.fitting.pieces import Piece
from tlsmixed.fitting.sandwich import Sandwich
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.clusters import Clusters
from tlsmixed.numerics.combinations import Gradients, exceeds, quadratic_forms

#: A maximum this far below in log likelihood may be the highest once the likelihood is restricted, or is not.
_MAY_OVERTAKE = 8.0
#: A curvature may be none if it is below this many plausible steps, plus this share of the greatest's root.
_FAINT, _FAINT_SHARE = 0.05, 1e-3


class Peak(NamedTuple):
    """Enough of a search's end to put a fit back there. A curve's limits lie in `stretches`."""

    x: Floats
    converged: bool
    iterations: int
    stretches: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The maximum of the full likelihood `marginal`, or, under `reml`, of its restricted form.

    With priors, `marginal` includes their penalty, and so do `llf`, the information and every profile.

    Attributes
    ----------
    objective
        What was maximised.
    other_maxima
        Other local maxima that the search met.
    unrestricted
        The maximum of the full likelihood, if a restricted fit was reached from there.
    nagq, is_automatic
        The rule of integration, and whether it was chosen for its accuracy rather than by the caller.
    integration_error
        How many standard errors the true maximum lies away, if no rule was accurate; NaN if that is unknown.
    stalled
        Where other searches stopped without converging. A better rule may have a maximum near there.
    pieces
        If the curve has limits, the maximum between each set of cusps that was searched, the best first.
    sandwich
        The cluster-robust covariance that reported errors use, if any. `covariance` stays the model's own.
    """

    likelihood: Likelihood
    marginal: MarginalLikelihood
    objective: Objective
    optimum: Optimum
    calibration: str
    nagq: Nagq = LAPLACE
    other_maxima: tuple[Point, ...] = ()
    unrestricted: "Fit | None" = None
    is_automatic: bool = False
    integration_error: float = 0.0
    stalled: tuple[Point, ...] = ()
    pieces: tuple[Piece, ...] = ()
    sandwich: Sandwich | None = None

    @classmethod
    def highest(
        cls,
        likelihood: Likelihood,
        marginal: MarginalLikelihood,
        objective: Objective,
        starts: Sequence[Floats | Point],
        calibration: str,
        nagq: Nagq,
        steps: Steps = USUAL_STEPS,
        near: Point | None = None,
    ) -> "Fit":
        """The highest maximum that is reached from these starts. The first takes its modes from `near`."""
        optimum = steps.maximise(objective, position(starts[0]), near)
        return cls(likelihood, marginal, objective, optimum, calibration, nagq).from_starts(starts[1:], steps)

    @classmethod
    def at_peaks(
        cls,
        likelihood: Likelihood,
        marginal: MarginalLikelihood,
        objective: Objective,
        peaks: Sequence[Peak],
        calibration: str,
        nagq: Nagq,
        near: Point | None = None,
    ) -> "Fit":
        """The fit that an earlier search reported as its `peaks`."""
        optimum = examine(objective, peaks[0].x, near, peaks[0].converged, peaks[0].iterations)
        others = tuple(point for peak in peaks[1:] if (point := objective(peak.x)).value > -np.inf)
        return cls(likelihood, marginal, objective, optimum, calibration, nagq, others)

    def __repr__(self) -> str:
        return f"<Fit: {len(self.x)} coordinates, {self.optimum.iterations} steps, height {self.llf:.3f}>"

    @property
    def reml(self) -> bool:
        return self.objective is not self.marginal

    @property
    def penalty(self) -> Penalty | None:
        return self.marginal.penalty

    @property
    def plain(self) -> MarginalLikelihood:
        """The full likelihood, without any penalty."""
        return self.marginal.plain

    @cached_property
    def unpenalised(self) -> Objective:
        """The objective without any penalty."""
        if not self.penalty:
            return self.objective
        return self._restrict(self.plain, self.plain(self.x)) if self.reml else self.plain

    @property
    def x(self) -> Floats:
        return self.optimum.point.x

    @property
    def problem(self) -> Problem:
        return self.objective.problem

    @property
    def start(self) -> Floats:
        """The coordinates that the data suggest before any search."""
        return self.likelihood.start

    @property
    def llf(self) -> float:
        return float(self.optimum.point.value)

    @cached_property
    def scale(self) -> Floats:
        """A large but plausible step in each coordinate."""
        return scales(self.problem, self.x)

    @cached_property
    def estimated(self) -> Flags:
        return self.problem.lower < self.problem.upper

    @cached_property
    def n_observations(self) -> float:
        """The rows, each counted as often as its frequency weight says."""
        return float(self.likelihood.frequencies.sum())

    @cached_property
    def df_resid(self) -> float:
        """Rows minus parameters. As in least squares, a residual SD is not counted."""
        sigma = self.likelihood.predictors.get("sigma")
        return self.n_observations - np.count_nonzero(self.estimated) + bool(sigma and sigma.names)

    @cached_property
    def contact(self) -> Contact | None:
        """The edges of the family's range on which the estimate rests."""
        edges, point = self.problem.edges, self.optimum.point
        return edges.contact(point.x, point.gradient, self.optimum.free) if edges else None

    @cached_property
    def covariance(self) -> Floats:
        """The inverse observed information, with zeros for coordinates that are held or on a bound.

        Under REML the fixed effects get their covariance given the variance parameters, as in lme4.
        """
        return self.inverse_information(given_variances=self.reml)

    def inverse_information(self, given_variances: bool) -> Floats:
        """As `covariance`, in either form. A mean that rests on an edge is held there."""
        optimum, objective = self.optimum, self.objective
        free, information = optimum.free, optimum.information
        if (edges := self.problem.edges) and self.contact:
            information = stiffened(
                information + edges.curvature(self.x, self.contact), self.contact.normals
            )[0]
        covariance, roots = invert_among(information, free, self.scale)
        is_faint = len(roots) and roots[0] < _FAINT + _FAINT_SHARE * np.sqrt(abs(roots[-1]))
        if optimum.converged and is_faint and not self.contact:
            # To tell little curvature from none, the error of one-sided differences must cancel.
            backward = observe(objective, optimum.point, optimum.free, -objective.resolution)[0]
            if np.isfinite(backward).all():
                information = (information + backward) / 2
                covariance = invert_among(information, free, self.scale)[0]
        own = optimum.point.information
        curvature = np.abs(own.diagonal()) + np.abs(information.diagonal())
        is_idle = free & self.problem.is_mean & (curvature < UNDETERMINED**-2)
        if self.problem.terms and is_idle.any():
            # Differences in a coefficient that no longer acts are only the modes' rounding, which its huge
            # variance would spread to all the others.
            information = np.where(is_idle | is_idle[:, None], own, information)
            covariance = invert_among(information, free, self.scale)[0]
        if given_variances:
            is_mean = self.problem.is_mean
            covariance[is_mean], covariance[:, is_mean] = 0, 0
            covariance += invert_among(information, free & is_mean, self.scale)[0]
        return covariance

    def variance(self, gradients: Gradients) -> Floats:
        """The delta-method variance of each quantity, from its row of `gradients` in the coordinates.

        It is NaN for one that rests on a limit, where its slope is infinite, and inf for one that the data
        do not determine.
        """
        with np.errstate(all="ignore"):
            variance, *reach = quadratic_forms(gradients, self.spreads)
            if reach:
                variance = np.where(variance > UNDETERMINED**2 * reach[0], np.inf, variance)
            on_limit = exceeds(gradients, self.estimated, 1e30)
            if self.contact:
                inner = gradients * self.optimum.free
                room = np.linalg.norm(self.contact.tangent_part(inner, self.optimum.free), axis=-1)
                on_limit |= room < 1e-6 * np.linalg.norm(inner, axis=-1)
        return np.where(on_limit | self.is_pinned(gradients), np.nan, variance)

    def spreads(self, gradients: Floats, pair: Callable[[Floats, Floats], Floats]) -> list[Floats]:
        """The forms of `variance`: the covariance and, if something may be undetermined, plausible steps'."""
        inner = gradients * self.optimum.free
        covariance = pair(inner @ self.covariance, inner)
        if self.covariance.diagonal() @ self.scale**-2 < UNDETERMINED**2:
            return [covariance]
        return [covariance, pair(inner * self.scale**2, inner)]

    def is_pinned(self, gradients: Floats) -> Flags | bool:
        """Which quantities rest on the end of a prior's support."""
        return self.penalty.pins(self.x, gradients) if self.penalty else False

    @cached_property
    def is_determined(self) -> bool:
        """Whether the likelihood falls away in every direction that is free."""
        return bool((self.covariance.diagonal() < (UNDETERMINED * self.scale) ** 2).all())

    @property
    def is_settled(self) -> bool:
        """Whether the search converged, on a maximum that the data determine."""
        return self.optimum.converged and self.is_determined

    @property
    def is_smooth(self) -> bool:
        """Whether the likelihood is free of cusps for as far as an interval or a refit may reach."""
        return True

    @property
    def is_restrictable(self) -> bool:
        """Whether variances can be profiled on the restricted likelihood, which is erratic on a ridge."""
        return self.is_determined

    @cached_property
    def conditional(self) -> Conditional:
        return Conditional(
            self.problem, self.x, self.marginal.modes(self.optimum.point), self.marginal.levels
        )

    @cached_property
    def blups(self) -> list[Floats]:
        """Each block's predicted effects, in the user's units: an array of levels by effects."""
        blocks = enumerate(self.likelihood.blocks)
        return [self.conditional.mean[self.conditional.places[t]] @ block.transform.T for t, block in blocks]

    @property
    def full(self) -> "Fit":
        """The maximum of the full likelihood."""
        return self._counterpart if self.reml else self

    @property
    def restricted(self) -> "Fit":
        """The maximum of the restricted likelihood."""
        return self if self.reml else self._counterpart

    @cached_property
    def _counterpart(self) -> "Fit":
        """Whichever of those two this is not. A fit that held itself would outlive its last use."""
        if not self.reml:
            return replace(self, unrestricted=self)._of(self._restrict(self.marginal, self.optimum.point))
        if self.unrestricted:
            return self.unrestricted.calibrated(self.calibration).with_sandwich(self.sandwich)
        return self._of(self.marginal)

    def _restrict(self, marginal: MarginalLikelihood, anchor: Point) -> Objective:
        return restricted(marginal, replace(self.optimum, point=anchor), self.likelihood.restriction())

    def _of(self, objective: Objective) -> "Fit":
        """The highest maximum of a like objective, sought from each of this one's."""
        optimum = maximise(objective, self.x, self.optimum.point)
        first = replace(self, objective=objective, optimum=optimum, other_maxima=(), stalled=())
        near = [point for point in self.other_maxima if point.value > self.llf - _MAY_OVERTAKE]
        return first._at_best(first._maxima(USUAL_STEPS).from_starts(near).explored(variances_only=True))

    def from_starts(self, starts: Iterable[Floats | Point], steps: Steps = USUAL_STEPS) -> "Fit":
        """The highest maximum, once these starts have been searched from too."""
        return self._at_best(self._maxima(steps).from_starts(starts))

    def explored(self, in_doubt: bool, steps: Steps = USUAL_STEPS) -> "Fit":
        """The highest maximum, once this one's surroundings have been searched. See `Maxima.explored`."""
        return self._at_best(self._maxima(steps).explored(in_doubt))

    def _maxima(self, steps: Steps) -> Maxima:
        found = self.optimum, self.other_maxima, self.stalled
        return Maxima(self.likelihood, self.marginal, self.objective, *found, steps)

    def _at_best(self, maxima: Maxima) -> "Fit":
        is_same = (len(maxima.others), len(maxima.stalled)) == (len(self.other_maxima), len(self.stalled))
        if is_same and maxima.best is self.optimum:
            return self
        return replace(self, optimum=maxima.best, other_maxima=maxima.others, stalled=maxima.stalled)

    def calibrated(self, calibration: str) -> "Fit":
        return self if calibration == self.calibration else replace(self, calibration=calibration)

    def with_sandwich(self, sandwich: Sandwich | None) -> "Fit":
        return self if sandwich is self.sandwich else replace(self, sandwich=sandwich)

    def clustered(self, clusters: Clusters) -> "Fit":
        """The same fit, with errors that are robust to anything within these clusters."""
        of_priors = self.penalty(self.x).information if self.penalty else np.zeros(self.covariance.shape)
        curvatures = self.covariance, self.optimum.information, np.nan_to_num(of_priors)
        return self.with_sandwich(Sandwich.of(self.likelihood, clusters, self.x, self.nagq, *curvatures))

    def peaks(self) -> list[Peak]:
        """What the search found, this fit's own maximum first."""
        own = Peak(self.x, self.optimum.converged, self.optimum.iterations)
        return [own, *(Peak(point.x, True, 0) for point in self.other_maxima)]

    def improved(self, point: Point) -> "Fit":
        """The fit reached from a higher point."""
        optimum = USUAL_STEPS.maximise(self.objective, point.x, point)
        if optimum.point.value == -np.inf:  # its modes were about to vanish
            optimum = replace(self.optimum, point=point, converged=False)
        return replace(self, optimum=optimum, other_maxima=(self.optimum.point, *self.other_maxima))

    def or_higher(self, point: Point) -> "Fit":
        """The fit reached from a maximum of a like objective, if it converges above this one."""
        other = self.improved(self.objective(point.x, point))
        return other if other.optimum.converged and other.llf > self.llf + SAME_HEIGHT else self


def position(start: Floats | Point) -> Floats:
    """The coordinates of a start, which may be a point that brings its modes."""
    return start.x if isinstance(start, Point) else start
