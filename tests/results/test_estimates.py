"""A posterior answers a fit's calls. Each answer is held against the same quantity from its draws."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from assays import AXES
from scipy import special, stats

import tlsmixed as tm
from tlsmixed.models import figure_groups
from tlsmixed.results import inference
from tlsmixed.results.residuals import quantile_residuals

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
SHORT = {"draws": 150, "chains": 2, "tune": 100, "pilot": 0, "seed": 1}
LIMITS = ["estimate", "lower", "upper"]
SHARES = [0.5, 0.1, 0.9]  # those limits, at an alpha of 0.2


@pytest.fixture(scope="module")
def assay():
    data = tm.simulate_tls(n_groups=8, sd_ctmax=0.7, replicates=1, seed=1)
    data["line"] = np.where(data["colony"].isin(data["colony"].unique()[:4]), "a", "b")
    formula = f"{AXES}; CTmax ~ line + (1 | colony)"
    return tm.tls(formula, data, "binomial", time_unit="minutes").sample(**SHORT)


@pytest.fixture(scope="module")
def performance():
    temp = np.repeat(np.arange(8.0, 39, 3), 4)
    rate = (temp - 5) ** 2 * (40 - temp) / 1000 + np.random.default_rng(1).normal(0, 0.2, len(temp))
    return tm.tpc("rate ~ temp(temp)", {"temp": temp, "rate": rate}).sample(**SHORT)


@pytest.fixture(scope="module")
def traits():
    return tm.glmm("value ~ 0 + trait + dep(0 + trait | site)", tm.simulate_traits(30, seed=1)).sample(
        **SHORT
    )


def survival(post, line, temp, duration, effect=0.0):
    """The curve at each draw, written out."""
    draws = post.draws_of([f"CTmax[line={line}]", "z", "low", "up", "k"])
    ctmax, z, low, up, k = draws.to_numpy().T
    return low + (up - low) * special.expit(-k * (np.log10(duration / 60) - (ctmax + effect - temp) / z))


def band_at(collection, x):
    vertices = collection.get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x), 1]
    return heights.min(), heights.max()


@pytest.mark.parametrize("model", ["", "TLS", "TPC", "Trait"])
def test_a_posterior_has_a_fits_methods_with_its_arguments(model):
    shared, fit, posterior = (getattr(tm, model + kind) for kind in ("Estimates", "Results", "Posterior"))
    assert issubclass(fit, shared) and issubclass(posterior, shared)
    names = {name for name, _ in inspect.getmembers(shared, inspect.isfunction) if name[0] != "_"}
    assert {name for name in dir(fit) if name.startswith("plot")} <= names
    for name in names:
        assert inspect.signature(getattr(fit, name)) == inspect.signature(getattr(posterior, name))


@pytest.mark.parametrize(("name", "kind"), [("assay", "TLS"), ("performance", "TPC"), ("traits", "Trait")])
def test_it_is_of_its_models_class_also_from_a_file(name, kind, request, tmp_path):
    post = request.getfixturevalue(name)
    post.save(tmp_path / "posterior")
    for each in (post, tm.load(tmp_path / "posterior"), pickle.loads(pickle.dumps(post))):
        assert type(each) is getattr(tm, f"{kind}Posterior")
        assert type(each.reference) is getattr(tm, f"{kind}Results")
        table = each.confint(alpha=0.2)
        assert table.index.equals(post.reference.confint(method="wald").index)
        np.testing.assert_allclose(table[LIMITS].T, post.draws_of(table.index).quantile(SHARES), rtol=1e-6)


def test_tdt_is_of_the_draws_under_any_method(assay):
    table, (ctmax, z) = assay.tdt(time=600, alpha=0.2), assay.draws_of(["CTmax[line=b]", "z"]).to_numpy().T
    np.testing.assert_allclose(table[LIMITS].iloc[1], np.quantile(ctmax - z, SHARES))
    assert set(table["method"]) == {"credible"}
    pd.testing.assert_frame_equal(assay.tdt(time=600, alpha=0.2, method="wald"), table)
    with pytest.raises(ValueError, match="method must be"):
        assay.tdt(method="hdi")


def test_means_and_contrasts_are_of_the_draws(assay):
    at = {"temp": 36, "duration": 45}
    first, second = (survival(assay, line, **at) for line in "ab")
    table = assay.means("line", at, alpha=0.2)
    np.testing.assert_allclose(table[LIMITS].T, np.quantile([first, second], SHARES, axis=1))
    np.testing.assert_allclose(table["std_error"], np.std([first, second], axis=1, ddof=1))
    for ratio, draws in ((False, first - second), (True, first / second)):
        row = assay.contrasts(by="line", at=at, ratio=ratio, alpha=0.2).iloc[0]
        np.testing.assert_allclose(row[LIMITS].astype(float), np.quantile(draws, SHARES))
        assert row["prob_greater"] == np.mean(first > second)
        assert "pvalue" not in row


def test_slopes_population_means_and_the_coefficients_are_of_the_draws(assay):
    below, above = (survival(assay, "a", temp=temp, duration=45) for temp in (35.999, 36.001))
    at = {"line": "a", "temp": 36, "duration": 45}
    slopes = assay.slopes("temp", at=at, alpha=0.2)[LIMITS].iloc[0]
    np.testing.assert_allclose(slopes, np.quantile((above - below) / 0.002, SHARES), rtol=1e-4)
    draws = assay.get_prediction(pd.DataFrame([at]), effects="marginal").draws[0]
    means = assay.means(at=at, alpha=0.2, effects="marginal")[LIMITS].iloc[0]
    np.testing.assert_allclose(means, draws.quantile(SHARES), rtol=1e-6)
    table = assay.summary_frame(0.2)
    assert table.index.equals(assay.reference.params.index)
    np.testing.assert_allclose(table[LIMITS].T, assay.draws_of(table.index).quantile(SHARES))


def test_a_level_that_some_draws_cannot_attain_has_no_interval(assay):
    level = assay.draws["up"].median()
    with pytest.warns(tm.IdentificationWarning, match="no value in 50% of the draws"):
        row = assay.confint(f"LT[line=a, temp=36, survival={level}]").iloc[0]
    assert row[LIMITS].isna().all() and row["lower_status"] == "unavailable"


def test_a_held_parameter_is_fixed_in_tables_and_figures():
    data = tm.simulate_tls(seed=1)
    model = tm.tls(AXES, data, "binomial", tref=60, fixed={"low": 0})
    post = model.sample({"z": tm.priors.Fixed(4)}, **SHORT)
    table = post.confint(["low", "z", "CTmax"])
    assert list(table["lower_status"]) == ["fixed", "fixed", "crossed"]
    np.testing.assert_allclose(post.predict(data[:2], "parameters")[["low", "z"]], [[0, 4]] * 2)
    assert np.isfinite(post.plot_surface().axes[0].collections[0].get_array()).all()


def test_predictions_are_posterior_means_whatever_the_batches(assay, monkeypatch):
    monkeypatch.setattr(inference, "_MOST_VALUES", 70)
    colony = assay.ranef()["level"][0]
    row = {"line": ["a", "a"], "temp": [36, np.nan], "duration": 45, "colony": colony}
    sd = assay.draws["sd(CTmax.Intercept|colony)"].to_numpy()
    normal = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None]
    effects = {
        "typical": 0.0,
        "conditional": assay.main.effects[0][..., 0, 0].ravel(),
        "marginal": sd * normal,
    }
    for whose, effect in effects.items():
        draws = np.atleast_2d(survival(assay, "a", 36, 45, effect)).mean(axis=0)
        np.testing.assert_allclose(assay.predict(row, effects=whose), [draws.mean(), np.nan], rtol=1e-4)
        prediction = assay.get_prediction(row, whose)
        np.testing.assert_allclose(prediction.predicted_mean, [draws.mean(), np.nan], rtol=1e-4)
        np.testing.assert_allclose(prediction.se_mean[0], draws.std(ddof=1), rtol=1e-3)
        np.testing.assert_allclose(prediction.conf_int(alpha=0.2)[0], np.quantile(draws, SHARES[1:]), 1e-4)
    assert assay.predict(row, "parameters")["z"][0] == pytest.approx(assay.draws["z"].mean())


def test_the_thermal_figures_are_of_the_draws(assay):
    at = {"line": "b"}
    (ax,) = assay.plot_survival(at=at, levels=[36], effects="typical", alpha=0.2).axes
    time, mean = ax.lines[0].get_xydata()[30]
    draws = survival(assay, "b", 36, time)
    np.testing.assert_allclose(
        [mean, *band_at(ax.collections[0], time)], [draws.mean(), *np.quantile(draws, SHARES[1:])]
    )

    (ax,) = assay.plot_tdt(at=at, alpha=0.2).axes
    (temp, time), (ctmax, z) = (
        ax.lines[0].get_xydata()[5],
        assay.draws_of(["CTmax[line=b]", "z"]).to_numpy().T,
    )
    np.testing.assert_allclose(
        [time, *band_at(ax.collections[0], temp)], np.quantile(60 * 10 ** ((ctmax - temp) / z), SHARES)
    )

    mesh = assay.plot_surface(at=at).axes[0].collections[0]
    assert mesh.get_array()[30, 50] == pytest.approx(
        survival(assay, "b", *mesh.get_coordinates()[30, 50]).mean()
    )


def test_a_curve_averaged_over_groups_takes_draws_from_end_to_end(assay, monkeypatch):
    monkeypatch.setattr(figure_groups, "_MOST_DRAWS", 14)  # every 23rd of the 300
    time, mean = assay.plot_survival(at={"line": "b"}, levels=[36]).axes[0].lines[0].get_xydata()[20]
    draws = assay.get_prediction({"line": ["b"], "temp": 36, "duration": time}, "marginal").draws
    assert mean == pytest.approx(draws[0][::23].mean())


def test_the_figures_of_any_model_are_of_the_draws(assay):
    (ax,) = assay.plot_ranef(alpha=0.2).axes
    table = assay.ranef(0.2).sort_values("median")
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], table[["lower", "upper"]])
    np.testing.assert_allclose(ax.lines[1].get_xdata(), table["median"])

    (ax,) = assay.plot_confidence_eye("z", 0.2).axes
    lens = ax.collections[0].get_paths()[0].vertices[:, 0]
    np.testing.assert_allclose([lens.min(), lens.max()], assay.draws["z"].quantile(SHARES[1:]))
    assert ax.get_title() == "80% credible intervals"

    assert stats.kstest(quantile_residuals(assay._inference, 1)[1], "norm").pvalue > 0.05


def test_the_performance_curve_is_of_the_draws(performance):
    (ax,) = performance.plot_performance(alpha=0.2).axes
    temp, mean = ax.lines[0].get_xydata()[80]
    low, high, peak, a, b = performance.draws_of(["Tmin", "Tmax", "rmax", "alpha", "beta"]).to_numpy().T
    x = (temp - low) / (high - low)
    draws = peak * ((x / a) ** a * ((1 - x) / (1 - a)) ** (1 - a)) ** (a * (1 - a) / b**2)
    np.testing.assert_allclose(
        [mean, *band_at(ax.collections[0], temp)], [draws.mean(), *np.quantile(draws, SHARES[1:])]
    )


def test_the_trait_tables_are_of_the_draws(traits):
    between, within = traits.draws_of(["sd(trait[t1]|site)", "sigma"]).to_numpy().T ** 2
    np.testing.assert_allclose(
        traits.repeatability(alpha=0.2)[LIMITS].iloc[0], np.quantile(between / (between + within), SHARES)
    )
    table = traits.correlations(alpha=0.2)
    np.testing.assert_allclose(table[LIMITS].T, traits.draws[table.index].quantile(SHARES))
    (ax,) = traits.plot_correlations(alpha=0.2).axes
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], table[["lower", "upper"]])


def test_loadings_and_communalities_are_of_the_draws():
    formula = "value ~ 0 + trait + latent(0 + trait | site) + indep(0 + trait | site_species)"
    post = tm.glmm(formula, tm.simulate_traits(30, seed=1)).sample(**SHORT)
    loadings, unique = (post.draws.filter(regex=f"^{name}").to_numpy() for name in ("loading", "unique_sd"))
    standardised = loadings / np.hypot(loadings, unique)
    np.testing.assert_allclose(post.loadings()[1], loadings.mean(axis=0))
    np.testing.assert_allclose(
        post.communality(alpha=0.2)[LIMITS].T, np.quantile(standardised**2, SHARES, axis=0)
    )
    np.testing.assert_allclose(
        [bar.get_width() for bar in post.plot_loadings().axes[0].patches], standardised.mean(axis=0)
    )
