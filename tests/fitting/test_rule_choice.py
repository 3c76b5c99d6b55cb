"""The default fit is the maximum of the true likelihood, and all that follows uses its rule."""

import functools

import numpy as np
import pandas as pd
import pytest
from assays import MIXED, colonies, numerical_gradient, survival
from catalogue import CATALOGUE, fitted
from numpy.testing import assert_allclose
from scipy import special, stats

import tlsmixed as tm
from tlsmixed.engine import shards
from tlsmixed.engine.integration.quadrature import Quadrature
from tlsmixed.engine.marginal import Marginal

HELD = {"low": 0.02, "up": 0.98}
BINARY = "y ~ x + (1 | g)"
U = np.linspace(-7, 7, 561)[:, None]
LOG_PRIOR = stats.norm.logpdf(U) + np.log(U[1] - U[0])


def on_grid(logs, labels):
    """The log of each group's joint probability with each value in `U`, from its rows' log likelihoods."""
    return logs @ pd.get_dummies(labels).to_numpy(float) + LOG_PRIOR


def family_heights(data, ctmax, log_z, log_k, sd):
    p = survival(data, ctmax + sd * U, np.exp(log_z), np.exp(log_k))
    return on_grid(np.log(np.where(data["survived"] == 1, p, 1 - p)), data["colony"])


def binary_likelihood(data, params):
    eta = params[0] + params[1] * data["x"].to_numpy() + params[2] * U
    heights = on_grid(special.log_expit((2 * data["y"].to_numpy() - 1) * eta), data["g"])
    return special.logsumexp(heights, axis=0).sum()


def distance(result, truth, params=None):
    """The Newton step to the maximum of `truth`, in the result's standard errors."""
    slope = numerical_gradient(truth, (result.params if params is None else params).to_numpy())
    return np.sqrt(slope @ result.cov_params().to_numpy() @ slope)


@functools.cache
def families():
    design = {"temps": [34.5, 37], "durations": [40, 100], "total": 1, "replicates": 1}
    data = tm.simulate_tls(**design, n_groups=100, sd_ctmax=1, k=8, seed=8)
    return data, tm.tls(MIXED, data, tref=60, fixed=HELD).fit()


def pairs(seed=0):
    rng, g = np.random.default_rng(seed), np.arange(240) // 3
    x = rng.normal(size=240)
    return pd.DataFrame({"g": g, "x": x, "y": rng.binomial(1, special.expit(x + rng.normal(0, 2, 80)[g]))})


@functools.cache
def binary():
    return tm.glmm(BINARY, pairs(), "binomial").fit()


@pytest.fixture
def rules(monkeypatch):
    """The name of the rule behind each evaluation of a likelihood."""
    names, evaluate = [], Marginal.__call__

    def noted(self, *arguments, **options):
        names.append(self.rule.name)
        return evaluate(self, *arguments, **options)

    monkeypatch.setattr(Marginal, "__call__", noted)
    return names


def test_small_families_get_the_true_maximum_where_laplace_is_far_off():
    data, result = families()

    def truth(params):
        return special.logsumexp(family_heights(data, *params), axis=0).sum()

    assert result.converged
    assert result.llf == pytest.approx(truth(result.params), abs=1e-4)
    assert distance(result, truth) < 0.05
    hessian = numerical_gradient(lambda x: numerical_gradient(truth, x, 1e-4), result.params.to_numpy(), 1e-4)
    assert_allclose(
        result.model.fit(calibration="none").bse, np.sqrt(np.linalg.inv(-hessian).diagonal()), rtol=1e-3
    )
    laplace = result.model.fit_quietly(nagq=1)
    assert (np.abs(laplace.params - result.params) / result.bse).max() > 2
    assert truth(laplace.params) < result.llf - 0.25


def test_a_few_large_colonies_keep_laplace():
    result = colonies()
    exact = result.model.fit(nagq="quadrature")
    assert result.fit.nagq == 1
    assert (np.abs(exact.params - result.params) / exact.bse).max() < 0.05


def test_a_normal_linear_model_with_a_held_sigma_needs_no_better_rule(rules):
    data = CATALOGUE["slopes"].data()
    result = tm.glmm("y ~ x + (1 | g)", data.assign(y=data["x"] + data["g"]), fixed={"sigma": 1e-5}).fit()
    assert set(rules) == {"Laplace"}
    assert result.fit.integration_error == 0


def test_effects_are_conditional_means_and_sds():
    data, result = families()
    weights = special.softmax(family_heights(data, *result.params), axis=0)
    effects = result.params.iloc[-1] * U[:, 0]
    mean, found = effects @ weights, result.ranef().sort_values("level")
    assert_allclose(found["estimate"], mean, atol=1e-4)
    assert_allclose(found["cond_sd"], np.sqrt(effects**2 @ weights - mean**2), atol=1e-4)


