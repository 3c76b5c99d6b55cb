"""What is loaded answers every question as what was saved did."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from assays import AXES, MIXED
from catalogue import EXAMPLES, fitted
from scipy import special, stats

import tlsmixed as tm
from tlsmixed.priors import Chung, MultivariateNormal, Normal, Ridge


@pytest.fixture
def reload(tmp_path):
    def through_a_file(result):
        result.save(tmp_path / "result.tlsmixed")
        loaded = tm.load(tmp_path / "result.tlsmixed")
        assert type(loaded) is type(result)
        return loaded

    return through_a_file


def assert_same(loaded, saved, parm=None):
    assert loaded.model.formula == saved.model.formula
    assert (loaded.converged, loaded.reml, loaded.df_resid) == (saved.converged, saved.reml, saved.df_resid)
    assert loaded.llf == pytest.approx(saved.llf, abs=1e-6)
    pd.testing.assert_series_equal(loaded.params, saved.params, rtol=1e-6, atol=1e-9)
    pd.testing.assert_series_equal(loaded.bse, saved.bse, rtol=1e-3)
    pd.testing.assert_series_equal(loaded.fittedvalues, saved.fittedvalues, rtol=1e-5)
    pd.testing.assert_frame_equal(loaded.ranef(), saved.ranef(), rtol=1e-3, atol=1e-6)
    pd.testing.assert_frame_equal(loaded.confint(parm), saved.confint(parm), rtol=1e-3, atol=1e-5)
    assert list(loaded.diagnostics["code"]) == list(saved.diagnostics["code"])
    assert loaded.model.design.dropped == saved.model.design.dropped


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_kind_of_model(name, reload):
    loaded, new = reload(fitted(name)), EXAMPLES[name].data(1).head(7)
    assert_same(loaded, fitted(name))
    pd.testing.assert_series_equal(loaded.predict(new), fitted(name).predict(new), rtol=1e-5)
    assert_same(reload(loaded), fitted(name), loaded.params.index[0])


def test_a_new_process_reads_it(tmp_path):
    fitted("slopes").save(tmp_path / "a")
    code = "import sys, tlsmixed as tm; print(tm.load(sys.argv[1]).summary())"
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "a"], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == str(fitted("slopes").summary()).strip()


def one_curve(seed):
    data = EXAMPLES["performance"].data(seed).query("g == 0")
    return data.assign(y=data.y.where(data.temp < 34, 0.0) + np.random.default_rng(seed).normal(0, 0.8, 14))


AWKWARD = {
    "limits reached": lambda: tm.tls(MIXED, tm.simulate_tls(n_groups=4, low=0, up=1, seed=3), tref=60).fit(),
    "split moved": lambda: tm.tls(AXES, tm.simulate_tls(low=0.65, total=200, seed=1), tref=60).fit(),
    "restricted curve": lambda: EXAMPLES["survival"].fit().model.fit(reml=True, calibration="residual"),
    "held and cold": lambda: tm.tls(
        AXES, tm.simulate_tls(stress="cold", seed=1), stress="cold", time_unit="minutes", fixed={"low": 0}
    ).fit(),
    "one duration": lambda: tm.tls(AXES, tm.simulate_tls(durations=[120], seed=1), tref=60).fit(),
    "refitted": lambda: fitted("survival").refit(fitted("survival").simulate(seed=1)[0]),
    "refitted times": lambda: fitted("event times").refit(fitted("event times").simulate(seed=1)[0]),
    "penalised": lambda: fitted("slopes").model.fit(
        priors=[Ridge(1.0), Chung(), {"sigma": stats.lognorm(1.0, scale=0.5)}]
    ),
    "jointly penalised": lambda: fitted("ols").model.fit(
        priors={("x", "Intercept"): MultivariateNormal([0, 1], np.eye(2))}
    ),
    "singular": lambda: EXAMPLES["slopes"].fit(formula="y ~ x + (1 + x | h:f)"),
    "scores": lambda: EXAMPLES["traits"].fit(
        EXAMPLES["traits"].data().eval("site = g % 3"), "traits(u, v, w) ~ 1 + latent(1 | g, lv='site')"
    ),
    **{
        f"cusps {seed}": lambda seed=seed: tm.tpc("y ~ temp(temp)", one_curve(seed)).fit()
        for seed in range(3)
    },
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_fits(name, reload):
    saved = AWKWARD[name]()
    assert_same(reload(saved), saved, "rmax" if "cusps" in name else saved.params.index[0])


@pytest.mark.filterwarnings("ignore:The search stopped")
def test_a_fit_that_had_not_converged_stays_where_it_stopped(reload):
    saved = fitted("survival").model.fit(maxiter=1)
    loaded = reload(saved)
    assert not loaded.converged
    pd.testing.assert_series_equal(loaded.params, saved.params, rtol=1e-9)


def test_the_callers_variables_transforms_and_dropped_rows(reload):
    data, knots, shift, logit = EXAMPLES["ols"].data(), [-0.5, 0.5], 2.5, special.logit  # noqa: F841
    data["p"], area = np.linspace(0.1, 0.9, len(data)), np.linspace(1, 2, len(data))
    data.loc[3, "x"], data["secret"] = np.nan, "unused"
    kinship = pd.DataFrame(0.7 * np.eye(15) + 0.3)  # noqa: F841
    formula = (
        "np.log(y + 10) ~ bs(x, knots=knots) + C(f, Treatment('b')) + center(h + shift) + logit(p)"
        " + offset(np.log(area) / 100) + (1 | gr(g, cov=kinship))"
    )
    saved = tm.glmm(formula, data).fit()
    loaded, new = reload(saved), data.assign(area=area).head(6)
    assert_same(loaded, saved, "sigma")
    pd.testing.assert_series_equal(loaded.predict(new), saved.predict(new))
    assert "secret" not in loaded.model.design.frame


LABELS = {
    "text": lambda k: k.map("<é {}>".format),
    "string": lambda k: k.astype("string"),
    "nullable": lambda k: k.astype("Int64"),
    "float": lambda k: k / 4,
    "huge": lambda k: k.astype(object) + 2**70,
    "mixed": lambda k: k.map(lambda v: v if v % 2 else str(v)),
    "ordered": lambda k: pd.Categorical(k, categories=range(20, -1, -1)),
    "intervals": lambda k: pd.cut(k, 6),
    "dates": lambda k: pd.Timestamp("2024-03-25") + pd.to_timedelta(k, "D"),
    "zoned": lambda k: (pd.Timestamp("2024-03-25") + pd.to_timedelta(k, "D")).dt.tz_localize("Europe/Oslo"),
    "dateutil": lambda k: pd.to_datetime(k, unit="D", utc=True).dt.tz_convert("dateutil/Australia/Sydney"),
    "named offset": lambda k: pd.to_datetime(k, unit="D", utc=True).dt.tz_convert(
        datetime.timezone(datetime.timedelta(hours=10), "AEST")
    ),
    "days": lambda k: k.map(lambda v: datetime.date(2024, 1, 1 + v)),
    "months": lambda k: k.map(lambda v: pd.Period("2024-01", "M") + v),
    "durations": lambda k: pd.to_timedelta(k, "h"),
    "decimals": lambda k: k.map(lambda v: Decimal(v) / 10),
    "pairs": lambda k: k.map(lambda v: (v // 3, f"n{v % 3}")),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_keep_their_type(kind, reload):
    data = EXAMPLES["slopes"].data()
    data["g"] = LABELS[kind](data["g"])
    for index in (pd.Index(data["g"], tupleize_cols=False), pd.MultiIndex.from_frame(data[["g", "f"]])):
        saved = tm.glmm("y ~ x + (1 | g)", data.set_axis(index)).fit()
        loaded = reload(saved)
        pd.testing.assert_frame_equal(loaded.ranef(), saved.ranef(), rtol=1e-5)
        pd.testing.assert_series_equal(loaded.resid, saved.resid, rtol=1e-5)


def test_a_bootstrap(reload):
    saved = fitted("slopes").bootstrap(60, seed=1)
    pd.testing.assert_frame_equal(reload(saved).confint(), saved.confint(), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_a_posterior(reload):
    priors = {"x": Normal(0, 1), "sigma": stats.halfnorm(0, 2)}
    saved = EXAMPLES["crossed"].fit().model.sample(priors, draws=100, chains=2, seed=1, window=True)
    loaded = reload(saved)
    # R-hat ranks distances from the median, of which the two least tie but for rounding.
    assert loaded.summary()["r_hat"].to_list() == pytest.approx(saved.summary()["r_hat"].to_list(), abs=1e-3)
    for part in (
        lambda p: p.summary().drop(columns="r_hat"),
        lambda p: p.pilot,
        lambda p: p.ranef(),
        lambda p: p.priors,
    ):
        pd.testing.assert_frame_equal(part(loaded), part(saved))
    pd.testing.assert_frame_equal(
        loaded.get_prediction().summary_frame(), saved.get_prediction().summary_frame()
    )


def test_results_that_are_tables(reload):
    res = tm.tls(AXES, tm.simulate_tls(seed=1), time_unit="minutes").fit()
    trace = pd.Series([30.0, 35, 33], pd.date_range("2024-07-01", periods=3, freq="h", tz="Asia/Tokyo"))
    made = [
        res.heat_injury(trace),
        res.confint_inspect("z"),
        tm.two_stage(res),
        tm.coverage(res, "z", nsim=3, seed=1),
    ]
    for saved, table in zip(made, ("frame", "curve", "lethal_times", "replicates"), strict=True):
        loaded = reload(saved)
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(saved, table))
        assert repr(loaded) == repr(saved)


@pytest.mark.parametrize(
    "term",
    [
        "f.str.upper()",
        "I(f.str.contains('[ab]'))",
        "C(f.str.replace('a', 'b').str[0])",
        "I(when.dt.hour)",
        "C(when.dt.day_name())",
        "I((when - when.min()).dt.days)",
        "I(x / np.nanstd(x) - sum(x) / len(x))",
    ],
)
@pytest.mark.parametrize("zone", [None, "dateutil/Asia/Tokyo"])
def test_text_dates_and_summaries_in_a_formula(reload, term, zone):
    data = EXAMPLES["ols"].data().assign(when=pd.date_range("2024-01-01", periods=120, freq="5h", tz=zone))
    saved = tm.glmm(f"y ~ {term}", data).fit()
    pd.testing.assert_series_equal(
        reload(saved).predict(data.tail(3)), saved.fittedvalues.tail(3), check_names=False
    )


def test_a_variable_as_long_as_the_kept_rows_stays_a_variable(reload):
    data, table = EXAMPLES["ols"].data(), np.linspace(0, 1, 100)  # noqa: F841
    saved = tm.glmm("y ~ I(x * table[7])", data, subset=data.index[:100]).fit()
    pd.testing.assert_series_equal(reload(saved).predict(data.tail(3)), saved.predict(data.tail(3)))
