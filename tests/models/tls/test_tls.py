import warnings

import numpy as np
import pandas as pd
import pytest
from assays import AXES, MIXED, colonies, numerical_gradient, species, species_data, survival
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import tlsmixed as tm

PROPORTION = "y ~ time(duration) + temp(temp)"


def estimates(result, *targets):
    return result.confint(list(targets), method="wald")["estimate"].to_numpy()


def proportions(**ends):
    data = tm.simulate_tls(seed=1)
    p = survival(data)
    y = np.random.default_rng(1).beta(15 * p, 15 * (1 - p))
    return data.assign(
        y=np.where(y < ends.get("zero", -1), 0, np.where(y > ends.get("one", 2), 1, y.clip(1e-9, 1 - 1e-9)))
    )


def test_the_fit_is_the_maximum_of_the_written_likelihood():
    data = tm.simulate_tls(phi=10, seed=7)

    def loglike(params):
        ctmax, log_z, low, up, log_k, phi = params
        ends = 0.001 + 0.498 * special.expit(low), 0.501 + 0.498 * special.expit(up)
        p = survival(data, ctmax, np.exp(log_z), np.exp(log_k), *ends)
        return stats.betabinom.logpmf(data["survived"], 20, p * phi, (1 - p) * phi).sum()

    model = tm.tls(AXES, data, tref=60)
    result = model.fit(calibration="none")
    direct = optimize.minimize(
        lambda params: -loglike(params),
        [36, 1.4, -3, 3, 1.6, 10],
        method="Nelder-Mead",
        tol=1e-7,
        options={"maxiter": 9999},
    )
    hessian = numerical_gradient(
        lambda p: numerical_gradient(loglike, p, 1e-3), result.params.to_numpy(), 1e-3
    )
    assert result.llf == pytest.approx(-direct.fun, abs=1e-8)
    assert model.loglike(result.params) == pytest.approx(result.llf)
    np.testing.assert_allclose(result.params, direct.x, rtol=1e-4)
    np.testing.assert_allclose(result.bse, np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=1e-4)
    np.testing.assert_allclose(model.hessian(result.params), hessian, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(
        model.score(direct.x + 0.1), numerical_gradient(loglike, direct.x + 0.1), rtol=1e-5
    )


def test_names():
    result = colonies()
    coefficients = [f"{name}.Intercept" for name in ("CTmax", "log_z", "low", "up", "log_k")]
    assert result.params.index.tolist() == [*coefficients, "sd(CTmax.Intercept|colony)", "phi"]
    assert (result.model.exog_names, result.model.endog_names) == (coefficients, "survived")


@pytest.mark.parametrize("name", ["CTmax", "log_z", "low", "up", "log_k", "log_phi"])
def test_a_random_intercept_on_any_parameter(name):
    data = tm.simulate_tls(n_groups=8, replicates=1, sd_ctmax=0.5, phi=15, seed=2)
    result = tm.tls(f"{AXES}; {name} ~ 1 + (1 | colony)", data, tref=60).fit()
    assert result.converged
    assert result.llf >= tm.tls(AXES, data, tref=60).fit().llf - 1e-6
    assert result.ranef()["term"].eq(f"{name}.Intercept").sum() == 8


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        (AXES, tm.simulate_tls(seed=1), "beta_binomial"),
        (AXES, tm.simulate_tls(total=1, seed=1), "binomial"),
        (PROPORTION, tm.simulate_tls(total=1, seed=1).assign(y=lambda d: d["survived"] == 1), "binomial"),
        (PROPORTION, proportions(), "beta"),
        (PROPORTION, proportions(zero=0.001), "inflated_beta"),
    ],
)
def test_the_default_family(formula, data, family):
    result = tm.tls(formula, data, tref=60).fit()
    assert result.model.family.name == family
    assert family in str(result.summary())
    assert estimates(result, "CTmax") == pytest.approx(36, abs=0.8)


def test_a_named_beta_family_moves_only_exact_zeros_and_ones():
    data = proportions()
    assert data.y.min() < 0.001
    np.testing.assert_array_equal(tm.tls(PROPORTION, data, "beta", tref=60).endog, data.y)
    with pytest.warns(tm.DataWarning, match="1 values of 'y' were moved"):
        named = tm.tls(PROPORTION, data.assign(y=data.y.mask(data.index == 0, 0)), "beta", tref=60).fit()
    np.testing.assert_array_equal(named.model.endog, [data.y[1:].min(), *data.y[1:]])


