"""Evaluate a fitted expression on new rows, where each row's value must not depend on the other rows.

A part that summarises a column, such as ``x.mean()``, keeps its fitted value. What is left is tried on
samples of the fitted rows, and on the new ones, and refused unless it acts row by row.
"""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import DataError, FormulaError
from tlsmixed.formula.expressions import STATEFUL, elementwise_arguments, name_of

#: Gives a value, or a row of values, for each row of a frame.
Coder = Callable[[pd.DataFrame], Any]
#: Gives the value of some source on the fitted rows.
Evaluator = Callable[[str], Any]

_SAMPLE, _SINGLES = 400, 12  # the most fitted rows that are tried together, and one by one
_COLLECTIONS = (np.ndarray, pd.Series, pd.Index, pd.DataFrame, list, tuple, dict, set)


class NotRowByRowError(FormulaError, DataError):
    """A term has no value on these data, since each row's value depends on the other rows."""


def is_plainly_rowwise(source: str, columns: Collection[str], captured: Mapping[str, Any]) -> bool:
    """Whether it holds only operators, elementwise functions and stateful transforms."""
    tree = ast.parse(source, mode="eval").body

    def holds(node: ast.AST) -> bool:
        if (name := name_of(node)) is not None:
            return name in columns or np.isscalar(captured.get(name, 0))
        if (arguments := elementwise_arguments(node, captured)) is None:
            return isinstance(node, ast.Constant)
        options = [each for each in ast.iter_child_nodes(node) if each not in arguments]
        return all(map(holds, arguments)) and not any(
            _reads(each, columns) for each in options if each is not getattr(node, "func", None)
        )

    transforms = [ast.dump(node) for node in ast.walk(tree) if _is_stateful(node)]
    return holds(tree) and len(set(transforms)) == len(transforms)


def _reads(node: ast.AST, columns: Collection[str]) -> bool:
    return any(name_of(each) in columns for each in ast.walk(node))


def _is_stateful(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and name_of(node.func) in STATEFUL


class SummaryRewriter(ast.NodeTransformer):
    """Rewrites expressions, with a name in `values` for each part that summarises the fitted `frame`."""

    def __init__(self, frame: pd.DataFrame, evaluate: Evaluator) -> None:
        self._frame, self._evaluate = frame, evaluate
        self.values: dict[str, Any] = {}

    def rewritten(self, source: str) -> str:
        return ast.unparse(self.visit(ast.parse(source, mode="eval")))

    def visit(self, node: ast.AST) -> Any:
        if name_of(node) is not None or not _reads(node, self._frame.columns):
            return node
        is_product = isinstance(getattr(node, "op", None), ast.MatMult)
        if is_product or (
            isinstance(node, ast.Call | ast.Attribute | ast.Subscript) and not _is_stateful(node)
        ):
            with suppress(ValueError):  # a part may have no value alone, as inside a lambda
                if self._is_summary(value := self._evaluate(ast.unparse(node))):
                    return self._named(value)
        self.generic_visit(node)
        if isinstance(node, ast.Call) and _is_stateful(node):
            # formulaic keeps one state for each spelling, and gives it only to the last call that has it.
            node.keywords.append(ast.keyword(None, self._named({})))
        return node

    def _is_summary(self, value: Any) -> bool:
        if hasattr(value, "__wrapped__"):  # formulaic's coded columns would pass for numbers
            return False
        if pd.api.types.is_scalar(value) or (isinstance(value, np.ndarray) and not value.ndim):
            return True
        return type(value) in _COLLECTIONS and len(value) != len(self._frame)

    def _named(self, value: Any) -> ast.Name:
        self.values[name := f"_fitted_{len(self.values)}"] = value
        return ast.Name(name, ast.Load())


class RowwiseCoder:
    """Codes new rows by the first of the `coders` that acts row by row. The last is the user's own text."""

    def __init__(self, sources: Iterable[str], frame: pd.DataFrame, coders: list[Coder]) -> None:
        self._sources, self._frame, self._coders = sorted(sources), frame, coders

    def __call__(self, frame: pd.DataFrame) -> Any:
        if frame.equals(self._frame):
            return self._coders[-1](frame)
        if self._coder is not None:
            values, rows = self._coder(frame), self._sample
            expected = np.concatenate([self._fitted[rows], _as_rows(values, len(frame))])
            if _gives(self._coder, pd.concat([self._frame.iloc[rows], frame]), expected):
                return values
        raise NotRowByRowError(
            f"{' or '.join(map(repr, self._sources))} does not act row by row: a row's value depends on "
            "which other rows there are, so it has none on new rows. Compute it as a column of the data, "
            "and give that column to predictions too."
        )

    @property
    def acts_by_row(self) -> bool:
        return self._coder is not None

    @cached_property
    def _fitted(self) -> np.ndarray:
        return _as_rows(self._coders[-1](self._frame), len(self._frame))

    @cached_property
    def _sample(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self._frame))[:_SAMPLE]

    @cached_property
    def _coder(self) -> Coder | None:
        frame, fitted, trials = self._frame, self._fitted, list(self._trials())
        for coder in self._coders:
            if all(_gives(coder, frame.iloc[rows], fitted[rows]) for rows in trials):
                return coder
        return None

    def _trials(self) -> Iterator[Any]:
        """Rows in another order, with repeats, and alone. Extreme rows show a dependence best."""
        yield from (self._sample, self._sample[::-2].repeat(2))
        numbers = self._frame.select_dtypes(["number", "datetime"])
        ends = [int(row) for _, each in numbers.items() for row in (each.argmin(), each.argmax())]
        yield from ([row] for row in list(dict.fromkeys([*ends, *self._sample[:4].tolist()]))[:_SINGLES])


def _as_rows(values: Any, count: int) -> np.ndarray:
    array = np.asarray(values)
    return array if array.ndim else np.broadcast_to(array, count)


def _gives(coder: Coder, frame: pd.DataFrame, expected: np.ndarray) -> bool:
    try:
        values = _as_rows(coder(frame.reset_index(drop=True)), len(frame))
    except ValueError:
        return False
    if values.shape != expected.shape:
        return False
    same = (values == expected) | (pd.isna(values) & pd.isna(expected))
    if values.dtype.kind == expected.dtype.kind == "f":
        size = np.abs(expected).max(axis=0, where=np.isfinite(expected), initial=0)
        same |= np.isclose(values, expected, rtol=1e-9, atol=1e-12 * size)
    return bool(same.all())
