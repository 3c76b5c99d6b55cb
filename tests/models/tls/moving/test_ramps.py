"""Ramps and traces: what must agree, what is refused, and what follows from a fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import tlsmixed as tm

MINUTES = {"time_unit": "minutes"}
FELL, TIMES = "temp(fell) ~ temp(start) + ramp(rate)", "t ~ temp(start) + ramp(rate)"
RATES = (0.05, 0.2, 0.8)
TRACES = {rate: pd.Series([25.0, 45.0], [0, 20 / rate]) for rate in RATES}


@pytest.fixture(scope="module")
def data():
    frame = tm.simulate_tls(
        rates=RATES, n_groups=6, total=2, sd_ctmax=0.5, ctmax=37, z=3, k=8, curve="lognormal", seed=1
    )
    return frame.assign(t=(frame.fell - frame.start) / frame.rate)


@pytest.fixture(scope="module")
def res(data):
    return tm.tls(FELL, data, **MINUTES).fit()


def fit(formula, data, **options):
    return tm.tls(formula, data, **MINUTES | options).fit_quietly()


def assert_same(first, second, shift=0.0):
    assert_allclose(first.llf, second.llf + shift, atol=1e-5)
    assert_allclose(first.params, second.params, rtol=1e-4)
    assert_allclose(first.bse, second.bse, rtol=1e-3)


def log10_dose(temp, rate, ctmax, z):
    b = np.log(10) / z
    return np.log10((np.exp(b * (temp - ctmax)) - np.exp(b * (25 - ctmax))) / (b * rate * 60))


def test_the_likelihood_of_failure_temperatures_is_the_closed_form(data):
    outlasted, start = data.fell > 41, (data.rate == 0.05) & (data.index % 2 == 0)
    lower = np.where(start, np.floor(data.fell), data.fell.clip(upper=41))
    frame = data.assign(fell=lower, flag=np.select([start, outlasted], [2, 1], 0), upper=lower + 1)

    def below(temp):
        return stats.norm.cdf(log10_dose(temp, frame.rate, 37.2, 3.1) / 0.2)

    density = (below(lower + 1e-6) - below(lower - 1e-6)) / 2e-6
    expected = np.log(
        np.select([start, outlasted], [below(lower + 1) - below(lower), 1 - below(lower)], density)
    )
    formula = "temp(fell) | cens(flag, upper) ~ temp(start) + ramp(rate)"
    assert_allclose(
        tm.tls(formula, frame, **MINUTES).loglike([37.2, np.log(3.1), 0.2]), expected.sum(), atol=1e-4
    )
    # Under cold all is mirrored, but the flag 1 still marks an animal that outlasted the ramp.
    cold = frame.assign(start=-25, fell=-np.where(start, lower + 1, lower), upper=-lower)
    mirrored = tm.tls(formula, cold, stress="cold", **MINUTES)
    assert_allclose(mirrored.loglike([-37.2, np.log(3.1), 0.2]), expected.sum(), atol=1e-4)
    assert_allclose(
        mirrored.with_response(mirrored.endog).loglike([-37, 1, 0.2]), mirrored.loglike([-37, 1, 0.2])
    )


def test_times_temperatures_and_the_same_ramps_as_traces_agree(data):
    random = "; CTmax ~ 1 + (1 | colony)"
    times = fit(TIMES + random, data)
    assert_same(times, fit(FELL + random, data), np.log(data.rate).sum())
    assert_same(times, fit("t ~ trace(rate)" + random, data, traces=TRACES))


def test_a_rate_of_zero_and_a_constant_trace_give_the_static_fit():
    counts = tm.simulate_tls(replicates=1, durations=[0, 30, 120, 480], seed=2).assign(rate=0)
    traces = {temp: pd.Series([temp, temp], [0, 500]) for temp in counts.temp.unique()}
    assay = "survived | trials(total) ~ time(duration) + "
    static = fit(assay + "temp(temp)", counts, family="binomial")
    assert_same(static, fit(assay + "temp(temp) + ramp(rate)", counts, family="binomial"))
    assert_same(static, fit(assay + "trace(temp)", counts, family="binomial", traces=traces))
    flies = pd.DataFrame({"temp": [36, 36, 38, 38, 40, 40], "t": [210, 160, 55, 70, 22, 17], "rate": 0})
    static, still = fit("t ~ temp(temp)", flies), fit("t ~ temp(temp) + ramp(rate)", flies)
    assert_same(static, still)
    assert_same(static, fit("t ~ trace(temp)", flies, traces=traces))
    assert_allclose(static.fittedvalues, still.fittedvalues, rtol=1e-4)


def test_a_random_z_on_traces_is_integrated_as_a_direct_sum_does(data):
    model = tm.tls("t ~ trace(rate); log_z ~ 1 + (1 | colony)", data, traces=TRACES, **MINUTES)
    found = model.fit_quietly(nagq="quadrature").model.loglike([37, 1.1, 0.15, 0.2])
    z = np.exp(1.1 + 0.15 * (nodes := np.linspace(-7, 7, 401)))[:, None]
    fell, rate = data.fell.to_numpy(), data.rate.to_numpy()
    slope = (log10_dose(fell + 1e-6, rate, 37, z) - log10_dose(fell - 1e-6, rate, 37, z)) / 2e-6 * rate
    logs = pd.DataFrame((stats.norm.logpdf(log10_dose(fell, rate, 37, z), 0, 0.2) + np.log(slope)).T)
    by_colony = np.exp(logs.groupby(data.colony).sum().to_numpy()) * stats.norm.pdf(nodes)
    assert_allclose(found, np.log(integrate.trapezoid(by_colony, nodes)).sum(), atol=2e-3)


def test_t_fail_is_the_median_and_predictions_are_the_mean_of_simulated_failures(data, res):
    draws = res.simulate(400, seed=1)[data.rate == 0.2].to_numpy().ravel()
    assert_allclose(res.confint("T_fail[rate=0.2, temp=25]")["estimate"], np.median(draws), atol=0.015)
    row = res.get_prediction({"start": [25], "rate": 0.2}).summary_frame().iloc[0]
    assert_allclose(row["mean"], draws.mean(), atol=0.015)
    assert_allclose(row[["obs_ci_lower", "obs_ci_upper"]], np.quantile(draws, [0.025, 0.975]), atol=0.06)
    assert_allclose(res.resid_pearson.std(), 1, atol=0.02)


def test_entries_are_read_on_the_clock_of_any_index(data, tmp_path):
    frame = data.assign(regime=data.rate.where(data.index % 4 > 0), entry=2.0, t=data.t - 2, temp=np.nan)
    frame.loc[frame.regime.isna(), ["temp", "t", "entry"]] = [38, 30, np.nan]
    formula = "t ~ temp(temp) + trace(regime, start=entry)"
    plain, noon = fit(formula, frame, traces=TRACES), pd.Timestamp("2024-03-31 01:30", tz="Europe/Berlin")
    assert plain.nobs == len(frame)
    for origin, kind in ((100.0, float), (pd.Timedelta("1h"), pd.to_timedelta), (noon, pd.to_timedelta)):

        def clock(minutes, origin=origin, kind=kind):
            return origin + (minutes if kind is float else kind(minutes, "min"))

        traces = {name: each.set_axis(clock(each.index)) for name, each in TRACES.items()}
        other = fit(formula, frame.assign(entry=clock(frame.entry)), traces=traces)
        assert_same(plain, other)
    traces[0.2].iloc[0] = 0  # the model has its own copy
    other.save(tmp_path / "fit")
    loaded = tm.load(tmp_path / "fit")
    assert_same(plain, loaded)
    assert_allclose(loaded.predict({"temp": [38]}), plain.fittedvalues[0], rtol=1e-4)
    new = plain.predict({"regime": [0.05, 0.05, None], "entry": [2, None, None], "temp": np.nan})
    assert_allclose(new, [plain.fittedvalues[1], np.nan, np.nan])
    assert (
        fit(formula, frame.assign(entry=frame.entry.drop(1), temp=frame.temp.drop(0)), traces=TRACES).nobs
        == 106
    )


def test_a_simulated_animal_that_outlasts_its_trace_is_censored_at_its_end(data):
    ends = data.groupby("rate").t.max()
    traces = {rate: pd.Series([25, 25 + rate * end], [0, end]) for rate, end in ends.items()}
    res = fit("t ~ trace(rate)", data, traces=traces)
    draws = res.simulate(20, seed=1)
    drawn = draws[np.isinf(draws).sum().idxmax()]
    response = res.model.with_response(drawn).design.response
    assert np.isinf(drawn).any()
    assert_allclose(response.cens, np.isinf(drawn))
    assert_allclose(response.value, np.minimum(drawn, data.rate.map(ends)))
    assert res.bootstrap(5, seed=1).failures == 0


def test_one_rate_is_said_not_to_give_z_unless_that_is_held_or_has_a_prior(data, res):
    def codes(result):
        return set(result.diagnostics["code"])

    one = data.query("rate == 0.2")
    assert not codes(res)
    assert "one_ramp_rate" in codes(fit(FELL, one))
    assert "one_ramp_rate" in codes(fit(FELL, one.assign(rate=np.linspace(0.19, 0.21, len(one)))))
    assert "one_trace" in codes(fit("t ~ trace(rate)", one, traces=TRACES))
    assert "one_ramp_rate" not in codes(fit(FELL, one, fixed={"z": 3}))
    model = tm.tls(FELL, one, **MINUTES)
    assert "one_ramp_rate" not in codes(model.fit_quietly(priors={"z": tm.priors.Normal(3, 0.5)}))
    assert "one_ramp_rate" in codes(model.fit_quietly(priors={"sigma": tm.priors.Normal(0.2, 10)}))


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        (TIMES, {"rate": -0.2}, r"rate 'rate' is negative in 1 row \(index 7: -0.2\)"),
        (TIMES, {"t": -1}, r"'t' is not positive in 1 row \(index 7"),
        (FELL, {"fell": 24}, r"below the start of a heating ramp in 1 row \(index 7: 24 from 25\)"),
        (FELL, {"rate": 0}, r"the rate 'rate' is 0 in 1 row \(index 7"),
        (FELL + "; log_z ~ start", {}, "uses 'start', but the temperature moves in 108 rows"),
        ("t ~ trace(rate)", {"rate": 0.3}, r"'rate' names no trace in 1 row \(index 7: 0.3\)"),
        (
            "t ~ trace(rate)",
            {"t": 101},
            r"past the end of the trace in 1 row \(index 7: 101, but 0.2 has 100",
        ),
        ("t ~ trace(rate, start=entry)", {"entry": -1}, r"before the start of the trace in 1 row \(index 7"),
        ("t ~ trace(rate, start=entry)", {"entry": 100}, r"'entry' lies past the end of the trace in 1 row"),
        ("up ~ time(t) + trace(rate)", {"t": 101}, r"'t' lies past the end of the trace in 1 row \(index 7"),
    ],
)
def test_impossible_rows_are_named(data, formula, change, message):
    frame = data.assign(entry=0.0, up=data.index % 2)
    frame.loc[7, list(change)] = list(change.values())
    with pytest.raises(tm.DataError, match=message):
        tm.tls(formula, frame, traces=TRACES if "trace" in formula else None, **MINUTES)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("t ~ trace(rate)", {}, "needs traces="),
        ("t ~ trace(rate)", {"traces": {0.2: [25, 40]}}, r"In traces\[0.2\]: The trace must be a Series"),
        ("t ~ trace(rate)", {"traces": {0.2: pd.Series([25, -999, 30.0])}}, "error codes"),
        ("t ~ trace(rate, 3)", {"traces": TRACES}, "start=entry"),
        ("t ~ ramp(rate)", {}, r"temp\(\) is missing"),
        (TIMES, {"traces": TRACES}, r"no trace\(regime\)"),
        ("temp(fell) ~ temp(start)", {}, "needs a ramp"),
        (TIMES + "; log_repair ~ 1", {}, "needs repair=True"),
        (TIMES, {"repair": 0.01}, "True or False"),
    ],
)
def test_formulas_and_options_that_do_not_fit_together_are_refused(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        tm.tls(formula, data, **MINUTES, **options)


def test_deaths_given_as_survivors_are_refused_on_ramps(data):
    time = data.groupby("rate").t.transform(lambda t: np.resize(t.quantile([0.1, 0.5, 0.9]), len(t)))
    with pytest.raises(tm.DataError, match="pass the survivors"):
        fit("dead ~ time(time) + temp(start) + ramp(rate)", data.assign(time=time, dead=data.t < time))


def test_the_line_is_drawn_through_ramps_at_their_equal_dose(data, res):
    (dots,) = (line for line in res.plot_tdt().axes[0].lines if line.get_marker() == "D")
    temp, time = dots.get_xydata().T
    ctmax, z = res.confint(["CTmax", "z"], method="wald")["estimate"]
    assert_allclose(
        np.log10(time / 60) + (temp - ctmax) / z, log10_dose(data.fell, data.rate, ctmax, z), atol=1e-9
    )


def test_coverage_plans_ramps():
    study = tm.coverage({"rates": RATES, "total": 4}, method="wald", nsim=20, seed=1).summary()
    assert study["truth"].tolist() == pytest.approx([36, 4, 0.2])
    assert (study["bias"].abs() < 4 * study["bias_mcse"]).all()


@pytest.mark.parametrize("hardening", [0.0, 0.5])
def test_check_tells_whether_static_and_moving_rows_agree(hardening):
    rng, design = np.random.default_rng(1), {"z": 3, "k": 8, "curve": "lognormal", "total": 8}
    ramps = tm.simulate_tls(rates=RATES, ctmax=37 + hardening, seed=rng, **design)
    static = pd.DataFrame({"start": np.resize([36.0, 38, 40], 60), "rate": 0.0})
    static["t"] = 60 * 10 ** rng.normal((37 - static.start) / 3, 1 / 8)
    data = pd.concat([ramps.assign(t=(ramps.fell - 25) / ramps.rate), static], ignore_index=True)
    res = fit(TIMES, data)
    row = res.check().set_index("check").loc["moving_rows"]
    assert (row["pvalue"] < 0.001) == ("moving_rows" in set(res.diagnostics["code"])) == bool(hardening)
    mended = fit(f"{TIMES}; {row['action']}", data)
    assert_allclose(row["statistic"], mended.compare_lr_test(res)[0], rtol=0.3, atol=0.1)
    assert "moving_rows" not in set(mended.check()["check"])


def test_slips_in_a_ramps_sheet_are_refused(data):
    with pytest.raises(tm.DataError, match=r"covers over 250 degrees in 1 row \(index 3: from 25 to 385\)"):
        fit(FELL, data.assign(fell=data.fell.mask(data.index == 3, 385)))
    with pytest.raises(tm.DataError, match="one unit of time"):
        fit(TIMES, data.assign(t=60 * data.t))
    with pytest.raises(tm.DataError, match=r"write `temp\(fell\)"):
        fit("fell ~ temp(start) + ramp(rate)", data)
    timed = data.assign(t=pd.to_timedelta(data.t, "min"))
    for formula, options in (TIMES, {}), ("t ~ trace(rate)", {"traces": TRACES}):
        with pytest.raises(ValueError, match="time_unit="):
            tm.tls(formula, timed, **options)
        assert_same(fit(formula, timed, **options), fit(TIMES, data))


@pytest.mark.parametrize("form", ["text", "category", "polars"])
def test_entries_are_the_same_instants_however_they_are_held(data, form):
    start = pd.Timestamp("2024-05-01 09:00", tz="Asia/Tokyo")
    traces = {k: each.set_axis(start + pd.to_timedelta(each.index, "min")) for k, each in TRACES.items()}
    frame = data[["t", "rate", "start"]].assign(entry=(start + pd.Timedelta("5min")).tz_convert("UTC"))
    frame = frame.assign(t=frame.t - 5, start=25 + 5 * frame.rate)
    if form == "polars":
        polars = pytest.importorskip("polars")
        entry = polars.Series(frame.entry.dt.tz_localize(None).to_numpy()).dt.replace_time_zone("UTC")
        given = frame.to_dict("list") | {"entry": entry.dt.convert_time_zone("Europe/Madrid")}
    else:
        given = frame.astype({"entry": str if form == "text" else form})
    assert_same(fit("t ~ trace(rate, start=entry)", given, traces=traces), fit(TIMES, frame))