def test_a_cutpoint_without_data_is_dropped():
    names = [
        tm.tls(PROPORTION, proportions(**ends), tref=60).fit().params.index[-2:].tolist()
        for ends in ({"zero": 0.001}, {"one": 0.999}, {"zero": 0.001, "one": 0.999})
    ]
    assert names == [["phi", "c0"], ["phi", "c1"], ["c0", "c1"]]


def test_individuals_and_their_counts_agree():
    single = tm.simulate_tls(total=1, replicates=12, seed=3)
    counts = single.groupby(["temp", "duration"], as_index=False).sum()
    fits = [
        tm.tls(f, d, "binomial", tref=60).fit(calibration="none")
        for f, d in ((PROPORTION, single.assign(y=single["survived"])), (AXES, counts))
    ]
    pd.testing.assert_series_equal(fits[0].params, fits[1].params, atol=1e-5)
    pd.testing.assert_series_equal(fits[0].bse, fits[1].bse, rtol=1e-4)


def test_cold_mirrors_heat():
    data = colonies().model.design.frame
    cold = tm.tls(
        MIXED.replace("CTmax", "CTmin"), data.assign(temp=-data["temp"]), tref=60, stress="cold"
    ).fit()
    assert cold.llf == pytest.approx(colonies().llf)
    assert estimates(cold, "-CTmin", "z") == pytest.approx(estimates(colonies(), "CTmax", "z"), abs=1e-5)


def test_controls_survive_at_up_exactly():
    data = tm.simulate_tls(durations=[0, 30, 60, 240], up=0.9, seed=1)
    result = tm.tls(AXES, data, tref=60).fit()
    assert result.nobs == len(data)
    assert result.fittedvalues[data["duration"] == 0].to_numpy() == pytest.approx(estimates(result, "up")[0])


def test_time_units_agree():
    data = tm.simulate_tls(seed=1)
    minutes = data["duration"]
    spellings = [
        (minutes, {"tref": 60}),
        (minutes, {"time_unit": "minutes"}),
        (minutes / 60, {"time_unit": "hours", "tref": "60min"}),
        (minutes * 60, {"time_unit": "seconds", "tref": pd.Timedelta(hours=1)}),
        (pd.to_timedelta(minutes, "min"), {}),
        (pd.to_timedelta(minutes, "min"), {"time_unit": "days", "tref": "1h"}),
    ]
    found = [
        estimates(tm.tls(AXES, data.assign(duration=d), **options).fit(), "CTmax", "z")
        for d, options in spellings
    ]
    np.testing.assert_allclose(found, [found[0]] * len(found), rtol=1e-7)
    longer = estimates(tm.tls(AXES, data, tref=600).fit(), "CTmax + z")
    assert longer == pytest.approx(found[0][0])


def test_held_values_may_lie_outside_the_links_range():
    data = tm.simulate_tls(low=0, up=1, seed=1)
    result = tm.tls(AXES, data, "binomial", tref=60, fixed={"low": 0, "up": 1}).fit()
    logistic = tm.glmm("survived | trials(total) ~ np.log10(duration) + temp", data, "binomial").fit()
    assert result.llf == pytest.approx(logistic.llf)
    assert result.aic == pytest.approx(logistic.aic)
    assert result.confint("low").iloc[0].tolist()[:3] == [0, 0, 0]


def test_the_binomial_limit_is_reached_exactly():
    data = tm.simulate_tls(seed=1).assign(survived=lambda d: np.rint(20 * survival(d, low=0.06, up=0.94)))
    with pytest.warns(tm.BoundaryWarning, match="binomial limit"):
        result = tm.tls(AXES, data, tref=60).fit()
    binomial = tm.tls(AXES, data, "binomial", tref=60).fit(calibration="none")
    assert result.params["phi"] == np.inf
    assert np.isnan(result.bse["phi"])
    assert result.llf == pytest.approx(binomial.llf)
    np.testing.assert_allclose(
        result.model.hessian(result.params)[:-1, :-1],
        binomial.model.hessian(binomial.params),
        rtol=1e-3,
        atol=1e-4,
    )
    pd.testing.assert_series_equal(result.bse.iloc[:-1], binomial.bse, rtol=1e-5)


