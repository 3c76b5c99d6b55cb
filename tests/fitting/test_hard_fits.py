"""Simulated problems on which a plain Laplace search goes wrong, and a short run of the reliability study."""

import numpy as np
import pytest

import tlsmixed as tm
from validation.reliability.__main__ import one
from validation.reliability.designs import event_times, linear, problem, small_groups, survival


def model_of(seed, number, kind=linear):
    return problem(np.random.default_rng([seed, number]), kind)[0].build()


def test_a_poor_maximum_does_not_hide_higher_ground_where_laplace_has_none():
    res = model_of(
        2, 2293, survival
    ).fit()  # five colonies of 21 individuals; Laplace converges only at -41.1
    assert res.converged
    assert res.fit.nagq == "quadrature"
    assert res.llf > -33


def test_laplace_never_gives_counts_a_probability_above_one():
    model = model_of(2, 514, survival)  # near a pole of the approximation, its log likelihood reaches 141
    assert model.fit_quietly(nagq=1, maxiter=90).llf < -350


def test_random_slopes_with_a_higher_maximum_on_the_boundary():
    res = model_of(2, 2375).fit()
    assert res.llf == pytest.approx(-255.582, abs=1e-3)  # a search from the usual start ends at -256.162
    assert "several_maxima" in set(res.diagnostics["code"])


def test_a_small_sample_that_heavy_tails_fit_better_than_normal_ones():
    res = model_of(4, 512).fit()
    assert res.llf == pytest.approx(-62.036, abs=1e-3)  # the normal limit is a maximum too, at -63.233


def test_four_groups_that_fit_better_when_very_unlike():
    assert model_of(11, 8553, event_times).fit(nagq=1).llf == pytest.approx(
        -61.807, abs=1e-3
    )  # a smaller SD gives -62.296


def test_random_problems_reach_their_best():
    with np.errstate(all="ignore"):
        outcomes = [one(0, 3, number)["outcome"] for number in range(25)]
    assert outcomes == ["reached"] * 25


def test_the_restriction_does_not_run_wild_where_k_is_steep():
    model, name = model_of(77, 8, small_groups), "sd(CTmax.Intercept|g)"
    res = model.fit()  # at this k, no variance would leave the coefficients no information
    row = res.confint(name).iloc[0]
    assert (row["lower_status"], row["upper_status"]) == ("crossed", "crossed")
    for end in row[["lower", "upper"]]:
        held = tm.tls(model.formula, model.design.frame, tref=60, fixed={name: end}).fit()
        # One coefficient's variance grows at most in step with the groups', which bounds the adjustment.
        most = abs(np.log(end**2 / res.params[name] ** 2))
        assert abs(2 * (res.llf - held.llf) - 3.84 * (1 + 1 / (3 * row["df"]))) < most
