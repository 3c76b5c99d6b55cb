"""Whether the programs reached the same answer. Times compare only where they did."""

import numpy as np

from .records import Measurement, Outcomes

LLF_ABSOLUTE, LLF_RELATIVE = 1e-3, 1e-7
STOCHASTIC_RELATIVE = 2e-5
ENDPOINT_SHARE = 0.003  # of the interval's width


def measured(outcomes: Outcomes) -> dict[str, Measurement]:
    return {program: found for program, found in outcomes.items() if isinstance(found, Measurement)}


def differences(outcomes: Outcomes) -> list[str]:
    """How each program departs from the first one measured, which is tlsmixed when it ran."""
    found = list(measured(outcomes).items())
    gaps = {program: _gap(found[0][1], other) for program, other in found[1:]}
    return [f"{program} {gap}" for program, gap in gaps.items() if gap]


def _gap(base: Measurement, other: Measurement) -> str | None:
    # R's NA arrives as None and becomes NaN, which fails each comparison.
    if base.endpoints:
        expected, got = np.array(base.endpoints, float), np.array(other.endpoints, float)
        share = np.max(np.abs(got - expected) / np.diff(expected))
        return None if share <= ENDPOINT_SHARE else f"by {share:.1%} of the width"
    expected, got = np.array([base.llf, other.llf], float)
    relative = STOCHASTIC_RELATIVE if other.is_stochastic else LLF_RELATIVE
    close = abs(got - expected) <= LLF_ABSOLUTE + relative * abs(expected)
    return None if close else f"{got - expected:+.3g}"
