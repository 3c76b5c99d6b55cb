"""The caller's frame or dict of columns, and the rows that `subset` selects from it."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.columns import Column, as_typed, read_column, to_pandas_values
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError


class _ColumnNames(Collection[Any]):
    """The names of columns. A name with outer spaces or invisible marks is also found without them."""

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
    """A pandas frame, any other that narwhals reads, or a dict of columns.

    pandas Series are matched to the rows by index, and all other values by position.
    """

    def __init__(self, data: Any) -> None:
        self.data = data
        if isinstance(data, pd.DataFrame):
            self.keys, self.index = data.columns, data.index.copy(deep=True)
        elif isinstance(data, Table):
            self.keys, self.index = data.columns.keys(), data.index
        elif isinstance(data, Mapping):
            self.keys, self.index = data.keys(), _index_of(data)
        elif isinstance(frame := nw.from_native(data, pass_through=True), nw.DataFrame):
            self.keys, self.index = frame.columns, pd.RangeIndex(len(frame))
        else:
            raise DataError(
                "The data must be a pandas or polars frame, an Arrow table or a dict of columns, "
                f"not {type(data).__name__}."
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
        subset = to_pandas_values(subset)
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
        # With a repeated index, data.index[mask] also matches rows that the mask left out.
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
        # An Index of zeros and ones holds labels, and so does a short list without repeats, such as [0, 1].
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
