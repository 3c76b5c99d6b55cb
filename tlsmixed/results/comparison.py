"""Several fits or posteriors in one table."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from tlsmixed.results.estimates import Estimates
from tlsmixed.results.likelihood_ratio import comparison_table
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results, model_fit


def compare(*results: Results, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Compare fits to the same data, each against the next smaller one, as `compare_lr_test` does.

    Parameters
    ----------
    *results : Results
        Two or more fits to the same rows, without priors.
    names : list of str, optional
        The rows' labels. By default, the curves' names if they are different performance curves, and
        otherwise each fit's position among the arguments.

    Returns
    -------
    DataFrame
        One row for each fit, by rising `n_params`, with its `formula`, the `criterion` (ML or REML) that all
        were brought to, `llf`, `aic` and `bic`; then `lr_stat`, `df_diff`, `pvalue` and that one's
        `reference` distribution. A fit in which the one above is not nested has no test, and `reference` says
        why. Last come `aicc`, which suits few rows, the Akaike `weight` that it gives, and any `curve`.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = tm.datasets.load("colonies")  # simulated
    >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> mixed = tm.tls(assay + "; CTmax ~ (1 | colony)", data, tref=60).fit()
    >>> table = tm.compare(tm.tls(assay, data, tref=60).fit(), mixed, names=["pooled", "mixed"])
    >>> table[["n_params", "aic", "lr_stat"]].round(1)
            n_params     aic  lr_stat
    model
    pooled         6  5182.2      NaN
    mixed          7  4441.4    742.8
    """
    return comparison_table([model_fit(each) for each in results], names)


def side_by_side(
    first: Estimates,
    second: Estimates,
    parm: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    method: str = "profile",
) -> pd.DataFrame:
    """Set two fits or posteriors side by side, to see where the priors do the work.

    Parameters
    ----------
    first, second : Results or Posterior
        What to compare.
    parm : str or list of str, optional
        Any targets. By default those that users report, and that both models have.
    alpha : float
        One minus the level of the intervals: 0.05 gives 95%.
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

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = tm.datasets.load("colonies")  # simulated
    >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
    >>> penalised = res.model.fit(priors={"z": tm.priors.Normal(3, 0.1)})
    >>> tm.side_by_side(res, penalised, "z")["change"][["width_ratio", "shift"]].round(2)
            width_ratio  shift
    target
    z              0.88  -0.29
    """
    both = (first, second)
    if not all(isinstance(each, Estimates) for each in both):
        raise TypeError("side_by_side takes two results, each from fit() or sample().")
    if parm is None:
        ours, theirs = ([target.label for target in each.catalogue.default_targets()] for each in both)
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
