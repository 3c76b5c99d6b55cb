"""Censored responses: the range that each row allows, and the scheme by which they were observed."""

from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.formula import Observed
from tlsmixed.formula.response import INTERVAL

EXACT, RIGHT, LEFT = 0, 1, -1


def flags_of(response: Observed) -> Floats:
    return np.zeros_like(response.value) if response.cens is None else response.cens


def ends_of(response: Observed) -> tuple[Floats, Floats]:
    """The least and the greatest value that each row of a positive response may have had."""
    flags, value = flags_of(response), response.value
    upper = value if response.upper is None else np.where(flags == INTERVAL, response.upper, value)
    return np.where(flags == LEFT, 0.0, value), np.where(flags == RIGHT, np.inf, upper)


def censor_alike(response: Observed, drawn: Floats, assays: Integers | None = None) -> Observed:
    """Observe positive values as `response` was observed. Rows with one code in `assays` share a scheme.

    A censored row keeps its own limit. Any other row has the outermost limits of its assay, unless it was
    seen beyond them. Where values were bracketed instead of measured, new ones fall between the assay's
    inspections. A row stays as it is if its new value agrees with what was recorded.
    """
    if response.cens is None:
        return replace(response, value=drawn)
    flags, (lower, upper) = response.cens, ends_of(response)
    if not np.isin(flags, (EXACT, INTERVAL)).any():  # each row was inspected once
        moved = np.where(drawn < response.value, LEFT, RIGHT)
        return replace(response, cens=np.where(drawn == response.value, flags, moved))
    new_lower, new_upper = np.empty((2, len(drawn)))
    bracketed = (flags == INTERVAL) | (flags != EXACT).all()
    codes = np.zeros(len(drawn), np.intp) if assays is None else assays
    for rows in np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1]):
        new_lower[rows], new_upper[rows] = _observe(lower[rows], upper[rows], drawn[rows], bracketed[rows])
    kept = (drawn == response.value) | ((lower < drawn) & (drawn <= upper))
    lower, upper = np.where(kept, lower, new_lower), np.where(kept, upper, new_upper)
    found = np.select([lower == upper, np.isinf(upper), lower == 0], [EXACT, RIGHT, LEFT], INTERVAL)
    flags = np.where(kept, flags, found)
    return replace(response, value=np.where(flags == LEFT, upper, lower), cens=flags, upper=upper)


def _observe(lower: Floats, upper: Floats, drawn: Floats, bracketed: Flags) -> tuple[Floats, Floats]:
    """The ends that one assay would have recorded for new values."""
    first, last = upper[lower == 0].min(initial=np.inf), lower[np.isinf(upper)].max(initial=0)
    early, late = (drawn <= first) & (first <= upper) & (first < np.inf), (drawn > last) & (last >= lower)
    late &= last > 0
    inspections = np.unique([0, np.inf, *lower[lower < upper], *upper[lower < upper]])
    after = np.maximum(np.searchsorted(inspections, drawn), 1)
    cases = [bracketed, early, late]
    return (
        np.select(cases, [inspections[after - 1], 0.0, last], drawn),
        np.select(cases, [inspections[after], first, np.inf], drawn),
    )
