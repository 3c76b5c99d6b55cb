"""The axes ``ramp(rate)`` and ``trace(regime, start=entry)``, by which a row's temperature moves.

They give the covariates ``ramp``, ``trace`` and ``entry``. The last two are the regime's place among the
traces, which is -1 for a row without one, and the time from the trace's start at which the row went in.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.columns import read_column
from tlsmixed.data.levels import as_list, match
from tlsmixed.data.regimes import Regimes
from tlsmixed.data.source import Source
from tlsmixed.data.table import UNITS, Table
from tlsmixed.errors import DataError, listing
from tlsmixed.formula.expressions import Expression
from tlsmixed.formula.row_values import RowValues

# The share of a trace's length by which rounding may carry a time past its ends.
_ROUNDING = 1e-9
# The axes that only a row without a regime needs.
_WITHOUT_REGIME = ("temp", "ramp")


def moving_rows(covariates: Mapping[str, Floats]) -> Flags:
    """The rows that are on a ramp or a trace."""
    still = np.zeros(len(covariates["temp"]))
    return (covariates.get("ramp", still) > 0) | (covariates.get("trace", still - 1) >= 0)


def optional_columns(axes: Mapping[str, Expression], others: Iterable[Expression]) -> set[str]:
    """The columns that only some rows need, since a row has either a regime or a temperature."""
    if "trace" not in axes:
        return set()
    roles = ("trace", "entry") if "temp" in axes else ()
    optional = {name for role in roles if role in axes for name in axes[role].reads}
    optional -= {name for each in others for name in each.reads}
    return optional | {name for role in _WITHOUT_REGIME if role in axes for name in axes[role].reads}


def exposure_gaps(axes: Mapping[str, Expression], table: Table) -> dict[str, Flags]:
    """For each optional column with gaps, the rows that lack it although they need it."""
    if "trace" not in axes:
        return {}
    static = _without_regime(axes["trace"], table)
    return {
        name: lacking
        for role, needing in (("temp", static), ("ramp", static), ("entry", ~static))
        for name in (axes[role].reads if role in axes else ())
        if name in table.columns and (missing := table.columns[name].missing) is not None
        if (lacking := missing & needing).any()
    }


def _without_regime(regime: Expression, table: Table) -> Flags:
    gaps = table.incomplete(name for name in regime.reads if name in table.columns)
    return np.zeros(len(table), bool) if gaps is None else gaps


@dataclass(frozen=True, eq=False)
class FormulaAxes:
    """The axes of a formula by role, or the columns of an own curve by name, and any traces."""

    values: dict[str, RowValues]
    #: Whether there is a ramp() or a trace().
    moves: bool
    regimes: Regimes | None
    #: The columns that only some rows need, and those that the formulas of the parameters read.
    optional: frozenset[str]
    of_parameters: frozenset[str]

    def with_optional(self, table: Table, source: Source) -> Table:
        """New rows with the optional columns. One that none of them needs may be left out of the data."""
        blank = read_column("", np.full(len(table), np.nan))
        given = {name: source.column(name) if name in source.names else blank for name in self.optional}
        table = Table(table.index, table.columns | given)
        lacking = exposure_gaps({role: each.expression for role, each in self.values.items()}, table)
        if absent := [name for name in lacking if name not in source.names]:
            raise DataError(f"The new data lack {', '.join(map(repr, absent))}. Add a column for each.")
        return table

    def gaps(self, table: Table) -> list[Flags]:
        """For each optional column with gaps, the rows that lack it although they need it."""
        expressions = {role: each.expression for role, each in self.values.items()}
        return list(exposure_gaps(expressions, table).values()) if self.optional else []

    @property
    def names(self) -> dict[str, str]:
        """Those of the numeric axes. Traces always give a temperature, if no column does."""
        names = {role: each.name for role, each in self.values.items()}
        if self.regimes is None:
            return names
        return {"temp": "temperature of the trace"} | {
            k: v for k, v in names.items() if k not in ("trace", "entry")
        }

    def covariates(self, table: Table, unit: str | None) -> dict[str, Floats]:
        """Each axis as numbers. A temperature is never a duration."""
        if self.regimes is None:
            found = {
                role: each.numbers(table, None if role == "temp" or (self.moves and role == "ramp") else unit)
                for role, each in self.values.items()
            }
        else:
            found = self._on_traces(table, unit, self.regimes)
        if self.moves:
            self._check(table, found)
        return found

    def _on_traces(self, table: Table, unit: str | None, regimes: Regimes) -> dict[str, Floats]:
        static = _without_regime(self.values["trace"].expression, table)
        still, moved = np.flatnonzero(static), np.flatnonzero(~static)
        codes, entry = np.full(len(table), -1), np.zeros(len(table))
        if len(moved):
            codes[moved] = _codes(self.values["trace"], on_traces := table.take(moved), regimes)
            if "entry" in self.values:
                entry[moved] = _entries(self.values["entry"], on_traces, unit, codes[moved], regimes)
        found = {"time": self.values["time"].numbers(table, unit)} if "time" in self.values else {}
        found["temp"] = np.array([each.mean() for each in regimes.temps])[codes]
        for role in (role for role in _WITHOUT_REGIME if role in self.values):
            values = found.setdefault(role, np.zeros(len(table)))
            if len(still):
                values[still] = self.values[role].numbers(table.take(still), None)
        return found | {"trace": codes.astype(float), "entry": entry}

    def _check(self, table: Table, found: Mapping[str, Floats]) -> None:
        if "ramp" in found:
            table.reject(
                found["ramp"] < 0,
                f"The rate '{self.values['ramp'].name}' is negative",
                lambda row: f"{found['ramp'][row]:g}",
                "A rate is in degrees per unit of time, and positive for a cooling ramp too: stress='cold' "
                "gives the direction.",
            )
        if "time" in found:
            self.refuse_past_end(table, found, found["time"], self.values["time"].name)
        for name in self.of_parameters.intersection(
            self.values["temp"].variables if "temp" in self.values else ()
        ):
            table.reject(
                moving_rows(found),
                f"A parameter's formula uses '{name}', but the temperature moves",
                lambda _: "on a ramp or a trace",
                "Take it out of that formula. For the effect of a temperature before the assay, give that "
                "a column of its own.",
            )

    def refuse_past_end(
        self, table: Table, covariates: Mapping[str, Floats], time: Floats, name: str
    ) -> None:
        """Raise for the rows whose exposure or failure lies beyond their trace."""
        if self.regimes is None:
            return
        codes, entry = covariates["trace"].astype(np.intp), covariates["entry"]
        names, lengths = self.regimes.names, self.regimes.lengths[codes]
        table.reject(
            (codes >= 0) & (entry + time > lengths * (1 + _ROUNDING)),
            f"'{name}' lies past the end of the trace",
            lambda row: f"{time[row]:g}, but {names[codes[row]]!r} has {lengths[row] - entry[row]:g} left",
            "A time counts from when the animal went in, and a trace's numeric index has the same unit. "
            "Extend the trace, or correct the time.",
        )


def _codes(regime: RowValues, table: Table, regimes: Regimes) -> Integers:
    factor = regime.column(table).factor
    labels = as_list(factor.levels)
    codes = match(labels, regimes.names)[factor.codes]
    table.reject(
        codes < 0,
        f"'{regime.name}' names no trace",
        lambda row: repr(labels[factor.codes[row]]),
        f"traces= has {listing([repr(name) for name in regimes.names])}. Leave it blank for a static row.",
    )
    return codes


def _entries(entry: RowValues, table: Table, unit: str | None, codes: Integers, regimes: Regimes) -> Floats:
    """Times from each trace's start. They are given on its index's clock, or count from its first date."""
    column, step = entry.column(table), UNITS[unit or "hours"]
    shown = column.array()
    if (dates := table.dates(entry.name, column)) is not None:
        origins = [regimes.origins[code] for code in codes.tolist()]
        try:
            elapsed = np.array([(a - b) / step for a, b in zip(dates, origins, strict=True)], float)
        except TypeError:
            raise DataError(
                f"'{entry.name}' holds dates, so every trace needs dates as its index, and both need a time "
                "zone or neither."
            ) from None
    else:
        clocks = (0.0 if isinstance(each, pd.Timestamp) else each for each in regimes.origins)
        zeros = np.array([each / step if isinstance(each, pd.Timedelta) else each for each in clocks], float)
        elapsed = entry.numbers(table, unit) - zeros[codes]
    lengths = regimes.lengths[codes]
    for bad, where in (
        (elapsed < -_ROUNDING * lengths, "before the start"),
        (elapsed >= lengths, "past the end"),
    ):
        table.reject(
            bad,
            f"'{entry.name}' lies {where} of the trace",
            lambda row: f"{shown[row]} in {regimes.names[codes[row]]!r}",
            "It is the time at which the animal went in, on the clock of the trace's index.",
        )
    return np.maximum(elapsed, 0.0)
