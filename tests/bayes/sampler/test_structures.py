"""Posteriors of latent terms, residual terms, held values and clipped means, against direct integration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tlsmixed as tm
from tlsmixed import priors as p

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
RUN = {"draws": 2000, "chains": 2, "seed": 1}
KNOWN_MEANS = {f"trait[{trait}]": p.Fixed(0) for trait in "abc"}


def long(values):
    frame = pd.DataFrame(values, columns=[*"abc"[: values.shape[1]]])
    return frame.rename_axis("g").reset_index().melt("g", var_name="trait").dropna()


def assert_moments(draws, values, log_density):
    """The mean and the SD of the draws are those of a quantity's values on a grid."""
    weights = np.exp(log_density - log_density.max())
    mean = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    assert abs(draws.mean() - mean) < 0.1 * sd
    assert draws.std() == pytest.approx(sd, rel=0.08)


def normal_loglike(rows, covariances):
    squares = np.einsum("...ab,ab", np.linalg.inv(covariances), rows.T @ rows)
    return -(len(rows) * np.linalg.slogdet(covariances)[1] + squares) / 2


@pytest.mark.parametrize("is_residual", [True, False])
def test_loadings_have_the_posterior_of_a_grid_and_the_signs_of_a_fit(is_residual):
    rng = np.random.default_rng(4)
    rows = rng.normal(size=(10, 1)) * [0.4, 1, -0.8] + rng.normal(0, 0.6, (10, 3))
    if is_residual:
        term, fixed = "latent(0 + trait | g)", {f"unique_sd(trait[{trait}]|g)": 0.6 for trait in "abc"}
    else:
        term, fixed = "latent(0 + trait | g, unique=False)", {"sigma": 0.6}
    model = tm.glmm(f"value ~ 0 + trait + {term}", long(rows), fixed=fixed)
    posterior = model.sample(KNOWN_MEANS, **RUN)

    names = [f"loading(trait[{trait}],1|g)" for trait in "abc"]
    prior_sds = posterior.priors["prior"][names].str.extract(r"sd=([\d.]+)")[0].to_numpy(float)
    axis = np.arange(-2.925, 3, 0.15)
    grid = np.stack(np.meshgrid(axis[axis > 0], axis, axis), axis=-1).reshape(-1, 3)
    covariances = grid[:, :, None] * grid[:, None] + 0.36 * np.eye(3)
    log_density = normal_loglike(rows, covariances) + stats.norm.logpdf(grid, 0, prior_sds).sum(axis=1)
    for name, values in zip(names, grid.T, strict=True):
        assert_moments(posterior.draws[name], values, log_density)
    assert_moments(
        posterior.draws_of("cov(trait[b],trait[c]|g)").iloc[:, 0], covariances[:, 1, 2], log_density
    )
    assert posterior.draws[names[0]].min() > 0 and posterior.summary(names)["r_hat"].max() < 1.01
    shared = covariances - 0.36 * np.eye(3)
    effect = np.einsum("nb,nb->n", shared[:, 1], np.linalg.solve(covariances, rows[0][:, None])[..., 0])
    expected = np.average(effect, weights=np.exp(log_density - log_density.max()))
    assert posterior.ranef()["mean"][1] == pytest.approx(expected, abs=0.04)


def test_the_prior_of_loadings_does_not_depend_on_the_order_of_the_traits():
    data = long(np.random.default_rng(0).normal(size=(30, 3)))
    model = tm.glmm("value ~ 0 + trait + latent(0 + trait | g, d=2, unique=False)", data)
    draws = p.draw(
        model, None, [f"cor(trait[{a}],trait[{b}]|g)" for a, b in ("ab", "ac", "bc")], 3000, seed=1
    )
    # Two independent directions in a plane meet at a uniform angle.
    assert all(stats.kstest(np.arccos(draws[name]), "uniform", (0, np.pi)).pvalue > 1e-3 for name in draws)
    with pytest.raises(ValueError, match="sign of a loading"):
        p.draw(model, {"loading(trait[b],1|g)": p.Normal(1, 1)})


