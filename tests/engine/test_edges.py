"""Maxima at which some row's mean rests on the edge of its family's range."""

import numpy as np
import pytest
from scipy import optimize, stats

import tlsmixed as tm

CUTOFF = stats.chi2.ppf(0.95, 1)
X = np.arange(1.0, 11)
DOSES = {"x": np.array([0.0, 1, 2, 4, 8, 16]), "n": np.full(6, 100)}
WEIBULL = "y | trials(n) ~ c + (top - c) * (1 - exp(-(x / e)**b))"
START = {"b": 3, "c": 0.02, "e": 10, "top": 0.99}


def test_a_poisson_line_that_starts_at_zero():
    y = np.array([0, 0, 0, 1, 0, 3, 4, 4, 9, 8])
    res = tm.glmm("y ~ x", {"x": X, "y": y}, "poisson", link="identity").fit(calibration="none")
    slope = y.sum() / (X - 1).sum()
    np.testing.assert_allclose(res.params, [-slope, slope], rtol=1e-7)
    assert res.converged
    assert res.diagnostics["code"].tolist() == ["mean_on_boundary"]
    assert res.bse["x"] == pytest.approx(slope / np.sqrt(y.sum()), rel=1e-4)
    for end in res.confint("x")[["lower", "upper"]].iloc[0]:
        best = optimize.minimize_scalar(
            lambda first, end=end: -stats.poisson.logpmf(y, first + end * (X - 1)).sum(), bounds=(0, 5)
        )
        assert 2 * (res.llf + best.fun) == pytest.approx(CUTOFF, abs=1e-3)


def test_a_log_binomial_line_that_ends_at_one():
    y = np.array([1, 1, 2, 3, 5, 7, 9, 10, 10, 10])
    res = tm.glmm("y | trials(n) ~ x", {"x": X, "y": y, "n": [10] * 10}, "binomial", link="log").fit()
    best = optimize.minimize_scalar(
        lambda b: -stats.binom.logpmf(y, 10, np.exp(b * (X - 10))).sum(), bounds=(0, 1)
    )
    assert [res.llf, res.params["x"]] == pytest.approx([-best.fun, best.x], abs=1e-4)


def test_a_curved_edge_is_followed_past_the_fit_with_its_top_held():
    data = DOSES | {"y": [2, 1, 2, 5, 12, 100]}
    res = tm.nlmm(WEIBULL, data, start=START, family="binomial").fit()
    held = tm.nlmm(
        WEIBULL, data, start={"b": 3, "c": 0.02, "e": 10}, fixed={"top": 1}, family="binomial"
    ).fit()
    assert res.llf > held.llf + 0.5
    assert res.predict().max() == pytest.approx(1, abs=1e-8)


def test_controls_without_deaths_give_a_one_sided_interval(tmp_path):
    data = DOSES | {"y": [0, 1, 5, 30, 80, 98]}
    res = tm.nlmm(WEIBULL, data, start=START, family="binomial").fit(calibration="none")
    row = res.confint("c").iloc[0]
    assert [row["estimate"], row["lower"]] == pytest.approx([0, 0], abs=1e-8)
    assert (row["lower_status"], row["upper_status"]) == ("boundary", "crossed")
    others = {name: START[name] for name in ("b", "e", "top")}
    at_zero, at_end = (
        tm.nlmm(WEIBULL, data, start=others, fixed={"c": c}, family="binomial").fit()
        for c in (0, row["upper"])
    )
    assert res.llf == pytest.approx(at_zero.llf, abs=1e-6)
    assert 2 * (res.llf - at_end.llf) == pytest.approx(CUTOFF, abs=1e-3)
    res.save(tmp_path / "fit.tlsmixed")
    for each in (res, tm.load(tmp_path / "fit.tlsmixed")):
        assert np.isnan(each.bse["c.Intercept"])
        np.testing.assert_allclose(each.bse.drop("c.Intercept"), at_zero.bse, rtol=1e-3)
