"""Turn cohorts that were scored repeatedly into interval-censored event times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.data.levels import combine
from tlsmixed.data.source import Source
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.families.censored.censoring import RIGHT
from tlsmixed.formula.response import INTERVAL
from tlsmixed.targets.reference_grid import one_or_many

_ADDED = ("lower", "upper", "cens", "count")


def cohort_times(
    data: Any, *, time: str, alive: str, by: str | Sequence[str] | None = None, total: str | int | None = None
) -> pd.DataFrame:
    """Event times from counts of the same individuals at several times.

    Such counts are not independent, and fitting them as binomial rows makes every interval too narrow. Fit
    the result as ``lower | cens(cens, upper) + weights(count) ~ temp(temp)``.

    Parameters
    ----------
    data : DataFrame or dict of columns
        One row for each scoring of a cohort, in any order. A row without a count is a missed scoring.
    time, alive : str
        The columns of the time since the start, as numbers or timedeltas, and of the number still unaffected.
    by : str or list of str, optional
        The columns that tell cohorts apart, such as ``["temp", "vial"]``.
    total : str or int, optional
        The cohort's size, or its column. Without it, every cohort needs a count at time 0.

    Returns
    -------
    DataFrame
        One row for each interval with events (`cens` is 2) and for the survivors of the last scoring (`cens`
        is 1), with `lower`, `upper` and `count`. Columns that are constant within cohorts are carried along.

    Raises
    ------
    DataError
        If a count rises, or a cohort has two counts at one time.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> scorings = {"temp": [36, 36, 36], "minutes": [10, 20, 30], "standing": [9, 4, 1]}
    >>> tm.cohort_times(scorings, time="minutes", alive="standing", by="temp", total=10)
       temp  lower  upper  cens  count
    0    36    0.0   10.0     2      1
    1    36   10.0   20.0     2      5
    2    36   20.0   30.0     2      3
    3    36   30.0    NaN     1      1
    """
    source, by = Source(data), one_or_many(by)
    used = [time, alive, *by, *([total] if isinstance(total, str) else [])]
    for name in (name for name in used if name not in source.names):
        raise DataError(f"The data have no column {name!r}. They have: {', '.join(map(str, source.names))}.")
    for name in (name for name in by if name in _ADDED):
        raise DataError(f"The result has a column {name!r} of its own. Rename that column of the data.")
    table = Table(source.index, {name: source.column(name) for name in used})
    scored = np.arange(len(table)) if (gaps := table.incomplete([alive])) is None else np.flatnonzero(~gaps)
    table = table.take(scored)
    table.require_complete(used, "Fill it in, or leave that scoring out.")
    spellings = {source.names.key(name): name for name in (*source.typed_names, *used)}
    columns = {name: source.values(name) for name in spellings.values()}
    by_position = {
        name: each.array if isinstance(each, pd.Series) else each for name, each in columns.items()
    }
    frame = pd.DataFrame(by_position).iloc[scored].reset_index(drop=True)

    for name in (name for name in by if table.columns[name].merged):  # a padded label is the same cohort
        frame[name] = table.columns[name].series()
    cohort = combine([table.columns[name].factor for name in by], len(table))[0]
    order = np.lexsort((table.numbers(time, table.columns[time], "hours"), cohort))
    table, frame, cohort = table.take(order), frame.iloc[order].reset_index(drop=True), cohort[order]
    first = np.diff(cohort, prepend=-1) > 0
    times, counts, before = _checked_counts(table, first, time, alive, total)

    constant = frame.groupby(cohort).nunique(dropna=False).max() <= 1
    carried = frame[[name for name in frame if constant[name] and name not in (time, alive, *_ADDED)]]
    ends = frame[time] if frame[time].dtype.kind == "m" else pd.Series(times)
    starts = ends.shift().mask(first, ends * 0)
    failed = carried.assign(lower=starts, upper=ends, cens=INTERVAL, count=before - counts)
    survived = carried.assign(lower=ends, upper=ends.mask(times >= 0), cens=RIGHT, count=counts)
    rows = pd.concat([failed, survived[np.roll(first, -1) & (times > 0)]]).sort_index(kind="stable")
    return rows[rows["count"] > 0].astype({"count": int}).reset_index(drop=True)


def _checked_counts(
    table: Table, first: np.ndarray, time: str, alive: str, total: str | int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each scoring's time and count, and the count before it. `first` marks each cohort's first scoring."""
    times, counts = (
        table.numbers(time, table.columns[time], "hours"),
        table.numbers(alive, table.columns[alive], None),
    )
    if isinstance(total, str):
        sizes = table.numbers(total, table.columns[total], None)
    else:
        sizes = counts if total is None else np.full(len(counts), float(total))
    before = np.where(first, sizes, np.roll(counts, 1))
    apart = "Name every column that tells cohorts apart in by=."
    faults = [
        (times < 0, f"{time!r} is negative", "Count time from the start of the exposure."),
        (
            (counts < 0) | (counts % 1 != 0) | (sizes % 1 != 0),
            f"{alive!r} or its total is not a whole number from 0 up",
            "Give counts of individuals.",
        ),
        (~first & (times == np.roll(times, 1)), f"A cohort is scored twice at one {time!r}", apart),
        (
            first & (times > 0) & (total is None),
            "A cohort's size is unknown",
            "Give total=, or a count at time 0.",
        ),
        (
            ~first & (sizes != np.roll(sizes, 1)) & (total is not None),
            f"{total!r} changes within a cohort",
            apart,
        ),
        (
            counts > before,
            f"{alive!r} rises within a cohort, or exceeds its total",
            f"Count the survivors, not the deaths. {apart} Fit separate batches with `tls` as they are.",
        ),
        (
            (times == 0) & (counts < before),
            f"{alive!r} is below the total at time 0",
            "Leave those that were dead at the start out of the total.",
        ),
    ]
    for bad, problem, remedy in faults:
        table.reject(bad, problem, lambda row: f"{counts[row]:g} at {times[row]:g}", remedy)
    return times, counts, before
