"""The curve and the family that docs/architecture.md gives as its recipes, against independent fits."""

import numpy as np
import pandas as pd
import pytest
from catalogue import EXAMPLES
from scipy import optimize, stats

import tlsmixed as tm

SMOOTH = {"curve": "sharpe_schoolfield"}


def schoolfield(temp, r20, rise, fall, half):
    k, kelvin = 8.617333262e-5, temp + 273.15
    return (
        r20
        * np.exp(rise / k * (1 / 293.15 - 1 / kelvin))
        / (1 + np.exp(fall / k * (1 / (half + 273.15) - 1 / kelvin)))
    )


def rates(seed, sd=0.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": np.repeat(np.arange(10), 12), "temp": np.tile(np.linspace(10, 46, 12), 10)})
    mean = schoolfield(data.temp, 2.0, 0.7, 4.5, 37 + rng.normal(0, sd, 10)[data.g])
    return data.assign(rate=mean * rng.gamma(100, 0.01, len(data)))


def test_sharpe_schoolfield_is_least_squares_and_its_peak_is_the_curves():
    data = rates(1)
    res = tm.tpc("rate ~ temp(temp)", data, **SMOOTH).fit()
    best = optimize.curve_fit(schoolfield, data.temp, data.rate, [2, 0.7, 4.5, 37], xtol=1e-13)[0]
    table = res.confint(["r20", "E", "Eh", "Th", "Topt", "rmax", "breadth[fraction=0.5]"])
    grid = np.linspace(0, 60, 600_001)
    curve = schoolfield(grid, *best)
    derived = [grid[curve.argmax()], curve.max(), np.ptp(grid[curve > curve.max() / 2])]
    assert table["estimate"].to_list() == pytest.approx([*best, *derived], rel=2e-5)
    wald = res.confint(list(table.index), method="wald")
    assert (
        (table - wald[["lower", "upper"]])[["lower", "upper"]].abs().max(axis=1)
        < 0.1 * (wald.upper - wald.lower)
    ).all()


def test_sharpe_schoolfield_has_all_that_other_curves_have(tmp_path):
    res = tm.tpc("rate ~ temp(temp); Th ~ 1 + (1 | g)", rates(2, sd=1.5), "gamma", **SMOOTH).fit()
    table = res.confint(["E", "sd(Th.Intercept|g)"])
    assert ((table["lower"] < [0.7, 1.5]) & (table["upper"] > [0.7, 1.5])).all()
    assert res.plot_performance().axes
    assert "Topt" in res.bootstrap(40, seed=1).confint().index
    res.save(tmp_path / "file")
    assert tm.load(tmp_path / "file").llf == pytest.approx(res.llf)


def test_sharpe_schoolfield_refuses_kelvin_and_flags_a_missing_peak():
    with pytest.raises(tm.DataError, match="degrees Celsius"):
        tm.tpc("rate ~ temp(temp + 273.15)", rates(1), **SMOOTH)
    res = tm.tpc("rate ~ temp(temp)", rates(1).query("temp < 27"), **SMOOTH).fit_quietly()
    assert {"peak_not_bracketed", "not_identified"} & set(res.diagnostics["code"])


@pytest.mark.parametrize("nu", [3, 33, 34, 1e4])
def test_student_t_has_scipys_density_on_both_sides_of_its_series(nu):
    y = np.linspace(-4, 5, 9)
    model = tm.glmm("y ~ 1", {"y": y}, "student_t")
    assert model.loglike([0.3, 1.2, nu]) == pytest.approx(stats.t(nu, 0.3, 1.2).logpdf(y).sum(), abs=1e-10)


def test_student_t_finds_scipys_maximum_and_ignores_an_outlier():
    y = 5 + 2 * np.random.default_rng(1).standard_t(4, 300)
    nu, centre, scale = stats.t.fit(y)
    assert tm.glmm("y ~ 1", {"y": y}, "student_t").fit().params.to_list() == pytest.approx(
        [centre, scale, nu], rel=1e-3
    )
    data = EXAMPLES["slopes"].data()
    clean = tm.glmm("y ~ x + (1 | g)", data, "student_t").fit()
    data.loc[data.x.idxmax(), "y"] += 100
    spoilt = tm.glmm("y ~ x + (1 | g)", data, "student_t").fit()
    assert spoilt.params["x"] == pytest.approx(clean.params["x"], abs=clean.bse["x"])
    assert (spoilt.get_prediction().summary_frame().diff(axis=1)["obs_ci_upper"] > 0).all()


def test_student_t_reaches_the_normal():
    data = {"y": np.random.default_rng(1).uniform(size=50)}
    heavy, normal = (tm.glmm("y ~ 1", data, family).fit() for family in ("student_t", "gaussian"))
    assert (heavy.params["nu"], heavy.llf) == (np.inf, pytest.approx(normal.llf))
    assert list(heavy.diagnostics["code"]) == ["nu_at_limit"]
    assert heavy.compare_lr_test(normal)[0] == pytest.approx(0, abs=1e-8)
