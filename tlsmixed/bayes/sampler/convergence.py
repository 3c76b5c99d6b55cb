"""Whether chains can be trusted: R-hat and effective sample sizes (Vehtari et al. 2021), and divergences."""

from collections.abc import Iterator, Mapping

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.sampler.chains import optional
from tlsmixed.errors import Diagnostic, convergence_warning, listing

MOST_R_HAT = 1.01
#: Fewer effective draws leave the ends of a 95% interval rough.
LEAST_EFFECTIVE = 400
_SUSPECTS = 3


def mixing(values: Floats) -> tuple[float, float, float]:
    """R-hat, and the effective sample size in the bulk and in the tails, of an array of chains by draws."""
    if np.isnan(values).any() or values.min() == values.max():
        return np.nan, np.nan, np.nan
    arviz = optional("arviz")
    halves = values if len(values) > 1 else values[:, : values.shape[1] // 2 * 2].reshape(2, -1)
    with np.errstate(all="ignore"):
        tail = arviz.ess(values, method="tail", prob=(0.05, 0.95))
        return float(arviz.rhat(halves)), float(arviz.ess(values)), float(tail)


def suspects(values: Floats) -> Integers:
    """The few positions on the last axis at which stretches of the chains disagree most."""
    means = np.concatenate([part.mean(axis=1) for part in np.array_split(values, 4, axis=1)])
    return np.argsort(-means.var(axis=0) / (values.var(axis=(0, 1)) + 1e-300))[:_SUSPECTS]


def chain_diagnostics(
    measures: Mapping[str, tuple[float, float, float]], statistics: Mapping[str, Floats]
) -> Iterator[Diagnostic]:
    """What the `mixing` of each named quantity, and the sampler's own statistics, give reason to doubt."""
    if statistics and (apart := [f"{n} ({r:.3f})" for n, (r, _, _) in measures.items() if r > MOST_R_HAT]):
        message = f"The chains disagree: R-hat is above {MOST_R_HAT} for {listing(apart)}."
        action = "Raise draws and tune, or state firmer priors, before you use these draws."
        yield Diagnostic("r_hat", message, action, convergence_warning())
    if few := [
        f"{n} ({min(sizes):.0f})" for n, (_, *sizes) in measures.items() if min(sizes) < LEAST_EFFECTIVE
    ]:
        message = f"There are fewer than {LEAST_EFFECTIVE} effective draws of {listing(few)}."
        yield Diagnostic(
            "few_effective_draws", message, "Their intervals are rough. Raise draws.", convergence_warning()
        )
    if statistics and (count := np.count_nonzero(statistics["diverging"])):
        steps = statistics["diverging"].size
        message = f"{count:,} of {steps:,} steps diverged, so part of the posterior may be missed."
        action = "Raise target_accept towards 1, or state firmer priors."
        yield Diagnostic("divergences", message, action, convergence_warning())
    if statistics and (share := np.mean(statistics["reached_max_treedepth"])) > 0.05:
        message = f"{share:.0%} of the steps were cut short at their greatest length."
        action = "The posterior has a long ridge, or is improper. State firmer priors."
        yield Diagnostic("tree_depth", message, action, convergence_warning())
