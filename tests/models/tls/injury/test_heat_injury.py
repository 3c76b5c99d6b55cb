"""Dose, survival and bands along a trace, against closed forms and direct integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import tlsmixed as tm
from tlsmixed.data.trace import read_trace
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.intervals.profile import profile_interval
from tlsmixed.models.tls.injury.group_injury import GroupInjury, exposure_of, knots_for
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp)"
OUTCOMES = ["dose", "survival", "survival_lower", "survival_upper"]
REPAIR = tm.Repair(r_ref=0.05, ta=8000, t_high=32, tah=1e5, t_low=10, tal=5e4)


def fit(parts="", data=None, **options):
    data = tm.simulate_tls(up=0.92, low=0.05, seed=1) if data is None else data
    return tm.tls(FORMULA + parts, data, "binomial", **{"time_unit": "minutes"} | options).fit()


def series(hours, temps):
    return pd.Series(temps, pd.to_timedelta(hours, "h"), dtype=float)


def parameters(result, temps):
    rows = pd.DataFrame({"temp": temps, "duration": 60.0})
    return result.predict(rows, which="parameters")


def injury_of(result, trace, repair=None):
    record, likelihood = read_trace(trace, Assayed(30, 42)), result.fit.likelihood
    knots = knots_for(likelihood, [{}], record.temp)
    return GroupInjury(likelihood, {}, knots, exposure_of(record, knots, 1, None, repair))


DAYS = series([0, 6, 12, 18, 24, 30, 36], [20, 32, 22, 15, 24, 33, 20])


@pytest.fixture(scope="module")
def plain():
    return fit()


@pytest.fixture(scope="module")
def shaped():
    temps = (30, 32, 34, 36, 38, 40)
    parts = [tm.simulate_tls(temps=[t], k=3 + (t - 30) / 2, low=0.2 - (t - 30) / 60, seed=t) for t in temps]
    return fit("; log_k + low + up ~ temp", pd.concat(parts))


@pytest.fixture(scope="module")
def grouped():
    data = tm.simulate_tls(n_groups=3, ctmax=[35, 36, 37], seed=2)
    data["dose"] = np.arange(len(data)) % 3
    return fit("; CTmax ~ colony + dose", data)


@pytest.mark.parametrize("cutoff", [None, 33.3])
@pytest.mark.parametrize("readings", [2, 7, 1001])
def test_a_ramp_has_its_closed_form_dose(plain, readings, cutoff):
    ctmax, z = parameters(plain, [30]).loc[0, ["CTmax", "z"]]
    expected = z / (5 * np.log(10)) * (10 ** ((38 - ctmax) / z) - 10 ** (((cutoff or 28) - ctmax) / z))
    for temps in (np.linspace(28, 38, readings), np.linspace(38, 28, readings)):
        injury = plain.heat_injury(series(np.linspace(0, 2, readings), temps), cutoff=cutoff)
        assert injury.final["dose"][0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("curve", ["loglogistic", "weibull1"])
def test_a_steady_temperature_gives_the_fitted_curve(curve):
    result, hours = fit(curve=curve), np.array([0, 1e-4, 0.1, 1, 3, 10, 1e4])
    frame = result.heat_injury(series(hours, 34.0), max_gap="1000D").frame
    assert list(frame) == ["time", "temp", *OUTCOMES]
    expected = result.predict({"temp": 34.0, "duration": 60 * hours})
    np.testing.assert_allclose(frame["survival"], expected, atol=1e-9)


def test_each_level_accumulates_its_own_dose_with_the_shape_held_beyond_the_assays(shaped):
    trace = series([0, 4, 4.2, 6], [20, 33, 41, 25]) - 0.5
    hours = (np.arange(30_000) + 0.5) / 5_000
    temps = np.interp(hours, [0, 4, 4.2, 6], trace)
    v, up = parameters(shaped, np.clip(temps, 30, 40)), parameters(shaped, [30])["up"][0]

    def total(p, until):
        gain = (np.maximum(p - v["low"], 0) / (up - p)) ** (np.log(10) / v["k"])
        return (10 ** ((temps - v["CTmax"]) / v["z"]) * gain)[hours < until].sum() / 5_000 - 1

    expected = [optimize.brentq(total, 0, up - 1e-12, args=(until,)) for until in (4, 4.2, 6)]
    np.testing.assert_allclose(shaped.heat_injury(trace).frame["survival"], [up, *expected], atol=2e-4)


def test_a_cool_hour_kills_nobody_when_the_shape_depends_on_temperature(shaped):
    survival = shaped.heat_injury(series([0, 1], 5.0)).frame["survival"]
    assert survival[1] == pytest.approx(survival[0], abs=1e-6)


def test_repair_solves_its_differential_equation_however_the_trace_is_sampled(plain):
    ctmax, z, low, up, k = parameters(plain, [30]).loc[0, ["CTmax", "z", "low", "up", "k"]]
    temps = np.interp((np.arange(72_000) + 0.5) / 2_000, np.arange(0, 37, 6), DAYS)
    dose, path = 0.0, [(0.0, up)]
    for damage, repair in zip(10 ** ((temps - ctmax) / z), REPAIR.rate(temps), strict=True):
        dose = max(dose + (damage - repair * path[-1][1] / up) / 2_000, 0)
        path.append((dose, min(path[-1][1], low + (up - low) / (1 + dose ** (k / np.log(10))))))
    fine = DAYS.resample("5min").interpolate()
    for trace, stride in ((DAYS, 1), (fine, 72)):
        frame = plain.heat_injury(trace, repair=REPAIR).frame
        np.testing.assert_allclose(frame[["dose", "survival"]][::stride], path[::12_000], atol=1e-3)
        assert (np.diff(frame["survival"]) <= 0).all()
    assert np.diff(frame["dose"]).min() < 0 <= frame["dose"].min()


def test_the_band_foresees_injury_that_repair_only_just_prevents(plain):
    ctmax, z = parameters(plain, [30]).loc[0, ["CTmax", "z"]]
    repair = tm.Repair(r_ref=1.02 * 10 ** ((31 - ctmax) / z))
    last = plain.heat_injury(series([0, 500], 31.0), repair=repair).final.iloc[0]
    assert last["dose"] == 0
    assert last["survival_lower"] < 0.5 < last["survival"]


@pytest.mark.parametrize("repair", [None, REPAIR])
def test_survival_takes_leading_axes_and_a_complex_step(shaped, repair):
    injury, x = injury_of(shaped, DAYS, repair), shaped.fit.x
    moves = 1e-5 * np.eye(len(x))
    ahead, behind = injury.survival(x + np.array([moves, -moves]))
    np.testing.assert_allclose(
        complex_step.jacobian(injury.survival, x), (ahead - behind).T / 2e-5, atol=1e-3
    )


@pytest.mark.parametrize("hours", [0.3, 1.5, 3, 8, 40])
def test_the_band_is_close_to_the_profile_interval(plain, hours):
    trace = series([0, hours], [33, 35])
    injury, last = injury_of(plain, trace), plain.heat_injury(trace).final.iloc[0]
    row = profile_interval(plain.fit, Target("S", lambda x: injury.survival(x)[..., -1]), 0.05)
    band = last[["survival_lower", "survival_upper"]].tolist()
    assert band == pytest.approx([row.lower, row.upper], abs=0.04 * (row.upper - row.lower))


def test_an_asymptote_on_its_limit_keeps_its_uncertainty():
    result = fit(data=tm.simulate_tls(up=1.0, k=8, seed=3))
    first, interval = result.heat_injury(DAYS).frame.iloc[0], result.confint("up").iloc[0]
    assert interval["upper_status"] == "boundary"
    assert first[["survival_lower", "survival_upper"]].tolist() == pytest.approx([interval["lower"], 0.999])


def test_the_band_follows_alpha_and_not_the_sampling(plain):
    coarse, fine = plain.heat_injury(DAYS).frame, plain.heat_injury(DAYS.resample("1min").interpolate()).frame
    np.testing.assert_allclose(fine[OUTCOMES][::360], coarse[OUTCOMES], atol=1e-4)
    narrow = plain.heat_injury(DAYS, alpha=0.2).frame
    assert (narrow["survival_lower"] > coarse["survival_lower"]).all()
    assert (narrow["survival_upper"] < coarse["survival_upper"]).all()


def test_one_assay_temperature_gives_no_tidy_band():
    injury = fit(data=tm.simulate_tls(temps=[35], seed=1)).heat_injury(DAYS - 2)
    assert "dose_not_determined" in injury.diagnostics["code"].tolist()
    assert injury.final["survival_upper"][0] - injury.final["survival_lower"][0] > 0.8


def test_units_and_tref_do_not_matter(plain):
    data = tm.simulate_tls(up=0.92, low=0.05, seed=1).eval("duration = duration / 60")
    other = fit(data=data, time_unit="hours", tref=4).heat_injury(DAYS, repair=REPAIR).frame
    np.testing.assert_allclose(
        other[OUTCOMES], plain.heat_injury(DAYS, repair=REPAIR).frame[OUTCOMES], atol=1e-4
    )


def test_cold_mirrors_heat(plain):
    data = tm.simulate_tls(up=0.92, low=0.05, seed=1).eval("temp = 30 - temp")
    cold, hot = (
        fit(data=data, stress="cold").heat_injury(30 - DAYS, cutoff=5),
        plain.heat_injury(DAYS, cutoff=25),
    )
    np.testing.assert_allclose(cold.frame[OUTCOMES], hot.frame[OUTCOMES], atol=1e-5)
    assert cold.diagnostics["code"].tolist() == hot.diagnostics["code"].tolist() == ["milder_than_assayed"]


def test_every_group_is_followed_and_at_chooses_among_them(grouped):
    every = grouped.heat_injury(series([0, 2], 34.0)).final
    assert every["colony"].tolist() == ["c01", "c02", "c03"]
    expected = grouped.predict({"colony": every["colony"], "dose": 1.0, "temp": 34.0, "duration": 120.0})
    np.testing.assert_allclose(every["survival"], expected)
    chosen = grouped.heat_injury(series([0, 2], 34.0), at={"colony": "c02", "dose": [1, 2]}).final
    assert chosen["at_dose"].tolist() == [1, 2]
    np.testing.assert_allclose(chosen.loc[0, OUTCOMES].tolist(), every.loc[1, OUTCOMES].tolist())


def test_extrapolation_is_reported_only_where_it_matters(plain):
    with pytest.warns(tm.DesignWarning, match="harsher than any assayed: 100% above 42"):
        plain.heat_injury(series([0, 0.01], 44.0))
    assert plain.heat_injury(series([0, 1, 2], [10, 38, 10])).diagnostics.empty
    assert all(plain.heat_injury(series([0, 9], edge)).diagnostics.empty for edge in (30, 42))
    assert plain.heat_injury(series([0, 500], 25.0)).diagnostics["code"].tolist() == ["milder_than_assayed"]
    assert plain.heat_injury(series([0, 500], 25.0), cutoff=28).diagnostics.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"temp": 30}}, "cannot set 'temp'"),
        ({"at": {"colony": "c9"}}, "no level 'c9'"),
        ({"at": {"colony": []}}, "at least one"),
        ({"cutoff": np.nan}, "cutoff"),
        ({"repair": 0.1}, "Repair"),
        ({"alpha": 95}, "alpha"),
    ],
)
def test_bad_options_are_named(grouped, options, message):
    with pytest.raises(ValueError, match=message):
        grouped.heat_injury(DAYS, **options)


def test_a_model_without_a_unit_is_refused():
    with pytest.raises(tm.DataError, match="time_unit"):
        fit(time_unit=None, tref=60).heat_injury(DAYS)


def test_a_curved_death_time_line_is_integrated():
    result = fit("; log_z ~ temp")

    def rate(hour):
        v = parameters(result, [31 + 3 * hour]).iloc[0]
        return 10 ** ((31 + 3 * hour - v["CTmax"]) / v["z"])

    dose = result.heat_injury(series([0, 2], [31, 37])).final["dose"][0]
    assert dose == pytest.approx(integrate.quad(rate, 0, 2)[0], rel=1e-4)


def test_event_times_survive_by_their_error_distribution():
    rng, temp = np.random.default_rng(1), np.repeat([32.0, 34, 36, 38], 30)
    data = {"temp": temp, "hours": 10 ** ((36 - temp) / 4 + 0.2 * rng.standard_normal(len(temp)))}
    result = tm.tls("hours ~ temp(temp)", data, time_unit="hours").fit()
    median = result.confint("LT[temp=35]", method="wald").iloc[0]
    hours = np.array([0, 1, median["lower"], median["upper"], 4])
    frame = result.heat_injury(series(hours, 35.0), max_gap="1D").frame
    np.testing.assert_allclose(frame["dose"], hours / median["estimate"])
    expected = stats.norm.sf(np.log10(frame["dose"][1:]) / result.params["sigma"])
    np.testing.assert_allclose(frame["survival"], [1, *expected], atol=1e-7)
    # The band reaches one half at the limits of the median time.
    assert [frame["survival_lower"][2], frame["survival_upper"][3]] == pytest.approx([0.5, 0.5], abs=1e-3)


def test_a_jump_gives_the_dose_of_its_holds(plain):
    injury = plain.heat_injury(series([0, 5, 5, 6, 6, 7], [25, 25, 36, 36, 25, 25]))
    times = plain.confint(["LT[temp=25]", "LT[temp=36]"], method="wald")["estimate"]
    assert injury.final["dose"][0] == pytest.approx(np.sum([360, 60] / times))
    assert np.isfinite(injury.frame[OUTCOMES]).all(axis=None)
    assert np.isfinite(injury.plot().axes[0].lines[0].get_ydata()).all()
