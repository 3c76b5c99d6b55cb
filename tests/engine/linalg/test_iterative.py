import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tlsmixed as tm
from tlsmixed.engine.linalg import iterative, lanczos, solver_choice
from tlsmixed.engine.linalg.iterative import IterativePattern
from tlsmixed.numerics import lanes

ROWS = 900
#: Each factor's levels and latents, and how many factors are inside the border.
SHAPES = {
    "two factors": ([(80, 1), (60, 1)], 2),
    "slopes": ([(70, 2), (30, 3)], 2),
    "three factors": ([(80, 1), (60, 1), (9, 2)], 3),
    "a nest": ([(300, 1), (100, 2), (61, 1)], 3),
    "a border": ([(80, 1), (60, 1), (9, 2)], 2),
}


def crossed_matrix(shapes, seed=0):
    """H with its latents in a random order, and each factor's latents."""
    rng, parts, factors = np.random.default_rng(seed), [], []
    places = rng.permutation(sum(levels * width for levels, width in shapes))
    for levels, width in shapes:
        indicators = np.eye(levels)[(np.arange(ROWS) if levels >= 100 else rng.permutation(ROWS)) % levels]
        first = sum(each.size for each in factors)
        factors.append(places[first : first + levels * width].reshape(levels, width))
        parts.append((indicators[:, :, None] * rng.normal(1, 0.7, (ROWS, 1, width))).reshape(ROWS, -1))
    z = np.hstack(parts)[:, np.argsort(places)]
    return np.eye(len(places)) + z.T @ z, factors


def pattern_of(matrix, factors, inner, probes=None):
    entries = np.nonzero(np.tril(matrix))
    pattern = IterativePattern(*entries, factors, inner)
    tail = pattern.incomplete.size - pattern.incomplete.head
    assert tail == sum(each.size for each in factors[:inner] if len(each) < 70)
    pattern.probes = lanes.bundled(np.eye(tail) if probes is None else probes(tail))
    return pattern, entries


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("keeps_basis", [True, False])
def test_a_probe_for_each_latent_gives_dense_algebra(name, keeps_basis, monkeypatch):
    if not keeps_basis:
        monkeypatch.setattr(lanczos, "_KEPT", 0)
    matrix, factors = crossed_matrix(SHAPES[name][0])
    pattern, entries = pattern_of(matrix, factors, SHAPES[name][1])
    solver, sides = pattern.factor(matrix[entries]), np.random.default_rng(1).normal(size=(11, len(matrix)))
    sides[2] = 0
    np.testing.assert_allclose(solver.solve(sides.copy()), np.linalg.solve(matrix, sides.T).T, atol=1e-9)
    assert solver.log_det == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-9)
    np.testing.assert_allclose(solver.inverse(), np.linalg.inv(matrix)[entries], atol=1e-7)
    assert solver.definite


@pytest.mark.parametrize("name", SHAPES)
def test_the_inverse_is_the_gradient_of_a_noisy_determinant(name):
    rng = np.random.default_rng(2)
    matrix, factors = crossed_matrix(SHAPES[name][0])
    pattern, entries = pattern_of(matrix, factors, SHAPES[name][1], lambda tail: rng.normal(size=(3, tail)))
    values, change = matrix[entries], 1e-5 * rng.normal(size=len(entries[0]))
    difference = (pattern.factor(values + change).log_det - pattern.factor(values - change).log_det) / 2
    gradient = pattern.factor(values).inverse() * np.where(entries[0] == entries[1], 1, 2)
    assert gradient @ change == pytest.approx(difference, rel=1e-5)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("shift", [1.5, 100.0])
def test_an_indefinite_matrix_gives_an_uphill_step_and_no_determinant(name, shift):
    matrix, factors = crossed_matrix(SHAPES[name][0])
    matrix -= shift * np.linalg.eigvalsh(matrix)[0] * np.eye(len(matrix))
    pattern, entries = pattern_of(matrix, factors, SHAPES[name][1])
    solver, gradient = pattern.factor(matrix[entries]), np.random.default_rng(3).normal(size=(1, len(matrix)))
    assert solver.solve(gradient.copy())[0] @ gradient[0] > 0
    assert np.isnan(solver.log_det)
    assert not solver.definite


