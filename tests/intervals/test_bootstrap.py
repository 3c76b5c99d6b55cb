from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm
from tlsmixed.parallel import replicate
from tlsmixed.targets.rows import Simulator

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"
MIXED = f"{ASSAY}; CTmax ~ 1 + (1 | colony)"
SD = "sd(Intercept|g)"


def one_way(sd, groups=6, size=5):
    rng, g = np.random.default_rng(5), np.repeat(np.arange(groups), size)
    return pd.DataFrame({"g": g, "y": sd * rng.normal(size=groups)[g] + rng.normal(size=len(g))})


def assay(**options):
    return tm.tls(ASSAY, tm.simulate_tls(seed=1), "binomial", tref=60, **options).fit_quietly()


@pytest.mark.parametrize("reml", [True, False])
def test_balanced_limits_are_students_and_the_chi_squares(reml):
    data = one_way(5.0)
    table = tm.glmm("y ~ 1 + (1 | g)", data).fit_quietly(reml=reml).bootstrap(1500, 1).confint(alpha=0.2)
    means, within = data.groupby("g")["y"].mean(), data.groupby("g")["y"].var().mean()
    limits = table[["lower", "upper"]]
    reach = stats.t.ppf(0.9, 5) * means.sem()
    np.testing.assert_allclose(limits.loc["Intercept"] - means.mean(), [-reach, reach], rtol=0.12)
    between = 5 * means.var() / stats.chi2.ppf([0.9, 0.1], 5) - within / 5
    np.testing.assert_allclose(limits.loc[SD], np.sqrt(between), rtol=0.06)
    np.testing.assert_allclose(
        limits.loc["sigma"], np.sqrt(24 * within / stats.chi2.ppf([0.9, 0.1], 24)), 0.03
    )


@pytest.mark.parametrize(
    ("options", "fixed"), [({}, None), ({"nagq": 5}, None), ({"reml": True}, None), ({}, {"low": 0.0})]
)
def test_refits_are_fresh_fits_with_the_same_options(options, fixed):
    data = tm.simulate_tls(n_groups=4, sd_ctmax=1, replicates=1, seed=2)
    res = tm.tls(MIXED, data, "binomial", tref=60, fixed=fixed).fit_quietly(**options)
    simulator = Simulator(res.fit.likelihood, res.fit.x)
    responses = replicate(lambda _, rng: simulator.response(rng), 4, 7, 1, "")
    for y, (_, refit) in zip(responses, res.bootstrap(4, 7).params.iterrows(), strict=True):
        fresh = res.model.with_response(y).fit_quietly(**options)
        assert ((refit - fresh.params).abs() / fresh.bse).max() < 0.03


def test_offsets_and_precision_weights_carry_over():
    data = one_way(0.0).assign(o=np.arange(30.0), w=np.linspace(0.2, 9, 30))
    res = tm.glmm("I(y + o) | weights(w) ~ 1 + offset(o)", data).fit_quietly()
    draws = res.bootstrap(600, 1).params["Intercept"]
    error = res.params["sigma"] / np.sqrt(data["w"].sum())
    assert stats.kstest(draws, stats.norm(res.params["Intercept"], error).cdf).pvalue > 0.01


def test_a_frequency_weight_is_as_many_independent_rows():
    data = tm.simulate_tls(n_groups=4, sd_ctmax=1, replicates=1, seed=3)
    data["w"] = 1 + np.arange(len(data)) % 3
    weighted = MIXED.replace("trials(total)", "trials(total) + weights(w)")
    short = tm.tls(weighted, data, "binomial", tref=60).fit_quietly()
    long = tm.tls(MIXED, data.loc[data.index.repeat(data["w"])], "binomial", tref=60).fit_quietly()
    gaps = (short.bootstrap(10, 1).params - long.bootstrap(10, 1).params).abs() / long.bse
    assert gaps.max(axis=None) < 0.05
    with pytest.raises(tm.DataError, match="fractional"):
        tm.tls(weighted, data.assign(w=1.5), "binomial", tref=60).fit_quietly().bootstrap(10)


@pytest.mark.parametrize("weight", [1e7, 1e12, 1e25])
def test_huge_frequency_weights_are_refused(weight):
    res = tm.glmm("y | weights(w) ~ 1", {"y": [0, 1, 2, 4], "w": [weight] * 4}, "poisson").fit_quietly()
    with pytest.raises(tm.DataError, match="weights add up to"):
        res.bootstrap(10)


