"""Thermal performance curves, against closed forms, scipy's densities and scipy's searches."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import tlsmixed as tm

TRUTH = {"Tmin": 5.0, "Tmax": 38.0, "rmax": 10.0, "alpha": 0.7, "beta": 0.25}
FORMULA = "rate ~ temp(temp)"


def flex(temp, Tmin, Tmax, rmax, alpha, beta):
    x = np.clip((temp - Tmin) / (Tmax - Tmin), 0, 1)
    return rmax * ((x / alpha) ** alpha * ((1 - x) / (1 - alpha)) ** (1 - alpha)) ** (
        alpha * (1 - alpha) / beta**2
    )


def assay(seed=0, temps=range(8, 38, 4), replicates=4, sd=0.4, **truth):
    temp = np.repeat(np.array(temps, dtype=float), replicates)
    noise = np.random.default_rng(seed).normal(0, sd, len(temp))
    return pd.DataFrame({"temp": temp, "rate": flex(temp, **TRUTH | truth) + noise})


def estimates(result, names=TRUTH):
    return result.confint(list(names), method="wald")["estimate"]


def deviance(result, data, **fixed):
    return 2 * (result.llf - tm.tpc(FORMULA, data, fixed=fixed).fit().llf)


@pytest.fixture(scope="module")
def plain():
    return tm.tpc(FORMULA, assay()).fit(calibration="none")


@pytest.fixture(scope="module")
def cusped():
    """The curve would end just past 36, where the rate is negative: that holds Tmax at 36."""
    data = assay(temps=range(8, 41), replicates=1, Tmax=36.6, alpha=0.8, beta=0.27)
    data.loc[data["temp"] == 36, "rate"] = -0.3
    return data, tm.tpc(FORMULA, data).fit(calibration="none")


def test_the_gaussian_fit_is_least_squares(plain):
    data = assay()
    best, _ = optimize.curve_fit(
        flex, data["temp"], data["rate"], list(TRUTH.values()), xtol=1e-12, ftol=1e-12
    )
    np.testing.assert_allclose(estimates(plain), best, rtol=1e-4)
    assert plain.llf == pytest.approx(stats.norm.logpdf(plain.resid, scale=plain.params["sigma"]).sum())


def test_standard_errors_invert_the_hessian(plain):
    covariance = np.linalg.inv(-plain.model.hessian(plain.params))
    np.testing.assert_allclose(plain.bse, np.sqrt(covariance.diagonal()), rtol=1e-3)


@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.999])
def test_breadth_is_the_width_between_two_roots(plain, fraction):
    def width(params):
        v = dict(zip(TRUTH, [*params[:2], 1, stats.logistic.cdf(params[3]), np.exp(params[4])], strict=True))
        peak = v["Tmin"] + v["alpha"] * (v["Tmax"] - v["Tmin"])
        cool, warm = (
            optimize.brentq(lambda t: flex(t, **v) - fraction, peak, v[end]) for end in ("Tmin", "Tmax")
        )
        return warm - cool

    row, params = (
        plain.confint(f"breadth[fraction={fraction}]", method="wald").iloc[0],
        plain.params.to_numpy(),
    )
    slope = optimize.approx_fprime(params, lambda p: np.log(width(p)), 1e-6)
    assert row["estimate"] == pytest.approx(width(params), rel=1e-8)
    reach = stats.norm.ppf(0.975) * np.sqrt(slope @ plain.cov_params() @ slope)
    assert np.log(row["upper"] / row["estimate"]) == pytest.approx(reach, rel=1e-3)


def test_bands_are_those_of_nonlinear_least_squares():
    data, temp = assay(), np.array([12.0, 25, 35])
    best, covariance = optimize.curve_fit(flex, data["temp"], data["rate"], list(TRUTH.values()))
    slopes = optimize.approx_fprime(best, lambda p: flex(temp, *p))
    df, variance = len(data) - 5, ((slopes @ covariance) * slopes).sum(axis=1)
    noise = ((flex(data["temp"], *best) - data["rate"]) ** 2).sum() / df
    frame = tm.tpc(FORMULA, data).fit().get_prediction({"temp": temp}).summary_frame()
    for column, total in ("mean_ci_upper", variance), ("obs_ci_upper", variance + noise):
        # scipy uses the expected information, and we the observed.
        np.testing.assert_allclose(
            frame[column] - frame["mean"], stats.t.ppf(0.975, df) * np.sqrt(total), rtol=0.03
        )


def test_every_method_gives_like_intervals_on_strong_data(plain):
    targets = ["Topt", "breadth", "breadth[fraction=0.5]"]
    wald = plain.confint(targets, method="wald")
    for method in ("profile", "bootstrap"):
        other = plain.confint(targets, method=method, nboot=200, seed=1)
        gaps = (other[["lower", "upper"]] - wald[["lower", "upper"]]).abs().max(axis=1)
        assert (gaps < 0.3 * (wald["upper"] - wald["lower"])).all()


def test_a_limit_on_a_cusp_is_a_converged_fit_without_a_wald_interval(cusped):
    data, result = cusped
    table = result.confint(["Tmax", "rmax", "Topt"], method="wald")
    assert result.converged
    assert table.loc["Tmax", "estimate"] == pytest.approx(36, abs=1e-6)
    assert table["lower_status"].tolist() == ["unavailable", "crossed", "crossed"]
    assert result.bse.isna().tolist() == [False, True, False, False, False, False]
    assert "limit_on_cusp" in set(result.diagnostics["code"])
    assert min(deviance(result, data, Tmax=value) for value in (35.99, 36.01)) > 0


def test_profiles_at_a_cusp_end_at_the_cutoff(cusped):
    data, result = cusped
    table, cutoff = result.confint(["Tmax", "Topt"]), stats.chi2.ppf(0.95, 1)
    assert (table[["lower_status", "upper_status"]] == "crossed").all(axis=None)
    assert deviance(result, data, Tmax=table.loc["Tmax", "lower"]) == pytest.approx(cutoff, abs=0.02)
    assert deviance(result, data, Tmax=table.loc["Tmax", "upper"] + 0.005) > cutoff - 0.02

    def squares(topt, tmax):
        def residuals(p):
            return flex(data["temp"], p[0], tmax, p[1], (topt - p[0]) / (tmax - p[0]), p[2]) - data["rate"]

        return 2 * optimize.least_squares(residuals, [5, 10, 0.27]).cost

    for end in table.loc["Topt", ["lower", "upper"]]:
        least = min(squares(end, tmax) for tmax in np.linspace(35.5, 36, 21))
        assert len(data) * np.log(least / (result.resid**2).sum()) == pytest.approx(cutoff, abs=0.1)


def test_means_profile_across_the_cusps_too(cusped):
    result, limits = cusped[1], ["lower", "upper"]
    np.testing.assert_allclose(
        result.means(parm="Tmax", method="profile")[limits], result.confint("Tmax")[limits]
    )


def test_bootstrap_refits_converge_across_the_cusps(cusped):
    drawn = cusped[1].bootstrap(20, seed=0)
    assert drawn.failures == 0
    assert drawn.draws("Tmax")["Tmax"].between(35, 37).all()


def test_a_limit_that_runs_off_is_named_and_its_profile_is_open():
    data = assay(temps=range(8, 38, 3), replicates=2, sd=0.2, Tmin=-1e4, alpha=0.999, beta=7e-4)
    data.loc[data["temp"] < 12, "rate"] += 0.5
    result = tm.tpc(FORMULA, data).fit()
    assert result.converged
    assert "Tmin" in result.diagnostics.set_index("code").loc["limit_not_identified", "message"]
    wald = result.confint(["Tmin", "alpha", "beta", "Topt", "breadth"], method="wald")
    assert wald["lower_status"].tolist() == ["unavailable"] * 3 + ["crossed"] * 2
    row = result.confint("Tmin").iloc[0]
    assert (row["lower"], row["lower_status"], row["upper_status"]) == (-np.inf, "unbounded", "crossed")
    assert result.get_prediction().se_mean.max() < result.params["sigma"]


def test_nothing_depends_on_order_or_units(cusped):
    data, result = cusped
    moved = data.assign(temp=data["temp"] + 273.15, rate=data["rate"] * 1e6).sample(frac=1, random_state=0)
    other = tm.tpc(FORMULA, moved).fit()
    assert other.llf + len(data) * np.log(1e6) == pytest.approx(result.llf, abs=1e-5)
    assert estimates(other, ["Topt"]).item() - 273.15 == pytest.approx(
        estimates(result, ["Topt"]).item(), abs=1e-3
    )


def test_a_factor_on_every_parameter_gives_the_separate_fits(plain, cusped):
    data = pd.concat([assay().assign(line="a$"), cusped[0].assign(line="b")])
    both = tm.tpc(f"{FORMULA}; Tmin + Tmax + rmax + alpha + beta + sigma ~ line", data).fit()
    assert both.llf == pytest.approx(plain.llf + cusped[1].llf, abs=1e-4)
    assert both.confint("Tmax", method="wald")["lower_status"].tolist() == ["crossed", "unavailable"]
    panel = both.plot_performance().axes[0]
    curve = panel.lines[0]
    np.testing.assert_allclose(curve.get_ydata(), plain.predict({"temp": curve.get_xdata()}), atol=1e-2)
    assert len(panel.collections) == 2


def test_random_peaks_match_direct_integration():
    heights = 10 * np.exp(np.random.default_rng(1).normal(0, 0.2, 10))
    data = pd.concat([assay(k, replicates=1, rmax=h).assign(line=k) for k, h in enumerate(heights)])
    result = tm.tpc(f"{FORMULA}; log_rmax ~ 1 + (1 | line)", data).fit(nagq=9)
    effects = np.linspace(-1, 1, 4001)
    prior = stats.norm.pdf(effects, scale=result.params["sd(log_rmax.Intercept|line)"])
    total = 0.0
    for _, rows in data.groupby("line"):
        means = np.exp(effects)[:, None] * flex(rows["temp"].to_numpy(), **estimates(result))
        total += np.log(
            stats.norm.pdf(rows["rate"], means, result.params["sigma"]).prod(axis=1) @ prior * 5e-4
        )
    assert result.llf == pytest.approx(total, abs=1e-5)


def test_binomial_rows_may_lie_outside_the_limits_and_the_peak_may_be_one():
    temp = np.repeat(np.arange(0.0, 46, 3), 2)
    hatched = np.random.default_rng(0).binomial(20, np.minimum(flex(temp, **TRUTH | {"rmax": 1.1}), 1))
    result = tm.tpc(
        "hatched | trials(n) ~ temp(temp)", {"temp": temp, "hatched": hatched, "n": 0 * temp + 20}, "binomial"
    ).fit()
    assert result.converged
    assert estimates(result)["rmax"] == 1
    assert result.llf == pytest.approx(stats.binom.logpmf(hatched, 20, flex(temp, **estimates(result))).sum())


@pytest.mark.parametrize("family", ["gamma", "gamma_spread"])
def test_gamma_likelihoods_are_scipys(family):
    data = assay(sd=0, replicates=8)
    data["rate"] *= np.random.default_rng(0).gamma(50, 1 / 50, len(data))
    result = tm.tpc(FORMULA, data, family).fit()
    mean, p = flex(data["temp"], **estimates(result)), result.params
    sd = (
        mean / np.sqrt(p["shape"]) if family == "gamma" else p["sd0"] * np.exp(p["sd_slope.Intercept"] * mean)
    )
    assert result.converged
    assert result.llf == pytest.approx(
        stats.gamma.logpdf(data["rate"], (mean / sd) ** 2, scale=sd**2 / mean).sum()
    )
    np.testing.assert_allclose(result.resid_pearson, (data["rate"] - mean) / sd)


def test_an_sd_that_vanishes_with_the_mean_keeps_the_limits_outside_the_rows():
    data = assay(temps=range(2, 42, 3), replicates=2, sd=0.2)
    result = tm.tpc(FORMULA, data, "gaussian_power", curve="briere").fit_quietly()
    mean, p = result.predict(), result.params
    assert p["Tmin.Intercept"] < 2 and p["Tmax.Intercept"] > 41
    sd = p["sigma"] * mean ** p["power"]
    assert result.llf == pytest.approx(stats.norm.logpdf(data["rate"], mean, sd).sum())


def test_a_design_that_stops_short_of_the_peak_is_flagged():
    codes = set(tm.tpc(FORMULA, assay(temps=range(8, 22, 4))).fit().diagnostics["code"])
    assert {"few_temperatures", "Tmax_extrapolated"} <= codes


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"temp": 20.0}, {}, "several temperatures"),
        ({"rate": -1.0}, {}, "never positive"),
        ({"rate": np.arange(32.0)}, {"family": "gamma"}, "family='gaussian'"),
        ({"rate": np.arange(1.0, 33)}, {"family": "gamma", "fixed": {"Tmax": 30}}, "Tmax is held at 30"),
        ({}, {"fixed": {"Tmin": 30, "Tmax": 20}}, "Tmin below Tmax"),
        ({}, {"fixed": {"alpha": 1.2}}, "outside its range"),
        ({}, {"curve": "briere", "fixed": {"b": 3}}, "already holds b. Use curve='briere2'"),
        ({}, {"curve": "rosso", "fixed": {"Topt": 30, "Tmax": 29}}, "Topt below Tmax"),
        ({}, {"curve": "lactin2", "family": "binomial"}, "takes the families"),
        ({}, {"curve": "cubic"}, "curve must be"),
        ({}, {"family": "lognormal"}, "takes the families"),
    ],
)
def test_bad_input_names_its_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        tm.tpc(FORMULA, assay().assign(**change), **options)


def test_a_fraction_lies_between_zero_and_one(plain):
    with pytest.raises(tm.FormulaError, match="between 0 and 1"):
        plain.confint("breadth[fraction=50]")
