"""A design that is kept compressed gives the answers of the same design filled in."""

import numpy as np
import pandas as pd
import pytest

import tlsmixed as tm
from tlsmixed.formula import rank
from tlsmixed.numerics import complex_step, sparse_columns
from tlsmixed.numerics.sparse_columns import SparseColumns, compressed, row_keys, stacked
from tlsmixed.numerics.whitening import whiten, whiten_design
from tlsmixed.targets.gradients import Differentiable

LEVELS, ROWS = 70, 840


def design(mean):
    rng = np.random.default_rng(0)
    dummies = rng.permutation(ROWS)[:, None] % LEVELS == np.arange(1, LEVELS)
    return np.column_stack([np.ones(ROWS), rng.normal(mean, 1, ROWS), dummies, rng.integers(0, 2, ROWS)])


@pytest.mark.parametrize("mean", [0, 1e6])
def test_compressed_columns_are_the_whitened_ones(mean):
    matrix, rng = design(mean), np.random.default_rng(1)
    (transform, columns), (expected, full) = whiten_design(compressed(matrix)), whiten(matrix)
    assert isinstance(columns, SparseColumns)
    np.testing.assert_allclose(transform, expected, rtol=1e-7, atol=1e-8 * (1 + mean))
    weights, beta, rows = rng.uniform(size=ROWS), rng.normal(size=len(full)), rng.integers(0, ROWS, 50)
    operations = [
        lambda x: x,
        lambda x: x @ weights,
        lambda x: beta @ x,
        lambda x: x * weights,
        lambda x: x**2,
        lambda x: x[:-1],
        lambda x: x[1:],
        lambda x: x[:, rows],
        lambda x: x.take(rows, axis=1),
        lambda x: stacked([weights[None], x]),
        lambda x: tm.arrays.cross_products(x * weights) / ROWS,
    ]
    for operation in operations:
        np.testing.assert_allclose(np.asarray(operation(columns)), operation(full), atol=1e-6)


def test_a_design_that_would_lose_digits_is_filled_in():
    matrix = design(1e6)
    matrix[:, 0] = 1 - matrix[:, 2:-1].sum(axis=1)  # so no full column takes up the covariate's mean
    columns = whiten_design(compressed(matrix))[1]
    assert isinstance(columns, np.ndarray)
    np.testing.assert_allclose(columns @ columns.T / ROWS, np.eye(len(columns)), atol=1e-7)


@pytest.mark.parametrize("nearly", [0, 1e-9])
def test_a_compressed_design_loses_the_columns_that_a_filled_one_does(nearly):
    matrix = design(37)
    extra = matrix[:, 2:9].sum(axis=1), np.zeros(ROWS), 3 - matrix[:, 1] + nearly * np.sin(np.arange(ROWS))
    matrix = np.column_stack([matrix[:, :5], *extra, matrix[:, 5:]])
    found, expected = rank.find_aliasing(compressed(matrix)), rank.find_aliasing(matrix)
    assert found.dropped.tolist() == expected.dropped.tolist() == ([6, 11] if nearly else [6, 7, 11])
    assert (rank._clear_aliasing(compressed(matrix)) is None) == bool(nearly)
    matrix[::3, 6] = 1
    assert nearly or (found.estimable(compressed(matrix)) == (np.arange(ROWS) % 3 > 0)).all()


def test_keys_tell_the_same_rows_apart():
    matrix = design(0).round()
    own, expected = (np.unique(each, True, axis=0)[1] for each in (row_keys(compressed(matrix)), matrix))
    assert sorted(own) == sorted(expected)


def simulated():
    rng = np.random.default_rng(2)
    f, g = rng.permutation(ROWS) % LEVELS, rng.integers(0, 8, ROWS)
    data = pd.DataFrame({"f": pd.Categorical(f), "g": g, "x": rng.integers(0, 3, ROWS), "n": 12})
    eta = rng.normal(0, 0.5, LEVELS)[f] + 0.3 * data.x + rng.normal(0, 0.5, 8)[g]
    data["block"] = f // 9
    data["y"], data["k"] = rng.normal(eta), rng.binomial(12, 1 / (1 + np.exp(-eta)))
    data["temp"], stress = rng.choice([34.0, 37, 40], ROWS), rng.uniform(-1, 1, ROWS)
    data["time"] = 60 * 10 ** ((37 - data.temp) / 4 + stress)
    data["alive"] = rng.binomial(12, 0.04 + 0.9 / (1 + np.exp(4 * stress - eta)))
    return data


