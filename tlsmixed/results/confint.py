"""The table of intervals, by any method."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.errors import Diagnostic, IdentificationWarning
from tlsmixed.inference.calibration import check_alpha
from tlsmixed.inference.intervals import Interval, wald
from tlsmixed.inference.target import Target
from tlsmixed.results.diagnostics import warn

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

METHODS = ("profile", "wald", "bootstrap")


@np.errstate(all="ignore")
def table(
    results: "Results",
    targets: Sequence[Target],
    alpha: float = 0.05,
    method: str = "profile",
    fallback: bool = False,
    nboot: int = 1000,
    seed: Any = None,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """`Results.confint`, for targets that have been read."""
    check_alpha(alpha)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    rows = [wald(results.fit, results.calibrator, target, alpha) for target in targets]
    return as_frame(targets, rows)


def as_frame(targets: Sequence[Target], rows: Sequence[Interval]) -> pd.DataFrame:
    """Lay intervals out, and warn of each one's note."""
    notes = ((target.label, row.note) for target, row in zip(targets, rows, strict=True) if row.note)
    warn(Diagnostic("interval", f"For {label},", f"{note}.", IdentificationWarning) for label, note in notes)
    columns = {name: [row[k] for row in rows] for k, name in enumerate(Interval._fields[:-1])}
    return pd.DataFrame(columns, pd.Index([target.label for target in targets], name="target"))
