"""R-squared and intraclass correlations, against closed forms."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from results.fitted_examples import plain, sleep, slopes_fit, strain_fit, strains

import tlsmixed as tm


def icc(res, name="icc"):
    return res.confint(name, method="wald")["estimate"].iloc[0]


def test_least_squares_gives_r_squared():
    assert_allclose(
        tm.glmm("y ~ a + x", plain()).fit().r_squared(), smf.ols("y ~ a + x", plain()).fit().rsquared
    )


def test_random_slopes_follow_johnson():
    # Johnson's (2014) formula, applied to the estimates of lme4 2.0-6.
    assert_allclose(slopes_fit().r_squared(), [0.2786520433, 0.7992188964], 1e-4)


def test_icc_is_each_tiers_share():
    res = tm.glmm("Reaction ~ 1 + (1 | Subject) + (1 | Days)", sleep()).fit()
    shares = res.params[1:].to_numpy() ** 2 / (res.params[1:] ** 2).sum()
    assert_allclose([icc(res, "icc(Subject)"), icc(res, "icc(Days)"), icc(res)], [*shares[:2], 1 - shares[2]])


def test_poisson_adds_the_links_variance():
    res = tm.glmm("count ~ 1 + (1 | g)", plain(), family="poisson").fit()
    intercept, sd = res.params
    expected = sd**2 / (sd**2 + np.log(1 + np.exp(-intercept - sd**2 / 2)))
    assert_allclose([icc(res), *res.r_squared()], [expected, 0, expected], atol=1e-12)


def test_logit_adds_the_links_variance():
    res = tm.glmm("high ~ 1 + (1 | g)", plain().eval("high = count > 3"), family="binomial").fit()
    assert_allclose(icc(res), 1 / (1 + np.pi**2 / 3 / res.params.iloc[1] ** 2))


def test_icc_at_zero_has_a_one_sided_profile():
    data = {"y": [11, 12, 13] * 4, "g": np.repeat(list("abcd"), 3)}
    row = tm.glmm("y ~ 1 + (1 | g)", data).fit_quietly().confint("icc(g)").iloc[0]
    assert (row["estimate"], row["lower"], row["lower_status"]) == (0, 0, "boundary")
    assert 0 < row["upper"] < 1


def test_a_curves_share_is_of_the_response_itself():
    fitted, total = strain_fit().fittedvalues, strains()["total"]
    expected = fitted.var(ddof=0) / (fitted.var(ddof=0) + (fitted * (1 - fitted) / total).mean())
    assert_allclose(strain_fit().r_squared(), expected)


@pytest.mark.parametrize(
    ("family", "variance"), [("lognormal", 1), ("loglogistic", np.pi**2 / 3), ("weibull", np.pi**2 / 6)]
)
def test_event_times_shares_are_of_the_log_time(family, variance):
    rng, temp, line = np.random.default_rng(1), np.repeat([34.0, 36, 38], 40), np.arange(120) % 10
    time = 10 ** ((36 + rng.normal(size=10)[line] - temp) / 3 + rng.normal(0, 0.2, 120))
    data = {"t": time, "temp": temp, "line": line}
    res = tm.tls("t ~ temp(temp); CTmax ~ (1 | line)", data, family, tref=1).fit()
    z, sd, sigma = res.confint(["z", "sd(CTmax.Intercept|line)", "sigma"], method="wald")["estimate"]
    parts = np.array([temp.var() / z**2, sd**2 / z**2, variance * sigma**2])
    assert_allclose(res.r_squared(), parts.cumsum()[:2] / parts.sum(), 1e-6)
