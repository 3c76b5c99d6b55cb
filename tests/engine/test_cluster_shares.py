"""One pass over all clusters gives what each gives as a problem of its own."""

import numpy as np
import pytest
from catalogue import CATALOGUE

from tlsmixed.engine.cluster_shares import cluster_shares


@pytest.mark.parametrize(
    ("name", "formula", "nagq"),
    [
        ("slopes", "y ~ x + f + (x | g) + (1 | g:f)", 1),
        ("counts", None, 1),
        ("counts", None, 5),
        ("survival", None, 1),
    ],
)
def test_they_are_those_of_each_clusters_own_likelihood(name, formula, nagq):
    example = CATALOGUE[name]
    fit, clusters = example.fit(formula=formula).fit, example.data().g.factorize()[0] // 2
    likelihood, x = fit.likelihood, np.clip(fit.x + 0.02, fit.problem.lower, fit.problem.upper)
    gradients, of_rows, absorbed = cluster_shares(likelihood.marginal.with_rule(nagq), x, clusters)
    block = np.ix_(*[fit.problem.is_mean] * 2)
    for k, gradient in enumerate(gradients):
        own = likelihood.objective(nagq, np.flatnonzero(clusters == k))(x)
        np.testing.assert_allclose(gradient, own.gradient, rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(
            (of_rows - absorbed)[k][block], own.information[block], rtol=1e-3, atol=1e-3
        )


def test_a_linear_models_robust_errors_are_the_same_from_one_pass(monkeypatch):
    example = CATALOGUE["slopes"]
    model = example.entry("y ~ x + f + (x | g)", example.data())
    expected = model.fit_quietly(cov_type="cluster").bse
    monkeypatch.setattr("tlsmixed.likelihood.clusters._MANY_CLUSTERS", 0)
    np.testing.assert_allclose(model.fit_quietly(cov_type="cluster").bse, expected, rtol=1e-6)
