"""Penalised fits, against closed forms and scipy's searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from assays import AXES, colonies
from scipy import optimize, special, stats

import tlsmixed as tm
from tlsmixed.priors import (
    Beta,
    Chung,
    Exponential,
    Firth,
    Fixed,
    Gamma,
    Laplace,
    MultivariateNormal,
    Normal,
    Ridge,
    Uniform,
)

Z = special.ndtri(0.975)
SD = "sd(Intercept|g)"
LIMITS = ["lower", "upper"]


def line(n=12):
    rng = np.random.default_rng(0)
    x, w = rng.normal(2, 1, n), rng.normal(0, 30, n)
    return pd.DataFrame({"x": x, "w": w, "y": 1 + 0.8 * x + rng.normal(0, 1, n)})


def known_sigma(formula="y ~ x", data=None):
    return tm.glmm(formula, line() if data is None else data, fixed={"sigma": 1.0})


def conjugate(data, columns, mean, precision):
    design = np.column_stack([np.ones(len(data)), data[columns]])
    covariance = np.linalg.inv(design.T @ design + precision)
    return covariance @ (design.T @ data["y"] + precision @ mean), covariance


def one_way(sd=0.0, groups=6, size=5):
    rng = np.random.default_rng(3)
    y = rng.normal(0, 1, (groups, size))
    y += rng.normal(0, sd, (groups, 1)) - 0.7 * y.mean(axis=1, keepdims=True)
    return y, tm.glmm("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(groups), size)})


def one_way_llf(y, sd, sigma, reml):
    (groups, size), means = y.shape, y.mean(axis=1)
    between = sigma**2 + size * sd**2
    squares = ((y - means[:, None]) ** 2).sum() / sigma**2 + size * groups * means.var() / between
    full = -(y.size * np.log(2 * np.pi) + groups * np.log(sigma ** (2 * size - 2) * between) + squares) / 2
    return full + reml * np.log(2 * np.pi * between / y.size) / 2


def test_a_normal_prior_gives_the_conjugate_answer():
    data, res = line(), known_sigma().fit(calibration="none", priors={"x": Normal(0.2, 0.25)})
    mean, covariance = conjugate(data, ["x"], [0, 0.2], np.diag([0, 16.0]))
    np.testing.assert_allclose(res.params, mean, rtol=1e-7)
    np.testing.assert_allclose(res.cov_params(), covariance, rtol=1e-6)
    limits = mean[:, None] + Z * np.outer(np.sqrt(covariance.diagonal()), [-1, 1])
    for method, tolerance in ("wald", 1e-6), ("profile", 1e-4), ("bootstrap", 0.1):
        table = res.confint(method=method, nboot=1500, seed=0)
        np.testing.assert_allclose(table[LIMITS], limits, atol=tolerance)
    plain = stats.norm.logpdf(data["y"], mean[0] + mean[1] * data["x"]).sum()
    assert res.llf == pytest.approx(plain) == res.model.loglike(res.params)
    assert res.penalised_llf == pytest.approx(plain - 8 * (mean[1] - 0.2) ** 2)
    assert res.priors.loc["x", "share"] == pytest.approx(16 * covariance[1, 1])
    band = res.get_prediction({"x": [3.0]})
    assert band.se_mean[0] == pytest.approx(np.sqrt([1, 3] @ covariance @ [1, 3]))


def test_a_joint_normal_prior_is_conjugate_too():
    cov = np.array([[0.5, -0.2], [-0.2, 0.3]])
    res = known_sigma().fit(priors={("Intercept", "x"): MultivariateNormal([0, 1], cov)})
    np.testing.assert_allclose(res.params, conjugate(line(), ["x"], [0, 1], np.linalg.inv(cov))[0])


def test_reml_integrates_the_coefficients_over_their_prior():
    y, model = one_way(1.5)
    res = model.fit(priors={"Intercept": Normal(y.mean(), 0.3)})

    def deviance(logs):
        cov = np.kron(np.eye(6), np.exp(2 * logs[0]) + np.exp(2 * logs[1]) * np.eye(5)) + 0.09
        return -stats.multivariate_normal.logpdf(y.ravel() - y.mean(), cov=cov)

    np.testing.assert_allclose(res.params[1:], np.exp(optimize.minimize(deviance, [0, 0]).x), rtol=1e-3)


@pytest.mark.parametrize("standardise", [True, False])
def test_ridge_is_ridge_regression(standardise):
    data = line()
    res = known_sigma("y ~ x + w").fit(priors=Ridge(0.5, standardise=standardise))
    spreads = data[["x", "w"]].var(ddof=0) if standardise else [1, 1]
    expected = conjugate(data, ["x", "w"], np.zeros(3), 4 * np.diag([0, *spreads]))[0]
    np.testing.assert_allclose(res.params, expected, rtol=1e-7)


@pytest.mark.parametrize("kind", ["tls", "lmm", "tpc", "nlmm"])
def test_a_vague_prior_changes_nothing(kind):
    temp = np.repeat(np.arange(8.0, 38, 4), 4)
    rate = (temp - 4) * (39 - temp) / 30 + np.random.default_rng(0).normal(0, 0.3, len(temp))
    plain, name = {
        "tls": lambda: (colonies(), "z"),
        "lmm": lambda: (one_way(1.5)[1].fit(), "Intercept"),
        "tpc": lambda: (tm.tpc("r ~ temp(t)", {"r": rate, "t": temp}, curve="quadratic").fit(), "Topt"),
        "nlmm": lambda: (tm.nlmm("y ~ a * exp(b * x)", line(), {"a": 1, "b": 0.3}).fit(), "b"),
    }[kind]()
    res = plain.model.fit(priors={name: Normal(1, 1e5)})
    assert res.penalised and not plain.penalised
    assert res.llf == pytest.approx(plain.llf, abs=1e-4)
    np.testing.assert_allclose(res.params, plain.params, rtol=1e-3)
    np.testing.assert_allclose(res.bse, plain.bse, rtol=5e-3)
    np.testing.assert_allclose(res.confint(name)[LIMITS], plain.confint(name)[LIMITS], rtol=2e-3)


@pytest.mark.parametrize("events", [(0, 7), (3, 5), (0, 9)])
def test_firth_adds_a_half_to_each_cell(events):
    table = {"s": events, "n": [11, 9], "x": [0, 1]}
    res = tm.glmm("s | trials(n) ~ x", table, "binomial").fit(calibration="none", priors=Firth())
    yes, no = np.add(events, 0.5), np.subtract(table["n"], events) + 0.5
    odds = np.log(yes / no)
    np.testing.assert_allclose(res.params, [odds[0], odds[1] - odds[0]], atol=1e-5)
    assert res.bse["x"] == pytest.approx(np.sqrt((1 / yes + 1 / no).sum()), rel=1e-3)

    def augmented(slope):
        def loss(intercept):
            eta = intercept + np.array([0, slope])
            return yes @ np.logaddexp(0, -eta) + no @ np.logaddexp(0, eta)

        return 2 * optimize.minimize_scalar(loss).fun

    for end in res.confint("x").iloc[0][LIMITS]:
        assert augmented(end) - augmented(res.params["x"]) == pytest.approx(Z**2, abs=5e-3)


def test_firth_under_complete_separation_by_a_covariate():
    design, y = np.c_[np.ones(10), np.arange(10.0)], np.arange(10) > 3

    def loss(beta):
        p = special.expit(design @ beta)
        information = (design.T * p * (1 - p)) @ design
        return -stats.bernoulli.logpmf(y, p).sum() - np.linalg.slogdet(information)[1] / 2

    res = tm.glmm("y ~ x", {"y": 1 * y, "x": design[:, 1]}, "binomial").fit(priors=Firth())
    best = optimize.minimize(loss, [0, 0])
    np.testing.assert_allclose(res.params, best.x, rtol=1e-3)
    assert res.penalised_llf == pytest.approx(-best.fun)


@pytest.mark.parametrize("reml", [False, True])
def test_chungs_penalty_keeps_an_sd_off_zero(reml):
    y, model = one_way()
    assert model.fit(reml=reml).params[SD] == 0
    res = model.fit(reml=reml, priors=Chung())
    best = optimize.minimize(lambda logs: -one_way_llf(y, *np.exp(logs), reml) - logs[0], [0, 0])
    np.testing.assert_allclose(res.params[[SD, "sigma"]], np.exp(best.x), rtol=1e-3)
    assert res.llf == pytest.approx(one_way_llf(y, *res.params[[SD, "sigma"]], reml), abs=1e-6)
    row = res.confint(SD).iloc[0]
    assert 0 < row["lower"] < row["estimate"] < row["upper"] < np.inf
    with pytest.warns(tm.DiagnosticWarning, match="may run short"):
        assert res.bootstrap(40, seed=0).confint(SD)["upper"].iloc[0] > 0


def test_chungs_penalty_on_correlated_effects_is_half_a_log_determinant():
    rng, x = np.random.default_rng(1), np.tile(np.arange(5.0), 8)
    data = {"x": x, "g": np.repeat(np.arange(8), 5), "y": x + rng.normal(size=40)}
    res = tm.glmm("y ~ x + (1 + x | g)", data).fit(reml=False, priors=Chung())
    assert res.converged
    assert res.penalised_llf - res.llf == pytest.approx(np.linalg.slogdet(res.cov_re)[1] / 2, abs=1e-5)


def test_a_prior_may_leave_an_sd_at_zero():
    res = one_way()[1].fit(reml=False, priors={SD: Exponential(1)})
    assert res.converged and res.params[SD] == 0
    assert res.confint(SD).iloc[0][["lower_status", "upper_status"]].tolist() == ["boundary", "crossed"]


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_an_estimate_rests_on_the_end_of_a_uniform_prior(method):
    data, res = line(), known_sigma().fit(calibration="none", priors={"x": Uniform(-3, 0.3)})
    assert res.converged and 0.3 - 1e-4 < res.params["x"] <= 0.3
    assert res.params["Intercept"] == pytest.approx((data["y"] - 0.3 * data["x"]).mean(), abs=1e-3)
    assert np.isnan(res.bse["x"]) and "prior_dominates" in set(res.diagnostics["code"])
    table = res.confint(["x", "-2 * x"], method=method, nboot=100, seed=0)
    assert (table["upper"].iloc[0], table["upper_status"].iloc[0]) == (0.3, "boundary")
    assert (table["lower"].iloc[1], table["lower_status"].iloc[1]) == (-0.6, "boundary")
    if method == "profile":
        (_, slope), covariance = conjugate(data, ["x"], np.zeros(2), np.zeros((2, 2)))
        lower = slope - np.sqrt((slope - 0.3) ** 2 + Z**2 * covariance[1, 1])
        assert table["lower"].iloc[0] == pytest.approx(lower, abs=1e-3)


def test_bounded_priors_that_exclude_the_start():
    plain = colonies()
    res = plain.model.fit(priors={"z": Uniform(5, 7), "sd(CTmax.Intercept|colony)": Uniform(0, 0.5)})
    held = tm.tls(
        plain.model.formula,
        tm.simulate_tls(n_groups=10, sd_ctmax=1.2, replicates=1, phi=25, seed=4),
        tref=60,
        fixed={"z": 5, "sd(CTmax.Intercept|colony)": 0.5},
    )
    assert res.converged and res.llf == pytest.approx(held.fit().llf, abs=0.01)
    row = res.confint("z").iloc[0]
    assert (row["lower"], row["upper_status"]) == (5, "crossed")


def test_a_ridge_that_leans_gently_on_a_wall():
    """Four temperatures leave a ridge, along which only beta's prior pushes Tmax."""
    temp = np.repeat([14.0, 22, 28, 34], 4)
    rate = np.repeat([2.9, 8.2, 9.8, 6.0], 4) + np.random.default_rng(0).normal(0, 0.3, 16)
    data, priors = {"r": rate, "t": temp}, {"beta": Gamma(0.35, 0.2)}
    res = tm.tpc("r ~ temp(t)", data).fit(priors=priors | {"Tmax": Uniform(40, 45)})
    held = tm.tpc("r ~ temp(t)", data, fixed={"Tmax": 40}).fit(priors=priors)
    assert np.isnan(res.bse["Tmax.Intercept"])
    for ours, theirs in (res.params, held.params), (res.bse, held.bse):
        np.testing.assert_allclose(ours[theirs.index], theirs, rtol=0.03)
    assert res.dfs["log_rmax.Intercept"] == pytest.approx(11, abs=1)


