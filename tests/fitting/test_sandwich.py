"""Cluster-robust errors, against peers and closed forms, and through every call that reports an error."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from assays import AXES
from catalogue import CATALOGUE
from numpy.testing import assert_allclose
from scipy import stats

import tlsmixed as tm
from tlsmixed.likelihood.clusters import cluster_derivatives

BY_G = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}


def unbalanced():
    """Simulated clusters of 3 to 30 rows, whose slopes differ."""
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(9), [3, 4, 6, 6, 8, 10, 14, 20, 30])
    data = pd.DataFrame({"g": g, "a": rng.choice(list("pqr"), len(g)), "x": rng.normal(size=len(g))})
    eta = 1 + rng.normal(0, 0.5, 9)[g] + rng.normal(0.3, 0.3, 9)[g] * data["x"] + 0.5 * (data["a"] == "q")
    return data.assign(y=rng.normal(eta, 0.5), count=rng.poisson(np.exp(eta)), site=g // 3)


@pytest.fixture(scope="module")
def linear():
    return tm.glmm("y ~ a + x", unbalanced()).fit(**BY_G)


@pytest.fixture(scope="module")
def colonies():
    data = tm.simulate_tls(n_groups=8, sd_ctmax=1.0, sd_log_z=0.2, replicates=1, seed=1)
    return tm.tls(f"{AXES}; CTmax ~ (1 | colony)", data, time_unit="minutes").fit_quietly(cov_type="cluster")


# From test_sandwich.R, with sandwich 3.1.3 and clubSandwich 0.5.8: CR2 errors, their degrees of freedom, and
# the F and the denominator of Hotelling's test of `a`. For unequal variances, clubSandwich takes another
# square root of the same matrix.
PEERS = {
    ("y ~ a + x", "gaussian", 1e-7): (
        [0.1863712654, 0.1743049808, 0.1518475675, 0.2017594779],
        [5.333473795, 4.904095830, 5.291355046, 3.972525460],
        [15.8822607, 3.847444745],
    ),
    ("count ~ a + x", "poisson", 0.015): (
        [0.2401435721, 0.1355618344, 0.1709079801, 0.1839754967],
        [5.217627605, 5.057559232, 5.099958116, 3.236717004],
        [14.27047378, 3.896595443],
    ),
    ("y ~ a + x + (1 | g)", "gaussian", 0.005): (
        [0.1674223942, 0.1246003106, 0.1315651892, 0.1948538467],
        [7.611564544, 4.614699550, 5.235822542, 3.830736924],
        [96.7726409, 3.630519436],
    ),
}


@pytest.mark.parametrize(("formula", "family", "tolerance"), PEERS)
def test_errors_and_tests_are_those_of_r(formula, family, tolerance):
    res = tm.glmm(formula, unbalanced(), family).fit_quietly(**BY_G)
    errors, df, joint = PEERS[formula, family, tolerance]
    test = res.f_test("a[T.q], a[T.r]")
    assert_allclose([*res.bse_fe, test.fvalue], [*errors, joint[0]], tolerance)
    assert_allclose([*res.dfs[:4], test.df_denom], [*df, joint[1]], tolerance / 10)


def test_a_cluster_for_each_row_gives_hc2():
    res = tm.glmm("y ~ a + x", unbalanced()).fit(cov_type="cluster", cov_kwds={"groups": range(101)})
    assert_allclose(res.bse_fe, [0.11261846604, 0.17797907537, 0.17186875152, 0.09217539003], 1e-7)


def test_many_equal_clusters_have_one_less_degree_of_freedom():
    """They are more than a matrix of leverages has entries, so their stack is shortened."""
    data = pd.DataFrame({"g": np.arange(80) // 2, "x": [0, 1] * 40, "y": np.sin(np.arange(80.0) ** 2)})
    res = tm.glmm("y ~ x", data).fit(**BY_G)
    assert_allclose([*res.dfs[:2], res.f_test("Intercept, x").df_denom], [39, 39, 38])
    between = tm.glmm("y ~ half", data.assign(half=data["g"] % 2)).fit(**BY_G)
    assert_allclose(between.dfs[:2], [19, 38])


@pytest.mark.parametrize("calibration", ["none", "residual"])
def test_without_calibration_the_errors_are_statsmodels(calibration):
    data = unbalanced()
    theirs = {"cov_type": "cluster", "cov_kwds": {"groups": data["g"]}, "use_t": calibration == "residual"}
    for formula, family in (("y ~ a + x", sm.families.Gaussian()), ("count ~ a + x", sm.families.Poisson())):
        peer = (smf.ols(formula, data) if formula[0] == "y" else smf.glm(formula, data, family=family)).fit(
            **theirs
        )
        res = tm.glmm(formula, data, family).fit_quietly(calibration=calibration, **BY_G)
        assert_allclose(res.cov_params().iloc[:4, :4], peer.cov_params(), 1e-5)
        assert_allclose(res.conf_int()[:4], peer.conf_int(), 1e-5)
        both = "a[T.q] = 0, a[T.r] = 0"
        assert_allclose(res.wald_test(both).pvalue, peer.wald_test(both, scalar=True).pvalue, 1e-4)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 1 + (1 | g)"])
def test_balanced_clusters_give_the_t_interval_of_their_means(formula):
    data = unbalanced().groupby("g").head(3)
    res = tm.glmm(formula, data).fit_quietly(**BY_G)
    exact = stats.ttest_1samp(data.groupby("g")["y"].mean(), 0).confidence_interval()
    assert_allclose(res.conf_int().iloc[0], exact, 1e-6)
    assert_allclose(res.confint("Intercept")[["lower", "upper"]].iloc[0], exact, 1e-3)


def test_every_report_of_a_slope_agrees(linear):
    error, df, limits = linear.bse["x"], linear.dfs["x"], linear.conf_int().loc["x"]
    assert_allclose([linear.t_test("x").sd.item(), linear.f_test("x").df_denom], [error, df])
    assert_allclose(linear.f_test("x").pvalue, linear.pvalues["x"])
    for method in ("wald", "profile"):
        assert_allclose(linear.confint("x", method=method)[["lower", "upper"]].iloc[0], limits, 1e-3)
    contrast = linear.contrasts(by="a", reference="p").iloc[0]
    assert_allclose(contrast[["lower", "upper"]].astype(float), linear.conf_int().loc["a[T.q]"])
    mean = linear.means("a", at={"x": 0}).iloc[0][["lower", "upper"]].astype(float)
    for found in (mean, linear.get_prediction({"a": ["p"], "x": 0}).conf_int()[0]):
        assert_allclose(found, linear.conf_int().loc["Intercept"], 1e-6)
    assert "cluster-robust (CR2), by 9 levels of g" in " ".join(str(linear.summary()).split())


def test_thermal_intervals_and_bands_are_robust(colonies):
    trace = pd.Series(31.0, pd.to_timedelta(np.arange(17), "h"))
    jackknife = np.sqrt(7 * colonies.influence("colony").dfbetas.var(ddof=0))  # in robust errors
    assert_allclose(jackknife[["CTmax.Intercept", "log_z.Intercept"]], 1, 0.1)
    wald, profile = (colonies.confint("z", method=how)[["lower", "upper"]] for how in ("wald", "profile"))
    assert_allclose(profile, wald, 0.01)
    new = {"temp": 31.0, "duration": 960}
    assert_allclose(colonies.get_prediction(new).se_mean, colonies.means(at=new)["std_error"], 1e-6)
    assert colonies.confint("z")["method"].item() == "robust profile"
    injury = colonies.heat_injury(trace, exact=True).final[["survival_lower", "survival_upper"]]
    assert_allclose(injury.to_numpy(float), colonies.get_prediction(new).conf_int(), atol=0.02)


def test_a_variance_is_never_narrower_than_under_the_model(colonies):
    robust, plain = (res.conf_int().iloc[-2] for res in (colonies, colonies.model.fit_quietly()))
    assert robust[0] <= plain[0] + 1e-4
    assert robust[1] >= plain[1] - 1e-4


@pytest.mark.parametrize(
    "name", ["slopes", "quadrature", "performance", "traits", "penalised", "sires and dams"]
)
def test_the_clusters_scores_add_up_under_each_rule(name):
    example = CATALOGUE[name]
    fit = example.fit().model.fit_quietly(**example.fit_options, **BY_G).fit
    x = np.clip(fit.x + 0.1 * np.sqrt(fit.covariance.diagonal()), fit.problem.lower, fit.problem.upper)
    scores = cluster_derivatives(fit.likelihood, fit.sandwich.clusters, x, fit.nagq)[0]
    assert_allclose(scores.sum(axis=0), fit.plain(x, fit.optimum.point).gradient, 1e-3, 1e-3)


def test_the_clusters_survive_refits_and_files(linear, colonies, tmp_path):
    for res in (linear, colonies):
        res.save(tmp_path / "fit.zip")
        loaded = tm.load(tmp_path / "fit.zip")
        for other in (loaded, loaded.refit(res.model.endog)):
            assert other.cov_type == "cluster"
            assert_allclose([other.bse, other.dfs], [res.bse, res.dfs], 1e-4)


def test_many_fits_take_each_ones_own_clusters():
    first = unbalanced()
    data = pd.concat([first.assign(batch=1), first.assign(batch=2, g=first["g"].to_numpy()[::-1])])
    expected = [tm.glmm("y ~ x", each).fit(**BY_G).bse["x"] for _, each in data.groupby("batch")]
    for groups in ("g", data["g"].to_numpy()):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        table = tm.fit_many(tm.glmm, "y ~ x", data, "batch", parm="x", fit_options=options)
        assert_allclose(table["std_error"], expected)


def test_a_coverage_study_keeps_the_clusters(linear):
    study = tm.coverage(linear, "x", method="wald", nsim=2, seed=1).replicates
    assert_allclose(study["df"], linear.dfs["x"])


def test_what_one_cluster_decides_has_no_error():
    data = unbalanced().assign(treated=lambda frame: frame["g"] == 4)
    with pytest.warns(tm.IdentificationWarning, match="no robust error for treated"):
        res = tm.glmm("y ~ treated + x", data).fit(**BY_G)
    assert res.bse.isna().tolist() == [False, True, False, False]
    with pytest.warns(tm.IdentificationWarning, match="single cluster"):
        assert res.confint("treated[T.True]")["lower_status"].item() == "unavailable"
    assert np.isinf(res.get_prediction({"treated": [True], "x": 0}).conf_int()).all()


def test_more_hypotheses_than_clusters_have_no_test():
    res = tm.glmm("y ~ a + x", unbalanced()).fit(cov_type="cluster", cov_kwds={"groups": "site"})
    with pytest.warns(tm.IdentificationWarning):
        assert np.isnan(res.f_test("a[T.q], a[T.r], x").pvalue)


def test_what_trusts_the_model_says_so(linear):
    with pytest.warns(tm.IdentificationWarning, match="not cluster-robust"):
        linear.confint("x", method="bootstrap", nboot=20, seed=1)
    smaller = tm.glmm("y ~ a", unbalanced()).fit()
    with pytest.warns(tm.IdentificationWarning, match="not cluster-robust"):
        assert linear.compare_lr_test(smaller) == linear.model.fit().compare_lr_test(smaller)


def test_the_default_clusters_are_the_outermost_factor():
    res = tm.glmm("y ~ x + (1 | site/g)", unbalanced()).fit_quietly(cov_type="cluster")
    assert res.fit_options["cov_kwds"] == {"groups": "site"}


def test_related_levels_may_share_a_cluster():
    data = unbalanced()
    kin = pd.DataFrame(np.kron(np.eye(3), (np.eye(3) + 1) / 2))
    model = tm.glmm("y ~ x + (1 | gr(g, cov=kin))", data, context={"kin": kin})
    fit = model.fit_quietly(reml=False, cov_type="cluster", cov_kwds={"groups": "site"}).fit
    assert_allclose(
        cluster_derivatives(fit.likelihood, fit.sandwich.clusters, fit.x, 1)[0].sum(axis=0), 0, atol=1e-4
    )
    with pytest.raises(tm.DataError, match="are correlated"):
        model.fit(cov_type="cluster")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"cov_type": "cluster"}, "no random factor"),
        ("y ~ x", {"cov_type": "HC3"}, "make each row a cluster"),
        ("y ~ x", {"cov_kwds": {"groups": "g"}}, "no effect without"),
        ("y ~ x", {"cov_type": "cluster", "cov_kwds": {"group": "g"}}, "takes only the clusters"),
        ("y ~ x", {"cov_type": "cluster", "cov_kwds": {"groups": np.ones(101)}}, "only one level"),
        ("y ~ x", {"cov_type": "cluster", "cov_kwds": {"groups": np.ones((101, 2))}}, "several columns"),
        ("y ~ x + (1 | site)", BY_G, "level 0 of 'site' has rows in several levels of 'g'"),
        ("y ~ x + (1 | g) + (1 | a)", {"cov_type": "cluster"}, "independent clusters"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        tm.glmm(formula, unbalanced()).fit(**options)
