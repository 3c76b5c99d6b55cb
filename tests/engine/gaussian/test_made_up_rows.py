"""Made-up rows give the likelihood of the real ones."""

import numpy as np
import pytest

import tlsmixed as tm
from tlsmixed.engine.gaussian import made_up_rows

FORMULAS = {
    "one row a trait": ("latent(0 + trait | site, d=2)", 1),
    "replicates": ("latent(0 + trait | site, d=1) + indep(0 + trait | unit)", 3),
    "unstructured": ("dep(0 + trait | site) + indep(0 + trait | unit)", 2),
}


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_fit_does_not_depend_on_them(name, reml, monkeypatch):
    rng, (terms, replicates) = np.random.default_rng(0), FORMULAS[name]
    site, unit, trait = np.indices((700 // replicates, replicates, 5)).reshape(3, -1)
    x, effects = rng.normal(size=700)[site], rng.normal(size=(700, 5)) @ rng.normal(0.5, 0.5, (5, 5))
    value = 1e3 ** (trait - 2.0) * (50 + x + effects[site, trait] + rng.normal(size=len(x)))
    data = {"site": site, "unit": site * replicates + unit, "trait": trait.astype(str), "x": x}
    data["value"] = np.where(rng.random(len(x)) < 0.01, np.nan, value)

    def fit():
        return tm.glmm(f"value ~ 0 + trait + trait:x + {terms}", data).fit_quietly(reml=reml)

    res = fit()
    assert res.fit.marginal._sums.few.repeats.missing.sum() > 100
    monkeypatch.setattr(made_up_rows, "_LEAST_ROWS", np.inf)
    plain = fit()
    own, expected = res.fit.objective(res.fit.start), plain.fit.objective(res.fit.start)
    np.testing.assert_allclose(own.value, expected.value, rtol=1e-11)
    for part in ("gradient", "information"):
        np.testing.assert_allclose(getattr(own, part), getattr(expected, part), rtol=1e-7, atol=1e-6)
    np.testing.assert_allclose(res.params, plain.params, rtol=1e-5)
    np.testing.assert_allclose(res.fittedvalues, plain.fittedvalues, rtol=1e-7)
