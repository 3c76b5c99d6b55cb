"""Before a linear model is fitted: the term, if any, that makes its residuals correlated."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tlsmixed.covariance.dep import DependentTraits
from tlsmixed.covariance.unstructured import Unstructured
from tlsmixed.curves.links import Link
from tlsmixed.engine.gaussian.strata import LEAST_VARIANCE
from tlsmixed.families import Family
from tlsmixed.families.shared.correlated_gaussian import CorrelatedGaussian
from tlsmixed.families.shared.nugget_gaussian import NuggetGaussian
from tlsmixed.formula import Design, FixedDesign, RandomDesign
from tlsmixed.formula.trait_design import find_traits
from tlsmixed.likelihood.predictors import project

_INSTEAD = "Remove residual=True, and the term is a random effect."


def with_correlated_residuals(
    design: Design, family: Family, link: Link, fixed: Mapping[str, float]
) -> tuple[Design, Family]:
    """The design and the family, with any term of ``residual=True`` or repeated measures as the residual."""
    is_normal = (family.name, link.name) == ("gaussian", "identity") and design.response.cens is None
    terms = [each for each in design.random if each.term.is_residual]
    if not terms:
        if not is_normal or "sigma" in {*fixed, *design.specified} or design.traits:
            return design, family
        design = _with_repeated_measures(design) if design.response.weights is None else design
        fills_rows = any(each.known and each.n_observed == design.nobs for each in design.random)
        return design, _with_nugget(design, family) if fills_rows and not design.traits else family
    term, error = terms[0], terms[-1].term.span.error
    if len(terms) > 1 or design.traits:
        raise error(f"Another term describes this model's residual too. {_INSTEAD}")
    if not is_normal:
        raise error(
            f"Only a Gaussian model with the identity link and no cens() has such a residual. {_INSTEAD}"
        )
    random = tuple(each for each in design.random if each is not term)
    for each in random:
        _require_outer(each, term)
    coding = term.codings[0]
    constant = FixedDesign(term.matrix, coding.names, None, {}, (), (), coding, (), None)
    designs = design.fixed | {term.residual_parameter.name: constant}
    return replace(design, random=random, fixed=designs, correlation=term), CorrelatedGaussian(term)


def _with_nugget(design: Design, family: Family) -> Family:
    mean, response = next(iter(design.fixed.values())), design.response
    usual = family.start(response, project(mean, response.value))["sigma"] ** 2 or 1.0
    return NuggetGaussian(usual, LEAST_VARIANCE * usual)


def _require_outer(other: RandomDesign, term: RandomDesign) -> None:
    """Refuse a random term that the closed form cannot take beside the residual `term`."""
    if "sigma" in other.parameters:
        raise other.term.span.error(f"Beside residual=True, sigma can have only fixed terms. {_INSTEAD}")
    series = term.points.points.series[term.codes]
    levels = np.empty(series.max() + 1, np.intp)
    levels[series] = other.codes
    if (levels[series] != other.codes).any():
        raise other.term.span.error(
            f"{other.group!r} changes within a series of {term.term.span.text}. With residual=True each "
            f"series must lie within one level of every other term. {_INSTEAD}"
        )


def has_repeated_measures(design: Design) -> bool:
    """Whether a plain ``(0 + visit | id)`` has become the residual."""
    return design.residual is not None and design.residual.term.span.text.startswith("(")


def _with_repeated_measures(design: Design) -> Design:
    """``(0 + visit | id)`` with one row a visit is ``dep(0 + visit | id)``."""
    for term in filter(_is_repeated_measures, design.random):
        as_dep = replace(term, term=replace(term.term, structure=DependentTraits, function="dep"))
        random = tuple(as_dep if each is term else each for each in design.random)
        return replace(design, random=random, traits=find_traits(random))
    return design


def _is_repeated_measures(term: RandomDesign) -> bool:
    slopes, size = term.term.slopes, len(term.effects)
    if term.term.structure is not Unstructured or term.known is not None or len(term.codings) > 1:
        return False
    if slopes.intercept or len(slopes.factors) != 1 or len(term.codings[0].levels) != 1 or size < 2:
        return False
    are_dummies = np.isin(term.matrix, (0, 1)).all() and (term.matrix.sum(axis=1) == 1).all()
    return bool(are_dummies and np.bincount(term.codes * size + term.matrix.argmax(axis=1)).max() == 1)
