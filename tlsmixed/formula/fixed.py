"""The fixed-effect design of one parameter."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats
from tlsmixed.data.columns import Column, read_column
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError, DesignWarning, Diagnostic
from tlsmixed.formula.coding import Coding
from tlsmixed.formula.plan import FixedTerms
from tlsmixed.formula.rank import Aliasing, clearly_full_rank, find_aliasing
from tlsmixed.formula.row_values import RowValues
from tlsmixed.limits import check_size
from tlsmixed.numerics.sparse_columns import Coded, Columns, filled, some_columns
from tlsmixed.numerics.whitening import whiten_centred, whiten_design

_SETTINGS_CACHED, _MANY_SETTINGS = 256, 8


class FixedRows(NamedTuple):
    """New rows of a fixed design. A row is not estimable if it needs a column that was dropped."""

    coded: Coded
    offset: Floats | None
    estimable: Flags

    @property
    def matrix(self) -> Floats:
        """The rows as an array, which is filled in anew if they are compressed."""
        return filled(self.coded)

    @property
    def size(self) -> int:
        return self.coded.shape[0]


@dataclass(frozen=True, eq=False)
class FixedDesign:
    """A design matrix of full column rank, and the means to extend it to new rows.

    Attributes
    ----------
    coded : ndarray or csr_array
        One row an observation. An intercept alone is a read-only broadcast view, and a factor of many levels
        makes it compressed. `matrix` is the same as an array.
    names : tuple of str
        The columns' names.
    offset : ndarray or None
        The sum of the ``offset()`` terms.
    terms : dict
        The columns of each term that has any.
    variables : tuple of str
        The data columns that the terms and offsets read.
    aliased : tuple of str
        The columns that were dropped.
    centre : ndarray or None
        Where cutpoints stand in for the intercept, the point from which the `whitened` columns are measured.
    """

    coded: Coded
    names: tuple[str, ...]
    offset: Floats | None
    terms: dict[str, tuple[int, ...]]
    variables: tuple[str, ...]
    aliased: tuple[str, ...]
    coding: Coding = field(repr=False)
    offsets: tuple[RowValues, ...] = field(repr=False)
    aliasing: Aliasing | None = field(repr=False)
    centre: Floats | None = field(default=None, kw_only=True, repr=False)
    _settings: dict[object, FixedRows] = field(default_factory=dict, repr=False)

    @property
    def matrix(self) -> Floats:
        return self.coded if isinstance(self.coded, np.ndarray) else self._filled

    @cached_property
    def _filled(self) -> Floats:
        return filled(self.coded)

    def column(self, j: int) -> Floats:
        return filled(self.coded[:, j : j + 1])[:, 0]

    @property
    def constant(self) -> bool:
        """Whether the design is an intercept alone, without an offset."""
        return self.names == ("Intercept",) and self.offset is None

    @property
    def codings(self) -> tuple[Coding, ...]:
        return (self.coding,)

    @property
    def acts_by_row(self) -> bool:
        """Whether the terms have values on rows other than the fitted ones."""
        return all(k.acts_by_row for k in self.codings) and all(k.acts_by_row for k in self.offsets)

    @cached_property
    def whitened(self) -> tuple[Floats, Columns]:
        """The transform T that makes the columns orthogonal with a mean square of 1, and (X T)'."""
        if self.centre is None or not self.centre.any():
            return whiten_design(self.coded)
        return whiten_centred(self.coded, self.centre)

    def rows(self, table: Table) -> FixedRows:
        matrix = self.coding.coded(table)
        offset = _offset(self.offsets, table, self.coding.unit)
        if self.aliasing is None:
            return FixedRows(matrix, offset, np.ones(len(table), dtype=bool))
        return FixedRows(some_columns(matrix, self.aliasing.kept), offset, self.aliasing.estimable(matrix))

    def expect(self, settings: Sequence[Mapping[str, Any]]) -> None:
        """Code all at once some settings that `at` will be given one by one. It raises any errors then."""
        if len(settings) < _MANY_SETTINGS or not (self.variables and self.acts_by_row):
            return
        with suppress(KeyError, ValueError):
            distinct = {tuple((each[name],) for name in self.variables): each for each in settings}
            if any((1, key) not in self._settings for key in distinct):
                coded, offset, estimable = self.at(list(distinct.values()))
                matrix = filled(coded)
                for k, key in enumerate(distinct):
                    own = None if offset is None else offset[k : k + 1]
                    self._settings[1, key] = FixedRows(matrix[k : k + 1].copy(), own, estimable[k : k + 1])

    def at(self, settings: Sequence[Mapping[str, Any]]) -> FixedRows:
        """One row for each setting of all the variables. Calls share their arrays: do not write to them."""
        try:
            values = tuple(tuple(setting[name] for setting in settings) for name in self.variables)
        except KeyError as error:
            raise DataError(
                f"A value for {error} is needed to evaluate '{self.coding.source.text}'."
            ) from None
        key = (len(settings), values)
        rows = self._settings.get(key)
        if rows is None:
            columns = {
                name: read_column(name, each) for name, each in zip(self.variables, values, strict=True)
            }
            table = Table(pd.RangeIndex(len(settings)), columns)
            table.require_complete(self.variables, "Give each variable a value.")
            if len(self._settings) >= _SETTINGS_CACHED:
                self._settings.clear()
            rows = self._settings[key] = self.rows(table)
        return rows


def fixed_design(predictor: FixedTerms, table: Table, captured: Mapping[str, Any], unit: str) -> FixedDesign:
    coding = Coding(predictor.terms, table, unit)
    matrix = coding.fit_coded(table, captured, partial(check_size, predictor.terms.text, len(table)))
    names, terms, aliasing, aliased = coding.names, coding.terms, None, []
    if predictor.terms.factors and not clearly_full_rank(matrix):
        coding.require_finite(table, matrix)
        aliasing = find_aliasing(matrix)
    if aliasing is not None:
        place = {old: new for new, old in enumerate(aliasing.kept.tolist())}
        aliased = [names[j] for j in aliasing.dropped]
        matrix, names = some_columns(matrix, aliasing.kept), tuple(names[j] for j in place)
        terms = {term: tuple(place[j] for j in columns if j in place) for term, columns in terms.items()}
    terms = {term: columns for term, columns in terms.items() if columns}
    offsets = tuple(RowValues(each, table, captured) for each in predictor.offsets)
    variables = tuple(
        dict.fromkeys([*coding.variables, *(name for each in offsets for name in each.variables)])
    )
    offset = _offset(offsets, table, unit)
    return FixedDesign(matrix, names, offset, terms, variables, tuple(aliased), coding, offsets, aliasing)


def _offset(offsets: tuple[RowValues, ...], table: Table, unit: str) -> Floats | None:
    if not offsets:
        return None
    # As in other terms, a duration is a number in the unit, so that its logarithm can be taken.
    durations = {
        name: Column(table.numbers(name, table.columns[name], unit))
        for each in offsets
        for name in each.variables
        if table.columns[name].values.dtype.kind == "m"
    }
    table = Table(table.index, table.columns | durations)
    return np.sum([each.numbers(table, unit) for each in offsets], axis=0)


def aliasing_diagnostics(design: FixedDesign, parameters: Sequence[str]) -> list[Diagnostic]:
    if not design.aliased:
        return []
    message = (
        f"In the design of {' and '.join(parameters)}, these columns are empty or combinations of earlier "
        f"ones, and were dropped: {', '.join(design.aliased)}."
    )
    action = "Remove the redundant terms, or fill the empty cells. What depends on them is not estimable."
    return [Diagnostic("aliased_columns", message, action, DesignWarning)]
