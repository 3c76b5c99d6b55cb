"""Quadrature and expectation propagation, against sums over dense grids and importance sampling."""

import numpy as np
import pandas as pd
import pytest
from assays import AXES, MIXED, numerical_gradient, survival
from numpy.testing import assert_allclose
from scipy import special, stats

import tlsmixed as tm
from tlsmixed.checks.row_scores import row_scores
from tlsmixed.engine import shards
from tlsmixed.engine.integration import tilted
from tlsmixed.engine.integration.cumulants import missing_likelihood

HELD = {"low": 0.02, "up": 0.98}
TWO = AXES + "; CTmax + log_z ~ 1 + (1 | p | colony)"


def normal_grid(count, reach=7.5):
    """Evenly spaced values of a standard normal variable, and the logs of their probabilities."""
    u = np.linspace(-reach, reach, count)
    return u, stats.norm.logpdf(u) + np.log(u[1] - u[0])


def by_level(logs, labels):
    """Sums over each level's rows, which lie along the last axis."""
    return logs @ (np.asarray(labels)[:, None] == np.unique(labels))


def bernoulli(y, eta):
    return special.log_expit((2 * np.asarray(y) - 1) * eta)


def deaths(data, p):
    alive, dead = data["survived"].to_numpy(), (data["total"] - data["survived"]).to_numpy()
    return alive * np.log(p) + dead * np.log1p(-p) + np.log(special.comb(alive + dead, alive))


def families(count=5):
    return tm.simulate_tls(temps=[34, 37], durations=[30, 120], total=1, replicates=1, n_groups=count, seed=8)


def presences(groups=6, rows=4):
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(groups), rows)
    data = pd.DataFrame({"g": g, "h": np.resize([0, 1], len(g)), "x": rng.normal(size=len(g))})
    return data.assign(y=rng.binomial(1, special.expit(data["x"] + rng.normal(0, 1.5, groups)[g])))


def assert_agrees(model, params, truth, tolerance=1e-5, information=True, step=1e-4):
    """Quadrature has the value, gradient and Hessian of `truth`, which is a function of the parameters."""
    likelihood = model.likelihood
    x, free = likelihood.coordinates(np.array(params)), likelihood.problem.lower < likelihood.problem.upper
    objective = likelihood.objective("quadrature")
    point, moves = objective(x), np.eye(len(x))[free]

    def height(move):
        return truth(*likelihood.params(x + move @ moves))

    def slope(move):
        return numerical_gradient(height, move, step)

    centre = np.zeros(len(moves))
    assert point.value == pytest.approx(height(centre), abs=tolerance)
    assert_allclose(point.gradient[free], slope(centre), rtol=1e-4, atol=10 * tolerance)
    if information:
        expected = -numerical_gradient(slope, centre, step)
        sizes = np.sqrt(1 + np.abs(expected.diagonal()))
        scaled = (point.information[free][:, free] - expected) / sizes / sizes[:, None]
        assert np.abs(scaled).max() < 10 * step


def one_effect(data, count):
    u, logs = normal_grid(count)

    def truth(ctmax, log_z, log_k, sd):
        with np.errstate(over="ignore"):
            p = survival(data, ctmax + sd * u[:, None], np.exp(log_z), np.exp(log_k))
        return special.logsumexp(by_level(deaths(data, p), data["colony"]) + logs[:, None], axis=0).sum()

    return truth


@pytest.mark.parametrize(("k", "count"), [(5, 401), (150, 6001)], ids=["usual", "like a step"])
def test_quadrature_of_one_effect(k, count):
    model = tm.tls(MIXED, families(), tref=60, fixed=HELD)
    assert_agrees(model, [36, np.log(4), np.log(k), 1.5], one_effect(families(), count))


def test_quadrature_of_two_correlated_effects():
    data, (u, logs) = families(3), normal_grid(51, 6)
    first, second = u[:, None, None], u[:, None]

    def truth(ctmax, log_z, log_k, sd, sd_z, r):
        z = np.exp(log_z + sd_z * (r * first + np.sqrt(1 - r * r) * second))
        heights = by_level(deaths(data, survival(data, ctmax + sd * first, z, np.exp(log_k))), data["colony"])
        return special.logsumexp(heights + logs[:, None, None] + logs[:, None], axis=(0, 1)).sum()

    model = tm.tls(TWO, data, tref=60, fixed=HELD)
    assert_agrees(model, [36, np.log(4), np.log(5), 1.0, 0.25, 0.5], truth, 1e-4)


