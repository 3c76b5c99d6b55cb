"""A model knows its unit of temperature, or says that it does not."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from assays import AXES

import tlsmixed as tm

UNITS = {"C": (0, 1, "°C"), "K": (273.15, 1, "K"), "F": (32, 1.8, "°F")}
REPAIR = tm.Repair(r_ref=0.05, ta=8000, t_high=32, tah=1e5, t_low=10, tal=5e4)
DAY = pd.Series([20.0, 32, 22, 15, 24], pd.to_timedelta(range(0, 25, 6), "h"))
CURVES = ["sharpe_schoolfield", "briere"]


def to(unit, celsius):
    return UNITS[unit][0] + UNITS[unit][1] * celsius


def assay(unit, shift=0, **options):
    data = tm.simulate_tls(n_groups=4, sd_ctmax=0.5, seed=1).assign(temp=lambda d: to(unit, d.temp + shift))
    return tm.tls(AXES + options.pop("parts", ""), data, "binomial", time_unit="minutes", **options).fit()


def performance(unit, curve, **options):
    temp = np.tile(np.linspace(10, 38, 10), 3)
    rate = temp**2 * np.sqrt(40 - temp) / 1000 + np.random.default_rng(1).normal(0, 0.1, 30)
    return tm.tpc("rate ~ temp(temp)", {"temp": to(unit, temp), "rate": rate}, curve=curve, **options).fit()


@pytest.mark.parametrize("unit", ["K", "F"])
def test_repair_is_the_same_in_every_stated_unit_and_refused_in_no_unit(unit, tmp_path):
    assay(unit, temp_unit=unit).save(tmp_path / "fit")
    expected = assay("C").heat_injury(DAY, repair=REPAIR).frame.iloc[:, 2:]
    found = tm.load(tmp_path / "fit").heat_injury(to(unit, DAY), repair=REPAIR).frame.iloc[:, 2:]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(tm.DataError, match="temp_unit="):
        assay(unit).heat_injury(to(unit, DAY), repair=REPAIR)
    steady = [
        assay(each).heat_injury(to(each, DAY), repair=tm.Repair(r_ref=0.05)).final for each in (unit, "C")
    ]
    assert steady[0]["dose"][0] == pytest.approx(steady[1]["dose"][0], abs=1e-4)


def test_celsius_is_never_assumed_silently_where_it_could_be_fahrenheit():
    def codes(shift, **options):
        return set(assay("C", shift, **options).heat_injury(DAY + shift, repair=REPAIR).diagnostics["code"])

    assert "temp_unit_assumed" in codes(15)
    assert "temp_unit_assumed" not in codes(0) | codes(15, temp_unit="celsius") | codes(40, temp_unit="°C")


def test_a_unit_that_the_numbers_belie_is_refused():
    with pytest.raises(ValueError, match="Give 32"):
        assay("F", temp_unit="F").heat_injury(to("F", DAY), repair=tm.Repair(r_ref=0.1, t_high=89.6, tah=1e5))
    with pytest.raises(tm.DataError, match=r"is -243\.15 degrees Celsius"):
        assay("C", temp_unit="K")
    with pytest.raises(ValueError, match="temp_unit must be"):
        assay("C", temp_unit="R")


@pytest.mark.parametrize(("unit", "stated"), [("K", "K"), ("F", "F"), ("F", None)])
def test_plots_name_the_stated_unit_and_no_other(unit, stated):
    res = assay(unit, temp_unit=stated, parts="; CTmax ~ (1 | colony)")
    figures = [res.plot_survival("temp", levels=[60], effects="typical"), res.plot_tdt(), res.plot_surface()]
    figures += [res.plot_ranef(), res.plot_confidence_eye("z", method="wald")]
    figures += [res.heat_injury(to(unit, DAY)).plot()]
    figures += [performance(unit, "flextpc", temp_unit=stated).plot_performance()]
    for figure in figures:
        labels = " ".join(f"{ax.get_xlabel()} {ax.get_ylabel()}" for ax in figure.axes)
        assert [each for each, (*_, symbol) in UNITS.items() if symbol in labels] == [stated] * bool(stated)


@pytest.mark.parametrize("curve", CURVES)
def test_curves_that_depend_on_the_unit_follow_it_or_ask_for_it(curve):
    celsius, other = performance("C", curve), performance("F", curve, temp_unit="F")
    assert other.llf == pytest.approx(celsius.llf, abs=1e-5)
    first, second = (
        each.confint("Topt", method="wald").iloc[0, :3].astype(float) for each in (celsius, other)
    )
    np.testing.assert_allclose(second, to("F", first), rtol=1e-4)
    with pytest.raises(tm.DataError, match="temp_unit="):
        performance("F", curve)


def test_a_file_of_version_1_keeps_the_celsius_that_it_assumed(tmp_path):
    res = performance("F", "sharpe_schoolfield", temp_unit="C")
    res.save(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        manifest = json.loads(new.read("manifest.json")) | {"version": 1}
        del manifest["result"]["model"]["options"]["temp_unit"]
        for name in new.namelist():
            old.writestr(name, json.dumps(manifest) if name == "manifest.json" else new.read(name))
    np.testing.assert_allclose(tm.load(tmp_path / "old").params, res.params)