MODELS = {
    "normal": lambda data: tm.glmm("y ~ x + f + offset(x) + (1 | g)", data),
    "sum coding": lambda data: tm.glmm("y ~ 0 + C(f, Sum) + I(x**2) + x", data),
    "binomial": lambda data: tm.glmm("k | trials(n) ~ f + x + (1 | g)", data, "binomial"),
    "ordinal": lambda data: tm.glmm("I(k // 4) ~ f + x + offset(x / 5) + (1 | g)", data, "ordinal"),
    "aliased": lambda data: tm.glmm("y ~ C(block) + f + x + I(2 * x + 1) + (1 | g)", data),
    "survival": lambda data: tm.tls(
        "alive | trials(n) ~ time(time) + temp(temp); CTmax ~ f + (1 | g)", data, tref=60
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_factor_of_many_levels_gives_the_answers_of_its_filled_design(name, monkeypatch):
    def answers():
        res = MODELS[name](simulated()).fit_quietly()
        own = res.get_prediction().summary_frame()
        new = res.get_prediction(simulated(), effects="new").summary_frame()
        return res, [res.llf, res.params, res.bse, res.check().statistic, own, new]

    res, found = answers()
    assert isinstance(res.fit.problem.design, SparseColumns)
    monkeypatch.setattr(sparse_columns, "_LEAST_COLUMNS", np.inf)
    for own, expected in zip(found, answers()[1], strict=True):
        np.testing.assert_allclose(own, expected, rtol=2e-5, atol=1e-6)


def test_a_wide_models_derived_targets_have_the_gradients_of_a_step_in_every_coordinate(monkeypatch):
    for module in ("models.tls.tls_targets", "likelihood.predictors"):
        monkeypatch.setattr(f"tlsmixed.{module}.WIDE", 10)
    formula = "alive | trials(n) ~ time(time) + temp(temp); CTmax + z ~ f"
    res = tm.tls(formula, simulated(), time_unit="minutes").fit_quietly()
    for text in ("T_crit[f=3]", "LT[f=0, temp=36, survival=0.3]", "CTmax[f=9, time=5]"):
        (target,) = res.catalogue.find(text)
        assert isinstance(target.working, Differentiable)
        expected = complex_step.gradient(target.linked, res.fit.x)
        np.testing.assert_allclose(target.linked_gradient(res.fit.x), expected, atol=1e-10)


@pytest.mark.parametrize("terms", ["{t} + I({t}**2) + I({t}**3)", "I({t} + 1e7)"])
def test_the_errors_of_predictions_do_not_depend_on_a_covariates_origin(terms):
    data = simulated().assign(since=np.arange(ROWS) % 11 - 5.0, year=lambda frame: frame.since + 2010)
    fits = [tm.glmm(f"y ~ f + {terms.format(t=name)}", data).fit_quietly() for name in ("year", "since")]
    columns = np.column_stack(
        [pd.get_dummies(data.f), np.vander(data.since, 2 + 2 * ("**" in terms))[:, :-1]]
    )
    leverages = (np.linalg.qr(columns)[0] ** 2).sum(axis=1)
    for res in fits:
        expected = np.sqrt(leverages * (res.resid**2).sum() / (ROWS - columns.shape[1]))
        np.testing.assert_allclose(res.get_prediction().se_mean, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("k | trials(n) ~ f + x + (1 | pair)", "binomial"),
        ("k ~ f + offset(x / 5) + (1 | nest / pair)", "poisson"),
        ("I(k // 4) ~ f + x + (1 + x | nest)", "ordinal"),
    ],
)
def test_quadrature_on_a_compressed_design_has_the_filled_ones_derivatives(formula, family, monkeypatch):
    def answers():
        data = simulated().assign(pair=np.arange(ROWS) // 2, nest=np.arange(ROWS) // 6)
        likelihood = tm.glmm(formula, data, family).likelihood
        marginal = likelihood.objective("quadrature")
        point = marginal(likelihood.start + 0.01, marginal(likelihood.start))
        moves = marginal.modes(point)[0].moves()
        return likelihood.problem.design, [point.value, point.gradient, point.information, moves]

    design, found = answers()
    assert isinstance(design, SparseColumns)
    monkeypatch.setattr(sparse_columns, "_LEAST_COLUMNS", np.inf)
    for own, expected in zip(found, answers()[1], strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-7, atol=1e-7)
