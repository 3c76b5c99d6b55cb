"""statsmodels' own tools and names work on a result, and ArviZ's on a posterior."""

import arviz
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catalogue import CATALOGUE
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.imputation import mice
from statsmodels.iolib.summary2 import summary_col

import tlsmixed as tm


def test_summary_col_lays_fits_side_by_side():
    fits = [CATALOGUE[name].fit() for name in ("ols", "slopes", "survival")]
    table = summary_col(fits, stars=True, info_dict={"N": lambda res: res.nobs}).tables[0]
    assert table.loc["sd(x|g)"].tolist() == ["", f"{fits[1].params['sd(x|g)']:.4f}", ""]
    assert table.loc["CTmax.Intercept"].iloc[2] == f"{fits[2].params['CTmax.Intercept']:.4f}***"


def test_mice_pools_the_coefficients_by_rubins_rules():
    data = CATALOGUE["slopes"].data()[["y", "x", "g"]]
    data = data.assign(x=data["x"].mask(data.index % 9 == 0))
    imputer = mice.MICE("y ~ x + (1 | g)", tm.GLMM, mice.MICEData(data))
    pooled, fits = imputer.fit(1, 3), imputer.results_list
    estimates, variances = np.array([[res.fe_params, res.bse_fe**2] for res in fits]).swapaxes(0, 1)
    assert_allclose(pooled.params, estimates.mean(axis=0))
    assert_allclose(pooled.bse**2, variances.mean(axis=0) + 4 / 3 * estimates.var(axis=0, ddof=1))
    assert list(pooled.summary().tables[1].index) == ["Intercept", "x"]


def test_a_mixed_model_has_mixedlms_members():
    data = CATALOGUE["slopes"].data()
    res, peer = tm.glmm("y ~ x + (x | g)", data).fit(), smf.mixedlm("y ~ x", data, "~x", groups="g").fit()
    assert_allclose(res.scale, peer.scale, 1e-3)
    assert_allclose(res.model.exog, peer.model.exog)
    for level, matrix in peer.random_effects_cov.items():
        assert_allclose(res.random_effects_cov[level], matrix, atol=1e-4)


def test_the_effects_of_several_terms_have_one_covariance_for_each_level():
    res = tm.glmm("y ~ x + (1 | g) + (0 + x | g) + (1 | h)", CATALOGUE["crossed"].data()).fit_quietly()
    matrices, sds = res.random_effects_cov, res.ranef().set_index(["group", "level", "term"])["cond_sd"]
    assert matrices.keys() == res.random_effects.keys()
    assert_allclose(np.diag(matrices["g", 3]), [sds["g", 3, term] ** 2 for term in ("Intercept", "x")])


@pytest.mark.parametrize("family", [sm.families.Gaussian(), sm.families.Poisson()])
def test_a_glm_has_glms_members(family):
    data = CATALOGUE["counts"].data()
    res = tm.glmm("y ~ f + x + offset(h / 9)", data, family).fit_quietly()
    peer = smf.glm("y ~ f + x", data, family=family, offset=data["h"] / 9).fit()
    assert_allclose(res.scale, peer.scale, 1e-6)
    assert_allclose(res.model.exog, peer.model.exog)
    assert_allclose(res.predict(data, which="linear"), peer.predict(which="linear"), atol=1e-6)


@pytest.mark.parametrize(
    ("response", "family", "given"),
    [
        ("y | weights(w)", sm.families.Gaussian(), "var_weights"),
        ("y | weights(w)", sm.families.Poisson(), "freq_weights"),
        ("I(y + 1) | weights(w)", sm.families.Gamma(sm.families.links.Log()), "freq_weights"),
        ("I(1 * (y > 3)) | weights(w)", sm.families.Binomial(), "freq_weights"),
    ],
)
def test_the_deviance_is_a_glms(response, family, given):
    data = CATALOGUE["counts"].data().assign(w=lambda frame: 1 + frame["h"])
    peer = smf.glm(f"{response.split('|')[0]} ~ f + x", data, family=family, **{given: data["w"]}).fit()
    assert_allclose(tm.glmm(f"{response} ~ f + x", data, family).fit_quietly().deviance, peer.deviance, 1e-6)


def test_a_curve_has_a_column_for_each_coefficient_and_no_linear_predictor():
    res = CATALOGUE["survival"].fit()
    assert_allclose(
        res.model.exog[:, res.model.exog_names.index("CTmax.x")], CATALOGUE["survival"].data()["x"]
    )
    with pytest.raises(ValueError, match="no one linear predictor"):
        res.predict(which="linear")


def test_arviz_gets_each_rows_log_likelihood_and_prefers_the_true_model():
    data = CATALOGUE["quadrature"].data()
    posteriors = {
        terms: tm.glmm(f"y | trials(n) ~ {terms}", data, "binomial").sample(draws=500, chains=2, seed=1)
        for terms in ("x + (1 | g)", "1 + (1 | g)")
    }
    found = {terms: each.to_arviz() for terms, each in posteriors.items()}
    chance = posteriors["x + (1 | g)"].get_prediction().draws
    expected = stats.binom.logpmf(data["y"], 8, chance).reshape(2, 500, -1)
    assert_allclose(found["x + (1 | g)"].log_likelihood["y"], expected, 1e-8)
    assert_allclose(found["x + (1 | g)"].observed_data["y"], data["y"])
    assert arviz.compare(found).index[0] == "x + (1 | g)"
    assert not hasattr(posteriors["x + (1 | g)"].to_arviz(log_likelihood=False), "log_likelihood")


@pytest.mark.parametrize("name", ["ols", "inspections", "cold", "percentages"])
def test_the_rows_log_likelihoods_add_up(name):
    from tlsmixed.results.pointwise import pointwise_log_likelihood

    res = CATALOGUE[name].fit()
    assert_allclose(pointwise_log_likelihood(res.fit.likelihood, res.fit.x[None], []).sum(), res.llf)


def test_correlated_residuals_go_to_arviz_without_a_log_likelihood():
    data = CATALOGUE["ols"].data().assign(t=np.arange(120))
    posterior = tm.glmm("y ~ x + ar1(t | g, residual=True)", data).sample(draws=20, chains=1, seed=1)
    assert not hasattr(posterior.to_arviz(), "log_likelihood")
    with pytest.raises(ValueError, match="residuals are correlated"):
        posterior.to_arviz(log_likelihood=True)
