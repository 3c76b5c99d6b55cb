"""The caller's data, and the table of used columns that is copied from it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.errors import DataError
from tlsmixed.formula.columns import Column, read_column
from tlsmixed.formula.factors import as_list, as_number, match

UNITS = {
    "seconds": np.timedelta64(1, "s"),
    "minutes": np.timedelta64(60, "s"),
    "hours": np.timedelta64(3600, "s"),
    "days": np.timedelta64(86400, "s"),
}
_ROWS_SHOWN = 3


class Source:
    """A pandas or polars frame, or a dict of columns, read by position."""

    def __init__(self, data: Any) -> None:
        self.data = data
        if isinstance(data, pd.DataFrame):
            self.names, self.index = data.columns, data.index.copy(deep=True)
        elif isinstance(data, Table):
            self.names, self.index = data.columns.keys(), data.index
        elif isinstance(data, Mapping):
            self.names, self.index = data.keys(), _index_of(data)
        elif type(data).__module__.startswith("polars") and hasattr(data, "height"):
            self.names, self.index = data.columns, pd.RangeIndex(data.height)
        else:
            raise DataError(
                f"The data must be a pandas or polars frame or a dict of columns, not {type(data).__name__}."
            )

    def column(self, name: str) -> Column:
        if isinstance(self.data, Table):
            return self.data.columns[name]
        values = self.data[name]
        if not pd.api.types.is_list_like(values):
            return read_column(name, [values]).take(np.zeros(len(self.index), dtype=np.intp))
        column = read_column(name, values)
        if len(column.values) != len(self.index):
            raise DataError(
                f"'{name}' has {len(column.values)} values, but the data have {len(self.index)} rows. "
                "Give every column the same length."
            )
        return column

    def positions(self, subset: Any) -> Integers:
        """The rows that a Boolean mask or a list of index labels selects."""
        if type(subset).__module__.startswith("polars"):
            subset = subset.fill_null(False).to_numpy()
        try:
            return np.atleast_1d(pd.Series(np.arange(len(self.index)), index=self.index).loc[subset])
        except (KeyError, IndexError, TypeError, ValueError, pd.errors.IndexingError) as error:
            raise DataError(
                f"subset must be a Boolean mask with one value a row, or labels of the index ({error})."
            ) from None


def _index_of(data: Mapping[str, Any]) -> pd.Index:
    for values in data.values():
        if isinstance(values, pd.Series):
            return values.index.copy(deep=True)
        if pd.api.types.is_list_like(values):
            return pd.RangeIndex(len(values))
    return pd.RangeIndex(1 if data else 0)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length, and the caller's labels for their rows."""

    index: pd.Index
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Integers) -> "Table":
        return Table(self.index[rows], {name: column.take(rows) for name, column in self.columns.items()})

    def copy(self) -> "Table":
        """The same table in memory of its own.

        The columns share one allocation: numpy backs large ones with huge pages, which fill much faster.
        """
        block = np.empty((len(self.columns), len(self)), dtype=np.float64)
        columns = {}
        for slot, (name, column) in zip(block, self.columns.items(), strict=True):
            values = slot.view(column.values.dtype)[: len(self)]
            values[:] = column.values
            columns[name] = replace(column, values=values)
        return Table(self.index, columns)

    def incomplete(self, names: Iterable[str]) -> Flags | None:
        """The rows that lack a value in one of these columns, if there are any."""
        gaps = [missing for name in names if (missing := self.columns[name].missing) is not None]
        return np.logical_or.reduce(gaps) if gaps else None

    def reject(self, bad: Flags, problem: str, shown: Callable[[int], str], mend: str) -> None:
        """Raise a DataError that names the first of the bad rows, if there are any."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        first = rows[:_ROWS_SHOWN].tolist()
        listed = [f"index {label}: {shown(row)}" for label, row in zip(self.index[first], first, strict=True)]
        if len(rows) > _ROWS_SHOWN:
            listed.append("...")
        count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
        raise DataError(f"{problem} in {count} ({'; '.join(listed)}). {mend}".rstrip())

    def require_complete(self, names: Iterable[str], mend: str) -> None:
        for name in names:
            if (missing := self.columns[name].missing) is not None:
                self.reject(missing, f"'{name}' is missing", lambda _: "no value", mend)

    def require_finite(self, name: str, values: Floats, allowed: Flags | None = None) -> None:
        bad = ~np.isfinite(values)
        self.reject(
            bad if allowed is None else bad & ~allowed,
            f"'{name}' is not finite",
            lambda row: f"{values[row]:g}",
            "Correct those rows, or leave them out with subset=.",
        )

    def numbers(self, name: str, column: Column, unit: str | None = None) -> Floats:
        """A column by value, never by level code, with NaN where it is missing. Durations need a unit."""
        kind = column.values.dtype.kind
        if column.labels is not None:
            values = self._parse(name, column, column.labels)
        elif kind == "m" and unit is not None:
            values = column.values / UNITS[unit]
        elif kind == "m":
            raise DataError(
                f"'{name}' holds durations, but no time unit is known for it. Give plain numbers."
            )
        elif kind == "M":
            raise DataError(f"'{name}' holds dates, not numbers. Subtract a starting time from it.")
        else:
            values = column.values.astype(np.float64, copy=False)
        return values if column.missing is None else np.where(column.missing, np.nan, values)

    def _parse(self, name: str, column: Column, labels: NDArray[Any]) -> Floats:
        listed = as_list(labels)
        values = np.array([*map(as_number, listed), None], dtype=np.float64)[column.values]
        self.reject(
            np.isnan(values) & (column.values >= 0),
            f"'{name}' is not a plain number",
            lambda row: repr(listed[column.values[row]]),
            "Write numbers with a decimal point and without units, and leave missing cells empty.",
        )
        return values

    def codes(self, name: str, levels: NDArray[Any], mend: str | None) -> Integers:
        """Each row's position among fitted levels. An unseen level raises, or is -1 if there is no mend."""
        factor = self.columns[name].factor
        if factor.levels is levels:
            return factor.codes
        labels = as_list(factor.levels)
        codes = match(labels, as_list(levels))[factor.codes]
        if mend is not None:
            problem = f"'{name}' has a level that the fit did not see"
            self.reject(codes < 0, problem, lambda row: repr(labels[factor.codes[row]]), mend)
        return codes
