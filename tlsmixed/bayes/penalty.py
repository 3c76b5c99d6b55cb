"""The `priors` of a fit, as a penalty on its log likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.bayes.penalty_terms import Jeffreys, PenaltyTerm
from tlsmixed.bayes.recipes import Firth, Recipe
from tlsmixed.bayes.statements import Key, resolve
from tlsmixed.engine.problem import Point
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.quantities import Quantity

Derived = Callable[[Likelihood], Mapping[str, Quantity]]


def as_parts(priors: Any) -> tuple[Mapping[Key, Any] | Recipe, ...]:
    """A copy of what the caller gave, as mappings and recipes. It is empty if there is no prior."""
    parts = priors if isinstance(priors, list | tuple) else [] if priors is None else [priors]
    for part in parts:
        if not isinstance(part, Mapping | Recipe):
            raise ValueError(
                "priors must be a mapping such as {'z': tm.priors.Normal(4, 1)}, or Ridge(sd), Firth() or "
                f"Chung() from tm.priors, or a list of these, not {part!r}."
            )
    return tuple(dict(part) if isinstance(part, Mapping) else part for part in parts if part)


@np.errstate(all="ignore")
def penalty_of(priors: Any, likelihood: Likelihood, derived: Derived, information: Floats) -> "PriorPenalty":
    """Resolve the parts of `priors`. A prior that is stated by name replaces a recipe's of that name."""
    parts = as_parts(priors)
    named: dict[Any, Any] = {}
    for part in sorted(parts, key=lambda each: isinstance(each, Mapping)):
        named |= part if isinstance(part, Mapping) else part.expand(likelihood)
    statements = resolve(named, Catalogue(likelihood, derived(likelihood)))
    terms = tuple(PenaltyTerm.of(each, likelihood, information) for each in statements)
    jeffreys = Jeffreys(likelihood) if any(isinstance(part, Firth) for part in parts) else None
    return PriorPenalty(parts, likelihood, derived, information, terms, jeffreys)


@dataclass(frozen=True, eq=False)
class PriorPenalty:
    """The sum of the log densities, less their constants. See `fitting.penalised.Penalty`."""

    priors: Any
    _likelihood: Likelihood
    _derived: Derived
    _information: Floats
    _terms: tuple[PenaltyTerm, ...]
    _jeffreys: Jeffreys | None

    def __reduce__(self) -> tuple:  # targets are closures, so they are found again
        return penalty_of, (self.priors, self._likelihood, self._derived, self._information)

    @property
    def from_data(self) -> bool:
        return any(each.statement.from_data for each in self._terms)

    @cached_property
    def exact(self) -> Flags:
        curved = [each.moves for each in self._terms if not each.is_quadratic]
        return ~np.any([np.full(len(self._information), self._jeffreys is not None), *curved], axis=0)

    @cached_property
    def _bounded(self) -> list[PenaltyTerm]:
        return [each for each in self._terms if np.isfinite(each.barriers).any()]

    @np.errstate(all="ignore")
    def __call__(self, x: Floats) -> Point:
        jacobian, parts = np.empty((len(self._terms), len(x))), np.empty((3, len(self._terms)))
        for k, term in enumerate(self._terms):
            working, derivatives = term.working(x)
            jacobian[k], parts[:, k] = derivatives * term.moves, term.prior(working) + term.barrier(working)
        value, gradient, information = parts[0].sum(), parts[1] @ jacobian, (jacobian.T * parts[2]) @ jacobian
        if self._jeffreys:
            more = self._jeffreys(x)
            value, gradient = value + more.value, gradient + more.gradient
            information += more.information
        # A coefficient is infinitely steep where its link reaches a limit, and has no density there.
        usable = np.isfinite(value + information.sum()) and (np.abs(gradient) < 1e40).all()
        return Point(x, value, gradient, information) if usable else Point.rejected(x)

    def _is_redrawn(self, term: PenaltyTerm) -> bool:
        """A prior on variances stays, since it may be all that keeps them off zero."""
        return bool((term.moves & self._likelihood.problem.is_mean).any())

    def redrawn(self, x: Floats, rng: np.random.Generator) -> Self:
        terms = (each.redrawn(x, rng) if self._is_redrawn(each) else each for each in self._terms)
        return replace(self, _terms=tuple(terms))

    def is_kept(self, moves: Flags) -> bool:
        kept = [each.moves for each in self._terms if not self._is_redrawn(each)]
        kept += [self._jeffreys.moves] if self._jeffreys else []
        return any((each & moves).any() for each in kept)

    @np.errstate(all="ignore")
    def pins(self, x: Floats, gradients: Floats) -> Flags:
        problem, normals = self._likelihood.problem, []
        for term in self._bounded:
            working, derivatives = term.working(x)
            if term.barrier(working)[2] * term.error**2 > 1:
                normals.append(derivatives * term.moves)
        return _within_span(gradients * (problem.lower < problem.upper), np.reshape(normals, (-1, len(x))))

    @np.errstate(all="ignore")
    def limits(self, x: Floats, working: Callable) -> tuple[float, float]:
        lower, upper, problem = -np.inf, np.inf, self._likelihood.problem
        for term in self._bounded:
            own = complex_step.gradient(working, x) * (problem.lower < problem.upper)
            normal, stated = term.working(x)[1] * term.moves, term.statement.target
            if _within_span(own, normal[None]):
                ends = [float(working(point)) for point in term.at_ends(x)]
                below, above = ends[:: int(np.sign(own @ normal)) * stated.direction]
                lower, upper = np.fmax(lower, below), np.fmin(upper, above)
        return lower, upper

    @np.errstate(all="ignore")
    def shares(self, x: Floats, covariance: Floats) -> list[tuple[str, str, float]]:
        rows = []
        for term in self._terms:
            (working, derivatives), statement = term.working(x), term.statement
            precision = term.prior(working)[2] + term.barrier(working)[2]
            described = "joint normal" if statement.marginal else repr(statement.density.distribution)
            rows.append(
                (
                    statement.target.label,
                    described,
                    min(precision * (derivatives @ covariance @ derivatives), 1),
                )
            )
        return rows + [("coefficients", "Firth()", np.nan)] * (self._jeffreys is not None)


def _within_span(gradients: Floats, normals: Floats) -> Flags:
    rest = gradients - gradients @ np.linalg.pinv(normals) @ normals
    return np.linalg.norm(rest, axis=-1) < 1e-6 * np.linalg.norm(gradients, axis=-1)
