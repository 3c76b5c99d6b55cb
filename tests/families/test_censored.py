"""Censored measurements against scipy's distribution functions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm

# name -> the intercept, the other parameters, and the distribution that they define
CASES = {
    "gaussian": (1.5, [0.1], stats.norm(1.5, 0.1)),
    "student_t": (1.5, [0.1, 3.5], stats.t(3.5, 1.5, 0.1)),
    "lognormal": (0.4, [0.1], stats.lognorm(0.1, scale=np.exp(0.4))),
    "gamma": (0.4, [40], stats.gamma(40, scale=np.exp(0.4) / 40)),
}
# Measured rows; limits near the middle and far into each tail; intervals there too, and a very narrow one.
ROWS = pd.DataFrame(
    [(1.4, 0, np.nan), (1.7, 0, np.nan)]
    + [(limit, flag, np.nan) for limit in (0.1, 1.45, 4.5) for flag in (-1, 1)]
    + [(0.1, 2, 0.2), (1.3, 2, 1.6), (4.0, 2, 4.5), (1.6, 2, 1.6 + 2**-40)],
    columns=["y", "flag", "upper"],
).assign(g=np.arange(12) % 3)


@pytest.mark.parametrize("name", CASES)
def test_likelihood_is_the_probability_of_what_was_recorded(name):
    intercept, others, law = CASES[name]
    y, flag, upper = ROWS.to_numpy().T[:3]
    within = np.where(y > 2, law.sf(y) - law.sf(upper), law.cdf(upper) - law.cdf(y))
    within[-1] = law.pdf(1.6) * 2**-40
    expected = np.select([flag == 0, flag == -1, flag == 1], [law.pdf(y), law.cdf(y), law.sf(y)], within)
    model = tm.glmm("y | cens(flag, upper) ~ 1 + (1 | g)", ROWS, name).fit_quietly(nagq=1).model
    assert model.loglike([intercept, 0, *others]) == pytest.approx(np.log(expected).sum(), rel=1e-9)
    params = np.array([intercept, 0.3, *others])
    steps = 1e-5 * np.diag(params)
    numeric = [
        (model.loglike(params + step) - model.loglike(params - step)) / (2 * step.sum()) for step in steps
    ]
    assert model.score(params) == pytest.approx(numeric, rel=1e-4, abs=1e-4)


def test_weights_are_precisions_on_censored_rows_too():
    data = {"y": [-2.0, 0.3, 1, 2], "flag": [-1, 0, 0, 1], "w": [4, 1, 9, 0.25]}
    expected = stats.norm.logcdf(-4) + stats.norm.logpdf([0.3, 3]).sum() + np.log(3) + stats.norm.logsf(1)
    assert tm.glmm("y | cens(flag) + weights(w) ~ 1", data).loglike([0, 1]) == pytest.approx(expected)


def test_a_new_response_is_censored_at_the_same_limits_even_below_zero():
    model = tm.glmm("y | cens(flag) ~ 1", {"y": [-3.0, -3, -2, -1.5, -1], "flag": [-1, -1, 0, 0, 1]})
    new = model.with_response([-2.5, -9, -7, 4, -1.2]).design.response
    assert new.value.tolist() == [-2.5, -3, -3, -1, -1.2]
    assert new.cens.tolist() == [0, -1, -1, 1, 0]


def test_a_curve_is_recovered_from_below_a_detection_limit():
    rng, hours = np.random.default_rng(1), np.linspace(0, 10, 400)
    level = 8 * np.exp(-0.5 * hours) + rng.normal(0, 0.5, 400)
    data = {"y": level.clip(1), "flag": -1 * (level < 1), "hours": hours}
    res = tm.nlmm("y | cens(flag) ~ a * exp(-k * hours)", data, {"a": 5, "k": 0.2}).fit()
    assert (np.abs(res.params - [8, 0.5, 0.5]) < 2.5 * res.bse).all()


@pytest.mark.parametrize(
    ("family", "y", "flag", "error", "message"),
    [
        ("gaussian", [1, 2, 3], [1, 1, 1], tm.DataError, "censored above"),
        ("lognormal", [0, 2, 3], [-1, 0, 0], tm.DataError, "the response is the limit"),
        ("poisson", [1, 2, 3], [-1, 0, 0], tm.FormulaError, "does not take cens"),
        ("gaussian_power", [1, 2, 3], [-1, 0, 0], tm.FormulaError, "does not take cens"),
    ],
)
def test_refusals(family, y, flag, error, message):
    with pytest.raises(error, match=message):
        tm.glmm("y | cens(flag) ~ 1", {"y": y, "flag": flag}, family)
