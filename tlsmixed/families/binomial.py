"""Successes out of trials: ``P(y) = choose(n, y) p^y (1 - p)^(n - y)``."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.errors import Diagnostic
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric
from tlsmixed.numerics.large_counts import beta_above


def trials_of(response: Observed) -> Floats:
    return np.ones_like(response.value) if response.trials is None else response.trials


class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit", "cloglog", "log", "identity")
    mean_limits = (0.0, 1.0)
    counted = True
    accepts = ("trials",)
    pools = True

    def check(self, design: Design) -> None:
        response = design.response
        y, n, name = response.value, response.trials, repr(response.name)
        if n is None:
            design.reject(
                (y != 0) & (y != 1),
                f"{name} is neither 0 nor 1",
                lambda row: f"{y[row]:g}",
                f"For counts, name the totals: `{response.name} | trials(total)`. "
                "For proportions without totals, use family='beta'.",
            )
            return
        total = repr(response.trials_name)
        for label, counts in (name, y), (total, n):
            design.reject(
                (counts < 0) | (counts != np.rint(counts)),
                f"{label} is not a whole number from 0 up",
                lambda row, counts=counts: f"{counts[row]:.10g}",  # type: ignore[misc]
                "Give counts of individuals, not proportions or percentages.",
            )
        design.reject(
            y > n,
            f"{name} exceeds {total}",
            lambda row: f"{y[row]:g} > {n[row]:g}",
            "Are the two columns swapped?",
        )

    def prepare(self, response: Observed) -> tuple[Observed, list[Diagnostic]]:
        return replace(response, trials=trials_of(response)), []

    def columns(self, response: Observed) -> dict[str, Floats]:
        return {"successes": response.value, "failures": trials_of(response) - response.value}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return v["successes"] * mean.log + v["failures"] * mean.log_complement

    def log_constant(self, response: Observed) -> Floats | float:
        from scipy.special import gammaln

        y, n = response.value, trials_of(response)
        if (most := n.max()) <= 1:
            return 0.0
        counts = np.array([n, y, n - y])
        logs = (
            gammaln(np.arange(most + 1) + 1).take(counts.astype(np.intp))
            if most < len(n)
            else gammaln(counts + 1)
        )
        return logs[0] - logs[1] - logs[2]

    def rough_mean(self, response: Observed) -> Floats:
        return (response.value + 0.25) / (trials_of(response) + 0.5)

    def variance(self, mean: Floats, v: Values) -> Floats:
        return mean * (1 - mean) / v["trials"]

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return rng.binomial(np.asarray(v["trials"], dtype=np.int64), np.clip(mean, 0, 1)).astype(float)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        from scipy.stats import binom

        return binom.cdf(y - 1, v["trials"], mean), binom.cdf(y, v["trials"], mean)

    def masses(self, mean: Floats, v: Values) -> Iterator[Floats]:
        complement = np.maximum(1 - mean, 1e-300)
        mass, odds = np.exp(v["trials"] * np.log(complement)), mean / complement
        for k in count():
            yield mass
            mass *= odds
            mass *= (v["trials"] - k) / (k + 1)

    def quick_cdf(self, y: Floats, mean: Floats, v: Values) -> Floats:
        return beta_above(y + 1, v["trials"] - y, mean)


FAMILY = Binomial()
