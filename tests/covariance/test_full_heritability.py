"""With one record a species, sigma can be zero. The answers are those of generalised least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import tlsmixed as tm
from validation.relatives import trait, yule_tree

A = tm.phylogeny(yule_tree(60))
FORMULA = "y ~ x + (1 | gr(id, cov=A))"


def pagel(data, share):
    """The restricted deviance, less a constant, and the estimates at one value of Pagel's lambda."""
    root = np.linalg.cholesky(share * A.covariance().to_numpy() + (1 - share) * np.eye(60))
    x, y = np.linalg.solve(root, np.c_[np.ones(60), data.x]), np.linalg.solve(root, data.y)
    coefficients, (square,), *_ = np.linalg.lstsq(x, y)
    deviance = 58 * np.log(square) + 2 * np.log(root.diagonal()).sum() + np.linalg.slogdet(x.T @ x)[1]
    return deviance, [*coefficients, *np.sqrt(np.array([share, 1 - share]) * square / 58)]


@pytest.mark.parametrize(("true", "seed", "is_zero"), [(1.0, 1, True), (0.97, 0, False)])
def test_the_fit_and_its_profile_reach_a_heritability_of_one(true, seed, is_zero, tmp_path):
    data = trait(A, true, seed=seed)
    res = tm.glmm(FORMULA, data).fit_quietly(calibration="none")
    best = optimize.minimize_scalar(lambda h: pagel(data, h)[0], bounds=(0, 1), options={"xatol": 1e-12})
    assert res.converged
    assert_allclose(res.params, pagel(data, best.x)[1], atol=3e-4)
    assert (res.params["sigma"] == 0) == is_zero == ("parameter_on_boundary" in set(res.diagnostics.code))
    res.save(tmp_path / "fit")
    for each in (res, tm.load(tmp_path / "fit")):
        share = each.confint("heritability(id)").iloc[0]
        assert pagel(data, share.lower)[0] - best.fun == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.01)
        assert (share.upper == 1) == (pagel(data, 1)[0] - best.fun < 3.84)
        assert np.isfinite(each.confint()[["lower", "upper"]]).all(axis=None)
        assert np.isfinite(each.get_prediction(data).summary_frame()).all(axis=None)


def test_the_posterior_is_that_of_a_grid():
    data, priors = (
        trait(A, 0.6, seed=2),
        {"sigma": tm.priors.Uniform(0, 2), "sd(Intercept|id)": tm.priors.Uniform(0, 2)},
    )
    flat = dict.fromkeys(["Intercept", "x"], tm.priors.Flat())
    posterior = tm.glmm(FORMULA, data).sample(priors | flat, draws=600, chains=2, seed=1)
    roots, axes = np.linalg.eigh(A.covariance())
    x, y = axes.T @ np.c_[np.ones(60), data.x], axes.T @ data.y
    sd, sigma = (each.ravel() for each in np.meshgrid(*[np.arange(0.02, 2, 0.04)] * 2))
    weights = 1 / (np.outer(sd**2, roots) + sigma[:, None] ** 2)
    products = np.einsum("gi,ia,ib->gab", weights, *[np.c_[x, y]] * 2)
    of_x = np.linalg.det(products[:, :2, :2])
    density = np.exp((np.log(weights).sum(axis=1) - np.log(of_x) - np.linalg.det(products) / of_x) / 2)
    means = posterior.summary().loc[["sd(Intercept|id)", "sigma"], "mean"]
    assert_allclose(means, np.average([sd, sigma], 1, density), atol=0.03)
