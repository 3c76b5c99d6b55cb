"""The quantiles of mixed counts, against each family's own distribution function."""

from importlib import import_module

import numpy as np
import pytest
from scipy import special

from tlsmixed.intervals.count_quantiles import CountMixture
from tlsmixed.numerics.large_counts import beta_above

FAMILIES = """binomial beta_binomial zero_inflated_binomial poisson negative_binomial negative_binomial_1
zero_inflated_poisson zero_inflated_negative_binomial hurdle_poisson hurdle_negative_binomial""".split()  # noqa: SIM905
ROWS = 150


@pytest.mark.parametrize("tail", [0.025, 0.0005])
@pytest.mark.parametrize("name", FAMILIES)
def test_limits_are_the_least_counts_that_reach_their_probabilities(name, tail):
    family, rng = import_module(f"tlsmixed.families.{name}").FAMILY, np.random.default_rng(0)
    nodes, z = np.linspace(-4, 4, 9), -special.ndtri(tail)
    weights = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    values = {each: 10 ** rng.uniform(-4, 0.3, ROWS) * (rng.random(ROWS) > 0.1) for each in ("phi", "shape")}
    values |= {each: rng.choice([0, 0.01, 0.3, 0.99], ROWS) for each in ("zi", "hu")}
    values = {each.name: values[each.name] for each in family.parameters}
    eta = rng.normal(0, 3, ROWS) + 10 ** rng.uniform(-3, 0, ROWS) * np.append(nodes, [-z, 0, z])[:, None]
    has_trials = family.mean_limits == (0, 1)
    means = special.expit(eta) if has_trials else np.exp(eta + 4)
    trials = values["trials"] = np.round(10 ** rng.uniform(0, 3.3, ROWS)) if has_trials else 1.0
    with np.errstate(all="ignore"):
        moments = family.expectation(means[9:], values), family.variance(means[9:], values)
        limits = np.round(CountMixture(family, means[:9], values, weights).quantiles(tail, *moments) * trials)
    for limit, wanted in zip(limits, (-z, z), strict=True):
        below, through = (weights @ each for each in family.cdf(limit, means[:9], values))
        assert (below < special.ndtr(wanted + 1e-3)).all() and (through > special.ndtr(wanted - 1e-3)).all()


def test_a_billion_trials_give_the_limits_of_the_beta_distribution():
    family, mean = import_module("tlsmixed.families.beta_binomial").FAMILY, np.full((3, 1), 0.2)
    values = {"trials": 1e9, "phi": 0.1}
    mixture = CountMixture(family, mean, values, np.full(3, 1 / 3))
    limits = mixture.quantiles(0.025, mean, family.variance(mean, values))
    np.testing.assert_allclose(limits[:, 0], special.betaincinv(2, 8, [0.025, 0.975]), rtol=1e-4)


def test_the_series_for_a_small_shape_is_the_incomplete_beta_function():
    rng = np.random.default_rng(1)
    c, d = rng.permuted([10 ** rng.uniform(-2, 1.68, 5_000), 10 ** rng.uniform(-2, 9, 5_000)], axis=0)
    p = special.betaincinv(c, d, special.ndtr(rng.uniform(-6, 6, 5_000)))
    p[:500] = rng.choice([0, 1e-300, 0.5, 1], 500)
    np.testing.assert_allclose(beta_above(c, d, p), special.betaincc(c, d, p), rtol=0, atol=2e-7)
