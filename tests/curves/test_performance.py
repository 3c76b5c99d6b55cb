"""Every performance curve, against its paper's formula, least squares from the truth and a fine grid."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import tlsmixed as tm
from tlsmixed.curves.performance import performance_curves

FORMULA = "rate ~ temp(temp)"
TEMP = np.repeat(np.arange(4.0, 41, 2), 3)


def quadratic(t, Tmin, Tmax, rmax):
    return 4 * rmax * (t - Tmin) * (Tmax - t) / (Tmax - Tmin) ** 2


def briere(t, a, Tmin, Tmax, b=2):
    return a * t * (t - Tmin) * (Tmax - t) ** (1 / b) * (t > Tmin)


def gaussian(t, rmax, Topt, a):
    return rmax * np.exp(-((t - Topt) ** 2) / (2 * a**2))


def deutsch(t, rmax, Topt, a, Tmax):
    return np.where(t < Topt, gaussian(t, rmax, Topt, a), rmax * (1 - ((t - Topt) / (Tmax - Topt)) ** 2))


def logan(t, a, Tmax, delta, psi=1, b=0):
    return psi * (np.exp(a * t) - np.exp(a * Tmax - (Tmax - t) / delta)) + b


def ratkowsky(t, a, Tmin, b, Tmax):
    return (a * (t - Tmin) * (1 - np.exp(b * (t - Tmax)))) ** 2 * (t > Tmin) * (t < Tmax)


def rosso(t, Tmin, Topt, Tmax, rmax):
    divisor = (Topt - Tmin) * ((Topt - Tmin) * (t - Topt) - (Topt - Tmax) * (Topt + Tmin - 2 * t))
    return rmax * (t - Tmax) * (t - Tmin) ** 2 / divisor * (t > Tmin) * (t < Tmax)


def thomas(t, a, b, centre, width):
    return a * np.exp(b * t) * (1 - ((t - centre) / (width / 2)) ** 2)


def rezende(t, a, Q10, b, c):
    return a * Q10 ** (t / 10) * (1 - c * (t - b) ** 2 * (t > b))


def schoolfield(t, r20, E, Eh, Th, El=1, Tl=-273):
    def factor(energy, reference):
        return np.exp(energy / 8.617333262e-5 * (1 / (reference + 273.15) - 1 / (t + 273.15)))

    return r20 * factor(E, 20) / (1 + factor(Eh, Th) + factor(-El, Tl))


ENZYME = {"r20": 0.6, "E": 0.6, "Eh": 5, "Th": 33}
PAPERS = {
    "quadratic": (quadratic, {"Tmin": 7, "Tmax": 37, "rmax": 1}),
    "briere": (briere, {"a": 5e-4, "Tmin": 9, "Tmax": 37}),
    "briere2": (briere, {"a": 3e-4, "Tmin": 9, "Tmax": 37, "b": 1.4}),
    "gaussian": (gaussian, {"rmax": 1, "Topt": 24, "a": 6}),
    "deutsch": (deutsch, {"rmax": 1, "Topt": 27, "a": 8, "Tmax": 37}),
    "logan6": (logan, {"psi": 0.04, "a": 0.13, "Tmax": 37, "delta": 3.5}),
    "lactin2": (logan, {"a": 0.03, "Tmax": 39, "delta": 3, "b": -1.3}),
    "ratkowsky": (ratkowsky, {"a": 0.05, "Tmin": 5, "b": 0.3, "Tmax": 39}),
    "rosso": (rosso, {"Tmin": 5, "Topt": 29, "Tmax": 37, "rmax": 1}),
    "thomas": (thomas, {"a": 0.15, "b": 0.08, "centre": 22, "width": 30}),
    "rezende": (rezende, {"a": 0.12, "Q10": 2.2, "b": 25, "c": 0.007}),
    "sharpe_schoolfield": (schoolfield, ENZYME),
    "sharpe_schoolfield_full": (schoolfield, ENZYME | {"El": 4, "Tl": 13}),
}
every_curve = pytest.mark.parametrize("curve", PAPERS)


@np.errstate(all="ignore")
def paper(curve, temp, values):
    return np.fmax(PAPERS[curve][0](temp, **values), 0)


def rates(curve):
    return paper(curve, TEMP, PAPERS[curve][1]) + np.random.default_rng(1).normal(0, 0.02, len(TEMP))


@cache
def fitted(curve):
    return tm.tpc(FORMULA, {"temp": TEMP, "rate": rates(curve)}, curve=curve).fit()


def estimates(res, names):
    return dict(zip(names, res.confint(list(names), method="wald")["estimate"], strict=True))


def test_every_curve_has_its_paper():
    assert set(performance_curves()) == {*PAPERS, "flextpc"}


@every_curve
def test_the_fit_is_least_squares_in_the_papers_constants(curve):
    res, truth = fitted(curve), PAPERS[curve][1]

    def residuals(values):
        return paper(curve, TEMP, dict(zip(truth, values, strict=True))) - rates(curve)

    best = optimize.least_squares(residuals, list(truth.values()), x_scale="jac", xtol=1e-12, ftol=1e-12)
    found = estimates(res, truth)
    assert res.converged
    assert (res.resid**2).sum() == pytest.approx(2 * best.cost, rel=1e-6)
    assert_allclose(list(found.values()), best.x, rtol=1e-3)
    assert_allclose(res.fittedvalues, paper(curve, TEMP, found), atol=1e-9)


@every_curve
def test_the_common_targets_are_those_of_a_grid(curve):
    res, grid = fitted(curve), np.arange(-30, 60, 0.001)
    rate = paper(curve, grid, estimates(res, PAPERS[curve][1]))
    within = {share: grid[rate > share * rate.max()][[0, -1]] for share in (0.05, 0.5)}
    at = np.searchsorted(grid, 20.9995)
    expected = {
        "Topt": grid[rate.argmax()],
        "rmax": rate.max(),
        "limit_low": within[0.05][0],
        "limit_high": within[0.05][1],
        "limit_high[fraction=0.5]": within[0.5][1],
        "breadth[fraction=0.5]": np.ptp(within[0.5]),
        "rate[temp=21]": rate[at],
        "Q10[temp=21]": (rate[at + 1] / rate[at - 1]) ** 5000,
    }
    assert estimates(res, expected) == pytest.approx(expected, abs=2e-3)
    wald, profile = (
        res.confint(["Topt", "limit_low", "Q10[temp=21]"], method=m) for m in ("wald", "profile")
    )
    assert_allclose(profile["upper"] - profile["lower"], wald["upper"] - wald["lower"], rtol=0.1)


@every_curve
def test_the_unit_of_temperature_does_not_matter(curve):
    data = {"temp": 32 + 1.8 * TEMP, "rate": rates(curve)}
    res = tm.tpc(FORMULA, data, curve=curve, temp_unit="F").fit()
    topt, low, q10 = estimates(fitted(curve), ["Topt", "limit_low", "Q10[temp=20]"]).values()
    expected = {"Topt": 32 + 1.8 * topt, "limit_low": 32 + 1.8 * low, "Q10[temp=68]": q10}
    assert res.llf == pytest.approx(fitted(curve).llf, abs=1e-5)
    assert estimates(res, expected) == pytest.approx(expected, rel=1e-4)


def test_briere_from_zero_is_the_special_case_of_flextpc():
    data, held = {"temp": TEMP, "rate": rates("briere")}, {"Tmin": 0, "alpha": 0.8, "beta": 0.064**0.5}
    ours = tm.tpc(FORMULA, data, curve="briere", fixed={"Tmin": 0}).fit()
    pd.testing.assert_series_equal(ours.params, tm.tpc(FORMULA, data, fixed=held).fit().params, rtol=1e-5)


def test_counts_out_of_trials_are_beta_binomial_by_default():
    rng, chance = np.random.default_rng(2), 0.8 * paper("rosso", TEMP, PAPERS["rosso"][1])
    hatched = rng.binomial(200, rng.beta(15 * chance + 1e-9, 15 * (1 - chance)))
    res = tm.tpc(
        "y | trials(n) ~ temp(temp)", {"y": hatched, "n": TEMP * 0 + 200, "temp": TEMP}, curve="rosso"
    ).fit()
    p, phi = res.fittedvalues, res.params["phi"]
    assert res.llf == pytest.approx(stats.betabinom.logpmf(hatched, 200, p * phi, (1 - p) * phi).sum())
    assert res.confint("Topt").eval("lower < 29 < upper").item()


def test_counts_may_be_zero_beyond_the_limits():
    eggs = np.random.default_rng(3).poisson(30 * paper("briere", TEMP, PAPERS["briere"][1]))
    res = tm.tpc("eggs ~ temp(temp)", {"eggs": eggs, "temp": TEMP}, "poisson", curve="briere").fit()
    assert res.llf == pytest.approx(stats.poisson.logpmf(eggs, res.fittedvalues).sum())
    assert res.confint(["Tmin", "Tmax"]).eval("lower < [9, 37] < upper").all()


def test_a_rate_needs_its_temperature():
    with pytest.raises(tm.FormulaError, match=r"as in rate\[temp=20\]"):
        fitted("gaussian").confint("rate")
