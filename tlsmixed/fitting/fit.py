"""A likelihood at its maximum."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.conditional import Conditional
from tlsmixed.engine.edges import Contact, stiffened
from tlsmixed.engine.gaussian.closed_form import LinearGaussian
from tlsmixed.engine.integration.rules import LAPLACE, Nagq
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.newton import MAXITER, Optimum, maximise, observe, scales
from tlsmixed.engine.newton import SAME_HEIGHT as SAME_HEIGHT
from tlsmixed.engine.newton import invert as invert
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.engine.restricted import restricted
from tlsmixed.fitting.maxima import Maxima
from tlsmixed.fitting.penalised import Penalised, Penalty, Unrestricted
from tlsmixed.likelihood import Likelihood

#: A standard error of this many plausible steps means that the data do not determine a quantity.
UNDETERMINED = 10.0
#: A rival this far below in log likelihood may be the highest once the likelihood is restricted, or is not.
_WITHIN_REACH = 8.0


class Peak(NamedTuple):
    """Enough of a search's end to put a fit back there. A performance curve's limits lie in `stretches`."""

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
    rivals
        Other local maxima that the search met.
    unrestricted
        The maximum of the full likelihood, if a restricted fit was reached from there.
    nagq, is_automatic
        The rule of integration, and whether it was chosen for its accuracy rather than by the caller.
    integration_error
        How many standard errors the true maximum lies away, if no rule was accurate; NaN if that is unknown.
    stalled
        Where other searches stopped without converging. A better rule may have a maximum near there.
    """

    likelihood: Likelihood
    marginal: Unrestricted
    objective: Objective
    optimum: Optimum
    calibration: str
    nagq: Nagq = LAPLACE
    rivals: tuple[Point, ...] = ()
    unrestricted: "Fit | None" = None
    is_automatic: bool = False
    integration_error: float = 0.0
    stalled: tuple[Point, ...] = ()

    def __repr__(self) -> str:
        return f"<Fit: {len(self.x)} coordinates, {self.optimum.iterations} steps, height {self.llf:.3f}>"

    @property
    def reml(self) -> bool:
        return self.objective is not self.marginal

    @property
    def penalty(self) -> Penalty | None:
        return self.marginal.penalty if isinstance(self.marginal, Penalised) else None

    @property
    def plain(self) -> Marginal | LinearGaussian:
        """The full likelihood, without any penalty."""
        return self.marginal.plain if isinstance(self.marginal, Penalised) else self.marginal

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
    def llf(self) -> float:
        return float(self.optimum.point.value)

    @cached_property
    def scale(self) -> Floats:
        """A large but plausible step in each coordinate."""
        return scales(self.likelihood.problem, self.x)

    @cached_property
    def estimated(self) -> Flags:
        return self.likelihood.problem.lower < self.likelihood.problem.upper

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
        edges, point = self.likelihood.problem.edges, self.optimum.point
        return edges.contact(point.x, point.gradient, self.optimum.free) if edges else None

    @cached_property
    def covariance(self) -> Floats:
        """The inverse observed information, with zeros for coordinates that are held or on a bound.

        A mean that rests on an edge is held there. Under REML the fixed effects get their covariance given
        the variance parameters, as in lme4.
        """
        optimum, objective = self.optimum, self.objective
        free, information = optimum.free.nonzero()[0], optimum.information
        if (edges := self.likelihood.problem.edges) and self.contact:
            information = stiffened(
                information + edges.curvature(self.x, self.contact), self.contact.normals
            )[0]
        block, covariance = (free[:, None], free), np.zeros(information.shape)
        covariance[block], roots = invert(information[block], self.scale[free])
        is_faint = len(free) and roots[0] < 0.05 + 1e-3 * np.sqrt(abs(roots[-1]))
        if optimum.converged and is_faint and not self.contact:
            # To tell little curvature from none, the error of one-sided differences must cancel.
            backward = observe(objective, optimum.point, optimum.free, -objective.resolution)[0]
            if np.isfinite(backward).all():
                information = (information + backward) / 2
                covariance[block] = invert(information[block], self.scale[free])[0]
        if self.reml:
            is_mean = self.likelihood.problem.is_mean
            fixed = free[is_mean[free]]
            covariance[is_mean], covariance[:, is_mean] = 0, 0
            block = (fixed[:, None], fixed)
            covariance[block] = invert(information[block], self.scale[fixed])[0]
        return covariance

    def variance(self, slopes: Floats) -> Floats:
        """The delta-method variance of each quantity, from its row of `slopes` in the coordinates.

        It is NaN for one that rests on a limit, where its slope is infinite, and inf for one that the data
        do not determine.
        """
        with np.errstate(all="ignore"):
            inner = slopes * self.optimum.free
            variance = ((inner @ self.covariance) * inner).sum(axis=-1)
            reach = ((inner * self.scale) ** 2).sum(axis=-1)
            variance = np.where(variance > UNDETERMINED**2 * reach, np.inf, variance)
            on_limit = (np.abs(slopes * self.estimated) > 1e30).any(axis=-1)
            if self.contact:
                along = np.linalg.norm(self.contact.along(inner, self.optimum.free), axis=-1)
                on_limit |= along < 1e-6 * np.linalg.norm(inner, axis=-1)
        return np.where(on_limit | self.is_pinned(slopes), np.nan, variance)

    def is_pinned(self, slopes: Floats) -> Flags | bool:
        """Which quantities rest on the end of a prior's support."""
        return self.penalty.pins(self.x, slopes) if self.penalty else False

    @cached_property
    def is_determined(self) -> bool:
        """Whether the likelihood falls away in every direction that is free."""
        return bool((self.covariance.diagonal() < (UNDETERMINED * self.scale) ** 2).all())

    @property
    def is_restrictable(self) -> bool:
        """Whether variances can be profiled on the restricted likelihood, which is erratic on a ridge."""
        return self.is_determined

    @cached_property
    def conditional(self) -> Conditional:
        return Conditional(
            self.likelihood.problem, self.x, self.marginal.modes(self.optimum.point), self.marginal.levels
        )

    @cached_property
    def blups(self) -> list[Floats]:
        """Each block's predicted effects, in the user's units: an array of levels by effects."""
        blocks = enumerate(self.likelihood.blocks)
        return [self.conditional.mean[self.conditional.places[t]] @ block.transform.T for t, block in blocks]

    @cached_property
    def full(self) -> "Fit":
        """The maximum of the full likelihood."""
        if not self.reml:
            return self
        if self.unrestricted:
            return self.unrestricted.calibrated(self.calibration)
        return self._of(self.marginal)

    @cached_property
    def restricted(self) -> "Fit":
        """The maximum of the restricted likelihood."""
        if self.reml:
            return self
        return replace(self, unrestricted=self)._of(self._restrict(self.marginal, self.optimum.point))

    def _of(self, objective: Objective) -> "Fit":
        """The highest maximum of a like objective, sought from each of this one's."""
        optimum = maximise(objective, self.x, self.optimum.point)
        first = replace(self, objective=objective, optimum=optimum, rivals=(), stalled=())
        near = [rival for rival in self.rivals if rival.value > self.llf - _WITHIN_REACH]
        return first.at_best(first.maxima().from_starts(near).explored(variances_only=True))

    def maxima(self, maxiter: int = MAXITER, report: Callable[[Point], None] | None = None) -> Maxima:
        """What this fit's search has found, ready to be taken further."""
        found = self.optimum, self.rivals, self.stalled
        return Maxima(self.likelihood, self.plain, self.objective, *found, maxiter, report)

    def at_best(self, maxima: Maxima) -> "Fit":
        is_same = (len(maxima.rivals), len(maxima.stalled)) == (len(self.rivals), len(self.stalled))
        if is_same and maxima.best is self.optimum:
            return self
        return replace(self, optimum=maxima.best, rivals=maxima.rivals, stalled=maxima.stalled)

    def calibrated(self, calibration: str) -> "Fit":
        return self if calibration == self.calibration else replace(self, calibration=calibration)

    def peaks(self) -> list[Peak]:
        """What the search found, this fit's own maximum first."""
        own = Peak(self.x, self.optimum.converged, self.optimum.iterations)
        return [own, *(Peak(rival.x, True, 0) for rival in self.rivals)]

    def _restrict(self, marginal: Unrestricted, anchor: Point) -> Objective:
        constant = self.likelihood.restriction()
        if isinstance(marginal, LinearGaussian):
            return marginal.restricted(constant)
        return restricted(marginal, replace(self.optimum, point=anchor), constant, self.nagq)

    def improved(self, point: Point) -> "Fit":
        """The fit reached from a higher point."""
        optimum = maximise(self.objective, point.x, point)
        if optimum.point.value == -np.inf:  # its modes were about to vanish
            optimum = replace(self.optimum, point=point, converged=False)
        return replace(self, optimum=optimum, rivals=(self.optimum.point, *self.rivals))

    def or_higher(self, point: Point) -> "Fit":
        """The fit reached from a maximum of a like objective, if it converges above this one."""
        other = self.improved(self.objective(point.x, point))
        return other if other.optimum.converged and other.llf > self.llf + SAME_HEIGHT else self


def best_of(
    first: Fit, starts: Iterable[Floats | Point], maxiter: int, report: Callable[[Point], None] | None = None
) -> Fit:
    """The highest maximum, from a first fit and further starts."""
    return first.at_best(first.maxima(maxiter, report).from_starts(starts))
