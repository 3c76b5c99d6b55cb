"""The optional window on each sampled variance, and the mass that it cuts off."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.bayes.priors.distributions import Fixed
from tlsmixed.bayes.priors.factors import Factor
from tlsmixed.results.results import Results


def with_windows(factors: Sequence[Factor], reference: Results) -> list[Factor]:
    """Confine each precision to the central 98% of Gamma((J + 1) / 2, rate estimate^2 (J - 1) / 2)."""
    levels = {
        name: block.design.n_levels for block in reference.fit.likelihood.blocks for name in block.sd_names
    }

    def confined(factor: Factor) -> Factor:
        if factor.name not in levels or isinstance(factor.distribution, Fixed):
            return factor
        count, estimate = levels[factor.name], reference.params[factor.name]
        if estimate == 0:
            raise ValueError(f"The estimate of {factor.name} is zero, so it has no window. Use window=False.")
        lower, upper = estimate * np.sqrt(
            (count - 1) / 2 / special.gammaincinv((count + 1) / 2, [0.99, 0.01])
        )
        return replace(
            factor, window=(lower, upper), prior=f"{factor.prior} within {lower:.4g} to {upper:.4g}"
        )

    windowed = [confined(factor) for factor in factors]
    if all(after is before for after, before in zip(windowed, factors, strict=True)):
        raise ValueError("window=True confines the sampled SDs of random effects, and this model has none.")
    return windowed


def mass_outside(factors: Sequence[Factor], unconfined: Floats, reference: Results) -> dict[str, float]:
    outside: dict[str, Floats] = {}
    for factor in (each for each in factors if np.isfinite(each.window[1])):
        sds = reference.catalogue.one(factor.name).value(unconfined)
        outside[factor.name] = (sds < factor.window[0]) | (sds > factor.window[1])
    outside["any"] = np.any(list(outside.values()), axis=0)
    return {name: float(flags.mean()) for name, flags in outside.items()}
