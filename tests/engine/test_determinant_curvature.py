"""The closed form of Laplace's observed information, against differences of its gradient."""

import numpy as np
import pandas as pd
import pytest

import tlsmixed as tm
from tlsmixed.engine.newton import observe


def simulated(rows=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {name: rng.integers(0, size, rows) for name, size in {"f": 17, "g": 8, "h": 40}.items()}
    )
    data = data.assign(x=rng.normal(size=rows), n=6, temp=rng.choice([34.0, 37, 40], rows))
    effects = rng.normal(0, 0.7, (3, 40))
    eta = effects[0, data.g] + effects[1, data.g] * data.x + effects[2, data.h]
    stress = rng.uniform(-1, 1, rows)
    data["time"] = 60 * 10 ** ((37 - data.temp) / 4 + stress)
    return data.assign(
        k=rng.binomial(6, 1 / (1 + np.exp(-eta))),
        alive=rng.binomial(6, 0.05 + 0.9 / (1 + np.exp(4 * stress - eta))),
    )


@pytest.mark.parametrize(
    ("entry", "formula", "options"),
    [
        (tm.glmm, "k | trials(n) ~ C(f) + x + (1 | g)", {"family": "binomial"}),
        (tm.glmm, "k | trials(n) ~ C(f) + x + (x | g) + (1 | h)", {"family": "binomial"}),
        (tm.tls, "alive | trials(n) ~ time(time) + temp(temp); CTmax ~ C(f) + (1 | h)", {"tref": 60}),
    ],
)
def test_it_is_what_central_differences_add_to_a_points_information(entry, formula, options, monkeypatch):
    fit = entry(formula, simulated(), **options).fit_quietly(nagq=1).fit
    point, among = fit.optimum.point, fit.optimum.free & fit.problem.is_mean
    assert fit.marginal.missing_information(point) is not None
    found = observe(fit.marginal, point, among, 1e-4)[0] - point.information
    monkeypatch.setattr(fit.marginal, "missing_information", lambda point: None)
    expected = (
        sum(observe(fit.marginal, point, among, size)[0] for size in (1e-3, -1e-3)) / 2 - point.information
    )
    block = np.ix_(among, among)
    np.testing.assert_allclose(found[block], expected[block], atol=1e-4 * np.abs(expected[block]).max())