@pytest.mark.parametrize("nagq", [11, "quadrature"])
def test_independent_traits_are_separate_models(nagq):
    both = pd.concat([pairs(0).assign(trait="a"), pairs(1).assign(trait="b")], ignore_index=True)
    formula = "y ~ 0 + trait + trait:x + indep(0 + trait | g)"
    together = tm.glmm(formula, both, "binomial").fit(nagq=nagq)
    apart = [tm.glmm(BINARY, pairs(seed), "binomial").fit(nagq=nagq) for seed in (0, 1)]
    assert together.llf == pytest.approx(sum(each.llf for each in apart), abs=1e-5)
    assert_allclose(together.params.iloc[-2:], [each.params.iloc[-1] for each in apart], rtol=1e-3)


def test_fits_are_compared_on_one_rule():
    small = tm.glmm("y ~ 1 + (1 | g)", pairs(), "binomial")
    exact = small.fit(nagq="quadrature")
    table = tm.compare(small.fit(nagq=1), binary())
    assert_allclose(
        table["llf"], [exact.llf, binary_likelihood(pairs(), binary().params.to_numpy())], atol=1e-4
    )
    assert binary().compare_lr_test(small.fit(nagq=1))[0] == pytest.approx(
        2 * (binary().llf - exact.llf), abs=1e-4
    )


@pytest.mark.parametrize(
    ("name", "rule"), [("sires and dams", "quadrature"), ("matings", "expectation propagation")]
)
def test_the_rule_is_named_and_saved(name, rule, tmp_path):
    result = fitted(name)
    result.save(tmp_path / "fit.zip")
    loaded = tm.load(tmp_path / "fit.zip")
    assert rule in str(loaded.summary())
    assert loaded.llf == pytest.approx(result.llf, abs=1e-5)
    assert_allclose(loaded.bse, result.bse, rtol=0.01)
    assert_allclose(loaded.ranef()["estimate"], result.ranef()["estimate"], atol=1e-4)


def test_profiles_end_where_the_true_likelihood_has_fallen_by_the_cutoff():
    result = binary().model.fit(calibration="none")
    upper = result.confint("x").loc["x", "upper"]
    data = pairs()
    held = tm.glmm("y ~ 1 + offset(o) + (1 | g)", data.assign(o=upper * data["x"]), "binomial").fit().params
    fall = result.llf - binary_likelihood(data, [held.iloc[0], upper, held.iloc[1]])
    assert 2 * fall == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.01)


def test_the_bootstrap_uses_the_fits_rule(rules):
    result = binary()
    rules.clear()
    result.bootstrap(5, seed=1)
    assert set(rules) == {Quadrature.name}


def test_priors_multiply_the_true_likelihood():
    data, result = pairs(), binary().model.fit(priors={"x": tm.priors.Normal(0, 0.3)})
    assert result.params["x"] < binary().params["x"] - binary().bse["x"]
    assert distance(result, lambda p: binary_likelihood(data, p) + stats.norm.logpdf(p[1], 0, 0.3)) < 0.05


def test_the_restricted_fit_adjusts_the_true_likelihood(rules):
    """Laplace's SD is well below the true one, and the restricted one is a little above."""
    full, laplace = binary(), binary().model.fit(nagq=1)
    result, sd = full.model.fit(reml=True), "sd(Intercept|g)"
    assert rules[-1] == Quadrature.name
    assert laplace.params[sd] + 0.3 * full.bse[sd] < full.params[sd]
    assert full.params[sd] < result.params[sd] < full.params[sd] + 0.5 * full.bse[sd]


def test_many_fits_are_default_fits():
    both = pd.concat([pairs(0).assign(trait="a"), pairs(1).assign(trait="b")], ignore_index=True)
    table = tm.fit_many(tm.glmm, BINARY, both, "trait", parm="x", method="wald", family="binomial")
    assert table["estimate"].iloc[0] == pytest.approx(binary().params["x"], abs=1e-4)


@pytest.mark.parametrize(("nagq", "rule"), [("auto", "quadrature"), (1, "Laplace"), (9, "9 nodes")])
def test_a_study_of_coverage_integrates_as_its_source_did(nagq, rule, rules):
    source = binary().model.fit(nagq=nagq)
    rules.clear()
    tm.coverage(source, "x", method="wald", nsim=2, seed=1)
    assert rules[-1] == rule


