"""Successes out of trials, whose probability is beta with the shapes ``p phi`` and ``(1 - p) phi``.

With ``rho = 1 / phi`` and ``S(p, n) = sum(log(p + j rho) for j < n)``, the log density is
``log choose(n, y) + S(p, y) + S(1 - p, n - y) - S(1, n)``. So ``rho = 0`` is exactly the binomial.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.errors import DataError
from tlsmixed.families.binomial import Binomial, trials_of
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import TINY, Functions, Numeric
from tlsmixed.numerics.large_counts import LARGE, beta_above_beta

# Below this 1 / phi, beta shapes are so large that library routines lose more digits than the binomial does.
_BINOMIAL_LIMIT = 1e-9
_BLOCK = 50_000  # terms at one time


class BetaBinomial(Binomial):
    name = "beta_binomial"
    limiting_cases = ("binomial",)
    parameters = (
        Parameter("phi", "log_phi", LOG, scale="reciprocal", closed=True, spread=1, limit="binomial"),
    )
    pools = False

    def check(self, design: Design) -> None:
        super().check(design)
        if trials_of(design.response).max() <= 1:
            raise DataError(
                f"Every row of {design.response.name!r} is one individual, so the data say nothing about "
                "the overdispersion phi. Use family='binomial'."
            )

    def columns(self, response: Observed) -> dict[str, Floats]:
        counts = super().columns(response)
        return counts | {f"any_{name}": np.minimum(count, 1) for name, count in counts.items()}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        rho = v["phi"]

        def rising(p: Numeric, log_p: Numeric, count: str) -> Numeric:
            """S(p, count). Only its first term is small when p is, and that is taken from the link."""
            second, later = p + rho + TINY, v[count] - v[f"any_{count}"]
            return v[f"any_{count}"] * log_p + later * m.log(second) + m.log_rising(rho / second, later)

        return (
            rising(mean.value, mean.log, "successes")
            + rising(mean.complement, mean.log_complement, "failures")
            - m.log_rising(rho, v["successes"] + v["failures"])
        )

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        return {"phi": 30.0}

    def variance(self, mean: Floats, v: Values) -> Floats:
        return super().variance(mean, v) * (1 + v["trials"] * v["phi"]) / (1 + v["phi"])

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return super().sample(rng, np.where(v["phi"] > _BINOMIAL_LIMIT, rng.beta(*_shapes(mean, v)), mean), v)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        y, mean, trials, rho = np.broadcast_arrays(np.floor(y), mean, v["trials"], v["phi"])
        below, through = np.zeros(y.shape), np.where(y >= trials, 1.0, 0.0)
        plain = rho <= _BINOMIAL_LIMIT
        below[plain], through[plain] = super().cdf(y[plain], mean[plain], {"trials": trials[plain]})
        summed = ~plain & (y >= 0) & (y <= trials)
        below[y > trials] = 1.0
        shapes = _shapes(mean[summed], {"phi": rho[summed]})
        below[summed], through[summed] = _sums(y[summed], trials[summed], *shapes)
        return below, through

    def masses(self, mean: Floats, v: Values) -> Iterator[Floats]:
        from scipy.special import gammaln

        (a, b), n, phi = _shapes(mean, v), v["trials"], 1 / np.maximum(v["phi"], _BINOMIAL_LIMIT)
        mass = np.exp(gammaln(n + b) - gammaln(b) - (gammaln(n + phi) - gammaln(phi)))
        for k in count():
            yield mass
            mass *= (k + a) / (np.maximum(n - k - 1, 0) + b)
            mass *= (n - k) / (k + 1)

    def quick_cdf(self, y: Floats, mean: Floats, v: Values) -> Floats:
        y, n, a, b = np.broadcast_arrays(y, v["trials"], *_shapes(mean, v))
        through, is_large = np.ones(y.shape), np.minimum(y + 1, n - y) >= LARGE
        through[is_large] = beta_above_beta(*(each[is_large] for each in (y + 1, n - y, a, b)))
        low, high = ~is_large & (2 * y < n), ~is_large & (2 * y >= n) & (y < n)  # summed from the nearer end
        through[low] = _sums(y[low], n[low], a[low], b[low])[1]
        through[high] = 1 - _sums((n - y - 1)[high], n[high], b[high], a[high])[1]
        return through


def _sums(y: Floats, n: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """P(Y < y) and P(Y <= y), from the ratios of successive probabilities. scipy's sums run row by row."""
    from scipy.special import betaln

    log_mass, below, first = betaln(a, n + b) - betaln(a, b), np.zeros(len(y)), 0
    while len(at := np.flatnonzero(y > first)):
        k = first + np.arange(min(1 + _BLOCK // len(at), y.max() - first))[:, None]
        inside, left = k < y[at], np.maximum(n[at] - k, 1)
        steps = inside * (np.log(left * (k + a[at]) / (k + 1)) - np.log(left - 1 + b[at]))
        logs = log_mass[at] + np.cumsum(steps, axis=0)
        below[at] += (inside * np.exp(logs - steps)).sum(axis=0)
        log_mass[at], first = logs[-1], first + len(k)
    return np.minimum(below, 1), np.minimum(below + np.exp(log_mass), 1)


def _shapes(mean: Floats, v: Values) -> tuple[Floats, Floats]:
    phi = 1 / np.maximum(v["phi"], _BINOMIAL_LIMIT)
    return np.maximum(mean * phi, 1e-300), np.maximum((1 - mean) * phi, 1e-300)


FAMILY = BetaBinomial()
