"""The design of each block of random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelCovariance
from tlsmixed.covariance.declarations import CovarianceParameter
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula.coding import Coding
from tlsmixed.formula.groups import Grouping, known_covariance
from tlsmixed.formula.plan import BlockTerms
from tlsmixed.formula.point_groups import PointGrouping
from tlsmixed.formula.rank import clearly_full_rank, find_aliasing
from tlsmixed.formula.spline_basis import OneLevel, smooth_columns
from tlsmixed.formula.terms import RandomTerm
from tlsmixed.limits import MAX_EFFECTS, check_size


class RandomRows(NamedTuple):
    """New rows of a block: its columns, and each row's level (-1 if unseen) where groups were asked for."""

    matrix: Floats
    codes: Integers | None


@dataclass(frozen=True, eq=False)
class RandomDesign:
    """Random effects on one grouping factor that share a covariance matrix.

    Attributes
    ----------
    parameters, effects : tuple of str
        For each column of `matrix`, the parameter that it acts on and its name.
    matrix : ndarray
        One row an observation.
    known : LevelCovariance or None
        The covariance between levels, ordered as `levels`. If it has a parameter, that is at its start.
    """

    parameters: tuple[str, ...]
    effects: tuple[str, ...]
    matrix: Floats
    known: LevelCovariance | None
    grouping: Grouping = field(repr=False)
    codings: tuple[Coding, ...] = field(repr=False)
    term: RandomTerm = field(repr=False)

    @property
    def correlated(self) -> bool:
        """False if every column is independent of the others."""
        return self.term.correlated

    @property
    def by_trait(self) -> bool:
        """Whether the columns are the dummies of several traits."""
        return self.term.by_trait

    @property
    def rank(self) -> int:
        """The number of latent variables that the traits share."""
        return self.term.structure.parts(len(self.effects), dict(self.term.options))[0]

    @property
    def unique(self) -> bool:
        """Whether each trait has a variance that it shares with no other."""
        return self.term.structure.parts(len(self.effects), dict(self.term.options))[1]

    @cached_property
    def is_per_row(self) -> bool:
        """Whether a term of several traits gives each row an effect of its own."""
        if not self.by_trait:
            return False
        return bool(np.bincount(self.codes * len(self.effects) + self.matrix.argmax(axis=1)).max() == 1)

    @property
    def points(self) -> PointGrouping:
        """The grouping of a term in time or space."""
        return cast(PointGrouping, self.grouping)

    @property
    def within(self) -> str:
        """The factor whose levels are the series of a term in time or space, if it has several."""
        return self.points.within if self.term.axes else ""

    @property
    def residual_parameter(self) -> CovarianceParameter:
        """The parameter of a term with ``residual=True``."""
        return self.points.structure.named(self.effects[0] + f"|{self.within}" * bool(self.within))

    @property
    def group(self) -> str:
        return self.grouping.name

    @property
    def columns(self) -> tuple[str, ...]:
        """The data columns whose combinations are the levels."""
        return self.grouping.columns

    @property
    def codes(self) -> Integers:
        """Each row's position in `levels`."""
        return self.grouping.codes

    @property
    def levels(self) -> pd.Index:
        return self.grouping.levels

    @property
    def n_levels(self) -> int:
        return self.grouping.size

    @property
    def n_observed(self) -> int:
        """How many levels have rows. They are the first, and a pedigree or a tree adds others."""
        return self.grouping.n_observed

    @property
    def row_variances(self) -> Floats:
        """The variance of each row's level in the covariance between levels."""
        return np.ones(len(self.codes)) if self.known is None else self.known.diagonal()[self.codes]

    @property
    def variables(self) -> tuple[str, ...]:
        """The data columns that the slopes read."""
        return tuple(dict.fromkeys(name for coding in self.codings for name in coding.variables))

    def rows(self, table: Table, groups: bool, allow_new_levels: bool) -> RandomRows:
        matrix = np.hstack([coding.matrix(table) for coding in self.codings])
        is_wanted = groups or self.term.is_smooth
        return RandomRows(matrix, self.grouping.locate(table, allow_new_levels) if is_wanted else None)


def random_designs(
    blocks: Sequence[BlockTerms],
    table: Table,
    captured: Mapping[str, Any],
    context: Mapping[str, Any],
    unit: str,
) -> tuple[RandomDesign, ...]:
    plain = dict.fromkeys(block.columns for block in blocks if block.columns and not block.members[0][1].axes)
    groupings = {columns: Grouping(columns, table) for columns in plain}
    designs = tuple(
        _design_by_distance(*block.members[0], table, captured, unit)
        if block.members[0][1].axes
        else _smooth_design(*block.members[0], table, captured, unit)
        if block.members[0][1].is_smooth
        else _design(block, groupings[block.columns], table, captured, context, unit)
        for block in blocks
    )
    _refuse_repeats(blocks, designs)
    return designs


