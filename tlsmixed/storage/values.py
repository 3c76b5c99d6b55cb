"""Values to JSON and back. A value that JSON lacks is an object whose "$" names its kind.

Only the kinds in `_KINDS` and the subclasses of `Stored` exist, so a file can name no other code.
"""

import dataclasses
import datetime
import decimal
import importlib
import math
import os
from collections.abc import Callable
from types import MappingProxyType, ModuleType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from tlsmixed.errors import Diagnostic, DiagnosticWarning, StorageError
from tlsmixed.storage.versions import Migrations, Record, migrated


class _Kind(NamedTuple):
    """How the values of one type become records, and records values."""

    type: Any
    record: Callable[[Any], Record]
    restore: Callable[..., Any]
    migrations: Migrations = MappingProxyType({})


class Stored:
    """A class that a file can hold, under the name `kind`. By default its record is its dataclass fields."""

    #: The steps that bring this class's records from earlier formats up to date.
    _migrations: ClassVar[Migrations] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            _KINDS[kind] = _Kind(cls, lambda each: each._record(), cls._restore, cls._migrations)

    def _record(self) -> Record:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}

    @classmethod
    def _restore(cls, **record: Any) -> Self:
        return cls(**record)


def _column(values: Any) -> Any:
    """The content of a Series or an Index, as a numpy array wherever pandas only wraps one."""
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _distinct(values: Any) -> Record:
    codes, distinct = pd.factorize(values)  # a missing value has the code -1, so it goes last
    return {
        "dtype": str(values.dtype),
        "codes": codes,
        "distinct": [*distinct.tolist(), *values[codes < 0][:1]],
    }


def _from_distinct(dtype: str, codes: np.ndarray, distinct: list) -> Any:
    return _column(pd.Series(np.fromiter(distinct, object, len(distinct)), dtype=dtype)).take(codes)


def _frame(index: pd.Index, columns: pd.Index, values: list) -> pd.DataFrame:
    series = {k: pd.Series(each, dtype=each.dtype) for k, each in enumerate(values)}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(columns, axis=1)


def _zone_name(zone: datetime.tzinfo) -> str:
    """The zone as pandas reads it on any machine, whichever library it came from."""
    if path := getattr(zone, "_filename", None):  # dateutil knows a zone only by its file
        path = path if "zoneinfo" in path or not os.path.isabs(path) else os.path.realpath(path)
        return "dateutil/" + path.replace(os.sep, "/").rpartition("zoneinfo/")[2]
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo and pytz
        return name
    offset = zone.utcoffset(None)
    return str(zone if offset is None else datetime.timezone(offset))


