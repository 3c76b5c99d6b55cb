"""Model averages, against the tail areas of t distributions and of exact profiles."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats

import tlsmixed as tm

FORMULAS = ["y ~ x", "y ~ x + w", "y ~ x + w + f"]
NEW = pd.DataFrame({"x": [0.0, 2], "w": [1.0, -1], "f": ["a", "b"]})


def lines():
    rng = np.random.default_rng(3)
    x, other, noise = rng.normal(size=(3, 20))
    w, f = 0.7 * x + 0.7 * other, np.arange(20) % 2
    return pd.DataFrame({"x": x, "w": w, "f": np.array(["a", "b"])[f], "y": x + 0.6 * w + 0.5 * f + noise})


@cache
def of_lines():
    return tm.average(*(tm.glmm(formula, lines()).fit() for formula in FORMULAS))


@cache
def of_curves(second="rate ~ temp(temp)"):
    temp = np.repeat(np.arange(8.0, 39, 3), 2)
    rate = (temp - 5) ** 2 * (40 - temp) / 1000 + np.random.default_rng(1).normal(0, 0.7, len(temp))
    data = {"temp": temp, "rate": rate, "sex": np.resize(["F", "M"], len(temp))}
    curves = {"thomas": "rate ~ temp(temp)", "gaussian": second}
    return tm.average(*(tm.tpc(formula, data, curve=name).fit() for name, formula in curves.items()))


def roots(weights):
    return np.sqrt(weights) / np.sqrt(weights).sum()


def mixture_limits(weights, centres, errors, df):
    def quantile(p):
        return optimize.brentq(lambda v: roots(weights) @ stats.t.cdf(v, df, centres, errors) - p, -50, 50)

    return [quantile(0.025), quantile(0.975)]


def test_weights_come_from_the_aicc():
    fits = [smf.ols(formula, lines()).fit() for formula in FORMULAS]
    sizes = np.array([len(each.params) + 1 for each in fits])
    aicc = -2 * np.array([each.llf for each in fits]) + 2 * sizes * 20 / (20 - sizes - 1)
    table = tm.compare(*of_lines().results)
    assert_allclose(table["aicc"], aicc)
    assert_allclose([table["weight"], of_lines().weights], [np.exp(-aicc / 2) / np.exp(-aicc / 2).sum()] * 2)
    assert_allclose(of_lines().tail_weights, np.exp(-aicc / 4) / np.exp(-aicc / 4).sum())
    assert of_lines().weights.min() > 0.1


@pytest.mark.parametrize("method", ["profile", "wald"])
def test_a_coefficients_interval_is_that_of_the_mixed_t_distributions(method):
    fits, weights = [smf.ols(formula, lines()).fit() for formula in FORMULAS], of_lines().weights.to_numpy()
    parts = np.array([(each.params["x"], each.bse["x"], each.df_resid) for each in fits]).T
    row = of_lines().confint("x", method=method).iloc[0]
    assert row["estimate"] == pytest.approx(weights @ parts[0])
    assert [row["lower"], row["upper"]] == pytest.approx(mixture_limits(weights, *parts), abs=1e-3)


def test_so_are_the_limits_of_a_mean_and_of_a_new_response():
    fits, weights = [smf.ols(formula, lines()).fit() for formula in FORMULAS], of_lines().weights.to_numpy()
    found, each = of_lines().get_prediction(NEW).summary_frame(), [f.get_prediction(NEW) for f in fits]
    means, df = np.array([p.predicted_mean for p in each]).T, [f.df_resid for f in fits]
    assert_allclose([found["mean"], of_lines().predict(NEW)], [means @ weights] * 2)
    for part, errors in ("mean", [p.se_mean for p in each]), ("obs", [p.se_obs for p in each]):
        expected = [
            mixture_limits(weights, *row, df) for row in zip(means, np.transpose(errors), strict=True)
        ]
        assert_allclose(found[[f"{part}_ci_lower", f"{part}_ci_upper"]], expected, atol=0.01)


def test_the_limits_of_curves_leave_the_right_tails_of_their_profiles():
    average = of_curves()
    row = average.confint("Topt").iloc[0]

    def below(fit, value):
        """The tail of one fit's profile, from the level whose interval ends at the value."""
        side = "lower" if value < fit.confint("Topt")["estimate"].item() else "upper"
        alpha = optimize.brentq(
            lambda a: fit.confint("Topt", a)[side].item() - value, 1e-12, 0.999, xtol=1e-5
        )
        return alpha / 2 if side == "lower" else 1 - alpha / 2

    assert (
        list(average.weights.index)
        == ["thomas", "gaussian"]
        == list(tm.compare(*average.results[::-1]).index[::-1])
    )
    for side, tail in ("lower", 0.025), ("upper", 0.975):
        assert average.tail_weights @ [below(fit, row[side]) for fit in average.results] == pytest.approx(
            tail, abs=3e-4
        )


def test_a_fit_twice_over_gives_its_own_intervals():
    fit = of_curves().results[0]
    both, columns = tm.average(fit, fit), ["estimate", "lower", "upper", "lower_status", "upper_status"]
    pd.testing.assert_frame_equal(both.confint("Tmin")[columns], fit.confint("Tmin")[columns])
    assert_allclose(both.get_prediction().band(), fit.get_prediction().band(), atol=1e-6)


