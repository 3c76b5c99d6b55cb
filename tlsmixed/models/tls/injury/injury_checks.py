"""What heat injury warns of: damage beyond the assays, doses that are not determined, and repair's unit."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tlsmixed.data.temperature import celsius_concerns
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.engine.dose import Accumulated
from tlsmixed.errors import DesignWarning, Diagnostic, IdentificationWarning, listing
from tlsmixed.models.tls.assayed_range import assayed_range
from tlsmixed.models.tls.injury.group_injury import LEEWAY, GroupInjury
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.targets.quantities import NOT_ESTIMABLE

# A temperature of repair is not in Celsius if it is this far above the hottest assay, and above this.
_TOO_HOT_MARGIN, _TOO_HOT = 15.0, 50.0
# Extrapolated damage matters from this share of a lethal dose, or of all the damage if that is more.
_MATTERS = 0.05
_STRAIGHT = "The bands assume that the death time line stays straight there."
# By code: the message, with a place for the groups' details, the action and the warning's class.
_DIAGNOSTICS = {
    "milder_than_assayed": (
        "Some damage is done at temperatures milder than any assayed: {}",
        f"{_STRAIGHT} Set a cutoff, state repair, or assay those temperatures.",
        DesignWarning,
    ),
    "harsher_than_assayed": (
        "Some damage is done at temperatures harsher than any assayed: {}",
        f"{_STRAIGHT} Assay those temperatures.",
        DesignWarning,
    ),
    "not_estimable": (
        f"Injury is NaN for {{}}: {NOT_ESTIMABLE}",
        "Choose observed levels in at=.",
        IdentificationWarning,
    ),
    "dose_not_determined": (
        "The data do not determine the dose {}",
        "Its estimate is arbitrary. Assay more temperatures and durations.",
        IdentificationWarning,
    ),
}


def check_repair(
    repair: Repair | None, assays: Assayed, temp_unit: str | None, stress: str
) -> list[Diagnostic]:
    """Repair is in degrees Celsius, so the model's unit must be known, and not mistaken for its own."""
    if repair is not None and not isinstance(repair, Repair):
        raise ValueError(f"repair must be a Repair, such as tm.Repair(r_ref=0.01), not {repair!r}.")
    if repair is None or not repair.temperatures:
        return []
    hottest = max(repair.temperatures)
    if temp_unit == "F" and hottest > max(assays.unit.to_celsius(assays.hottest) + _TOO_HOT_MARGIN, _TOO_HOT):
        raise ValueError(
            f"Repair's temperatures are in degrees Celsius whatever the model's unit, but {hottest:g} looks "
            f"like Fahrenheit. Give {assays.unit.to_celsius(hottest):.4g}."
        )
    return celsius_concerns(temp_unit, np.array(assays[:2]), stress, "Repair")


def extrapolated_damage(group: GroupInjury, accumulated: Accumulated) -> Iterator[tuple[str, str]]:
    """The code and the detail for each side of a group's assays on which damage that matters is done."""
    if not max(accumulated.dose.max(), accumulated.dose[group.exposure.resets].sum()) >= _MATTERS:
        return
    knots, damage = group.knots, accumulated.by_cell
    coolest, hottest = assayed_range(group.likelihood.design, group.at, group.at)
    below, above = ("milder_than_assayed", "harsher_than_assayed")[:: group.curve.sign]
    for code, place, cells in (
        (below, f"below {coolest:g}", knots[1:] <= coolest - LEEWAY),
        (above, f"above {hottest:g}", knots[:-1] >= hottest + LEEWAY),
    ):
        if (outside := damage[cells].sum()) >= _MATTERS * max(damage.sum(), 1):
            yield code, f"{outside / damage.sum():.0%} {place} degrees"


def group_diagnostics(details: Mapping[str, Sequence[str]]) -> Iterator[Diagnostic]:
    """One diagnostic for each code, which lists the details of the groups that it applies to."""
    for code, of_groups in details.items():
        message, action, category = _DIAGNOSTICS[code]
        yield Diagnostic(code, message.format(listing(of_groups)).strip() + ".", action, category)
