import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm
from tlsmixed.plots import assay_rows
from tlsmixed.results.residuals import quantile_residuals


def legend(figure):
    return [text.get_text() for ax in figure.axes if ax.get_legend() for text in ax.get_legend().get_texts()]


def band_at(collection, x):
    vertices = collection.get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x), 1]
    return heights.min(), heights.max()


@pytest.fixture(scope="module")
def knockdown():
    rng = np.random.default_rng(1)
    temp = np.repeat([34.0, 36.0, 38.0], 150)
    time = 60 * 10 ** ((36 - temp) / 4 + rng.normal(0, 0.2, len(temp)))
    data = pd.DataFrame({"temp": temp, "t": np.minimum(time, 200), "flag": (time > 200).astype(int)})
    scored = (temp == 38) & (time > 10)
    data["until"] = np.where(scored, np.ceil(time / 10) * 10, np.nan)
    data.loc[scored, ["t", "flag"]] = np.c_[data["until"][scored] - 10, np.full(scored.sum(), 2)]
    data.loc[time < 10, ["t", "flag"]] = 10, -1
    return tm.tls("t | cens(flag, until) ~ temp(temp)", data, time_unit="minutes").fit()


@pytest.mark.parametrize("effects", [None, "typical"])
def test_survival_curves_are_the_predictions_and_points_the_pooled_counts(colonies, effects):
    (ax,) = colonies.plot_survival(levels=[34], effects=effects, alpha=0.2).axes
    time, survival = ax.lines[0].get_data()
    new = {"temp": 34, "duration": time}
    truth = colonies.get_prediction(new, effects=effects or "marginal").summary_frame(0.2)
    np.testing.assert_allclose(survival, truth["mean"])
    np.testing.assert_allclose(band_at(ax.collections[0], time[9]), truth.filter(like="mean_ci").iloc[9])
    sums = tm.datasets.load("colonies").query("temp == 34").groupby("duration")[["survived", "total"]].sum()
    np.testing.assert_allclose(ax.lines[1].get_data(), [sums.index, sums["survived"] / sums["total"]])
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Exposure (minutes)")


@pytest.mark.parametrize("x", ["time", "temp"])
def test_groups_get_panels_and_controls_are_in_view(lines, x):
    figure = lines.plot_survival(x)
    figure.canvas.draw()
    assert [ax.get_title() for ax in figure.axes] == [r"\$\a\$", "_wild"]
    assert legend(figure)[-1] == "control"
    (controls,) = (line for line in figure.axes[1].lines if line.get_marker() == "x")
    assert controls.get_ydata() == pytest.approx([39 / 40])
    assert figure.axes[1].get_xlim()[0] < controls.get_xdata()[0]


def test_logged_temperatures_are_binned_at_their_set_points(fit_assay):
    data = tm.simulate_tls(phi=30, seed=1)
    data["temp"] = data["temp"] + np.random.default_rng(1).uniform(-0.2, 0.2, len(data))
    labels = legend(fit_assay(data).plot_survival())
    assert [round(float(label.split()[0])) for label in labels] == list(range(30, 43, 2))


@pytest.fixture(scope="module")
def species():
    """Simulated times with little scatter, at half degrees around each species' own CTmax."""
    ctmax = np.repeat(34.0 + np.arange(6), 63)
    temp = ctmax + np.tile(np.repeat(np.arange(-3, 4) / 2, 9), 6)
    time = 60 * 10 ** ((ctmax - temp) / 2.5 + 0.03 * np.tile(stats.norm.ppf(np.arange(1, 10) / 10), 42))
    return pd.DataFrame({"species": [f"s{each:g}" for each in ctmax], "temp": temp, "t": time})


@pytest.mark.parametrize(("count", "panels"), [(4, 1), (6, 6)])
def test_event_times_are_drawn_at_their_temperature(species, count, panels):
    data = species[: 63 * count]
    figure = tm.tls("t ~ temp(temp); CTmax ~ species", data, tref=60).fit().plot_tdt()
    dots = [line.get_xydata() for ax in figure.axes for line in ax.lines if line.get_linestyle() == "None"]
    assert len(figure.axes) == panels
    np.testing.assert_array_equal(np.vstack(dots), data[["temp", "t"]])


@pytest.mark.parametrize("scatter", [0, 0.25])
def test_a_good_fit_looks_good_at_many_temperatures(species, scatter):
    shift = np.random.default_rng(1).uniform(-scatter, scatter, len(species))
    data = species.assign(temp=species["temp"] + shift, t=species["t"] * 10 ** (-shift / 2.5))
    panels = tm.tls("t ~ temp(temp); CTmax ~ species", data, tref=60).fit().plot_survival().axes
    (bar,) = (child for ax in panels for child in ax.child_axes)
    assert (len(panels), bar.get_ylabel()) == (6, "Temperature")
    for ax in panels:
        assert len(ax.lines) >= 14
        for curve, steps in zip(ax.lines[::2], ax.lines[1::2], strict=True):
            assert np.abs(np.log10(steps.get_xdata() / np.median(curve.get_xdata()))).max() < 0.16


