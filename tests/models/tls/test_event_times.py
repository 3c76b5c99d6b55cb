"""Knockdown and death times, held against survreg, scipy's distributions and direct integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm

FAMILIES = ["lognormal", "loglogistic", "weibull"]
FORMULA = "t | cens(flag, upper) ~ temp(temp)"
# survreg(Surv(type = "interval2") ~ temp) on `mixed()`, with R's survival 3.8.12: llf, CTmax, z and sigma.
SURVREG = {
    "lognormal": (-327.765408, 36.020890, 3.106889, 0.171147),
    "loglogistic": (-327.031293, 36.021815, 3.151614, 0.095799),
    "weibull": (-334.227987, 36.081480, 2.939563, 0.169800),
}


def true_times(rng, temp):
    return 60 * 10 ** ((36 - temp) / 3 + 0.2 * rng.standard_normal(len(temp)))


def mixed():
    """Simulated times, censored in every way. RandomState's stream never changes."""
    temp = np.repeat([34.0, 35, 36, 37, 38], 24)
    t = true_times(np.random.RandomState(1), temp)
    scored = np.arange(len(t)) % 2 == 0
    flag = np.select([t > 300, scored, t < 12], [1, 2, -1], 0)
    lower = np.select([flag == 1, flag == 2, flag == -1], [300, t // 20 * 20, 12], t)
    return pd.DataFrame({"temp": temp, "t": lower, "flag": flag, "upper": lower + 20})


def law(family, temp, ctmax, z, sigma):
    median, s = 60 * 10 ** ((ctmax - temp) / z), sigma * np.log(10)
    return {
        "lognormal": stats.lognorm(s, scale=median),
        "loglogistic": stats.fisk(1 / s, scale=median),
        "weibull": stats.weibull_min(1 / s, scale=median / np.log(2) ** s),
    }[family]


def row_logs(family, data, ctmax, z, sigma):
    times, t = law(family, data.temp.to_numpy(), ctmax, z, sigma), data.t.to_numpy()
    with np.errstate(all="ignore"):
        within = np.log(np.maximum(times.sf(t) - times.sf(data.upper), times.cdf(data.upper) - times.cdf(t)))
        logs = [times.logpdf(t), times.logsf(t), times.logcdf(t)]
    return np.select([data.flag == 0, data.flag == 1, data.flag == -1], logs, within)


def estimates(res, *targets):
    return res.confint(targets, method="wald")["estimate"].to_numpy()


def numerical_score(model, params, step=1e-5):
    moves = step * np.eye(len(params))
    return [(model.loglike(params + move) - model.loglike(params - move)) / (2 * step) for move in moves]


@pytest.mark.parametrize("family", FAMILIES)
def test_fits_agree_with_survreg_and_scipy(family):
    data = mixed()
    assert set(data.flag) == {-1, 0, 1, 2} and (data.t == 0).any()
    res = tm.tls(FORMULA, data, family, tref=60).fit()
    found = estimates(res, "CTmax", "z", "sigma")
    assert [res.llf, *found] == pytest.approx(SURVREG[family], abs=1e-4)
    assert res.llf == pytest.approx(row_logs(family, data, *found).sum(), abs=1e-8)
    times = law(family, data.temp.to_numpy(), *found)
    assert res.predict().to_numpy() == pytest.approx(times.mean())
    assert res.resid_pearson.to_numpy() == pytest.approx((data.t - times.mean()) / times.std())
    assert estimates(res, "LT[temp=34, survival=0.9]") == pytest.approx(times.isf(0.9)[0])
    drawn = res.simulate(40, seed=1).to_numpy().T
    assert stats.kstest(times.cdf(drawn).ravel(), "uniform").pvalue > 0.01
    assert res.diagnostics.empty


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("params", [(36.2, 1.0, 0.25), (45.0, 1.1, 0.03), (30.0, 1.1, 0.05)])
def test_the_score_is_exact_even_far_in_the_tails(family, params):
    model = tm.tls(FORMULA, mixed(), family, tref=60)
    score = model.score(np.array(params))
    assert np.isfinite(score).all()
    assert score == pytest.approx(numerical_score(model, np.array(params), 1e-7), rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("width", [1e-5, 1e-6, 1e-12])
def test_narrow_intervals_approach_exact_times(family, width):
    data = mixed().query("flag == 0")
    narrow = data.assign(flag=2, upper=data.t * (1 + width))
    exact, res = (tm.tls(FORMULA, each, family, tref=60).fit() for each in (data, narrow))
    assert res.converged
    assert res.params.to_numpy() == pytest.approx(exact.params.to_numpy(), abs=1e-4)
    assert res.llf == pytest.approx(exact.llf + np.log(narrow.upper - narrow.t).sum(), abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_effects_agree_with_direct_integration(family):
    data = mixed().assign(vial=np.arange(120) // 2 % 6)
    model = tm.tls(f"{FORMULA}; CTmax ~ 1 + (1 | vial)", data, family, tref=60)
    params = np.array([36.1, 1.1, 0.4, 0.2])
    assert model.score(params) == pytest.approx(numerical_score(model, params), rel=1e-5, abs=1e-5)

    data["temp"] += 0.4 * np.array([-2, -1, 0, 0, 1, 2])[data.vial]
    res = tm.tls(f"{FORMULA}; CTmax ~ 1 + (1 | vial)", data, family, tref=60).fit(nagq=15)
    ctmax, log_z, sd, sigma = res.params
    grid = np.linspace(-6, 6, 401)[:, None]
    rows = row_logs(family, data, ctmax + sd * grid, np.exp(log_z), sigma)
    vials = [np.exp(rows[:, data.vial == vial].sum(axis=1)) @ stats.norm.pdf(grid[:, 0]) for vial in range(6)]
    assert sd > 0.3
    assert res.llf == pytest.approx(np.log(np.multiply(vials, 0.03)).sum(), abs=1e-5)


def test_units_and_cold_change_nothing():
    data, targets = mixed(), ["z", "T_crit", "T_fail[rate=0.2/min, temp=25, survival=0.8]"]
    minutes = tm.tls(FORMULA, data, time_unit="minutes").fit()
    expected = estimates(minutes, "CTmax[time=4h]", *targets)
    hours = data.assign(t=data.t / 60, upper=data.upper / 60)
    spans = data.assign(t=pd.to_timedelta(data.t, "min"), upper=pd.to_timedelta(data.upper, "min"))
    for res in tm.tls(FORMULA, hours, time_unit="hours").fit(), tm.tls(FORMULA, spans).fit():
        assert estimates(res, "CTmax[time=4]", *targets) == pytest.approx(expected)
        assert res.llf == pytest.approx(minutes.llf + (data.flag == 0).sum() * np.log(60))
    cold = tm.tls(FORMULA, data.assign(temp=-data.temp), time_unit="minutes", stress="cold").fit()
    found = estimates(cold, "CTmin[time=4h]", *(text.replace("25", "-25") for text in targets))
    assert found == pytest.approx(expected * [-1, 1, -1, -1])


def test_new_times_are_censored_by_their_own_assay():
    data = pd.DataFrame(
        {"temp": [34] * 3 + [38] * 4, "t": [50, 90, 100, 2, 5, 9, 20], "flag": [0, 0, 1, -1, 0, 0, 1]}
    )
    model = tm.tls("t | cens(flag) ~ temp(temp)", data, tref=60)
    seen = model.family.censor(model.design.response, np.array([150, 1, 60, 3, 1, 30, 10.0]))
    assert seen.value.tolist() == [100, 1, 60, 3, 2, 20, 10]
    assert seen.cens.tolist() == [1, 0, 0, 0, -1, 1, 0]


def test_new_times_fall_between_the_inspections():
    data = pd.DataFrame({"t": [0, 10, 20, 40], "upper": [10, 20, 40, np.nan], "flag": [2, 2, 2, 1]})
    model = tm.tls(FORMULA, data.assign(temp=36), tref=60)
    response = model.design.response
    seen = model.family.censor(response, np.array([25, 70, 3, 15.0]))
    assert (seen.value.tolist(), seen.cens.tolist()) == ([20, 40, 10, 10], [2, 1, -1, 2])
    assert seen.upper[[0, 3]].tolist() == [40, 20]
    same = model.family.censor(response, response.value)
    assert (same.value.tolist(), same.cens.tolist()) == (data.t.tolist(), data.flag.tolist())


def test_the_bootstrap_of_weighted_intervals_agrees_with_the_profile():
    cells = mixed().query("flag > 0").groupby(["temp", "t", "flag", "upper"]).size().reset_index(name="n")
    res = tm.tls("t | cens(flag, upper) + weights(n) ~ temp(temp)", cells, tref=60).fit()
    profile, drawn = (
        res.confint("CTmax", method=each, nboot=300, seed=1) for each in ("profile", "bootstrap")
    )
    assert (drawn.upper - drawn.lower).item() == pytest.approx(
        (profile.upper - profile.lower).item(), rel=0.2
    )


def test_a_single_inspection_stays_single():
    data = pd.DataFrame({"temp": [34, 34, 38, 38], "t": [50, 90, 5, 9], "flag": [1, -1, 1, -1]})
    model = tm.tls("t | cens(flag) ~ temp(temp)", data, tref=60)
    seen = model.family.censor(model.design.response, np.array([20, 30, 7, 10.0]))
    assert (seen.value.tolist(), seen.cens.tolist()) == (data.t.tolist(), [-1, -1, 1, 1])


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda d: d.query("temp > 36"), "few_temperatures"),
        (lambda d: d.assign(t=d.t * 50, upper=d.upper * 50), "extrapolated"),
        (lambda d: d.assign(flag=1, t=300), "no_deaths"),
        (lambda d: d.assign(flag=-1, t=5), "no_survivors"),
        (lambda d: d.assign(flag=np.where(d.index % 4, 1, d.flag)).query("t > 0"), "never_crosses_half"),
    ],
)
def test_weak_designs_are_named(change, code):
    assert code in tm.tls(FORMULA, change(mixed()), tref=60).fit().diagnostics["code"].tolist()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"stress": "cold"}, "pass stress='heat'"),
        (FORMULA, {"curve": "weibull1"}, "choose family="),
        (FORMULA, {"family": "weibul"}, "loglogistic, weibull"),
        ("t ~ temp(temp)", {}, "'t' is not positive"),
        ("I(10 ** (12 - temp / 3)) ~ temp(temp)", {}, "exactly"),
        ("flag ~ time(t) + temp(temp)", {"family": "weibull"}, "without time"),
        ("flag | trials(upper) ~ temp(temp)", {}, r"time\(\) is missing"),
    ],
)
def test_mistakes_are_explained(formula, options, message):
    with pytest.raises(ValueError, match=message):
        tm.tls(formula, mixed(), tref=60, **options)