def test_a_fit_without_the_factor_gives_each_level_its_one_value(tmp_path):
    average = of_curves("rate ~ temp(temp); Topt ~ sex")
    pooled, split = (each.confint("Topt")["estimate"].to_numpy() for each in average.results)
    table = average.confint(["Topt", "Topt[sex=M] - Topt[sex=F]"])
    assert list(table.index[:2]) == ["Topt[sex=F]", "Topt[sex=M]"]
    first, second = average.weights
    assert_allclose(table["estimate"], [*(first * pooled + second * split), second * np.diff(split)[0]])
    lines = average.plot_performance().axes[0].lines
    assert_allclose(lines[0].get_ydata(), average.predict({"temp": lines[0].get_xdata(), "sex": ["F"] * 160}))
    average.save(tmp_path / "average")
    pd.testing.assert_frame_equal(tm.load(tmp_path / "average").confint(table.index), table, atol=1e-4)


def test_a_target_may_set_covariates_that_no_one_fit_has_all_of():
    data = lines().assign(g=np.repeat(["c, d]", "e"], 10))
    model = "y ~ a * x + b; a ~ {}"
    fits = [tm.nlmm(model.format(name), data, {"a": 1, "b": 0}).fit() for name in "fg"]
    own = [
        fit.confint(text)["estimate"].item()
        for fit, text in zip(fits, ["a[f=b]", "a[g='c, d]']"], strict=True)
    ]
    average = tm.average(*fits)
    table = average.confint(["a[g='c, d]', f=b]", "2 * a[f=b, g='c, d]']"], method="wald")
    assert_allclose(table["estimate"], np.array([1, 2]) * (average.weights @ own))


def test_a_side_is_open_if_a_fit_with_enough_weight_leaves_it_open():
    data = {"y": [0, 0, 0, 0, 3, 5, 2, 4], "f": list("aaaabbbb"), "x": [0.0, 1] * 4}
    fits = [tm.glmm(formula, data, "poisson").fit() for formula in ("y ~ f", "y ~ f + x")]
    row = tm.average(*fits).confint("f[T.b]").iloc[0]
    assert (row["lower_status"], row["upper_status"], row["upper"]) == ("crossed", "unbounded", np.inf)
    assert row["lower"] == pytest.approx(fits[0].confint("f[T.b]")["lower"].item(), abs=0.01)


def test_what_differs_in_meaning_is_refused():
    with pytest.raises(tm.FormulaError, match="'a' has a meaning of its own"):
        of_curves().confint("2 * a")
    with pytest.raises(tm.FormulaError, match="In the fit 'gaussian'"):
        of_curves().confint("Tmax")
    with pytest.raises(tm.FormulaError, match="In the fit 0"):
        of_lines().confint("w")
    with pytest.raises(tm.DataError, match="20 and 19"):
        tm.average(of_lines().results[0], tm.glmm("y ~ x", lines()[1:]).fit())


def test_the_order_of_each_fits_rows_does_not_matter():
    fits = [tm.glmm(f, lines().sample(frac=1, random_state=k)).fit() for k, f in enumerate(FORMULAS)]
    shuffled, expected = tm.average(*fits), of_lines().get_prediction().summary_frame()
    assert_allclose(shuffled.get_prediction().summary_frame().sort_index(), expected, atol=1e-5)
    assert_allclose(shuffled.predict().sort_index(), expected["mean"], atol=1e-5)


def test_a_row_that_some_fit_cannot_predict_has_no_limits():
    frame = of_lines().get_prediction(NEW.assign(w=[np.nan, -1])).summary_frame()
    assert frame.iloc[0].isna().all()
    assert_allclose(frame.iloc[1], of_lines().get_prediction(NEW).summary_frame().iloc[1])


def test_a_rate_that_may_be_zero_has_exactly_that_limit():
    assert of_curves().get_prediction({"temp": [55.0]}).band()[1, 0] == 0


def test_a_level_of_a_random_term_is_averaged_with_fits_that_lack_it():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(8), 6)
    temp = np.tile(np.arange(10.0, 40, 5), 8)
    rate = np.exp(rng.normal(0, 0.07, 8)[g] - (temp - 26) ** 2 / 128) + rng.normal(0, 0.08, 48)
    data, plain = {"g": [f"g{k}" for k in g], "temp": temp, "rate": rate}, "rate ~ temp(temp)"
    fits = [tm.tpc(f, data, curve="gaussian").fit_quietly() for f in (plain + "; log_rmax ~ (1 | g)", plain)]
    own = fits[0].confint("rmax[g=g1]").iloc[0, :3].tolist()
    assert_allclose(tm.average(fits[0], fits[0]).confint("rmax[g=g1]").iloc[0, :3].tolist(), own, rtol=1e-4)
    both = tm.average(*fits)
    expected = both.weights @ [own[0], fits[1].confint("rmax")["estimate"].item()]
    assert both.confint("rmax[g=g1]")["estimate"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "message"), [("temp", "different values of 'temp'"), ("kelvin", "C and K")]
)
def test_fits_in_different_units_are_refused(column, message):
    data = of_curves().results[0].model.design.frame
    celsius = tm.tpc("rate ~ temp(temp)", data, curve="gaussian", temp_unit="C").fit_quietly()
    data = data.assign(**{column: data["temp"] + 273.15})
    kelvin = tm.tpc(f"rate ~ temp({column})", data, curve="gaussian", temp_unit="K").fit_quietly()
    with pytest.raises(tm.DataError, match=message):
        tm.average(celsius, kelvin)
