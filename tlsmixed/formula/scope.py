"""What each name in a formula stands for: a column, a variable of the caller's, or a transform."""

import builtins
import copy
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

import pandas as pd

from tlsmixed.data.columns import Column
from tlsmixed.data.source import Source
from tlsmixed.errors import DataError
from tlsmixed.formula import transforms
from tlsmixed.formula.captured import Captured, UntrustedCaptured
from tlsmixed.formula.column_checks import not_found
from tlsmixed.formula.expressions import Expression
from tlsmixed.formula.parser import Formula
from tlsmixed.formula.safe_expressions import Untrusted
from tlsmixed.formula.scan import nearest


class Scope:
    """Gathers the columns and variables that expressions name. The data come before the caller's names."""

    def __init__(self, formula: Formula, source: Source, context: Mapping[str, Any]) -> None:
        self.formula, self.source, self.context = formula, source, context
        self.columns: dict[str, Column] = {}
        self.captured = UntrustedCaptured() if isinstance(context, Untrusted) else Captured()
        self.later: set[str] = set()  # columns that are made after these are gathered

    def gather(self, expressions: Iterable[Expression], by_row: frozenset[str]) -> None:
        for expression in expressions:
            for name in expression.reads:
                if name not in self.columns and name not in self.later:
                    self._value(name, expression, name in by_row)
            for name in expression.calls:
                self._function(name)

    def _value(self, name: str, expression: Expression, by_row: bool) -> None:
        if name in self.source.names:
            self.columns[name] = self.source.column(name)
            return
        value, rows = self.context.get(name), len(self.source.index)
        length = None if isinstance(self.context, Untrusted) else row_count(value)  # a file's are no columns
        is_matched = isinstance(value, pd.Series) and (by_row or name in expression.elementwise)
        if length is not None and (is_matched or (length == rows and name not in expression.options)):
            self.columns[name] = self.source.read(name, value)
        elif length is not None and (by_row or expression.name):
            raise DataError(f"Your variable '{name}' has {length} values, but the data have {rows} rows.")
        elif name in self.context and not by_row and not _from_patsy(value):
            self._capture(name, value)
        elif by_row or expression.name or not _is_provided(name):
            raise self.formula.error(not_found(name, self.source), name)

    def _function(self, name: str) -> None:
        value = self.context.get(name)
        if name in ("np", "Q", "C"):
            return
        if callable(value) and not _from_patsy(value):
            self._capture(name, value)
        elif not _is_provided(name):
            hint = "Write C()." if name == "factor" else nearest(name, transforms.names())
            if name == "s":
                message = "A smooth stands alone among the terms. For one in each level, write s(x, by=f)."
                raise self.formula.error(message, "s(")
            message = f"There is no function '{name}'. {hint}"
            raise self.formula.error(message, f"{name}(")

    def _capture(self, name: str, value: Any) -> None:
        try:
            self.captured[name] = value if isinstance(value, ModuleType) else copy.deepcopy(value)
        except TypeError as error:
            raise self.formula.error(f"Your variable '{name}' cannot be copied ({error}).", name) from None


def row_count(value: Any) -> int | None:
    """The number of rows of a list, an array or a frame."""
    is_array = hasattr(value, "shape") and pd.api.types.is_list_like(value)
    return len(value) if is_array or isinstance(value, list | tuple | range) else None


def _from_patsy(value: Any) -> bool:
    """statsmodels users often have patsy's Treatment or bs imported, which formulaic cannot use."""
    return str(getattr(value, "__module__", "")).startswith("patsy")


def _is_provided(name: str) -> bool:
    return name == "np" or hasattr(builtins, name) or name in transforms.names()
