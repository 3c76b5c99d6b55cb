"""Credible bands for injury and survival under a record of temperatures."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.errors import DesignWarning, Diagnostic, DiagnosticWarning, warn
from tlsmixed.thermal import injury
from tlsmixed.thermal.course import Course, knots_for
from tlsmixed.thermal.dose import expose
from tlsmixed.thermal.repair import Repair

if TYPE_CHECKING:
    from tlsmixed.posterior.posterior import Posterior

_BATCH = 50
# What is wrong with the fit's own bands, and says nothing of a posterior's.
_OF_THE_FIT = ("dose_not_determined", "not_converged")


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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = injury.heat_injury(self.reference, trace, at, cutoff, repair, alpha, **reading)
    likelihood, record, x = self.reference.fit.likelihood, fitted._trace, self.main.pooled().x
    x, settings = (
        x[np.linspace(0, len(x) - 1, min(draws, len(x))).astype(int)],
        injury._groups(likelihood, at or {})[1],
    )
    knots = knots_for(likelihood, settings, record.temp)
    exposure = expose(record, knots, injury.death_time(likelihood).sign, cutoff, repair)
    outcomes = np.full((len(settings), 4, len(record.time)), np.nan)
    for setting, outcome in zip(settings, outcomes, strict=True):
        if (course := Course(likelihood, setting, knots, exposure)).estimable:
            doses, survivals = np.empty((2, len(x), len(record.time)))
            for batch in (slice(first, first + _BATCH) for first in range(0, len(x), _BATCH)):
                progress = course.progress(x[batch])
                doses[batch], survivals[batch] = progress.dose, course.survival(x[batch], progress)
            outcome[0] = np.median(doses, axis=0, overwrite_input=True)
            outcome[1:] = np.quantile(
                survivals, [0.5, alpha / 2, 1 - alpha / 2], axis=0, overwrite_input=True
            )
    frame, notes = fitted.frame.copy(), fitted.diagnostics
    frame[["dose", "survival", "survival_lower", "survival_upper"]] = np.hstack(list(outcomes)).T
    notes = notes[~notes["code"].isin(_OF_THE_FIT)].reset_index(drop=True)
    warn(
        Diagnostic(code, message, action, DesignWarning if code.endswith("assayed") else DiagnosticWarning)
        for code, message, action in notes.to_numpy()
    )
    return replace(fitted, frame=frame, diagnostics=notes)