def test_worker_processes_give_the_same_draws():
    res = tm.glmm("y ~ 1 + (1 | g)", one_way(1.0)).fit_quietly()
    pd.testing.assert_frame_equal(res.bootstrap(20, 1, n_jobs=2).params, res.bootstrap(20, 1).params)


def test_a_zero_variance_keeps_its_refits_and_a_wide_upper_limit():
    data = one_way(0.0)
    data["y"] -= 0.9 * data.groupby("g")["y"].transform("mean")
    boot = tm.glmm("y ~ 1 + (1 | g)", data).fit_quietly().bootstrap(400, 1)
    assert boot.failures == 0
    assert (boot.params[SD] == 0).mean() == pytest.approx(stats.f.cdf(1, 5, 24), abs=0.08)
    with pytest.warns(tm.IdentificationWarning, match="rests on a limit"):
        row = boot.confint(SD).iloc[0]
    assert (row["lower"], row["lower_status"]) == (0, "boundary")
    assert row["upper"] > boot.params[SD].quantile(0.975)


def test_confint_is_the_bootstraps_own_and_a_held_target_is_fixed():
    res, parm = assay(fixed={"low": 0.02}), ["z", "CTmax - 2 * z", "low"]
    table = res.confint(parm, method="bootstrap", nboot=600, seed=1)
    pd.testing.assert_frame_equal(table, res.bootstrap(600, 1).confint(parm))
    assert list(table["upper_status"]) == ["crossed", "crossed", "fixed"]
    wald = res.confint(parm[:2], method="wald")
    for side in ("lower", "upper"):
        np.testing.assert_allclose((table[side] - table["estimate"])[:2], wald[side] - wald["estimate"], 0.2)


def test_failures_are_warned_of_and_too_many_give_nan():
    boot = assay().bootstrap(100, 1)
    with pytest.warns(tm.IdentificationWarning, match="5 of 105"):
        assert np.isfinite(
            replace(boot, _refits=boot._refits._replace(failures=5)).confint("z")["upper"].item()
        )
    with pytest.warns(tm.IdentificationWarning, match="20 of 120"):
        row = replace(boot, _refits=boot._refits._replace(failures=20)).confint("z").iloc[0]
    assert np.isnan(row["lower"])
    assert row["upper_status"] == "failed"


def test_an_undetermined_target_gets_no_tidy_interval():
    res = tm.tls(ASSAY, tm.simulate_tls(durations=[60], seed=1), "binomial", tref=60).fit_quietly()
    with pytest.warns(tm.IdentificationWarning, match="do not determine"):
        row = res.confint("z", method="bootstrap", nboot=5, seed=1).iloc[0]
    assert row["lower_status"] == row["upper_status"] == "unavailable"


def test_too_few_refits_are_warned_of_or_refused():
    with pytest.warns(tm.IdentificationWarning, match="too few"):
        assay().bootstrap(10, 1).confint("z")
    with pytest.raises(ValueError, match="nboot"):
        assay().bootstrap(0)


def test_censoring_carries_over_with_and_without_weights():
    temp = np.repeat([34.0, 36.0, 38.0], 40)
    times = 60 * 10 ** ((36 - temp) / 4 + np.random.default_rng(1).normal(0, 0.2, len(temp)))
    data = {"t": np.minimum(times, 100), "late": times > 100, "temp": temp, "w": np.full(len(temp), 2)}
    for response in ("t | cens(late)", "t | cens(late) + weights(w)"):
        res = tm.tls(f"{response} ~ temp(temp)", data, tref=60).fit_quietly()
        draws = res.bootstrap(300, 1).params
        np.testing.assert_allclose(draws.std(), res.bse, rtol=0.15)
        assert ((draws.mean() - res.params).abs() < 0.4 * res.bse).all()
    study = tm.coverage(
        tm.tls("t | cens(late) ~ temp(temp)", data, tref=60).fit_quietly(), "z", nsim=30, seed=1
    )
    assert (study.summary()["bias"].abs() < 3 * study.summary()["bias_mcse"]).all()


def test_a_faint_variance_with_few_levels_keeps_the_interval_of_the_analysis_of_variance():
    data = one_way(0.0, groups=3, size=20)
    means = data.groupby("g")["y"].transform("mean")
    data["y"] += means * (0.2 / means.std() - 1)  # the groups differ about as chance would have them
    res = tm.glmm("y ~ 1 + (1 | g)", data).fit_quietly()
    row = res.confint("Intercept", method="bootstrap", nboot=400, seed=1).iloc[0]
    exact = 2 * stats.t.ppf(0.975, 2) * data.groupby("g")["y"].mean().sem()
    assert row["upper"] - row["lower"] == pytest.approx(exact, rel=0.05)
