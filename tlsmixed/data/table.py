"""The caller's data, and the table of used columns that is copied from it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.columns import Column, as_typed, read_column
from tlsmixed.data.levels import as_list, as_number, match
from tlsmixed.errors import DataError

UNITS = {
    "seconds": np.timedelta64(1, "s"),
    "minutes": np.timedelta64(60, "s"),
    "hours": np.timedelta64(3600, "s"),
    "days": np.timedelta64(86400, "s"),
}
_ROWS_SHOWN = 3


class _ColumnNames(Collection[Any]):
    """The names of columns. One with spaces around it, or other unseen marks, also answers to it as typed."""

    def __init__(self, keys: Collection[Any]) -> None:
        self._keys = keys

    @cached_property
    def _padded(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key in self._keys:
            if isinstance(key, str) and (name := as_typed(key)) != key and name not in self._keys:
                found.setdefault(name, []).append(key)
        return found

    def __contains__(self, name: object) -> bool:
        return name in self._keys or name in self._padded

    def __iter__(self) -> Iterator[Any]:
        return chain(self._keys, (name for name, keys in self._padded.items() if name and len(keys) == 1))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def key(self, name: str) -> str:
        first, *others = [name] if name in self._keys else self._padded[name]
        if others:
            raise DataError(f"Both {first!r} and {others[0]!r} could be the column '{name}'. Rename one.")
        return first


class Source:
    """A pandas or polars frame, or a dict of columns. Series are matched by index, all else by position."""

    def __init__(self, data: Any) -> None:
        self.data = data
        if isinstance(data, pd.DataFrame):
            self.keys, self.index = data.columns, data.index.copy(deep=True)
        elif isinstance(data, Table):
            self.keys, self.index = data.columns.keys(), data.index
        elif isinstance(data, Mapping):
            self.keys, self.index = data.keys(), _index_of(data)
        elif type(data).__module__.startswith("polars") and hasattr(data, "height"):
            self.keys, self.index = data.columns, pd.RangeIndex(data.height)
        else:
            raise DataError(
                f"The data must be a pandas or polars frame or a dict of columns, not {type(data).__name__}."
            )
        self.names = _ColumnNames(self.keys)

    def column(self, name: str) -> Column:
        key = self.names.key(name)
        if isinstance(self.data, Table):
            return self.data.columns[key]
        values = self.data[key]
        if not isinstance(self.data, Mapping):
            return read_column(name, values)
        if not pd.api.types.is_list_like(values):
            return read_column(name, [values]).take(np.zeros(len(self.index), dtype=np.intp))
        if len(values) != len(self.index):
            raise DataError(
                f"'{name}' has {len(values)} values, but the data have {len(self.index)} rows. "
                "Give every column the same length."
            )
        return self.read(name, values)

    @property
    def typed_names(self) -> list[Any]:
        """One name for each column: as typed, unless that would be another's too."""
        typed = {self.names.key(name): name for name in self.names}
        return [typed[key] for key in self.keys]

    def values(self, name: str) -> Any:
        """A column in its own type, in the order of the rows."""
        return self._matched(name, self.data[self.names.key(name)])

    def read(self, name: str, values: Any) -> Column:
        """Values from outside the frame, in the order of its rows."""
        return read_column(name, self._matched(name, values))

    def _matched(self, name: str, values: Any) -> Any:
        if not isinstance(values, pd.Series) or values.index.equals(self.index):
            return values
        problem = "repeats labels, and differs from the data's"
        if values.index.is_unique:
            rows = values.index.get_indexer(self.index)
            if (rows >= 0).all():
                return values.iloc[rows]
            problem = f"lacks the label {self.index[rows < 0].tolist()[0]!r}"
        raise DataError(
            f"The Series '{name}' is matched to the rows by its index, which {problem}. Give it the data's "
            "index, or pass its .to_numpy() if it is in their order."
        )

    def positions(self, subset: Any) -> Integers:
        """The rows that a mask, of Booleans or of zeros and ones, or a list of index labels selects."""
        if type(subset).__module__.startswith("polars"):
            subset = subset.to_list()
        if (mask := self._mask(subset)) is not None:
            return np.flatnonzero(mask)
        is_listed = pd.api.types.is_list_like(subset) and not isinstance(subset, tuple)
        labels = pd.Index(subset) if is_listed and not self.index.is_unique else None
        try:
            places = pd.Series(np.arange(len(self.index)), index=self.index)
            rows = np.atleast_1d(places.loc[subset if labels is None else labels.unique()])
        except (KeyError, IndexError, TypeError, ValueError, pd.errors.IndexingError) as error:
            raise DataError(
                f"subset must be a Boolean mask with one value a row, or labels of the index ({error})."
            ) from None
        if labels is None:
            return rows
        # Labels that were taken from some rows, as by data.index[mask], do not say from which.
        if len(rows) != len(labels) and (labels.has_duplicates or isinstance(subset, pd.Index)):
            raise DataError(
                f"The index repeats labels, so the {len(labels):,} in subset match {len(rows):,} rows. "
                "Give a Boolean mask, such as data.index.isin(labels) for all of those."
            )
        return np.sort(rows)

    def _mask(self, subset: Any) -> Flags | None:
        """The subset as flags, if it is a mask. A missing flag leaves its row out."""
        if not isinstance(subset, list | tuple) and getattr(subset, "ndim", 0) != 1:
            return None
        column = read_column("subset", subset)
        if not column.holds_numbers():
            return None
        flags = Table(pd.RangeIndex(len(subset)), {}).numbers("subset", column)
        if not len(flags) or not (np.isin(flags, (0, 1)) | np.isnan(flags)).all():
            return None
        # So few zeros and ones, or an Index of them, are labels.
        if column.values.dtype != bool and (isinstance(subset, pd.Index) or _are_labels(flags, self.index)):
            return None
        if isinstance(subset, pd.Series):
            return self._matched("subset", pd.Series(flags == 1, subset.index)).to_numpy()
        if len(flags) != len(self.index):
            raise DataError(
                f"subset is a mask of {len(flags):,} values, but the data have {len(self.index):,} rows."
            )
        return flags == 1


def _are_labels(flags: Floats, index: pd.Index) -> bool:
    return len(flags) != len(index) and len(set(flags)) == len(flags)


def _index_of(data: Mapping[str, Any]) -> pd.Index:
    columns = [values for values in data.values() if pd.api.types.is_list_like(values)]
    for values in columns:
        if isinstance(values, pd.Series) and len(values) == len(columns[0]):
            return values.index.copy(deep=True)
    return pd.RangeIndex(len(columns[0]) if columns else 1 if data else 0)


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
