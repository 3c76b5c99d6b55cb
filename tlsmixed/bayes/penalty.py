"""The `priors` of a fit, as a penalty on its log likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.bayes.penalty_terms import Factor, Jeffreys
from tlsmixed.bayes.priors.joint_prior import STANDARD, Key, resolve
from tlsmixed.bayes.priors.recipes import Firth, Recipe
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
def penalty_of(priors: Any, likelihood: Likelihood, derived: Derived, information: Floats) -> "Priors":
    """Resolve the parts of `priors`. A prior that is stated by name replaces a recipe's of that name."""
    parts = as_parts(priors)
    named: dict[Any, Any] = {}
    for part in sorted(parts, key=lambda each: isinstance(each, Mapping)):
        named |= part if isinstance(part, Mapping) else part.expand(likelihood)
    prior = resolve(named, Catalogue(likelihood, derived(likelihood)))
    factors = tuple(Factor.of(each, likelihood, information) for each in prior.statements)
    jeffreys = Jeffreys(likelihood) if any(isinstance(part, Firth) for part in parts) else None
    return Priors(parts, likelihood, derived, information, factors, jeffreys, prior.from_data)


@dataclass(frozen=True, eq=False)
class Priors:
    """The sum of the log densities, less their constants. See `inference.penalised.Penalty`."""

    priors: Any
    _likelihood: Likelihood
    _derived: Derived
    _information: Floats
    _factors: tuple[Factor, ...]
    _jeffreys: Jeffreys | None
    from_data: bool

    def __reduce__(self) -> tuple:  # targets are closures, so they are found again
        return penalty_of, (self.priors, self._likelihood, self._derived, self._information)

    @cached_property
    def exact(self) -> Flags:
        bent = [each.moves for each in self._factors if not each.is_quadratic]
        return ~np.any([np.full(len(self._information), self._jeffreys is not None), *bent], axis=0)

    @cached_property
    def _walled(self) -> list[Factor]:
        return [each for each in self._factors if np.isfinite(each.walls).any()]

    @np.errstate(all="ignore")
    def __call__(self, x: Floats) -> Point:
        jacobian, terms = np.empty((len(self._factors), len(x))), np.empty((3, len(self._factors)))
        for k, factor in enumerate(self._factors):
            working, slope = factor.working(x)
            jacobian[k], terms[:, k] = slope * factor.moves, factor.density(working) + factor.wall(working)
        value, gradient, information = terms[0].sum(), terms[1] @ jacobian, (jacobian.T * terms[2]) @ jacobian
        if self._jeffreys:
            more = self._jeffreys(x)
            value, gradient = value + more.value, gradient + more.gradient
            information += more.information
        # A coefficient is infinitely steep where its link reaches a limit, and has no density there.
        usable = np.isfinite(value + information.sum()) and (np.abs(gradient) < 1e40).all()
        return Point(x, value, gradient, information) if usable else Point.rejected(x)

    def _is_redrawn(self, factor: Factor) -> bool:
        """A prior on variances stays, since it may be all that keeps them off zero."""
        return bool((factor.moves & self._likelihood.problem.is_mean).any())

    def redrawn(self, x: Floats, rng: np.random.Generator) -> Self:
        factors = (each.redrawn(x, rng) if self._is_redrawn(each) else each for each in self._factors)
        return replace(self, _factors=tuple(factors))

    def is_kept(self, moves: Flags) -> bool:
        kept = [each.moves for each in self._factors if not self._is_redrawn(each)]
        kept += [self._jeffreys.moves] if self._jeffreys else []
        return any((each & moves).any() for each in kept)

    @np.errstate(all="ignore")
    def pins(self, x: Floats, slopes: Floats) -> Flags:
        problem, normals = self._likelihood.problem, []
        for factor in self._walled:
            working, slope = factor.working(x)
            if factor.wall(working)[2] * factor.error**2 > 1:
                normals.append(slope * factor.moves)
        return _within_span(slopes * (problem.lower < problem.upper), np.reshape(normals, (-1, len(x))))

    @np.errstate(all="ignore")
    def limits(self, x: Floats, working: Callable) -> tuple[float, float]:
        lower, upper, problem = -np.inf, np.inf, self._likelihood.problem
        for factor in self._walled:
            own = complex_step.gradient(working, x) * (problem.lower < problem.upper)
            normal, stated = factor.working(x)[1] * factor.moves, factor.statement.target
            if _within_span(own, normal[None]):
                ends = [float(working(point)) for point in factor.at_ends(x)]
                below, above = ends[:: int(np.sign(own @ normal)) * stated.direction]
                lower, upper = np.fmax(lower, below), np.fmin(upper, above)
        return lower, upper

    @np.errstate(all="ignore")
    def shares(self, x: Floats, covariance: Floats) -> list[tuple[str, str, float]]:
        rows = []
        for factor in self._factors:
            (working, slope), statement = factor.working(x), factor.statement
            precision = factor.density(working)[2] + factor.wall(working)[2]
            described = "joint normal" if statement.distribution is STANDARD else repr(statement.distribution)
            rows.append((statement.target.label, described, min(precision * (slope @ covariance @ slope), 1)))
        return rows + [("coefficients", "Firth()", np.nan)] * (self._jeffreys is not None)


def _within_span(slopes: Floats, normals: Floats) -> Flags:
    rest = slopes - slopes @ np.linalg.pinv(normals) @ normals
    return np.linalg.norm(rest, axis=-1) < 1e-6 * np.linalg.norm(slopes, axis=-1)
