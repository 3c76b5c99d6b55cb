"""A new response is read as the data's own column was."""

import numpy as np
import pandas as pd
import pytest

import tlsmixed as tm

RNG = np.random.default_rng(0)
TEMPS = np.repeat([34.0, 36, 38], 6)
MINUTES = pd.Series(np.round(60 * 10 ** ((36 - TEMPS) / 4 + RNG.normal(0, 0.1, 18))), index=range(100, 118))


@pytest.mark.parametrize("resolution", ["s", "ns"])
@pytest.mark.parametrize(("unit", "minutes"), [("minutes", 1), ("hours", 60)])
def test_durations_are_converted_to_the_models_unit(unit, minutes, resolution):
    times = pd.to_timedelta(MINUTES, "min").dt.as_unit(resolution)
    res = tm.tls(
        "t ~ temp(temp)", {"t": times.to_numpy(), "temp": TEMPS}, "lognormal", tref="1h", time_unit=unit
    ).fit()
    for doubled in ((2 * times).to_numpy(), list(2 * times), [t.to_pytimedelta() for t in 2 * times]):
        np.testing.assert_allclose(res.model.with_response(doubled).endog, 2 * MINUTES / minutes)
    shift = res.refit((10 * times).to_numpy()).params["CTmax.Intercept"] - res.params["CTmax.Intercept"]
    assert shift == pytest.approx(np.exp(res.params["log_z.Intercept"]), rel=1e-5)


def test_every_spelling_of_a_response_gives_one_model():
    model = tm.glmm("y ~ x", pd.DataFrame({"y": MINUTES > 60, "x": TEMPS}), "binomial")
    new = pd.Series(RNG.integers(0, 2, 18), MINUTES.index)
    shuffled = new.sample(frac=1, random_state=0)
    as_categories = pd.Series(pd.Categorical(new, [1, 0]), new.index)
    for each in (
        new > 0,
        (new > 0).astype("boolean"),
        new.astype(str),
        as_categories,
        shuffled,
        shuffled.to_frame(),
    ):
        np.testing.assert_array_equal(model.with_response(each).endog, new)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (pd.to_timedelta(MINUTES, "min"), "no time unit"),
        (pd.Timestamp("2020-01-01") + pd.to_timedelta(MINUTES, "min"), "dates"),
        (["1,5"] * 18, "not a plain number"),
        (MINUTES.astype("Float64").mask(MINUTES > 100), "not finite"),
        (np.ma.masked_greater(MINUTES.to_numpy(), 100), "not finite"),
        (MINUTES.reset_index(drop=True).to_frame(), "index does not match"),
        (np.ones((18, 2)), "shape"),
    ],
)
def test_an_ambiguous_response_is_refused(response, message):
    with pytest.raises(tm.DataError, match=message):
        tm.glmm("y ~ x", pd.DataFrame({"y": MINUTES, "x": TEMPS})).with_response(response)
