"""Deviance and quantile residuals, against statsmodels and closed forms."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catalogue import CATALOGUE, fitted, layout
from scipy import special, stats

import tlsmixed as tm


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    frame = layout(rng, 30, 20)[0].set_axis(np.arange(600)[::-1])
    mean = np.exp(0.3 + frame.x)
    return frame.assign(
        count=rng.poisson(mean), amount=rng.gamma(3, mean / 3), n=4, y=rng.binomial(4, special.expit(frame.x))
    )


def test_deviance_residuals_are_statsmodels(data):
    families = sm.families
    poisson = smf.glm("count ~ x", data, family=families.Poisson()).fit()
    ours = tm.glmm("count ~ x", data, "poisson").fit().resid_deviance
    assert ours.index.equals(data.index)
    assert ours.to_numpy() == pytest.approx(poisson.resid_deviance.to_numpy(), abs=1e-5)
    binomial = smf.glm("y + I(n - y) ~ x", data, family=families.Binomial(families.links.Probit())).fit()
    ours = tm.glmm("y | trials(n) ~ x", data, "binomial", link="probit").fit().resid_deviance
    assert ours.to_numpy() == pytest.approx(binomial.resid_deviance.to_numpy(), abs=1e-5)
    gamma = smf.glm("amount ~ x", data, family=families.Gamma(families.links.Log())).fit()
    results = tm.glmm("amount ~ x", data, "gamma").fit()
    scaled = gamma.resid_deviance.to_numpy() * np.sqrt(results.params["shape"])
    assert results.resid_deviance.to_numpy() == pytest.approx(scaled, abs=1e-4)


def test_those_of_lognormal_event_times():
    results, data = fitted("event times"), CATALOGUE["event times"].data()
    quantile, deviance, cut = results.resid_quantile, results.resid_deviance, data["cut"] == 1
    sigma = results.params["sigma"] * np.log(10)
    errors = np.log(data["t"] / results.fittedvalues) / sigma + sigma / 2
    assert quantile[~cut].to_numpy() == pytest.approx(errors[~cut].to_numpy(), abs=1e-6)
    assert deviance[~cut].to_numpy() == pytest.approx(errors[~cut].to_numpy(), abs=1e-6)
    assert cut.any()
    assert (quantile[cut] > errors[cut]).all()
    assert deviance[cut].to_numpy() == pytest.approx(np.sqrt(-2 * stats.norm.logsf(errors[cut])), abs=1e-5)


def test_quantile_residuals_of_counts_are_normal_only_in_the_right_model(data):
    right = tm.glmm("count ~ x", data, "poisson").fit()
    below, through = (stats.poisson.cdf(data["count"] - k, right.fittedvalues) for k in (1, 0))
    shares = special.ndtr(right.resid_quantile)
    assert ((below <= shares) & (shares <= through)).all()
    assert stats.kstest(shares, "uniform").pvalue > 0.05
    assert right.resid_quantile.equals(right.resid_quantile)
    assert tm.glmm("count ~ 1", data, "poisson").fit().resid_quantile.std() > 1.4
