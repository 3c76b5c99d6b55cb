"""Assays with one axis, against logistic regression, least squares, and the curve over both axes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import tlsmixed as tm

BY_TEMP, BY_TIME = "survived | trials(total) ~ temp(temp)", "survived | trials(total) ~ time(duration)"
BOTH = "survived | trials(total) ~ time(duration) + temp(temp)"
LIMITS = ["estimate", "lower", "upper"]
ENDS = {"low": 0.0, "up": 1.0}
SHAPE = {"low": 0.06, "up": 0.9, "n_groups": 6, "sd_ctmax": 0.8, "replicates": 1, "total": 40}
HEATED = tm.simulate_tls(temps=np.arange(30, 43, 1.5), durations=[60], seed=1, **SHAPE)
TIMED = tm.simulate_tls(temps=[36], durations=[0, 4, 15, 30, 60, 120, 240, 900], seed=1, **SHAPE)


def heated():
    return tm.tls(BY_TEMP, HEATED, "binomial").fit()


def leaves(plateau=0.4, seed=0):
    """Fv/Fm that starts below one half."""
    rng, temp = np.random.default_rng(seed), np.tile(np.arange(30.0, 55, 3), 6)
    mean = 0.03 + (plateau - 0.03) * special.expit(-0.7 * (temp - 42))
    return pd.DataFrame({"temp": temp, "y": rng.beta(300 * mean, 300 * (1 - mean))})


@pytest.mark.parametrize("axis", ["temp", "duration"])
def test_without_plateaus_it_is_logistic_regression(axis):
    data, formula = (HEATED, BY_TEMP) if axis == "temp" else (TIMED.query("duration > 0"), BY_TIME)
    x = data["temp"] if axis == "temp" else np.log10(data["duration"])
    counts = np.c_[data["survived"], data["total"] - data["survived"]]
    peer = sm.GLM(counts, sm.add_constant(x.to_numpy()), sm.families.Binomial()).fit()
    res = tm.tls(formula, data, "binomial", fixed=ENDS).fit()
    (a, b), name = peer.params, "T50" if axis == "temp" else "LT50"
    expected = (special.logit([0.5, 0.01]) - a) / b
    found = res.confint([name, f"{name}[survival=0.01]", "k"], method="wald")["estimate"]
    np.testing.assert_allclose(found, [*(expected if axis == "temp" else 10**expected), -b], rtol=1e-5)
    assert res.llf == pytest.approx(peer.llf)


@pytest.mark.parametrize(
    ("formula", "data", "own", "whole"),
    [
        (f"{BY_TEMP}; T50", HEATED, "T50[{}]", "CTmax[{}]"),
        (f"{BY_TIME}; log_LT50", TIMED, "LT50[{}]", "LT[temp=36, {}]"),
    ],
)
def test_it_is_a_slice_of_the_curve_over_both_axes(formula, data, own, whole):
    res = tm.tls(f"{formula} ~ (1 | colony)", data, "binomial").fit()
    both = tm.tls(f"{BOTH}; CTmax ~ (1 | colony)", data, "binomial", tref=60, fixed={"z": 4}).fit_quietly()
    assert set(res.diagnostics["code"]) == {"few_levels"}
    assert res.llf == pytest.approx(both.llf, abs=1e-5)
    for keys in ("fraction=0.9", "survival=0.3", "colony=c02", "colony=c02, fraction=0.2"):
        np.testing.assert_allclose(
            res.confint(own.format(keys))[LIMITS], both.confint(whole.format(keys))[LIMITS], rtol=1e-3
        )
    np.testing.assert_allclose(res.confint("icc")[LIMITS], both.confint("icc")[LIMITS], atol=1e-3)


def test_cold_mirrors_heat():
    heat = heated()
    cold = tm.tls(BY_TEMP, HEATED.assign(temp=40 - HEATED["temp"]), family="binomial", stress="cold").fit()
    mirrored = 40 - cold.tdt(fraction=0.95)[["estimate", "upper", "lower"]]
    np.testing.assert_allclose(heat.tdt(fraction=0.95)[LIMITS], mirrored, rtol=1e-5)


def test_a_low_plateau_is_fitted_by_least_squares_without_a_warning():
    data = leaves()
    res = tm.tls("y ~ temp(temp)", data, "gaussian").fit()

    def curve(temp, t50, k, low, up):
        return low + (up - low) * special.expit(-k * (temp - t50))

    peer = optimize.curve_fit(curve, data["temp"], data["y"], [42, 1, 0, 0.4])[0]
    np.testing.assert_allclose(res.confint(["T50", "k", "low", "up"])["estimate"], peer, rtol=1e-4)
    ed5 = res.confint("T50[fraction=0.95]")["estimate"].iloc[0]
    assert curve(ed5, *peer) == pytest.approx(peer[2] + 0.95 * (peer[3] - peer[2]), rel=1e-4)
    assert res.diagnostics.empty


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("y ~ temp(temp); T50 ~ 1", None, "beta"),
        ("y.where(y > 0.025, 0) ~ temp(temp)", "inflated_beta", "inflated_beta"),
        ("y.clip(0.04) | cens(-1 * (y < 0.04)) ~ temp(temp)", "beta", "beta"),
    ],
)
def test_proportions_find_the_true_midpoint(formula, family, name):
    res = tm.tls(formula, leaves(), family).fit_quietly()
    assert res.model.family.name == name
    assert res.params["T50.Intercept"] == pytest.approx(42, abs=0.5)


def test_a_held_asymptote_leaves_the_other_the_whole_range():
    data = TIMED.assign(total=200)
    res = tm.tls(BY_TIME, data, "binomial", fixed={"low": 0}).fit_quietly()
    assert res.confint("up")["estimate"].iloc[0] == pytest.approx(0.18, abs=0.02)
    assert "split_moved" not in set(res.diagnostics["code"])


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ("temp < 36", "extrapolated"),
        ("temp < 36", "no_lower_plateau"),
        ("temp > 36", "no_upper_plateau"),
        ("temp in (33, 39)", "few_temperatures"),
    ],
)
def test_weak_designs_are_named(rows, code):
    res = tm.tls(BY_TEMP, HEATED.query(rows), "binomial").fit_quietly()
    assert code in set(res.diagnostics["code"])


def test_the_plot_draws_the_prediction():
    res = tm.tls(BY_TIME, TIMED, "binomial").fit()
    line = res.plot_survival().axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), res.predict({"duration": line.get_xdata()}))


def test_the_posterior_agrees_with_the_fit_and_is_saved(tmp_path):
    pytest.importorskip("nutpie")
    post = tm.tls(BY_TEMP, HEATED, "binomial").sample(seed=1, draws=500)
    post.save(tmp_path / "post")
    table = tm.load(tmp_path / "post").tdt(fraction=0.9)
    pd.testing.assert_frame_equal(table, post.tdt(fraction=0.9))
    np.testing.assert_allclose(table[LIMITS], post.reference.tdt(fraction=0.9)[LIMITS], atol=0.15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tm.tls(BY_TEMP, HEATED, tref=60), r"tref= needs both.*time\(\) is missing"),
        (lambda: tm.tls(BY_TIME, TIMED, repair=True), r"repair= needs both.*temp\(\) is missing"),
        (lambda: tm.tls(f"{BY_TEMP}; CTmax ~ colony", HEATED), "the midpoint is T50"),
        (lambda: tm.tls(f"{BY_TEMP}; log_k ~ temp", HEATED), "one axis"),
        (lambda: tm.tls(BY_TEMP, TIMED), "36 throughout"),
        (lambda: tm.tls(BY_TEMP, HEATED, stress="cold"), "pass stress='heat'"),
        (lambda: tm.tls(BY_TIME.replace("survived", "I(total - survived)"), TIMED), "not the deaths"),
        (lambda: tm.tls("y ~ temp(temp)", leaves()), "family='gaussian'"),
        (lambda: tm.tls("y ~ temp(temp)", leaves(), time_unit="hours", bounds=(0, 1)), "family="),
        (lambda: heated().plot_tdt(), "needs a death time line"),
        (lambda: heated().plot_surface(), "needs a death time line"),
        (lambda: heated().heat_injury(pd.Series([30.0, 31])), "death time line"),
        (lambda: heated().tdt(time=30), "death time line"),
        (lambda: heated().plot_survival("time"), "one axis is temp"),
        (lambda: heated().confint("T50[fraction=95]"), "between 0 and 1"),
        (lambda: heated().tdt(survival=0.5, fraction=0.5), "not both"),
        (lambda: tm.two_stage(BY_TEMP, HEATED), "death time line"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("shape", ["", "; log_k ~ temp"])
def test_a_fraction_is_a_level_of_survival_between_the_asymptotes(shape):
    data = tm.simulate_tls(low=0.1, up=0.8, seed=1)
    res = tm.tls(BOTH + shape, data, "binomial", time_unit="minutes").fit()
    low, up = res.confint(["low", "up"], method="wald")["estimate"]
    texts = ["LT[temp=35, {}]", "CTmax[{}]", "z[{}]", "T_crit[{}]", "T_fail[rate=0.2, temp=28, {}]"]
    relative, absolute = (
        res.confint([text.format(key) for text in texts], method="wald")["estimate"].to_numpy()
        for key in ("fraction=0.8", f"survival={low + 0.8 * (up - low)}")
    )
    np.testing.assert_allclose(relative, absolute, rtol=1e-6)
