"""The table of thermal tolerance: CTmax, z and T_crit for each group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from tlsmixed.data.durations import read_time
from tlsmixed.models.tls.tls_targets import CONVENTIONAL_RATES
from tlsmixed.numerics.functions import Numeric
from tlsmixed.results.interval_frame import as_frame
from tlsmixed.results.interval_tables import compute
from tlsmixed.targets.settings import RESERVED
from tlsmixed.targets.target import Target
from tlsmixed.targets.target_text import Key, Reference, spell

if TYPE_CHECKING:
    from tlsmixed.results.results import Results


def tdt(
    self: "Results",
    by: str | Sequence[str] | None = None,
    time: Any = None,
    survival: float | None = None,
    method: str = "profile",
    alpha: float = 0.05,
    *,
    at: Mapping[str, Any] | None = None,
    fallback: bool = False,
    nboot: int = 1000,
    seed: Any = None,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """CTmax (CTmin under cold), z and, if the time unit is known, T_crit, for a typical random group.

    Parameters
    ----------
    by : str or list of str, optional
        The covariates whose observed combinations get rows. Other factors are averaged over with equal
        weights (z geometrically), and the label says so. By default each quantity is split by every factor
        that it depends on.
    time : float, str or timedelta, optional
        The exposure at which CTmax is stated; `tref` by default.
    survival : float, optional
        An absolute survival level, such as 0.5. By default, halfway between the asymptotes. If the shape
        depends on temperature, z is then the local one at the mean temperature of the data.
    method, alpha, fallback, nboot, seed, n_jobs
        As in `confint`.
    at : mapping, optional
        Values of covariates. Numeric ones are otherwise at their means.

    Returns
    -------
    DataFrame
        As from `confint`. `T_crit` is the centre of its conventional range, whose ends are the rows
        ``T_crit[rate=0.1]`` and ``T_crit[rate=1]``. That range is a choice of definition: `lower` and
        `upper` are sampling limits alone.
    """
    catalogue, design = self.catalogue, self.model.design
    level = [] if survival is None else [Key("survival", str(survival))]
    if time is not None and not isinstance(time, str):
        time = f"{read_time(time, design.time_unit, 'time'):.15g}"
    critical = self.model.curve.parameters[0].name
    wanted = [(critical, level if time is None else [Key("time", time), *level]), ("z", level)]
    if catalogue.quantities["T_crit"].listed:
        wanted += [
            ("T_crit", level),
            *(("T_crit", [Key("rate", f"{r:g}"), *level]) for r in CONVENTIONAL_RATES),
        ]
    names = [] if by is None else [by] if isinstance(by, str) else list(by)
    if design.covariate_names["temp"] in (*names, *(at or ())):
        raise ValueError(
            "CTmax and T_crit are temperatures, so by= and at= cannot set the temperature. "
            "Ask confint for z[temp=...] or LT[temp=...]."
        )
    cells = design.cells(names)[0] if names else [{}]
    groups = [_keys(cell | dict(at or {})) for cell in cells]
    targets = []
    for name, keys in wanted:
        for group in dict.fromkeys(groups):
            reference = Reference(name, (*group, *keys))
            found = catalogue.expand(reference, spell(*reference))
            targets += found if by is None else [_average(found, spell(*reference))]
    return as_frame(targets, compute(self, targets, alpha, method, fallback, nboot, seed, n_jobs))


def _keys(values: Mapping[str, Any]) -> tuple[Key, ...]:
    return tuple(Key(name, str(value), name in RESERVED) for name, value in values.items())


def _average(targets: Sequence[Target], label: str) -> Target:
    """The mean on the link scale."""
    if len(targets) == 1:
        return replace(targets[0], label=label)

    def working(x: Numeric) -> Numeric:
        return sum(target.linked(x) for target in targets) / len(targets)

    link, refusal = targets[0].link, next((each.refusal for each in targets if each.refusal), None)
    return Target(f"{label} (mean of {len(targets)} cells)", working, link.inverse, link, refusal=refusal)
