"""One column of the caller's data, from any library and dtype, as plain numpy arrays."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tlsmixed.arrays import Flags, Integers
from tlsmixed.data.levels import CodedFactor, as_number, factorise
from tlsmixed.errors import DataError

_NUMERIC_OBJECTS: dict[str, Any] = {
    "integer": np.int64,
    "floating": np.float64,
    "mixed-integer-float": np.float64,
    "decimal": np.float64,
    "boolean": np.bool_,
}
_MANY_LABELS, _SHORT_LABEL = 500, 64


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, Booleans, durations or dates in `values`; or, for text and categories, codes into `labels`."""

    values: NDArray[Any]
    missing: Flags | None = None
    labels: NDArray[Any] | None = None
    declared: bool = False  # the caller made it categorical, so numbers as labels are intended
    ordered: bool = False  # and said that the labels are in order
    merged: tuple[str, ...] = ()  # labels that differed from another only in invisible characters
    numeric_text: bool = False  # the labels are numbers, which a blank cell or a space may have made text

    def take(self, rows: Integers) -> "Column":
        missing = None if self.missing is None else _if_any(self.missing[rows])
        return replace(self, values=self.values[rows], missing=missing)

    @cached_property
    def factor(self) -> CodedFactor:
        """The levels that occur, in the declared order or else sorted. The column must be complete."""
        factor = factorise(self.values)
        return factor if self.labels is None else CodedFactor(factor.codes, self.labels[factor.levels])

    def array(self) -> NDArray[Any]:
        """Each row's own value. Missing rows hold an arbitrary one."""
        return self.values if self.labels is None else self.labels[self.values]

    def series(self) -> pd.Series:
        """A copy for pandas' methods to work on."""
        if self.labels is not None and not len(self.labels):
            return pd.Series(np.full(len(self.values), np.nan))
        series = pd.Series(self.array(), copy=True)
        return series if self.missing is None else series.mask(self.missing)

    def with_numbers_restored(self) -> "Column":
        """The column as numbers if only stray spaces made it text, and otherwise as it is."""
        if not self.numeric_text:
            return self
        return replace(_from_numpy(pd.to_numeric(self.labels)).take(self.values), missing=self.missing)

    def equals(self, other: "Column") -> bool:
        parts = ((self.values, other.values), (self.missing, other.missing), (self.labels, other.labels))
        same_type = (self.declared, self.values.dtype) == (other.declared, other.values.dtype)
        return same_type and all(own is its or np.array_equal(own, its) for own, its in parts)  # type: ignore[arg-type]

    def holds_numbers(self) -> bool:
        """Whether every row that is present is a number, or the plain text of one."""
        if self.labels is None:
            return self.values.dtype.kind in "biuf"
        codes = self.values if self.missing is None else self.values[~self.missing]
        return all(as_number(label) is not None for label in self.labels[factorise(codes).levels].tolist())


def read_column(name: str, source: Any) -> Column:
    """Read a pandas, polars, Arrow or numpy column, or a list. The values are not copied."""
    if (series := _foreign(source)) is not None:
        if series.dtype in (nw.String, nw.Categorical, nw.Enum):
            return _from_foreign_labels(series)
        source = _values_of(series)
    if np.ma.isMaskedArray(source):
        source = source.tolist()
    if isinstance(source, list | tuple):
        # numpy would turn NaN among text into the word 'nan'.
        source = np.fromiter(source, dtype=object, count=len(source))
    if getattr(source, "ndim", 1) != 1:
        raise DataError(f"'{name}' stands for several columns. Give each column a name of its own.")
    dtype = getattr(source, "dtype", None)
    try:
        if isinstance(dtype, pd.api.extensions.ExtensionDtype):
            return _from_extension(getattr(source, "array", source))
        return _from_numpy(source.values if isinstance(source, pd.Series) else np.asarray(source))
    except TypeError as error:
        raise DataError(f"'{name}' must hold one real number or label in each row ({error}).") from None


