"""The traits of a model with latent(), indep() or dep() terms, and the predictors of its latent scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.levels import as_list
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula.coding import Coding
from tlsmixed.formula.fixed import FixedDesign, FixedRows
from tlsmixed.formula.random import RandomDesign
from tlsmixed.formula.rank import clearly_full_rank, find_aliasing
from tlsmixed.limits import check_size


@dataclass(frozen=True, eq=False)
class Traits:
    """The traits' labels, the names of their effects, and each row's trait."""

    labels: tuple[Any, ...]
    effects: tuple[str, ...]
    codes: Integers


def find_traits(random: Sequence[RandomDesign]) -> Traits | None:
    """The traits that all structured terms share."""
    tiers = [design for design in random if design.by_trait]
    if not tiers:
        return None
    first = tiers[0]
    for design in tiers:
        if design.effects != first.effects:
            raise design.term.span.error(f"This term must have the same traits as {first.term.span.text}.")
    labels = as_list(first.codings[0].levels[first.variables[0]])
    return Traits(tuple(labels), first.effects, first.matrix.argmax(axis=1))


def by_trait(design: RandomDesign) -> FixedDesign:
    """A structured term's columns as a fixed design, with a value for each trait and no term to test."""
    coding = design.codings[0]
    return FixedDesign(design.matrix, coding.names, None, {}, coding.variables, (), coding, (), None)


@dataclass(frozen=True, eq=False)
class ScoredDesign(FixedDesign):
    """A fixed design whose last columns are each trait's slope in each `lv=` predictor, trait by trait.

    Their coefficients are not free, so they belong to none of the `terms`.
    """

    tier: RandomDesign = field(kw_only=True, repr=False)
    scores: Coding = field(kw_only=True, repr=False)

    @property
    def predictors(self) -> tuple[str, ...]:
        return self.scores.names[1:]

    @property
    def n_free(self) -> int:
        """The number of ordinary columns."""
        return len(self.names) - len(self.tier.effects) * len(self.predictors)

    @property
    def codings(self) -> tuple[Coding, ...]:
        return self.coding, self.scores

    def rows(self, table: Table) -> FixedRows:
        own = super().rows(table)
        slopes = _crossed(self.tier.codings[0].matrix(table), self.scores.matrix(table)[:, 1:])
        return own._replace(coded=np.hstack([own.matrix, slopes]))


def _crossed(dummies: Floats, predictors: Floats) -> Floats:
    width = dummies.shape[1] * predictors.shape[1]
    return (dummies[:, :, None] * predictors[:, None]).reshape(len(dummies), width)


def with_scores(
    fixed: FixedDesign, random: Sequence[RandomDesign], table: Table, captured: Mapping[str, Any], unit: str
) -> FixedDesign:
    """The mean's design, with the columns that an `lv=` option adds."""
    scored = [(design, design.term.scores) for design in random if design.term.scores]
    if not scored:
        return fixed
    if len(scored) > 1:
        raise scored[1][0].term.span.error("Only one term, on one group, can have lv= predictors.")
    ((tier, terms),) = scored
    span, coding = tier.term.span, Coding(terms, table, unit)
    if tier.rank == len(tier.effects):
        raise span.error("With as many latent variables as traits, lv= restricts nothing. Use fixed terms.")
    predictors = coding.fit(table, captured, partial(check_size, terms.text, len(table) * len(tier.effects)))
    coding.require_finite(table, predictors)
    _require_constant(predictors, coding.names, tier, table)
    matrix = np.hstack([fixed.matrix, _crossed(tier.matrix, predictors[:, 1:])])
    if len(coding.names) < 2 or (not clearly_full_rank(matrix) and find_aliasing(matrix)):
        raise DataError(
            f"In {span.text}, the lv= predictors are constant, or repeat one another or the fixed terms. "
            "Give a predictor either in lv= or as a fixed term."
        )
    names = tuple(f"{effect}:{name}" for effect in tier.effects for name in coding.names[1:])
    variables = tuple(dict.fromkeys([*fixed.variables, *tier.variables, *coding.variables]))
    return ScoredDesign(
        matrix,
        fixed.names + names,
        fixed.offset,
        fixed.terms,
        variables,
        fixed.aliased,
        fixed.coding,
        fixed.offsets,
        fixed.aliasing,
        tier=tier,
        scores=coding,
    )


def _require_constant(predictors: Floats, names: Sequence[str], tier: RandomDesign, table: Table) -> None:
    firsts = np.unique(tier.codes, return_index=True)[1]
    for name, values in zip(names, predictors.T, strict=True):
        table.reject(
            np.abs(values - values[firsts][tier.codes]) > 1e-9 * np.ptp(values),
            f"The lv= predictor '{name}' varies within a level of '{tier.group}'",
            lambda row: repr(tier.levels[tier.codes[row]]),
            "A latent score belongs to a level, so its predictors must too. Use a fixed term instead.",
        )
