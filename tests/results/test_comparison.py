"""Likelihood-ratio tests, against statsmodels and against figures from lmerTest 3.2-1 with lme4 2.0-6."""

import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from results.fitted_examples import SURVIVAL, plain, sleep, slopes_fit, strain_fit, strains
from scipy.stats import chi2

import tlsmixed as tm


def fit(formula, data=None, **options):
    return tm.glmm(formula, sleep() if data is None else data).fit_quietly(**options)


def test_least_squares_gives_the_f_test_or_without_calibration_statsmodels():
    large, small = (smf.ols(formula, plain()).fit() for formula in ("y ~ a * b + x", "y ~ b + x"))
    ours = fit("y ~ a * b + x", plain()).compare_lr_test(fit("y ~ x + b", plain()))
    assert_allclose(ours, [large.compare_lr_test(small)[0], *large.compare_f_test(small)[1:]], 1e-6)
    ours = fit("y ~ a * b + x", plain(), calibration="none").compare_lr_test(fit("y ~ x + b", plain()))
    assert_allclose(ours, large.compare_lr_test(small), 1e-6)


def test_reml_fits_with_different_fixed_effects_are_refitted():
    small = fit("Reaction ~ 1 + (Days | Subject)")
    assert_allclose(slopes_fit(calibration="none").compare_lr_test(small), [23.53654, 1.2256e-06, 1], 1e-4)
    # The design is balanced, so the calibrated test is close to the exact t test.
    assert_allclose(slopes_fit().compare_lr_test(small)[1], slopes_fit().pvalues["Days"], 0.2)
    table = tm.compare(slopes_fit(), small, names=["days", "flat"])
    assert list(table.index) == ["flat", "days"]
    assert_allclose(table[["aic", "bic"]], [[1785.475882, 1801.440666], [1763.939345, 1783.097086]], 1e-7)


@pytest.mark.parametrize("days", ["Days", "I(1000 * Days + 5)"])
def test_a_random_slope_is_tested_by_reml_on_its_boundary(days):
    small = fit(f"Reaction ~ {days} + (1 | Subject)", sleep().sample(frac=1, random_state=0))
    expected = [42.83681344, (chi2.sf(42.83681344, 1) + 4.990041427e-10) / 2, 2]
    assert_allclose(slopes_fit().compare_lr_test(small), expected, 1e-5)


def test_only_variances_are_on_a_boundary():
    statistic, p, df = slopes_fit().compare_lr_test(fit("Reaction ~ Days + (Days || Subject)"))
    assert_allclose([p, df], [chi2.sf(statistic, 1), 1])
    statistic, p, df = fit("count ~ x + (1 | g)", plain()).compare_lr_test(fit("count ~ x", plain()))
    assert_allclose([p, df], [chi2.sf(statistic, 1) / 2, 1])


def test_an_asymptote_is_on_a_boundary_only_at_its_limit():
    large = strain_fit("CTmax ~ strain")
    for low, share in (0.0, 0.5), (0.001, 0.5):
        model = tm.tls(
            f"{SURVIVAL}; CTmax ~ strain", strains(), tref=60, family="binomial", fixed={"low": low}
        )
        statistic, p, _ = large.compare_lr_test(model.fit_quietly())
        assert_allclose(p, share * chi2.sf(statistic, 1))
    model = tm.tls(f"{SURVIVAL}; CTmax ~ strain", strains(), tref=60, family="binomial", fixed={"low": 0.02})
    assert tm.compare(large, model.fit_quietly())["reference"].iloc[1].startswith("F(1, ")


@pytest.mark.parametrize(
    ("large", "small", "message"),
    [
        ("y ~ x", "y ~ x + a", "has 5 parameters"),
        ("y ~ a", "y ~ x", "fixed term"),
        ("y ~ a", "y ~ offset(x)", "offset"),
        ("y ~ x + a + (1 | g)", "y ~ x + (1 | a)", "no random term"),
        ("y ~ a + (x || g)", "y ~ (x | g)", "no random term"),
        ("y ~ x", "count ~ 1", "response's values"),
        ("y | weights(w) ~ x", "y ~ 1", "weights"),
    ],
)
def test_fits_that_do_not_compare_are_refused(large, small, message):
    with pytest.raises(ValueError, match=message):
        fit(large, plain()).compare_lr_test(fit(small, plain()))


def test_different_rows_are_refused():
    with pytest.raises(tm.DataError, match="60 and 59"):
        tm.compare(fit("y ~ x", plain()), fit("y ~ 1", plain()[1:]))


def test_the_table_keeps_aic_for_models_that_are_not_nested():
    fits = [fit("y ~ x", plain()), fit("y ~ a", plain()), fit("y ~ a + offset(x)", plain())]
    table = tm.compare(*fits)
    assert_allclose(table["aic"], [each.aic for each in fits])
    assert table["pvalue"].isna().all()
    assert table["reference"][1].startswith("not nested")


def test_overdispersion_is_tested_on_its_boundary():
    large, small = (tm.glmm("count ~ x", plain(), family=f).fit() for f in ("negative_binomial", "poisson"))
    statistic = 2 * (large.llf - small.llf)
    assert_allclose(large.compare_lr_test(small), [statistic, chi2.sf(statistic, 1) / 2, 1])
