"""The columns that a model uses, and the errors that name their rows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.columns import Column
from tlsmixed.data.levels import as_list, as_number, match
from tlsmixed.errors import DataError

UNITS = {
    "seconds": np.timedelta64(1, "s"),
    "minutes": np.timedelta64(60, "s"),
    "hours": np.timedelta64(3600, "s"),
    "days": np.timedelta64(86400, "s"),
}
_ROWS_SHOWN = 3
_LIKE_DATE = re.compile(r"\d+([-/.])\w+\1\d+")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length, and the caller's labels for their rows.

    `positions` are the rows' places in the table that they were first taken from, if they were.
    """

    index: pd.Index
    columns: dict[str, Column]
    positions: Integers | None = None

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Integers) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Table(self.index[rows], columns, rows if self.positions is None else self.positions[rows])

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
        return Table(self.index, columns, self.positions)

    def incomplete(self, names: Iterable[str]) -> Flags | None:
        """The rows that lack a value in one of these columns, if there are any."""
        gaps = [missing for name in names if (missing := self.columns[name].missing) is not None]
        return np.logical_or.reduce(gaps) if gaps else None

    def reject(self, bad: Flags, problem: str, shown: Callable[[int], str], remedy: str) -> None:
        """Raise a DataError that names the first of the bad rows, if there are any."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        first = rows[:_ROWS_SHOWN].tolist()
        listed = [f"index {label}: {shown(row)}" for label, row in zip(self.index[first], first, strict=True)]
        if len(rows) > _ROWS_SHOWN:
            listed.append("...")
        count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
        raise DataError(f"{problem} in {count} ({'; '.join(listed)}). {remedy}".rstrip())

    def require_complete(self, names: Iterable[str], remedy: str) -> None:
        for name in names:
            if (missing := self.columns[name].missing) is not None:
                self.reject(missing, f"'{name}' is missing", lambda _: "no value", remedy)

    def require_finite(self, name: str, values: Floats) -> None:
        self.reject(
            ~np.isfinite(values),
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

    def dates(self, name: str, column: Column) -> pd.DatetimeIndex | None:
        """A complete column as instants, if it holds dates, datetimes, or their text in ISO 8601."""
        if column.labels is None or column.holds_numbers():
            return pd.DatetimeIndex(column.values) if column.values.dtype.kind == "M" else None
        levels, codes = pd.Index(column.factor.levels), column.factor.codes
        if isinstance(levels, pd.DatetimeIndex):
            return levels[codes]
        texts = [str(each) if as_number(each) is None else "" for each in levels]
        instants = pd.to_datetime(texts, utc=True, format="ISO8601", errors="coerce")
        if instants.isna().all() and not any(map(_LIKE_DATE.match, texts)):
            return None

        def shown(row: int) -> str:
            return repr(str(levels[codes[row]]))

        remedy = (
            "Write it year first, as in 2024-03-25 14:30, or convert it with pd.to_datetime and a format."
        )
        self.reject(instants.isna()[codes], f"'{name}' cannot be read as a date", shown, remedy)
        lacks_zone = np.array([pd.Timestamp(each).tz is None for each in texts])
        if lacks_zone.all():
            return instants.tz_localize(None)[codes]
        remedy = "Other rows have one. Give it to all, or to none."
        self.reject(lacks_zone[codes], f"'{name}' has no time zone", shown, remedy)
        return instants[codes]

    def codes(self, name: str, levels: NDArray[Any], remedy: str | None) -> Integers:
        """Each row's position among fitted levels. An unseen level raises, or is -1 without a `remedy`."""
        factor = self.columns[name].factor
        if factor.levels is levels:
            return factor.codes
        labels = as_list(factor.levels)
        codes = match(labels, as_list(levels))[factor.codes]
        if remedy is not None:
            problem = f"'{name}' has a level that the fit did not see"
            self.reject(codes < 0, problem, lambda row: repr(labels[factor.codes[row]]), remedy)
        return codes
