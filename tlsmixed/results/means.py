"""Estimated marginal means."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.intervals.wald_tests import errors_and_df
from tlsmixed.numerics import complex_step
from tlsmixed.results.interval_frame import as_frame
from tlsmixed.results.interval_tables import compute
from tlsmixed.targets.reference_grid import as_names, marginal_means

if TYPE_CHECKING:
    from tlsmixed.results.results import Results


def means(
    self: "Results",
    by: str | Iterable[str] | None = None,
    at: Mapping[str, Any] | None = None,
    parm: str | None = None,
    scale: str = "response",
    alpha: float = 0.05,
    method: str | None = None,
    **bootstrap: Any,
) -> pd.DataFrame:
    """Estimated marginal means for a typical group: one for each combination of the levels of `by`.

    Predictors are averaged on their link scales, with equal weights over the other factors. Numeric
    covariates are at their means. A mean that needs an empty cell is NaN, with a warning.

    Parameters
    ----------
    by : str or list of str, optional
    at : dict, optional
        A value or a list of values for any covariate, such as ``{"age": [2, 6]}``. Those of a covariate in
        `by` get a row each, and the others are averaged over.
    parm : str, optional
        A parameter to average, such as ``"CTmax"``, in place of the response.
    scale : {"response", "link"}
        The expected response or the parameter's natural value; or the linear predictor. Wald intervals are
        formed on the link scale in both cases.
    alpha : float
    method : {"wald", "profile", "bootstrap"}, optional
        By default as in `summary`: Wald's, but a dispersion's intervals follow its profile.
    **bootstrap
        `fallback`, `nboot`, `seed` and `n_jobs`, as in `confint`.

    Returns
    -------
    DataFrame
        Indexed by the levels of `by`, with `confint`'s columns and the delta method's `std_error`.
    """
    names = as_names(by)
    cells = marginal_means(self.catalogue, parm, names, at, scale)
    fit, targets = self.fit, [cell.target for cell in cells]
    table = as_frame(targets, compute(self, targets, alpha, method, **bootstrap))
    moves = np.array([complex_step.gradient(target.value, fit.x) for target in targets])
    linked = np.array([complex_step.gradient(target.linked, fit.x) for target in targets])
    errors = errors_and_df(fit, linked)[0]
    with np.errstate(all="ignore"):
        table.insert(1, "std_error", errors * np.linalg.norm(moves, axis=1) / np.linalg.norm(linked, axis=1))
    table.loc[table["estimate"].isna(), "std_error"] = np.nan
    if not names:
        return table
    return table.set_axis(pd.DataFrame([cell.levels for cell in cells]).set_index(names).index)
