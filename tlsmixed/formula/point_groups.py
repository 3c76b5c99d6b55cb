"""The levels of a term in time or space: the distinct points of each series or field."""

from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.by_distance import ByDistance
from tlsmixed.covariance.correlated_points import Points
from tlsmixed.data.levels import as_list, combine
from tlsmixed.data.table import UNITS, Table
from tlsmixed.errors import DataError
from tlsmixed.formula.groups import Grouping
from tlsmixed.formula.terms import RandomTerm

#: Coordinates this close, as a share of their size, differ only by rounding.
_ROUNDING = 1e-13
_UNSEEN = "Pass allow_new_levels=True to treat it as a new series."


class PointGrouping(Grouping):
    """Its columns are those of the series, if there are several, and then the axes.

    Attributes
    ----------
    within
        The name of the factor whose levels are the series. It is empty if there is one series.
    """

    def __init__(self, term: RandomTerm, table: Table, unit: str) -> None:
        (self.columns,), self._term, self._table, self._unit = term.groups, term, table, unit
        self.structure = cast(type[ByDistance], term.structure)
        self._outer = self.columns[: -len(term.axes)]
        self.name, self.within = ":".join(self.columns), ":".join(self._outer)
        factors = [table.columns[name].factor for name in self.columns]
        self.labels = [factor.levels for factor in factors]
        series, self._members = combine(factors[: len(self._outer)], len(table))
        self._kinds = [_kind(table.dates(name, table.columns[name])) for name in term.axes]
        coordinates = self._coordinates(table)
        order = np.lexsort([*coordinates.T[::-1], series])
        rows = Points(series, coordinates).take(order)
        is_apart = np.abs(np.diff(rows.coordinates, axis=0)) > _ROUNDING * np.abs(coordinates).max(axis=0)
        opens = np.append(True, is_apart.any(axis=1) | (np.diff(rows.series) > 0))
        self.points, self._firsts = rows.take(np.flatnonzero(opens)), order[opens]
        self.codes, self.size = np.empty_like(order), len(self._firsts)
        self.codes[order] = np.cumsum(opens) - 1
        if self.size == len(self._members):
            raise DataError(
                f"In {term.span.text}, {' and '.join(map(repr, term.axes))} never varies"
                f"{f' within a level of {self.within!r}' * bool(self.within)}, so there is no correlation to "
                "estimate. Check the columns, or use a random intercept."
            )

    def _coordinates(self, table: Table) -> Floats:
        axes = zip(self._term.axes, self._kinds, strict=True)
        return np.column_stack([self._axis(name, table, kind) for name, kind in axes])

    def _axis(self, name: str, table: Table, kind: str | None) -> Floats:
        column, function = table.columns[name], self._term.function
        if self.structure.is_discrete and (kind or column.values.dtype.kind == "m"):
            raise DataError(
                f"{function}() counts whole steps, but {name!r} holds dates or durations. Use ou(), or "
                "number the steps, such as the days since the start."
            )
        if kind and len(table):
            if (dates := table.dates(name, column)) is None or _kind(dates) != kind:
                raise DataError(f"{name!r} held {kind} when the model was fitted. Give it those here too.")
            instants = dates if dates.tz is None else dates.tz_convert(None)
            return (instants.to_numpy() - np.datetime64(0, "s")) / UNITS[self._unit]
        values = table.numbers(name, column, self._unit)
        table.require_finite(name, values)
        if not self.structure.is_discrete:
            return values
        table.reject(
            np.abs(values - np.rint(values)) > 1e-9,
            f"{function}() counts whole steps, but {name!r} is not a whole number",
            lambda row: f"{values[row]:g}",
            "Use ou() for times of any spacing.",
        )
        return np.rint(values)

    @cached_property
    def levels(self) -> pd.Index:
        return self._labels(self.columns, self._firsts)

    @property
    def series_levels(self) -> pd.Index:
        return self._labels(self._outer, self._firsts[np.unique(self.points.series, return_index=True)[1]])

    def _labels(self, columns: tuple[str, ...], rows: Integers) -> pd.Index:
        parts = [as_list(self._table.columns[name].array()[rows]) for name in columns]
        labels = [":".join(map(str, each)) for each in zip(*parts, strict=True)] if parts[1:] else parts[0]
        return pd.Index(labels, name=":".join(columns))

    def points_of(self, table: Table, allow_new_levels: bool = True) -> Points:
        """The points of new rows. The series is -1 for an unseen one, if that is allowed."""
        series = np.zeros(len(table), np.intp)
        if self._outer:
            parts = [
                table.codes(name, each, None) for name, each in zip(self._outer, self.labels, strict=False)
            ]
            series = _positions(list(self._members.T), parts)
        table.reject(
            (series < 0) & (not allow_new_levels),
            f"'{self.within}' has a level that the fit did not see",
            lambda row: ":".join(str(table.columns[name].array()[row]) for name in self._outer),
            _UNSEEN,
        )
        return Points(series, self._coordinates(table))

    def locate(self, table: Table, allow_new_levels: bool) -> Integers:
        """Each new row's level, or -1. A new time or place in a known series is always allowed."""
        own, new = self.points, self.points_of(table, allow_new_levels)
        return _positions([own.series, *own.coordinates.T], [new.series, *new.coordinates.T])

    def require_distinct(self) -> None:
        """Refuse two rows at one point, which as residuals would have to be equal."""
        self._table.reject(
            np.bincount(self.codes)[self.codes] > 1,
            f"With residual=True no two rows can share their {self.name!r}, but that happens",
            lambda row: str(self.levels[self.codes[row]]),
            "Remove residual=True, so that such rows share an effect, or name the series after a bar.",
        )


def _positions(known: list, new: list) -> Integers:
    return pd.MultiIndex.from_arrays(known).get_indexer(pd.MultiIndex.from_arrays(new))


def _kind(dates: pd.DatetimeIndex | None) -> str | None:
    """New rows must be of the fitted kind, since a clock's time without its zone is no known instant."""
    return None if dates is None else f"dates {'without' if dates.tz is None else 'with'} a time zone"
