"""Profiles of performance curves along bent ridges, corners and plateaus, against grids and least squares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import tlsmixed as tm
from tlsmixed.curves.performance import performance_curves
from tlsmixed.numerics import complex_step
from validation.performance_limits import TEMPS, briere, rate
from validation.profile_ends import searched_range

FORMULA = "rate ~ temp(temp)"
TEMP = np.repeat(np.arange(8.0, 39, 3), 2)
STEPS = 1 / (1 + np.exp((19 - TEMP) / 4)) / (1 + np.exp((TEMP - 35) / 2)) / 0.8808


def fitted(curve, seed, temp=TEMP, mean=STEPS, sd=0.08):
    y = mean + np.random.default_rng(seed).normal(0, sd, len(temp))
    return tm.tpc(FORMULA, {"temp": temp, "rate": y}, curve=curve).fit_quietly(), y


def f_statistic(res, y, squares):
    """That of a sum of squares against the fit's, as a share of its 95% point."""
    df = len(y) - len(res.model.curve.parameters)
    return df * (squares / ((y - res.predict()) ** 2).sum() - 1) / stats.f.ppf(0.95, 1, df)


def test_topt_is_followed_along_a_bent_ridge():
    res, y = fitted("flextpc", 17)
    lower = res.confint("Topt")["lower"].item()

    def residuals(p):
        below, above, log_power, top = p
        x = (TEMP - lower) * np.array([[below], [-above]])  # in reciprocals of the limits' distances
        logs = np.log1p(x.clip(-1 + 1e-12)) / np.array([[below], [above]])
        return y - top * np.exp(np.exp(log_power) * logs.sum(axis=0) / (below + above))

    least = optimize.least_squares(residuals, [0.02, 0.04, -4, 1], bounds=([1e-5, 1e-5, -9, 0], 2))
    assert f_statistic(res, y, 2 * least.cost) == pytest.approx(1, abs=5e-3)


def test_a_maximum_where_lactins_curve_reaches_zero_at_a_row_has_intervals():
    res, y = fitted("lactin2", 26)

    def squares(p):
        tmax, a, fall, b = p
        return (
            (y - (np.exp(np.exp(a) * TEMP) * -np.expm1(np.exp(fall) * (TEMP - tmax)) + b).clip(0)) ** 2
        ).sum()

    simplex = optimize.minimize(squares, res.fe_params, method="Nelder-Mead", tol=1e-10)
    assert res.converged and squares(res.fe_params) == pytest.approx(simplex.fun, rel=1e-6)
    assert res.confint("Topt")[["lower_status", "upper_status"]].iloc[0].tolist() == ["crossed"] * 2


def test_a_fall_that_has_vanished_in_the_fit_returns_in_the_profile():
    temp = np.arange(16.0, 50, 3)
    res, y = fitted("logan6", 9, temp, np.exp(0.11 * (temp - 38)) * (46.5 - temp).clip(0) / 8.5, 0.13)
    tmax, a, fall = np.meshgrid(
        np.arange(43, 49, 0.05), np.geomspace(0.03, 0.3, 50), np.geomspace(1e-3, 1, 40)
    )
    form = np.exp(a[..., None] * temp) * -np.expm1(-fall[..., None] * (tmax[..., None] - temp).clip(0))
    inside = f_statistic(res, y, y @ y - (form @ y) ** 2 / (form**2).sum(axis=-1)) < 1
    topt = (tmax - np.log1p(fall / a) / fall)[inside]
    assert res.params["log_fall.Intercept"] < -7
    assert_allclose(res.confint("Topt")[["lower", "upper"]].iloc[0], [topt.min(), topt.max()], atol=0.1)


DOZEN = np.arange(16.0, 50, 3)
SKEWED = np.exp(0.11 * (DOZEN - 38)) * (46.5 - DOZEN).clip(0) / 8.5, 0.13
BELL = np.exp(-((DOZEN - 35) ** 2) / 128), 0.2


@pytest.mark.parametrize(
    ("curve", "target", "truth", "seed"),
    [
        pytest.param("logan6", "Topt", SKEWED, 2, id="a steeper fall in another gap"),
        pytest.param("logan6", "Topt", SKEWED, 13, id="a cliff at a row"),
        pytest.param("sharpe_schoolfield", "Topt", SKEWED, 4, id="a cliff without a limit"),
        pytest.param("sharpe_schoolfield", "breadth", SKEWED, 18, id="an endpoint on a cliff"),
        pytest.param("sharpe_schoolfield", "Topt", BELL, 61, id="a small jump"),
    ],
)
def test_an_interval_holds_every_shape_that_a_dozen_rows_allow(curve, target, truth, seed):
    res, y = fitted(curve, seed, DOZEN, *truth)
    found = searched_range(res, DOZEN, y, target)
    assert_allclose(res.confint(target)[["lower", "upper"]].iloc[0], found, atol=0.05)