def test_quadrature_of_nested_effects():
    data, (u, logs) = presences(), normal_grid(61)

    def truth(intercept, slope, sd_g, sd_h):
        eta = intercept + slope * data["x"].to_numpy() + sd_g * u[:, None, None] + sd_h * u[:, None]
        dams = by_level(bernoulli(data["y"], eta), 2 * data["g"] + data["h"]) + logs[:, None]
        sires = by_level(special.logsumexp(dams, axis=1), np.arange(12) // 2)
        return special.logsumexp(sires + logs[:, None], axis=0).sum()

    model = tm.glmm("y ~ x + (1 | g) + (1 | g:h)", data, "binomial")
    assert_agrees(model, [0.2, 0.8, 1.5, 1.1], truth, 1e-4)


def test_effects_that_share_no_row_are_separate_integrals():
    data, (u, logs) = presences(rows=10), normal_grid(81)
    data["k"] = np.resize(list("abcde"), len(data))
    codes = pd.factorize(data["k"])[0]

    def truth(intercept, *sds):
        heights = bernoulli(data["y"], intercept + np.array(sds)[codes] * u[:, None])
        return special.logsumexp(by_level(heights, 5 * data["g"] + codes) + logs[:, None], axis=0).sum()

    model = tm.glmm("y ~ 1 + (0 + k || g)", data, "binomial")
    assert_agrees(model, [0.2, 0.5, 1.0, 1.5, 2.0, 0.8], truth)


@pytest.mark.parametrize("nagq", ["quadrature", "ep"])
def test_a_zero_variance_gives_the_plain_likelihood_and_the_score_test(nagq):
    data = presences()
    likelihood = tm.glmm("y ~ x + (1 | g)", data, "binomial").likelihood
    point = likelihood.objective(nagq)(likelihood.coordinates(np.array([0.2, 0.8, 0.0])))
    eta = 0.2 + 0.8 * data["x"].to_numpy()
    p, unit = special.expit(eta), likelihood.coordinates(np.array([0.2, 0.8, 1.0]))[-1]
    in_variance = ((by_level(data["y"].to_numpy() - p, data["g"]) ** 2).sum() - p @ (1 - p)) / 2
    assert point.value == pytest.approx(bernoulli(data["y"], eta).sum(), abs=1e-6)
    assert point.gradient[-1] * unit == pytest.approx(in_variance, rel=1e-4)
    assert np.isfinite(point.information).all()


def test_quadrature_finds_a_very_narrow_peak():
    """A million counts fix a group's effect to a thousandth of its SD."""
    totals = np.array([3e5, 1e6, 2e7, 4e4])
    data = pd.DataFrame({"y": totals, "g": range(4)})
    u = np.linspace(-9, 9, 73)[:, None]

    def truth(intercept, sd):
        eta = np.log(totals) + u / np.sqrt(totals)
        heights = stats.poisson.logpmf(totals, np.exp(eta)) + stats.norm.logpdf(eta, intercept, sd)
        return (special.logsumexp(heights, axis=0) + np.log(0.25 / np.sqrt(totals))).sum()

    assert_agrees(tm.glmm("y ~ 1 + (1 | g)", data, "poisson"), [13.0, 2.0], truth, 1e-4, information=False)


@pytest.mark.parametrize("is_own", [False, True])
def test_a_mean_that_leaves_its_range_is_clipped(is_own):
    """The groups of zeros have much of their mass where the mean would be negative."""
    data = pd.DataFrame({"y": [0, 0, 0, 0, 3, 5, 1, 0], "g": np.arange(8) // 2, "x": np.resize([-1, 1], 8)})
    u, logs = normal_grid(20_001)

    def truth(intercept, slope, sd):
        mean = np.maximum(intercept + slope * data["x"].to_numpy() + sd * u[:, None], 1e-300)
        heights = data["y"].to_numpy() * np.log(mean) - mean - special.gammaln(data["y"].to_numpy() + 1)
        return special.logsumexp(by_level(heights, data["g"]) + logs[:, None], axis=0).sum()

    model = tm.glmm("y ~ x + (1 | g)", data, "poisson", "identity")
    if is_own:
        model = tm.nlmm("y ~ a + b * x; a ~ (1 | g)", data, {"a": 1, "b": 0.1}, "poisson")
    assert_agrees(model, [1.5, 0.3, 1.2], truth, 1e-4, step=3e-3)


def limits(groups=3):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"temp": np.tile([15.0, 25, 33, 36, 38], groups), "g": np.arange(5 * groups) // 5})
    return data.assign(y=rng.normal(peaked(data["temp"], rng.normal(37, 2, groups)[data["g"]]), 1))


def peaked(temp, tmax, rmax=10.0):
    """Brière's curve, which meets its upper limit vertically."""
    x = np.clip(np.asarray(temp) / tmax, 0, 1)
    return rmax * (x / 0.8) ** 2 * np.sqrt((1 - x) / 0.2)


def test_quadrature_over_the_cusps_of_a_random_limit():
    data, (t, weights) = limits(), np.polynomial.legendre.leggauss(60)
    # Between assay temperatures the likelihood is smooth in the root of the distance from the lower one.
    knots = np.array([15.0, 25, 33, 36, 38, 60])[:, None]
    root, widths = (t + 1) / 2, np.diff(knots, axis=0)
    tmax, logs = (
        (knots[:-1] + widths * root**2).reshape(-1, 1),
        np.log(widths * root * weights).reshape(-1, 1),
    )

    def truth(centre, log_rmax, sd, sigma):
        heights = stats.norm.logpdf(data["y"], peaked(data["temp"], tmax, np.exp(log_rmax)), sigma)
        heights = by_level(heights, data["g"]) + stats.norm.logpdf(tmax, centre, sd)
        return special.logsumexp(heights + logs, axis=0).sum()

    model = tm.tpc("y ~ temp(temp); Tmax ~ 1 + (1 | g)", data, curve="briere", fixed={"Tmin": 0})
    assert_agrees(model, [37, np.log(10), 2.0, 1.2], truth, 1e-3, step=1e-3)


def test_corners_in_two_dimensions_are_refused():
    model = tm.glmm("y ~ x + (1 | g/h)", presences(), "binomial", "log")
    with pytest.raises(ValueError, match="along one random effect only"):
        model.fit(nagq="quadrature")


def test_a_probability_above_one_is_clipped():
    data, (u, logs) = presences(), normal_grid(20_001)

    def truth(intercept, slope, sd):
        p = np.exp(intercept + slope * data["x"].to_numpy() + sd * u[:, None]).clip(max=1)
        heights = np.log(np.where(data["y"] == 1, p, 1 - p).clip(1e-300))
        return special.logsumexp(by_level(heights, data["g"]) + logs[:, None], axis=0).sum()

    model = tm.glmm("y ~ x + (1 | g)", data, "binomial", "log")
    assert_agrees(model, [-0.6, 0.1, 0.6], truth, 1e-4, information=False)


def test_nodes_beside_a_cusp_are_not_kept_when_it_moves():
    likelihood = tm.tpc(
        "y ~ temp(temp); Tmax ~ 1 + (1 | g)", limits(), curve="briere", fixed={"Tmin": 0}
    ).likelihood
    here, there = (likelihood.coordinates(np.array([tmax, 2.3, 2.0, 1.2])) for tmax in (37, 36.3))
    objective = likelihood.objective("quadrature")
    assert objective(here, objective(there)).value == pytest.approx(objective(here).value, abs=1e-5)


def prior_draws(size):
    return special.ndtri(stats.qmc.Sobol(size, seed=1).random(2**14))


def assert_propagates(model, params, truth):
    """The value and gradient are nearer the truth than Laplace's, and the gradient is that of the value."""
    likelihood = model.likelihood
    x, free = likelihood.coordinates(np.array(params)), likelihood.problem.lower < likelihood.problem.upper
    objective, moves = likelihood.objective("ep"), np.eye(len(x))[free]
    point, laplace, centre = objective(x), likelihood.objective(1)(x), np.zeros(len(moves))
    own = numerical_gradient(lambda step: objective(x + step @ moves).value, centre, 1e-3)
    assert_allclose(point.gradient[free], own, rtol=2e-3, atol=2e-3)

    value = truth(*params)
    slope = numerical_gradient(lambda step: truth(*likelihood.params(x + step @ moves)), centre)
    errors = [
        (abs(each.value - value), np.abs(each.gradient[free] - slope).max()) for each in (point, laplace)
    ]
    assert errors[0][0] < min(0.02, errors[1][0] / 4)
    assert errors[0][1] < min(0.1, errors[1][1])


def test_propagation_of_crossed_factors():
    data, u = presences(), prior_draws(8)

    def truth(intercept, slope, sd_g, sd_h):
        eta = intercept + slope * data["x"].to_numpy() + sd_g * u[:, data["g"]] + sd_h * u[:, 6 + data["h"]]
        return special.logsumexp(bernoulli(data["y"], eta).sum(axis=1)) - np.log(len(u))

    assert_propagates(tm.glmm("y ~ x + (1 | g) + (1 | h)", data, "binomial"), [0.2, 0.8, 1.5, 0.7], truth)


def test_propagation_of_a_known_covariance():
    data, A = presences(6, 2), pd.DataFrame(0.6 ** np.abs(np.arange(6) - np.arange(6)[:, None]))
    effects = (prior_draws(6) @ np.linalg.cholesky(A).T)[:, data["g"]]

    def truth(intercept, slope, sd):
        eta = intercept + slope * data["x"].to_numpy() + sd * effects
        return special.logsumexp(bernoulli(data["y"], eta).sum(axis=1)) - np.log(len(effects))

    model = tm.glmm("y ~ x + (1 | gr(g, cov=A))", data, "binomial", context={"A": A})
    assert_propagates(model, [0.2, 0.8, 2.0], truth)


def clipped_counts():
    data = pd.DataFrame({"y": [0, 0, 0, 0, 3, 5, 1, 0], "g": np.arange(8) // 2, "x": np.resize([-1, 1], 8)})
    return tm.glmm("y ~ x + (1 | g)", data, "poisson", "identity")


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (lambda: tm.glmm("y ~ x + (1 | g)", presences(20, 1), "binomial"), [0.2, 0.8, 1.0]),
        (lambda: tm.glmm("y ~ x + (1 | g)", presences(), "binomial"), [0.2, 0.8, 6.0]),
        (lambda: tm.tls(MIXED, families(), tref=60, fixed=HELD), [36, np.log(4), np.log(150), 1.5]),
        (lambda: tm.tls(TWO, families(3), tref=60, fixed=HELD), [36, np.log(4), np.log(5), 1.0, 0.25, 0.5]),
        (clipped_counts, [1.5, 0.3, 1.2]),
    ],
    ids=["single rows", "far from normal", "like a step", "two parameters", "corners"],
)
def test_propagation_is_exact_where_sites_are_independent(model, params):
    likelihood = model().likelihood
    x, problem = likelihood.coordinates(np.array(params)), likelihood.problem
    free = problem.lower < problem.upper
    point, exact = (likelihood.objective(nagq)(x) for nagq in ("ep", "quadrature"))
    assert point.value == pytest.approx(exact.value, abs=1e-4)
    assert_allclose(point.gradient[free], exact.gradient[free], rtol=1e-3, atol=1e-3)
    among = np.ix_(*[free & ~problem.is_theta] * 2)
    assert_allclose(point.information[among], exact.information[among], rtol=0.01, atol=0.01)


def test_nodes_are_not_kept_for_a_cavity_that_lies_between_them():
    likelihood = tm.glmm("y ~ x + (1 | g) + (1 | h)", presences(), "binomial").likelihood
    here, there = (likelihood.coordinates(np.array([0.2, 0.8, sd, sd])) for sd in (0.0, 1.5))
    objective = likelihood.objective("ep")
    assert objective(here, objective(there)).value == pytest.approx(objective(here).value, abs=1e-6)


def test_propagation_of_two_random_parameters():
    data, u = families(3), prior_draws(5)
    data["tank"] = np.resize([0, 1, 1, 0], len(data))
    colonies = pd.factorize(data["colony"])[0]

    def truth(ctmax, log_z, log_k, sd, sd_z):
        p = survival(
            data, ctmax + sd * u[:, colonies], np.exp(log_z + sd_z * u[:, 3 + data["tank"]]), np.exp(log_k)
        )
        return special.logsumexp(deaths(data, p).sum(axis=1)) - np.log(len(u))

    model = tm.tls(MIXED + "; log_z ~ (1 | tank)", data, tref=60, fixed=HELD)
    assert_propagates(model, [36, np.log(4), np.log(5), 1.0, 0.25], truth)


@pytest.mark.parametrize("nagq", ["quadrature", "ep"])
def test_a_warm_start_from_any_rule_changes_nothing(nagq):
    likelihood = tm.glmm("y ~ x + (1 | g) + (1 | g:h)", presences(), "binomial").likelihood
    here, there = (likelihood.coordinates(np.array(each)) for each in ([0.2, 0.8, 1.5, 1.1], [-1, 2, 0.1, 4]))
    objective = likelihood.objective(nagq)
    cold = objective(here)
    for other in (1, "ep", "quadrature"):
        warm = objective(here, likelihood.objective(other)(there))
        assert warm.value == pytest.approx(cold.value, abs=1e-4)
        assert_allclose(warm.gradient, cold.gradient, atol=2e-3)


def test_propagation_is_the_same_when_it_keeps_no_tables(monkeypatch):
    likelihood = tm.glmm("y ~ x + (1 | g) + (1 | g:h)", presences(), "binomial").likelihood
    x = likelihood.coordinates(np.array([0.2, 0.8, 1.5, 1.1]))
    kept = likelihood.objective("ep")(x)
    monkeypatch.setattr(tilted, "_MOST_KEPT", 0)
    monkeypatch.setattr(tilted, "_MOST_TABULATED", 0)
    again = likelihood.objective("ep")(x)
    assert again.value == pytest.approx(kept.value, abs=1e-12)
    assert_allclose(again.gradient, kept.gradient, atol=1e-12)
    assert_allclose(again.information, kept.information, atol=1e-10)


def series_of_counts(count, length):
    rng = np.random.default_rng(2)
    g, time = np.indices((count, length)).reshape(2, -1)
    effects = rng.normal(0, 0.3, (count, length)).cumsum(axis=1).ravel()
    data = pd.DataFrame({"g": g, "time": time}).sample(frac=1.5, replace=True, random_state=1)
    data["x"] = rng.integers(2, size=len(data))
    data["y"] = rng.poisson(np.exp(effects[data.index]))
    return tm.glmm("y ~ x + ar1(time | g)", data, "poisson")


def test_the_sites_of_several_shards_carry_over_to_one(monkeypatch):
    whole = series_of_counts(10, 12).fit(nagq="ep").fit
    monkeypatch.setattr(shards, "SHARD_ROWS", 50)
    cut = series_of_counts(10, 12).fit(nagq="ep").fit
    assert len(cut.marginal.shards) > len(whole.marginal.shards)
    assert_allclose(row_scores(cut, None).averaged, row_scores(whole, None).averaged, atol=1e-4)


def test_a_few_sites_stand_for_all_only_where_little_is_missing():
    likelihood = series_of_counts(50, 40).likelihood
    objective = likelihood.objective("ep")
    (state,) = objective.states(objective(likelihood.coordinates(np.array([0.0, 0.0, 1.0, 0.9]))))
    missing = missing_likelihood(*state)
    assert missing_likelihood(*state, negligible=abs(missing)) == missing
    assert missing_likelihood(*state, negligible=np.inf) == pytest.approx(missing, rel=0.3)


def test_the_information_on_a_zero_variance_does_not_depend_on_the_path_to_it(tmp_path):
    """With no variance every rule is exact, so Laplace's information is the right one."""
    at_zero = 0
    for seed in range(8):
        rng, g = np.random.default_rng(seed), np.repeat(np.arange(8), 4)
        x = rng.normal(size=32)
        y = rng.poisson(np.exp(0.3 * x + 0.2 * rng.normal(size=8)[g]))
        model = tm.glmm("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, "poisson")
        res, laplace = (model.fit_quietly(nagq) for nagq in ("quadrature", 1))
        if res.params.iloc[-1] == 0:
            at_zero += 1
            own, right = (each.fit.optimum.point.information[-1, -1] for each in (res, laplace))
            assert own == pytest.approx(right, rel=1e-4)
            res.save(tmp_path / "fit.tlsm")
            assert_allclose(tm.load(tmp_path / "fit.tlsm").conf_int(), res.conf_int(), rtol=1e-4)
    assert at_zero >= 2
