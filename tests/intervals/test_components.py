"""The limits that `conf_int` and `summary` give to SDs, correlations and dispersions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tlsmixed as tm
from tlsmixed.intervals import components

SD, COR = "sd(Intercept|g)", "cor(Intercept,x|g)"


def grouped(groups, size, sd, seed=1, slope=0.0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x, (a, b) = np.tile(np.linspace(-1, 1, size), groups), rng.normal(size=(2, groups))[:, g]
    mean = sd * a + slope * b * x
    counts = rng.poisson(np.exp(1.5 + mean) * rng.gamma(5, 0.2, len(g)))
    return pd.DataFrame({"g": g, "w": g % 2, "x": x, "y": rng.normal(mean), "count": counts})


def assert_is_profile(res, names, within):
    profile = res.confint(names)[["lower", "upper"]].to_numpy()
    gaps = np.abs(res.conf_int().loc[names].to_numpy() - profile) / np.ptp(profile, axis=1, keepdims=True)
    assert gaps.max() < within


@pytest.fixture
def no_profile(monkeypatch):
    def refuse(*_):
        raise AssertionError("a profile was started")

    monkeypatch.setattr(components, "profile_interval", refuse)


@pytest.mark.parametrize("sd", [0.0, 0.3, 2.0])
@pytest.mark.parametrize(("formula", "names"), [("(1 | g)", [SD]), ("(1 + x | g)", [SD, "sd(x|g)", COR])])
def test_few_groups_get_the_profile(formula, names, sd):
    assert_is_profile(tm.glmm(f"y ~ x + {formula}", grouped(5, 8, sd, slope=sd)).fit_quietly(), names, 1e-3)


def test_a_colony_sd_and_a_phi_on_their_limits_have_limits_in_the_summary():
    formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
    fits = (
        tm.tls(formula, tm.simulate_tls(n_groups=4, sd_ctmax=0, seed=k), tref=60).fit_quietly()
        for k in range(30)
    )
    names = ["sd(CTmax.Intercept|colony)", "phi"]
    res = next(each for each in fits if list(each.params[names]) == [0, np.inf])
    limits = res.conf_int().loc[names]
    assert_allclose(limits, res.confint(names)[["lower", "upper"]], 1e-3)
    assert all(f"{limit:.4f}" in res.summary().as_text() for limit in (limits.iloc[0, 1], limits.iloc[1, 0]))


@pytest.mark.usefixtures("no_profile")
def test_well_determined_variances_need_no_profile():
    data = grouped(80, 8, 1.0, slope=1.5)
    assert_is_profile(tm.glmm("y ~ x + (1 + x | g)", data).fit(), [SD, "sd(x|g)", COR, "sigma"], 0.06)
    assert_is_profile(
        tm.glmm("count ~ 1 + (1 | g)", grouped(80, 8, 1.0), "negative_binomial").fit(), [SD, "shape"], 0.04
    )


@pytest.mark.usefixtures("no_profile")
def test_the_residual_sd_of_least_squares_allows_for_the_coefficients():
    res = tm.glmm("y ~ C(g)", grouped(40, 2, 0.0)).fit()
    exact = np.sqrt((res.resid**2).sum() / stats.chi2.ppf([0.975, 0.025], 40))
    assert_allclose(res.conf_int().loc["sigma"], exact, 0.015)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize(("groups", "sd"), [(5, 0.0), (5, 0.3), (5, 3.0), (300, 0.0), (300, 0.1)])
@pytest.mark.parametrize("limit", ["_MOST_WORK", "_MOST_STEPS"])
def test_a_profile_that_would_be_slow_gives_way_to_the_closed_form(limit, groups, sd, reml, monkeypatch):
    monkeypatch.setattr(components, limit, 0)
    res = tm.glmm("y ~ w + (1 | g)", grouped(groups, 20, sd)).fit_quietly(reml=reml)
    assert components.summary_interval(res.fit, res.targets(SD)[0], 0.05).method == "closed form"
    assert_is_profile(res, [SD], 0.08)


@pytest.mark.usefixtures("no_profile")
def test_a_large_fit_and_a_weak_one_start_no_profile():
    large = tm.glmm("count ~ x + (1 | g)", grouped(4, 40_000, 0.3), "poisson").fit_quietly()
    data = grouped(6, 10, 0.5).assign(count=lambda rows: rows["count"] * (rows["x"] > -1))
    separated = tm.glmm("count ~ I(x > -1) + (1 | g)", data, "poisson").fit_quietly()
    for res in (large, separated):
        lower, upper = res.conf_int().loc[SD]
        assert 0 < lower < res.params[SD] < upper / 1.5


def test_the_coefficients_of_a_dispersion_from_few_rows_get_the_profile():
    res = tm.glmm("y ~ w; sigma ~ w", grouped(2, 5, 0.0)).fit()
    assert_is_profile(res, ["log_sigma.Intercept", "log_sigma.w"], 1e-3)


def test_other_calibrations_keep_wald_limits():
    res = tm.glmm("y ~ 1 + (1 | g)", grouped(5, 8, 2.0)).fit_quietly(calibration="none")
    reach = stats.norm.ppf([0.025, 0.975]) * res.bse[SD] / res.params[SD]
    assert_allclose(res.conf_int().loc[SD], res.params[SD] * np.exp(reach))


def test_the_means_of_a_dispersion_follow_its_profile():
    res = tm.glmm("y ~ C(w); sigma ~ C(w)", grouped(2, 5, 0.0)).fit()
    default, profile = res.means("w", parm="sigma"), res.means("w", parm="sigma", method="profile")
    assert_allclose(default[["lower", "upper"]], profile[["lower", "upper"]], 1e-3)
    assert set(res.means("w")["method"]) == {"wald"}
