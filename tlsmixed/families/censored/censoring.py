"""Censored responses: the range that each row allows, and the scheme by which they were observed."""

from dataclasses import replace
from typing import Any

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.formula import Observed
from tlsmixed.formula.response import INTERVAL

EXACT, RIGHT, LEFT = 0, 1, -1


def flags_of(response: Observed) -> Floats:
    return np.zeros_like(response.value) if response.cens is None else response.cens


def ends_of(response: Observed, least: float = 0.0) -> tuple[Floats, Floats]:
    """The lowest and the highest value that each row may have had, if none can be below `least`."""
    flags, value = flags_of(response), response.value
    upper = value if response.upper is None else np.where(flags == INTERVAL, response.upper, value)
    return np.where(flags == LEFT, least, value), np.where(flags == RIGHT, np.inf, upper)


def censor_as_observed(
    response: Observed, drawn: Floats, assays: Integers | None = None, least: float = 0.0
) -> Observed:
    """Observe values above `least` as `response` was. Rows with one code in `assays` share a scheme.

    A censored row keeps its own limit. Any other row has the outermost limits of its assay, unless it was
    seen beyond them. Where values were bracketed instead of measured, new ones fall between the assay's
    inspections. A row stays as it is if its new value agrees with what was recorded.
    """
    if response.cens is None:
        return replace(response, value=drawn)
    flags, (lower, upper) = response.cens, ends_of(response, least)
    # A limit that has been through text, or through another unit, may differ in its last digits.
    is_same = np.isclose(drawn, response.value, rtol=1e-12, atol=0)
    if not np.isin(flags, (EXACT, INTERVAL)).any():  # each row was inspected once
        moved = np.where(drawn < response.value, LEFT, RIGHT)
        return replace(response, cens=np.where(is_same, flags, moved))
    bracketed = (flags == INTERVAL) | (flags != EXACT).all()
    codes = np.zeros(len(drawn), np.intp) if assays is None else assays
    new_lower, new_upper = _observe(lower, upper, drawn, bracketed, codes, least)
    kept = is_same | ((lower < drawn) & (drawn <= upper))
    lower, upper = np.where(kept, lower, new_lower), np.where(kept, upper, new_upper)
    found = np.select([lower == upper, np.isinf(upper), lower == least], [EXACT, RIGHT, LEFT], INTERVAL)
    flags = np.where(kept, flags, found)
    return replace(response, value=np.where(flags == LEFT, upper, lower), cens=flags, upper=upper)


def _observe(
    lower: Floats, upper: Floats, drawn: Floats, bracketed: Flags, assays: Integers, least: float
) -> tuple[Floats, Floats]:
    """The ends that each row's assay would have recorded for its new value."""
    count = assays.max() + 1
    first, last = np.full(count, np.inf), np.full(count, least)
    np.minimum.at(first, assays[lower == least], upper[lower == least])
    np.maximum.at(last, assays[np.isinf(upper)], lower[np.isinf(upper)])
    first, last = first[assays], last[assays]
    early = (drawn <= first) & (first <= upper) & (first < np.inf)
    late = (drawn > last) & (last >= lower) & (last > least)

    def keyed(codes: Integers, times: Floats | float) -> Any:
        """Complex numbers sort by their real part first, so one search serves every assay."""
        keys = codes.astype(complex)
        keys.imag = times
        return keys

    ends = [keyed(np.arange(count), end) for end in (least, np.inf)]
    ends += [keyed(assays[lower < upper], end[lower < upper]) for end in (lower, upper)]
    inspections = np.unique(np.concatenate(ends))
    after = np.searchsorted(inspections, keyed(assays, np.maximum(drawn, least + 1e-300)))
    cases = [bracketed, early, late]
    return (
        np.select(cases, [inspections.imag[after - 1], least, last], drawn),
        np.select(cases, [inspections.imag[after], first, np.inf], drawn),
    )
