"""Prediction intervals, against statsmodels, Henderson's equations, direct integration and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from results.fitted_examples import SURVIVAL, plain, sleep, slopes_fit
from scipy import special, stats

import tlsmixed as tm
from tlsmixed.results import prediction_intervals

MEAN, OBS = ["mean_ci_lower", "mean_ci_upper"], ["obs_ci_lower", "obs_ci_upper"]


def test_least_squares_is_statsmodels():
    data = plain()
    ours = tm.glmm("y ~ a + x", data).fit().get_prediction(data[:9]).summary_frame(0.1)
    pd.testing.assert_frame_equal(
        ours, smf.ols("y ~ a + x", data).fit().get_prediction(data[:9]).summary_frame(0.1), rtol=1e-8
    )
    ours = tm.glmm("y | weights(w) ~ x", data).fit().get_prediction().summary_frame()
    assert_allclose(
        ours, smf.wls("y ~ x", data, weights=data["w"]).fit().get_prediction().summary_frame(), 1e-8
    )


def test_poisson_means_are_statsmodels():
    ours = tm.glmm("count ~ a + x", plain(), family="poisson").fit(calibration="none").get_prediction()
    theirs = smf.glm("count ~ a + x", plain(), family=sm.families.Poisson()).fit(tol=1e-12).get_prediction()
    assert_allclose(ours.summary_frame().iloc[:, :4], theirs.summary_frame(), 1e-5)


def test_a_known_groups_error_is_hendersons_plus_the_variances_share():
    res, data = slopes_fit(), sleep()
    x = np.c_[np.ones(180), data["Days"]]
    z = (pd.get_dummies(data["Subject"]).to_numpy()[:, :, None] * x[:, None]).reshape(180, -1)
    both, fit = np.c_[x, z], res.fit

    def solve(at):
        precision = both.T @ both / fit.likelihood.params(at)[-1] ** 2
        information = precision.copy()
        information[2:, 2:] += np.kron(np.eye(18), np.linalg.inv(fit.likelihood.blocks[0].matrix(at)))
        spread = both @ np.linalg.solve(information, both.T)
        return spread @ data["Reaction"] / fit.likelihood.params(at)[-1] ** 2, spread.diagonal()

    moves = np.array([solve(fit.x + step)[0] - solve(fit.x - step)[0] for step in 1e-5 * np.eye(6)]) / 2e-5
    variance = solve(fit.x)[1] + (fit.covariance @ moves * moves).sum(axis=0)
    assert_allclose(res.get_prediction().se_mean, np.sqrt(variance), 1e-5)


def test_a_new_group_adds_the_variance_between_groups():
    res, new = slopes_fit(), {"Days": [4, 4, np.nan], "Subject": [308, 1, 1]}
    typical, fresh = (res.get_prediction(new, effects=e).summary_frame() for e in ("typical", "new"))
    assert_allclose(fresh["mean_se"][0] ** 2, typical["mean_se"][0] ** 2 + [1, 4] @ res.cov_re @ [1, 4])
    mixed = res.get_prediction(new, allow_new_levels=True).summary_frame()
    assert_allclose(mixed, [res.get_prediction().summary_frame().iloc[4], fresh.iloc[1], [np.nan] * 6])
    with pytest.raises(tm.DataError, match="allow_new_levels"):
        res.get_prediction(new)


@pytest.mark.parametrize("effects", ["conditional", "typical", "marginal"])
def test_means_are_predicts_whatever_the_batches(effects, monkeypatch):
    res = tm.glmm("count ~ x + (1 | g)", plain(), family="poisson").fit()
    whole = res.get_prediction(effects=effects).summary_frame()
    assert_allclose(whole["mean"], res.predict(effects=effects))
    monkeypatch.setattr(prediction_intervals, "_MOST_DERIVATIVES", 50)
    assert_allclose(res.get_prediction(effects=effects).summary_frame(), whole)


def test_the_average_over_groups_is_the_lognormal_mean():
    res = tm.glmm("count ~ 1 + (1 | g)", plain(), family="poisson").fit()
    row = res.get_prediction(effects="marginal").summary_frame().iloc[0]
    target = res.confint("exp(Intercept + sd(Intercept|g)^2 / 2)", method="wald").iloc[0]
    assert_allclose(row[["mean", *MEAN]], target[["estimate", "lower", "upper"]].astype(float), 1e-6)


def test_count_limits_are_quantiles_of_the_mixture():
    res = tm.glmm("count ~ x + (1 | g)", plain(), family="poisson").fit(calibration="none")
    for _, row in res.get_prediction({"x": [-2, 0, 3]}, effects="new").summary_frame().iterrows():
        means = row["mean"] * np.exp(
            row["mean_se"] / row["mean"] * special.ndtri(np.arange(0.5, 4000) / 4000)
        )
        below = stats.poisson.cdf(np.arange(200)[:, None], means).mean(axis=1)
        assert list(row[OBS]) == list(np.searchsorted(below, [0.025, 0.975]))


def test_lognormal_limits_are_those_of_least_squares_on_the_logs():
    data = plain().eval("size = exp(y)")
    ours = tm.glmm("size ~ x", data, family="lognormal").fit().get_prediction().conf_int(obs=True)
    assert_allclose(np.log(ours), smf.ols("y ~ x", data).fit().get_prediction().conf_int(obs=True), atol=2e-3)


@pytest.mark.parametrize("effects", ["conditional", "marginal", "new"])
@pytest.mark.parametrize("family", ["lognormal", "loglogistic", "weibull"])
def test_event_times_have_the_same_bands_in_any_unit(family, effects):
    rng, temp, g = np.random.default_rng(1), np.tile([34.0, 36, 38], 20), np.repeat(np.arange(10), 6)
    times = 10 ** ((36 + rng.normal(size=10)[g] - temp) / 4 + rng.normal(0, 0.04, 60))
    frames = []
    for unit in (1e-4, 1.0, 1e4):
        res = tm.tls(
            "t ~ temp(temp); CTmax ~ (1 | g)", {"t": unit * times, "temp": temp, "g": g}, family, tref=unit
        ).fit_quietly()
        new = {"temp": [34, 38], "g": [0, 1]}
        frames.append(res.get_prediction(new, effects).summary_frame() / unit)
        assert_allclose(
            frames[-1]["mean"] * unit, res.predict(new, effects=effects.replace("new", "typical"))
        )
    assert_allclose(frames[0], frames[1], 1e-3)
    assert_allclose(frames[2], frames[1], 1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_precise_lognormal_response_of_a_new_group_has_normal_limits_on_the_logs(unit):
    rng, g = np.random.default_rng(1), np.repeat(np.arange(20), 4)
    data = {"y": unit * np.exp(rng.normal(size=20)[g] + rng.normal(0, 0.1, 80)), "g": g}
    ours, logs = (
        tm.glmm(f"{y} ~ 1 + (1 | g)", data, family).fit(reml=False, calibration="none")
        for y, family in (("y", "lognormal"), ("np.log(y)", "gaussian"))
    )
    limits = [res.get_prediction({"g": [0]}, "new").conf_int(obs=True) for res in (ours, logs)]
    assert_allclose(np.log(limits[0]), limits[1], atol=2e-3)


def test_a_new_colonys_survival_follows_the_curve():
    data = tm.datasets.load("colonies")
    res = tm.tls(f"{SURVIVAL}; CTmax ~ (1 | colony)", data, tref=60, family="binomial").fit(
        calibration="none"
    )
    grid = pd.DataFrame({"temp": np.linspace(25, 50, 26), "duration": 60, "total": 20})
    frame = res.get_prediction(grid, effects="new").summary_frame()
    assert frame[MEAN + OBS].stack().between(0, 1).all()
    # Variation in CTmax dominates, so the limits are the curve shifted along the temperature axis.
    shift = 1.96 * np.hypot(res.params["sd(CTmax.Intercept|colony)"], res.bse["CTmax.Intercept"])
    shifted = [res.predict(grid.assign(temp=grid["temp"] + move)) for move in (shift, -shift)]
    assert_allclose(frame[MEAN], np.transpose(shifted), atol=0.01)


def test_separation_gives_the_whole_range():
    data = plain().assign(count=lambda rows: rows["count"] * (rows["a"] != "r"))
    res = tm.glmm("count ~ a", data, family="poisson").fit_quietly()
    with pytest.warns(tm.IdentificationWarning, match="1 of the rows"):
        frame = res.get_prediction({"a": ["p", "r"]}).summary_frame()
    assert list(frame.loc[1, MEAN]) == [0, np.inf]
    assert np.isfinite(frame.loc[0]).all()


def test_known_and_new_groups_are_covered():
    rng, groups = np.random.default_rng(3), np.repeat(np.arange(8), 5)
    model = tm.glmm("y ~ 1 + (1 | g)", {"y": rng.normal(size=40), "g": groups})
    covered = []
    for _ in range(200):
        effects = rng.normal(size=16)
        res = model.with_response(rng.normal(effects[groups])).fit_quietly()
        frame = res.get_prediction({"g": np.arange(16)}, allow_new_levels=True).summary_frame()
        truths = {tuple(MEAN): effects, tuple(OBS): rng.normal(effects)}
        covered.append([(frame[low] <= y) & (y <= frame[high]) for (low, high), y in truths.items()])
    rates = np.reshape(covered, (200, 2, 2, 8)).mean(axis=(0, 3))
    assert_allclose(rates, 0.95, atol=0.025)


@pytest.mark.parametrize(("count", "sd"), [(5, 0.6), (30, 0.25)])
def test_groups_are_covered_when_their_variance_is_faint(count, sd):
    rng, groups = np.random.default_rng(3), np.repeat(np.arange(count), 5)
    model = tm.glmm("y ~ 1 + (1 | g)", {"y": rng.normal(size=len(groups)), "g": groups})
    covered = []
    for _ in range(200):
        effects = sd * rng.normal(size=4 * count)
        res = model.with_response(rng.normal(effects[groups])).fit_quietly()
        lower, upper = res.get_prediction({"g": np.arange(4 * count)}, allow_new_levels=True).conf_int().T
        covered.append((lower <= effects) & (effects <= upper))
    known, new = (part.mean() for part in np.split(np.array(covered), [count], axis=1))
    assert 0.93 < known < 0.98
    assert 0.93 < new < 0.99


@pytest.mark.parametrize("term", ["(1 | g)", "(1 + x | g)", "(1 + x || g)"])
def test_a_new_group_is_less_certain_than_the_typical_one_at_a_variance_of_zero(term):
    data = pd.DataFrame({"g": np.repeat(np.arange(6), 4), "x": [-1, -1, 1, 1] * 6, "y": [1, 3, 2, 4] * 6})
    res = tm.glmm(f"y ~ x + {term}", data).fit_quietly()
    assert_allclose(res.cov_re, 0, atol=1e-20)
    typical, known, new = (
        np.ptp(res.get_prediction(data[:1], effects).conf_int())
        for effects in ("typical", "conditional", "new")
    )
    assert 1.5 * typical < known < new < 5 * typical


@pytest.mark.parametrize("deaths", [0, 1, 6])
def test_a_plateau_with_few_deaths_has_the_limit_of_a_proportion(deaths):
    temps = [20, 20, 20, 20, 35, 36, 37, 50]
    data = {"temp": temps, "duration": 60, "total": 50, "survived": [50 - deaths, 50, 50, 50, 40, 25, 10, 0]}
    held = {"z": 4, "low": 0}
    res = tm.tls(SURVIVAL, pd.DataFrame(data), "binomial", tref=60, fixed=held).fit_quietly()
    lower = res.get_prediction({"temp": [20], "duration": [60]}).conf_int()[0, 0]
    wilson = stats.binomtest(0, 200).proportion_ci(method="wilson").high
    assert 1 - lower == pytest.approx(1 - res.confint("up")["lower"].item() if deaths else wilson, rel=0.1)


@pytest.mark.parametrize("alpha", [0.05, 0.002])
@pytest.mark.parametrize(("family", "share"), [("poisson", 0.0), ("zero_inflated_poisson", 0.3)])
def test_huge_counts_in_a_new_group_have_the_limits_of_their_mean(family, share, alpha):
    rng, g = np.random.default_rng(0), np.arange(200) % 20
    y = rng.poisson(1e8 * np.exp(rng.normal(0, 0.6, 20)[g])) * (rng.random(200) >= share)
    res = tm.glmm("y ~ 1 + (1 | g)", {"y": y, "g": g}, family).fit_quietly(1, calibration="none")
    zeros = res.confint("zi", method="wald")["estimate"].item() if share else 0.0
    sd = np.hypot(res.params["sd(Intercept|g)"], res.bse["Intercept"])
    scores = special.ndtri(np.clip((np.array([alpha / 2, 1 - alpha / 2]) - zeros) / (1 - zeros), 0, 1))
    found = res.get_prediction({"g": [0]}, effects="new").conf_int(obs=True, alpha=alpha)[0]
    assert_allclose(found, np.exp(res.params["Intercept"] + sd * scores), 2e-4)
