"""Beta responses that all lie near an end of their range."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import tlsmixed as tm


def shares(size):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=80), "g": np.arange(80) % 8})
    mean, phi = special.expit(special.logit(size) + 0.4 * data.x), 30 / size
    return data.assign(y=rng.beta(phi * mean, phi * (1 - mean)))


@pytest.mark.parametrize("family", ["beta", "inflated_beta", "ordered_beta"])
@pytest.mark.parametrize("size", [2e-3, 1e-5, 1e-8])
@pytest.mark.parametrize("response", ["y", "I(1 - y)"])
def test_they_are_fitted_as_they_are(family, size, response):
    data = shares(size)
    res = tm.glmm(f"{response} ~ x", data, family).fit()
    sign = 1 if response == "y" else -1
    mean, phi = special.expit(sign * (res.params["Intercept"] + res.params["x"] * data.x)), res.params["phi"]
    assert res.converged
    assert res.llf == pytest.approx(stats.beta.logpdf(data.y, mean * phi, (1 - mean) * phi).sum(), abs=1e-3)
    assert sign * res.params["x"] == pytest.approx(0.4, abs=3 * res.bse["x"])
    assert res.bse["x"] == pytest.approx(1 / np.sqrt(30 * 80), rel=0.3)


def test_a_zero_is_never_moved_past_another_value():
    data = shares(1e-5)
    assert tm.glmm("y ~ x", data.assign(y=[0, *data.y[1:]]), "beta").endog[0] == data.y[1:].min()
    assert tm.glmm("y ~ x", data.assign(y=[0, *data.y[1:] + 0.1]), "beta").endog[0] == 0.001
