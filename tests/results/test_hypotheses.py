"""Wald tests, against statsmodels and against figures from lmerTest 3.2-1 with lme4 2.0-6."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from results.fitted_examples import cake, cake_fit, plain, slopes_fit, strain_fit
from scipy import stats

import tlsmixed as tm


@pytest.mark.parametrize(
    "hypothesis", ["x = 0.3", "a[T.q] = a[T.r], 2 * x = 1", (np.eye(4)[1:3], [0.1, 0.2])]
)
def test_least_squares_tests_are_statsmodels(hypothesis):
    ours, theirs = tm.glmm("y ~ a + x", plain()).fit(), smf.ols("y ~ a + x", plain()).fit()
    assert_allclose(ours.t_test(hypothesis).summary_frame(), theirs.t_test(hypothesis).summary_frame(), 1e-7)
    for field in ("fvalue", "pvalue", "df_num", "df_denom"):
        assert_allclose(
            getattr(ours.f_test(hypothesis), field), getattr(theirs.f_test(hypothesis), field), 1e-7
        )
    chi2 = theirs.wald_test(hypothesis, use_f=False, scalar=True)
    assert_allclose(ours.wald_test(hypothesis, use_f=False).pvalue, chi2.pvalue, 1e-7)


def test_term_table_is_statsmodels():
    options = {"combine_terms": ["b"], "skip_single": True, "scalar": True}
    ours = tm.glmm("y ~ a * b + x", plain()).fit().wald_test_terms(**options).table
    theirs = smf.ols("y ~ a * b + x", plain()).fit().wald_test_terms(**options).table
    assert_allclose(ours, theirs.loc[ours.index].astype(float), 1e-7)
    assert set(ours.index) == set(theirs.index)


def test_satterthwaite_is_lmertests():
    one, both = slopes_fit().t_test("Intercept + 5 * Days"), slopes_fit().f_test(np.eye(2))
    assert_allclose([one.effect[0], one.sd[0], one.df_denom], [303.7415346, 9.581241583, 17], 1e-4)
    assert_allclose([both.fvalue, both.df_denom], [749.9597291, 17], 1e-4)
    table = cake_fit().wald_test_terms().table.iloc[1:]
    assert_allclose(table["statistic"], [0.1797781654, 13.9275748811, 1.4062006484], 1e-4)
    assert_allclose(table["df_denom"], [41.8848764, 171.9980540, 171.9954706], 1e-4)


def test_joint_test_ignores_how_rows_and_factors_are_written():
    res, rows = cake_fit(), np.eye(18)[1:]  # between and within plots, so the rows' own df differ
    mixed = np.random.default_rng(0).normal(size=(20, 17)) @ rows  # three rows are redundant
    first = res.f_test(rows)
    for other in res.f_test(mixed), cake_fit("Treatment()").f_test(rows):
        assert_allclose(
            [other.fvalue, other.df_denom, other.df_num], [first.fvalue, first.df_denom, 17], 1e-5
        )
    assert 42 < first.df_denom < 172


@pytest.mark.parametrize("calibration", ["auto", "residual", "none"])
def test_tests_agree_with_the_summary(calibration):
    formula = "angle ~ recipe + temp + (1 | recipe:replicate)"
    res = tm.glmm(formula, cake()).fit(reml=False, calibration=calibration)
    test = res.t_test(np.eye(len(res.params))[:4])
    assert_allclose(test.sd, res.bse_fe)
    assert_allclose(test.pvalue, res.pvalues[:4], 1e-6)
    assert_allclose(test.conf_int(0.1), res.conf_int(0.1)[:4], 1e-6)
    for joint in res.f_test, res.wald_test:
        assert_allclose(joint("recipe[T.B]").pvalue, res.pvalues["recipe[T.B]"], 1e-6)


def test_use_t_and_labelled_weights():
    res = slopes_fit()
    assert_allclose(res.t_test("Days", use_t=False).pvalue, 2 * stats.norm.sf(res.tvalues["Days"]))
    assert_allclose(res.t_test(pd.Series({"Days": 1, "Intercept": 0})).effect, res.params["Days"])


def test_a_limit_spoils_only_its_own_test():
    res = strain_fit()
    with pytest.warns(tm.IdentificationWarning, match="up.strain"):
        table = res.wald_test_terms().table
    assert table["pvalue"].isna().to_dict() == {name: name == "up.strain" for name in table.index}
    assert_allclose(res.f_test("up.strain[T.b]").pvalue, res.pvalues["up.strain[T.b]"])


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("sd(Days|Subject) = 0", "compare_lr_test"),
        ([0, 0, 0, 0, 0, 1], "compare_lr_test"),
        ("Dayz = 0", "Intercept, Days"),
        ([1, 0, 0], "rows of 2 numbers"),
        ([0, 0], "some coefficient"),
        ("Days = 1, 2 * Days = 1", "contradict"),
        ((np.eye(2), [1, 2, 3]), "3 constants"),
    ],
)
def test_bad_hypotheses_are_refused(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        slopes_fit().f_test(hypothesis)
