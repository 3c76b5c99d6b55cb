import numpy as np
import pandas as pd
import pytest
from assays import numerical_gradient
from scipy import stats

import tlsmixed as tm
from tlsmixed.engine.gaussian import merged_levels
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.newton import maximise
from tlsmixed.engine.restricted import Restricted

FORMULA = "y | weights(w) ~ x + offset(o) + (1 + x | g) + (1 | h)"
PARAMS = np.array([1.0, 0.5, 1.2, 0.6, -0.4, 0.8, 0.9])


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(size, size=150) for name, size in (("g", 12), ("h", 7))})
    frame = frame.assign(x=rng.normal(size=150), o=rng.normal(size=150), w=rng.uniform(0.5, 2, 150))
    return frame.assign(y=rng.multivariate_normal(*moments(frame, PARAMS)[:2]))


def moments(frame, params):
    """The response's mean and covariance, the random design and the effects' covariance, all dense."""
    b0, b1, s0, s1, r, sh, sigma = params
    g, h = np.eye(12)[frame["g"]], np.eye(7)[frame["h"]]
    z = np.hstack([g, g * frame[["x"]].to_numpy(), h])
    effects = np.diag(np.r_[np.zeros(24), np.full(7, sh**2)])
    effects[:24, :24] = np.kron([[s0**2, r * s0 * s1], [r * s0 * s1, s1**2]], np.eye(12))
    return (
        (b0 + b1 * frame["x"] + frame["o"]).to_numpy(),
        z @ effects @ z.T + np.diag(sigma**2 / frame["w"]),
        z,
        effects,
    )


def test_the_likelihoods_are_the_multivariate_normal(data):
    likelihood = tm.glmm(FORMULA, data).likelihood
    mean, covariance, *_ = moments(data, PARAMS)
    design, x = np.c_[np.ones(150), data["x"]], likelihood.coordinates(PARAMS)
    full = stats.multivariate_normal(mean, covariance).logpdf(data["y"])
    penalty = np.linalg.slogdet(design.T @ np.linalg.solve(covariance, design) / (2 * np.pi))[1] / 2
    assert likelihood.objective()(x).value == pytest.approx(full)
    assert Marginal(likelihood.problem, likelihood.data)(x).value == pytest.approx(full)
    assert likelihood.objective().restricted(likelihood.restriction())(x).value == pytest.approx(
        full - penalty
    )


@pytest.mark.parametrize("reml", [False, True])
def test_the_gradient_is_exact(data, reml):
    likelihood = tm.glmm(FORMULA, data).likelihood
    objective = likelihood.objective().restricted(0.0) if reml else likelihood.objective()
    x = likelihood.coordinates(PARAMS)
    np.testing.assert_allclose(
        objective(x).gradient, numerical_gradient(lambda x: objective(x).value, x), atol=1e-5
    )


def test_the_general_restricted_likelihood_is_reml(data):
    model = tm.glmm(FORMULA, data)
    likelihood, exact = model.likelihood, model.fit()
    general = Marginal(likelihood.problem, likelihood.data)
    anchor = maximise(general, likelihood.start)
    optimum = maximise(Restricted(general, anchor, likelihood.restriction()), anchor.point.x)
    assert optimum.point.value == pytest.approx(exact.llf, abs=1e-6)
    np.testing.assert_allclose(likelihood.params(optimum.point.x), exact.params, atol=1e-3)


def test_blups_and_their_errors(data):
    result = tm.glmm(FORMULA, data).fit(reml=False, calibration="none")

    def blups(params):
        mean, covariance, z, effects = moments(data, params)
        return effects @ z.T @ np.linalg.solve(covariance, data["y"] - mean)

    params = result.params.to_numpy()
    _, covariance, z, effects = moments(data, params)
    given = np.diag(effects - effects @ z.T @ np.linalg.solve(covariance, z @ effects))
    slopes = numerical_gradient(blups, params)
    added = np.einsum("ie,ij,je->e", slopes, result.cov_params(), slopes)
    table = result.ranef().sort_values(["group", "term", "level"])
    np.testing.assert_allclose(table["estimate"], blups(params), atol=1e-8)
    np.testing.assert_allclose(table["cond_sd"], np.sqrt(given), rtol=1e-8)
    np.testing.assert_allclose(table["std_error"], np.sqrt(given + added), rtol=1e-6)


def test_the_covariance_of_effects_that_share_no_row(data):
    fit = tm.glmm(FORMULA, data).fit().fit
    _, covariance, z, effects = moments(data, fit.likelihood.params(fit.x))
    expected = (effects - effects @ z.T @ np.linalg.solve(covariance, z @ effects))[24:, 24:]
    places = fit.conditional.places[1][:, 0]
    found = fit.conditional.covariance(np.repeat(places, 7), np.tile(places, 7))
    np.testing.assert_allclose(
        found.reshape(7, 7) * fit.likelihood.blocks[1].transform ** 2, expected, atol=1e-10
    )


@pytest.mark.parametrize("held", ["sd(Intercept|g)", "sd(x|g)", "sd(Intercept|h)", "sigma"])
def test_holding_a_parameter_at_its_estimate_changes_nothing_else(data, held):
    free = tm.glmm(FORMULA, data).fit()
    result = tm.glmm(FORMULA, data, fixed={held: free.params[held]}).fit()
    assert result.llf == pytest.approx(free.llf, abs=1e-6)
    pd.testing.assert_series_equal(result.params, free.params.drop(held), atol=1e-3)
    assert result.confint(held).iloc[0].tolist()[-2:] == ["fixed", "fixed"]


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + (1 + t | g)"])
def test_merging_levels_of_one_design_changes_nothing(formula, monkeypatch):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"g": np.repeat(np.arange(200), 4), "t": np.tile(np.arange(4.0), 200)}).iloc[2:-1]
    effects = rng.normal(size=(200, 2))[frame["g"]]
    frame["x"] = rng.normal(size=len(frame))
    frame["y"] = effects[:, 0] + effects[:, 1] * frame["t"] + frame["x"] + rng.normal(size=len(frame))
    plain = tm.glmm(formula, frame).fit()
    monkeypatch.setattr(merged_levels, "_WORTHWHILE", 10)
    merged = tm.glmm(formula, frame).fit()
    assert merged.fit.optimum.point.modes.structure.levels[0] < 20
    assert merged.llf == pytest.approx(plain.llf, abs=1e-8)
    pd.testing.assert_frame_equal(merged.confint(), plain.confint(), rtol=1e-4)
    pd.testing.assert_frame_equal(merged.ranef(), plain.ranef(), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("sigma", [1e-4, 1e-5])
def test_variances_keep_their_standard_errors_where_the_effects_dwarf_sigma(sigma):
    rng, (g, h) = np.random.default_rng(1), np.indices((60, 40)).reshape(2, -1)
    y = rng.normal(size=60)[g] + rng.normal(size=40)[h] + sigma * rng.normal(size=len(g))
    result = tm.glmm("y ~ 1 + (1 | g) + (1 | h)", {"y": y, "g": g, "h": h}).fit_quietly()
    expected = 1 / np.sqrt(2 * np.array([59, 39, 59 * 39]))  # of the roots of independent mean squares
    np.testing.assert_allclose((result.bse / result.params).iloc[1:], expected, rtol=0.05)