def test_an_asymptote_reaches_its_limit_in_one_cell_alone():
    parts = [
        tm.simulate_tls(low=low, k=8, seed=1).assign(kind=kind) for kind, low in (("a", 0.0), ("b", 0.1))
    ]
    result = tm.tls(AXES + "; low ~ kind", pd.concat(parts), "binomial", tref=60).fit()
    table = result.confint(["low"])
    assert table["estimate"].tolist() == [0.001, pytest.approx(0.1, abs=0.03)]
    assert table["lower_status"].tolist() == ["boundary", "crossed"]
    assert result.bse.isna().tolist() == [False, False, True, True, False, False]
    assert result.model.loglike(result.params) == pytest.approx(result.llf)


def test_bounds_move_the_asymptotes_ranges():
    result = tm.tls(AXES, tm.simulate_tls(seed=1), tref=60, bounds=(0.1, 0.9)).fit()
    assert estimates(result, "low", "up") == pytest.approx([0.101, 0.899])


@pytest.mark.parametrize("asymptote", [{"low": 0.65}, {"up": 0.35}, {"low": 0.85, "total": 200}])
def test_the_split_moves_when_an_asymptote_rests_on_it(asymptote):
    result = tm.tls(AXES, tm.simulate_tls(replicates=6, seed=1, **asymptote), tref=60).fit()
    name, truth = next(iter(asymptote.items()))
    assert estimates(result, "CTmax", name) == pytest.approx([36, truth], rel=0.02, abs=0.03)
    assert "split was moved" in " ".join(str(result.summary()).split())
    assert result.model.loglike(result.params) == pytest.approx(result.llf)


def test_reml_raises_the_sd_as_in_a_balanced_design():
    result = colonies()
    restricted, name = result.model.fit(reml=True), "sd(CTmax.Intercept|colony)"
    assert (restricted.params[name] / result.params[name]) ** 2 == pytest.approx(10 / 9, rel=0.01)
    assert restricted.bse["CTmax.Intercept"] == pytest.approx(result.bse["CTmax.Intercept"], rel=0.01)
    assert restricted.model.loglike(restricted.params) == pytest.approx(restricted.llf)


def test_any_start_gives_the_same_fit():
    result = colonies()
    for start in (
        {"sd(CTmax.Intercept|colony)": 0.0},
        {"CTmax.Intercept": 90.0, "phi": np.inf},
        result.params,
    ):
        assert result.model.fit(start_params=start).llf == pytest.approx(result.llf, abs=1e-8)


def test_too_few_steps_say_so():
    from statsmodels.tools.sm_exceptions import ConvergenceWarning

    with pytest.warns(ConvergenceWarning, match="short of a maximum"):
        result = colonies().model.fit(maxiter=1)
    assert not result.converged
    assert "not_converged" in result.diagnostics["code"].tolist()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([str, float, "category", "Int64"]), st.sampled_from([0, 273.15]))
def test_nothing_depends_on_row_order_ids_or_kelvin(seed, kind, shift):
    result = colonies()
    data = result.model.design.frame.sample(frac=1, random_state=seed)
    data = data.assign(colony=data["colony"].str[1:].astype(int).astype(kind), temp=data["temp"] + shift)
    before = data.copy()
    other = tm.tls(MIXED, data, tref=60).fit()
    pd.testing.assert_frame_equal(data, before)
    pd.testing.assert_series_equal(other.bse, result.bse, rtol=1e-3)
    pd.testing.assert_series_equal(other.fittedvalues.sort_index(), result.fittedvalues, atol=1e-6)


@pytest.mark.parametrize("terms", ["0 + species", "C(species, Treatment('c'))", "C(species, Sum)"])
def test_nothing_depends_on_the_coding(terms):
    other = tm.tls(f"{AXES}; CTmax ~ {terms}; log_z ~ {terms}", species_data(), tref=60).fit()
    for method in ("wald", "profile"):
        tables = [each.confint(["CTmax", "z"], method=method).sort_index() for each in (other, species())]
        pd.testing.assert_frame_equal(*tables, rtol=1e-4)