def _design(
    block: BlockTerms,
    grouping: Grouping,
    table: Table,
    captured: Mapping[str, Any],
    context: Mapping[str, Any],
    unit: str,
) -> RandomDesign:
    codings, matrices = [], []
    parameters: list[str] = []
    effects: list[str] = []
    for parameter, term in block.members:
        coding = Coding(term.slopes, table, unit)
        matrices.append(coding.fit(table, captured, partial(_check_width, term, coding, len(table))))
        if term.by_trait:
            _check_traits(term, coding)
        elif term.slopes.factors:
            _check_slopes(term, coding, table, matrices[-1])
        codings.append(coding)
        parameters += [parameter] * len(coding.names)
        effects += coding.names
    term = block.members[0][1]
    if reason := term.structure.refusal(len(effects), dict(term.options)):
        raise term.span.error(reason)
    if term.cov is not None and term.cov not in context:
        raise term.span.error_at(f"You have no variable '{term.cov}' to take the covariance from.", term.cov)
    grouping, known = (grouping, None) if term.cov is None else known_covariance(term.cov, context, grouping)
    matrix = np.require(matrices[0], requirements=["F", "W"]) if len(matrices) == 1 else np.hstack(matrices)
    return RandomDesign(tuple(parameters), tuple(effects), matrix, known, grouping, tuple(codings), term)


def _design_by_distance(
    parameter: str, term: RandomTerm, table: Table, captured: Mapping[str, Any], unit: str
) -> RandomDesign:
    grouping, coding = PointGrouping(term, table, unit), Coding(term.slopes, table, unit)
    if term.is_residual:
        grouping.require_distinct()
    ones = np.require(
        coding.fit(table, captured, partial(check_size, term.span.text, len(table))), None, ["F", "W"]
    )
    known = grouping.structure.correlation(grouping.points, dict(term.options))
    return RandomDesign((parameter,), (str(term.function),), ones, known, grouping, (coding,), term)


def _smooth_design(
    parameter: str, term: RandomTerm, table: Table, captured: Mapping[str, Any], unit: str
) -> RandomDesign:
    coding, matrix = smooth_columns(term, table, captured, unit)
    grouping = OneLevel(str(term.function), len(table))
    return RandomDesign(
        (parameter,) * len(coding.names), coding.names, matrix, None, grouping, (coding,), term
    )


def _check_width(term: RandomTerm, coding: Coding, rows: int, columns: int) -> None:
    if columns > MAX_EFFECTS:
        cause = ""
        if coding.levels:
            name = max(coding.levels, key=lambda each: len(coding.levels[each]))
            cause = (
                f" '{name}' has {len(coding.levels[name]):,} levels: if it is a grouping factor, write "
                f"(1 | {':'.join(term.groups[-1])}:{name}); if it is a number, convert it from text."
            )
        raise DataError(
            f"{term.span.text} asks for {columns:,} effects in each group; the limit is {MAX_EFFECTS}.{cause}"
        )
    check_size(term.span.text, rows, columns)


def _check_traits(term: RandomTerm, coding: Coding) -> None:
    slopes, size = term.slopes, len(coding.names)
    if slopes.intercept or not slopes.plain or len(slopes.factors) > 1 or not coding.levels or size < 2:
        raise term.span.error(
            f"{term.function}() needs a factor of two or more traits, as in (0 + trait | site), or "
            "traits(a, b) as the response. Wrap a numeric code in C()."
        )


def _check_slopes(term: RandomTerm, coding: Coding, table: Table, matrix: Floats) -> None:
    if not coding.names:
        raise term.span.error("This random term has no effects. For a random intercept write (1 | group).")
    if clearly_full_rank(matrix):
        return
    coding.require_finite(table, matrix)
    if (aliasing := find_aliasing(matrix)) is not None:
        aliased = ", ".join(coding.names[j] for j in aliasing.dropped)
        raise DataError(
            f"In {term.span.text}, these slopes are empty or combinations of earlier ones, so their "
            f"variances cannot be estimated: {aliased}. Remove them."
        )


def _refuse_repeats(blocks: Sequence[BlockTerms], designs: Sequence[RandomDesign]) -> None:
    """An effect may come twice on one group only with different known covariances."""
    seen = set()
    for block, design in zip(blocks, designs, strict=True):
        for (parameter, term), coding in zip(block.members, design.codings, strict=True):
            for effect in design.effects if term.axes else coding.names:
                key = (frozenset(block.columns), term.cov, parameter, effect)
                if key in seen:
                    mend = "A slope alone is (0 + x | g)." if effect == "Intercept" else "Keep one."
                    mend += " latent() with unique=True includes indep()." * term.by_trait
                    raise term.span.error(
                        f"The effect '{effect}' is given twice for '{design.group}'. {mend}"
                    )
                seen.add(key)
