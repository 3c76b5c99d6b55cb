"""The classical two-stage analysis: an LT50 at each temperature, then a line through their logs."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import Survival
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import DesignWarning, Diagnostic, listing
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.storage import Saveable
from tlsmixed.targets.settings import RESERVED, Settings
from tlsmixed.targets.target_text import Key, Reference, spell

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

_ENOUGH = 3
_MARGIN = 0.5  # how far an LT50 may lie beyond the tested durations, in log10 units


class _Median(NamedTuple):
    """Stage one at one temperature: log10 LT50, and why it is left out, if it is."""

    log_time: float
    reason: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class TwoStage(Displayed, Saveable, kind="two_stage"):
    """Two-stage estimates beside the joint fit's.

    Attributes
    ----------
    frame : DataFrame
        Indexed by target, with the two-stage `estimate`, `lower`, `upper` and number of `temperatures` used,
        then `joint_estimate`, `joint_lower` and `joint_upper`.
    lethal_times : DataFrame
        Stage one: each `group` and `temp`, with its number of `durations`, `LT50`, whether it was `used`,
        and if not, the `reason`.
    joint : Results
        The joint fit.
    """

    frame: pd.DataFrame
    lethal_times: pd.DataFrame
    joint: "Results"
    concerns: tuple[Diagnostic, ...]

    @property
    def left_out(self) -> pd.DataFrame:
        """Each temperature that stage two did not use, and why."""
        table = self.lethal_times
        return table.loc[~table["used"], ["group", "temp", "reason"]].reset_index(drop=True)

    def _card(self) -> Card:
        omitted = [f"Left out: {each}" for each in _omitted(self.lethal_times)]
        return Card("Two-stage estimates beside the joint fit", self.frame, omitted)


def _omitted(lethal_times: pd.DataFrame) -> list[str]:
    rows = lethal_times[~lethal_times["used"]].itertuples()
    return [f"{row.temp:g} [{row.group}]".removesuffix(" []") + f" ({row.reason})" for row in rows]


def two_stage(
    joint: "Results", by: str | Sequence[str] | None = None, alpha: float = 0.05, method: str = "profile"
) -> TwoStage:
    """Run both stages on the rows of a fitted survival curve, within each combination of `by`."""
    check_alpha(alpha)
    if method not in ("profile", "wald"):
        raise ValueError(f"method must be 'profile' or 'wald', not {method!r}.")
    design, curve = joint.model.design, joint.model.curve
    assert isinstance(curve, Survival)
    if by is None:
        variables = Settings(design).variables((curve.critical, "z"))
        by = [each.name for each in variables if each.levels and each.name != design.covariate_names["temp"]]
    by = [by] if isinstance(by, str) else list(by)
    cells, codes = design.cells(by) if by else ([{}], np.zeros(design.nobs, np.intp))
    labels = [", ".join(f"{name}={level}" for name, level in cell.items()) for cell in cells]

    medians, rows, concerns = _stage_one(joint, codes), {}, []
    for g, cell in enumerate(cells):
        used = medians[(medians["group"] == g) & medians["used"]]
        limits, trouble = _stage_two(used["temp"].to_numpy(), np.log10(used["LT50"].to_numpy()), curve, alpha)
        if trouble:
            where = f" for [{labels[g]}]" if cell else ""
            message = f"The two-stage line{where} {trouble}."
            concerns.append(Diagnostic("two_stage", message, "Use the joint fit.", DesignWarning))
        keys = [Key(name, str(level), name in RESERVED) for name, level in cell.items()]
        for name, own in zip((curve.critical, "z"), limits, strict=True):
            rows[spell(name, keys)] = (*own, len(used), *_beside(joint, name, keys, alpha, method))

    columns = ["estimate", "lower", "upper", "temperatures", "joint_estimate", "joint_lower", "joint_upper"]
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="target"), columns)
    medians["group"] = [labels[g] for g in medians["group"]]
    if omitted := _omitted(medians):
        message = f"The two-stage analysis leaves out the temperatures {listing(omitted)}."
        concerns.insert(0, Diagnostic("two_stage", message, "The joint fit uses them all.", DesignWarning))
    return TwoStage(frame, medians, joint, tuple(concerns))


def _stage_one(joint: "Results", groups: Any) -> pd.DataFrame:
    likelihood = joint.fit.likelihood
    design, trials = likelihood.design, likelihood.design.response.trials
    weight = likelihood.frequencies * (1.0 if trials is None else trials)
    alive = weight * np.clip(likelihood.family.scaled(design.response), 0, 1)
    rows = pd.DataFrame({"group": groups, "weight": weight, "alive": alive, **design.covariates})
    pooled = rows[rows["time"] > 0].groupby(["group", "temp", "time"], as_index=False).sum()
    table = []
    for (group, temp), series in pooled.groupby(["group", "temp"]):
        time, total, living = series[["time", "weight", "alive"]].to_numpy().T
        log_time, reason = _median(np.log10(time), living / total, total)
        table.append((group, temp, len(series), 10 ** min(log_time, 300), not reason, reason))
    return pd.DataFrame(table, columns=["group", "temp", "durations", "LT50", "used", "reason"])


def _median(log_time: Floats, survival: Floats, total: Floats) -> _Median:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    if len(log_time) < _ENOUGH:
        return _Median(np.nan, f"fewer than {_ENOUGH} durations")
    if survival.min() == 1 or survival.max() == 0:
        return _Median(np.nan, "no deaths" if survival[0] else "no survivors")
    centre = log_time.mean()
    terms = np.column_stack([np.ones(len(log_time)), log_time - centre])
    with warnings.catch_warnings():  # under separation the slope has no limit, but the LT50 has one
        warnings.simplefilter("ignore")
        intercept, slope = GLM(survival, terms, Binomial(), var_weights=total).fit().params
    if not slope < -1e-8:
        return _Median(np.nan, "survival does not fall with time")
    median = centre - intercept / slope
    if median > log_time[-1] + _MARGIN:
        return _Median(median, "LT50 is far beyond the longest duration")
    return _Median(
        median, "LT50 is far below the shortest duration" if median < log_time[0] - _MARGIN else ""
    )


@np.errstate(all="ignore")
def _stage_two(temp: Floats, log_time: Floats, curve: Survival, alpha: float) -> tuple[Floats, str]:
    """The estimate and limits of the critical temperature and of z, and what is wrong with them."""
    count = len(temp)
    if count < 2:
        return np.full((2, 3), np.nan), "cannot be drawn: fewer than 2 temperatures have an LT50"
    offsets, heights = temp - temp.mean(), log_time - log_time.mean()
    squares = offsets @ offsets
    slope = offsets @ heights / squares
    if not curve.sign * slope < 0:
        return np.full((2, 3), np.nan), f"has no z: LT50 does not shorten as the {curve.stress} grows"
    shift = (np.log10(curve.tref) - log_time.mean()) / slope
    estimates = np.array([temp.mean() + shift, -curve.sign / slope])
    variance = np.sum((heights - slope * offsets) ** 2) / (count - 2) if count > 2 else np.nan
    errors = np.sqrt(variance * np.array([1 / count + shift**2 / squares, 1 / (squares * slope**2)]))
    reach = -special.stdtrit(count - 2, alpha / 2) * errors / abs(slope)
    trouble = "" if count > 2 else "has no intervals: only 2 temperatures have an LT50"
    return np.column_stack([estimates, estimates - reach, estimates + reach]), trouble


def _beside(joint: "Results", name: str, keys: Sequence[Key], alpha: float, method: str) -> Sequence[float]:
    """The joint fit's estimate and limits for a group; NaN if it has several values within the group."""
    own = tuple(key for key in keys if key.name in joint.model.design.fixed[name].variables)
    if len(joint.catalogue.expand(Reference(name, own), name)) > 1:
        return (np.nan,) * 3
    return joint.confint(spell(name, own), alpha, method)[["estimate", "lower", "upper"]].iloc[0].tolist()
