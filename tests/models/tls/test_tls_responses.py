"""The other survival curves, ratios that pass 1, and proportions censored at a detection limit."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import tlsmixed as tm
from tlsmixed.curves.sigmoids import SIGMOIDS
from tlsmixed.engine.kernels.special import beta_series
from tlsmixed.numerics import functions

AXES = "~ time(duration) + temp(temp)"
LAWS = {
    "loglogistic": stats.logistic,
    "lognormal": stats.norm,
    "weibull1": stats.gumbel_l,
    "weibull2": stats.gumbel_r,
}


def curve(data, ctmax, z, low, up, k, law=stats.logistic):
    with np.errstate(divide="ignore"):
        excess = np.log10(data.duration.to_numpy() / 60) + (data.temp.to_numpy() - ctmax) / z
    return low + (up - low) * law.sf(k * excess + law.median())


def natural(res, *more):
    return res.confint(["CTmax", "z", "low", "up", "k", *more], method="wald")["estimate"].to_numpy()


def assert_exact_score(model, params):
    moves = 1e-5 * np.eye(len(params))
    expected = [(model.loglike(params + move) - model.loglike(params - move)) / 2e-5 for move in moves]
    assert model.score(params) == pytest.approx(expected, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("name", LAWS)
def test_sigmoids_keep_their_digits_in_both_tails(name):
    sigmoid, law, x = SIGMOIDS[name], LAWS[name], np.array([-35, -5, -0.3, 0, 1, 5, 35])
    assert sigmoid.surviving(functions, x) == pytest.approx(law.sf(x + law.median()), rel=1e-11, abs=0)
    assert sigmoid.dying(functions, x) == pytest.approx(law.cdf(x + law.median()), rel=1e-11, abs=0)
    assert sigmoid.density(x) == pytest.approx(law.pdf(x + law.median()), rel=1e-11, abs=0)
    assert sigmoid.quantile(sigmoid.surviving(functions, x[2:6])) == pytest.approx(x[2:6])


@pytest.mark.parametrize("name", ["lognormal", "weibull1", "weibull2"])
def test_other_curves_reach_the_maximum_of_their_likelihood(name):
    data = tm.simulate_tls(curve=name, k=3, low=0.05, up=0.9, durations=(0, 30, 60, 120, 480), seed=2)
    model = tm.tls(f"survived | trials(total) {AXES}", data, "binomial", tref=60, curve=name)
    res = model.fit()

    def deviance(p):
        return -stats.binom.logpmf(data.survived, data.total, curve(data, *p, LAWS[name])).sum()

    best = optimize.minimize(deviance, [36, 4, 0.05, 0.9, 3], method="Nelder-Mead", tol=1e-7)
    assert [res.llf, *natural(res)] == pytest.approx([-best.fun, *best.x], abs=1e-3)
    assert_exact_score(model, res.params.to_numpy() + 0.1)
    assert_exact_score(model, res.params.to_numpy() + np.array([0, 0, 0, 0, 5]))
    time = res.confint("LT[temp=35, survival=0.2]", method="wald")["estimate"].item()
    assert res.predict({"temp": [35], "duration": [time]}).item() == pytest.approx(0.2)


def ratios(up=1.06):
    data = tm.simulate_tls(durations=(0, 15, 30, 60, 120, 480), seed=0)
    return data.assign(y=np.random.default_rng(3).normal(curve(data, 36, 4, 0.1, up, 5), 0.08))


@pytest.mark.parametrize(("up", "bounds"), [(1.06, None), (0.9, None), (1.6, None), (1.06, (0, 1.5))])
def test_ratios_agree_with_least_squares(up, bounds):
    data = ratios(up)
    res = tm.tls(f"y {AXES}", data, "gaussian", tref=60, bounds=bounds).fit()
    best = optimize.least_squares(lambda p: curve(data, *p) - data.y, [36, 4, 0.1, up, 5], xtol=1e-12)
    assert natural(res, "sigma") == pytest.approx([*best.x, np.sqrt(np.mean(best.fun**2))], abs=1e-3)
    assert res.diagnostics.empty


def test_ratios_take_controls_held_asymptotes_and_percentages():
    data = ratios(1.0)
    held = tm.tls(f"y {AXES}", data, "gaussian", tref=60, fixed={"up": 1}).fit()
    assert held.fittedvalues[data.duration == 0].tolist() == [1] * 21
    raised = data.assign(y=data.y + 0.25 * (data.duration == 0))
    assert (
        "controls_disagree"
        in tm.tls(f"y {AXES}", raised, "gaussian", tref=60).fit().diagnostics["code"].tolist()
    )
    with pytest.raises(tm.DataError, match="Divide percentages"):
        tm.tls(f"I(100 * y) {AXES}", data, "gaussian", tref=60)
    ratio = tm.tls(f"y {AXES}", data, "gaussian", tref=60).fit()
    percent = tm.tls(f"I(100 * y) {AXES}", data, "gaussian", tref=60, bounds=(0, 130)).fit()
    assert natural(percent) == pytest.approx(natural(ratio) * [1, 1, 100, 100, 1], rel=1e-4)


def detected():
    data = tm.simulate_tls(n_groups=6, replicates=1, seed=0)
    mean = curve(data, 36 + 0.3 * (data.colony.str[1:].astype(int).to_numpy() - 3.5), 4, 0.06, 0.9, 5)
    y = np.random.default_rng(4).beta(15 * mean, 15 * (1 - mean))
    return data.assign(y=y.clip(0.05, 0.95), flag=np.select([y < 0.05, y > 0.95], [-1, 1], 0))


@pytest.mark.parametrize(("a", "b", "x"), [(0.01, 5, 0.05), (2, 3, 0.9), (300, 700, 0.33), (50, 0.2, 0.02)])
def test_the_beta_series_and_its_derivatives(a, b, x):
    front = np.exp(a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b)) / a
    found = np.array(beta_series(a + b, a + 1.0, x))
    assert front * found[0] == pytest.approx(special.betainc(a, b, x), rel=1e-10)
    for move, places in ((1e-5, 0), [1, 3, 4, 6, 7, 8]), ((0, 1e-5), [2, 4, 5, 7, 8, 9]):
        ahead, behind = (np.array(beta_series(a + b + s * move[0], a + 1 + s * move[1], x)) for s in (1, -1))
        assert found[places] == pytest.approx((ahead - behind)[:6] / 2e-5, rel=1e-5, abs=1e-9)


def test_a_detection_limit_enters_as_a_probability():
    data = detected()
    model = tm.tls(f"y | cens(flag) {AXES}", data, "beta", tref=60)
    res = model.fit()

    def loglike(*p):
        law = stats.beta(curve(data, *p[:5]) * p[5], (1 - curve(data, *p[:5])) * p[5])
        return np.select(
            [data.flag < 0, data.flag > 0], [law.logcdf(0.05), law.logsf(0.95)], law.logpdf(data.y)
        ).sum()

    found = natural(res, "phi")
    assert res.llf == pytest.approx(loglike(*found), abs=1e-8)
    assert -optimize.minimize(lambda p: -loglike(*p), found, method="Nelder-Mead").fun < res.llf + 1e-5
    sharp = np.array([36, np.log(4), -6, 6, np.log(5), 2000])
    ends = 0.498 * special.expit(np.array([-6, 6])) + [0.001, 0.501]
    assert model.loglike(sharp) == pytest.approx(loglike(36, 4, *ends, 5, 2000))
    seen = model.family.censor(model.design.response, np.resize([0.01, 0.5, 0.99], len(data)))
    assert (seen.value[:3].tolist(), seen.cens[:3].tolist()) == ([0.05, 0.5, 0.95], [-1, 0, 1])


def test_the_laplace_score_of_a_censored_beta_is_exact():
    model = tm.tls(f"y | cens(flag) {AXES}; CTmax ~ 1 + (1 | colony)", detected(), tref=60)
    assert_exact_score(model, np.array([36.2, 1.3, -2, 1.5, 1.5, 0.5, 12]))


def test_a_limit_must_lie_inside_the_range():
    data = detected()
    with pytest.raises(tm.DataError, match="detection limit"):
        tm.tls(f"y | cens(flag) {AXES}", data.assign(y=data.y.where(data.flag >= 0, 0)), tref=60)
