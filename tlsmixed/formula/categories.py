"""A response of ordered categories, and the design without an intercept that goes with its cutpoints."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.data.levels import as_list, as_number
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula.fixed import FixedDesign, FixedRows
from tlsmixed.formula.parser import Formula
from tlsmixed.formula.row_values import RowValues
from tlsmixed.formula.terms import signed_text
from tlsmixed.numerics.whitening import whiten


def read_categories(values: RowValues, table: Table) -> tuple[Floats, tuple[Any, ...] | None]:
    """Each row's score, and the labels of an ordered Categorical.

    Its scores are 1, 2 and so on, unless its labels are rising whole numbers themselves.
    """
    column = values.column(table)
    if not column.ordered:
        if column.labels is not None and not column.holds_numbers():
            raise DataError(
                f"{values.name!r} holds labels in no stated order. Give one, as in "
                f"pd.Categorical(data[{values.name!r}], ['low', 'medium', 'high'], ordered=True)."
            )
        return values.numbers(table, None), None
    labels = as_list(column.factor.levels)
    scores = np.array([as_number(label) for label in labels], dtype=float)
    if not ((scores == np.rint(scores)).all() and (np.diff(scores) > 0).all()):
        scores = np.arange(1.0, len(labels) + 1)
    return scores[column.factor.codes], tuple(labels)


def with_intercept(formula: Formula) -> Formula:
    """The formula with an intercept in its first part, so that its factors are coded as contrasts."""
    return replace(formula, first=replace(formula.first, fixed=formula.first.fixed + signed_text("1")))


@dataclass(frozen=True, eq=False)
class InterceptFree(FixedDesign):
    """A design whose intercept has been taken out, because cutpoints stand in for it.

    Its whitened columns are measured from `centre`, so that a covariate's origin does not matter.
    """

    centre: Floats = field(kw_only=True)

    @classmethod
    def of(cls, design: FixedDesign, centred: bool) -> "InterceptFree":
        matrix = design.matrix[:, 1:]
        terms = {term: tuple(j - 1 for j in own) for term, own in design.terms.items() if term != "Intercept"}
        kept = {each.name: getattr(design, each.name) for each in fields(design)}
        changed = {"matrix": matrix, "names": design.names[1:], "terms": terms, "_settings": {}}
        return cls(**kept | changed, centre=matrix.mean(axis=0) * centred)

    @cached_property
    def whitened(self) -> tuple[Floats, Floats]:
        return whiten(self.matrix - self.centre)

    def rows(self, table: Table) -> FixedRows:
        rows = super().rows(table)
        return rows._replace(matrix=rows.matrix[:, 1:])
