"""The observed response, with its trials, censoring and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.levels import as_list, as_number
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula.categories import read_categories
from tlsmixed.formula.expressions import Expression
from tlsmixed.formula.row_values import RowValues

INTERVAL = 2
_CENSORING = {"none": 0, "right": 1, "left": -1, "interval": INTERVAL, "false": 0, "true": 1}


@dataclass(frozen=True, eq=False)
class Observed:
    """The response of the kept rows.

    `cens` is 0 for exact, 1 for right-, -1 for left- and 2 for interval-censored rows.
    `upper` has meaning only on the last of these, and may be NaN elsewhere.
    `categories` are the labels of an ordered Categorical, whose scores are in `value`.
    """

    name: str
    value: Floats
    trials: Floats | None = None
    trials_name: str | None = None
    cens: Floats | None = None
    upper: Floats | None = None
    weights: Floats | None = None
    categories: tuple[Any, ...] | None = field(default=None, kw_only=True)

    def at_rows(self, rows: Integers) -> "Observed":
        """The response of these rows, which may repeat."""
        columns = (None if each is None else each[rows] for each in (self.cens, self.upper, self.weights))
        trials = None if self.trials is None else self.trials[rows]
        return Observed(self.name, self.value[rows], trials, self.trials_name, *columns)


def observe(roles: Mapping[str, RowValues], table: Table, unit: str, ordinal: bool = False) -> Observed:
    """Evaluate the left-hand side, with the checks that hold for every family."""
    if not ordinal:
        _refuse_two_labels(roles["value"], table)
    name, own = roles["value"].name, roles["value"]
    value, categories = read_categories(own, table) if ordinal else (own.numbers(table, unit), None)
    trials, trials_name = None, None
    if "trials" in roles:
        trials, trials_name = roles["trials"].numbers(table, None), roles["trials"].name
    elif "failures" in roles:
        trials, trials_name = (
            value + roles["failures"].numbers(table, None),
            f"{name} + {roles['failures'].name}",
        )
    weights = _weights(roles["weights"], table) if "weights" in roles else None
    cens = _flags(roles["cens"], table) if "cens" in roles else None
    upper = roles["upper"].numbers(table, unit, gaps=True) if "upper" in roles else None
    observed = Observed(name, value, trials, trials_name, cens, upper, weights, categories=categories)
    if cens is not None:
        _check_intervals(observed, cens == INTERVAL, roles, table)
    return observed


def _refuse_two_labels(response: RowValues, table: Table) -> None:
    """R takes the second of two labels as the success, and statsmodels the first. No guess is safe."""
    column = table.columns.get(response.expression.wrapped or response.expression.name or "")
    if column is None or column.labels is None or len(labels := as_list(column.factor.levels)) != 2:
        return
    if all(isinstance(each, str) and as_number(each) is None for each in labels):
        name = response.variables[0]
        written = name if name.isidentifier() else f"Q({name!r})"
        raise DataError(
            f"The response '{name}' is text, and either {labels[0]!r} or {labels[1]!r} could be the success. "
            f"Say which, as in I({written} == {labels[1]!r}) ~ ..., with the binomial family."
        )


def uninformative(observed: Observed, table: Table) -> dict[str, Flags]:
    """The rows that add nothing to the likelihood, by reason."""
    reasons = {}
    if observed.trials is not None and (empty := observed.trials == 0).any():
        table.reject(
            empty & (observed.value != 0),
            f"'{observed.name}' is not zero although '{observed.trials_name}' is",
            lambda row: f"{observed.value[row]:g} of 0",
            "Are the two columns swapped?",
        )
        reasons["zero trials"] = empty
    if observed.weights is not None:
        reasons["zero weight"] = observed.weights == 0
    return {reason: rows for reason, rows in reasons.items() if rows.any()}


def refuse_censored_gaps(
    roles: Mapping[str, Expression], table: Table, required: Sequence[str], captured: Mapping[str, Any]
) -> None:
    """Refuse to drop rows whose time or flag is blank because of censoring, since that would bias the fit."""
    value, flag = (RowValues(roles[role], table, captured) for role in ("value", "cens"))
    blank, unflagged = (table.incomplete(each.variables) for each in (value, flag))
    others = table.incomplete(name for name in required if name not in value.variables)
    if blank is not None and (others is None or not others.all()):
        rows = np.arange(len(table)) if others is None else np.flatnonzero(~others)
        flagged = table.take(rows)
        flagged.reject(
            blank[rows] & (_flags(flag, flagged) != 0),
            f"'{value.name}' is missing although '{flag.name}' marks the row as censored",
            lambda _: "no value",
            "Dropping them would bias the fit. Give each its limit, such as the time when watching ended, "
            "or 0 for an interval that has no lower end.",
        )
    if unflagged is not None and len(rows := np.flatnonzero(~unflagged)):
        flags = _flags(RowValues(roles["cens"], table, captured), table.take(rows))
        rest = table.incomplete(name for name in required if name not in flag.variables)
        if flags.all() or not flags.any():
            table.reject(
                unflagged if rest is None else unflagged & ~rest,
                f"'{flag.name}' marks {'only' if flags.all() else 'no'} rows as censored, and is missing",
                lambda _: "no value",
                "If a blank has a meaning, fill it in: 0 for an event that was seen, 1 for a survivor.",
            )


def _weights(values: RowValues, table: Table) -> Floats:
    weights = values.numbers(table, None)
    problem = f"The weight '{values.name}' is negative"
    table.reject(weights < 0, problem, lambda row: f"{weights[row]:g}", "Weights must be 0 or more.")
    return weights


def _flags(values: RowValues, table: Table) -> Floats:
    column = values.column(table)
    if column.missing is not None:
        table.reject(column.missing, f"'{values.name}' is missing", lambda _: "no value", "Give it a flag.")
    labels, codes = as_list(column.factor.levels), column.factor.codes
    flags = np.array(
        [_CENSORING.get(str(each).strip().lower(), as_number(each)) for each in labels], dtype=float
    )
    table.reject(
        ~np.isin(flags, list(_CENSORING.values()))[codes],
        f"'{values.name}' is not a censoring flag",
        lambda row: repr(labels[codes[row]]),
        "Use 0 or 'none', 1 or 'right', -1 or 'left', and 2 or 'interval'.",
    )
    return flags[codes]


def _check_intervals(
    observed: Observed, interval: Flags, roles: Mapping[str, RowValues], table: Table
) -> None:
    flag, value, upper = roles["cens"].name, observed.value, observed.upper
    if upper is None:
        remedy = f"Name the column of upper ends: cens({flag}, upper)."
        table.reject(interval, f"'{flag}' marks an interval", lambda _: "2", remedy)
        return
    table.reject(
        interval & np.isnan(upper),
        f"'{roles['upper'].name}' is missing although '{flag}' marks a censoring interval",
        lambda row: f"from {value[row]:g}",
        "If the event was never seen, flag the row 1. Otherwise fill it in, or leave it out with subset=.",
    )
    table.reject(
        interval & ((upper <= value) | np.isinf(upper)),
        f"'{roles['upper'].name}' is not a finite value above '{observed.name}'",
        lambda row: f"from {value[row]:g} to {upper[row]:g}",
        "The response is an interval's lower end. Flag an exact time with 0, and an open interval with 1.",
    )
