"""Fitted repair: its likelihood, its targets, its boundary, and heat injury."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import tlsmixed as tm

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp) + trace(regime)"
TRACES = {
    f"{temp} {rest}": pd.Series([temp, temp, 25, 25, temp, temp], np.cumsum([0, 20, 0, rest, 0, 20]))
    for temp in (37, 38, 39)
    for rest in (5, 60, 240)
}
OPTIONS = {"time_unit": "minutes", "traces": TRACES}
HOURS = np.arange(0, 120, 0.5)
DAYS = pd.Series(29 + 6.5 * np.sin(HOURS * np.pi / 12), pd.to_timedelta(HOURS, "h"))

pytestmark = pytest.mark.filterwarnings("ignore::tlsmixed.errors.DesignWarning")


def split_doses(repair, seed=1):
    static = {"temps": [35, 36.5, 38], "durations": [15, 60, 240]}
    return tm.simulate_tls(**static, traces=TRACES, repair=repair, ctmax=37, z=3, k=7, seed=seed)


def fit(data, repair=True, **options):
    return tm.tls(ASSAY, data, "binomial", repair=repair, **OPTIONS | options).fit_quietly()


def value(res, target):
    return res.confint(target, method="wald")["estimate"].item()


@pytest.fixture(scope="module")
def res():
    return fit(split_doses(0.008))


@pytest.fixture(scope="module")
def none():
    """A fit that rests on no repair."""
    res = fit(split_doses(0.0, seed=4))
    assert res.confint("repair")["estimate"].item() == 0
    return res


def test_split_doses_have_their_closed_form(res):
    ctmax, z, k, low, up, repair = (value(res, name) for name in ("CTmax", "z", "k", "low", "up", "repair"))
    rate, kept = 10 ** ((np.array([38, 25]) - ctmax) / z), -np.expm1(-repair * np.array([20, 60]))
    dose = (rate[0] * kept[0] * (1 + np.exp(-80 * repair)) + rate[1] * kept[1] * np.exp(-20 * repair)) / kept[
        1
    ]
    first = rate[0] * kept[0] / kept[1]  # what the response still sees during the rest
    expected = low + (up - low) * special.expit(-k * np.log10([dose, first]))
    assert_allclose(res.predict({"regime": "38 60", "duration": [100, 70]}), expected)


def test_the_targets_follow_the_fitted_repair(res):
    ctmax, z, repair = (value(res, name) for name in ("CTmax", "z", "repair"))
    assert_allclose(value(res, "half_life"), np.log(2) / repair)
    assert_allclose(value(res, "T_incipient"), ctmax + z * np.log10(1 - np.exp(-60 * repair)))
    assert_allclose(value(res, f"LT[temp={ctmax}]"), 60)
    assert_allclose(value(res, f"LT[temp={value(res, 'CTmax[time=4h]')}]"), 240)
    assert_allclose(res.predict({"temp": [37], "duration": value(res, "LT[temp=37, survival=0.3]")}), 0.3)
    end = (value(res, "T_fail[rate=0.05, temp=25]") - 25) / 0.05
    damage = integrate.quad(
        lambda u: 10 ** ((25 + 0.05 * u - ctmax) / z) * np.exp(-repair * (end - u)), 0, end
    )[0]
    assert_allclose(damage * repair / (1 - np.exp(-60 * repair)), 1)
    assert {"half_life", "T_incipient"} <= set(res.tdt(method="wald").index)


def test_a_lethal_time_is_open_where_the_temperature_may_be_below_the_incipient_one(res):
    least, incipient, most = res.confint("T_incipient").iloc[0][["lower", "estimate", "upper"]]
    temps = (least - 0.03, incipient - 0.03, most - 0.03, most + 0.03)
    table = res.confint([f"LT[temp={temp}]" for temp in temps])[["lower", "estimate", "upper"]]
    assert np.isinf(table).sum(axis=1).tolist() == [3, 2, 1, 0]
    # The lower limit is the time whose critical temperature has this one as its own lower limit.
    assert_allclose(res.confint(f"CTmax[time={table['lower'].iloc[1]}]")["lower"], temps[1], atol=0.002)


def test_no_repair_is_a_boundary_that_a_likelihood_ratio_tests(res, none, tmp_path):
    plain = fit(split_doses(0.0, seed=4), repair=False)
    assert_allclose(none.llf, plain.llf, atol=1e-6)
    assert none.compare_lr_test(plain) == (0, 1, 1)
    statistic, pvalue, _ = res.compare_lr_test(fit(split_doses(0.008), repair=False))
    assert_allclose(pvalue, stats.chi2.sf(statistic, 1) / 2)
    table = none.confint(["half_life", "T_incipient"])
    assert np.isfinite(table[["lower", "estimate", "upper"]]).to_numpy().tolist() == [[1, 0, 0], [0, 0, 1]]
    with pytest.warns(tm.DiagnosticWarning, match="rests on a limit"):
        assert none.confint("T_incipient", method="wald")["upper"].isna().all()
    none.save(tmp_path / "fit")
    assert_allclose(
        tm.load(tmp_path / "fit").confint("half_life")["lower"], table["lower"].iloc[0], rtol=1e-3
    )


def test_heat_injury_gives_what_the_fit_predicts_on_the_same_trace(res):
    injury = res.heat_injury(DAYS).frame
    same = fit(split_doses(0.008), traces=TRACES | {"days": DAYS})
    predicted = same.get_prediction({"regime": "days", "duration": 60 * HOURS}).summary_frame()
    assert_allclose(injury["survival"], predicted["mean"], atol=1e-6)
    assert_allclose(injury.iloc[-1, -2:].astype(float), predicted.iloc[-1, 2:4], atol=0.03)
    assert injury["dose"].iloc[-1] < injury["dose"].max() / 10
    with pytest.raises(ValueError, match="fitted its own repair"):
        res.heat_injury(DAYS, repair=tm.Repair(r_ref=0.01))


def test_the_injury_of_a_fit_without_repair_allows_for_what_the_data_cannot_exclude(none):
    most = none.confint("repair")["upper"].item()
    held = [
        fit(split_doses(0.0, seed=4), fixed={"repair": rate}).heat_injury(DAYS - 2).final
        for rate in (0, most)
    ]
    final = none.heat_injury(DAYS - 2).final
    assert_allclose(final["survival"], held[0]["survival"], atol=1e-4)
    assert final["survival_upper"].item() > held[1]["survival"].item() > held[0]["survival_upper"].item()


def test_static_assays_are_said_to_show_only_a_bend(res):
    data = split_doses(0.008).dropna(subset="temp")
    static = tm.tls(
        ASSAY.removesuffix(" + trace(regime)"), data, "binomial", repair=True, time_unit="minutes"
    )
    assert "repair_from_bend" in set(static.fit_quietly().diagnostics["code"])
    assert "repair_from_bend" not in set(res.diagnostics["code"])


def test_an_exact_failure_below_an_earlier_peak_needs_an_interval():
    times = {"38 240": [12, 18, 100, 270, 275], "39 60": [9, 14, 17, 19, 92], "37 5": [18, 33, 38, 42, 44]}
    data = pd.Series(times).explode().astype(float).rename_axis("regime").reset_index(name="t")
    with pytest.raises(tm.DataError, match=r"in 1 row \(index 2: 100\)\. Such data need interval censoring"):
        tm.tls("t ~ trace(regime)", data, repair=True, **OPTIONS).fit()
    # Each is known only to have failed in the first bout, or after it.
    ends = data.regime.map(lambda name: TRACES[name].index[-1])
    data = data.assign(t=20.0 * (data.t > 20), upper=ends.where(data.t > 20, 20), flag=2)
    model = tm.tls("t | cens(flag, upper) ~ trace(regime)", data, repair=True, fixed={"z": 3}, **OPTIONS)
    assert np.isfinite(model.loglike([37, np.log(0.002), 0.2]))


def test_exact_times_under_repair_have_the_density_of_their_distribution():
    data = pd.DataFrame(
        {"temp": [36, 37, 38, 25, 25], "rate": [0, 0, 0, 0.05, 0.4], "t": [200, 70, 20, 270, 40.0]}
    )
    model = tm.tls("t ~ temp(temp) + ramp(rate)", data, repair=True, time_unit="minutes")

    def below(t):
        growth = np.log(10) / 3 * data.rate
        damage = (np.exp(growth * t) - np.exp(-0.01 * t)) / (growth + 0.01) * 10 ** ((data.temp - 37) / 3)
        return stats.norm.cdf(np.log10(damage * 0.01 / -np.expm1(-0.6)) / 0.2)

    expected = np.log((below(data.t + 1e-4) - below(data.t - 1e-4)) / 2e-4).sum()
    assert_allclose(model.loglike([37, np.log(3), np.log(0.01), 0.2]), expected, atol=1e-6)


def fluctuating(seed):
    """Simulated vials under waves of heat, whose doses have several peaks of nearly one height."""
    minutes, rng = np.arange(0, 721, 5.0), np.random.default_rng(0)
    waves = [(5, 60), (5, 240), (4, 120), (6, 180), (6.5, 90), (3.5, 400)]
    traces = {
        k: pd.Series(32 + a * np.sin(np.pi * minutes / p) ** 2, minutes) for k, (a, p) in enumerate(waves)
    }
    choices = {
        "regime": [*traces, np.nan, np.nan, np.nan],
        "entry": [0, 30.0],
        "temp": [35, 36, 37, 38.0],
        "duration": [20, 60, 150, 400.0],
    }
    data = pd.DataFrame({name: rng.choice(each, 60) for name, each in choices.items()}).assign(total=15)

    def dose(row):
        u = (np.arange(4000) + 0.5) * row.duration / 4000
        temp = row.temp if np.isnan(row.regime) else np.interp(u + row.entry, minutes, traces[row.regime])
        damage = np.cumsum(10 ** ((temp - 36.5) / 3) * np.exp(0.008 * u)) * row.duration / 4000
        return (damage * np.exp(-0.008 * u)).max() * 0.008 / -np.expm1(-0.48)

    survival = 0.02 + 0.95 * special.expit(-6 * np.log10(data.apply(dose, axis=1)))
    data["survived"] = np.random.default_rng(seed).binomial(15, survival)
    formula = ASSAY.replace("regime", "regime, start=entry")
    return partial(tm.tls, formula, data, "binomial", time_unit="minutes", traces=traces, repair=True)


@pytest.mark.parametrize("seed", [3, 25, 108, 184])
def test_a_fit_and_its_profiles_settle_where_another_peak_becomes_the_highest(seed):
    model = fluctuating(seed)
    res = model().fit_quietly()
    assert res.converged
    table = res.confint(["CTmax", "z", "repair", "T_incipient"])
    assert table[["lower", "upper"]].notna().all(axis=None)
    repair, _, upper = table.loc["repair"].iloc[:3]
    held = [model(fixed={"repair": each}).fit_quietly().llf for each in (0.98 * repair, 1.02 * repair, upper)]
    assert max(held) < res.llf
    assert 2 * (res.llf - held[2]) == pytest.approx(stats.chi2.isf(0.05, 1), rel=0.05)


def test_a_lethal_time_has_no_upper_limit_within_the_interval_of_the_incipient_temperature():
    design = {"rates": [0.03, 0.1, 0.5], "total": 6, "curve": "lognormal"}
    data = tm.simulate_tls(**design, ctmax=37, z=3, k=9, repair=0.02, seed=0)
    res = tm.tls(
        "temp(fell) ~ temp(start) + ramp(rate)", data, time_unit="minutes", repair=True
    ).fit_quietly()
    edge = res.confint("T_incipient")["upper"].item()
    table = res.confint([f"LT[temp={edge - 0.05}]", f"LT[temp={edge + 0.05}]"])
    assert np.isfinite(table["estimate"]).all()
    assert table["upper_status"].tolist() == ["unbounded", "crossed"]
