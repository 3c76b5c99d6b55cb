"""A response of ordered categories, and the design without an intercept that goes with its cutpoints."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.data.levels import as_list, as_number
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula.fixed import FixedDesign
from tlsmixed.formula.parser import Formula
from tlsmixed.formula.rank import Aliasing
from tlsmixed.formula.row_values import RowValues
from tlsmixed.formula.terms import signed_text
from tlsmixed.numerics.sparse_columns import Coded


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


def without_intercept(design: FixedDesign, centred: bool) -> FixedDesign:
    """The design less its intercept, for which cutpoints stand in. It is dropped as an aliased column is."""
    matrix, every = design.coded[:, 1:], np.arange(len(design.coding.names))
    aliasing = design.aliasing or Aliasing(every, every[:0], np.empty((len(every), 0)), np.ones(len(every)))
    return replace(
        design,
        coded=matrix,
        names=design.names[1:],
        terms={term: tuple(j - 1 for j in own) for term, own in design.terms.items() if term != "Intercept"},
        aliasing=_WithoutIntercept(
            aliasing.kept[1:], aliasing.dropped, aliasing.weights, aliasing.scale, aliasing
        ),
        centre=matrix.mean(axis=0) * centred,
        _settings={},
    )


@dataclass(frozen=True, eq=False)
class _WithoutIntercept(Aliasing):
    whole: Aliasing

    def estimable(self, matrix: Coded) -> Flags:
        return self.whole.estimable(matrix)
