"""The table of thermal tolerance: CTmax, z and T_crit for each group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tlsmixed.data.durations import read_time
from tlsmixed.models.tls.lethal_time import death_time_curve
from tlsmixed.models.tls.tls_targets import CONVENTIONAL_RATES
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.target import Target, combined
from tlsmixed.targets.target_text import Key, Reference, spell


def tolerance_targets(
    catalogue: Catalogue,
    by: str | Sequence[str] | None,
    time: Any,
    thresholds: Mapping[str, float | None],
    at: Mapping[str, Any] | None,
) -> list[Target]:
    """The rows of `tdt`. `thresholds` holds its `survival` and `fraction`."""
    design, curve = catalogue.likelihood.design, catalogue.likelihood.curve
    level = [Key(name, str(value)) for name, value in thresholds.items() if value is not None]
    if time is not None:
        death_time_curve(catalogue.likelihood)  # one axis cannot be read at another time
    if time is not None and not isinstance(time, str):
        time = f"{read_time(time, design.time_unit, 'time'):.15g}"
    critical = curve.parameters[0].name
    wanted = [(critical, level if time is None else [Key("time", time), *level])]
    wanted += [("z", level)] if "z" in catalogue.quantities else []
    if "T_crit" in catalogue.quantities and catalogue.quantities["T_crit"].needs_no_keys:
        wanted += [
            ("T_crit", level),
            *(("T_crit", [Key("rate", f"{r:g}"), *level]) for r in CONVENTIONAL_RATES),
        ]
    if "half_life" in catalogue.quantities:
        wanted += [
            ("half_life", []),
            *[("T_incipient", level)] * catalogue.quantities["T_incipient"].needs_no_keys,
        ]
    names = [] if by is None else [by] if isinstance(by, str) else list(by)
    if catalogue.settings.temperature in (*names, *(at or ())):
        raise ValueError(
            f"{critical} is a temperature, so by= and at= cannot set the temperature."
            + " Ask confint for z[temp=...] or LT[temp=...]." * ("z" in catalogue.quantities)
        )
    cells = design.cells(names)[0] if names else [{}]
    groups = [_keys(cell | dict(at or {}), catalogue.settings.reserved) for cell in cells]
    given, grouping = [*names, *(at or ())], catalogue.settings.groups
    names_levels = bool(grouping.terms(given) or grouping.labels.keys() & given)
    targets: list[Target] = []
    averages: dict[tuple, Target] = {}
    for name, keys in wanted:
        read = catalogue.quantities[name].parameters({key.name: key.value for key in keys})
        needed = {each.name for each in catalogue.settings.variables(read)}
        # Groups that differ in nothing that a quantity reads, as in z, share one target and so one profile.
        unread = set() if names_levels else set(names) - needed
        shared: dict[tuple[Key, ...], list[Target]] = {}
        for group in dict.fromkeys(groups):
            reference = Reference(name, (*group, *keys))
            if (own := tuple(key for key in group if key.name not in unread)) not in shared:
                shared[own] = catalogue.expand(reference, spell(*reference))
            targets += shared[own] if by is None else [_average(shared[own], spell(*reference), averages)]
    return targets


def _keys(values: Mapping[str, Any], reserved: Sequence[str]) -> tuple[Key, ...]:
    return tuple(Key(name, str(value), name in reserved) for name, value in values.items())


def _average(targets: Sequence[Target], label: str, known: dict[tuple, Target]) -> Target:
    """The mean on the link scale. Means that differ only in their levels share a `known` function."""
    if len(targets) == 1:
        return replace(targets[0], label=label)

    def working(x: Numeric, *parts: Target) -> Numeric:
        return sum(part.linked(x) for part in parts) / len(parts)

    label, link, levels = f"{label} (mean of {len(targets)} cells)", targets[0].link, targets[0].levels
    mean = combined(label, targets, working, natural=link.inverse, link=link)
    if all(each.levels == levels for each in targets):
        shared = known.setdefault(tuple(each.definition for each in targets), mean)
        return replace(shared, label=label, levels=levels)
    return mean
