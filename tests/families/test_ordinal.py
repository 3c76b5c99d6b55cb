import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm

LABELS = ["none", "slight", "rare", "bad", "dead"]


@pytest.fixture(scope="module")
def data():
    rng, g = np.random.default_rng(1), np.arange(150) // 10
    x, f = rng.normal(size=150), np.resize(["a", "b", "c"], 150)
    latent = x + (f == "b") + rng.normal(size=15)[g] + rng.logistic(size=150)
    y = np.select([latent < -1, latent < 0.5, latent < 2], [1, 2, 4], 5)
    y[np.abs(latent - 0.5).argmin()] = 3  # a category with one row
    return pd.DataFrame(
        {"x": x, "f": f, "g": g, "y": y, "label": pd.Categorical.from_codes(y - 1, LABELS, True)}
    )


@pytest.fixture(scope="module")
def res(data):
    return tm.glmm("label ~ x + f + (1 | g)", data, "ordinal").fit()


@pytest.mark.parametrize(
    ("link", "law"), [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)]
)
@pytest.mark.parametrize("slope", [1, 5])
def test_density_is_a_difference_of_the_distribution_function(data, link, law, slope):
    cuts = np.array([-np.inf, -1, 0.5, 0.5001, 2, np.inf])
    x = data.x.clip(-1, 1) * (0.8 if link == "cloglog" else 4)
    lower, upper = (cuts[data.y + k] - slope * x for k in (-1, 0))
    expected = np.where(lower > 0, law.sf(lower) - law.sf(upper), law.cdf(upper) - law.cdf(lower))
    model = tm.glmm("y ~ x + (1 | g)", data.assign(x=x), "ordinal", link).fit_quietly(nagq=1).model
    assert model.loglike([slope, 0, *cuts[1:-1]]) == pytest.approx(np.log(expected).sum(), rel=1e-8)


@pytest.mark.parametrize(
    "formula", ["y ~ 0 + f + x", "I(2 * y - 7) ~ I(x + 2000) + f", "y ~ x + f + offset(0 * x + 30)"]
)
def test_codes_origins_and_intercepts_do_not_matter(data, res, formula):
    other = tm.glmm(f"{formula} + (1 | g)", data, "ordinal").fit()
    assert other.diagnostics.empty
    assert other.params["f[T.b]"] == pytest.approx(res.params["f[T.b]"], rel=1e-4)
    assert other.predict(which="probabilities").to_numpy() == pytest.approx(
        res.predict(which="probabilities").to_numpy(), abs=1e-5
    )
    limits = other.get_prediction().conf_int(obs=True)
    assert (
        np.searchsorted(np.unique(other.model.endog), limits) + 1 == res.get_prediction().conf_int(obs=True)
    ).all()


def test_probabilities_give_the_mean_the_variance_and_the_draws(res):
    shares = res.predict(which="probabilities")
    assert list(shares) == LABELS
    mean = shares @ np.arange(1, 6)
    assert res.fittedvalues.to_numpy() == pytest.approx(mean)
    assert ((res.resid / res.resid_pearson) ** 2).to_numpy() == pytest.approx(
        shares @ np.arange(1, 6) ** 2 - mean**2
    )
    for effects, drawn in ("conditional", "conditional"), ("marginal", "new"):
        draws = res.simulate(400, seed=1, effects=drawn).to_numpy(int).ravel()
        expected = res.predict(which="probabilities", effects=effects).mean()
        assert np.bincount(draws)[1:] / len(draws) == pytest.approx(expected, abs=0.012)


def test_the_bootstrap_keeps_a_rare_category(res):
    boot = res.bootstrap(30, seed=1)
    assert boot.failures == 0
    assert (boot.params.cut3 > boot.params.cut2).all()


def test_a_saved_fit_keeps_its_labels(res, tmp_path):
    res.save(tmp_path / "fit")
    loaded = tm.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(*(each.predict(which="probabilities") for each in (loaded, res)))


def test_a_curve_with_a_held_cutpoint_is_the_linear_model(data):
    line = tm.glmm("y ~ x", data, "ordinal").fit()
    curve = tm.nlmm("label ~ a + b * x", data, {"a": 0, "b": 0.5}, "ordinal", fixed={"cut2": 0}).fit()
    assert curve.llf == pytest.approx(line.llf, abs=1e-7)
    assert curve.params["a.Intercept"] == pytest.approx(-line.params["cut2"], abs=1e-4)
    held = tm.glmm("y ~ x", data, "ordinal", fixed={"cut2": line.params["cut2"]}).fit()
    assert held.llf == pytest.approx(line.llf, abs=1e-7)


def test_cutpoints_alone_are_the_shares_of_the_categories(data):
    res = tm.glmm("y ~ 1", data, "ordinal").fit()
    assert res.params.to_numpy() == pytest.approx(
        stats.logistic.ppf(np.bincount(data.y).cumsum()[1:-1] / 150)
    )


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["low", "high", "mid"] * 10, "no stated order"),
        (pd.Categorical(["low", "high", "mid"] * 10), "no stated order"),
        ([1, 2.5, 3] * 10, "not a whole number"),
        (list(range(30)), "2 to 20 categories"),
        ([2] * 30, "constant"),
    ],
)
def test_refusals(y, message):
    with pytest.raises(tm.DataError, match=message):
        tm.glmm("y ~ 1", {"y": y}, "ordinal")


def test_a_model_without_random_terms_has_a_summary_with_wald_limits_for_its_cutpoints(data):
    res = tm.glmm("y ~ x + f", data, "ordinal").fit()
    cuts = ["cut1", "cut2", "cut3", "cut4"]
    expected = res.confint(cuts, method="wald")[["lower", "upper"]]
    np.testing.assert_allclose(res.conf_int().loc[cuts], expected)
    assert "cut4" in res.summary().as_text()
