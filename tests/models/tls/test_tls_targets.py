"""Derived targets, held against closed forms and against the fitted curve as `predict` evaluates it."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize

import tlsmixed as tm
from tlsmixed.numerics import complex_step

BASE = "survived | trials(total) ~ time(duration) + temp(temp)"
SHAPED = "low + up + log_k ~ temp"
KEYED = [
    "LT[temp=35, survival=0.4]",
    "CTmax[time=4h, survival=0.5]",
    "z[temp=37, survival=0.3]",
    "T_crit",
    "T_fail[rate=0.1/min, temp=25, survival=0.5]",
]


@functools.cache
def assay():
    """Simulated, with a shape that changes with temperature."""
    parts = [
        tm.simulate_tls(
            temps=[temp], durations=np.geomspace(0.05, 20, 8) * 60 * 10 ** ((36 - temp) / 4), replicates=6,
            total=40, k=4 + 0.3 * (temp - 36), low=0.12, up=0.85 - 0.01 * (temp - 36), seed=temp,
        )
        for temp in range(32, 41, 2)
    ]  # fmt: skip
    data = pd.concat(parts, ignore_index=True)
    return data.assign(sex=np.resize(["F", "M"], len(data)), age=np.resize(["a", "b", "c"], len(data)))


def fit(parts="", data=None, **options):
    options = {"time_unit": "minutes"} | options
    return tm.tls(
        f"{BASE}; {parts}".strip("; "), assay() if data is None else data, "binomial", **options
    ).fit()


fitted = functools.cache(fit)


def value(res, text):
    return res.confint(text, method="wald")["estimate"].item()


def survival(res, temp, time):
    return res.predict({"temp": [temp], "duration": [time]}).item()


def test_a_constant_shape_gives_the_closed_forms():
    res = fitted()
    ctmax, z, low, up, k = (value(res, name) for name in ("CTmax", "z", "low", "up", "k"))
    c = np.log((up - 0.3) / (0.3 - low)) / k
    expected = {
        "LT[temp=33]": 60 * 10 ** ((ctmax - 33) / z),
        "LT[temp=33, survival=0.3]": 60 * 10 ** ((ctmax - 33) / z + c),
        "CTmax[time=240, survival=0.3]": ctmax - z * (np.log10(4) - c),
        "z[survival=0.3]": z,
        "T_crit": ctmax - 2.5 * z,
        "T_crit[rate=1]": ctmax - 2 * z,
        "T_fail[rate=0.2, temp=35]": z * np.log10(12 * np.log(10) / z * 10 ** (ctmax / z) + 10 ** (35 / z)),
    }
    assert {text: value(res, text) for text in expected} == pytest.approx(expected, rel=1e-9)
    assert [res.catalogue.one(name).kind for name in ("CTmax", "z", "z[temp=30]")] == ["curve"] * 3


@pytest.mark.parametrize(
    "parts", [SHAPED, "log_k ~ bs(temp, df=4)", "CTmax ~ I(center(temp) ** 2); up ~ np.log(temp)"]
)
def test_thresholds_lie_on_the_fitted_curve(parts):
    res = fitted(parts)
    assert survival(res, 35.3, value(res, "LT[temp=35.3, survival=0.4]")) == pytest.approx(0.4)
    assert survival(res, value(res, "CTmax[time=100, survival=0.7]"), 100) == pytest.approx(0.7)
    cooler, warmer = (np.log10(value(res, f"LT[temp={temp}, survival=0.3]")) for temp in (36.999, 37.001))
    assert value(res, "z[temp=37, survival=0.3]") == pytest.approx(0.002 / (cooler - warmer), rel=1e-6)


def test_a_ramp_fails_where_its_dose_is_one():
    res = fitted(SHAPED)
    temps = np.linspace(25, 45, 2001)
    p = res.predict({"temp": temps.clip(32, 40)}, which="parameters")
    times = 60 * 10 ** ((p.CTmax - temps) / p.z + np.log((p.up[0] - 0.3) / (0.3 - p.low)) / p.k)
    for rate in 0.01, 0.5:
        dose = integrate.cumulative_simpson(1 / (rate * times), x=temps, initial=0)
        expected = optimize.brentq(lambda temp, dose=dose: np.interp(temp, temps, dose) - 1, 25, 45)
        assert value(res, f"T_fail[rate={rate}, temp=25, survival=0.3]") == pytest.approx(expected, abs=1e-4)
    end = value(res, "T_fail[rate=0.05, temp=25, survival=0.3]")
    ramp = pd.Series(np.linspace(25, end, 50), pd.to_timedelta(np.linspace(0, (end - 25) / 0.05, 50), "min"))
    assert res.heat_injury(ramp).frame["survival"].iloc[-1] == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize("text", KEYED)
@pytest.mark.parametrize("parts", ["", SHAPED])
def test_slopes_are_exact_and_batches_agree(parts, text):
    res = fitted(parts)
    target, x = res.catalogue.one(text), res.fit.x
    moves = 1e-4 * np.eye(len(x))
    batch = target.working(x + np.array([moves, -moves]))
    assert complex_step.gradient(target.working, x) == pytest.approx(
        (batch[0] - batch[1]) / 2e-4, rel=1e-4, abs=1e-6
    )
    assert batch[1, 2] == pytest.approx(target.working(x - moves[2]), rel=1e-10)


def test_a_profile_equals_that_of_the_parameter_it_restates():
    restated = fitted(tref=240).confint("CTmax")
    assert fitted().confint("CTmax[time=4h]").iloc[0, :3].tolist() == pytest.approx(
        restated.iloc[0, :3].tolist(), abs=1e-4
    )


@pytest.mark.parametrize("parts", ["", SHAPED])
def test_tref_units_and_cold_change_nothing(parts):
    def table(res, texts=KEYED):
        return res.confint(texts, method="wald")[["estimate", "lower", "upper"]].to_numpy(copy=True)

    data, expected = assay(), table(fitted(parts))
    assert table(fitted(parts, tref=240)) == pytest.approx(expected, rel=1e-5)
    in_hours = expected / [[60], [1], [1], [1], [1]]
    hours, spans = data.duration / 60, pd.to_timedelta(data.duration, "min")
    assert table(fit(parts, data.assign(duration=hours), time_unit="hours")) == pytest.approx(
        in_hours, rel=1e-5
    )
    assert table(fit(parts, data.assign(duration=spans), time_unit=None)) == pytest.approx(in_hours, rel=1e-5)
    cold = fit(parts, data.assign(temp=-data.temp), stress="cold")
    mirrored = table(cold, [text.replace("max", "min").replace("temp=", "temp=-") for text in KEYED])
    mirrored[[1, 3, 4]] = -mirrored[[1, 3, 4]][:, [0, 2, 1]]
    assert mirrored == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("parts", ["", SHAPED])
@pytest.mark.parametrize("level", [0.001, 0.9995, 50])
def test_an_unattainable_level_spoils_its_own_row_alone(parts, level):
    texts = [text.rpartition("=")[0] + f"={level}]" for text in KEYED if "survival" in text]
    with pytest.warns(tm.IdentificationWarning, match="cannot be attained"):
        table = fitted(parts).confint([*texts, "z"])
    assert table["lower_status"].tolist() == ["unavailable"] * 4 + ["crossed"]


def test_tdt_gives_each_group_its_rows():
    res = fitted("CTmax ~ sex + age")
    table = res.tdt(time=pd.Timedelta("4h"), survival=0.5, method="wald", at={"age": "b"})
    assert table.index[:3].tolist() == [
        "CTmax[sex=F, age=b, time=240, survival=0.5]",
        "CTmax[sex=M, age=b, time=240, survival=0.5]",
        "z[sex=F, age=b, survival=0.5]",
    ]
    pd.testing.assert_frame_equal(table, res.confint(table.index, method="wald"))
    means = res.tdt("sex", method="wald")["estimate"]
    cells = res.confint("CTmax[sex=M]", method="wald")["estimate"]
    assert means["CTmax[sex=M] (mean of 3 cells)"] == pytest.approx(cells.mean())


def test_tdt_reports_the_conventional_range_apart():
    table = fitted().tdt()
    assert table.index.tolist() == ["CTmax", "z", "T_crit", "T_crit[rate=0.1]", "T_crit[rate=1]"]
    assert np.diff(table["estimate"].iloc[[3, 2, 4]]) == pytest.approx(table["estimate"]["z"] / 2)
    assert fitted(time_unit=None, tref=60).tdt(method="wald").index.tolist() == ["CTmax", "z"]
    with pytest.raises(ValueError, match="cannot set the temperature"):
        fitted(SHAPED).tdt(by="temp")


@pytest.mark.parametrize(
    ("parts", "text", "message"),
    [
        ("", "LT", "needs temp="),
        ("", "T_fail[temp=20]", "needs rate="),
        ("", "T_fail[temp=20, rate=-1]", "positive degrees"),
        ("", "T_crit[rate=0]", "positive percentage"),
        ("", "CTmax[time=soon]", "is not a time"),
        ("", "CTmax[time=4, temp=30]", "does not take temp="),
        ("log_k ~ C(temp)", "CTmax[survival=0.5]", "is a factor"),
    ],
)
def test_mistakes_are_explained(parts, text, message):
    with pytest.raises(ValueError, match=message):
        fitted(parts).confint(text)


def test_hours_need_a_unit_and_a_copy_of_the_temperature_is_refused():
    res = fit("log_k ~ centred", assay().assign(centred=lambda d: d.temp - 36), time_unit=None, tref=60)
    for text in "T_crit", "CTmax[time=4h]", "T_fail[rate=1/min, temp=20]":
        with pytest.raises(tm.DataError, match="time_unit="):
            res.confint(text)
    with pytest.raises(tm.FormulaError, match="another scale"):
        res.confint("LT[temp=33, survival=0.5]")