def _timestamp(time: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(time) if zone is None else pd.Timestamp(time).tz_convert(zone)


def _diagnostic(category: str, **text: str) -> Diagnostic:
    classes = {each.__name__: each for each in DiagnosticWarning.__subclasses__()}
    return Diagnostic(**text, category=classes.get(category, DiagnosticWarning))


def _ufunc(name: str) -> np.ufunc:
    found = vars(np).get(name) or vars(importlib.import_module("scipy.special")).get(name)
    if not isinstance(found, np.ufunc):
        raise StorageError(f"{name!r} is not an elementwise function of numpy or scipy.special.")
    return found


def _numpy(name: str) -> ModuleType:
    if name != "numpy":
        raise StorageError(
            f"the formula uses the module {name!r}. Compute that term as a column of the data."
        )
    return np


# The first kind whose type fits is used.
_KINDS: dict[str, _Kind] = {
    "float": _Kind(float, lambda v: {"text": repr(v)}, lambda text: float(text)),
    "missing": _Kind(type(pd.NA), lambda v: {}, lambda: pd.NA),
    "no_time": _Kind(type(pd.NaT), lambda v: {}, lambda: pd.NaT),
    "tuple": _Kind(tuple | range, lambda v: {"items": list(v)}, lambda items: tuple(items)),
    "set": _Kind(set | frozenset, lambda v: {"items": list(v)}, lambda items: set(items)),
    "mapping": _Kind(dict, lambda v: {"items": list(map(list, v.items()))}, lambda items: dict(items)),
    "decimal": _Kind(decimal.Decimal, lambda v: {"text": str(v)}, lambda text: decimal.Decimal(text)),
    "timestamp": _Kind(
        datetime.datetime,
        lambda v: {"time": v.isoformat(), "zone": v.tzinfo and _zone_name(v.tzinfo)},
        _timestamp,
    ),
    "date": _Kind(
        datetime.date, lambda v: {"day": v.isoformat()}, lambda day: datetime.date.fromisoformat(day)
    ),
    "clock": _Kind(
        datetime.time, lambda v: {"at": v.isoformat()}, lambda at: datetime.time.fromisoformat(at)
    ),
    "duration": _Kind(datetime.timedelta, lambda v: {"value": pd.Timedelta(v).isoformat()}, pd.Timedelta),
    "period": _Kind(pd.Period, lambda v: {"ordinal": v.ordinal, "freq": v.freqstr}, pd.Period),
    "interval": _Kind(
        pd.Interval, lambda v: {"left": v.left, "right": v.right, "closed": v.closed}, pd.Interval
    ),
    "categorical": _Kind(
        pd.Categorical,
        lambda v: {"codes": v.codes, "categories": v.categories, "ordered": v.ordered},
        pd.Categorical.from_codes,
    ),
    "zoned": _Kind(
        pd.arrays.DatetimeArray,
        lambda v: {"utc": v.tz_convert(None).to_numpy(), "zone": _zone_name(v.tz)},
        lambda utc, zone: pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array,
    ),
    "labels": _Kind(np.ndarray | pd.api.extensions.ExtensionArray, _distinct, _from_distinct),
    "range_index": _Kind(
        pd.RangeIndex,
        lambda v: {"start": v.start, "stop": v.stop, "step": v.step, "name": v.name},
        pd.RangeIndex,
    ),
    "multi_index": _Kind(
        pd.MultiIndex,
        lambda v: {"arrays": [v.get_level_values(k) for k in range(v.nlevels)]},
        pd.MultiIndex.from_arrays,
    ),
    "index": _Kind(
        pd.Index,
        lambda v: {"values": _column(v), "name": v.name},
        lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    "series": _Kind(
        pd.Series,
        lambda v: {"values": _column(v), "index": v.index, "name": v.name},
        lambda values, index, name: pd.Series(values, index, values.dtype, name),
    ),
    "frame": _Kind(
        pd.DataFrame,
        lambda v: {
            "index": v.index,
            "columns": v.columns,
            "values": [_column(each) for _, each in v.items()],
        },
        _frame,
    ),
    "diagnostic": _Kind(Diagnostic, lambda v: vars(v) | {"category": v.category.__name__}, _diagnostic),
    "function": _Kind(np.ufunc, lambda v: {"name": v.__name__}, _ufunc),
    "module": _Kind(ModuleType, lambda v: {"name": v.__name__}, _numpy),
}


def _are_plain(values: list) -> bool:
    """Whether JSON holds them as they are, as it does a factor's many labels."""
    return set(map(type, values)) <= {str, int}


def encode(value: Any, keep: Callable[[np.ndarray], str]) -> Any:
    """A value as JSON. `keep` stores an array, and gives its name."""
    if isinstance(value, np.generic):
        value = pd.Index([value])[0] if value.dtype.kind in "mM" else value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return value if _are_plain(value) else [encode(each, keep) for each in value]
    if isinstance(value, dict) and all(isinstance(key, str) and key != "$" for key in value):
        return {key: encode(each, keep) for key, each in value.items()}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return {"$": "array", "file": keep(value)}
    # A caller's own subclass would lose its behaviour.
    is_foreign = isinstance(value, Stored) and not type(value).__module__.startswith("tlsmixed.")
    for name, kind in _KINDS.items():
        if isinstance(value, kind.type) and not is_foreign:
            return {"$": name} | encode(kind.record(value), keep)
    raise StorageError(
        f"This result cannot be saved, because it depends on {getattr(value, '__name__', value)!r}, and "
        "a file holds data but no code. In a formula, compute that term as a column of the data."
    )


def decode(tree: Any, fetch: Callable[[str], np.ndarray], version: int) -> Any:
    """The inverse of `encode`, for a file of this format `version`. `fetch` reads an array by its name."""
    if isinstance(tree, list):
        return tree if _are_plain(tree) else [decode(each, fetch, version) for each in tree]
    if not isinstance(tree, dict):
        return tree
    record = {key: decode(each, fetch, version) for key, each in tree.items() if key != "$"}
    if "$" not in tree:
        return record
    if tree["$"] == "array":
        return fetch(record["file"])
    if tree["$"] not in _KINDS:
        raise StorageError(f"it holds a {tree['$']!r}, which this version does not know. Upgrade tlsmixed.")
    kind = _KINDS[tree["$"]]
    return kind.restore(**migrated(record, version, kind.migrations))
