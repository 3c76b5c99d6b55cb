"""Each group's own numbers, against closed forms and against the prediction of rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import tlsmixed as tm

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"
LIMITS = ["estimate", "lower", "upper"]
BAND = ["mean", "mean_ci_lower", "mean_ci_upper"]
SURVIVAL = ["survival", "survival_lower", "survival_upper"]
HOUR_AT_35 = pd.Series([35.0, 35.0], pd.to_timedelta([0, 1], "h"))


@pytest.fixture(scope="module")
def colonies():
    data = tm.datasets.load("colonies")
    number = data["colony"].str[1:].astype(int)
    return data.assign(species=np.where(number < 8, "a", "b"), site=number % 4, latitude=number * 2.0)


@pytest.fixture(scope="module")
def res(colonies):
    return tm.tls(f"{ASSAY}; CTmax ~ (1 | colony)", colonies, time_unit="minutes").fit()


def slopes_data(sd=1.0, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(7), np.arange(4, 11))
    x = rng.uniform(2, 6, len(g))
    y = (
        1
        + sd * rng.normal(size=7)[g]
        + (0.5 + 0.4 * sd * rng.normal(size=7))[g] * x
        + rng.normal(size=len(g))
    )
    return pd.DataFrame({"y": y, "x": x, "g": g})


def blup(fit, group, level, term):
    return fit.ranef().set_index(["group", "level", "term"]).loc[(group, level, term), "estimate"]


def test_a_difference_of_levels_has_hendersons_error():
    data = slopes_data()
    fit = tm.glmm("y ~ x + (1 | g)", data, fixed={"sigma": 1.0, "sd(Intercept|g)": 0.8}).fit(
        calibration="none"
    )
    design = np.column_stack([np.ones(len(data)), data["x"], np.eye(7)[data["g"]]])
    inverse = np.linalg.inv(design.T @ design + np.diag([0, 0, *[0.8**-2] * 7]))
    for text, weights in (
        ("Intercept[g=2]", [1, 0, 0, 0, 1]),
        ("Intercept[g=0] - Intercept[g=2]", [0, 0, 1, 0, -1]),
    ):
        c = np.r_[weights, np.zeros(4)]
        centre, reach = c @ inverse @ design.T @ data["y"], stats.norm.ppf(0.975) * np.sqrt(c @ inverse @ c)
        row = fit.confint(text).iloc[0]
        assert row["method"] == "prediction"
        np.testing.assert_allclose(
            row[LIMITS].astype(float), [centre, centre - reach, centre + reach], rtol=1e-6
        )


@pytest.mark.parametrize("sd", [1.0, 0.0])
@pytest.mark.filterwarnings("ignore::tlsmixed.BoundaryWarning")
def test_a_levels_line_has_the_interval_of_its_row(sd):
    fit = tm.glmm("y ~ x + (x | g)", slopes_data(sd)).fit()
    row = fit.get_prediction({"x": [5.0], "g": [3]}).summary_frame()[BAND]
    np.testing.assert_allclose(fit.confint("Intercept[g=3] + 5 * x[g=3]")[LIMITS], row, rtol=1e-6)


def test_thermal_targets_follow_the_colonys_own_line(res):
    own = res.params["CTmax.Intercept"] + blup(res, "colony", "c04", "CTmax.Intercept")
    z = np.exp(res.params["log_z.Intercept"])
    table = res.confint(["CTmax[colony=c04]", "LT[colony=c04, temp=35]", "z[colony=c04]", "z"])
    np.testing.assert_allclose(table["estimate"], [own, 60 * 10 ** ((own - 35) / z), z, z])
    assert table["method"].tolist() == ["prediction", "prediction", "profile", "profile"]


def test_the_ranking_and_the_contrasts_agree_with_single_targets(res):
    table = res.tdt(by="colony")
    assert len(table) == 5 * 15
    pd.testing.assert_frame_equal(table.loc[["T_crit[colony=c09]"]], res.confint("T_crit[colony=c09]"))
    gap = res.contrasts("CTmax", by="colony", reference="c01").iloc[[0]]
    np.testing.assert_allclose(gap[LIMITS], res.confint("CTmax[colony=c02] - CTmax[colony=c01]")[LIMITS])
    reach = stats.t.ppf(0.975, gap["df"]) * gap["estimate"] / gap["statistic"]
    np.testing.assert_allclose(gap["upper"], gap["estimate"] + reach)


@pytest.mark.filterwarnings("ignore::tlsmixed.BoundaryWarning")
def test_a_colony_brings_its_species_latitude_and_site(colonies):
    formula = f"{ASSAY}; CTmax ~ species + latitude + (1 | site) + (1 | colony)"
    fit = tm.tls(formula, colonies, time_unit="minutes").fit()
    fitted = fit.predict(which="parameters")["CTmax"].groupby(colonies["colony"]).first()
    np.testing.assert_allclose(fit.confint([f"CTmax[colony={c}]" for c in fitted.index])["estimate"], fitted)


def test_a_label_that_several_sites_use_stands_for_each():
    data = slopes_data().assign(site=lambda d: d["g"] // 3, plot=lambda d: d["g"] % 3)
    fit = tm.glmm("y ~ x + (1 | site:plot)", data).fit()
    assert list(fit.confint("Intercept[plot=1]").index) == [f"Intercept[site={k}, plot=1]" for k in (0, 1)]
    with pytest.raises(tm.FormulaError, match="No row has site=2 and plot=1"):
        fit.confint("Intercept[site=2, plot=1]")


def test_a_colonys_curved_line_is_solved_with_its_own_effects(colonies):
    fit = tm.tls(f"{ASSAY}; CTmax ~ (1 | colony); log_k ~ temp", colonies, time_unit="minutes").fit()
    temp = fit.confint("CTmax[colony=c04, survival=0.8]")["estimate"].iloc[0]
    assert fit.predict({"temp": [temp], "duration": [60], "colony": ["c04"]}).iloc[0] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("options", "effects"),
    [({"at": {"colony": "c04"}}, "conditional"), ({"effects": "marginal"}, "marginal")],
)
def test_injury_at_a_constant_temperature_is_the_assays_prediction(res, options, effects):
    row = res.get_prediction({"temp": [35], "duration": [60], "colony": ["c04"]}, effects).summary_frame()
    np.testing.assert_allclose(res.heat_injury(HOUR_AT_35, **options).final[SURVIVAL], row[BAND], atol=1e-3)


def test_fit_many_gives_a_levels_error_of_prediction():
    table = tm.fit_many(tm.glmm, "y ~ x + (1 | g)", slopes_data().assign(all=1), "all", parm="Intercept[g=2]")
    reach = stats.t.ppf(0.975, table["df"]) * table["std_error"]
    np.testing.assert_allclose(table["estimate"] + reach, table["upper"])


def test_a_colonys_panel_draws_its_own_curves(res):
    line = res.plot_survival(at={"colony": "c04"}, levels=[34]).axes[0].lines[0]
    rows = {"duration": line.get_xdata(), "temp": 34, "colony": "c04"}
    np.testing.assert_allclose(line.get_ydata(), res.predict(rows))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: res.confint("CTmax[colony=c99]"), "no level 'c99'"),
        (lambda res: res.confint_inspect("CTmax[colony=c04]"), "a prediction, not a parameter"),
        (lambda res: res.bootstrap(2, seed=1).draws("CTmax[colony=c04]"), "a prediction"),
        (lambda res: res.model.fit(priors={"CTmax[colony=c04]": tm.priors.Normal(36, 1)}), "a prediction"),
        (lambda res: res.heat_injury(HOUR_AT_35, {"colony": "c04"}, effects="marginal"), "averages over"),
        (lambda res: res.plot_survival(by="colony", effects="marginal"), "leave out effects="),
    ],
)
def test_what_a_level_cannot_do_is_refused(res, call, message):
    with pytest.raises(ValueError, match=message):
        call(res)


def test_a_posterior_uses_the_draws_of_the_effects(colonies):
    pytest.importorskip("nutpie")
    data = colonies[colonies["colony"] < "c07"]
    post = tm.tls(f"{ASSAY}; CTmax ~ (1 | colony)", data, time_unit="minutes").sample(seed=1, draws=500)
    own = post.summary("CTmax[colony=c04] - CTmax").iloc[0]
    effect = post.ranef().set_index("level").loc["c04"]
    np.testing.assert_allclose(own[["mean", "sd"]].astype(float), effect[["mean", "sd"]].astype(float))
    limits = [each.confint("CTmax[colony=c04]")[LIMITS] for each in (post, post.reference)]
    np.testing.assert_allclose(*limits, atol=0.05)
    for options, effects in (
        ({"at": {"colony": "c04"}}, "conditional"),
        ({"effects": "marginal"}, "marginal"),
    ):
        draws = post.get_prediction({"temp": [35], "duration": [60], "colony": ["c04"]}, effects).draws
        injury = post.heat_injury(HOUR_AT_35, draws=2000, **options).final[SURVIVAL].iloc[0]
        np.testing.assert_allclose(injury, np.quantile(draws, [0.5, 0.025, 0.975]), atol=1e-5)


@pytest.mark.parametrize("curve", ["loglogistic", "weibull1"])
def test_icc_is_the_colonies_share_of_log_lethal_time(colonies, curve):
    fit = tm.tls(f"{ASSAY}; CTmax ~ (1 | colony)", colonies, time_unit="minutes", curve=curve).fit()
    z, k = np.exp(fit.params[["log_z.Intercept", "log_k.Intercept"]])
    error = stats.logistic if curve == "loglogistic" else stats.gumbel_l
    within = integrate.quad(lambda e: (e - error.mean()) ** 2 * error.pdf(e), -40, 40)[0] / k**2
    between = (fit.params["sd(CTmax.Intercept|colony)"] / z) ** 2
    assert fit.confint("icc(colony)", method="wald")["estimate"].iloc[0] == pytest.approx(
        between / (between + within)
    )


def test_icc_of_event_times_is_that_of_the_linear_model():
    data = slopes_data().assign(t=lambda d: 10 ** (-(d["y"] + 5 * d["x"]) / 20))
    thermal = tm.tls("t ~ temp(x); CTmax ~ (1 | g)", data, tref=0.1).fit(reml=False)
    linear = tm.glmm("y ~ x + (1 | g)", data).fit(reml=False)
    both = [each.confint("icc(g)")[LIMITS] for each in (thermal, linear)]
    np.testing.assert_allclose(*both, atol=5e-3)
