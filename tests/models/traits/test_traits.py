"""Models of several traits, against a dense normal likelihood, closed forms and glmmTMB."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import tlsmixed as tm
from tlsmixed import phylo_covariance, simulate_traits

MEANS = "value ~ 0 + trait + "
WITHIN = " + indep(0 + trait | site_species)"
LOADINGS = [[0.9, 0], [0.7, 0.5], [-0.5, 0.6], [0.4, -0.7], [0.6, 0.3]]
TREE = "(((a:1,b:1):2,(c:2,d:2):1):1,((e:1.5,f:1.5):1.5,(g:.5,h:.5):2.5):1);"


@pytest.fixture(scope="module")
def data():
    """Five traits, with some cells missing."""
    full = simulate_traits(25, species_per_site=3, loadings=LOADINGS, lv_slopes=[0.6, -0.4], seed=1)
    return full.sample(frac=0.93, random_state=1)


def tier_covariance(result, group, size):
    def entry(a, b):
        name = f"cov(trait[t{min(a, b) + 1}],trait[t{max(a, b) + 1}]|{group})"
        return result.catalogue.named[name].value(result.fit.x) if name in result.catalogue.named else 0.0

    return np.array([[entry(a, b) for b in range(size)] for a in range(size)])


def dense_covariance(result, data, between):
    traits, labels = pd.factorize(data["trait"], sort=True)
    tiers = (tier_covariance(result, group, len(labels)) for group in between)
    return sum(
        tier[np.ix_(traits, traits)] * each for tier, each in zip(tiers, between.values(), strict=True)
    )


def same(column):
    codes = pd.factorize(column)[0]
    return codes == codes[:, None]


def assert_maximum(result):
    """No nudge of one parameter raises the likelihood, whose score is then right too."""
    assert result.converged
    assert result.model.loglike(result.params) == pytest.approx(result.llf, abs=1e-6)
    for name, error in result.bse.dropna().items():
        for step in (-0.02 * error, 0.02 * error):
            moved = result.params
            moved[name] += step
            assert result.model.loglike(moved) < result.llf, name


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "latent(0 + trait | site, d=2)" + WITHIN,
        "latent(0 + trait | site, d=2, lv='x')" + WITHIN,
        "indep(0 + trait | site) + latent(0 + trait | site_species)",
        "latent(0 + trait | site, unique=False) + dep(0 + trait | site_species)",
    ],
)
def test_the_likelihood_is_the_dense_normal_one(data, terms, reml):
    result = tm.glmm(MEANS + terms, data).fit(reml=reml)
    covariance = dense_covariance(
        result, data, {group: same(data[group]) for group in ("site", "site_species")}
    )
    expected = stats.multivariate_normal.logpdf(data["value"], result.predict(effects="typical"), covariance)
    if reml:
        dummies = pd.get_dummies(data["trait"]).to_numpy(float)
        expected -= np.linalg.slogdet(dummies.T @ np.linalg.solve(covariance, dummies) / (2 * np.pi))[1] / 2
    assert result.llf == pytest.approx(expected, abs=1e-4)
    assert_maximum(result)


def test_blups_and_their_sds_are_the_dense_ones(data):
    result = tm.glmm(MEANS + "latent(0 + trait | site, d=2)" + WITHIN, data).fit()
    covariance = dense_covariance(
        result, data, {group: same(data[group]) for group in ("site", "site_species")}
    )
    among = tier_covariance(result, "site", 5)
    with_rows = among[:, pd.factorize(data["trait"], sort=True)[0]] * (data["site"] == "site07").to_numpy()
    weights = np.linalg.solve(covariance, with_rows.T).T
    found = result.ranef().query("level == 'site07'")
    assert_allclose(
        found["estimate"], weights @ (data["value"] - result.predict(effects="typical")), atol=1e-6
    )
    assert_allclose(found["cond_sd"] ** 2, np.diag(among - weights @ with_rows.T), atol=1e-6)


def test_a_phylogenetic_tier_has_the_dense_likelihood_and_its_share():
    A = phylo_covariance(TREE)
    data = simulate_traits(12, phylo=A, phylo_sd=1.0, species_sd=0.6, loadings=[0, 0], unique_sd=0, seed=4)
    result = tm.glmm(
        MEANS + "dep(0 + trait | gr(species, cov=A)) + indep(0 + trait | species)" + WITHIN, data
    )
    result = result.fit(reml=False)
    between = {"gr(species)": A.loc[data["species"], data["species"]].to_numpy()}
    between |= {group: same(data[group]) for group in ("species", "site_species")}
    covariance = dense_covariance(result, data, between)
    expected = stats.multivariate_normal.logpdf(data["value"], result.predict(effects="typical"), covariance)
    assert result.llf == pytest.approx(expected, abs=1e-5)
    related, own = (tier_covariance(result, group, 2).diagonal() for group in ("gr(species)", "species"))
    assert_allclose(result.phylo_signal()["estimate"], related / (related + own))


def test_a_residual_for_each_trait_is_a_formula_for_sigma(data):
    ours = tm.glmm(MEANS + "dep(0 + trait | site)" + WITHIN, data).fit(reml=False)
    plain = tm.glmm(MEANS + "(0 + trait | site); sigma ~ 0 + trait", data).fit(reml=False)
    assert "sigma" not in ours.params
    assert ours.llf == pytest.approx(plain.llf, abs=1e-5)
    assert_allclose(ours.fittedvalues, plain.fittedvalues, atol=1e-4)
    assert_allclose(ours.bse.iloc[:5], plain.bse.iloc[:5], rtol=2e-3)
    assert_allclose(ours.params.iloc[-5:], np.exp(plain.params.filter(like="log_sigma")), rtol=1e-4)


def test_wide_and_long_spellings_agree(data):
    wide = data.pivot(index=["site", "site_species", "x"], columns="trait", values="value").reset_index()
    long = tm.glmm(MEANS + "trait:x + latent(0 + trait | site)" + WITHIN, data).fit()
    formula = "traits(t1, t2, t3, t4, t5) ~ 1 + x + latent(1 | site) + indep(1 | site_species)"
    result = tm.glmm(formula, wide).fit()
    assert result.nobs == len(data) < 5 * len(wide)
    assert result.llf == pytest.approx(long.llf, abs=1e-7)
    pd.testing.assert_series_equal(result.params, long.params, atol=1e-5)
    assert_allclose(result.predict(wide).loc[result.fittedvalues.index], result.fittedvalues)


def test_dep_is_latent_of_full_rank(data):
    dep = tm.glmm(MEANS + "dep(0 + trait | site)" + WITHIN, data).fit()
    latent = tm.glmm(MEANS + "latent(0 + trait | site, d=5, unique=False)" + WITHIN, data).fit()
    assert dep.llf == pytest.approx(latent.llf, abs=1e-6)
    assert_allclose(tier_covariance(dep, "site", 5), tier_covariance(latent, "site", 5), atol=1e-4)


def test_one_row_a_trait_gives_the_sample_covariance_and_its_exact_profile():
    data = simulate_traits(40, species_per_site=1, seed=2)
    result = tm.glmm(MEANS + "dep(0 + trait | site)", data).fit(calibration="none")
    wide = data.pivot(index="site", columns="trait", values="value")
    assert_allclose(tier_covariance(result, "site", 3), wide.cov(), atol=1e-5)
    row, r = result.correlations().iloc[0], wide.corr().iloc[0, 1]
    for rho in (row["lower"], row["upper"]):
        assert 39 * np.log((1 - r * rho) ** 2 / (1 - r**2) / (1 - rho**2)) == pytest.approx(3.8415, abs=3e-3)


def test_repeatability_has_the_profile_of_a_balanced_one_way_model():
    data = simulate_traits(15, 4, 4, loadings=[0, 0], unique_sd=1.0, seed=3)
    result = tm.glmm(MEANS + "indep(0 + trait | site)" + WITHIN, data).fit(calibration="none")
    table = data.query("trait == 't1'").pivot(index="site", columns="species", values="value")
    between, within = 4 * 14 * table.mean(axis=1).var(), 3 * table.var(axis=1).sum()

    def deviance(share):
        ratio = 1 + 4 * share / (1 - share)
        return 59 * np.log(within + between / ratio) + 14 * np.log(ratio)

    best = optimize.minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-9})
    row = result.repeatability().iloc[0]
    assert row["estimate"] == pytest.approx(best.x, abs=1e-5)
    assert_allclose([deviance(row["lower"]), deviance(row["upper"])], best.fun + 3.8415, atol=3e-3)


def test_nothing_depends_on_a_traits_unit_or_place(data):
    formula, factors = MEANS + "latent(0 + trait | site, d=2)" + WITHIN, {"t1": 1e4, "t3": 1e-3}
    other = data.assign(value=data["value"] * data["trait"].map(factors).fillna(1.0) + 50)
    other["trait"] = pd.Categorical(other["trait"], ["t4", "t2", "t5", "t1", "t3"])
    first, second = (
        tm.glmm(formula, each).fit().repeatability().sort_index() for each in (data, other[::-1])
    )
    assert_allclose(first[["estimate", "lower", "upper"]], second[["estimate", "lower", "upper"]], atol=2e-4)


@pytest.mark.parametrize("species", [1, 4], ids=["residual", "tier"])
@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_a_unique_sd_near_zero_has_a_lower_boundary(species, seed):
    within = 0.7 * (species > 1)
    data = simulate_traits(species_per_site=species, unique_sd=[0, 0.5, 0.5], within_sd=within, seed=seed)
    result = tm.glmm(MEANS + "latent(0 + trait | site)" + WITHIN * (species > 1), data).fit()
    name = "unique_sd(trait[t1]|site)"
    row = result.confint(name).iloc[0]
    assert (row["lower"], row["lower_status"], row["upper_status"]) == (0, "boundary", "crossed")
    assert "hits_lower_bound" in result.confint_inspect(name).diagnostics
    assert list(result.diagnostics["code"]) == ["variance_on_boundary"] * int(result.params[name] == 0)
    assert result.communality().iloc[0][["upper", "upper_status"]].tolist() == [1, "boundary"]


def test_lv_effects_are_loadings_times_slopes_and_ignore_the_predictors_origin(data):
    formula = MEANS + "latent(0 + trait | site, d=2, lv='x')" + WITHIN
    result = tm.glmm(formula, data).fit()
    table = result.lv_effects()
    assert_allclose(table["estimate"], result.loadings() @ result.params.filter(like="lv(").to_numpy())
    moved = tm.glmm(formula, data.assign(x=100 * data["x"] + 2000)).fit().lv_effects()
    assert_allclose(
        100 * moved[["estimate", "lower", "upper"]], table[["estimate", "lower", "upper"]], atol=1e-3
    )


def test_counts_agree_with_glmmtmb_and_add_the_links_variance():
    data = simulate_traits(40, family="poisson", means=[0.5, 1.0, 1.5], within_sd=0, seed=5)
    result = tm.glmm(MEANS + "latent(0 + trait | site)", data, family="poisson").fit(nagq=1)
    assert result.llf == pytest.approx(-1001.04655, abs=1e-3)  # glmmTMB 1.1.14, with rr() and diag()
    among = tier_covariance(result, "site", 3).diagonal()
    link = np.log1p(np.exp(-result.fe_params.to_numpy() - among / 2))
    assert_allclose(result.repeatability(method="wald")["estimate"], among / (among + link))
    assert_allclose(result.communality(method="wald")["estimate"], result.loadings()[1] ** 2 / (among + link))


def test_presences_agree_with_glmmtmb():
    data = simulate_traits(80, family="binomial", loadings=LOADINGS, unique_sd=0, within_sd=0, seed=6)
    model = tm.glmm(MEANS + "latent(0 + trait | site, d=2, unique=False)", data, family="binomial")
    result = model.fit(nagq=1)
    assert result.llf == pytest.approx(-1101.37019, abs=1e-3)  # glmmTMB 1.1.14, with rr()
    shared = (result.loadings() ** 2).sum(axis=1)
    assert_allclose(result.communality(method="wald")["estimate"], shared / (shared + np.pi**2 / 3))


@pytest.mark.parametrize(
    ("terms", "options", "words"),
    [
        ("latent(0 + trait | site, d=3)", {}, "17 parameters"),
        ("latent(0 + trait | site, d=6, unique=False)", {}, "only 5 traits"),
        ("latent(0 + trait | site) + indep(0 + trait | site)", {}, "includes indep"),
        ("dep(0 + trait | site) + dep(0 + species | site_species)", {}, "the same traits"),
        ("latent(0 + trait | site, lv='species')", {}, "varies within a level"),
        ("trait:x + latent(0 + trait | site, lv='x')", {}, "either in lv= or as a fixed term"),
        ("indep(0 + trait | site:species)" + WITHIN, {}, "cannot be told apart"),
        ("indep(0 + trait | site_species); sigma ~ x", {}, "it is the residual"),
        ("x; sigma ~ dep(0 + trait | site)", {}, "belongs to the mean"),
        ("latent(0 + trait | site_species)", {"family": "binomial"}, "unique=False"),
        ("latent(0 + trait | site)", {"fixed": {"sd(trait[t1]|site)": 1}}, "can hold only"),
    ],
)
def test_what_cannot_be_fitted_is_refused(data, terms, options, words):
    with pytest.raises(ValueError, match=words):
        tm.glmm(MEANS + terms, data.assign(value=data["value"] > 0), **options)


def test_a_constant_trait_is_named(data):
    with pytest.raises(tm.DataError, match="'t2' is constant"):
        tm.glmm(
            MEANS + "dep(0 + trait | site)", data.assign(value=data["value"].mask(data["trait"] == "t2", 3))
        )


def test_score_predictors_refuse_priors_and_frequencies(data):
    terms = "0 + trait + latent(0 + trait | site, lv='x')"
    with pytest.raises(ValueError, match="no priors"):
        tm.glmm(f"value ~ {terms}", data).fit(priors={"trait[t1]": tm.priors.Normal(0, 1)})
    with pytest.raises(ValueError, match="no frequency weights"):
        tm.glmm(f"value | weights(n) ~ {terms}", data.assign(value=data["value"] > 0, n=2), "poisson").fit()


@pytest.mark.parametrize(
    ("large", "small", "df", "reml"),
    [
        ("latent(0 + trait | site, lv='x')" + WITHIN, "latent(0 + trait | site)" + WITHIN, 1, False),
        ("trait:x + latent(0 + trait | site)", "latent(0 + trait | site, lv='x')", 4, False),
        ("dep(0 + trait | site) + dep(0 + trait | site_species)", "dep(0 + trait | site)" + WITHIN, 10, True),
    ],
)
def test_likelihood_ratios_have_their_plain_reference(data, large, small, df, reml):
    models = [tm.glmm(MEANS + terms, data) for terms in (large, small)]
    statistic = 2 * (models[0].fit(reml=reml).llf - models[1].fit(reml=reml).llf)
    found = models[0].fit().compare_lr_test(models[1].fit())
    assert found == pytest.approx((statistic, stats.chi2.sf(statistic, df), df), rel=1e-3)


def test_shared_effects_and_their_errors_match_a_formula_for_sigma(data):
    ours = tm.glmm(MEANS + "(1 | site)" + WITHIN, data).fit(reml=False, calibration="none")
    plain = tm.glmm(MEANS + "(1 | site); sigma ~ 0 + trait", data).fit(reml=False, calibration="none")
    columns = ["estimate", "cond_sd", "std_error"]
    assert_allclose(ours.ranef()[columns], plain.ranef()[columns], atol=1e-4)


def test_without_groups_each_trait_has_its_t_interval(data):
    result = tm.glmm(MEANS + "indep(0 + trait | site_species)", data).fit()
    expected = stats.ttest_1samp(data.query("trait == 't1'")["value"], 0).confidence_interval()
    assert_allclose(result.conf_int().iloc[0], expected, atol=1e-4)
