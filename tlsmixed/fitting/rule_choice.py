"""The maximum of the true marginal likelihood, by the cheapest rule of integration that is accurate there.

The engine's `Judge` says which rule that is. Here the search is repeated until the judge keeps its rule.
"""

from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.accuracy import Judge, Verdict, rule_without_modes
from tlsmixed.engine.newton import climb, scales
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.problem import Point
from tlsmixed.errors import DataError
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.maxima import is_better
from tlsmixed.fitting.search import M, Search, Searchable

#: The steps of a first climb under the cheapest rule, and the gain at which it is near enough to judge.
_FIRST_STEPS, _FIRST_GAIN = 12, 1e-3
#: A verdict holds for a maximum within this much log likelihood, and this many plausible steps, of its point.
_BESIDE = 0.1
#: How far below the best another maximum may lie and still be tried under a better rule.
_WORTH_REFINING = 5.0
#: How many are tried with up to two random parameters, and by how many plausible steps they must differ.
_MOST_REFINED, _APART = 2, 0.02
#: A better rule that moves the maximum by this many plausible steps had a false one to start from.
_FALSE = 0.5


def maximise_accurately(model: M, cheapest: Search, start: Floats | None) -> tuple[M, Fit]:
    """Search under one rule, and follow the maxima under better ones for as long as that matters."""
    if not model.likelihood.is_integrated:
        return cheapest.run(model, start)
    first, judged = _first_verdict(model, cheapest)
    # The first climb takes no notice of cusps, so a curve with limits keeps its own starts.
    near = (first.point,) if first.point and not model.likelihood.curve.limits else ()
    try:
        model, fit = cheapest._replace(nagq=first.nagq, near=near).run(model, start)
    except DataError:
        if first.nagq == cheapest.nagq:
            raise
        model, fit = cheapest.run(model, start)
    if first.nagq == cheapest.nagq and judged and _is_beside(fit, judged):
        return model, replace(fit, integration_error=first.error)
    unusable: set[Nagq] = set()
    while True:
        judge = Judge(fit.marginal, fit.nagq, fit.optimum.point, fit.likelihood.is_normal)
        verdict = judge.verdict(unusable)
        if not _has_maximum(fit) and verdict.nagq == fit.nagq:
            # A rule that has no maximum has gone wrong somewhere, however well it agrees here.
            untried = [each for each in judge.better_rules() if each not in unusable]
            verdict = Verdict(untried[0], None) if untried else verdict
        if verdict.nagq == fit.nagq:
            return model, replace(fit, integration_error=verdict.error)
        if not (refined := _refine(model, fit, cheapest._replace(nagq=verdict.nagq), verdict.point)):
            return model, replace(fit, integration_error=judge.gap(verdict.nagq))
        model, fit = refined


def by_rule(model: Searchable, fit: Fit, nagq: Nagq) -> Fit:
    """A model's fit without priors, taken to the maximum under another rule of integration."""
    if fit.nagq == nagq or not fit.likelihood.is_integrated:
        return fit
    refined = _refine(model, fit.full, Search(nagq, False, fit.calibration))
    return fit if not refined else refined[1].restricted if fit.reml else refined[1]


def _refine(model: M, fit: Fit, search: Search, point: Point | None = None) -> tuple[M, Fit] | None:
    """The fit by the search's rule, from this one's maxima; None if that rule has no value at any start.

    `point` is the new rule's at this maximum. The data's own start is tried too if this maximum was false.
    """
    near, found = (point or fit.optimum.point, *_runners_up(fit)), None
    orders = (near, ()) if fit.optimum.converged or point else ((), near)
    for starts in ((),) if search.steps.are_spent(fit.optimum) else orders:
        try:
            other, refit = search._replace(near=starts, is_thorough=False).run(model)
        except DataError:
            continue
        if not found or is_better(refit.optimum, found[1].optimum, convergence_worth=np.inf):
            found = other, refit
        is_near = other is not model or (np.abs(refit.x - fit.x) < _FALSE * fit.scale).all()
        if refit.optimum.converged and (is_near or not starts):
            break
    return found


def _runners_up(fit: Fit) -> list[Point]:
    """The other places, nearly as high and well apart, at which searches converged or else stalled."""
    kept = [fit.optimum.point]
    for point in (*fit.other_maxima, *fit.stalled):
        is_apart = all((np.abs(point.x - each.x) > _APART * fit.scale).any() for each in kept)
        if is_apart and point.value > fit.llf - _WORTH_REFINING:
            kept.append(point)
    is_dear = len(fit.problem.density.random) > 2
    return kept[1 : 2 if is_dear else 1 + _MOST_REFINED]


def _first_verdict(model: Searchable, cheapest: Search) -> tuple[Verdict, Point | None]:
    """The rule for the full search, and the point at which it was judged.

    Where a better rule costs little, a short climb shows whether the cheapest deserves a search. Where it is
    dear, it only follows the maxima that such a search has found. The caller's start plays no part, so that
    it does not change the rule.
    """
    likelihood, problem = model.likelihood, model.likelihood.problem
    if len(problem.density.random) > 1 or any(term.width > 2 for term in problem.terms):
        return Verdict(cheapest.nagq, None), None
    marginal, steps = cheapest.objectives(model)[0], cheapest.steps.at_most(_FIRST_STEPS)
    point = marginal(likelihood.start)
    if point.value == -np.inf:
        return Verdict(rule_without_modes(marginal), None), None
    none = np.zeros_like(point.information)
    end = climb(marginal, point, none, steps.maxiter, _FIRST_GAIN, steps.report, wary=True)
    judge = Judge(marginal, cheapest.nagq, end.point, likelihood.is_normal)
    if judge.is_misleading() and (rules := judge.better_rules()):
        return Verdict(rules[0], None), None
    verdict = judge.verdict(set(), is_final=False)
    return verdict if end.steps < cheapest.steps.maxiter else verdict._replace(point=None), end.point


def _has_maximum(fit: Fit) -> bool:
    """A rule built on the modes jumps where one of them passes a corner, and a climb can end at the jump."""
    can_jump = isinstance(fit.nagq, int) and fit.marginal.shards[0].has_corners
    return fit.is_settled if can_jump else fit.optimum.converged


def _is_beside(fit: Fit, point: Point) -> bool:
    """Whether a fit converged so near a point that what holds there holds for it."""
    gap = np.abs(fit.x - point.x) / scales(fit.problem, point.x)
    return _has_maximum(fit) and abs(fit.llf - point.value) < _BESIDE and bool((gap < _BESIDE).all())
