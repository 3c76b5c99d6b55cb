"""The two-stage analysis beside the joint fit, from a formula, a model or a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.curves.survival import DeathTime
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import DesignWarning, Diagnostic, listing, warn
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.figure_groups import observations
from tlsmixed.models.model import callers_variables
from tlsmixed.models.tls.fixed_groups import group_label, groups_by, line_factors, with_label
from tlsmixed.models.tls.lethal_time import death_time_curve
from tlsmixed.models.tls.tls_model import TLS
from tlsmixed.models.tls.two_stage_regressions import ORDERS, Order, stage_one, stage_two
from tlsmixed.results.results import Results
from tlsmixed.storage import Saveable
from tlsmixed.targets.reference_grid import one_or_many
from tlsmixed.targets.settings import RESERVED
from tlsmixed.targets.target_text import Key, Reference, spell

_LIMITS = ["estimate", "lower", "upper"]


@dataclass(frozen=True, eq=False, repr=False)
class TwoStage(Displayed, Saveable, kind="two_stage"):
    """Two-stage estimates beside the joint fit's, as `two_stage` returns them.

    Attributes
    ----------
    frame : DataFrame
        Indexed by target, with the two-stage `estimate`, `lower`, `upper` and number of `temperatures` used,
        then `joint_estimate`, `joint_lower` and `joint_upper`. With ``along="temp"`` it counts
        `durations`.
    lethal_times : DataFrame
        Stage one: each `group` and `temp`, with its number of `durations`, `LT50`, whether it was `used`,
        and if not, the `reason`. Event times count `individuals`. With ``along="temp"`` the columns are
        `time`, `temperatures` and `T50`.
    joint : Results
        The joint fit.
    """

    frame: pd.DataFrame
    lethal_times: pd.DataFrame
    joint: Results
    concerns: tuple[Diagnostic, ...]

    @property
    def left_out(self) -> pd.DataFrame:
        """Each temperature, or duration, that stage two did not use, and why.

        Returns
        -------
        DataFrame
            With the columns `group`, `temp` or `time`, and `reason`.
        """
        table = self.lethal_times
        return table.loc[~table["used"], [*table.columns[:2], "reason"]].reset_index(drop=True)

    def _card(self) -> Card:
        omitted = [f"Left out: {each}" for each in _omitted(self.lethal_times)]
        return Card("Two-stage estimates beside the joint fit", self.frame, omitted)


def two_stage(
    model: Any,
    data: Any = None,
    by: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    method: str = "profile",
    *,
    along: str = "time",
    **options: Any,
) -> TwoStage:
    """Estimate CTmax and z in two stages, for comparison with the joint fit and with earlier studies.

    At each temperature, a logistic regression of survival on log10 time gives log10 LT50. Least squares of
    those on temperature gives CTmax and z, with delta-method intervals on t(n - 2). Stage one takes the
    asymptotes to be 0 and 1, so it is biased when they are not. Controls and random effects play no part.
    For event times, stage one takes the median time at each temperature, allowing for censoring.

    Parameters
    ----------
    model : str, TLS or Results
        A `tls` formula, a model or its fit.
    data : DataFrame or dict of columns, optional
        The assay, if `model` is a formula.
    by : str or list of str, optional
        Columns of the model, within each level of which both stages are run. By default, the factors in the
        formulas of CTmax and z.
    alpha : float
        The intervals have the confidence ``1 - alpha``.
    method : {"profile", "wald"}
        How the joint fit's intervals are formed.
    along : {"time", "temp"}
        The axis of stage one. "temp" is the botanists' order: a T50 at each duration, and then a line of
        those against log10 time.
    **options
        With a formula, the options of `tls`, such as `tref` and `stress`.

    Returns
    -------
    TwoStage
        With `frame`, `lethal_times`, `left_out` and `joint`.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> formula = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> data = tm.simulate_tls(temps=[33, 34, 35, 36, 37], seed=1)
    >>> both = tm.two_stage(formula, data, family="binomial", tref=60)
    >>> both.frame[["estimate", "temperatures", "joint_estimate"]].round(1).reset_index()
      target  estimate  temperatures  joint_estimate
    0  CTmax      35.8             5            35.9
    1      z       3.9             5             4.1
    """
    check_alpha(alpha)
    if method not in ("profile", "wald"):
        raise ValueError(f"method must be 'profile' or 'wald', not {method!r}.")
    if along not in ORDERS:
        raise ValueError(f"along must be 'time' or 'temp', not {along!r}.")
    context = callers_variables(options.pop("context", None))
    result = _both_stages(_joint_fit(model, data, options, context, along), by, ORDERS[along], alpha, method)
    warn(result.concerns)
    return result


def _joint_fit(
    model: Any, data: Any, options: Mapping[str, Any], context: Mapping[str, Any], along: str
) -> Results:
    if isinstance(model, str | list | tuple):
        if data is None:
            raise ValueError("A formula needs its data: two_stage(formula, data, tref=...).")
        model = TLS.from_formula(model, data, **options, context=context)
    elif data is not None or options:
        raise ValueError("A model or a fit has its own data and options. Pass those only with a formula.")
    unfitted = getattr(model, "model", model)
    if not isinstance(getattr(unfitted, "curve", None), DeathTime):
        raise ValueError("two_stage needs a tls formula, model or fit.")
    death_time_curve(unfitted.likelihood)
    if unfitted.design.moves:
        raise ValueError("two_stage needs assays at constant temperatures, without ramp() or trace().")
    if along == "temp" and "time" not in unfitted.design.covariates:
        raise ValueError("Event times have no set durations at which to find a T50. Leave out along=.")
    return model.fit() if model is unfitted else model


def _both_stages(
    joint: Results, by: str | Sequence[str] | None, order: Order, alpha: float, method: str
) -> TwoStage:
    likelihood = joint.fit.likelihood
    design, curve = likelihood.design, death_time_curve(likelihood)
    if by is None:
        by = [name for name in line_factors(design, curve) if name != design.covariate_names["temp"]]
    groups, codes = groups_by(design, one_or_many(by))
    data = observations(design, likelihood.family)
    if "survival" in data:
        data["survival"] /= getattr(curve, "scale", 1.0)
    lethal_times, rows, found = stage_one(data, codes, order, curve.sign), {}, []
    for g, group in enumerate(groups):
        used = lethal_times[(lethal_times["group"] == g) & lethal_times["used"]]
        limits, fault = stage_two(used, order, curve, alpha)
        if fault:
            where = f" for [{group_label(group)}]" if group else ""
            message = f"The two-stage line{where} {fault}."
            found.append(Diagnostic("two_stage", message, "Use the joint fit.", DesignWarning))
        keys = [Key(name, str(level), name in RESERVED) for name, level in group.items()]
        for name, own in zip(curve.line, limits, strict=True):
            rows[spell(name, keys)] = (*own, len(used), *_joint_interval(joint, name, keys, alpha, method))

    columns = [*_LIMITS, order.seconds, *(f"joint_{name}" for name in _LIMITS)]
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="target"), columns)
    lethal_times["group"] = [group_label(groups[g]) for g in lethal_times["group"]]
    if omitted := _omitted(lethal_times):
        message = f"The two-stage analysis leaves out the {order.seconds} {listing(omitted)}."
        found.insert(0, Diagnostic("two_stage", message, "The joint fit uses them all.", DesignWarning))
    return TwoStage(frame, lethal_times, joint, tuple(found))


def _omitted(lethal_times: pd.DataFrame) -> list[str]:
    rows = lethal_times[~lethal_times["used"]].itertuples(index=False)
    return [with_label(f"{row[1]:g}", row.group) + f" ({row.reason})" for row in rows]


def _joint_interval(
    joint: Results, name: str, keys: Sequence[Key], alpha: float, method: str
) -> Sequence[float]:
    """The joint fit's estimate and limits for a group; NaN if it has several values within the group."""
    read = (*joint.model.design.fixed[name].variables, *joint.catalogue.settings.groups.labels)
    own = tuple(key for key in keys if key.name in read)
    if len(joint.catalogue.expand(Reference(name, own), name)) > 1:
        return (np.nan,) * 3
    return joint.confint(spell(name, own), alpha, method)[_LIMITS].iloc[0].tolist()
