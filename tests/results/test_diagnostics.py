import numpy as np
import pandas as pd
import pytest

import tlsmixed as tm


def messages(res, code):
    return res.diagnostics.query("code == @code")["message"].tolist()


def plots(seed):
    rng = np.random.default_rng(seed)
    g = np.repeat(range(6), 8)
    return pd.DataFrame({"g": g, "site": g // 2, "x": rng.normal(size=48), "y": rng.poisson(4, 48)})


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    ("terms", "named"),
    [
        ("C(g) + (1 | g)", "sd(Intercept|g)"),
        ("C(g) + (1 | site)", "sd(Intercept|site)"),
        ("x + C(g) + (1 + x || g)", "sd(Intercept|g)"),
        ("x:C(g) + (1 + x || g)", "sd(x|g)"),
        ("C(site) + (1 | g)", None),
        ("x + C(g) + (0 + x | g)", None),
    ],
)
def test_a_variance_that_the_fixed_terms_absorb_is_named(terms, named, family):
    found = messages(tm.glmm(f"y ~ {terms}", plots(7), family).fit(), "not_identified")
    absorbed = [each.split(": ")[0] for each in found if "fixed terms" in each]
    assert absorbed == ([f"The data do not determine {named}"] if named else [])


@pytest.mark.parametrize(("rank", "words"), [(1, "perfectly correlated"), (2, "has rank 2")])
def test_a_singular_covariance_is_described_by_its_rank(rank, words):
    rng = np.random.default_rng(0)
    loadings = np.array([[1.0, 0.5, 1.5], [0, 1, 1]])[:rank]
    g, pattern = np.repeat(range(20), 4), np.array([[1, 1, 1], [1, -1, 1], [1, 1, -1], [1, -1, -1]])
    z = np.tile(pattern, (20, 1))
    # The noise is orthogonal to every effect, so the groups' coefficients have exactly this rank.
    y = ((rng.normal(size=(20, rank)) @ loadings)[g] * z).sum(axis=1) + 0.2 * z.prod(axis=1) * (-1) ** g
    res = tm.glmm("y ~ a + b + (1 + a + b | g)", {"y": y, "g": g, "a": z[:, 1], "b": z[:, 2]}).fit()
    (message,) = messages(res, "singular_covariance")
    assert words in message