def to_pandas_values(source: Any) -> Any:
    """A polars or Arrow column as an array or a list that pandas reads. Anything else stays as it is."""
    return source if (series := _foreign(source)) is None else _values_of(series)


def _foreign(source: Any) -> nw.Series[Any] | None:
    """A polars or Arrow column. pandas' own bypass narwhals, which would add a sixth to a small fit."""
    if isinstance(source, pd.Series):
        return None
    series = nw.from_native(source, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def _from_foreign_labels(series: nw.Series[Any]) -> Column:
    """Text or categories, which their own library codes, so that no row becomes a Python object."""
    is_declared = series.dtype != nw.String
    # Of polars' types, only an Enum declares an order.
    has_order = series.dtype == nw.Enum or (is_declared and not series.implementation.is_polars())
    if isinstance(series.dtype, nw.Enum):  # older releases of narwhals cannot ask polars 2 for categories
        labels = list(series.dtype.categories)
    else:
        labels = (series.cat.get_categories() if has_order else series.unique()).to_list()
    distinct = [label for label in labels if label is not None]
    codes = _places(series, distinct) if distinct else np.full(len(series), -1)
    if not has_order:
        return _from_codes(codes, distinct, is_declared)
    categories = pd.Index(distinct).to_numpy()
    return _trimmed(Column(codes, _if_any(codes < 0), categories, True, nw.is_ordered_categorical(series)))


def _places(series: nw.Series[Any], labels: list[Any]) -> Integers:
    """Each row's place among the labels, or -1 if it is missing."""
    try:
        places = series.replace_strict(labels, list(range(len(labels))), return_dtype=nw.Int64)
    except NotImplementedError:  # as for Arrow's string views
        return pd.Index(labels).get_indexer(pd.Index(series.to_list()))
    return places.fill_null(-1).to_numpy()


def _values_of(series: nw.Series[Any]) -> Any:
    if isinstance(series.dtype, nw.Datetime) and (zone := series.dtype.time_zone):  # numpy has no zones
        return (
            pd.DatetimeIndex(series.dt.convert_time_zone("UTC").to_numpy(), tz="UTC").tz_convert(zone).array
        )
    # Beside a null, numpy would turn integers into floats.
    return series.to_list() if series.dtype.is_integer() and series.null_count() else series.to_numpy()


def _from_numpy(values: NDArray[Any]) -> Column:
    kind = values.dtype.kind
    if kind == "f":
        values = values.astype(np.float64, copy=False)
        return Column(values, _if_any(np.isnan(values)))
    if kind in "biu":
        return Column(
            values if kind == "b" or values.dtype == np.uint64 else values.astype(np.int64, copy=False)
        )
    if kind in "mM":
        return Column(values, _if_any(np.isnat(values)))
    if kind == "c":
        raise TypeError("it is complex")
    has_text = len(values) and isinstance(values[0], str)
    inferred = "mixed" if has_text else pd.api.types.infer_dtype(values, skipna=True)
    if inferred == "timedelta":
        return _from_numpy(pd.to_timedelta(values).to_numpy())
    if (dtype := _NUMERIC_OBJECTS.get(inferred)) is not None:
        missing = pd.isna(values)
        try:
            return Column(np.where(missing, 0, values).astype(dtype), _if_any(missing))
        except OverflowError:
            pass  # integers beyond 64 bits can only be ids
    return _from_codes(*pd.factorize(values.astype(object, copy=False)))


def _from_extension(array: Any) -> Column:
    if isinstance(array, pd.Categorical):
        codes = array.codes.astype(np.intp)
        return _trimmed(
            Column(codes, _if_any(codes < 0), array.categories.to_numpy(copy=True), True, array.ordered)
        )
    kind = array.dtype.kind
    if kind == "m":
        return _from_numpy(np.asarray(pd.Series(array).astype("timedelta64[ns]")))
    if kind in "biuf":
        dtype = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}[kind]
        if kind == "f":
            return _from_numpy(array.to_numpy(dtype=dtype, na_value=np.nan))
        values = array.to_numpy(dtype=dtype, na_value=dtype(0).item())
        return Column(values, _if_any(np.asarray(array.isna())))
    is_text = isinstance(array.dtype, pd.StringDtype) or kind == "U"
    if is_text and isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_codes(*array.factorize())
    return _from_numpy(np.asarray(array, dtype=object))