@pytest.mark.parametrize("prior", [Beta(2, 6), Gamma(0.2, 0.1), stats.triang(0.1, 0, 2)])
def test_the_mode_under_a_density_that_falls_to_zero(prior):
    data, density = line(), getattr(prior, "scipy", prior)
    x, y = data["x"] - data["x"].mean(), data["y"] - data["y"].mean()
    best = optimize.minimize_scalar(
        lambda b: ((y - b * x) ** 2).sum() / 2 - density.logpdf(b), bounds=(0.001, 0.999)
    )
    assert known_sigma().fit(priors={"x": prior}).params["x"] == pytest.approx(best.x, abs=1e-4)


def test_a_prior_rescues_a_design_with_one_duration():
    data = tm.simulate_tls(temps=np.arange(35, 42.1, 0.5), durations=[15], n_groups=1, seed=1)
    model = tm.tls(AXES, data, "binomial", tref=60, fixed={"low": 0.02, "up": 0.98})
    assert "not_identified" in set(model.fit().diagnostics["code"])
    res = model.fit(calibration="none", priors={"z": Normal(4, 0.5)})
    assert {"prior_dominates", "not_identified"} & set(res.diagnostics["code"]) == {"prior_dominates"}
    assert res.priors.loc["z", "share"] == pytest.approx(1, abs=1e-3)
    table = res.confint(["z", "CTmax"])
    np.testing.assert_allclose(table.loc["z", LIMITS].astype(float), [4 - Z / 2, 4 + Z / 2], atol=1e-3)
    assert table.loc["CTmax", "lower"] < 36 < table.loc["CTmax", "upper"] < 37
    drawn = res.confint(["z", "CTmax"], method="bootstrap", nboot=300, seed=0)
    np.testing.assert_allclose(drawn[LIMITS], table[LIMITS], atol=0.3)


