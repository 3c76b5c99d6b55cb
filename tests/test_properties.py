"""What every class of model must do, beyond the invariance that `invariance/` tests."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catalogue import EXAMPLES, fitted
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import tlsmixed as tm

few = settings(max_examples=6, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32 - 1)
every_model = pytest.mark.parametrize("name", EXAMPLES)
MIXED = [name for name in EXAMPLES if "(1 | g)" in EXAMPLES[name].formula]


def by_ml(name, data, **options):
    example = EXAMPLES[name]
    model = example.entry(example.formula, data, **example.options | options)
    return model.fit_quietly(**example.fit_options | {"reml": False})


@few
@given(seed=seeds, groups=st.integers(3, 30), rows=st.integers(2, 9))
def test_a_balanced_one_way_model_has_its_closed_form(seed, groups, rows):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(groups, rows)) + rng.normal(size=(groups, 1))
    within, between = y.var(axis=1, ddof=1).mean(), rows * y.mean(axis=1).var(ddof=1)
    variances = [(between - within) / rows, within] if between > within else [0, y.var(ddof=1)]
    res = tm.glmm("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(groups), rows)}).fit()
    assert res.params.to_list() == pytest.approx([y.mean(), *np.sqrt(variances)], rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("name", MIXED)
@few
@given(seed=seeds)
def test_a_variance_held_at_zero_is_the_model_without_it(name, seed):
    example, data = EXAMPLES[name], EXAMPLES[name].data(seed)
    (sd,) = (each for each in fitted(name).params.index if each.endswith("|g)"))
    without = example.entry(example.formula.replace(" + (1 | g)", ""), data, **example.options)
    assert by_ml(name, data, fixed={sd: 0}).llf == pytest.approx(
        without.fit_quietly(reml=False).llf, abs=1e-4
    )


@few
@given(seed=seeds)
def test_without_random_terms_it_is_statsmodels(seed):
    linear, counts = EXAMPLES["ols"].data(seed), EXAMPLES["counts"].data(seed)
    pairs = [
        (tm.glmm("y ~ f + x", linear).fit(), smf.ols("y ~ f + x", linear).fit()),
        (tm.glmm("y ~ f + x", counts, "poisson").fit(), smf.poisson("y ~ f + x", counts).fit(disp=False)),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose([ours.fe_params, ours.bse_fe], [theirs.params, theirs.bse], rtol=1e-5)


@pytest.mark.parametrize("name", ["quadrature", "own curve", "event times"])
@settings(few, max_examples=2)
@given(seed=seeds)
def test_quadrature_is_direct_integration(name, seed):
    example, data = EXAMPLES[name], EXAMPLES[name].data(seed)
    res = example.entry(example.formula, data, **example.options).fit_quietly(nagq=25)
    (sd,) = (each for each in res.params.index if each.endswith("|g)"))
    b, p = res.params[sd] * np.linspace(-8, 8, 2001)[:, None], res.params
    typical = res.predict(effects="typical", which="parameters").iloc[:, 0].to_numpy() + b
    if name == "quadrature":
        rows = stats.binom.logpmf(data.y, data.n, 1 / (1 + np.exp(-typical)))
    elif name == "own curve":
        shape = 1 + np.exp((p["mid.Intercept"] - data.age.to_numpy()) / p["scale.Intercept"])
        rows = stats.norm.logpdf(data.y, typical / shape, p["sigma"])
    else:
        median = 60 * 10 ** ((typical - data.temp.to_numpy()) / np.exp(p["log_z.Intercept"]))
        law = stats.lognorm(p["sigma"] * np.log(10), scale=median)
        rows = np.where(data.cut, law.logsf(data.t), law.logpdf(data.t))
    joint = np.exp(rows @ np.eye(data.g.nunique())[data.g]) * stats.norm.pdf(b, 0, p[sd])
    assert res.llf == pytest.approx(np.log(integrate.trapezoid(joint, b, axis=0)).sum(), abs=1e-5)


@every_model
@settings(few, max_examples=3)
@given(seed=seeds)
def test_a_refit_a_reloaded_result_and_a_fresh_fit_agree(name, seed, tmp_path_factory):
    res, data, path = fitted(name), EXAMPLES[name].data(), tmp_path_factory.mktemp("saved") / "file"
    refit = res.refit(res.simulate(seed=seed)[0])
    response = refit.model.design.response
    if name == "traits":
        data[["u", "v", "w"]] = response.value.reshape(-1, 3)
    else:
        data = data.assign(**{response.name: response.value}, cut=response.cens)
    refit.save(path)
    for other in (tm.load(path), EXAMPLES[name].fit(data)):
        assert other.llf == pytest.approx(refit.llf, abs=1e-6)
        pd.testing.assert_series_equal(other.params, refit.params, rtol=1e-6, atol=1e-8)
        pd.testing.assert_series_equal(other.bse, refit.bse, rtol=2e-3)


@every_model
@settings(few, max_examples=25)
@given(seed=seeds)
def test_ordinary_designs_converge_with_tame_standard_errors(name, seed):
    res, usual = EXAMPLES[name].fit(EXAMPLES[name].data(seed)), fitted(name)
    assert res.converged
    assert "not_converged" not in set(res.diagnostics["code"])
    slopes = [each for each in res.model.exog_names if re.search(r"x$|f\[", each)]
    assert (res.bse[slopes] / usual.bse[slopes]).between(0.1, 10).all()


def fingerprint(res):
    return [*res.params.index, *np.round([res.llf, res.nobs, *res.params, *res.bse, *res.dfs], 7).astype(str)]


def other_values(name):
    """For each option of a model or its fit, values other than the example's own."""
    example, res = EXAMPLES[name], fitted(name)
    model = {
        "family": ["gamma", "beta_binomial" if name == "quadrature" else "binomial", "weibull", "poisson"],
        "link": ["probit", "sqrt"],
        "fixed": [{res.params.index[-1]: 0.77}, {"nothing": 1}],
        "subset": [np.arange(len(example.data())) > 0],
        "missing": ["keep"],
        "tref": [30],
        "stress": ["cold"],
        "curve": ["weibull2", "quadratic"],
        "bounds": [(0.1, 0.9)],
        "unheard_of": [1],
    }
    fit = {
        "reml": [not res.reml],
        "calibration": ["none", "residual", "exact"],
        "priors": [{res.params.index[0]: tm.priors.Normal(res.params.iloc[0] + 1, 0.1)}],
        "maxiter": [0],
        "nagq": [0, 3]
        if not res.model.likelihood.is_linear and name != "own curve"
        else [0],  # else it is exact
        "start_params": [{"nothing": 1}],
    }
    return [({k: v}, {}) for k, vs in model.items() for v in vs] + [
        ({}, {k: v}) for k, vs in fit.items() for v in vs
    ]


@every_model
def test_every_option_changes_the_result_or_raises(name):
    example, ignored = EXAMPLES[name], []
    for options, fit_options in other_values(name):
        try:
            model = example.entry(example.formula, example.data(), **example.options | options)
            res = model.fit_quietly(**example.fit_options | fit_options)
        except (ValueError, TypeError):
            continue
        if fingerprint(res) == fingerprint(fitted(name)):
            ignored.append(options | fit_options)
    assert ignored == []