def _from_codes(codes: Integers, distinct: Any, declared: bool = False) -> Column:
    labels = np.asarray(distinct, dtype=object)
    listed = labels.tolist()
    is_plain = are_plain(listed)
    order = _sorting_order(listed, is_plain)
    rank = np.full(len(order) + 1, -1, dtype=np.intp)
    rank[order] = np.arange(len(order))
    column = Column(rank[codes], _if_any(codes < 0), labels[order], declared)
    return column if is_plain else _trimmed(column)


def _sorting_order(labels: list[Any], is_plain: bool) -> Integers | list[int]:
    """Many short ids are sorted letter by letter, which takes a third of the time of comparing them."""
    if is_plain and len(labels) > _MANY_LABELS and (width := max(map(len, labels))) <= _SHORT_LABEL:
        letters = np.array(labels, f"S{width}")[:, None].view(np.uint8)
        return np.lexsort(letters.T[::-1])
    try:
        return sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        return sorted(range(len(labels)), key=lambda i: (type(labels[i]).__name__, str(labels[i])))


def as_typed(text: str) -> str:
    """Text without outer spaces, with special spaces as plain ones, and with its accents composed."""
    return text.strip() if text.isascii() else re.sub(r"\s", " ", unicodedata.normalize("NFC", text)).strip()


def are_plain(labels: list[Any]) -> bool:
    """Whether all labels are words of printable ASCII. Checked as one text, many ids cost little."""
    try:
        joined = "".join(labels)
    except TypeError:
        return False
    return joined.isascii() and joined.isprintable() and " " not in joined and all(labels)


def _trimmed(column: Column) -> Column:
    """The column with each label cleaned by `as_typed`. A blank label is missing."""
    labels = [] if column.labels is None or column.labels.dtype != object else column.labels.tolist()
    if are_plain(labels):
        return column
    clean = [(as_typed(label) or None) if isinstance(label, str) else label for label in labels]
    if clean == labels:
        return column
    is_mixed = not all(isinstance(label, str) for label in labels)
    if is_mixed and not column.declared and all(k is None or as_number(k) is not None for k in clean):
        # A spreadsheet gives a padded cell as text among numbers. '4 ' must be the same level as 4.
        clean = [k if k is None or isinstance(k, str) else str(k).removesuffix(".0") for k in clean]
    places, distinct = pd.factorize(np.fromiter(clean, object, len(clean)))
    codes = np.append(places, -1)[column.values]
    if column.declared:
        tidy = Column(codes, _if_any(codes < 0), distinct, declared=True, ordered=column.ordered)
    else:
        # File readers accept ordinary spaces around a number. A special space or a blank makes a column text.
        has_cause = is_mixed or None in clean or not all(map(str.isascii, labels))
        is_continuous = len(distinct) > max(len(codes) / 2, 20)  # too many values for a factor
        numeric_text = (has_cause or is_continuous) and _are_numbers(distinct.tolist(), is_continuous)
        tidy = replace(_from_codes(codes, distinct), numeric_text=numeric_text)
    is_shared = np.append(np.bincount(places[places >= 0]), 0)[places] > 1
    return replace(tidy, merged=tuple(k for k in compress(labels, is_shared) if isinstance(k, str)))


def _are_numbers(labels: list[Any], is_continuous: bool) -> bool:
    """Whether reading them as numbers loses nothing, as it would of the ids '1.1' and '1.10', or '007'."""
    numbers = set(map(as_number, labels))
    if not labels or None in numbers:
        return False
    return is_continuous or (len(numbers) == len(labels) and not any(re.match(r"0\d", k) for k in labels))


def _if_any(flags: Flags) -> Flags | None:
    return flags if flags.any() else None