def test_a_penalised_fit_is_labelled_kept_and_repeated():
    model, priors = tm.glmm("y ~ x", line()), {"x": Normal(0, 0.2)}
    res = model.fit(priors=priors)
    priors.clear()
    text = str(res.summary())
    assert "penalised ML" in text and "Normal(mean=0, sd=0.2)" in text and "penalised" in repr(res)
    assert "AIC" not in text and "credible" not in text
    for other in pickle.loads(pickle.dumps(res)), res.refit(model.endog):
        pd.testing.assert_frame_equal(other.confint(), res.confint())
    assert not model.fit(priors=priors).penalised
    small = tm.glmm("y ~ 1", line()).fit()
    for call in (
        lambda: res.aic,
        lambda: res.bic,
        lambda: res.compare_lr_test(small),
        lambda: tm.compare(small, res),
    ):
        with pytest.raises(ValueError, match="not valid for a penalised fit"):
            call()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"slope": Normal(0, 1)}, "prior on 'slope'"),
        (Normal(0, 1), "must be a mapping"),
        ({"Intercept": Fixed(1)}, "fixed="),
        ({"Intercept": Laplace(0, 1)}, "kink"),
        ({SD: Gamma(1, 5)}, "infinite at a limit"),
        (Firth(), "binomial"),
        (Ridge(1), "nothing to shrink"),
        (Chung(6), "only 6 levels"),
    ],
)
def test_priors_that_cannot_work_are_refused(priors, message):
    with pytest.raises(ValueError, match=message):
        one_way()[1].fit(priors=priors)
