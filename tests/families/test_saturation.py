"""Rows whose probability is 0 or 1 to every digit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm


def doses():
    """Simulated batches, in which the last dose kills all."""
    rng = np.random.default_rng(3)
    data = pd.DataFrame([(g, x) for g in range(8) for x in (0, 5, 10, 15, 20, 30, 50)], columns=["g", "x"])
    p = np.clip(-np.expm1(-np.exp(-2 + 0.12 * data.x + rng.normal(0, 0.4, 8)[data.g])), 0, 1 - 1e-12)
    return data.assign(n=50, y=rng.binomial(50, rng.beta(15 * p, 15 * (1 - p))))


@pytest.mark.parametrize(("link", "top"), [("cloglog", 100), ("cloglog", 10_000), ("probit", 1_000)])
def test_a_dose_that_kills_all_adds_nothing(link, top):
    data = doses()
    with_it, without = (
        tm.glmm("y | trials(n) ~ x + (1 | g)", each, "beta_binomial", link=link).fit(nagq=1)
        for each in (data.assign(x=data.x.replace(50, top)), data[data.x < 50])
    )
    pd.testing.assert_series_equal(with_it.params, without.params, rtol=1e-4)
    assert with_it.confint("x")["upper"].iloc[0] == pytest.approx(
        without.confint("x")["upper"].iloc[0], rel=1e-2
    )


def test_survivors_of_a_dose_that_should_kill_all_keep_their_probability():
    model = tm.glmm("y | trials(n) ~ 1", {"y": [7, 9, 10], "n": [10] * 3}, "beta_binomial", link="cloglog")
    q = np.exp(-np.exp(5.0))  # about 1e-65
    exact = stats.betabinom.logpmf([3, 1, 0], 10, 4 * q, 4).sum()
    assert model.loglike([5.0, 4.0]) == pytest.approx(exact, rel=1e-9)
