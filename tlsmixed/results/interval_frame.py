"""Intervals as the frame that users get."""

from collections.abc import Sequence

import pandas as pd

from tlsmixed.errors import Diagnostic, IdentificationWarning, warn
from tlsmixed.intervals.interval import Interval
from tlsmixed.targets.target import Target


def as_frame(targets: Sequence[Target], rows: Sequence[Interval]) -> pd.DataFrame:
    """Lay intervals out, and warn of each one's note."""
    notes = ((target.label, row.note) for target, row in zip(targets, rows, strict=True) if row.note)
    warn(Diagnostic("interval", f"For {label},", f"{note}.", IdentificationWarning) for label, note in notes)
    columns = {name: [row[k] for row in rows] for k, name in enumerate(Interval._fields[:-1])}
    return pd.DataFrame(columns, pd.Index([target.label for target in targets], name="target"))