def test_topt_is_followed_to_a_rise_that_is_a_step():
    res, y = fitted("sharpe_schoolfield", 63, DOZEN, *BELL)
    # In the limit the curve is 0 below some row, fits that row, and then falls exponentially in 1 / T.
    falls, steps = np.exp(np.outer(np.arange(0, 5000, 50), 1 / (DOZEN + 273.15) - 1 / 300)), []
    for k in range(2, 5):
        above = falls[:, k + 1 :]
        steps.append(y @ y - y[k] ** 2 - ((above @ y[k + 1 :]) ** 2 / (above**2).sum(axis=1)).max())
    first = DOZEN[2:5][f_statistic(res, y, np.array(steps)) < 1].min()
    assert res.confint("Topt")["lower"].item() == pytest.approx(first, abs=0.1)


def test_the_breadth_of_a_cliff_has_a_slope():
    curve = performance_curves()["briere2"]()

    def breadth(tmax):
        return curve.breadth({"Tmin": 0.0, "Tmax": tmax, "rmax": 1.0, "b": 1e13}, 0.25)

    # The curve is T^2 up to Tmax, so it passes a quarter of its peak at half of that.
    assert_allclose(complex_step.value_and_derivative(breadth, np.array(40.0)), [20, 0.5])


def test_a_rate_beyond_the_estimated_limit_can_still_be_positive():
    res, y = fitted("briere", 4, TEMPS, briere(TEMPS), 0.7)
    tmin, tmax = np.meshgrid(np.arange(5, 13, 0.05), np.arange(35, 38, 0.005))
    temp = np.r_[TEMPS, 36.4]
    form = temp * (temp - tmin[..., None]).clip(0) * np.sqrt((tmax[..., None] - temp).clip(0))
    size, best = (form[..., :-1] ** 2).sum(axis=-1), form[..., :-1] @ y
    room = ((y - res.predict()) ** 2).sum() * (1 + stats.f.ppf(0.95, 1, 21) / 21) - (y @ y - best**2 / size)
    highest = ((best + np.sqrt(size * room.clip(0))) / size * form[..., -1])[room > 0].max()
    row = res.confint("rate[temp=36.4]").iloc[0]
    assert highest > 1
    assert_allclose(row[["estimate", "lower", "upper"]].tolist(), [0, 0, highest], atol=0.02)


def test_a_band_just_beyond_the_limit_reaches_the_profiles_endpoint():
    res, _ = fitted("flextpc", 1, TEMPS, rate(TEMPS), 0.7)
    mean, _, upper = res.get_prediction({"temp": [36.0]}).band()[:, 0]
    assert (mean, upper) == pytest.approx([0, res.confint("rate[temp=36]")["upper"].item()], rel=0.02)


def test_a_limit_is_open_if_the_data_allow_a_curve_that_never_falls_so_far():
    temp = np.arange(16.0, 50, 3)
    res, _ = fitted("lactin2", 2, temp, 3 * np.exp(0.08 * (temp - 38)) * (47 - temp).clip(0) / 9, 0.5)
    assert res.confint("limit_low")[["lower", "lower_status"]].iloc[0].tolist() == [-np.inf, "unbounded"]


def test_a_random_limit_is_not_left_on_a_jump_of_laplaces_approximation():
    rng, grid = np.random.default_rng(11), np.arange(5, 45, 0.05)[:, None]
    data = pd.DataFrame([(g, t) for g in range(12) for t in np.arange(8.0, 42, 3)], columns=["g", "temp"])
    tmax = 39 + rng.normal(0, 1.5, 12)[data["g"]]
    height, peak = ((t - 5) ** 2.4 * (tmax - t).clip(0) for t in (data["temp"].to_numpy(), grid))
    data["rate"] = 10 * height / peak.max(axis=0) + rng.normal(0, 0.5, len(data))
    model = tm.tpc(f"{FORMULA}; Tmax ~ 1 + (1 | g)", data, curve="ratkowsky")
    assert_allclose(model.fit_quietly().bse, model.fit_quietly(nagq="quadrature").bse, rtol=0.03)


@pytest.mark.parametrize("seed", [2, 3])
def test_a_coefficient_that_has_run_off_leaves_a_mixed_models_intervals_alone(seed):
    rng, g, temp = np.random.default_rng(seed), np.repeat(np.arange(7), 8), np.tile(np.arange(8.0, 40, 4), 7)
    y = np.exp(rng.normal(0, 0.2, 7))[g] * (temp - 6) ** 2 * (39 - temp) / 5000 + rng.normal(0, 0.07, 56)
    formula, data = f"{FORMULA}; log_rmax ~ (1 | g)", {"g": g, "temp": temp, "rate": y}
    free, held = (tm.tpc(formula, data, curve="logan6", fixed=f).fit_quietly() for f in ({}, {"fall": 1e-6}))
    assert free.params["log_fall.Intercept"] < -7
    assert_allclose(free.bse.iloc[-2:], held.bse.iloc[-2:], rtol=0.01)
    limits = (each.confint("rmax", method="wald")[["lower", "upper"]] for each in (free, held))
    assert_allclose(*limits, rtol=0.01)