def test_an_error_that_no_rule_removes_is_reported_with_its_size():
    """Rare failures in a few large, crossed groups leave densities that no normal one fits."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(360) // 12, "h": np.resize(np.arange(12), 360)})
    data["y"] = rng.binomial(
        1, special.expit(rng.normal(0, 8, 30)[data["g"]] + rng.normal(size=12)[data["h"]])
    )
    result = tm.glmm("y ~ 1 + (1 | g) + (1 | h)", data, "binomial").fit_quietly()
    (message,) = result.diagnostics.query("code == 'integration_inexact'")["message"]
    assert f"about {result.fit.integration_error:.2g} standard errors" in message
    assert "integration_inexact" not in set(fitted("matings").diagnostics["code"])


@pytest.mark.parametrize("nagq", ["auto", "ep"])
@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g/h)"])
def test_shards_and_threads_change_nothing(terms, nagq, monkeypatch):
    data = CATALOGUE["sires and dams"].data().sample(frac=1, random_state=0)
    whole = tm.glmm(f"y ~ x + {terms}", data, "binomial").fit(nagq)
    monkeypatch.setattr(shards, "SHARD_ROWS", 90)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    cut = tm.glmm(f"y ~ x + {terms}", data, "binomial").fit(nagq)
    assert len(cut.fit.marginal.shards) > 1
    assert cut.fit.nagq == whole.fit.nagq != 1
    assert cut.llf == pytest.approx(whole.llf, abs=1e-5)
    assert_allclose(cut.bse, whole.bse, rtol=5e-3)
    pd.testing.assert_frame_equal(cut.ranef(), whole.ranef(), rtol=1e-3, atol=1e-3)


def test_a_mean_that_random_effects_take_out_of_range_is_fitted_and_saved(tmp_path):
    rng, g = np.random.default_rng(1), np.arange(160) // 4
    data = pd.DataFrame({"g": g, "y": rng.poisson(np.maximum(rng.normal(2, 1.5, 40), 0)[g])})
    result = tm.glmm("y ~ 1 + (1 | g)", data, "poisson", "identity").fit()

    def truth(params):
        mean = np.maximum(params[0] + params[1] * U, 0)
        heights = stats.poisson.logpmf(data["y"].to_numpy(), mean).clip(-1e3)
        return special.logsumexp(on_grid(heights, g), axis=0).sum()

    assert result.converged
    assert distance(result, truth) < 0.05
    assert result.fittedvalues.min() == 0
    assert np.isfinite(result.resid_pearson).all()
    assert result.get_prediction().summary_frame().min().min() >= 0
    result.save(tmp_path / "fit.zip")
    assert tm.load(tmp_path / "fit.zip").llf == pytest.approx(truth(result.params.to_numpy()), abs=0.01)


def test_a_group_of_zeros_under_the_identity_link_is_fitted():
    """Its mode lies on the edge of the range, where Laplace's approximation has no value."""
    data = pd.DataFrame({"g": np.arange(120) // 40, "y": np.r_[np.zeros(40), np.resize([3, 4, 5], 80)]})
    result = tm.glmm("y ~ 1 + (1 | g)", data, "poisson", "identity").fit()
    mean = np.maximum(result.params.iloc[0] + result.params.iloc[1] * U, 0)
    heights = on_grid(stats.poisson.logpmf(data["y"].to_numpy(), mean).clip(-1e3), data["g"])
    assert result.converged
    assert result.llf == pytest.approx(special.logsumexp(heights, axis=0).sum(), abs=0.01)


def test_many_effects_in_a_group_take_no_grid(rules):
    data = pairs().assign(g=lambda d: d["g"] // 4, k=np.resize(list("abcde"), 240))
    assert tm.glmm("y ~ x + (0 + k | g)", data, "binomial").fit().converged
    assert set(rules) == {"Laplace", "expectation propagation"}


def test_the_error_beside_cusps_in_two_dimensions_is_reported():
    rng, g = np.random.default_rng(0), np.arange(80) // 8
    temp = np.resize(np.linspace(8, 40, 8), 80)

    def curve(tmax, rmax):
        x = np.clip(temp / tmax, 0, 1)
        return rmax * (x / 0.8) ** 2 * np.sqrt((1 - x) / 0.2)

    y = rng.normal(curve(rng.normal(38, 2, 10)[g], rng.lognormal(2.3, 0.2, 10)[g]), 0.8)
    formula = "y ~ temp(temp); Tmax + log_rmax ~ (1 | g)"
    result = tm.tpc(formula, {"y": y, "temp": temp, "g": g}, curve="briere", fixed={"Tmin": 0}).fit_quietly(
        calibration="none"
    )
    tmax, u = np.arange(31.001, 47, 0.05)[:, None, None], np.linspace(-4, 4, 33)[:, None]

    def truth(p):
        heights = -(((y - curve(tmax, np.exp(p[1] + p[3] * u))) / p[4]) ** 2) / 2 - np.log(p[4])
        heights = heights.reshape(len(tmax), len(u), 10, 8).sum(axis=-1)
        return special.logsumexp(heights + stats.norm.logpdf(tmax, p[0], p[2]) - u**2 / 2, axis=(0, 1)).sum()

    assert distance(result, truth) > 0.15
    assert "integration_inexact" in set(result.diagnostics["code"])


def test_the_first_climb_does_not_bounce_off_an_asymptotes_limit(capsys):
    data = tm.simulate_tls(n_groups=100, sd_ctmax=1.5, replicates=1, seed=1)
    formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
    assert tm.tls(formula, data, family="binomial", tref=60).fit_quietly(disp=True).converged
    assert len(capsys.readouterr().out.splitlines()) <= 4
