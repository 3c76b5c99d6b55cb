"""The error that an overfitted zero model adds to the coefficients."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special, stats
from statsmodels.tools.numdiff import approx_hess3

import tlsmixed as tm

FORMULA, MEAN = "y ~ x + f; zi ~ x + f", ["Intercept", "x", "f[T.b]", "f[T.c]"]
ALL = MEAN + [f"zi.{name}" for name in MEAN]


def counts(seed, rows=60):
    """Low counts with extra zeros, on which x has no effect."""
    rng, level = np.random.default_rng(seed), np.arange(rows) % 3
    y = rng.poisson(np.array([2.5, 1.5, 1.0])[level]) * (rng.random(rows) > 0.2)
    return pd.DataFrame({"y": y, "x": rng.normal(size=rows), "f": np.array(list("abc"))[level]})


def fitted(data, formula=FORMULA, calibration="auto", family="zero_inflated_poisson", **options):
    return tm.glmm(formula, data, family, **options).fit_quietly(calibration=calibration)


def posterior(data):
    """The posterior's mode and covariance, the prior's precision, and the log likelihood at the mode."""
    design = np.column_stack([np.ones(len(data)), data["x"], data["f"] == "b", data["f"] == "c"])
    precision = linalg.block_diag(np.zeros((4, 4)), np.cov(design.T, bias=True))

    def loglike(b):
        logit, counted = design @ b[4:], stats.poisson.pmf(data["y"], np.exp(design @ b[:4]))
        return np.log(special.expit(logit) * (data["y"] == 0) + special.expit(-logit) * counted).sum()

    def energy(b):
        return b @ precision @ b / 2 - loglike(b)

    mode = optimize.minimize(energy, np.zeros(8)).x
    return mode, np.linalg.inv(approx_hess3(mode, energy)), precision, loglike(mode)


@pytest.mark.parametrize("seed", [1, 2, 10, 11])  # the first and the last two are separated
def test_a_variance_is_the_error_under_the_posterior_without_its_prior(seed):
    data = counts(seed)
    res, plain = fitted(data), fitted(data, calibration="none")
    mode, covariance, precision, _ = posterior(data)
    gap = abs(mode + covariance @ precision @ mode - res.params[ALL])
    spread = np.sqrt((covariance + covariance @ precision @ covariance).diagonal())
    error = np.minimum(np.hypot(spread, gap), spread + gap / 1.96)
    np.testing.assert_allclose(res.bse[ALL], np.maximum(error, plain.bse[ALL]), rtol=2e-3)
    assert (res.bse / plain.bse)[MEAN].max() > 1.02


def test_an_overfitted_coefficient_is_judged_from_the_height_of_the_posterior_mode():
    data = counts(10)
    res, smaller = fitted(data), fitted(data, "y ~ x + f; zi ~ f")
    statistic, p, _ = res.compare_lr_test(smaller)
    assert statistic > stats.chi2.isf(0.02, 1)  # although x has no effect
    left, df = 2 * (posterior(data)[3] - smaller.llf), res.df_resid
    assert p == pytest.approx(stats.f.sf(df * np.expm1(left / df), 1, df), rel=1e-3)
    limits = res.confint("zi.x").iloc[0]
    assert limits["lower"] < 0 < limits["upper"]


@pytest.mark.parametrize(
    ("seed", "name", "without"), [(11, "x", "y ~ f; zi ~ x + f"), (2, "zi.x", "y ~ x + f; zi ~ f")]
)
def test_each_test_agrees_with_its_limits(seed, name, without):
    res, smaller = fitted(counts(seed)), fitted(counts(seed), without)
    for method, p in (("wald", res.pvalues[name]), ("profile", res.compare_lr_test(smaller)[1])):
        limits = res.confint(name, alpha=p, method=method).iloc[0]
        assert min(abs(limits["lower"]), abs(limits["upper"])) < 1e-3 * res.bse[name]


def test_the_units_of_an_offset_do_not_matter():
    data = counts(2).assign(effort=np.linspace(1, 2, 60))
    hours, minutes = (fitted(data, f"{FORMULA} + offset(np.log({k} * effort))") for k in (1, 60))
    np.testing.assert_allclose(minutes.bse[MEAN], hours.bse[MEAN], rtol=1e-4)


def test_the_coding_of_the_zero_model_and_frequency_weights_do_not_matter():
    data = counts(1).assign(n=lambda d: 1 + (d["f"] == "a"))
    expected = fitted(data.loc[data.index.repeat(data["n"])].reset_index(drop=True)).bse[MEAN]
    recoded = fitted(data, "y | weights(n) ~ x + f; zi ~ 0 + f + I(100 * x + 7)")
    np.testing.assert_allclose(recoded.bse[MEAN], expected, rtol=1e-4)


def test_the_excess_vanishes_in_large_samples():
    data = counts(0, rows=6000)
    np.testing.assert_allclose(fitted(data).bse, fitted(data, calibration="none").bse, rtol=0.01)


def test_the_amounts_of_a_hurdle_do_not_depend_on_its_zero_model():
    loose, constant = (
        fitted(counts(0), f"y ~ x + f; hu ~ {terms}", family="hurdle_gamma") for terms in ("x * f", "1")
    )
    np.testing.assert_allclose(loose.bse[MEAN], constant.bse[MEAN], rtol=1e-4)