def test_ordinary_assays_converge_with_sensible_errors():
    for seed in range(25):
        data = tm.simulate_tls(n_groups=8, sd_ctmax=seed / 12, phi=5.0 * 2**seed, replicates=1, seed=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("error", tm.IdentificationWarning)
            result = tm.tls(MIXED, data, tref=60).fit()
        assert result.converged
        assert 0.02 < result.bse["CTmax.Intercept"] < 1.3


def changed(**columns):
    return tm.simulate_tls(n_groups=3, seed=1).assign(**columns)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            changed(survived=lambda d: d["survived"].mask(d.index == 14, 22)),
            r"exceeds 'total' in 1 row \(index 14: 22 > 20\)",
        ),
        (changed(survived=lambda d: d["survived"] / 20), "not a whole number"),
        (changed(total=-1), "'total' is not a whole number from 0 up"),
        (changed(duration=lambda d: d["duration"] - 40), "'duration' is negative"),
        (changed(duration=0), "Every row is a control"),
        (changed(survived=lambda d: 20 - d["survived"]), "pass the survivors, not the deaths"),
        (changed(temp=lambda d: -d["temp"]), "stress='cold'"),
        (changed(temp=lambda d: d["temp"].astype(str) + " C"), "'temp'.*30 C"),
    ],
)
def test_bad_data_are_named(data, message):
    with pytest.raises(tm.DataError, match=message):
        tm.tls(AXES, data, tref=60)


def test_deaths_of_individuals_get_advice_that_needs_no_total():
    data = tm.simulate_tls(total=1, replicates=6, seed=1).assign(dead=lambda d: 1 - d["survived"])
    with pytest.raises(tm.DataError, match=r"as in `I\(1 - dead\)`"):
        tm.tls("dead ~ time(duration) + temp(temp)", data, tref=60)
    assert tm.tls("I(1 - dead) ~ time(duration) + temp(temp)", data, tref=60).fit().converged


def test_groups_assayed_at_their_own_temperatures_are_not_taken_for_a_cold_assay():
    parts = [
        tm.simulate_tls(temps=centre + np.array([-0.5, 0, 0.5]), ctmax=centre + lead, seed=1).assign(
            colony=centre
        )
        for centre, lead in ((30, -1), (35, 1), (40, 3))
    ]
    assert tm.tls(MIXED, pd.concat(parts), tref=60).fit().converged


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (AXES, {}, "guessed unit"),
        (AXES, {"tref": "1h"}, "needs to know the unit"),
        (AXES, {"tref": -1}, "positive"),
        (AXES, {"tref": 60, "fixed": {"lo": 0}}, "Did you mean 'low'"),
        (AXES, {"tref": 60, "fixed": {"z": -1}}, "outside its range"),
        (AXES, {"tref": 60, "fixed": {"low": 0.9, "up": 0.5}}, "low < up"),
        (AXES + "; z ~ colony", {"tref": 60, "fixed": {"z": 4}}, "cannot have fixed terms"),
        (AXES, {"tref": 60, "stress": "hot"}, "'heat' or 'cold'"),
        (AXES, {"tref": 60, "family": "beta"}, "does not take trials"),
        (AXES + "; phi ~ temp", {"tref": 60, "family": "binomial"}, "phi"),
        (PROPORTION.replace("y", "I(5 * survived)"), {"tref": 60}, "percentages"),
    ],
)
def test_bad_options_are_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        tm.tls(formula, changed(), **options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (AXES, {"nagq": 5}, "this model has none"),
        (AXES, {"nagq": "ep"}, "this model has none"),
        (MIXED, {"nagq": 0}, "whole number from 1"),
        (MIXED + " + (1 | temp)", {"nagq": 5}, "one grouping factor"),
        (MIXED + "; z + k + up ~ (1 | colony)", {"nagq": "quadrature"}, "at most 3 deep"),
        (MIXED + "; z + k ~ (1 | colony)", {"nagq": 40}, "at most 27"),
        (MIXED, {"calibration": "exact"}, "calibration must be"),
        (MIXED, {"start_params": [1, 2]}, "Expected 7 parameters"),
    ],
)
def test_bad_fit_options_are_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        tm.tls(formula, changed(), tref=60).fit(**options)
