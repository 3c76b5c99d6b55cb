"""Tables of targets and of their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import Diagnostic, IdentificationWarning, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.interval import Interval, trivial_interval
from tlsmixed.results.inference import Inference
from tlsmixed.targets.reference_grid import Cell
from tlsmixed.targets.target import Target


def as_frame(targets: Sequence[Target], rows: Sequence[Interval]) -> pd.DataFrame:
    """Lay intervals out, and warn of each one's note."""
    notes = ((target.label, row.note) for target, row in zip(targets, rows, strict=True) if row.note)
    warn(Diagnostic("interval", f"For {label},", f"{note}.", IdentificationWarning) for label, note in notes)
    columns = {name: [row[k] for row in rows] for k, name in enumerate(Interval._fields[:-1])}
    return pd.DataFrame(columns, pd.Index([target.label for target in targets], name="target"))


@np.errstate(all="ignore")
def targets_table(fit: Fit, targets: Sequence[Target], ready_only: bool) -> pd.DataFrame:
    """Each target's estimate and scale, and what to expect of its profile."""
    rows, variances = [], fit.variance(np.array([target.linked_gradient(fit.x) for target in targets]))
    for target, variance in zip(targets, variances, strict=True):
        estimate, done = float(target.value(fit.x)), trivial_interval(fit, target, "profile")
        if done:
            note = done.note or "it is held"
        elif np.isinf(variance):
            note = "the data do not determine it: expect an open interval"
        else:
            at_limit = np.isnan(variance) or target.limit_at(estimate) is not None
            note = "it rests on a limit: expect a one-sided interval" if at_limit else ""
        linked = np.nan if np.isnan(estimate) else float(target.linked(fit.x))
        kind = "direct" if target.in_params else "derived"
        rows.append((target.label, target.kind, kind, estimate, linked, target.link.name, not done, note))
    columns = "parm target_class target_type estimate link_estimate transformation profile_ready profile_note"
    table = pd.DataFrame(rows, columns=columns.split())
    return table[table["profile_ready"]].reset_index(drop=True) if ready_only else table


def means_table(
    inference: Inference,
    cells: Sequence[Cell],
    by: list[str],
    alpha: float,
    method: str | None,
    **bootstrap: Any,
) -> pd.DataFrame:
    """The intervals and standard errors of a grid's cells, indexed by their levels of `by`."""
    targets = [cell.target for cell in cells]
    table = as_frame(targets, inference.intervals(targets, alpha, method, **bootstrap))
    table.insert(
        1, "std_error", np.where(table["estimate"].isna(), np.nan, inference.standard_errors(targets))
    )
    table.columns.name = cells[0].heading if cells else None
    return table.set_axis(pd.DataFrame([cell.levels for cell in cells]).set_index(by).index) if by else table
