import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from assays import AXES, MIXED, colonies, species, species_data, survival
from scipy import stats

import tlsmixed as tm


def curve_of(result, rows, shift=0.0):
    names = ["CTmax", "z", "k", "low", "up"]
    ctmax, *others = result.confint(names, method="wald")["estimate"]
    return survival(rows, ctmax + shift, *others)


def test_predictions_for_a_known_a_typical_and_the_average_colony():
    result, new = colonies(), pd.DataFrame({"temp": [34, 38], "duration": [45, 200]}, index=["p", "q"])
    blup, sd = result.random_effects["c03"].iloc[0], result.params["sd(CTmax.Intercept|colony)"]
    shifts = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000, 0, sd)[:, None]
    assert result.predict(new).index.tolist() == ["p", "q"]
    np.testing.assert_allclose(result.predict(new), curve_of(result, new))
    np.testing.assert_allclose(result.predict(new.assign(colony="c03")), curve_of(result, new, blup))
    np.testing.assert_allclose(
        result.predict(new, effects="marginal"), curve_of(result, new, shifts).mean(axis=0), atol=1e-5
    )
    parameters = result.predict({"colony": ["c03"]}, which="parameters")
    assert parameters.loc[0, "CTmax"] == pytest.approx(result.params["CTmax.Intercept"] + blup)


def test_any_subset_of_the_fitted_rows_gives_their_fitted_values():
    for result in (colonies(), species()):
        rows = result.model.design.frame.iloc[[100, 3, 3, 7]]
        pd.testing.assert_series_equal(result.predict(rows), result.fittedvalues.loc[rows.index])


def test_unseen_levels_and_incomplete_rows():
    new = pd.DataFrame({"temp": [34, np.nan], "duration": 45, "colony": "new", "species": "new"})
    for result in (colonies(), species()):
        with pytest.raises(tm.DataError, match="new"):
            result.predict(new)
    expected = [colonies().predict(new, effects="typical")[0], np.nan]
    np.testing.assert_array_equal(colonies().predict(new, allow_new_levels=True), expected)
    with pytest.raises(tm.DataError, match="needs the column 'colony'"):
        colonies().predict(new.drop(columns="colony"), effects="conditional")


def test_a_negative_duration_cannot_be_predicted():
    with pytest.raises(tm.DataError, match="negative"):
        colonies().predict({"temp": [34], "duration": [-5]})


def test_residuals_and_simulations_have_the_models_moments():
    result = colonies()
    draws = result.simulate(2000, seed=1, effects="conditional") / 20
    np.testing.assert_allclose(draws.mean(axis=1), result.fittedvalues, atol=0.015)
    np.testing.assert_allclose(draws.std(axis=1), result.resid / result.resid_pearson, rtol=0.15)
    fresh = result.simulate(2000, seed=1)
    np.testing.assert_allclose(fresh.mean(axis=1) / 20, result.predict(effects="marginal"), atol=0.03)
    pd.testing.assert_frame_equal(fresh.iloc[:, :3], result.simulate(3, seed=1))


def test_a_refit_is_a_fresh_fit():
    response = colonies().simulate(1, seed=2)[0]
    fresh = tm.tls(MIXED, colonies().model.design.frame.assign(survived=response), tref=60).fit()
    pd.testing.assert_series_equal(
        colonies().refit(response.sample(frac=1, random_state=0)).params, fresh.params
    )
    with pytest.raises(tm.DataError, match="exceeds"):
        colonies().refit(response + 1)


def test_a_result_owns_its_data_and_never_changes():
    data = species_data()
    result = tm.tls(AXES + "; CTmax + z ~ species", data, tref=60).fit()
    data.loc[:, ["temp", "survived"]] = 0
    params = result.params
    params.iloc[0], params.index.name = 0.0, "edited"
    with pytest.raises(AttributeError):
        result.params = params
    for copy in (result, pickle.loads(pickle.dumps(result))):
        pd.testing.assert_series_equal(copy.params, species().params)
        pd.testing.assert_series_equal(copy.resid, species().resid)
        pd.testing.assert_frame_equal(copy.confint("z"), species().confint("z"))


def test_the_summary():
    data = colonies().model.design.frame.assign(temp=lambda d: d["temp"].mask(d.index < 3))
    result = tm.tls(MIXED, data, tref=60).fit()
    text = str(result.summary())
    order = [
        text.index(part) for part in ("\nCTmax ", "\nCTmax.Intercept", "\nsd(CTmax", "3 for missing values")
    ]
    assert order == sorted(order)
    assert f"{result.llf:.3f}" in text
    assert result.aic == pytest.approx(-2 * result.llf + 14)
    assert result.bic == pytest.approx(-2 * result.llf + 7 * np.log(347))


def test_level_names_stay_text():
    data = species_data().replace({"c": r"<b>_5% & $\x"})
    summary = tm.tls(AXES + "; CTmax ~ species", data, tref=60).fit().summary()
    assert r"<b>_5% & $\x" in summary.as_text()
    assert "<b>" not in summary.as_html()
    assert "&lt;b&gt;_5% &amp; " in summary.as_html()
    assert r"\textless{}b\textgreater{}\_5\% \& \$\textbackslash{}x" in summary.as_latex()


def test_a_dropped_result_frees_its_arrays_without_the_collector():
    def fitted():
        result = tm.glmm("y ~ 1 + (1 | g)", {"y": [1, 2, 4, 6, 9, 8], "g": [*"aabbcc"]}).fit_quietly()
        assert result.bse.notna().all()
        return weakref.ref(result.fit.likelihood)

    fitted()  # compiling may hold on to its callers
    gc.disable()
    try:
        assert fitted()() is None
    finally:
        gc.enable()
