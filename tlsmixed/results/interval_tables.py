"""Tables of targets, and of their intervals by any method."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.components import quick_interval
from tlsmixed.intervals.interval import Interval, settled, wald
from tlsmixed.intervals.profile import profile_intervals
from tlsmixed.numerics import complex_step
from tlsmixed.results import resampling
from tlsmixed.results.interval_frame import as_frame
from tlsmixed.targets.target import Target

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

METHODS = ("profile", "wald", "bootstrap")


def confint(
    self: "Results",
    parm: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    method: str = "profile",
    fallback: bool = False,
    nboot: int = 1000,
    seed: Any = None,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """Confidence intervals for any targets.

    Parameters
    ----------
    parm : str or list of str, optional
        Targets such as ``"z"``, ``"CTmax[sex=F] - CTmax[sex=M]"`` or a name in `params`. By default, the
        natural-scale parameters and the variance components, or a linear model's `params`. A performance
        curve adds ``Topt``.
    alpha : float
    method : {"profile", "wald", "bootstrap"}
    fallback : bool
        Whether to replace unbounded or failed rows by the bootstrap. A finite bootstrap interval does not
        show that a target is identified.
    nboot, seed, n_jobs
        As in `bootstrap`.

    Returns
    -------
    DataFrame
        Indexed by target, with the columns `estimate`, `lower`, `upper`, `method`, `df`, `lower_status` and
        `upper_status`. A status is `crossed`, `boundary`, `unbounded`, `failed`, `fixed` or `unavailable`.
    """
    targets = self.targets(parm)
    return as_frame(targets, compute(self, targets, alpha, method, fallback, nboot, seed, n_jobs))


@np.errstate(all="ignore")
def compute(
    results: "Results",
    targets: Sequence[Target],
    alpha: float = 0.05,
    method: str | None = "profile",
    fallback: bool = False,
    nboot: int = 1000,
    seed: Any = None,
    n_jobs: int = 1,
) -> list[Interval]:
    """The intervals of targets that have been read. Their notes are not yet warned of.

    Without a `method` they are those of the summary.
    """
    check_alpha(alpha)
    if method is not None and method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    if method == "bootstrap":
        return resampling.intervals(results, targets, alpha, nboot, seed, n_jobs)
    if method == "profile":
        rows = profile_intervals(results.fit, targets, alpha)
    else:
        rows = [(wald if method else quick_interval)(results.fit, target, alpha) for target in targets]
    open_ended = [
        k for k, row in enumerate(rows) if {row.lower_status, row.upper_status} & {"unbounded", "failed"}
    ]
    if fallback and open_ended:
        drawn = resampling.intervals(results, [targets[k] for k in open_ended], alpha, nboot, seed, n_jobs)
        for k, row in zip(open_ended, drawn, strict=True):
            first = rows[k].method
            note = f"the {first} interval did not close. A finite bootstrap one does not make it identified"
            rows[k] = row._replace(note=row.note or note)
    return rows


@np.errstate(all="ignore")
def profile_targets(self: "Results", ready_only: bool = False) -> pd.DataFrame:
    """The targets that this model offers by name. Any arithmetic on them is a target too.

    Parameters
    ----------
    ready_only : bool
        Whether to leave out those that cannot be profiled, because they are held or not estimable.

    Returns
    -------
    DataFrame
        `parm` is the text to pass to `confint`. `target_type` is `direct` for a name in `params`.
        `link_estimate` is the estimate on the scale of its Wald interval, which `transformation` names.
    """
    fit, rows = self.fit, []
    for target in self.catalogue.offered():
        estimate, done = float(target.value(fit.x)), settled(fit, target, "profile")
        if done:
            note = done.note or "it is held"
        elif np.isinf(variance := fit.variance(complex_step.gradient(target.linked, fit.x))):
            note = "the data do not determine it: expect an open interval"
        else:
            at_limit = np.isnan(variance) or target.limit_at(estimate) is not None
            note = "it rests on a limit: expect a one-sided interval" if at_limit else ""
        linked = np.nan if np.isnan(estimate) else float(target.linked(fit.x))
        kind = "direct" if target.direct else "derived"
        rows.append((target.label, target.kind, kind, estimate, linked, target.link.name, not done, note))
    columns = "parm target_class target_type estimate link_estimate transformation profile_ready profile_note"
    table = pd.DataFrame(rows, columns=columns.split())
    return table[table["profile_ready"]].reset_index(drop=True) if ready_only else table
