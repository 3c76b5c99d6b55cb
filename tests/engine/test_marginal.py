import numpy as np
import pandas as pd
import pytest
from assays import AXES, MIXED, numerical_gradient, survival
from scipy import integrate, optimize, stats

import tlsmixed as tm
from tlsmixed.engine import shards
from tlsmixed.engine.marginal import Marginal

TWO = AXES + "; CTmax + log_z ~ 1 + (1 | p | colony)"


def assay(**options):
    data = tm.simulate_tls(n_groups=6, sd_ctmax=1, sd_log_z=0.1, replicates=1, seed=3, **options)
    rng = np.random.default_rng(5)
    return data.assign(x=rng.normal(size=len(data)), tank=rng.integers(4, size=len(data)))


def kinship(labels):
    root = np.random.default_rng(2).normal(size=(len(labels), 3 * len(labels)))
    return pd.DataFrame(root @ root.T / root.shape[1], labels, labels)


A = kinship([f"c0{k}" for k in range(1, 7)])
STRUCTURES = [
    (MIXED, 1),
    (MIXED, 7),
    (TWO, 1),
    (TWO, 4),
    (AXES + "; CTmax ~ x + (1 + x | p | colony); log_z ~ (1 | p | colony); low ~ x", 3),
    (AXES + "; CTmax ~ (1 + x || colony) + (1 | tank); log_z ~ (1 | colony:tank)", 1),
    (AXES + "; CTmax ~ (1 + x | gr(colony, cov=A)) + (1 | colony); log_k ~ x; phi ~ x", 1),
]


@pytest.mark.parametrize(("formula", "nagq"), STRUCTURES)
def test_the_gradient_is_exact(formula, nagq):
    likelihood = tm.tls(formula, assay(), tref=60).likelihood
    objective = likelihood.objective(nagq)
    x = likelihood.start + 0.02 * np.cos(np.arange(len(likelihood.start)))
    point = objective(x, objective(x))
    numerical = numerical_gradient(lambda x: objective(x, point).value, x)
    np.testing.assert_allclose(point.gradient, numerical, rtol=1e-5, atol=1e-4)


def joint(rows, sd):
    """The log density of one colony's rows and its effect."""
    return lambda b: (
        stats.norm.logpdf(b, 0, sd)
        + stats.binom.logpmf(rows["survived"], rows["total"], survival(rows, 36 + b)).sum()
    )


@pytest.fixture(scope="module")
def individuals():
    data = tm.simulate_tls(temps=[33, 35, 37], durations=[60, 120], total=1, n_groups=5, sd_ctmax=1.5, seed=8)
    model = tm.tls(MIXED, data, tref=60, fixed={"low": 0.02, "up": 0.98})
    x = model.likelihood.coordinates(np.array([36, np.log(4), np.log(5), 1.5]))
    return model.likelihood, x, [joint(rows, 1.5) for _, rows in data.groupby("colony")]


def test_one_node_is_laplace(individuals):
    likelihood, x, colonies = individuals
    expected = 0
    for h in colonies:
        mode = optimize.minimize_scalar(lambda b, h=h: -h(b), (-1, 1), tol=1e-12).x
        curvature = (2 * h(mode) - h(mode + 1e-3) - h(mode - 1e-3)) / 1e-6
        expected += h(mode) + np.log(2 * np.pi / curvature) / 2
    assert likelihood.objective(1)(x).value == pytest.approx(expected, abs=1e-5)


def test_many_nodes_are_direct_integration(individuals):
    likelihood, x, colonies = individuals
    grid = np.linspace(-9, 9, 241)
    expected = sum(np.log(integrate.simpson(np.exp([h(b) for b in grid]), x=grid)) for h in colonies)
    assert likelihood.objective(101)(x).value == pytest.approx(expected, abs=1e-5)
    assert abs(likelihood.objective(1)(x).value - expected) > 1e-3


def test_a_product_grid_is_direct_integration():
    data = tm.simulate_tls(temps=[34, 37], durations=[30, 120], total=5, replicates=1, n_groups=3, seed=1)
    model = tm.tls(TWO, data, tref=60, fixed={"low": 0.02, "up": 0.98, "phi": np.inf})
    x = model.likelihood.coordinates(np.array([36, np.log(4), np.log(5), 0.8, 0.2, 0.5]))
    first, second = np.meshgrid(np.linspace(-6, 6, 161), np.linspace(-1.5, 1.5, 161))
    prior = stats.multivariate_normal([0, 0], [[0.64, 0.08], [0.08, 0.04]]).pdf(np.dstack([first, second]))
    expected = 0
    for _, rows in data.groupby("colony"):
        p = survival(rows, 36 + first[..., None], 4 * np.exp(second[..., None]))
        density = stats.binom.pmf(rows["survived"], 5, p).prod(axis=-1) * prior
        expected += np.log(density.sum() * (12 / 160) * (3 / 160))
    assert model.likelihood.objective(25)(x).value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "terms", ["1", "x + (1 | colony)", "(1 | colony / tank)", "(1 | colony) + (1 | tank)"]
)
def test_shards_and_threads_change_nothing(terms, monkeypatch):
    data = assay().sample(frac=1, random_state=0)
    whole = tm.tls(f"{AXES}; CTmax ~ {terms}", data, tref=60).fit()
    monkeypatch.setattr(shards, "SHARD_ROWS", 50)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    cut = tm.tls(f"{AXES}; CTmax ~ {terms}", data, tref=60).fit()
    assert len(cut.fit.marginal.shards) == (1 if "+ (1 | tank)" in terms else 4)
    assert cut.llf == pytest.approx(whole.llf, abs=1e-8)
    pd.testing.assert_series_equal(cut.bse, whole.bse, rtol=1e-3)
    pd.testing.assert_frame_equal(cut.ranef(), whole.ranef(), rtol=1e-3, atol=1e-6)


def test_pooled_rows_give_the_likelihood_of_the_separate_ones():
    data = tm.simulate_tls(seed=1).assign(w=lambda d: 1 + d.index % 3)
    model = tm.tls(
        "survived | trials(total) + weights(w) ~ time(duration) + temp(temp)", data, "binomial", tref=60
    )
    result = model.fit()
    expected = data["w"] @ stats.binom.logpmf(data["survived"], 20, result.fittedvalues)
    assert result.fit.marginal.shards[0].design.shape[1] == len(data) // 3
    assert result.llf == pytest.approx(expected)


def test_a_wide_design_has_the_same_information():
    data = assay().assign(cell=lambda d: d["colony"] + d["tank"].astype(str))
    model = tm.tls(AXES + "; CTmax ~ cell; log_k ~ x", data, tref=60)
    objective, x = model.likelihood.objective(), model.likelihood.start
    numerical = numerical_gradient(lambda x: objective(x).gradient, x)
    np.testing.assert_allclose(objective(x).information, -numerical, rtol=1e-5, atol=1e-3)


def test_a_rejected_point_does_not_poison_the_next():
    likelihood = tm.tls(MIXED, assay(), tref=60).likelihood
    objective = Marginal(likelihood.problem, likelihood.data)
    with np.errstate(all="ignore"):
        wild = objective(likelihood.start + 1e3 * np.eye(len(likelihood.start))[4])
    assert wild.value == -np.inf
    assert objective(likelihood.start, wild).value == pytest.approx(
        objective(likelihood.start).value, abs=1e-8
    )
