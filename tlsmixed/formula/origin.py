"""The data that a model was built from, in which a later call can find a column that the formula left out."""

import copy
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tlsmixed.data.columns import Column, read_column
from tlsmixed.data.source import Source
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula.scan import nearest
from tlsmixed.formula.scope import row_count


class Origin:
    """A shallow copy of the caller's data. No file, pickle or worker process receives it."""

    def __init__(self, data: Any = None) -> None:
        if isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)
        self._data = copy.copy(data) if isinstance(data, Mapping) else data

    def __reduce__(self) -> tuple[type, tuple]:
        return Origin, ()

    def column(self, table: Table, given: Any, what: str) -> Column:
        """See `Design.column`. `table` holds the model's rows."""
        source, own = None if self._data is None else Source(self._data), Source(table)
        if isinstance(given, str):
            if given in table.columns:
                return table.columns[given]
            if source is None or given not in source.names:
                hint = nearest(given, table.columns if source is None else source.names)
                raise DataError(
                    f"{what} names {given!r}, which is not in the model's data. {hint} A model that was "
                    "saved holds only its formula's columns: pass the values themselves."
                )
            column = source.column(given)
        elif (count := row_count(given)) is None:
            raise DataError(f"{what} must be a column's name, or a value for each row, not {given!r}.")
        elif isinstance(given, pd.Series):
            is_of_own = given.index.equals(table.index) or table.index.isin(given.index).all()
            if source is None or (is_of_own and not given.index.equals(source.index)):
                return own.read(what, given)
            column = source.read(what, given)
        elif source is not None and count == len(source.index):
            column = read_column(what, given)
        elif count == len(table):
            return read_column(what, given)
        else:
            raise DataError(f"{what} has {count:,} values, but the model has {len(table):,} rows.")
        return column if table.positions is None else column.take(table.positions)
