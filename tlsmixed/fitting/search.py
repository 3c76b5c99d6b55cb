"""The one search for the highest maximum of a model's likelihood, under a given rule of integration.

It climbs from the model's first starts. Then it tries the further starts that the model, its curve and its
family offer once they see that fit, and looks around the best maximum. If the curve has limits, each climb
stays between two cusps, and the search moves on from one such region to the next.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, Self, TypeVar

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import maximise, propose
from tlsmixed.engine.objective import MarginalLikelihood, Nagq
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.errors import DataError
from tlsmixed.fitting.fit import Fit, Peak
from tlsmixed.fitting.maxima import USUAL_STEPS, Steps
from tlsmixed.fitting.penalised import Penalised, Penalty
from tlsmixed.fitting.piecewise_fit import PiecewiseFit
from tlsmixed.likelihood import Likelihood, Start

_SAFE_STEP = 0.2  # plausible steps
_MOST_REVISIONS = 6


class Searchable(Protocol):
    """What a search needs of a model. `Model` gives the defaults, and says what each method is for."""

    likelihood: Likelihood

    def _first_starts(self) -> list[Floats]: ...

    def _other_starts(self, fit: Fit) -> Iterable[Start]: ...

    def _is_in_doubt(self) -> bool: ...

    def _penalty(self, priors: tuple, information: Floats) -> Penalty: ...

    def _revised(self, fit: Fit) -> tuple[Self, Floats] | None: ...

    def _prefers(self, refit: Fit, fit: Fit) -> bool: ...

    def _canonical(self, x: Floats) -> Floats: ...


M = TypeVar("M", bound=Searchable)


class Search(NamedTuple):
    """The options of a search.

    Attributes
    ----------
    reml
        Whether the fit is to be restricted. The search itself is, only where that has a closed form.
    near
        Where earlier searches ended. They take the place of the model's first starts.
    is_thorough
        Whether further starts are tried, should the first maximum leave any doubt.
    """

    nagq: Nagq
    reml: bool
    calibration: str
    priors: tuple = ()
    steps: Steps = USUAL_STEPS
    near: tuple[Point, ...] = ()
    is_thorough: bool = True

    def objectives(self, model: Searchable) -> tuple[MarginalLikelihood, Objective]:
        """The likelihood times any priors, and what is climbed: that, or its closed restricted form."""
        likelihood = model.likelihood
        marginal = likelihood.objective(self.nagq)
        if self.priors:
            marginal = Penalised(
                marginal, model._penalty(self.priors, marginal(likelihood.start).information)
            )
        return marginal, (self.reml and marginal.restricted(likelihood.restriction())) or marginal

    def run(self, model: M, start: Floats | None = None) -> tuple[M, Fit]:
        """The highest maximum, and the model that it belongs to: this one, or a revision of it."""
        fit = self._highest(model, start)
        for _ in range(_MOST_REVISIONS):
            if not (revision := model._revised(fit)):
                break
            refit = self._highest(*revision)
            if not model._prefers(refit, fit):
                break
            model, fit = revision[0], refit
        # Priors can tell mirror images apart.
        if fit.optimum.converged and not self.priors and ((x := model._canonical(fit.x)) != fit.x).any():
            fit = replace(fit, optimum=maximise(fit.objective, x))
        return model, fit

    def _highest(self, model: Searchable, start: Floats | None) -> Fit:
        likelihood, (starts, near) = model.likelihood, self._starts(model, start)
        fit = _kind(likelihood).highest(
            likelihood, *self.objectives(model), starts, self.calibration, self.nagq, self.steps, near
        )
        if self.is_thorough or fit.pieces:  # a maximum can change its region under another rule
            others = [likelihood.start_at(each) for each in model._other_starts(fit)]
            fit = fit.from_starts(others, self.steps).explored(
                bool(others) or model._is_in_doubt(), self.steps
            )
        if fit.llf == -float("inf"):
            raise DataError(
                "The likelihood is zero or undefined at every start. Check the data, or give start_params."
            )
        return fit

    def _starts(self, model: Searchable, start: Floats | None) -> tuple[list[Floats | Point], Point | None]:
        """Where to climb from, and a point whose modes suit the first of those."""
        if start is not None:  # the fit must not end lower than it would from the model's own starts
            return [start, *model._first_starts()], None
        if not self.near:
            return [*model._first_starts()], None
        first, *others = self.near
        if self.is_thorough:  # a climb under this rule has been there, so take its next step
            return [
                propose(model.likelihood.problem, first, first.information, _SAFE_STEP)[0],
                *others,
            ], first
        return [first.x, *others], first

    def restore(self, model: Searchable, peaks: Sequence[Peak], near: Point | None) -> Fit:
        """The fit that an earlier search with these options reported."""
        return _kind(model.likelihood).at_peaks(
            model.likelihood, *self.objectives(model), peaks, self.calibration, self.nagq, near
        )


def _kind(likelihood: Likelihood) -> type[Fit]:
    return PiecewiseFit if likelihood.curve.limits else Fit
