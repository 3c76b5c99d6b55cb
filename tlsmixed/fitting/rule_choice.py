"""The maximum of the true marginal likelihood, by the cheapest rule of integration that is accurate there."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.accuracy import Judge, Verdict
from tlsmixed.engine.integration.rules import LAPLACE, ladder
from tlsmixed.engine.newton import SAME_HEIGHT, climb, scales
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.problem import Point
from tlsmixed.errors import DataError
from tlsmixed.fitting.fit import Fit

if TYPE_CHECKING:
    from tlsmixed.models.fit_options import Search
    from tlsmixed.models.model import Model

#: The steps of a first climb on Laplace's approximation, and the gain at which it is near enough to judge.
_FIRST_STEPS, _FIRST_GAIN = 12, 1e-3
#: How far below the best a rival maximum may lie and still be tried under a better rule.
_WITHIN_REACH = 5.0
#: How many are tried with up to two random parameters, and by how many plausible steps they must differ.
_MOST_LEADS, _APART = 2, 0.02
#: A better rule that moves the maximum by this many plausible steps had a false one to start from.
_FALSE = 0.5


def maximise_accurately(model: "Model", search: "Search", start: Floats | None) -> tuple["Model", Fit]:
    """Search under one rule, and follow the maxima under better ones for as long as that matters."""
    first, judged = _first_verdict(model, search)
    search = search._replace(nagq=first.nagq, near=(first.point,) if first.point else ())
    try:
        model, fit = model._maximise(search, start)
    except DataError:
        if first.nagq == LAPLACE:
            raise
        model, fit = model._maximise(search._replace(nagq=LAPLACE, near=()), start)
    if first.nagq == fit.nagq == LAPLACE and judged and _is_beside(fit, judged):
        return model, replace(fit, integration_error=first.error)
    unusable: set[Nagq] = set()
    while True:
        judge = Judge(fit.marginal, fit.nagq, fit.optimum.point, fit.likelihood.is_normal)
        verdict = judge.verdict(unusable)
        if not fit.optimum.converged and verdict.nagq == fit.nagq and search.maxiter > _FIRST_STEPS:
            # A rule that has no maximum has gone wrong somewhere, however well it agrees here.
            untried = [each for each in judge.better_rules() if each not in unusable]
            verdict = Verdict(untried[0], None) if untried else verdict
        if verdict.nagq == fit.nagq:
            return model, replace(fit, integration_error=verdict.error)
        if not (refined := refine(model, fit, search, verdict.nagq, verdict.point)):
            return model, replace(fit, integration_error=judge.gap(verdict.nagq))
        model, fit = refined


def refine(
    model: "Model", fit: Fit, search: "Search", nagq: Nagq, point: Point | None = None
) -> tuple["Model", Fit] | None:
    """The fit by another rule, from this one's maxima; None if that rule has no value at any start.

    `point` is the other rule's at this maximum. The data's own start is tried too if this maximum was false.
    """
    near, found = (point or fit.optimum.point, *_other_leads(fit)), None
    search = search._replace(nagq=nagq, is_thorough=False)
    for starts in (near, ()) if fit.optimum.converged or point else ((), near):
        try:
            other, refit = model._maximise(search._replace(near=starts), None)
        except DataError:
            continue
        if not found or _is_better(refit, found[1]):
            found = other, refit
        is_near = other is not model or (np.abs(refit.x - fit.x) < _FALSE * fit.scale).all()
        if refit.optimum.converged and (is_near or not starts):
            break
    return found


def _is_better(fit: Fit, other: Fit) -> bool:
    return (fit.optimum.converged, fit.llf) > (other.optimum.converged, other.llf + SAME_HEIGHT)


def _other_leads(fit: Fit) -> list[Point]:
    """The other places, nearly as high and well apart, at which searches converged or else stalled."""
    leads = [fit.optimum.point]
    for point in (*fit.other_maxima, *fit.stalled):
        is_apart = all((np.abs(point.x - each.x) > _APART * fit.scale).any() for each in leads)
        if is_apart and point.value > fit.llf - _WITHIN_REACH:
            leads.append(point)
    is_dear = len(fit.likelihood.problem.density.random) > 2
    return leads[1 : 2 if is_dear else 1 + _MOST_LEADS]


def _first_verdict(model: "Model", search: "Search") -> tuple[Verdict, Point | None]:
    """The rule for the full search, and the point at which it was judged.

    Where a better rule costs little, a short climb shows whether Laplace's approximation deserves a search.
    Where it is dear, it only follows the maxima that such a search has found. The caller's start plays no
    part, so that it does not change the rule.
    """
    likelihood = model.likelihood
    problem = likelihood.problem
    is_dear = len(problem.density.random) > 1 or any(term.width > 2 for term in problem.terms)
    if is_dear or search.maxiter <= _FIRST_STEPS:
        return Verdict(LAPLACE, None), None
    objective = model._objectives(search._replace(nagq=LAPLACE))[0]
    point = objective(likelihood.start)
    if point.value == -np.inf:  # a mode on the edge of the family's range stops only Laplace's approximation
        rules = ladder(problem, likelihood.marginal.shards, False) if problem.edges else []
        return Verdict(rules[0] if rules else LAPLACE, None), None
    end = climb(objective, point, np.zeros_like(point.information), _FIRST_STEPS, _FIRST_GAIN, search.report)
    judge = Judge(objective, LAPLACE, end.point, likelihood.is_normal)
    if judge.is_misleading() and (rules := judge.better_rules()):
        return Verdict(rules[0], None), None
    return judge.verdict(set(), is_final=False), end.point


def _is_beside(fit: Fit, point: Point) -> bool:
    """Whether a fit converged so near a point that what holds there holds for it."""
    gap = np.abs(fit.x - point.x) / scales(fit.likelihood.problem, point.x)
    return fit.optimum.converged and abs(fit.llf - point.value) < 0.1 and bool((gap < 0.1).all())
