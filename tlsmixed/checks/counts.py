"""Checks of counts: more variation, or more zeros, than their family allows.

Both statistics are made orthogonal to each row's residual, so errors in the fitted means hardly move them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.checks.examination import Examination, Finding
from tlsmixed.checks.expansion import Expansion
from tlsmixed.checks.tails import skewed_tail

_WITH_DISPERSION = {
    "binomial": "beta_binomial",
    "poisson": "negative_binomial",
    "zero_inflated_poisson": "zero_inflated_negative_binomial",
    "hurdle_poisson": "hurdle_negative_binomial",
}
_WITH_ZEROS = {
    "binomial": "zero_inflated_binomial",
    "poisson": "zero_inflated_poisson",
    "negative_binomial": "zero_inflated_negative_binomial",
    "negative_binomial_1": "zero_inflated_negative_binomial",
}
#: For a diagnostic: the least ratio of the variance to the family's, and share of rows that are extra zeros.
_MATERIAL_RATIO, _MATERIAL_ZEROS = 1.2, 0.01


def _moments(expansion: Expansion) -> tuple[Floats, Floats, Floats]:
    """Each row's trials, which are infinite if it has none, and the mean and variance of its count."""
    family, trials = expansion.fit.likelihood.family, expansion.response.trials
    size = 1.0 if trials is None else trials
    mean, variance = family.expectation(*expansion.distribution), family.variance(*expansion.distribution)
    return np.full(len(mean), np.inf) if trials is None else trials, size * mean, size**2 * variance


def _chance_of_zero(expansion: Expansion) -> Floats:
    """By the fit's own kernel, for which a count of zero has no constant."""
    joint, eta, response = expansion.arrays.joint, expansion.arrays.predictors, expansion.response
    assert joint and eta is not None
    own = expansion.fit.likelihood.family.columns(replace(response, value=np.zeros_like(response.value)))
    covariates = expansion.unpooled(joint.columns[: joint.problem.density.curve_columns])
    columns = np.array([*covariates, *own.values(), np.ones_like(response.value)])
    return np.exp(joint.rows(expansion.unpooled(eta), 2, columns)[0])


def _wider_family(examination: Examination, families: dict[str, str]) -> str | None:
    """The family to turn to, if there is one and the rows are more than single trials."""
    assert examination.expansion
    if (name := families.get(examination.likelihood.family.name)) not in examination.families:
        return None
    trials = examination.expansion.response.trials
    return name if trials is None or trials.max() > 1 else None


def dispersion(examination: Examination) -> Iterator[Finding]:
    """Pearson's statistic, with the p-value of a form of it that sparse counts do not upset.

    That is Farrington's (1996), with less weight on rows whose variance is below 1.
    """
    if not ((wider := _wider_family(examination, _WITH_DISPERSION)) and (expansion := examination.expansion)):
        return
    if not examination.thorough and expansion.dispersion < 1.05 + 1.5 / np.sqrt(len(expansion.frequencies)):
        return
    (trials, mean, variance), y, counts = _moments(expansion), expansion.response.value, expansion.frequencies
    leverage, family = expansion.leverage, examination.likelihood.family
    if (pools := expansion.arrays.pools) is not None:
        leverage = (leverage / np.bincount(pools, counts * trials))[pools] * trials
    else:
        leverage = leverage / counts
    if family.parameters:  # extra zeros have their own, so the other counts are tested
        above = np.maximum(1 - _chance_of_zero(expansion), 1e-12)
        mean, variance = mean / above, np.maximum((variance + mean**2) / above - (mean / above) ** 2, 0)
        counts = counts * (y > 0)
    gaps, weights = y - mean, 1 / (1 + variance)
    sizes = weights * variance * (1 - 1 / trials)
    fitted = np.count_nonzero(expansion.owners < len(examination.likelihood.curve.parameters))
    df = counts @ (1 - leverage) - fitted
    if not (df >= 1 and counts @ sizes > 0):
        return
    leverage = np.clip(leverage + fitted * sizes / (counts @ sizes), 0, 1)
    terms = weights * (gaps**2 - variance - (1 - 2 * mean / trials) * gaps)
    excess, kept = counts @ (terms + sizes * leverage * (1 - leverage / 4)), counts * (1 - 0.75 * leverage)
    second = kept @ (2 * sizes * weights * variance)
    pvalue = skewed_tail(excess, second, kept @ (4 * sizes * weights**2 * variance * (1 + 2 * variance)))
    pearson = float(counts @ (gaps**2 / np.maximum(variance, 1e-12)))
    seen = (
        f"Intervals are too narrow, because the counts vary more than the {family.name} "
        f"family allows: Pearson's statistic is {pearson:.4g} on {df:.0f} df"
    )
    is_material = bool(excess > (_MATERIAL_RATIO - 1) * (kept @ sizes))
    yield Finding("dispersion", pearson, pvalue, seen, f'family="{wider}"', is_material)


def zeros(examination: Examination) -> Iterator[Finding]:
    """The zeros over their expected number."""
    if not ((wider := _wider_family(examination, _WITH_ZEROS)) and (expansion := examination.expansion)):
        return
    if not examination.thorough and np.count_nonzero(expansion.response.value == 0) < 2:
        return
    (_, mean, variance), y, counts = _moments(expansion), expansion.response.value, expansion.frequencies
    chance = _chance_of_zero(expansion)
    slopes = chance * mean / np.maximum(variance, 1e-300)
    excess = counts @ ((y == 0) - chance + slopes * (y - mean))
    spread = max(counts @ (chance * (1 - chance) - slopes * chance * mean), 1e-300)
    # The tail of a Poisson count with that variance, since few zeros may be expected.
    pvalue = special.gammainc(spread + excess, spread) if spread + excess > 0 else 1.0
    found, expected = counts @ (y == 0), max(counts @ chance, 1e-300)
    seen = f"There are {found:.0f} zeros, where the model expects {expected:.3g}"
    is_material = excess > max(_MATERIAL_ZEROS * counts.sum(), 1.5)
    yield Finding("zeros", found / expected, pvalue, seen, f'family="{wider}"', is_material)