def test_many_durations_share_a_curve_only_if_they_are_close(fit_assay):
    durations = np.ravel(np.outer([10, 40, 160, 640], [1, 1.05, 1.1]))
    res = fit_assay(tm.simulate_tls(durations=durations, replicates=1, seed=1), family="binomial")
    assert legend(res.plot_survival("temp")) == ["10 to 11", "40 to 44", "160 to 176", "640 to 704"]
    assert legend(res.plot_survival("temp", levels=["2h", np.timedelta64(3, "h"), 10])) == [
        "10",
        "120",
        "180",
    ]


@pytest.mark.parametrize(("survival", "method"), [(None, "wald"), (0.8, "profile")])
def test_the_tdt_line_is_the_lethal_time_with_its_interval(colonies, survival, method):
    (ax,) = colonies.plot_tdt(survival=survival, method=method).axes
    row = colonies.confint(f"LT[temp=33{f', survival={survival}' if survival else ''}]", method=method).iloc[
        0
    ]
    assert np.interp(33, *ax.lines[0].get_data()) == pytest.approx(row["estimate"])
    assert band_at(ax.collections[0], 33) == pytest.approx((row["lower"], row["upper"]))
    assert ax.get_yscale() == "log" and ax.get_ylabel().endswith("(minutes)")


def test_under_cold_the_line_rises_by_a_decade_in_z_degrees(sheet, fit_assay):
    res = fit_assay(sheet.assign(temp=30 - sheet["temp"]), stress="cold")
    temps, times = res.plot_tdt().axes[0].lines[0].get_data()
    critical, z = res.confint(["CTmin", "z"], method="wald")["estimate"]
    np.testing.assert_allclose(times, 60 * 10 ** ((temps - critical) / z))


def test_the_surface_is_the_prediction(lines):
    ax = plt.figure().subplots()
    assert lines.plot_surface(at={"line": "_wild"}, ax=ax) is ax.figure
    mesh = ax.collections[0]
    temp, time = mesh.get_coordinates().reshape(-1, 2).T
    truth = lines.predict({"line": "_wild", "temp": temp, "duration": time})
    np.testing.assert_allclose(mesh.get_array().ravel(), truth)


def test_event_curves_are_the_fitted_distribution(knockdown):
    time, survival = knockdown.plot_survival(levels=[36]).axes[0].lines[0].get_data()
    median, sigma = knockdown.confint(["LT[temp=36]", "sigma"], method="wald")["estimate"]
    np.testing.assert_allclose(survival, stats.norm.sf(np.log10(time / median) / sigma))
    for figure in (knockdown.plot_tdt(), knockdown.plot_surface()):
        assert figure.axes[0].get_ylabel().endswith("(minutes)")


def test_censored_rows_give_normal_residuals(knockdown):
    assert stats.kstest(quantile_residuals(knockdown._inference, 0)[1], "norm").pvalue > 0.05


def test_the_share_surviving_is_kaplan_and_meiers():
    rng = np.random.default_rng(1)
    time, cens = rng.integers(1, 15, 60).astype(float), rng.integers(0, 2, 60)
    steps, share = assay_rows.share_surviving(
        pd.DataFrame({"time": time, "cens": cens, "end": time, "weight": 1.0})
    )
    truth = stats.ecdf(stats.CensoredData.right_censored(time, cens == 1)).sf.evaluate(steps)
    np.testing.assert_allclose(share, truth, atol=1e-7)


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("plot_survival", {"x": "hours"}, "'time' or 'temp'"),
        ("plot_survival", {"by": "lines"}, "no covariate 'lines'"),
        ("plot_survival", {"at": {"line": "tame"}}, "no level 'tame'"),
        ("plot_survival", {"x": "temp", "levels": [0]}, "positive durations"),
        ("plot_survival", {"effects": "conditional"}, "'marginal' or 'typical'"),
        ("plot_surface", {"at": {"temp": 30}}, "axis of the figure"),
        ("plot_tdt", {"survival": 0.9995}, "outside the fitted asymptotes"),
        ("plot_tdt", {"method": "bootstrap"}, "'wald' or 'profile'"),
    ],
)
def test_bad_options_are_named_and_leave_no_figure(lines, plot, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(lines, plot)(**options)
    assert plt.get_fignums() == []


def test_axes_may_be_expressions(sheet, fit_assay):
    formula = "survived | trials(total) ~ time(duration / 60) + temp(temp); log_k ~ temp"
    hours = tm.tls(formula, sheet, time_unit="hours").fit().plot_survival(levels=[35]).axes[0].lines[0]
    time, survival = hours.get_data()
    truth = fit_assay(sheet, "; log_k ~ temp").predict({"temp": 35, "duration": 60 * time})
    np.testing.assert_allclose(survival, truth, rtol=1e-5)


def test_a_line_that_the_data_do_not_determine_has_a_band_that_fills_the_axes(sheet, fit_assay):
    (ax,) = fit_assay(sheet[sheet["duration"] == 60]).plot_tdt().axes
    lower, upper = band_at(ax.collections[0], 30)
    assert lower < min(ax.get_ylim()) and upper > max(ax.get_ylim())