def test_a_dependent_residual_with_a_missing_cell():
    rows = np.random.default_rng(2).multivariate_normal([0, 0], [[1, 1.2], [1.2, 4]], 9)
    rows[0, 1] = np.nan
    model = tm.glmm("value ~ 0 + trait + dep(0 + trait | g)", long(rows), fixed={"sd(trait[a]|g)": 1.0})
    stated = {"trait[a]": p.Fixed(0), "trait[b]": p.Fixed(0), "sd(trait[b]|g)": p.HalfNormal(3)}
    posterior = model.sample(stated | {"cor(g)": p.LKJ(3)}, **RUN)

    sd, rho = (each.ravel() for each in np.meshgrid(np.arange(0.2, 9, 0.03), np.arange(-0.99, 1, 0.02)))
    covariances = np.array([[np.ones_like(sd), rho * sd], [rho * sd, sd**2]]).T
    log_density = normal_loglike(rows[1:], covariances) - sd**2 / 18 + 2 * np.log1p(-(rho**2))
    assert_moments(posterior.draws["sd(trait[b]|g)"], sd, log_density)
    assert_moments(posterior.draws["cor(trait[a],trait[b]|g)"], rho, log_density)
    effects, weights = posterior.ranef(), np.exp(log_density - log_density.max())
    assert_allclose(effects["mean"].drop(1), np.delete(rows, 1), atol=1e-8)
    mean, square = rho * sd * rows[0, 0], sd**2 * (1 - rho**2) + (rho * sd * rows[0, 0]) ** 2
    mean, square = np.average([mean, square], axis=1, weights=weights)
    assert effects.loc[1, ["mean", "sd"]].tolist() == pytest.approx(
        [mean, np.sqrt(square - mean**2)], abs=0.1
    )


def test_an_independent_residual_has_the_conjugate_posterior():
    rows = np.random.default_rng(1).normal(0, [1, 20, 0.1], (6, 3))
    model, name = tm.glmm("value ~ 0 + trait + indep(0 + trait | g)", long(rows)), "sd(trait[b]|g)"
    draws = model.sample(KNOWN_MEANS | {name: p.GammaPrecision(2, 300)}, **RUN).draws[name]
    precision = stats.gamma(2 + 3, scale=1 / (300 + (rows[:, 1] ** 2).sum() / 2))
    assert stats.kstest(draws[::4] ** -2, precision.cdf).pvalue > 1e-3


def test_a_held_correlation_leaves_the_others_their_lkj_prior_given_it():
    data = long(np.random.default_rng(0).normal(size=(30, 3)))
    held, free = "cor(trait[b],trait[c]|g)", ["cor(trait[a],trait[b]|g)", "cor(trait[a],trait[c]|g)"]
    model = tm.glmm("value ~ 0 + trait + dep(0 + trait | g)", data, fixed={held: 0.6})
    draws = p.draw(model, {"cor(g)": p.LKJ(3)}, [held, *free], 4000, seed=1)
    a, b = (each.ravel() for each in np.meshgrid(*[np.arange(-0.99, 1, 0.02)] * 2))
    log_density = 2 * np.log(np.maximum(0.64 - a**2 - b**2 + 1.2 * a * b, 1e-100))
    assert_allclose(draws[held], 0.6)
    for values, own in [(a, draws[free[0]]), (b, draws[free[1]]), (a * b, draws[free].prod(axis=1))]:
        assert_moments(own, values, log_density)


def test_a_mean_that_effects_carry_out_of_range_is_clipped():
    counts = np.array([[0, 0, 0], [0, 0, 0], [0, 0, 0], [1, 2, 0], [3, 4, 2], [5, 3, 6]])
    data = {"y": counts.ravel(), "g": np.repeat(range(6), 3)}
    model = tm.glmm("y ~ 1 + (1 | g)", data, family="poisson", link="identity", fixed={"sd(Intercept|g)": 2})
    posterior = model.sample({"Intercept": p.Normal(0, 3)}, target_accept=0.9, **RUN)
    intercept, mean = np.arange(0.01, 6, 0.02), np.arange(-12, 16, 0.02)
    given_mean = stats.poisson.pmf(counts[..., None], np.maximum(mean, 0)).prod(axis=1)
    loglike = np.log(given_mean @ stats.norm.pdf(mean[:, None], intercept, 2)).sum(axis=0)
    assert_moments(posterior.draws["Intercept"], intercept, loglike - intercept**2 / 18)
    assert posterior.draws["Intercept"].min() >= 0


def test_predictors_of_scores_are_refused():
    data = tm.simulate_traits(15, lv_slopes=[0.5], seed=1)
    with pytest.raises(ValueError, match="lv= takes no priors"):
        p.draw(tm.glmm("value ~ 0 + trait + latent(0 + trait | site, lv='x')", data))
