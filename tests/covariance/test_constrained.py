"""Held SDs and correlations, against the direct maximum of a dense normal likelihood."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import tlsmixed as tm

EFFECTS, GROUPS, ROWS = ["Intercept", "u", "v", "w"], 40, 8
SDS = [f"sd({name}|g)" for name in EFFECTS]
CORS = {(a, b): f"cor({EFFECTS[a]},{EFFECTS[b]}|g)" for a, b in combinations(range(4), 2)}


def simulated(seed=1):
    rng = np.random.default_rng(seed)
    z = np.dstack([np.ones((GROUPS, ROWS)), rng.normal(size=(GROUPS, ROWS, 3)) * [1, 3, 1] + [1, 0, 0]])
    b = rng.multivariate_normal(np.zeros(4), 0.3 + 0.7 * np.eye(4), GROUPS) * [1.5, 1, 0.3, 0.8]
    eta = (z @ b[..., None]).ravel()
    columns = {name: z[..., k].ravel() for k, name in enumerate(EFFECTS)}
    y, count = rng.normal(2 + eta), rng.poisson(np.exp(1 + eta / 4))
    return pd.DataFrame(columns | {"g": np.arange(GROUPS).repeat(ROWS), "y": y, "count": count})


DATA = simulated()


def dense_loglike(values, size):
    correlations, varies = np.eye(size), [values[name] > 0 for name in SDS[:size]]
    for a, b in combinations(range(size), 2):
        correlations[a, b] = correlations[b, a] = values[CORS[a, b]] * varies[a] * varies[b]
    if np.linalg.eigvalsh(correlations)[0] < -1e-9:
        return -1e4
    z = DATA[EFFECTS[:size]].to_numpy().reshape(GROUPS, ROWS, size) * [values[name] for name in SDS[:size]]
    whole = z @ correlations @ z.swapaxes(1, 2) + values["sigma"] ** 2 * np.eye(ROWS)
    rest = DATA["y"].to_numpy().reshape(GROUPS, ROWS, 1) - values["Intercept"]
    return -(np.linalg.slogdet(2 * np.pi * whole)[1].sum() + (rest * np.linalg.solve(whole, rest)).sum()) / 2


HELD = {
    "the second SD": (2, {SDS[1]: 0.7}),
    "both SDs": (2, {SDS[0]: 1.2, SDS[1]: 0.7}),
    "a correlation": (2, {CORS[0, 1]: -0.4}),
    "a perfect correlation": (2, {CORS[0, 1]: 1}),
    "everything": (2, {SDS[0]: 1.2, SDS[1]: 0.7, CORS[0, 1]: 0.2}),
    "a zero correlation of three": (3, {CORS[0, 2]: 0}),
    "two SDs of three": (3, {SDS[1]: 0.7, SDS[2]: 0.5}),
    "a zero SD and another": (3, {SDS[0]: 0, SDS[2]: 0.5}),
    "a zero SD and its correlation": (3, {SDS[1]: 0, CORS[1, 2]: 0.9}),
    "two zero SDs": (3, {SDS[0]: 0, SDS[1]: 0}),
    "a chain that confines the third": (3, {CORS[0, 2]: 0.75, CORS[1, 2]: 0.75}),
    "an SD and a correlation": (4, {SDS[3]: 1, CORS[1, 2]: 0.5}),
    "two independent pairs": (4, {CORS[a, b]: 0 for a in (0, 1) for b in (2, 3)}),
}


def formula(size, response="y"):
    return f"{response} ~ 1 + (1 + {' + '.join(EFFECTS[1:size])} | g)"


@pytest.mark.parametrize("case", HELD)
def test_it_is_the_direct_maximum(case, tmp_path):
    size, fixed = HELD[case]
    res = tm.glmm(formula(size), DATA, fixed=fixed).fit_quietly(reml=False)
    names = list(res.params.index)
    assert res.converged
    assert not set(fixed) & set(names)

    def misfit(values):
        return -dense_loglike(dict(zip(names, values, strict=True)) | fixed, size)

    assert res.llf == pytest.approx(-misfit(res.params), abs=1e-6)
    bounds = [(-1, 1) if name.startswith("cor") else (0.01, 9) for name in names]
    start = [0.4 if name.startswith("cor") else 1 for name in names]
    assert res.llf == pytest.approx(
        -optimize.minimize(misfit, start, method="SLSQP", bounds=bounds).fun, abs=1e-4
    )
    res.save(tmp_path / "file")
    assert_allclose(tm.load(tmp_path / "file").params, res.params, atol=1e-7)


@pytest.mark.parametrize("case", HELD)
def test_the_unbounded_form_keeps_what_is_held(case):
    size, fixed = HELD[case]
    structure = tm.glmm(formula(size), DATA, fixed=fixed).likelihood.blocks[0].structure
    y = np.random.default_rng(0).uniform(-1, 1, (5, len(structure.coordinates)))
    for j, each in enumerate(structure.unbounded):
        y[:, j] = np.log(fixed[each.name]) if each.name in fixed else y[:, j]
    root, theta = structure.root(y), structure.from_unbounded(y)
    assert_allclose(root @ root.swapaxes(1, 2), structure.matrix(theta), atol=1e-7)
    assert_allclose(structure.to_unbounded(theta[0]), y[0], atol=1e-7)
    values = structure.working(theta, range(len(structure.parameters)))
    for each, value in zip(structure.parameters, values, strict=True):
        if each.name in fixed and (each.kind == "sd" or 0 not in structure.held_sds.values()):
            assert_allclose(value, fixed[each.name] ** (1 + (each.kind == "sd")), atol=1e-7)


@pytest.mark.parametrize(
    ("response", "family", "nagq"),
    [("y", "gaussian", "auto"), *(("count", "poisson", each) for each in (1, 5, "auto"))],
)
def test_a_zero_correlation_is_the_double_bar(response, family, nagq):
    held = tm.glmm(formula(2, response), DATA, family, fixed={CORS[0, 1]: 0}).fit(nagq=nagq)
    plain = tm.glmm(f"{response} ~ 1 + (1 + u || g)", DATA, family).fit(nagq=nagq)
    assert_allclose(held.params, plain.params, rtol=1e-3)
    assert_allclose(held.bse, plain.bse, rtol=5e-3)
    assert_allclose(
        held.ranef()[["estimate", "std_error"]], plain.ranef()[["estimate", "std_error"]], atol=2e-3
    )
    assert_allclose(held.confint()[["lower", "upper"]], plain.confint()[["lower", "upper"]], rtol=5e-3)


def test_a_zero_correlation_is_sampled_as_the_double_bar():
    held = tm.glmm(formula(2), DATA, fixed={CORS[0, 1]: 0}).sample(draws=1000, chains=2, seed=1)
    plain = tm.glmm("y ~ 1 + (1 + u || g)", DATA).sample(draws=1000, chains=2, seed=1)
    for name in SDS[:2]:
        assert np.mean(held.draws_of(name)) == pytest.approx(np.mean(plain.draws_of(name)), abs=0.03)


def test_the_search_is_not_trapped_where_an_sd_is_zero():
    """With a correlation that the data contradict, each SD at zero is a maximum of its own."""
    for first in range(0, GROUPS, 5):
        data = DATA.query(f"{first} <= g < {first + 5}")
        res = tm.glmm(formula(2), data, fixed={CORS[0, 1]: -0.9}).fit_quietly()
        alone = (tm.glmm(f"y ~ 1 + ({effect} | g)", data).fit_quietly() for effect in ("1", "0 + u"))
        assert res.llf > max(each.llf for each in alone) - 1e-6


def test_a_held_correlation_is_a_point_of_its_profile():
    free = tm.glmm(formula(3), DATA).fit(reml=False, calibration="none")
    end = free.confint(CORS[1, 2])["upper"].item()
    held = tm.glmm(formula(3), DATA, fixed={CORS[1, 2]: end}).fit(reml=False, calibration="none")
    assert free.compare_lr_test(held)[1:] == pytest.approx((0.05, 1), abs=2e-4)
    other = tm.glmm(formula(3), DATA, fixed={CORS[0, 1]: 0, SDS[0]: 1}).fit(reml=False)
    with pytest.raises(ValueError, match="no random term"):
        held.compare_lr_test(other)


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({CORS[0, 1]: 1.5}, "outside its range"),
        ({SDS[0]: -1, SDS[1]: 1}, "outside its range"),
        ({CORS[0, 1]: np.nan}, "outside its range"),
        ({CORS[0, 1]: 0.9, CORS[0, 2]: 0.9, CORS[1, 2]: -0.9}, "No positive definite"),
        ({CORS[0, 1]: 1}, "-1 or 1"),
        ({"cor(u,Intercept|g)": 0}, r"can hold only .*cor\(Intercept,u\|g\)"),
    ],
)
def test_impossible_values_are_refused(fixed, message):
    with pytest.raises(ValueError, match=message):
        tm.glmm(formula(3), DATA, fixed=fixed)


@pytest.mark.parametrize(
    ("terms", "name"),
    [
        ("dep(1 | g) + indep(1 | row)", "cor(trait[a],trait[c]|g)"),
        ("dep(1 | g) + indep(1 | row)", "sd(trait[b]|row)"),
        ("latent(1 | g) + indep(1 | row)", "unique_sd(trait[a]|g)"),
        ("latent(1 | row)", "unique_sd(trait[b]|row)"),
        ("dep(1 | row)", "cor(trait[a],trait[b]|row)"),
    ],
)
def test_a_held_parameter_of_traits_is_a_point_of_its_profile(terms, name, tmp_path):
    rng, g = np.random.default_rng(3), np.arange(40).repeat(3)
    traits = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 40)[g] + rng.normal(0, 0.6, (120, 3))
    data, text = (
        pd.DataFrame(traits, columns=[*"abc"]).assign(g=g, row=range(120)),
        f"traits(a, b, c) ~ 1 + {terms}",
    )
    free = tm.glmm(text, data).fit(calibration="none")
    held = tm.glmm(text, data, fixed={name: free.confint(name)["upper"].item()}).fit_quietly()
    assert name not in held.params
    assert 2 * (free.llf - held.llf) == pytest.approx(3.841, abs=5e-3)
    assert held.summary()
    held.save(tmp_path / "file")
    assert tm.load(tmp_path / "file").llf == pytest.approx(held.llf)