def simulated(family, rows=5000, levels=250, formula="y ~ x + (1 | g) + (1 | h)", slope=0.0):
    rng = np.random.default_rng(4)
    g, h, x = rng.integers(levels, size=rows), rng.integers(levels, size=rows), rng.normal(size=rows)
    eta = 0.5 * x + 0.8 * rng.normal(size=levels)[g] + 0.6 * rng.normal(size=levels)[h]
    eta += slope * x * rng.normal(size=levels)[g]
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))
    return tm.glmm(formula, pd.DataFrame({"y": y, "x": x, "g": g, "h": h}), family)


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(solver_choice, "ALWAYS_EXACT", 100)
    monkeypatch.setattr(solver_choice, "_PASS", 0.01)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_fits_and_profiles_match_the_exact_solver(family):
    model = simulated(family)
    found, exact = model.fit_quietly(), model.fit_quietly(solver="exact")
    assert "iterative" in found.summary().as_text()
    assert "iterative" not in exact.summary().as_text()
    assert found.converged
    assert found.llf == pytest.approx(exact.llf, abs=0.15)
    assert ((found.params - exact.params).abs() < 0.01 * exact.bse).all()
    np.testing.assert_allclose(found.bse, exact.bse, rtol=1e-3)
    np.testing.assert_allclose(found.ranef()["cond_sd"], exact.ranef()["cond_sd"], rtol=1e-3)
    target = "sd(Intercept|h)"
    limits = [each.confint(target)[["lower", "upper"]].to_numpy(float) for each in (found, exact)]
    np.testing.assert_allclose(*limits, atol=0.01 * exact.bse[target])
    assert simulated(family).fit_quietly().llf == found.llf


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize(("most_exact", "tolerance"), [(0, 0.02), (1_000, 1e-3)])
def test_effects_that_share_no_row_get_their_covariance(most_exact, tolerance, monkeypatch):
    monkeypatch.setattr(iterative, "_MOST_EXACT", most_exact)
    model = simulated("gaussian", formula="y ~ x + (1 + x | g) + (1 | h)", slope=0.5)
    found, exact = (model.fit_quietly(solver=solver).fit for solver in ("auto", "exact"))
    assert found.marginal.noise is not None
    places = np.concatenate([each[:40].ravel() for each in exact.conditional.places])
    expected = exact.conditional.block(places)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(found.conditional.block(places) / scale, expected / scale, atol=tolerance)
    between = slice(80), slice(80, None)
    assert found.conditional.block(places)[between].sum() == pytest.approx(expected[between].sum(), rel=0.1)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize("solver", ["auto", "exact"])
def test_a_saved_fit_and_its_refits_keep_their_solver(solver, tmp_path):
    result = simulated("gaussian").fit_quietly(solver=solver)
    result.save(tmp_path / "fit.tlsm")
    opened = tm.load(tmp_path / "fit.tlsm")
    assert opened.llf == pytest.approx(result.llf, abs=1e-7)
    assert opened.fit_options == result.fit_options
    assert opened.refit(result.model.endog).llf == pytest.approx(result.llf, abs=1e-6)
    assert (opened.fit.marginal.noise is None) == (solver == "exact")


def test_a_file_from_before_the_iterative_solver_opens_with_the_exact_one(tmp_path, monkeypatch, request):
    result = simulated("gaussian").fit_quietly()
    record = result._record()
    del record["options"]["solver"]
    monkeypatch.setattr(type(result), "_record", lambda _: record)
    result.save(tmp_path / "fit.tlsm")
    request.getfixturevalue("small_is_large")
    assert tm.load(tmp_path / "fit.tlsm").llf == pytest.approx(result.llf, abs=1e-7)


def test_nested_factors_stay_exact_however_large():
    row = np.arange(16_000)
    data = {"y": np.sin(row) + np.cos(row // 2) + np.sin(row // 8), "a": row // 2, "b": row // 8}
    assert tm.glmm("y ~ 1 + (1 | a) + (1 | b)", data).fit_quietly().fit.marginal.noise is None


def test_an_unknown_solver_is_refused():
    with pytest.raises(ValueError, match="solver must be 'auto' or 'exact', not 'cg'"):
        simulated("gaussian").fit(solver="cg")


@pytest.mark.usefixtures("small_is_large")
def test_a_test_of_a_random_term_is_free_of_the_probes_errors(monkeypatch):
    monkeypatch.setattr(solver_choice, "_NOISE", np.inf)
    models = [
        simulated("gaussian", 1500, 250, f"y ~ x + (1 | g) + ({each} h)") for each in ("1 |", "1 + x ||")
    ]
    found, exact = ([each.fit_quietly(1, solver=solver) for each in models] for solver in ("auto", "exact"))
    assert abs(found[0].llf - exact[0].llf) > 1e-3
    columns = ["llf", "aic", "lr_stat"]
    np.testing.assert_allclose(tm.compare(*found)[columns], tm.compare(*exact)[columns], rtol=0, atol=2e-4)

    monkeypatch.setattr(iterative, "_MOST_EXACT", 0)
    small, large = (simulated("gaussian", 1500, 250, each.formula).fit_quietly(1) for each in models)
    with pytest.warns(tm.IdentificationWarning, match="iterative solver leaves an error"):
        assert large.compare_lr_test(small)[1] > 0
