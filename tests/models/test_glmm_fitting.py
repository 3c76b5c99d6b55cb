"""Fits that are easy to get wrong: boundaries, units, separation, sparse data and hopeless designs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tlsmixed as tm

SD = "sd(Intercept|g)"


def clusters(seed, groups=15, size=6):
    """A generator, a frame of g and x, and each row's standard normal group effect."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    return rng, pd.DataFrame({"g": g, "x": rng.normal(size=len(g))}), rng.normal(size=groups)[g]


@pytest.mark.parametrize("start", [None, 0.0, 0.01, 30.0])
@pytest.mark.parametrize(
    ("m", "reml", "variance"),
    [(0.8, True, 0.30667), (0.8, False, 0.09333), (0.7, True, 0.15667), (0.7, False, 0)],
)
def test_balanced_one_way_has_its_closed_form_from_any_start(m, reml, variance, start):
    data = {"y": np.add.outer([-m, 0, m], [-1, 0, 1]).ravel(), "g": np.repeat([0, 1, 2], 3)}
    res = tm.glmm("y ~ 1 + (1 | g)", data).fit(reml=reml, start_params=None if start is None else {SD: start})
    assert res.params[SD] ** 2 == pytest.approx(variance, abs=1e-5 if variance else 0)
    assert res.params["sigma"] ** 2 == pytest.approx(1 if variance else (6 + 6 * m**2) / 9, abs=1e-5)


def test_a_zero_variance_is_a_boundary_with_least_squares_errors():
    data = {
        "y": [11, 12, 13] * 2 + [14, 15, 16] * 2,
        "treated": np.repeat([0, 1], 6),
        "g": np.repeat(range(4), 3),
    }
    res = tm.glmm("y ~ treated + (1 | g)", data).fit()
    assert res.converged
    assert res.params[SD] == 0
    assert list(res.fe_params) == pytest.approx([12, 3])
    assert list(res.bse.iloc[:2]) == pytest.approx(np.sqrt([0.8 / 6, 0.8 / 3]))
    assert "variance_on_boundary" in set(res.diagnostics.code)


@pytest.mark.parametrize(
    ("family", "link", "change"),
    [
        *((family, None, x) for family in ("gaussian", "poisson") for x in ("x = x * 1e6", "x = x + 2000")),
        ("gaussian", None, "y = y + 1e8"),
        ("gaussian", "log", "y = y * 1e8"),
        ("gamma", "log", "y = y * 1e-8"),
        ("gamma", "inverse", "y = y * 1e8"),
    ],
)
def test_units_change_neither_tests_nor_convergence(family, link, change):
    rng, data, u = clusters(0)
    data["y"] = rng.poisson(20 * np.exp(0.2 * data.x + 0.3 * u))
    plain, moved = (
        tm.glmm("y ~ x + (1 | g)", each, family, link).fit() for each in (data, data.eval(change))
    )
    assert moved.converged
    assert moved.diagnostics.empty
    assert moved.tvalues["x"] == pytest.approx(plain.tvalues["x"], rel=1e-4)
    assert moved.dfs["x"] == pytest.approx(plain.dfs["x"], rel=1e-2)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_level_with_only_zeros_is_named_and_has_a_one_sided_profile(family):
    data = {"y": [0, 1, 1, 0, 1, 0] + [0] * 6, "f": np.repeat(["a", "b"], 6)}
    with pytest.warns(tm.IdentificationWarning, match=r"f\[T\.b\].*Wald intervals are unusable"):
        res = tm.glmm("y ~ f", data, family).fit()
    row = res.confint(["f[T.b]"]).iloc[0]
    assert (row.lower, row.lower_status, row.upper_status) == (-np.inf, "unbounded", "crossed")
    assert not np.isfinite(res.conf_int().loc["f[T.b]"]).any()


def test_complete_separation_is_named_and_has_a_one_sided_profile():
    with pytest.warns(tm.IdentificationWarning, match="x.*separation"):
        res = tm.glmm("y ~ x", {"y": np.repeat([0, 1], 5), "x": np.arange(10)}, "binomial").fit()
    row = res.confint(["x"]).iloc[0]
    assert (row.lower_status, row.upper_status) == ("crossed", "unbounded")


