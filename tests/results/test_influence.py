"""The influence of rows and levels, against statsmodels and against fits of the other rows."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from catalogue import CATALOGUE
from numpy.testing import assert_allclose

import tlsmixed as tm


@pytest.mark.parametrize("refits", [0, None])
def test_least_squares_is_statsmodels(refits):
    data = CATALOGUE["ols"].data()
    res, peer = tm.glmm("y ~ f + x", data).fit(), smf.ols("y ~ f + x", data).fit()
    found = res.influence(refits=refits)
    assert_allclose(found.cooks_distance, peer.get_influence().cooks_distance[0], 1e-5)
    assert_allclose(found.dfbetas * res.bse_fe, peer.get_influence().dfbeta, 1e-5, 1e-10)
    assert found.summary_frame()["refitted"].all() == (refits is None)


@pytest.mark.parametrize(
    "name", ["slopes", "crossed", "counts", "survival", "event times", "performance", "traits"]
)
def test_a_levels_change_is_that_of_a_fit_without_it(name):
    example = CATALOGUE[name]
    data, res = example.data(), example.fit()
    found = res.influence("g", refits=2)
    level = found.cooks_distance.idxmax()
    change = res.fe_params - example.fit(data[data["g"] != level]).fe_params
    assert_allclose(found.dfbetas.loc[level], change / res.bse_fe, atol=0.02)


@pytest.mark.parametrize("group", [None, "g", "h", "batch"])
def test_one_step_is_exact_if_the_variances_are_known(group):
    data = CATALOGUE["crossed"].data().assign(batch=np.arange(120) % 7)
    known = {"sigma": 0.6, "sd(Intercept|g)": 0.7, "sd(x|g)": 0.5, "sd(Intercept|h)": 0.4}
    res = tm.glmm("y ~ x + f + (x || g) + (1 | h)", data, fixed=known).fit_quietly()
    assert_allclose(res.influence(group, 0).dfbetas, res.influence(group, 120).dfbetas, atol=1e-6)


def test_correlated_residuals_get_a_refit_for_every_row():
    data, formula = (
        CATALOGUE["ols"].data().head(40).assign(t=np.arange(40)),
        "y ~ x + ar1(t | g, residual=True)",
    )
    res, other = (tm.glmm(formula, each).fit_quietly() for each in (data, data.drop(index=13)))
    found = res.influence(refits=0)
    assert found.summary_frame()["refitted"].all()
    assert_allclose(found.dfbetas.loc[13], (res.fe_params - other.fe_params) / res.bse_fe, atol=0.01)


def test_the_rows_that_are_refitted_are_the_most_influential():
    res = CATALOGUE["survival"].fit()
    screened, exact = (res.influence(refits=count).summary_frame() for count in (10, res.nobs))
    assert screened["refitted"].sum() == 10
    assert screened["refitted"][exact["cooks_d"].nlargest(5).index].all()
    assert_allclose(screened.iloc[:, :-1], exact.iloc[:, :-1], atol=0.1)


def test_what_is_lost_with_a_level_is_nan():
    data = CATALOGUE["ols"].data().assign(treated=lambda frame: frame["g"] == 4)
    for formula in ("y ~ treated + x", "y ~ treated + x + (1 | h)"):
        found = tm.glmm(formula, data).fit_quietly().influence("g")
        assert found.cooks_distance.isna().tolist() == [level == 4 for level in range(12)]
        assert np.isnan(found.dfbetas.loc[4, "treated[T.True]"])


def test_the_plot_and_the_table_name_the_worst_level():
    data = CATALOGUE["ols"].data().assign(y=lambda frame: frame["y"] + 9 * (frame["g"] == 5))
    found = tm.glmm("y ~ x", data.assign(g=[f"<${level}$>" for level in data["g"]])).fit().influence("g")
    figure = found.plot()
    assert figure.axes[0].get_yticklabels()[0].get_text().replace("\\", "") == "<$5$>"
    assert "&lt;$5$&gt;" in found._repr_html_()


def test_refusals():
    res = CATALOGUE["ols"].fit()
    for arguments, message in (
        (["gg"], "not in the model's data"),
        ([[1] * 120], "one level"),
        ([None, -1], "whole"),
    ):
        with pytest.raises(ValueError, match=message):
            res.influence(*arguments)


def test_one_step_stays_near_the_refits_under_expectation_propagation():
    rng = np.random.default_rng(4)
    g, h, x = np.arange(480) // 6, rng.permutation(480) % 60, rng.normal(size=480)
    y = x + 4 * rng.normal(size=80)[g] + 2 * rng.normal(size=60)[h] + rng.logistic(size=480) > 0
    res = tm.glmm("y ~ x + (1 | g) + (1 | h)", {"y": y, "x": x, "g": g, "h": h}, "binomial").fit_quietly("ep")
    stepped, found = (res.influence("g", refits=count).summary_frame() for count in (0, 4))
    columns = ["dfb_Intercept", "dfb_x"]
    assert_allclose(stepped.loc[found.refitted, columns], found.loc[found.refitted, columns], atol=0.2)
