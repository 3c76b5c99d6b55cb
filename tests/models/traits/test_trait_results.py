"""The tables and figures of a model of several traits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tlsmixed as tm
from tlsmixed import simulate_traits

FORMULA = "value ~ 0 + trait + latent(0 + trait | site) + indep(0 + trait | site_species)"


@pytest.fixture(scope="module")
def result():
    data = simulate_traits(60, seed=1).replace({"t3": "t$3$"})
    return tm.glmm(FORMULA, data).fit()


def test_targets_follow_their_definitions(result):
    table = result.profile_targets().set_index("parm")
    value, loadings = table["estimate"], result.loadings()[1]
    among = loadings["t1"] ** 2 + value["unique_sd(trait[t1]|site)"] ** 2
    within = value["sd(trait[t1]|site_species)"] ** 2
    assert value["sd(trait[t1]|site)"] ** 2 == pytest.approx(among)
    assert value["cov(trait[t1],trait[t2]|site)"] == pytest.approx(loadings["t1"] * loadings["t2"])
    assert value["repeatability(trait[t1]|site)"] == pytest.approx(among / (among + within))
    assert value["communality(trait[t1]|site)"] == pytest.approx(loadings["t1"] ** 2 / among)
    assert loadings.iloc[0] > 0
    turning = table.index[table["profile_note"].str.contains("rotation")]
    assert list(turning) == list(result.params.filter(like="loading").index)
    assert set(table.index[table["target_type"] == "direct"]) == set(result.params.index)


@pytest.mark.parametrize("table", ["repeatability", "correlations", "communality"])
def test_each_row_names_its_method_and_is_that_of_confint(result, table):
    for method, options in (("profile", {}), ("wald", {}), ("bootstrap", {"nboot": 60, "seed": 1})):
        rows = getattr(result, table)(method=method, alpha=0.2, **options)
        direct = result.confint(rows.index, 0.2, method, **options)
        assert set(rows["method"]) == {method}
        assert rows[direct.columns].equals(direct)


def test_wald_limits_of_a_share_are_symmetric_in_its_logit(result):
    logits = special.logit(result.repeatability(method="wald")[["lower", "estimate", "upper"]].to_numpy())
    assert_allclose(logits[:, 0] + logits[:, 2], 2 * logits[:, 1])


def test_fisher_z_is_its_formula_and_is_labelled(result):
    rows = result.correlations(method="fisher-z")
    assert_allclose(rows["upper"], np.tanh(np.arctanh(rows["estimate"]) + 1.959964 / np.sqrt(57)), rtol=1e-6)
    assert set(zip(rows["method"], rows["note"], strict=True)) == {("fisher-z", "heuristic")}


def test_what_cannot_run_raises(result):
    for call, words in (
        (lambda: result.repeatability(method="fisher-z"), "method must be"),
        (lambda: result.correlations("site_species"), "group must be one of 'site'"),
        (result.phylo_signal, "cov=A"),
        (result.lv_effects, "lv="),
    ):
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(TypeError, match="does not take nboot"):
        result.communality(nboot=10)


def test_simulations_have_the_fitted_covariance(result):
    draws = result.simulate(4000, seed=1).to_numpy()[:2]  # two traits of one species at one site
    value = result.profile_targets().set_index("parm")["estimate"]
    variance = value["cov(trait[t1],trait[t1]|site)"] + value["cov(trait[t1],trait[t1]|site_species)"]
    assert_allclose(np.cov(draws)[0], [variance, value["cov(trait[t1],trait[t2]|site)"]], atol=0.1)


def test_conditional_r_squared_of_means_alone_is_repeatability(result):
    assert_allclose(result.r_squared()["conditional"].to_numpy(), result.repeatability()["estimate"])


def test_figures_show_the_tables(result):
    (panel,) = result.plot_loadings().axes
    assert_allclose([bar.get_width() ** 2 for bar in panel.patches], result.communality()["estimate"])
    assert r"t\$3\$" in [label.get_text() for label in panel.get_yticklabels()]
    (panel,) = result.plot_correlations(method="wald").axes
    ends = np.array(panel.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, result.correlations(method="wald")[["lower", "upper"]])
