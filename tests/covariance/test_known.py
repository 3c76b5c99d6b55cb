"""Known covariances of any rank, against the dense formulas."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tlsmixed as tm
from tlsmixed.covariance import known
from tlsmixed.engine.linalg import cholesky
from tlsmixed.formula import groups
from tlsmixed.numerics import dense

SIZE, FORMULA = 40, "y ~ x + (1 | gr(g, cov=A))"


def genomic(markers):
    counts = np.random.default_rng(0).binomial(2, 0.3, (SIZE, markers))
    centred = counts - counts.mean(axis=0)
    return centred @ centred.T / (0.42 * markers)


TWINS = np.arange(SIZE) // 2
MATRICES = {
    "few markers": genomic(6),
    "centred": genomic(200),
    "twins": (genomic(200) + 0.1 * np.eye(SIZE))[np.ix_(TWINS, TWINS)],
    "rank one": np.outer(*[np.linspace(-1, 2, SIZE)] * 2),
    "a level without variance": np.diag(np.arange(SIZE) / 20),
    "smooth kernel": np.exp(-((np.subtract.outer(*[np.arange(SIZE)] * 2) / 8) ** 2)),
    "nearly singular": genomic(6) + 1e-11 * np.eye(SIZE),
}


def simulated(matrix):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.repeat(np.arange(SIZE), 3), "h": rng.integers(0, 50, 3 * SIZE)})
    data["x"], b = rng.normal(size=len(data)), known.KnownMatrix(matrix).root() @ rng.normal(size=(SIZE, 2))
    eta = 1 + (0.3 + 0.5 * b[data.g, 1]) * data.x + 0.7 * b[data.g, 0] + rng.normal(0, 0.5, 50)[data.h]
    return data.assign(y=rng.normal(eta, 0.5), count=rng.poisson(np.exp(eta)))


def fit(matrix, data, formula=FORMULA, family="gaussian", **options):
    return tm.glmm(formula, data, family, context={"A": pd.DataFrame(matrix)}).fit_quietly(**options)


@pytest.mark.parametrize("name", MATRICES)
def test_a_gaussian_fit_has_the_dense_likelihood_and_blups(name):
    matrix, data = MATRICES[name], simulated(MATRICES[name])
    res = fit(matrix, data, f"{FORMULA} + (0 + x | gr(g, cov=A)) + (1 | h)", reml=False)
    g, h, x = (data[each].to_numpy() for each in "ghx")

    def covariance(sds):
        between = matrix[np.ix_(g, g)] * (sds[0] ** 2 + sds[1] ** 2 * np.outer(x, x))
        return between + sds[2] ** 2 * np.equal.outer(h, h) + sds[3] ** 2 * np.eye(len(g))

    def llf(p):
        return stats.multivariate_normal.logpdf(data.y, p[0] + p[1] * x, covariance(p[2:]))

    p = res.params.to_numpy()
    assert res.converged
    assert res.llf == pytest.approx(llf(p), abs=1e-5)
    assert all(llf(p + step) < llf(p) + 1e-6 for step in 0.003 * np.vstack([np.eye(6), -np.eye(6)]))
    gain = np.linalg.solve(covariance(p[2:]), p[2] ** 2 * matrix[g]).T
    effects = res.ranef().query("group == 'g' and term == 'Intercept'")
    assert_allclose(effects["estimate"], gain @ (data.y - p[0] - p[1] * x), atol=1e-4)
    assert_allclose(effects["cond_sd"] ** 2, p[2] ** 2 * np.diag(matrix - gain @ matrix[g]), atol=1e-5)


@pytest.mark.parametrize("name", MATRICES)
def test_a_count_fit_has_laplaces_likelihood_in_the_matrixs_own_axes(name):
    matrix, data = MATRICES[name], simulated(MATRICES[name])
    res = fit(matrix, data, "count" + FORMULA[1:], "poisson", nagq=1)
    intercept, slope, sd = res.params
    z, u, y = sd * known.KnownMatrix(matrix).root()[data.g], np.zeros(SIZE), data["count"].to_numpy()
    for _ in range(60):
        mean = np.exp(intercept + slope * data.x.to_numpy() + z @ u)
        hessian = np.eye(SIZE) + z.T * mean @ z
        u += np.linalg.solve(hessian, z.T @ (y - mean) - u) / 2
    assert res.converged
    laplace = stats.poisson.logpmf(y, mean).sum() - (u @ u + np.linalg.slogdet(hessian)[1]) / 2
    assert res.llf == pytest.approx(laplace, abs=1e-4)


@pytest.mark.parametrize("stored", [lambda k: k.round(6), lambda k: k.astype(np.float32)])
def test_rounding_does_not_make_a_singular_matrix_invalid(stored):
    matrix, data = genomic(6), simulated(genomic(6))
    assert np.linalg.eigvalsh(stored(matrix).astype(float))[0] < -1e-8
    assert fit(stored(matrix), data).llf == pytest.approx(fit(matrix, data).llf, abs=1e-3)


def test_twins_are_one_level_in_all_that_follows_a_fit(tmp_path):
    data = simulated(MATRICES["twins"])
    res = fit(MATRICES["twins"], data, calibration="none")
    merged = fit(MATRICES["twins"][::2, ::2], data.assign(g=data.g // 2), calibration="none")
    res.save(tmp_path / "fit")
    for each in (res, tm.load(tmp_path / "fit")):
        pd.testing.assert_frame_equal(each.confint(), merged.confint(), rtol=1e-3)
        assert_allclose(*(k.get_prediction().summary_frame()["mean_se"] for k in (each, merged)), rtol=1e-3)
    draws = res.simulate(400, seed=1).groupby(data.g.to_numpy()).mean().T.corr().to_numpy()
    assert draws[0, 1] > 0.5 > abs(draws[1, 2])


def test_a_large_matrix_is_added_whole_and_old_factors_are_worked_out_again(monkeypatch):
    matrix, formula = genomic(200) + 0.1 * np.eye(SIZE), f"count{FORMULA[1:]} + (1 | h)"
    plain = fit(matrix, simulated(matrix), formula, "poisson", nagq=1)
    monkeypatch.setattr(known.DensePrecision, "is_dense", True)
    for module, name, value in [(cholesky, "_LARGE", 0), (cholesky, "_BUDGET", 0), (dense, "_WHOLE", 8)]:
        monkeypatch.setattr(module, name, value)
    large = pickle.loads(pickle.dumps(fit(matrix, simulated(matrix), formula, "poisson", nagq=1)))
    pd.testing.assert_series_equal(large.params, plain.params, rtol=1e-6)
    pd.testing.assert_frame_equal(large.ranef(), plain.ranef(), rtol=1e-5)
    assert len(cholesky._LargeCholesky._kept) <= 1


def test_a_fit_needs_memory_for_four_such_matrices(monkeypatch):
    size, rng = 900, np.random.default_rng(1)
    matrix = 0.9 ** np.abs(np.subtract.outer(*[np.arange(size)] * 2)) + 0.1
    data = pd.DataFrame({"g": range(size), "x": rng.normal(size=size)})
    data["y"] = np.linalg.cholesky(matrix) @ rng.normal(size=size) + rng.normal(size=size)
    fit(matrix[:50, :50], data.head(50))
    monkeypatch.setattr(cholesky, "_LARGE", 0)
    monkeypatch.setattr(cholesky, "_BUDGET", 0)
    tracemalloc.start()
    try:
        fit(matrix, data)
        assert tracemalloc.get_traced_memory()[1] < 4.5 * matrix.nbytes
    finally:
        tracemalloc.stop()


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr(groups, "MAX_KNOWN", SIZE - 1)
    with pytest.raises(tm.DataError, match=r"'g' has 40 levels.*at most 39"):
        fit(genomic(6), simulated(genomic(6)))
