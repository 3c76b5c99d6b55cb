"""Own curves with max, min, where and bounds, against scipy's least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import tlsmixed as tm
from tlsmixed.curves.own import Own
from tlsmixed.curves.parameter import Parameter
from tlsmixed.formula import parse
from tlsmixed.numerics import functions

X = np.repeat(np.arange(12.0), 3)
NOISE = np.random.default_rng(1).normal(0, 0.3, len(X))
SATURATING = "y ~ base + top * x / (half + x)"


@pytest.mark.parametrize(
    "text",
    [
        "max(0, a * (x - b))",
        "min(a, max(x, b), 7) * np.maximum(x - 3, 0)",
        "where(x < b, a * x, exp(-x / a)) + where((x > 2) & (x <= 8), a, 1)",
        "where((max(x, a) > b) | (x == 1), min(x, b), -1)",
        "where(x != 0, a * log(x), b)",
    ],
)
@np.errstate(all="ignore")
def test_cases_give_what_numpy_gives(text):
    written = parse(f"y ~ {text}").curve()
    curve = Own(written.tree, written.names, [Parameter(name, name) for name in "ab"], False)
    names = vars(np) | {
        "np": np,
        "max": np.maximum,
        "min": lambda *each: np.min(np.broadcast_arrays(*each), 0),
    }
    for a, b in (2.0, 4.5), (9.5, 0.5):
        values = {"a": a, "b": b}
        assert_allclose(
            curve.mean(functions, values | curve.columns({"x": X})), eval(text, names | values | {"x": X})
        )
    assert not curve.meets_infinity({"x": X}).any()


def test_a_broken_stick_is_least_squares():
    def stick(x, a, b, knot):
        return a + b * np.clip(x - knot, 0, 4)

    y, start = stick(X, 1, 2, 4.4) + NOISE, {"a": 0, "b": 1, "knot": 5}
    res = tm.nlmm("y ~ a + b * where(x < knot, 0, min(x - knot, 4))", {"x": X, "y": y}, start).fit()
    best, covariance = optimize.curve_fit(stick, X, y, [1, 2, 4.4])
    assert_allclose([res.fe_params, res.bse_fe], [best, np.sqrt(covariance.diagonal())], rtol=1e-2)
    assert_allclose(
        res.plot_fit().axes[0].lines[0].get_ydata(), stick(np.linspace(0, 11, 160), *best), atol=1e-4
    )


@pytest.mark.parametrize("seed", [6, 9, 12])
def test_a_knot_that_rests_on_a_row_has_converged(seed, tmp_path):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 40)
    y = 1 + 2 * np.maximum(x - 4.4, 0) + rng.normal(0, 1, 40)
    tm.nlmm("y ~ a + b * max(x - k, 0)", {"x": x, "y": y}, {"a": 0, "b": 1, "k": 5}).fit().save(
        tmp_path / "fit"
    )
    res, knots = tm.load(tmp_path / "fit"), np.sort(np.r_[np.arange(2, 7, 0.005), x[(x > 2) & (x < 7)]])
    squares = np.array([np.linalg.lstsq(np.c_[np.ones(40), np.maximum(x - k, 0)], y)[1][0] for k in knots])
    allowed = knots[37 * (squares / squares.min() - 1) < stats.f.ppf(0.95, 1, 37)]
    row = res.confint("k").iloc[0]
    assert res.converged and knots[squares.argmin()] in x
    assert row["estimate"] == pytest.approx(knots[squares.argmin()], abs=1e-4)
    assert [row["lower"], row["upper"]] == pytest.approx(allowed[[0, -1]], abs=0.01)


def test_two_knots_may_rest_on_rows_at_once():
    x = np.arange(13.0)
    y = np.clip(x, 4, 9) + 0.4 * ((x == 9) * 1 - (x == 4))  # the rows at the bends pull both of them outwards
    start = {"a": 0, "b": 1, "low": 3.5, "high": 8.5}
    res = tm.nlmm("y ~ a + b * min(max(x, low), high)", {"x": x, "y": y}, start).fit()
    assert res.converged
    assert_allclose(res.fe_params, [*np.polyfit(np.clip(x, 4, 9), y, 1)[::-1], 4, 9], atol=1e-3)


@pytest.mark.parametrize("base", [-1, 1])
def test_bounds_give_bounded_least_squares(base, tmp_path):
    def curve(x, base, top, half):
        return base + top * x / (half + x)

    y, names = curve(X, base, 8, 3) + NOISE, ["base", "top", "half"]
    bounds = {"base": (0, None), "top": (None, 100), "half": (0.1, 50)}
    tm.nlmm(SATURATING, {"x": X, "y": y}, dict.fromkeys(names, 1), bounds=bounds).fit().save(tmp_path / "fit")
    res, best = tm.load(tmp_path / "fit"), optimize.curve_fit(curve, X, y, [1, 8, 3], bounds=(0, 50))[0]
    table = res.confint(names)
    assert_allclose(table["estimate"], best, atol=1e-4)
    assert ("parameter_on_boundary" in list(res.diagnostics["code"])) == (base < 0)
    if base < 0:
        assert table.loc["base", ["lower", "lower_status"]].tolist() == [0, "boundary"]
    else:
        free = tm.nlmm(SATURATING, {"x": X, "y": y}, dict.fromkeys(names, 1)).fit().confint(names)
        assert_allclose(table[["lower", "upper"]], free[["lower", "upper"]], rtol=1e-3)


def test_a_bounded_parameter_is_log_linear_in_its_covariates():
    w = np.resize([-1.0, 0, 1], len(X))
    y = np.random.default_rng(2).poisson(20 * np.exp(0.3 * w) * X / (3 + X))
    data, start = {"x": X, "w": w, "y": y}, {"top": 10, "half": 1}
    res = tm.nlmm(
        "y ~ top * x / (half + x); log_top ~ w", data, start, "poisson", bounds={"top": (0, None)}
    ).fit()
    level, slope, half = res.params[["log_top.Intercept", "log_top.w", "half.Intercept"]]

    def llf(p):
        return stats.poisson.logpmf(y, np.exp(p[0] + p[1] * w) * X / (p[2] + X)).sum()

    assert res.llf == pytest.approx(llf([level, slope, half]))
    assert_allclose(optimize.approx_fprime([level, slope, half], llf), 0, atol=1e-2)


@pytest.mark.parametrize(
    ("formula", "bounds", "message"),
    [
        ("y ~ where(x, a, 1)", None, "is a comparison"),
        ("y ~ max(a)", None, r"max\(a, b\)"),
        ("y ~ " + " + ".join(f"max(x, {k} * a)" for k in range(40)), None, "more than 32 cases"),
        ("y ~ a * x", {"x": (0, 1)}, "no parameter"),
        ("y ~ a * x", {"a": 0}, "must be a pair"),
        ("y ~ a * x", {"a": (2, 5)}, "strictly between"),
        ("y ~ a * x", [(0, 1)], "must name"),
    ],
)
def test_bad_input_names_its_cause(formula, bounds, message):
    with pytest.raises(ValueError, match=message):
        tm.nlmm(formula, {"x": X, "y": NOISE}, {"a": 1}, bounds=bounds)


@pytest.mark.parametrize("seed", [0, 24, 34, 38, 136])
def test_a_knot_is_at_the_highest_of_its_close_maxima(seed):
    x, knots = np.sort(np.random.default_rng(4).uniform(5, 40, 17)).round(1), np.arange(4, 37, 0.01)
    y = 2 + 0.3 * np.maximum(x - 22, 0) + np.random.default_rng(seed).normal(0, 1.3, 17)
    res = tm.nlmm("y ~ a + b * max(x - k, 0)", {"x": x, "y": y}, {"a": 1, "b": 0.4, "k": 22}).fit_quietly()
    hinges = np.maximum(x - knots[:, None], 0)
    squares = 17 * (y.var() - (hinges @ (y - y.mean()) / 17) ** 2 / hinges.var(axis=1))
    upper = knots[squares < squares.min() * (1 + stats.f.ppf(0.95, 1, 14) / 14)].max()
    row = res.confint("k").iloc[0]
    assert_allclose([row["estimate"], row["upper"]], [knots[squares.argmin()], upper], atol=0.02)
