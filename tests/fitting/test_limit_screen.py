"""The limits of many cells, screened together, against a search of every neighbouring region."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm
from tlsmixed.fitting import cusps

TEMP = np.arange(8.0, 42, 3)
FORMULA = "rate ~ temp(temp); Tmax ~ species"


def briere(temp, highest):
    return 0.0063 * temp * np.maximum(temp - 9, 0) * np.sqrt(np.maximum(highest - temp, 0))


def assay(seed, count=5):
    rng = np.random.default_rng(seed)
    rates = briere(TEMP, rng.uniform(32, 40, (count, 1))) + rng.normal(0, 1.0, (count, len(TEMP)))
    names = np.repeat([f"s{k}" for k in range(count)], len(TEMP))
    return pd.DataFrame({"species": names, "temp": np.tile(TEMP, count), "rate": rates.ravel()})


@pytest.mark.parametrize(("seed", "more"), [(1, ""), (2, "; log_rmax ~ species")])
def test_screening_changes_neither_the_fit_nor_its_profiles_nor_its_band(seed, more, monkeypatch):
    def answers():
        result = tm.tpc(FORMULA + more, assay(seed), curve="briere").fit_quietly()
        table = result.confint(
            ["Tmax[species=s1]", "Topt[species=s2]", "rmax[species=s3]"][: 1 if more else 3]
        )
        band = result.get_prediction({"species": ["s1"] * 60, "temp": np.linspace(5, 42, 60)}).band()
        return result.llf, table[["lower", "upper"]].to_numpy(), band

    screened = answers()
    monkeypatch.setattr(cusps, "_MANY_CELLS", 100)
    llf, endpoints, band = answers()
    assert screened[0] == pytest.approx(llf, abs=1e-4)
    np.testing.assert_allclose(screened[1], endpoints, atol=0.01)
    assert np.abs(screened[2] - band).mean() < 0.02  # on average, since the curve ends vertically


def test_a_band_holds_the_curves_of_a_grid_beyond_the_estimated_limit():
    data = assay(3, 1).assign(rate=briere(TEMP, 36.5) + np.random.default_rng(0).normal(0, 1, len(TEMP)))
    result = tm.tpc("rate ~ temp(temp)", data, curve="briere", fixed={"Tmin": 9}).fit(calibration="none")
    estimate, lower, upper = result.confint("Tmax").iloc[0][["estimate", "lower", "upper"]]
    temps = np.array([lower + 0.01, (estimate + upper) / 2, upper + 0.01])
    _, least, most = result.get_prediction({"temp": temps}).band()

    limits, heights = np.arange(34, 39, 0.005)[:, None, None], np.linspace(0.7, 1.3, 200)[:, None]
    squares = ((heights * briere(TEMP, limits) - data["rate"].to_numpy()) ** 2).sum(axis=-1)
    allowed = len(TEMP) * np.log(squares / squares.min()) < stats.chi2.ppf(0.95, 1)
    assert most[1] == pytest.approx((heights * briere(temps[1], limits))[allowed].max(), rel=0.03)
    assert least.tolist() == [0, 0, 0]
    assert most[2] == 0


def test_a_limit_with_a_numeric_covariate_has_a_band_up_to_its_wald_limit():
    data = assay(0).assign(size=lambda rows: rows["species"].str[1].astype(float))
    result = tm.tpc("rate ~ temp(temp); Tmax ~ size", data, curve="ratkowsky").fit_quietly()
    upper = result.confint("Tmax[size=2]", method="wald")["upper"].item()
    mean, _, most = result.get_prediction({"temp": upper + np.array([-0.05, 0.05]), "size": [2, 2]}).band()
    assert mean.tolist() == [0, 0]
    assert most[0] > 0 == most[1]
