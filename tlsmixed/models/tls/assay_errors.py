"""Assays that `tls` refuses: impossible durations and controls, and responses that run the wrong way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.data.trace_readings import USUAL_Z
from tlsmixed.errors import DataError
from tlsmixed.families import Family
from tlsmixed.families.censored.moving_times import FailureTemperature, MovingTime
from tlsmixed.formula import Design
from tlsmixed.formula.exposure_axes import moving_rows
from tlsmixed.models.tls.assayed_range import exposed_rows

#: The t statistic from which a trend counts as clear.
_CLEAR_T = 4.0
#: The degrees, on any scale, that no assay's ramp covers.
_LONGEST_RAMP = 250.0


def check_durations(design: Design) -> None:
    time, name = design.covariates["time"], design.covariate_names["time"]
    design.reject(
        time < 0, f"{name!r} is negative", lambda row: f"{time[row]:g}", "A control has the duration 0."
    )
    if not time.any():
        raise DataError(f"Every row is a control: {name!r} is 0 throughout. Add rows that were exposed.")


def check_controls_survive(design: Design, survival: Floats) -> None:
    """With `up` held at 1, a death among the controls has no likelihood."""
    design.reject(
        ~exposed_rows(design) & (survival < 1),
        "`up` is held at 1, but a control has deaths",
        lambda row: f"survival {survival[row]:.3g}",
        "Estimate `up`, or hold it below 1.",
    )


def check_survival_falls(design: Design, curve: Survival, survival: Floats, log_time: Floats) -> None:
    """Raise if survival clearly rises with duration or with stress."""
    stress = curve.sign * design.covariates["temp"]
    with_time, with_stress = _clearly_rises(design, curve, survival, [log_time, stress])
    name, (time, temp) = design.response.name, map(design.covariate_names.get, ("time", "temp"))
    survivors = "The response must be survival: pass the survivors, not the deaths"
    if with_time or _rises_along_paths(design, survival, stress + USUAL_Z * log_time):
        example = "I(total - dead) | trials(total)" if design.response.trials_name else "I(1 - dead)"
        raise DataError(f"{name!r} rises with {time!r}. {survivors}, as in `{example}`.")
    if with_stress:
        direction = "rises" if curve.stress == "heat" else "falls"
        raise DataError(
            f"{name!r} {direction} with {temp!r}, {_other_stress(curve)} Otherwise, check the response. "
            f"{survivors}."
        )


def check_times_shorten(design: Design, curve: DeathTime, log_time: Floats) -> None:
    """Raise if event times clearly lengthen with stress."""
    if _clearly_rises(design, curve, log_time, [curve.sign * design.covariates["temp"]])[0]:
        direction = "lengthens" if curve.stress == "heat" else "shortens"
        raise DataError(
            f"{design.response.name!r} {direction} as {design.covariate_names['temp']!r} rises, "
            f"{_other_stress(curve)} Otherwise, check that the response is the time to failure, not the time "
            "to recovery."
        )


def check_ramps(design: Design, curve: DeathTime, family: Family) -> None:
    """Raise for a ramp of impossible length, and for failure temperatures that were given as times."""
    response, rate, start = design.response, design.covariates["ramp"], design.covariates["temp"]
    if isinstance(family, MovingTime):
        family.check(design)
    time = family.as_times(response).value if isinstance(family, MovingTime) else design.covariates["time"]
    design.reject(
        rate * time > _LONGEST_RAMP,
        f"The ramp covers over {_LONGEST_RAMP:g} degrees",
        lambda row: f"from {start[row]:g} to {start[row] + curve.sign * rate[row] * time[row]:g}",
        "Blank any code for a missing value, and give the times and the rate in one unit of time.",
    )
    if not isinstance(family, MovingTime) or isinstance(family, FailureTemperature):
        return
    ramped = (rate > 0) & (time > 0)
    if ramped.any() and rate[ramped].max() >= 2 * rate[ramped].min():
        others = [np.ones(ramped.sum()), start[ramped], *design.fixed[curve.critical].matrix[ramped].T]
        if _partial_t(np.log(time[ramped]), np.log(rate[ramped]), others, 0) > _CLEAR_T:
            raise DataError(
                f"{response.name!r} is read as the time to failure, but it is longer on faster ramps. "
                f"If it is the temperature of failure, write `temp({response.name}) ~ ...`."
            )


def _other_stress(curve: DeathTime) -> str:
    other = "cold" if curve.stress == "heat" else "heat"
    return f"under stress={curve.stress!r}. For a {other} assay pass stress={other!r}."


def _clearly_rises(design: Design, curve: DeathTime, response: Floats, axes: Sequence[Floats]) -> list[bool]:
    """Whether the response clearly rises along each axis, given the others and the terms of CTmax.

    Rows are compared within the levels of the first random term, since hardier groups are often assayed
    harder. Rows that move are left out, since their temperature and their time go together.
    """
    exposed = exposed_rows(design) & ~moving_rows(design.covariates)
    if not exposed.any():
        return [False] * len(axes)
    table = np.vstack([response, *axes, design.fixed[curve.critical].matrix.T])[:, exposed]
    codes = design.grouped[0].codes[exposed] if design.grouped else np.zeros(table.shape[1], np.intp)
    _, groups, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    y, *x = table - np.array([np.bincount(groups, row) / sizes for row in table])[:, groups]
    return [_partial_t(y, x[j], x[:j] + x[j + 1 :], len(sizes)) > _CLEAR_T for j in range(len(axes))]


def _rises_along_paths(design: Design, survival: Floats, harshness: Floats) -> bool:
    """Whether survival clearly rises with the harshness of the rows that share a ramp's rate or a trace."""
    moving = moving_rows(design.covariates) & exposed_rows(design)
    if not moving.any():
        return False
    paths: Any = sum(
        design.covariates[role] * weight
        for role, weight in (("ramp", 1), ("trace", 1j))
        if role in design.covariates
    )
    _, groups, sizes = np.unique(paths[moving], return_inverse=True, return_counts=True)
    y, x = (row - (np.bincount(groups, row) / sizes)[groups] for row in (survival[moving], harshness[moving]))
    return _partial_t(y, x, [np.ones(len(y))], len(sizes)) > _CLEAR_T


def _partial_t(y: Floats, column: Floats, others: list[Floats], absorbed: int) -> float:
    """The t statistic of one column in a regression on it and others; 0 if it adds nothing to them."""
    basis, both = np.transpose(others), np.transpose([y, column])
    y, rest = (both - basis @ np.linalg.lstsq(basis, both)[0]).T
    df = len(y) - absorbed - len(others)
    if rest @ rest <= 1e-12 * (column @ column) + 1e-18 * len(y) or df < 2:
        return 0.0
    slope = (rest @ y) / (rest @ rest)
    return slope * np.sqrt((rest @ rest) * df / (np.sum((y - slope * rest) ** 2) + 1e-9))
