"""Two fits or posteriors in one table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results


def side_by_side(
    first: Results | Posterior,
    second: Results | Posterior,
    parm: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    method: str = "profile",
) -> pd.DataFrame:
    """Set two fits or posteriors side by side, to see where the priors do the work.

    Parameters
    ----------
    parm : str or list of str, optional
        Any targets. By default those that users report, and that both models have.
    method : {"profile", "wald", "bootstrap"}
        How a fit's confidence intervals are found.

    Returns
    -------
    DataFrame
        Indexed by target, with two levels of columns. Under "fit" stand its estimate and confidence limits.
        Under "posterior" stand the median, credible limits and priors. Two of one kind are "first" and
        "second". "change" goes from the first to the second: `width_ratio` of the intervals, `shift` of the
        estimate, and `shift_in_sd`, in the last posterior's SDs. From a fit to its posterior, that is how far
        the priors moved each target.
    """
    both = (first, second)
    if not all(isinstance(each, Results | Posterior) for each in both):
        raise TypeError("side_by_side takes two results, each from fit() or sample().")
    if parm is None:
        catalogues = [(each.reference if isinstance(each, Posterior) else each).catalogue for each in both]
        ours, theirs = ([target.label for target in each.usual()] for each in catalogues)
        parm = [label for label in ours if label in theirs]
        if not parm:
            raise ValueError("These two models share no parameter. Name the targets to compare in parm=.")
    labels = list(dict.fromkeys(target.label for target in first.targets(parm)))
    sides, spread = [], np.nan
    for each in both:
        if isinstance(each, Posterior):
            table = each.summary(labels, alpha)
            spread, table = table["sd"], table[["median", "lower", "upper", "prior"]]
        else:
            table = each.confint(labels, alpha, method)[["estimate", "lower", "upper"]]
        if list(table.index) != labels:
            raise ValueError(
                "A name stands for other targets in each model. Give its levels, as in 'z[sex=F]'."
            )
        sides.append(table)
    before, after = sides
    shift = after.iloc[:, 0] - before.iloc[:, 0]
    ratio = (after["upper"] - after["lower"]) / (before["upper"] - before["lower"])
    change = pd.DataFrame({"width_ratio": ratio, "shift": shift, "shift_in_sd": shift / spread})
    kinds = ["posterior" if isinstance(each, Posterior) else "fit" for each in both]
    return pd.concat(
        [*sides, change], axis=1, keys=[*(kinds if kinds[0] != kinds[1] else ["first", "second"]), "change"]
    )
