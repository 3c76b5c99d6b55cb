"""The recipe of docs/architecture.md: one new file in covariance/ is a term that works everywhere."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import tlsmixed as tm
from tlsmixed import covariance

FORMULA, SD, RHO = "y ~ 0 + f + cs(0 + f | g)", "sd(cs|g)", "rho(cs|g)"
GROUPS, SIZE, REPEATS = 25, 3, 4


@pytest.fixture(scope="module", autouse=True)
def cs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("covariance")
    shutil.copy(Path(__file__).with_name("compound_symmetry.py"), folder / "cs.py")
    covariance.__path__.append(str(folder))
    covariance.named_structures.cache_clear()
    yield
    covariance.__path__.remove(str(folder))
    covariance.named_structures.cache_clear()
    sys.modules.pop("tlsmixed.covariance.cs", None)


def simulated(rho, sd=1.5, seed=1):
    rng = np.random.default_rng(seed)
    g, f, _ = np.indices((GROUPS, SIZE, REPEATS)).reshape(3, -1)
    b = rng.multivariate_normal(np.zeros(SIZE), sd**2 * (rho + (1 - rho) * np.eye(SIZE)), GROUPS)
    eta = f / 2 + b[g, f]
    return pd.DataFrame(
        {"g": g, "f": np.array([*"abc"])[f], "y": rng.normal(eta), "count": rng.poisson(np.exp(eta / 2))}
    )


def mean_squares(data):
    """Those of the groups, of their interaction with f and of the rest, and their degrees of freedom."""
    y = data["y"].to_numpy().reshape(GROUPS, SIZE, REPEATS)
    cells = y.mean(axis=2) - y.mean(axis=(0, 2))
    groups = cells.mean(axis=1, keepdims=True)
    sums = [SIZE * REPEATS * groups**2, REPEATS * (cells - groups) ** 2, (y.T - y.mean(axis=2).T) ** 2]
    df = np.array([GROUPS - 1, (GROUPS - 1) * (SIZE - 1), GROUPS * SIZE * (REPEATS - 1)])
    return np.array([each.sum() for each in sums]) / df, df


def deviance(data, sd, rho, sigma):
    """The restricted one, less a constant."""
    squares, df = mean_squares(data)
    expected = sigma**2 + REPEATS * sd**2 * (np.array([1, 1, 0]) + rho * np.array([SIZE - 1, -1, 0]))
    return (np.log(expected) + squares / expected) @ df


@pytest.mark.parametrize("rho", [0.6, -0.3])
def test_it_is_the_analysis_of_variance(rho):
    data = simulated(rho)
    res = tm.glmm(FORMULA, data).fit()
    (between, interaction, within), _ = mean_squares(data)
    variance = (between + (SIZE - 1) * interaction - SIZE * within) / (SIZE * REPEATS)
    assert list(res.params.index[3:]) == [SD, RHO, "sigma"]
    expected = [np.sqrt(variance), (between - interaction) / (SIZE * REPEATS * variance), np.sqrt(within)]
    assert_allclose(res.params.iloc[3:], expected, rtol=1e-6)
    assert_allclose(res.bse.iloc[:3], np.sqrt((variance + within / REPEATS) / GROUPS), rtol=1e-5)
    assert_allclose(res.cov_re, variance * (expected[1] + (1 - expected[1]) * np.eye(SIZE)), rtol=1e-5)
    assert RHO in str(res.summary())


def test_its_profiles_are_the_closed_forms():
    data = simulated(0.6)
    res = tm.glmm(FORMULA, data).fit(calibration="none")
    best = res.params.iloc[3:].to_numpy()
    for j, name in enumerate([SD, RHO]):
        for end in res.confint(name).loc[name, ["lower", "upper"]]:
            bounds = [(0.1, 9), (-0.49, 0.99), (0.1, 9)]
            bounds[j] = (end, end)
            least = optimize.minimize(lambda at: deviance(data, *at), best, bounds=bounds).fun
            assert least - deviance(data, *best) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=5e-3)


@pytest.mark.parametrize("nagq", [1, 3, "auto"])
def test_with_a_positive_correlation_it_is_two_nested_terms(nagq):
    data = simulated(0.6)
    res = tm.glmm("count ~ f + cs(0 + f | g)", data, "poisson").fit(nagq=nagq, reml=False)
    nested = tm.glmm("count ~ f + (1 | g/f)", data, "poisson").fit(
        nagq=1 if nagq == 1 else "auto", reml=False
    )
    shared, own = nested.params.iloc[3:] ** 2
    tolerance = 1e-4 if nagq == 1 else 1e-2
    assert_allclose(res.params[[SD, RHO]], [np.sqrt(shared + own), shared / (shared + own)], atol=tolerance)
    assert_allclose(res.bse.iloc[:3], nested.bse.iloc[:3], atol=tolerance)
    assert_allclose(res.fittedvalues, nested.fittedvalues, rtol=10 * tolerance)


def test_it_predicts_simulates_resamples_and_is_saved(tmp_path):
    data = simulated(0.6)
    res, nested = tm.glmm(FORMULA, data).fit(), tm.glmm("y ~ 0 + f + (1 | g/f)", data).fit()
    assert res.llf == pytest.approx(nested.llf)
    assert_allclose(res.predict(data[::7]), nested.predict(data[::7]), atol=1e-5)
    ours, theirs = (each.get_prediction(data[::7]).summary_frame() for each in (res, nested))
    assert_allclose(ours, theirs, atol=0.05)
    cells = np.asarray(res.simulate(400, seed=1)).T.reshape(-1, SIZE, REPEATS).mean(axis=2)
    noise = res.params["sigma"] ** 2 / REPEATS * np.eye(SIZE)
    assert_allclose(np.cov(cells.T), res.cov_re + noise, atol=0.1)
    resampled = res.bootstrap(100, seed=1).confint(RHO)
    assert_allclose(resampled[["lower", "upper"]], res.confint(RHO)[["lower", "upper"]], atol=0.12)
    res.save(tmp_path / "file")
    assert_allclose(tm.load(tmp_path / "file").params, res.params, rtol=1e-8)


def test_it_is_held_and_tested_within_an_unstructured_term():
    data = simulated(0.6)
    held, plain = tm.glmm(FORMULA, data, fixed={RHO: 0}).fit(), tm.glmm("y ~ 0 + f + (1 | g:f)", data).fit()
    assert_allclose(held.params, plain.params, rtol=1e-6)
    free, whole = tm.glmm(FORMULA, data).fit(), tm.glmm("y ~ 0 + f + (0 + f | g)", data).fit()
    assert (free.compare_lr_test(held)[2], whole.compare_lr_test(free)[2]) == (1, 4)
    with pytest.raises(ValueError, match="outside its range"):
        tm.glmm(FORMULA, data, fixed={RHO: -0.6})
    with pytest.raises(tm.FormulaError, match="two or more"):
        tm.glmm("y ~ cs(1 | g)", data)


@pytest.mark.parametrize(
    ("rho", "sd", "name", "limit", "code"),
    [
        (1, 1.5, RHO, 1, "parameter_on_boundary"),
        (-0.5, 1.5, RHO, -0.5, "parameter_on_boundary"),
        (0, 0, SD, 0, "variance_on_boundary"),
    ],
)
def test_it_reaches_its_limits(rho, sd, name, limit, code):
    data = simulated(rho, sd)
    noise = np.random.default_rng(2).normal(size=len(data))
    noise -= pd.Series(noise).groupby([data["g"], data["f"]]).transform("mean")
    res = tm.glmm(FORMULA, data.assign(y=data["y"] + 3 * noise)).fit_quietly()
    assert res.converged
    assert res.params[name] == limit
    assert code in set(res.diagnostics["code"])
    assert limit in res.confint(name).loc[name, ["lower", "upper"]].to_list()


def test_its_posterior_is_the_integral_over_a_grid():
    """Flat priors on the means leave the restricted likelihood."""
    data, priors = simulated(0.6), {SD: tm.priors.Uniform(0, 5), RHO: tm.priors.Uniform(-0.5, 1)}
    priors |= {f"f[{level}]": tm.priors.Normal(0, 100) for level in "abc"}
    drawn = tm.glmm(FORMULA, data, fixed={"sigma": 1}).sample(priors, draws=1000, chains=2, seed=1)
    sd, rho = np.meshgrid(np.linspace(0.5, 4, 200), np.linspace(-0.49, 0.99, 200))
    heights = -deviance(data, sd[..., None], rho[..., None], 1) / 2
    weights = np.exp(heights - heights.max())
    expected = [np.average(each, weights=weights) for each in (sd, rho)]
    assert_allclose([np.mean(drawn.draws_of(name)) for name in (SD, RHO)], expected, atol=0.02)
