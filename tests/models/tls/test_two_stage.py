"""The two-stage comparator, against statsmodels and exact cases."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import tlsmixed as tm

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp)"
OPTIONS = {"family": "binomial", "tref": 60, "method": "wald"}
LIMITS = ["estimate", "lower", "upper"]
DATA = tm.simulate_tls(temps=(32, 33, 34, 35, 36, 37), durations=(0, 30, 60, 120, 240, 480), seed=1)


def test_both_stages_agree_with_statsmodels():
    medians = {}
    for temp, rows in DATA.query("duration > 0").groupby("temp"):
        counts = np.column_stack([rows["survived"], rows["total"] - rows["survived"]])
        a, b = (
            sm.GLM(counts, sm.add_constant(np.log10(rows["duration"])), sm.families.Binomial()).fit().params
        )
        medians[temp] = -a / b
    line = sm.OLS(list(medians.values()), sm.add_constant(list(medians))).fit()
    a, b = line.params
    estimates = np.array([(np.log10(60) - a) / b, -1 / b])
    gradients = np.array([[-1 / b, -estimates[0] / b], [0, 1 / b**2]])
    reach = stats.t.ppf(0.95, 4) * np.sqrt(np.diag(gradients @ line.cov_params() @ gradients.T))

    result = tm.two_stage(FORMULA, DATA, alpha=0.1, **OPTIONS)
    np.testing.assert_allclose(np.log10(result.lethal_times["LT50"]), list(medians.values()), rtol=1e-7)
    expected = np.column_stack([estimates, estimates - reach, estimates + reach])
    np.testing.assert_allclose(result.frame[LIMITS], expected, rtol=1e-6)
    joint = result.joint.confint(["CTmax", "z"], alpha=0.1, method="wald")
    np.testing.assert_allclose(result.frame.filter(like="joint"), joint[LIMITS])


def test_a_formula_a_model_and_a_fit_agree_and_cold_mirrors_heat():
    model = tm.tls(FORMULA, DATA, "binomial", tref=60)
    expected = tm.two_stage(FORMULA, DATA.sample(frac=1, random_state=0), family="binomial", tref=60).frame
    for given in (model, model.fit()):
        pd.testing.assert_frame_equal(tm.two_stage(given).frame, expected)
    cold = tm.two_stage(FORMULA, DATA.eval("temp = -temp"), stress="cold", **OPTIONS).frame
    np.testing.assert_allclose(cold.loc["z", LIMITS], expected.loc["z", LIMITS])
    np.testing.assert_allclose(
        -cold.loc["CTmin", ["estimate", "upper", "lower"]], expected.loc["CTmax", LIMITS]
    )


def test_each_temperature_left_out_has_its_reason():
    odd = {
        20: ([20, 20, 20], "no deaths"),
        28: ([18, 19, 20], "survival does not fall with time"),
        29: ([20, 18, 19], "LT50 is far beyond the longest duration"),
        38: ([5, 2], "fewer than 3 durations"),
        41: ([1, 2, 0], "LT50 is far below the shortest duration"),
        45: ([0, 0, 0], "no survivors"),
    }
    rows = [(t, 30 * 2**j, 20, alive) for t, (counts, _) in odd.items() for j, alive in enumerate(counts)]
    with pytest.warns(tm.DesignWarning, match=r"leaves out the temperatures 20 \(no deaths\)"):
        result = tm.two_stage(FORMULA, pd.concat([DATA, pd.DataFrame(rows, columns=DATA.columns)]), **OPTIONS)
    assert result.left_out[["temp", "reason"]].to_numpy().tolist() == [
        [t, why] for t, (_, why) in odd.items()
    ]
    np.testing.assert_allclose(result.frame[LIMITS], tm.two_stage(FORMULA, DATA, **OPTIONS).frame[LIMITS])
    assert "Left out: 45 (no survivors)" in repr(result)


def test_groups_are_analysed_apart():
    data = tm.simulate_tls(n_groups=2, ctmax=[35, 37], seed=2)
    joint = tm.tls(FORMULA + "; CTmax ~ colony", data, "binomial", tref=60).fit()
    frame, alone = (
        tm.two_stage(joint).frame,
        tm.two_stage(FORMULA, data.query("colony == 'c02'"), **OPTIONS).frame,
    )
    np.testing.assert_allclose(frame.loc[["CTmax[colony=c02]", "z[colony=c02]"], LIMITS], alone[LIMITS])
    assert frame.loc["CTmax[colony=c02]", "joint_estimate"] == pytest.approx(37, abs=0.3)
    assert tm.two_stage(joint, by=[]).frame["joint_estimate"].isna().tolist() == [True, False]


@pytest.mark.parametrize(("temps", "missing", "message"), [([34, 35], 4, "no intervals"), ([34], 6, "drawn")])
def test_too_few_temperatures_look_weak(temps, missing, message):
    with pytest.warns(tm.DesignWarning, match=message):
        result = tm.two_stage(FORMULA, DATA[DATA["temp"].isin(temps)], **OPTIONS)
    assert result.frame[LIMITS].isna().sum().sum() == missing


def test_bad_calls_are_named():
    model = tm.tls(FORMULA, DATA, "binomial", tref=60)
    calls = {
        "needs its data": lambda: tm.two_stage(FORMULA),
        "only with a formula": lambda: tm.two_stage(model, tref=4),
        "needs a tls": lambda: tm.two_stage(tm.glmm("survived ~ temp", DATA)),
        "does not use 'sex'": lambda: tm.two_stage(model, by="sex"),
        "method must": lambda: tm.two_stage(model, method="other"),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_the_botanists_order_is_a_line_of_t50_against_log_time():
    data = tm.simulate_tls(temps=np.arange(28, 44, 2), n_groups=1, seed=1)
    both = tm.two_stage(FORMULA, data, along="temp", **OPTIONS)
    t50 = {}
    for time, rows in data.groupby("duration"):
        counts = np.c_[rows["survived"], rows["total"] - rows["survived"]]
        a, b = sm.GLM(counts, sm.add_constant(rows["temp"]), sm.families.Binomial()).fit().params
        t50[time] = -a / b
    line = sm.OLS(list(t50.values()), sm.add_constant(-np.log10(np.array(list(t50)) / 60))).fit()
    np.testing.assert_allclose(both.lethal_times["T50"], list(t50.values()))
    np.testing.assert_allclose(both.frame[LIMITS], np.c_[line.params, line.conf_int()])
    assert both.left_out.columns.tolist() == ["group", "time", "reason"]


@pytest.mark.parametrize("seen", ["exactly", "until a limit", "at inspections"])
def test_event_times_go_by_their_medians(seen):
    temp = np.repeat([34.0, 36, 38, 40], 400)
    time = 60 * 10 ** ((36 - temp) / 4 + np.random.default_rng(0).normal(0, 0.15, len(temp)))
    looks = 1.25 ** np.arange(40)
    last = np.searchsorted(looks, time) - 1
    data = {
        "exactly": {"t": time, "flag": 0},
        "until a limit": {"t": time.clip(max=70), "flag": 1 * (time > 70)},
        "at inspections": {"t": looks[last], "flag": 2},
    }[seen] | {"temp": temp, "upper": looks[last + 1]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tm.DesignWarning)
        both = tm.two_stage("t | cens(flag, upper) ~ temp(temp)", pd.DataFrame(data), tref=60)
    medians = 10 ** np.median(np.log10(time).reshape(4, -1), axis=1)
    medians[0] = np.nan if seen == "until a limit" else medians[0]
    np.testing.assert_allclose(both.lethal_times["LT50"], medians, rtol=1e-9 if seen == "exactly" else 0.02)
    assert both.left_out["reason"].tolist() == ["fewer than half failed"] * (seen == "until a limit")
    np.testing.assert_allclose(both.frame["estimate"], [36, 4], atol=0.1)
