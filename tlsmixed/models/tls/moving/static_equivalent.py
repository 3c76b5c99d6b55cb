"""The static assay that stands for each moving row, from which starts, diagnostics and figures are made.

Its temperature is the mean of the row's path, weighted by damage, and its time gives the same dose there.
The two doses then also change alike with z. Failures on one path share one temperature, so that it does not
depend on when each of them came.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Values
from tlsmixed.families import Family
from tlsmixed.families.censored.moving_times import MovingTime
from tlsmixed.formula import Design
from tlsmixed.formula.exposure_axes import moving_rows
from tlsmixed.formula.response import INTERVAL
from tlsmixed.models.tls.moving.mending import log_repaired
from tlsmixed.models.tls.moving.paths import Paths


def path_codes(covariates: Values) -> Integers:
    """A code for each distinct path: a temperature, a ramp, or a trace from one entry on."""
    codes = None
    for role in ("temp", "ramp", "trace", "entry"):
        if role in covariates and np.ptp(covariates[role]):
            codes = pd.factorize(covariates[role] if codes is None else codes + 1j * covariates[role])[0]
    return np.zeros(len(covariates["temp"]), np.intp) if codes is None else codes


def usual_times(design: Design, family: Family) -> tuple[Floats, Integers | None]:
    """Each row's exposure. For failures, the geometric mean of those on each path, and each row's path."""
    if not isinstance(family, MovingTime):
        return design.covariates["time"], None
    codes, weights = family.assays, design.response.weights
    assert codes is not None
    logs = np.log(family.columns(design.response)["first"])
    return np.exp(
        np.bincount(codes, logs if weights is None else weights * logs) / np.bincount(codes, weights)
    ), codes


def _damaging_temps(design: Design, family: Family, paths: Paths, values: Values) -> Floats:
    v, (times, codes) = {**design.covariates, **values}, usual_times(design, family)
    if codes is not None and not any(map(np.ndim, values.values())):  # once for each path
        members = np.empty(len(times), np.intp)
        members[codes] = np.arange(len(codes))
        temps = paths.damaging_temp(
            {k: each[members] if np.ndim(each) else each for k, each in v.items()}, times
        )[codes]
    else:
        temps = paths.damaging_temp(v, times if codes is None else times[codes])
    return np.where(moving_rows(v), temps, v["temp"])


def with_assayed(design: Design, family: Family, paths: Paths) -> Design:
    """The design with the covariate ``assayed``: the temperature at which a row's damage is usually done."""
    return replace(
        design,
        covariates=design.covariates
        | {"assayed": _damaging_temps(design, family, paths, {"z": paths.usual_z})},
    )


def static_equivalent(design: Design, family: Family, paths: Paths, given: Values | None = None) -> Design:
    """The design with a static assay in place of each moving row, for a given z and repair or a usual z."""
    temp = _damaging_temps(design, family, paths, given) if given else design.covariates["assayed"]
    values, moving = given or {"z": paths.usual_z}, moving_rows(design.covariates)
    v = {**design.covariates, **values}

    def held(time: Floats) -> Floats:
        """How long the row would be held there. Under repair, a late failure's dose may be out of reach."""
        log_time = log_repaired(values, paths.tref, paths.log_time(v | {"assayed": temp}, time))
        return np.where(
            moving & (time > 0), np.where(np.isinf(log_time), time, np.exp(np.log(10) * log_time)), time
        )

    covariates = design.covariates | {"temp": temp, "assayed": temp}
    if not isinstance(family, MovingTime):
        return replace(design, covariates=covariates | {"time": held(covariates["time"])})
    times = family.as_times(design.response)
    upper = None if times.upper is None else held(np.where(times.cens == INTERVAL, times.upper, 0.0))
    return replace(
        design, covariates=covariates, response=replace(times, value=held(times.value), upper=upper)
    )
