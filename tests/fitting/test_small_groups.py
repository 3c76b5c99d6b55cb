"""Small groups, where a steeper curve and a larger variance fit nearly alike."""

import numpy as np
import pytest
from assays import numerical_gradient
from scipy import special

from validation.small_groups.__main__ import one, summarise
from validation.small_groups.designs import animals, one_factor, survival

SD = "sd(CTmax.Intercept|group)"


def drawn(structure, seed):
    rng = np.random.default_rng(seed)
    return survival()(rng, structure(rng))[0]


def step_likelihood(data, ctmax, z, low, up, sd):
    """With k infinite, a family's likelihood is constant between its animals' thresholds."""
    total = 0.0
    for _, rows in data.groupby("group"):
        thresholds = (rows["temp"] + z * np.log10(rows["minutes"] / 60) - ctmax).to_numpy() / sd
        edges = np.r_[-np.inf, np.sort(thresholds), np.inf]
        p = np.where(edges[:-1, None] >= thresholds, up, low)
        total += np.log(np.diff(special.ndtr(edges)) @ np.where(rows["alive"], p, 1 - p).prod(axis=1))
    return total


def test_a_step_is_found_and_its_k_is_unbounded():
    res = drawn(one_factor(20, 10), 22).fit_quietly()
    table = res.confint(["CTmax", "z", "k"])
    low, up = res.confint(["low", "up"], method="wald")["estimate"]
    limit = step_likelihood(res.model.design.frame, *table["estimate"].iloc[:2], low, up, res.params[SD])
    assert res.converged
    assert res.llf == pytest.approx(limit, abs=0.05)
    assert {"not_identified", "several_maxima"} <= set(res.diagnostics["code"])
    assert table["upper_status"].tolist() == ["crossed", "crossed", "unbounded"]
    assert (res.ranef()["std_error"] < res.params[SD]).all()


@pytest.mark.parametrize("log_k", [2.0, 7.5])
def test_the_gradient_and_information_hold_where_k_levels_off(log_k):
    likelihood = drawn(one_factor(10, 4), 1).likelihood
    objective, x = likelihood.objective("quadrature"), likelihood.start.copy()
    x[likelihood.predictors["k"].span] = log_k
    point, j = objective(x), likelihood.predictors["k"].span.start
    ahead, behind = (objective(x + side * np.eye(len(x))[j], point) for side in (1e-4, -1e-4))
    assert point.gradient[j] == pytest.approx((ahead.value - behind.value) / 2e-4, rel=1e-4)
    assert point.information[j, j] == pytest.approx((behind.gradient - ahead.gradient)[j] / 2e-4, rel=1e-4)


def test_a_step_that_no_derivative_shows_does_not_pass_for_normal():
    res = drawn(animals(10, 5), 3).fit_quietly()
    assert res.fit.nagq == "ep"


def test_propagation_sees_how_a_variance_trades_off_against_the_curve():
    likelihood = drawn(animals(10, 5), 0).likelihood
    objective = likelihood.objective("ep")
    point = objective(likelihood.start)
    observed = -numerical_gradient(lambda x: objective(x).gradient[-1], point.x, 1e-3)
    scale = np.sqrt(np.abs(point.information.diagonal() * point.information[-1, -1]))
    np.testing.assert_allclose(point.information[-1] / scale, observed / scale, atol=0.05)


def test_the_restricted_profile_of_an_sd_lies_near_the_plain_one():
    model = drawn(one_factor(300, 1, 3), 4)  # at the estimate of k, a smaller SD has no positive information
    default, plain = (model.fit_quietly(calibration=each).confint(SD).iloc[0] for each in ("auto", "none"))
    assert default[["lower", "upper"]].tolist() == pytest.approx(plain[["lower", "upper"]].tolist(), rel=0.1)


def test_the_study_holds_estimates_against_exact_ones():
    rows = one("Counts, 30 sires, 3 dams each, 2 offspring", 1, 0, np.random.default_rng(0))
    assert rows["rule"].iloc[0] == "ep"
    assert (rows["estimate"] - rows["exact"]).abs().max() < 0.01
    assert summarise(rows)["failed"].sum() == 0
