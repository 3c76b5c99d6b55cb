"""Expressions that give one value a row: responses, axes and offsets."""

import builtins
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.columns import Column, read_column
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula import transforms
from tlsmixed.formula.captured import Captured
from tlsmixed.formula.expressions import Expression, as_python
from tlsmixed.formula.rowwise import (
    Coder,
    NotRowByRowError,
    RowwiseCoder,
    SummaryRewriter,
    is_plainly_rowwise,
)
from tlsmixed.formula.safe_expressions import Untrusted, require_safe


class RowValues:
    """An expression bound to the caller's variables. Its first evaluation is on the fitted rows."""

    def __init__(self, expression: Expression, table: Table, captured: Mapping[str, Any]) -> None:
        self.expression, self.captured = expression, captured
        self.name = expression.name or expression.text
        self.variables = tuple(name for name in expression.reads if name in table.columns)
        self.is_duration = False
        self._fitted_terms: transforms.FittedTerms | None = None
        self._fitted: pd.DataFrame | None = None  # kept if the expression may not act row by row

    def numbers(self, table: Table, unit: str | None, *, gaps: bool = False) -> Floats:
        """The values as finite numbers; with `gaps`, NaN and infinities are left to the caller."""
        column = self.column(table)
        self.is_duration |= column.values.dtype.kind == "m"
        values = table.numbers(self.name, column, unit)
        if not gaps:
            table.require_finite(self.name, values)
        return values

    def column(self, table: Table) -> Column:
        if self.expression.name is not None and self.variables:
            return table.columns[self.expression.name]
        if not len(table):
            return Column(np.empty(0))
        try:
            result = self._evaluate({name: self._input(table, name) for name in self.variables}, len(table))
        except NotRowByRowError:
            raise
        except ValueError:
            require_numeric_columns(table, [self.expression])
            raise
        if not pd.api.types.is_list_like(result):
            return read_column(self.name, [np.asarray(result)[()]]).take(np.zeros(len(table), dtype=np.intp))
        column = read_column(self.name, result)
        if len(column.values) != len(table):
            raise DataError(f"'{self.name}' gives {len(column.values)} values for {len(table)} rows.")
        return column

    @property
    def acts_by_row(self) -> bool:
        if self._fitted_terms is not None:
            return self._fitted_terms.acts_by_row
        return self._fitted is None or self._rowwise_coder.acts_by_row

    def _input(self, table: Table, name: str) -> pd.Series:
        column = table.columns[name]
        compared = column.labels is not None and self.expression.has_text
        if column.holds_numbers() and column.values.dtype != bool and not compared:
            return pd.Series(table.numbers(name, column), copy=True)
        series = column.series()
        # As a category, text refuses arithmetic. As an object, '3' * 2 would be '33'.
        is_text = column.labels is not None and not compared and series.dtype.kind != "M"
        return series.astype("category") if is_text else series

    def _evaluate(self, inputs: dict[str, pd.Series], rows: int) -> Any:
        expression = self.expression
        known = {"np": np, "Q": None, **self.captured}
        if expression.name is not None:
            return known[expression.name]
        functions = all(name in known or hasattr(builtins, name) for name in expression.calls)
        if not functions or any(name in inputs for name in expression.calls):
            return self._transform(pd.DataFrame(inputs, index=pd.RangeIndex(rows)))
        source = as_python(expression.label)
        if isinstance(self.captured, Untrusted):
            require_safe(source, self.captured | inputs)
        if is_plainly_rowwise(source, inputs, self.captured):
            return _run(expression.text, source, self.captured, inputs)
        frame = pd.DataFrame(inputs, index=pd.RangeIndex(rows))
        if self._fitted is not None:
            return self._rowwise_coder(frame)
        self._fitted = frame
        return _run(expression.text, source, self.captured, inputs)

    @cached_property
    def _rowwise_coder(self) -> RowwiseCoder:
        assert self._fitted is not None
        text, source = self.expression.text, as_python(self.expression.label)
        summaries = SummaryRewriter(
            self._fitted, partial(_run, text, captured=self.captured, inputs=self._fitted)
        )
        kept = summaries.rewritten(source), Captured({**self.captured, **summaries.values})
        coders: list[Coder] = [partial(_run, text, *each) for each in (kept, (source, self.captured))]
        return RowwiseCoder([text], self._fitted, coders)

    def _transform(self, frame: pd.DataFrame) -> Floats:
        if self._fitted_terms is None:
            text, calls = f"0 + I({self.expression.label})", (*self.expression.calls, "I")
            self._fitted_terms, matrix = transforms.fit(
                text, frame, self.captured, calls, {}, self._require_one
            )
        else:
            matrix = self._fitted_terms.matrix(frame)
        self._require_one(matrix.shape[1])
        return matrix[:, 0]

    def _require_one(self, columns: int) -> None:
        if columns != 1:
            raise DataError(f"'{self.name}' gives {columns} columns where one column of numbers is needed.")


def _run(text: str, source: str, captured: Mapping[str, Any], inputs: Any) -> Any:
    columns = dict(inputs.items())
    try:
        with np.errstate(all="ignore"):
            return eval(source, {"np": np, "pi": np.pi, "Q": columns.__getitem__, **captured, **columns})
    except Exception as error:  # the expression is the caller's own code, and may raise anything
        raise transforms.evaluation_error(text, error) from error


def require_numeric_columns(table: Table, expressions: list[Expression]) -> None:
    """After a failed evaluation, raise the likely cause: arithmetic on a column of text."""
    for expression in expressions:
        is_of_text = expression.has_text or ".str." in expression.label or ".dt." in expression.label
        if not (is_of_text or expression.name or expression.wrapped):
            for name in expression.reads:
                if name in table.columns and table.columns[name].labels is not None:
                    table.numbers(name, table.columns[name])