def assert_ordinary(res, slope):
    assert res.converged
    assert abs(res.params["x"] - slope) < 4 * res.bse["x"] < 4


@pytest.mark.parametrize("mean", [0.1, 10, 10_000])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_counts_of_any_size_converge(family, mean):
    for seed in range(10):
        rng, data, u = clusters(seed, groups=30)
        data["y"] = rng.poisson(mean * np.exp(0.5 * data.x + 0.7 * u))
        assert_ordinary(tm.glmm("y ~ x + (1 | g)", data, family).fit(), 0.5)


def test_tiny_binary_clusters_converge():
    for seed in range(10):
        rng, data, u = clusters(seed, groups=60, size=2)
        data["y"] = rng.random(120) < expit(data.x + 1.5 * u)
        assert_ordinary(tm.glmm("y ~ x + (1 | g)", data, "binomial").fit(), 1)


def test_a_rejected_point_does_not_poison_the_next():
    rng, data, u = clusters(0)
    model = tm.glmm("y ~ x + (1 | g)", data.assign(y=rng.poisson(np.exp(u))), "poisson")
    res = model.fit()
    assert model.loglike([2000, 0, 1]) == -np.inf
    assert model.loglike(res.params) == pytest.approx(res.llf, abs=1e-8)
    assert model.fit(start_params=[30, -20, 50]).llf == pytest.approx(res.llf, abs=1e-6)


def test_a_start_is_found_where_least_squares_gives_negative_means():
    x = np.arange(12.0)
    y = np.exp(0.5 * x) * np.tile([0.9, 1.1], 6)
    res = tm.glmm("y ~ x", {"x": x, "y": y}, "gamma", "inverse").fit()
    assert res.converged
    # Under the canonical link, residuals are orthogonal to the design.
    assert [res.resid.sum(), res.resid @ x] == pytest.approx([0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("same ~ x", "gaussian", "constant: 'same' is 2 in every row"),
        ("same ~ x + (1 | g)", "gamma", "constant"),
        ("none ~ offset(x)", "poisson", "constant: 'none' is 0"),
        ("same | trials(same) ~ x", "binomial", "constant"),
        ("none ~ x", "hurdle_gamma", "0 in every row"),
        ("y ~ x + (1 | row)", "gaussian", "Each level of 'row' has one row"),
        ("y ~ x + C(row)", "gaussian", "13 coefficients, but there are only 12 rows"),
        ("y ~ C(row)", "gamma", "a coefficient for each of the 12 rows"),
        ("y ~ I(2 * y)", "gaussian", "fit 'y' exactly"),
    ],
)
def test_hopeless_data_are_refused_before_optimising(formula, family, message):
    rng, data, _ = clusters(0, groups=4, size=3)
    with pytest.raises(tm.DataError, match=message):
        tm.glmm(formula, data.assign(y=rng.gamma(2, size=12), same=2, none=0, row=range(12)), family)


def test_one_row_a_group_is_a_meta_analysis_when_sigma_is_held():
    y = np.array([-3.0, -1, 0, 2, 4, 1, 5, -2])
    res = tm.glmm("y ~ 1 + (1 | g)", {"y": y, "g": np.arange(8)}, fixed={"sigma": 1}).fit(reml=False)
    assert res.params[SD] ** 2 == pytest.approx(y.var() - 1, rel=1e-5)


def test_a_saturated_poisson_model_is_fitted():
    res = tm.glmm("y ~ 0 + f", {"y": [3, 8, 20], "f": list("abc")}, "poisson").fit(calibration="none")
    assert list(np.exp(res.params)) == pytest.approx([3, 8, 20], rel=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "title"),
    [
        ("y ~ x", "gaussian", "Linear model"),
        ("y ~ x + (1 | g)", "gaussian", "Linear mixed model"),
        ("y ~ x", "poisson", "Generalised linear model"),
        ("y ~ x + (1 | g)", "poisson", "Generalised linear mixed model"),
    ],
)
def test_the_title_fits_the_model(formula, family, title):
    rng, data, _ = clusters(0)
    summary = tm.glmm(formula, data.assign(y=rng.poisson(3, 90)), family).fit().summary()
    assert str(summary).splitlines()[0].strip() == title
