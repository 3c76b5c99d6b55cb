"""The tail probabilities of the checks' statistics."""

import numpy as np
from scipy import special

from tlsmixed.numerics.functions import Numeric


def skewed_tail(excess: Numeric, variance: Numeric, third: Numeric) -> Numeric:
    """The chance of this `excess` over the mean, by the chi-square with these cumulants (Pearson 1959)."""
    df = 8 * variance**3 / third**2
    return special.chdtrc(df, np.maximum(df + excess * np.sqrt(2 * df / variance), 0))


def explained_tail(share: float, df: float) -> float:
    """The chance that one regressor explains this `share` of a sum of squares, and leaves `df` of it."""
    return special.betainc(df / 2, 0.5, np.minimum(np.maximum(1 - share, 1e-300), 1))
