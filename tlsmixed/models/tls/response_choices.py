"""What `tls` reads off its response: the kind of assay, the family and the asymptotes' ranges."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.curves.links import IDENTITY
from tlsmixed.errors import DataError, FormulaError
from tlsmixed.families import Family, family_named
from tlsmixed.families.beta import BetaFamily
from tlsmixed.families.censored.censored_beta import CensoredBeta
from tlsmixed.families.censored.event_times import EVENT_TIMES
from tlsmixed.formula import Design, Formula, Observed
from tlsmixed.models.family_choice import choose_family
from tlsmixed.models.tls.asymptote_split import initial_split

FAMILIES = ("binomial", "beta_binomial", "beta", "inflated_beta", "gaussian")
#: How far above the largest ratio `up` may lie, as a factor.
_HEADROOM = 1.25
#: A Gaussian response whose usual plateau is above this is not a ratio.
_LARGEST_RATIO = 5.0


def has_event_times(formula: Formula, family: Any) -> bool:
    """Whether the response is a time, as it is when the formula names no exposure and no counts."""
    exposed = any(term.call()[0] == "time" for _, term in formula.first.fixed)
    if isinstance(family, str) and family in EVENT_TIMES:
        if exposed:
            raise FormulaError(
                f"family={family!r} is for event times, whose formula is `t ~ temp(temp)`, without time(). "
                "The shape of a survival curve is set by curve=."
            )
        return True
    if family is not None and not exposed:
        choose_family(family, IDENTITY.name, (*FAMILIES, *EVENT_TIMES))
    return family is None and not (exposed or formula.response.trials or formula.response.failures)


def refuse_proportions_as_times(design: Design, tref: Any) -> None:
    """A response from 0 to 1 against temp() alone may be a proportion, if nothing says that it is a time."""
    values = design.response.value
    if tref is None and design.time_unit is None and 0 <= values.min() <= values.max() <= _HEADROOM:
        raise DataError(
            f"{design.response.name!r} looks like a proportion, but without family= it is read as a time to "
            "failure. For a T50, pass family='gaussian', 'beta' or 'binomial'. For times, pass time_unit=."
        )


def plateau_of(response: Observed, scale: float = 1.0) -> float:
    """Roughly the value of an unharmed sample, which is at least the response's `scale`."""
    return max(scale, float(np.quantile(response.value, 0.8)))


def asymptote_ranges(
    response: Observed, family: Family, bounds: Any, fixed: Mapping[str, float]
) -> tuple[tuple[float, float], float, float]:
    """The bounds, the split between the asymptotes, and the response's scale, which stated bounds imply."""
    if family.name != "gaussian":
        return *initial_split((0, 1) if bounds is None else bounds, fixed), 1.0
    if bounds is not None:
        scale = float(np.ptp(bounds)) / _HEADROOM
        return *initial_split(bounds, fixed, np.inf, scale), scale
    if (plateau := plateau_of(response)) > _LARGEST_RATIO:
        raise DataError(
            f"{response.name!r} is often above {plateau:.3g}, so it is no ratio. Divide percentages by 100, "
            "or give the range of the asymptotes, such as bounds=(0, 125)."
        )
    return (
        (0.0, _HEADROOM * max(1.0, response.value.max())),
        initial_split((0, plateau), fixed, np.inf)[1],
        1.0,
    )


def family_for(response: Observed, chosen: Family | None) -> Family:
    """The family that the user chose, or else the one that suits the response."""
    if response.cens is not None and (chosen is None or chosen.name == "beta"):
        return CensoredBeta(clips=True)
    if chosen is not None:
        return chosen
    y, trials = response.value, response.trials
    if trials is not None:
        return family_named("binomial" if trials.max() == 1 else "beta_binomial")
    ends = (y == 0) | (y == 1)
    if ends.all():
        return family_named("binomial")
    return family_named("inflated_beta") if ends.any() else BetaFamily()
