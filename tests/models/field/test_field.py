"""Performance along a trace, resets, many loggers and maps, against closed forms and one another."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from assays import AXES
from scipy import integrate, special, stats

import tlsmixed as tm
from tlsmixed.data.trace import read_trace
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.intervals.profile import profile_interval
from tlsmixed.models.tls.injury.injury_course import InjuryCourse
from tlsmixed.targets.target import Target

pytestmark = pytest.mark.filterwarnings("ignore::tlsmixed.DiagnosticWarning")

HOURS = np.arange(24 * 4 + 1)
CLOCK = pd.date_range("2023-12-30", periods=len(HOURS), freq="h")
SURVIVAL = ["survival", "survival_lower", "survival_upper"]


def weather(mean=24.0):
    """Simulated, for 2 by 3 cells."""
    day = (7 + HOURS / 40) * np.sin(np.pi * (HOURS - 9) / 12)
    values = mean + day[:, None, None] + np.linspace(-3, 2, 6).reshape(2, 3)
    values += np.random.default_rng(1).normal(0, 0.2, values.shape)
    return xr.DataArray(values, {"time": CLOCK, "y": [1, 2], "x": [10, 20, 30]}, ("time", "y", "x"))


TRACE = weather()[:, 1, 1].to_series()


def assay(parts="", data=None, **options):
    data = tm.simulate_tls(up=0.92, low=0.05, seed=1) if data is None else data
    return tm.tls(AXES + parts, data, "binomial", time_unit="minutes", **options).fit()


def rates(parts="", **options):
    temp, rng = np.tile(np.arange(8.0, 39, 3), 6), np.random.default_rng(1)
    line = np.repeat(list("abcdef"), 11)
    rate = (temp - 5) ** 2 * (40 - temp) / 15_000 * np.repeat(np.linspace(0.8, 1.2, 6), 11)
    data = pd.DataFrame({"temp": temp, "rate": rate + rng.normal(0, 0.01, 66), "line": line})
    return tm.tpc("rate ~ temp(temp)" + parts, data, **options)


@pytest.fixture(scope="module")
def plain():
    return assay()


@pytest.fixture(scope="module")
def curve():
    return rates().fit()


def assert_equals_each_trace(call, array, cells=((0, 0), (1, 1), (1, 2)), rtol=1e-4, **options):
    found = call(array, **options).compute()
    for y, x in cells:
        final = call(array[:, y, x].to_series(), **options).final
        for name in found:
            np.testing.assert_allclose(found[name][..., y, x], final[name].squeeze(), rtol=rtol, atol=1e-9)


def test_performance_is_the_integral_of_the_predicted_rate(curve):
    found, fine = curve.performance(TRACE), TRACE.resample("1min").interpolate()
    rate = curve.predict(pd.DataFrame({"temp": fine.to_numpy()})).to_numpy()
    expected = integrate.cumulative_trapezoid(rate, dx=1 / 1440, initial=0)
    np.testing.assert_allclose(found.frame["cumulative"], expected[::60], rtol=1e-4)
    band = curve.get_prediction(pd.DataFrame({"temp": TRACE.to_numpy()})).band(0.05)
    np.testing.assert_allclose(found.frame[["rate", "rate_lower", "rate_upper"]].T, band)
    final = found.final.iloc[0]
    assert final["mean_rate"] == pytest.approx(expected[-1] / 4, rel=1e-4)
    assert final["development_time"] == pytest.approx(np.searchsorted(expected, 1) / 1440, abs=2e-3)
    assert final["development_time_lower"] < final["development_time"] < final["development_time_upper"]
    steady = curve.predict(pd.DataFrame({"temp": [final["constant_temp"]]})).item()
    assert steady == pytest.approx(final["mean_rate"], rel=1e-4)
    hourly = curve.performance(TRACE, per="hour").final.iloc[0]
    assert hourly["cumulative"] == pytest.approx(24 * final["cumulative"])


@pytest.mark.parametrize("temp", [15.0, 36.0])
def test_a_constant_trace_has_the_curves_own_band(curve, temp):
    final = curve.performance(TRACE * 0 + temp).final.iloc[0]
    band = curve.get_prediction(pd.DataFrame({"temp": [temp]})).band(0.05)[:, 0]
    np.testing.assert_allclose(final[["mean_rate", "mean_rate_lower", "mean_rate_upper"]], band, rtol=2e-3)
    assert final["constant_temp"] == pytest.approx(temp)


def test_performance_of_groups_and_of_one_level():
    mixed = rates("; log_rmax ~ (1 | line)").fit()
    own = mixed.performance(TRACE * 0 + 20, {"line": ["a", "f"]}).final
    expected = mixed.get_prediction(pd.DataFrame({"temp": 20.0, "line": ["a", "f"]})).band(0.05)
    np.testing.assert_allclose(own.filter(like="mean_rate").T, expected, rtol=5e-3)
    assert_equals_each_trace(mixed.performance, weather().chunk(time=50), at={"line": ["a", "f"]})


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_a_posterior_gives_the_quantiles_of_its_draws(curve):
    pytest.importorskip("nutpie")
    post = curve.model.sample(draws=110, tune=100, chains=2, seed=1)
    expected = post.draws_of("rate[temp=20]").quantile([0.5, 0.025, 0.975]).to_numpy().ravel()
    np.testing.assert_allclose(
        post.performance(TRACE * 0 + 20).final.filter(like="mean_rate").iloc[0], expected
    )
    assert_equals_each_trace(post.performance, weather().chunk(time=50), [(1, 1)])


def test_a_trace_beyond_a_limit_has_a_band_and_a_warning(curve):
    found = curve.performance(TRACE * 0 + curve.confint("Tmin", method="wald")["estimate"].item() - 0.5)
    assert found.final.loc[0, "mean_rate"] == pytest.approx(0)
    assert found.final.loc[0, "mean_rate_upper"] == pytest.approx(found.frame.loc[0, "rate_upper"], rel=0.02)
    assert found.final.loc[0, "mean_rate_upper"] > 0
    assert found.final.filter(regex="development|constant").isna().all(axis=None)
    assert found.diagnostics["code"].tolist() == ["rate_extrapolated"]


@pytest.mark.parametrize("seed", range(8))
def test_the_sum_near_a_limit_allows_for_the_cusp(seed):
    def form(temp, tmin):
        return (temp - tmin).clip(0) * (40 - temp)

    temp, tmin = np.repeat(np.arange(8.0, 39, 3), 2), np.arange(0, 14, 0.01)[:, None]
    y = np.random.default_rng(seed).poisson(form(temp, 9) / 30)
    data = {"temp": temp, "y": y}
    res = tm.tpc("y ~ temp(temp)", data, "poisson", curve="quadratic", fixed={"Tmax": 40}).fit_quietly()
    # The curves that a likelihood ratio allows, each with the best height for its Tmin.
    height = y.sum() / form(temp, tmin).sum(axis=1, keepdims=True)
    llf = stats.poisson.logpmf(y, height * form(temp, tmin)).sum(axis=1)
    means = (height * form(np.linspace(6, 12, 601), tmin)).mean(axis=1)[llf > res.llf - 1.92]
    ramp = pd.Series([6.0, 12.0], pd.to_timedelta([0, 1], "D"))
    final = res.performance(ramp, exact=True).final.iloc[0]
    assert final["mean_rate_lower"] < 1.02 * means.min()
    assert final["mean_rate_upper"] > 0.98 * means.max()


def test_periods_multiply_and_background_mortality_counts_once(plain):
    days = [plain.heat_injury(TRACE.iloc[24 * k : 24 * k + 25]).final.iloc[0] for k in range(4)]
    frame, up = plain.heat_injury(TRACE, reset="1D").frame, plain.confint("up")["estimate"].item()
    np.testing.assert_allclose(frame["dose"][24::24], [day["dose"] for day in days])
    np.testing.assert_allclose(frame["survival"][24::24], up * np.cumprod([d["survival"] / up for d in days]))
    one_day = plain.heat_injury(TRACE.iloc[:26], reset="1D").final  # and an hour that does no harm
    np.testing.assert_allclose(one_day.loc[0, SURVIVAL].tolist(), days[0][SURVIVAL].tolist(), atol=1e-5)


def test_a_period_ends_between_readings_and_at_local_midnight(plain):
    clock = pd.date_range("2024-03-30 00:20", periods=72, freq="h", tz="Europe/Madrid")  # a day of 23 hours
    dose = plain.heat_injury(pd.Series(30.0, clock), reset="1D").frame["dose"]
    hourly = dose[1]
    np.testing.assert_allclose(dose[[23, 24, 46, 47]] / hourly, [23, 1 / 3, 22 + 1 / 3, 1 / 3])


def test_the_band_with_resets_is_close_to_the_profile_interval(plain):
    hours = np.arange(24 * 20)
    trace = pd.Series(24 + (7 + np.sin(hours / 70)) * np.sin(np.pi * hours / 12), pd.to_timedelta(hours, "h"))
    course = InjuryCourse(
        plain.fit, None, [{}], [()], "typical", 0.05, Assayed(30, 42), None, None, "1D", None
    )
    record = read_trace(trace, course.assays)
    (group,) = course.groups(record, course.periods(record.time, record.steps))
    row = profile_interval(plain.fit, Target("S", lambda x: group.survival(x)[..., -1]), 0.05)
    band = plain.heat_injury(trace, reset="1D").final.loc[0, SURVIVAL].tolist()
    assert band == pytest.approx([row.estimate, row.lower, row.upper], abs=0.05 * (row.upper - row.lower))


def test_each_column_of_a_frame_is_a_logger(plain, curve, tmp_path):
    loggers = pd.DataFrame({"sun": TRACE, "shade": (TRACE - 2).iloc[5:]})
    for call in (plain.heat_injury, curve.performance):
        call(loggers).save(tmp_path / "saved")
        found = tm.load(tmp_path / "saved")
        assert found.final["sensor"].tolist() == ["sun", "shade"]
        expected = pd.concat([call(loggers[name]).final for name in loggers], ignore_index=True)
        pd.testing.assert_frame_equal(found.final.drop(columns="sensor"), expected)
        assert "'shade'" in found.diagnostics["message"][0]
    assert [len(line.get_xdata()) for line in found.plot().axes[1].lines] == [97, 92]
    with pytest.raises(tm.DataError, match=r"column 'shade'.*error codes"):
        plain.heat_injury(loggers.fillna(-999))
    with pytest.raises(tm.DataError, match="indexed by time"):
        plain.heat_injury(loggers.reset_index())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cutoff": 31},
        {"reset": "1D"},
        {"reset": "450min", "cutoff": 31},
        {"repair": tm.Repair(r_ref=0.02)},
    ],
)
def test_a_map_of_injury_equals_each_trace(plain, options):
    assert_equals_each_trace(plain.heat_injury, weather().chunk(time=10, x=2), np.ndindex(2, 3), **options)


def test_maps_of_cold_and_of_groups():
    data = tm.simulate_tls(n_groups=2, ctmax=[35, 37], seed=2)
    cold = assay("; CTmin ~ colony", data.assign(temp=30 - data["temp"]), stress="cold")
    assert_equals_each_trace(cold.heat_injury, 30 - weather(), [(1, 1)], cutoff=2)
    assert cold.heat_injury(30 - weather())["dose"].dims == ("colony", "y", "x")


def test_a_shape_that_depends_on_temperature_is_followed_cell_by_cell():
    assert_equals_each_trace(assay("; log_k ~ temp").heat_injury, weather()[:, 1:, 1:], [(0, 0)], reset="1D")


def test_a_sine_has_a_bessel_function_as_its_dose(plain):
    minutes, (ctmax, z) = np.arange(1441), plain.confint(["CTmax", "z"], method="wald")["estimate"]
    swing = xr.DataArray([0.0, 3, 8], dims="cell")
    wave = xr.DataArray(np.sin(np.pi * minutes / 720), {"time": pd.to_timedelta(minutes, "min")}, "time")
    expected = 24 * 10 ** ((25 - ctmax) / z) * special.i0(swing * np.log(10) / z)
    np.testing.assert_allclose(
        plain.heat_injury((25 + swing * wave).chunk(time=500))["dose"], expected, rtol=2e-5
    )


@pytest.mark.parametrize("name", ["injury", "reset", "performance"])
def test_missing_values_are_bridged_across_chunks(plain, curve, name):
    call = curve.performance if name == "performance" else plain.heat_injury
    array, options = weather(), {"reset": "1D"} if name == "reset" else {}
    array[:, 0, 1], array[38:41, 0, 0], array[30:65, 1, 1], array[50:, 1, 2] = [np.nan] * 4
    found = call(array.chunk(time=10), **options).to_dataarray().isnull().all("variable")
    assert found.to_numpy().tolist() == [[False, True, False], [False, True, True]]
    for gaps in ("linear", "skip"):
        assert_equals_each_trace(call, array.fillna(-999).chunk(time=10), gaps=gaps, valid=(0, 50), **options)


def test_a_map_is_lazy_and_follows_cf(plain):
    def unread(block):
        raise AssertionError

    array = weather()
    lazy = array.copy(data=array.chunk(time=30).data.map_blocks(unread, meta=array.data))
    assert plain.heat_injury(lazy, freq="YS")["survival"].chunks is not None
    kelvin = (array + 273.15).assign_attrs(units="K", source="simulated").transpose("y", "time", "x")
    clock = xr.date_range("2023-12-29", periods=len(HOURS), freq="h", calendar="360_day", use_cftime=True)
    found = plain.heat_injury(kelvin.assign_coords(time=clock, height=2.0).chunk(time=30), freq="YS")
    assert found["time"].dt.year.to_numpy().tolist() == [2023, 2024]
    assert (found.attrs, found["height"].item()) == ({"source": "simulated"}, 2.0)
    np.testing.assert_allclose(found["dose"].sum("time"), plain.heat_injury(array)["dose"])
    np.testing.assert_allclose(
        found["survival_lower"][1], plain.heat_injury(array[48:])["survival_lower"], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a + 273.15, "units"),
        (lambda a: a.where(a < 33, 9999), "fill values"),
        (lambda a: a.assign_attrs(units="mm"), "'mm'"),
        (lambda a: a.resample(time="D").mean(), "xclim"),
        (lambda a: a.rename(time="t"), "named time"),
        (lambda a: a.to_dataset(name="tas"), "'tas'"),
        (lambda a: a[np.r_[:20, 50:90]], "gaps="),
        (lambda a: a[[0, 1, 1, 2]], "repeated"),
    ],
)
def test_arrays_that_are_refused(plain, change, message):
    with pytest.raises(tm.DataError, match=message):
        plain.heat_injury(change(weather()))


@pytest.mark.parametrize("time", [1, 31, -1])
@pytest.mark.parametrize(("dtype", "cutoff"), [(float, None), (np.float32, 28.0)])
def test_resets_between_readings_do_not_depend_on_the_chunks(plain, time, dtype, cutoff):
    array = weather().astype(dtype).assign_coords(time=CLOCK + pd.Timedelta("17h20min"))
    array[30, 1, 2], array[40:44, 0, 0] = np.nan, 31.0
    options = {"reset": "1D", "cutoff": cutoff, "gaps": "linear"}
    assert_equals_each_trace(plain.heat_injury, array.chunk(time=time), rtol=1e-6, **options)
