"""Credible bands for injury and survival under a record of temperatures."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.models.tls.injury import heat_injury as injury
from tlsmixed.models.tls.injury.accumulation import Course, Progress
from tlsmixed.models.tls.injury.repair import Repair

if TYPE_CHECKING:
    from tlsmixed.results.posterior import Posterior

_BATCH = 50


def heat_injury(
    self: "Posterior",
    trace: pd.Series,
    at: Mapping[str, Any] | None = None,
    cutoff: float | None = None,
    repair: Repair | None = None,
    alpha: float = 0.05,
    *,
    draws: int = 1000,
    **reading: Any,
) -> injury.Injury:
    """As a `tls` result's `heat_injury`, with posterior medians and pointwise credible bands.

    The trace is followed once for each of up to `draws` draws, evenly spaced along the chains.
    """
    if not hasattr(self.reference, "heat_injury"):
        raise ValueError("heat_injury needs a thermal load sensitivity model, from tm.tls().")
    if not isinstance(draws, int | np.integer) or draws < 2:
        raise ValueError(f"draws must be a whole number from 2 up, not {draws!r}.")
    x = self.main.pooled().x
    estimate = partial(_quantiles, x[np.linspace(0, len(x) - 1, min(draws, len(x))).astype(int)], alpha)
    return injury.follow_trace(self.reference, estimate, [], trace, at, cutoff, repair, alpha, reading)


def _quantiles(x: Floats, alpha: float, course: Course, fitted: Progress) -> tuple[Sequence[Floats], bool]:
    doses, survivals = np.empty((2, len(x), len(fitted.dose)))
    for batch in (slice(first, first + _BATCH) for first in range(0, len(x), _BATCH)):
        progress = course.progress(x[batch])
        doses[batch], survivals[batch] = progress.dose, course.survival(x[batch], progress)
    limits = np.quantile(survivals, [0.5, alpha / 2, 1 - alpha / 2], axis=0, overwrite_input=True)
    return (np.median(doses, axis=0, overwrite_input=True), *limits), True
