"""The static assay that stands for each moving row, from which starts, diagnostics and figures are made.

Its temperature is the mean of the row's path, weighted by damage, and its time gives the same dose there.
The two doses then also change alike with z. Failures on one path share one temperature, so that it does not
depend on when each of them came.
"""

from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Values
from tlsmixed.data.trace_readings import USUAL_Z
from tlsmixed.families import Family
from tlsmixed.families.censored.censoring import ends_of
from tlsmixed.families.censored.moving_times import MovingTime
from tlsmixed.formula import Design
from tlsmixed.formula.exposure_axes import moving_rows
from tlsmixed.formula.response import INTERVAL
from tlsmixed.models.tls.moving.mending import log_repaired
from tlsmixed.models.tls.moving.paths import Paths


def path_codes(covariates: Values) -> Integers:
    """A code for each distinct path: a temperature, a ramp, or a trace from one entry on."""
    codes = np.zeros(len(covariates["temp"]), np.intp)
    for role in ("temp", "ramp", "trace", "entry"):
        if role in covariates and np.ptp(covariates[role]):
            codes = np.unique(codes + 1j * covariates[role], return_inverse=True)[1]
    return codes


def usual_times(design: Design, family: Family) -> Floats:
    """Each row's exposure, or for failures the geometric mean of the times on its path."""
    if not isinstance(family, MovingTime):
        return design.covariates["time"]
    lower, upper = ends_of(family.as_times(design.response))
    logs, codes = np.log(np.where(lower > 0, lower, upper)), family.assays
    weights = np.ones(design.nobs) if design.response.weights is None else design.response.weights
    return np.exp(np.bincount(codes, weights * logs) / np.bincount(codes, weights))[codes]


def with_assayed(design: Design, family: Family, paths: Paths) -> Design:
    """The design with the covariate ``assayed``: the temperature at which a row's damage is usually done."""
    covariates = {role: each for role, each in design.covariates.items() if role != "assayed"}
    assayed = paths.damaging_temp(covariates | {"z": USUAL_Z}, usual_times(design, family))
    assayed = np.where(moving_rows(covariates), assayed, covariates["temp"])
    return replace(design, covariates=covariates | {"assayed": assayed})


def static_equivalent(design: Design, family: Family, paths: Paths, values: Values) -> Design:
    """The design with a static assay in place of each moving row, given z and any repair."""
    v, moving = {**design.covariates, **values}, moving_rows(design.covariates)
    temp = np.where(moving, paths.damaging_temp(v, usual_times(design, family)), v["temp"])

    def held(time: Floats) -> Floats:
        """How long the row would be held there. Under repair, a late failure's dose may be out of reach."""
        log_time = log_repaired(values, paths.tref, paths.log_time(v | {"assayed": temp}, time))
        return np.where(moving & (time > 0), np.where(np.isinf(log_time), time, 10**log_time), time)

    covariates = design.covariates | {"temp": temp, "assayed": temp}
    if not isinstance(family, MovingTime):
        return replace(design, covariates=covariates | {"time": held(covariates["time"])})
    times = family.as_times(design.response)
    upper = None if times.upper is None else held(np.where(times.cens == INTERVAL, times.upper, 0.0))
    return replace(
        design, covariates=covariates, response=replace(times, value=held(times.value), upper=upper)
    )
