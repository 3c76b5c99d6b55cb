"""The options `cov_type` and `cov_kwds`, and what a result says of its cluster-robust errors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import Diagnostic, IdentificationWarning, listing
from tlsmixed.fitting.fit import Fit
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.clusters import Clusters, independent_clusters
from tlsmixed.numerics import complex_step


def read_clusters(
    likelihood: Likelihood, cov_type: str = "nonrobust", cov_kwds: Mapping[str, Any] | None = None
) -> Clusters | None:
    """The clusters that a fit's options ask for, if any."""
    if cov_type not in ("nonrobust", "cluster"):
        is_by_row = str(cov_type).upper().startswith("HC")
        hint = " For HC2, make each row a cluster: cov_kwds={'groups': range(len(data))}." * is_by_row
        raise ValueError(f"cov_type must be 'nonrobust' or 'cluster', not {cov_type!r}.{hint}")
    if cov_type == "nonrobust":
        if cov_kwds:
            raise ValueError("cov_kwds has no effect without cov_type='cluster'. Add that.")
        return None
    if cov_kwds is not None and (not isinstance(cov_kwds, Mapping) or cov_kwds.keys() - {"groups"}):
        raise ValueError(
            "cov_kwds takes only the clusters, as in cov_kwds={'groups': 'colony'}. The correction for few "
            "clusters follows calibration=, under whose 'none' and 'residual' it is statsmodels'."
        )
    return independent_clusters(likelihood, (cov_kwds or {}).get("groups"))


def robust_options(fit: Fit) -> dict[str, Any]:
    """The options that give a fit's clusters again. Any but a random factor's go by their labels."""
    if not fit.sandwich:
        return {}
    design, clusters = fit.likelihood.design, fit.sandwich.clusters
    groups: Any = clusters.name
    term = next((each for each in design.random if each.group == groups), None)
    if term is None or not np.array_equal(term.codes, clusters.codes):
        labels = pd.Categorical.from_codes(clusters.codes, clusters.levels.rename(None))
        groups = pd.Series(labels, design.index, name=clusters.name)
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


def robust_diagnostics(fit: Fit) -> list[Diagnostic]:
    """The warning of parameters that have no robust error."""
    if not fit.sandwich:
        return []
    is_unseen = fit.sandwich.is_unseen(complex_step.jacobian(fit.likelihood.params, fit.x))
    if not (names := np.array(fit.likelihood.names)[is_unseen].tolist()):
        return []
    message = (
        f"There is no robust error for {listing(names)}: a single level of '{fit.sandwich.clusters.name}' "
        "decides each, so the clusters cannot show its uncertainty."
    )
    action = "Other parameters are not affected. A treatment needs at least two clusters of its own."
    return [Diagnostic("single_cluster", message, action, IdentificationWarning)]
