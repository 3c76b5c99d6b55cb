"""What each fixed term is made of, apart from how its factors are coded."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.formula.coding import Coding
from tlsmixed.formula.design import Design
from tlsmixed.formula.expressions import Expression
from tlsmixed.formula.fixed import FixedDesign
from tlsmixed.formula.terms import terms_of


class UncodedTerm(NamedTuple):
    """A term's factors, those of them that are numeric, and its columns with one for every observed cell."""

    factors: frozenset[str]
    numeric: frozenset[str]
    columns: Floats


def uncoded_terms(design: Design, fixed: FixedDesign) -> dict[str, UncodedTerm]:
    """Every term, with an intercept if the formula has one or its factors imply one."""
    own = {each.label: _columns_of(design, fixed, each) for each in fixed.coding.source.factors}
    numeric = {label for label, columns in own.items() if not _marks_levels(columns)}
    terms, ones = {}, np.ones((design.nobs, 1))
    for name, factors in fixed.coding.factors.items():
        labels = [each.label for each in factors]
        columns = reduce(_crossed, (own[label] for label in labels), ones)
        terms[name] = UncodedTerm(frozenset(labels), frozenset(numeric.intersection(labels)), columns)
    if any(not term.numeric for term in terms.values()):
        terms.setdefault("Intercept", UncodedTerm(frozenset(), frozenset(), ones))
    return terms


def _columns_of(design: Design, fixed: FixedDesign, factor: Expression) -> Floats:
    coding = Coding(terms_of(f"0 + {factor.text}"), design._table, fixed.coding.unit)
    return coding.fit(design._table, design.captured, lambda columns: None)


def _marks_levels(columns: Floats) -> bool:
    return bool(((columns == 0) | (columns == 1)).all() and (columns.sum(axis=1) == 1).all())


def _crossed(first: Floats, second: Floats) -> Floats:
    products = (first[:, :, None] * second[:, None]).reshape(len(first), -1)
    return products[:, products.any(axis=0)]


def separate_parts(fixed: FixedDesign) -> list[tuple[set[str], list[int]]]:
    """The sets of variables that share no term, each with its columns before any aliased one is dropped."""
    parts: list[tuple[set[str], list[int]]] = []
    for name, factors in fixed.coding.factors.items():
        variables = {each for factor in factors for each in factor.reads if each in fixed.variables}
        columns = list(fixed.coding.terms[name])
        for joined in [part for part in parts if part[0] & variables]:
            parts.remove(joined)
            variables, columns = variables | joined[0], joined[1] + columns
        parts.append((variables, columns))
    return parts
