"""Terms to the columns of a matrix, for the fitted rows and for new ones."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.columns import Column
from tlsmixed.data.levels import as_list, match
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError, DesignWarning, Diagnostic, FormulaError
from tlsmixed.formula import transforms
from tlsmixed.formula.column_checks import numbers_as_text, similar_levels
from tlsmixed.formula.expressions import Expression, as_python
from tlsmixed.formula.row_values import require_numeric_columns
from tlsmixed.formula.terms import Terms
from tlsmixed.numerics.sparse_columns import Coded, compressed, filled, gains_by_compression


class Coding:
    """How some terms become columns.

    Main effects of columns and their interactions are coded here, as formulaic would code them, because it
    would add half to the time of a small fit. Everything else is formulaic's.
    """

    def __init__(self, terms: Terms, table: Table, unit: str) -> None:
        self.source, self.unit = terms, unit
        read = (name for factor in terms.factors for name in factor.reads if name in table.columns)
        self.variables = tuple(dict.fromkeys(read))
        self.levels: dict[str, NDArray[Any]] = {
            name: table.columns[name].factor.levels
            for name in self.variables
            if self._is_categorical(name, table.columns[name])
        }
        bare = (name for name in self.levels if self._is_bare(name))
        self._as_text = [each for name in bare for each in numbers_as_text(name, table)]
        self.names: tuple[str, ...] = ()
        self.terms: dict[str, tuple[int, ...]] = {}
        self._fitted_terms: transforms.FittedTerms | None = None
        self._dummies: dict[str, int] = {}  # for each factor, how many leading levels have no column
        # A numeric column stays a slope where it is bare, even if another term wraps it in C().
        self._labelled = {
            name
            for name in self.levels
            if table.columns[name].labels is not None or table.columns[name].values.dtype.kind in "bM"
        }

    def fit(self, table: Table, captured: Mapping[str, Any], check: Callable[[int], None]) -> Floats:
        """Code the fitted rows. `check` sees the number of columns before they are allocated."""
        return filled(self.fit_coded(table, captured, check))

    def fit_coded(self, table: Table, captured: Mapping[str, Any], check: Callable[[int], None]) -> Coded:
        """As `fit`, but a large matrix that is mostly zeros is compressed."""
        if self.source.products is not None:
            self._name_products(check)
            if not self.source.factors:
                return np.broadcast_to(1.0, (len(table), len(self.names)))
            return self._products(table)
        factors = self.source.factors
        calls = {name for factor in factors for name in factor.calls}
        widths = {
            factor.label: max(len(self.levels[name]), 2)
            for factor in factors
            if (name := factor.name or factor.wrapped or "") in self.levels
        }
        text = self.source.text
        for factor in factors:
            # formulaic garbles backticks inside a call when the name is a keyword or part of another word.
            if factor.name is None:
                text = text.replace(factor.text, as_python(factor.text))
        try:
            fitted, matrix = transforms.fit(text, self._frame(table), captured, calls, widths, check)
        except FormulaError:
            require_numeric_columns(table, list(factors))
            raise
        check(matrix.shape[1])
        self._fitted_terms, self.names, self.terms = fitted, fitted.names, fitted.terms
        return compressed(matrix)

    def matrix(self, table: Table) -> Floats:
        """Code new rows."""
        return filled(self.coded(table))

    def coded(self, table: Table) -> Coded:
        """As `matrix`, but a large one that is mostly zeros is compressed."""
        if not len(table):
            return np.empty((0, len(self.names)))
        matrix = (
            self._products(table)
            if self._fitted_terms is None
            else compressed(self._fitted_terms.matrix(self._frame(table)))
        )
        self.require_finite(table, matrix)
        return matrix

    @property
    def acts_by_row(self) -> bool:
        return self._fitted_terms is None or self._fitted_terms.acts_by_row

    @property
    def factors(self) -> dict[str, tuple[Expression, ...]]:
        """What each of the `terms` is a product of."""
        if self._fitted_terms is None:
            return dict(
                zip(self.terms, ((),) * self.source.intercept + (self.source.products or ()), strict=True)
            )
        known = {factor.label: factor for factor in self.source.factors}
        labels = self._fitted_terms.factors
        return {name: tuple(known[each] for each in labels[name] if each in known) for name in labels}

    def require_finite(self, table: Table, matrix: Coded) -> None:
        if not np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.data).all():
            for name, values in zip(self.names, filled(matrix).T, strict=True):
                table.require_finite(name, values)

    def coding_order(self, name: str) -> Integers:
        """The positions of a variable's levels, in the order that its columns have."""
        levels = as_list(self.levels[name])
        for factor in self.source.factors:
            if (
                self._fitted_terms
                and factor.wrapped == name
                and (stated := self._fitted_terms.categories(factor.label))
            ):
                order = match(stated, levels)
                return order[order >= 0]
        return np.arange(len(levels))

    def diagnostics(self, table: Table) -> list[Diagnostic]:
        found = list(self._as_text)
        for name, levels in self.levels.items():
            found += similar_levels(name, table.columns[name])
            if len(levels) == 1:
                message = f"'{name}' has the single level {as_list(levels)[0]!r}, so it has no contrasts."
                found.append(
                    Diagnostic("single_level", message, "Remove it from the formula.", DesignWarning)
                )
        return found

    def _is_bare(self, name: str) -> bool:
        return any(factor.name == name for factor in self.source.factors)

    def _is_computed(self, name: str) -> bool:
        """Whether some expression does more with the column than name it or wrap it in C()."""
        return any(
            name in each.reads and name not in (each.name, each.wrapped) for each in self.source.factors
        )

    def _is_categorical(self, name: str, column: Column) -> bool:
        factors = self.source.factors
        if column.values.dtype == bool or any(factor.wrapped == name for factor in factors):
            return True
        if column.labels is None:
            return column.values.dtype.kind == "M"
        compared = any(factor.has_text and name in factor.reads for factor in factors)
        return self._is_bare(name) or compared or not column.holds_numbers()

    def _codes(self, table: Table, name: str) -> Integers:
        levels = self.levels[name]
        known = ", ".join(map(repr, as_list(levels[:8]))) + (", ..." if len(levels) > 8 else "")
        return table.codes(name, levels, f"The fitted levels are {known}.")

    def _numbers(self, table: Table, name: str) -> Floats:
        return table.numbers(name, table.columns[name], self.unit)

    def _dates(self, table: Table, name: str) -> pd.DatetimeIndex | None:
        """Dates that are only computed with are no levels, so new rows may hold others."""
        column = table.columns[name]
        if any(name in (each.name, each.wrapped) for each in self.source.factors):
            return None
        fitted, own = pd.Index(self.levels[name]), pd.Index(column.factor.levels)
        if not (isinstance(fitted, pd.DatetimeIndex) and isinstance(own, pd.DatetimeIndex)):
            return None
        if (fitted.tz is None) != (own.tz is None):
            raise DataError(f"'{name}' must have a time zone if, and only if, it had one in the fit.")
        return (own if own.tz is None else own.tz_convert(fitted.tz))[column.factor.codes]

    def _name_products(self, check: Callable[[int], None]) -> None:
        spanned, columns = self.source.intercept, {}
        for factor in self.source.factors:
            name, label = factor.name or factor.wrapped or "", factor.label
            if name in self.levels and (factor.wrapped or name in self._labelled):
                prefix, skipped = ("T.", 1) if spanned else ("", 0)
                columns[label] = [
                    f"{label}[{prefix}{level}]" for level in as_list(self.levels[name])[skipped:]
                ]
                self._dummies[label], spanned = skipped, True
            else:
                columns[label] = [label]
        terms = [[each.label for each in term] for term in self.source.products or ()]
        check(self.source.intercept + sum(prod(len(columns[label]) for label in term) for term in terms))
        names = ["Intercept"] if self.source.intercept else []
        self.terms = {"Intercept": (0,)} if names else {}
        for term in terms:  # the first factor's level changes fastest
            start = len(names)
            names += [":".join(each[::-1]) for each in product(*(columns[label] for label in term[::-1]))]
            self.terms[":".join(term)] = tuple(range(start, len(names)))
        self.names = tuple(names)

    def _entries(self, table: Table) -> Iterator[tuple[Any, Any]]:
        """For each term, the one column in which each row can be other than zero, and its value there."""
        coded = {}
        for factor in self.source.factors:
            name, label = factor.name or factor.wrapped or "", factor.label
            is_factor = label in self._dummies
            coded[label] = (
                self._codes(table, name) - self._dummies[label] if is_factor else self._numbers(table, name)
            )
        for columns, factors in zip(self.terms.values(), self.factors.values(), strict=True):
            if not columns:
                continue
            places, stride, values = columns[0], 1, []
            for label in (each.label for each in factors):
                values.append(coded[label] >= 0 if label in self._dummies else coded[label])
                if label in self._dummies:
                    places = places + stride * np.maximum(coded[label], 0)
                    stride *= len(self.terms[label])
            yield places, reduce(np.multiply, values) if values else 1.0

    @np.errstate(all="ignore")
    def _products(self, table: Table) -> Coded:
        count, entries = len(table), list(self._entries(table))
        if gains_by_compression(count, len(self.names), count * len(entries)):
            return _compressed_entries(entries, (count, len(self.names)))
        matrix = np.zeros((count, len(self.names)), order="F")
        for places, values in entries:
            matrix[np.arange(count) if np.ndim(places) else slice(None), places] = values
        return matrix

    def _frame(self, table: Table) -> pd.DataFrame:
        columns: dict[str, Any] = {}
        for name in self.variables:
            if name not in self.levels:
                columns[name] = self._numbers(table, name)
                continue
            if (dates := self._dates(table, name)) is not None:
                columns[name] = dates
                continue
            codes, levels = self._codes(table, name), self.levels[name]
            # Arithmetic needs values, but a bare Categorical of numbers must not turn into a slope.
            by_value = levels.dtype.kind in "bM" or (levels.dtype != object and not self._is_bare(name))
            if name in self._labelled and not (by_value and self._is_computed(name)):
                columns[name] = pd.Categorical.from_codes(codes, pd.Index(levels), ordered=True)
            else:
                columns[name] = levels[codes]
        return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _compressed_entries(entries: list[tuple[Any, Any]], shape: tuple[int, int]) -> Coded:
    """A matrix from its terms' columns and values, each for all rows or for each."""
    from scipy.sparse import csr_array

    places, values = np.empty((shape[0], len(entries)), np.intp), np.empty((shape[0], len(entries)))
    for k, entry in enumerate(entries):
        places[:, k], values[:, k] = entry
    matrix = csr_array((values.ravel(), places.ravel(), np.arange(0, values.size + 1, len(entries))), shape)
    matrix.eliminate_zeros()
    return matrix
