"""The error that an overfitted zero model adds to the coefficients of the mean."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess3

import tlsmixed as tm

FORMULA, MEAN = "y ~ x + f; zi ~ x + f", ["Intercept", "x", "f[T.b]", "f[T.c]"]


def counts(seed, rows=60):
    """Low counts with extra zeros, on which x has no effect."""
    rng, level = np.random.default_rng(seed), np.arange(rows) % 3
    y = rng.poisson(np.array([2.5, 1.5, 1.0])[level]) * (rng.random(rows) > 0.2)
    return pd.DataFrame({"y": y, "x": rng.normal(size=rows), "f": np.array(list("abc"))[level]})


def fitted(data, formula=FORMULA, calibration="auto", family="zero_inflated_poisson", **options):
    return tm.glmm(formula, data, family, **options).fit_quietly(calibration=calibration)


@pytest.mark.parametrize("seed", [1, 2, 10, 11])  # the first and the last two are separated
def test_a_variance_is_the_mean_squared_error_under_the_posterior(seed):
    data = counts(seed)
    res, plain = fitted(data), fitted(data, calibration="none")
    design = np.column_stack([np.ones(len(data)), data["x"], data["f"] == "b", data["f"] == "c"])

    def energy(b):
        logit, counted = design @ b[4:], stats.poisson.pmf(data["y"], np.exp(design @ b[:4]))
        density = special.expit(logit) * (data["y"] == 0) + special.expit(-logit) * counted
        return logit.var() / 2 - np.log(density).sum()

    mode = optimize.minimize(energy, np.zeros(8)).x
    error = np.linalg.inv(approx_hess3(mode, energy)).diagonal()[:4] + (mode[:4] - res.params[MEAN]) ** 2
    np.testing.assert_allclose(res.bse[MEAN], np.maximum(np.sqrt(error), plain.bse[MEAN]), rtol=2e-3)
    assert (res.bse / plain.bse)[MEAN].max() > 1.02
    np.testing.assert_allclose(res.bse["zi.x"], plain.bse["zi.x"])


def test_each_test_agrees_with_its_limits():
    res, smaller = fitted(counts(11)), fitted(counts(11), "y ~ f; zi ~ x + f")
    for method, p in (("wald", res.pvalues["x"]), ("profile", res.compare_lr_test(smaller)[1])):
        limits = res.confint("x", alpha=p, method=method).iloc[0]
        assert min(abs(limits["lower"]), abs(limits["upper"])) < 1e-3 * res.bse["x"]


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
