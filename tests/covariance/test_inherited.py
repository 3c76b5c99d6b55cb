"""Pedigrees and trees in models, against their dense matrices and the mixed-model equations."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from assays import AXES
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

import tlsmixed as tm
from validation.relatives import assay, herd, yule_tree

PEDIGREE = tm.pedigree(herd(5, 40, 4, 10, seed=1))
# Its tips differ in height, it has a polytomy, and inner and outer branches of no length.
ODD = f"((x:0,y:0,z:1)Clade:1,({yule_tree(40, seed=1)[:-1]}:0,w:0.5):2);"
RELATIVES = {"pedigree": PEDIGREE, "tree": tm.phylogeny(ODD), "unscaled tree": tm.phylogeny(ODD, False)}
TERM = "(1 | gr(id, cov=A))"


def simulated(A, rows=2):
    """Rows for all but every fourth member."""
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"id": A.labels.delete(slice(3, None, 4)).repeat(rows)})
    a, b = (A.simulate(0.8, rng)[data.id].to_numpy() for _ in range(2))
    data = data.assign(x=rng.normal(size=len(data)), h=rng.integers(0, 8, len(data)))
    own = rng.normal(0, 0.6, len(data))[np.arange(len(data)) // rows]
    eta = 1 + a + (0.5 + 0.5 * b) * data.x + own + np.sin(data.h)
    return data.assign(y=rng.normal(eta), v=rng.normal(a - b), alive=rng.binomial(1, special.expit(eta - 1)))


def both(A, formula, data, family="gaussian", **options):
    models = (tm.glmm(formula, data, family, context={"A": each}) for each in (A, A.covariance()))
    return [model.fit_quietly(**options) for model in models]


@pytest.mark.parametrize("name", RELATIVES)
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (f"y ~ x + {TERM} + (1 | id) + (1 | h)", "gaussian"),
        ("y ~ x + (1 + x | gr(id, cov=A))", "gaussian"),
        (f"alive ~ x + {TERM}", "binomial"),
    ],
)
def test_sparse_equals_dense(name, formula, family):
    data = simulated(RELATIVES[name])
    sparse, dense = both(RELATIVES[name], formula, data, family)
    assert sparse.converged
    assert sparse.llf == pytest.approx(dense.llf, abs=1e-5)
    assert sparse.fit.nagq == dense.fit.nagq
    for answer in (
        lambda res: res.confint([*res.params.index, "icc", "heritability(id)"], method="wald"),
        lambda res: res.get_prediction(data.head(9)).summary_frame(),
        lambda res: res.get_prediction(data.head(3), effects="new").summary_frame(),
        lambda res: dense.ranef()[["group", "level", "term"]].merge(res.ranef()),
    ):
        assert_frame_equal(answer(sparse), answer(dense), rtol=3e-3, atol=2e-4, check_dtype=False)


@pytest.mark.parametrize("A", [PEDIGREE, tm.phylogeny(yule_tree(60))])
def test_so_it_does_for_several_traits(A):
    formula = "traits(y, v) ~ x + dep(1 | gr(id, cov=A)) + dep(1 | id)"
    fits = both(A, formula, simulated(A, 1))
    assert fits[0].llf == pytest.approx(fits[1].llf, abs=1e-5)
    assert_frame_equal(*(res.phylo_signal(method="wald") for res in fits), rtol=3e-3, atol=2e-4)
    added, other = (fits[0].params[f"sd(trait[v]|{group})"] ** 2 for group in ("gr(id)", "id"))
    share = fits[0].confint("heritability(trait[v]|id)", method="wald").estimate.item()
    assert share == pytest.approx(added / (added + other))


def test_animals_without_data_have_hendersons_blups_and_are_predicted(tmp_path):
    data, A = simulated(PEDIGREE), PEDIGREE.covariance()
    res = tm.glmm(f"y ~ x + {TERM}", data.astype({"id": str}), context={"A": PEDIGREE}).fit()
    intercept, slope, sd, sigma = res.params
    between = sd**2 * A[data.id].to_numpy()
    gain = between @ np.linalg.inv(sd**2 * A.loc[data.id, data.id].to_numpy() + sigma**2 * np.eye(len(data)))
    blups = gain @ (data.y - intercept - slope * data.x)
    res.save(tmp_path / "fit")
    for each in (res, tm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(res))):
        effects = each.ranef().set_index("level").loc[A.index.astype(str)]
        assert_allclose(effects.estimate, blups, atol=1e-6)
        assert_allclose(effects.cond_sd**2, np.diag(sd**2 * A - gain @ between.T), atol=1e-6)
        assert_allclose(each.predict({"id": A.index * 1.0, "x": 0}), intercept + blups, atol=1e-6)
    assert res.confint("heritability(id)").estimate.item() == pytest.approx(sd**2 / (sd**2 + sigma**2))
    assert res.confint("Intercept[id=4]").estimate.item() == pytest.approx(intercept + blups[3])
    with pytest.raises(tm.DataError, match=r"id that the pedigree lacks.*999"):
        res.predict({"id": [999], "x": 0})
    assert res.predict({"id": [999], "x": 0}, allow_new_levels=True).item() == pytest.approx(intercept)


def test_an_inner_node_has_its_ancestral_state(tmp_path):
    A = RELATIVES["unscaled tree"]
    data = simulated(A)
    tm.glmm(f"y ~ {TERM}", data).fit().save(tmp_path / "fit")
    res = tm.load(tmp_path / "fit")
    effects = res.ranef().set_index("level").estimate
    assert effects["Clade"] == pytest.approx(effects["x"], abs=1e-6)  # which is no distance from it
    assert "node2" in effects
    assert res.confint("heritability(id)", method="wald").estimate.isna().all()


def test_nested_models_are_compared_and_data_are_simulated():
    data, A = simulated(PEDIGREE), PEDIGREE
    full, dense = both(A, f"y ~ x + {TERM} + (1 | id)", data)
    small = tm.glmm(f"y ~ x + {TERM}", data).fit()
    assert_allclose(full.compare_lr_test(small), dense.compare_lr_test(small), rtol=1e-4)
    expected = small.params.iloc[2] ** 2 * A.covariance().loc[data.id, data.id].to_numpy()
    drawn = np.cov(small.simulate(2000, seed=1)) - small.params["sigma"] ** 2 * np.eye(len(data))
    assert (drawn * expected).sum() / (expected**2).sum() == pytest.approx(1, abs=0.1)


def test_ctmax_has_a_heritability_from_alive_or_dead():
    data = assay(PEDIGREE, 0.5, seed=1)
    formula = f"{AXES}; CTmax ~ 1 + {TERM}"
    options = {"family": "binomial", "tref": 60, "fixed": {"low": 0, "up": 1}}
    models = (tm.tls(formula, data, context={"A": A}, **options) for A in (PEDIGREE, PEDIGREE.covariance()))
    sparse, dense = (model.fit_quietly() for model in models)
    assert sparse.fit.nagq == "ep"
    assert_allclose(sparse.params, dense.params, rtol=1e-3)
    names = ["sd(CTmax.Intercept|id)", "z", "k", "heritability(id)"]
    sd, z, k, share = sparse.confint(names, method="wald").estimate
    assert share == pytest.approx(sd**2 / (sd**2 + (z / k * np.pi) ** 2 / 3))


def test_an_id_outside_the_pedigree_is_named():
    with pytest.raises(tm.DataError, match="'id' has the id 999, which the pedigree lacks"):
        tm.glmm(f"y ~ {TERM}", simulated(PEDIGREE).replace({"id": {1: 999}}), context={"A": PEDIGREE})


@pytest.mark.parametrize(
    "make", [lambda: tm.phylogeny(yule_tree(3000)), lambda: tm.pedigree(herd(10, 300, 10, 60))]
)
def test_no_dense_matrix_is_formed(make):
    A = make()
    data = simulated(A)
    tm.glmm(f"y ~ x + {TERM}", data.head(400)).fit_quietly()
    tracemalloc.start()
    try:
        tm.glmm(f"y ~ x + {TERM}", data).fit().ranef()
        assert tracemalloc.get_traced_memory()[1] < 8 * 3000**2 / 5
    finally:
        tracemalloc.stop()


def test_the_restricted_likelihood_of_one_binary_record_an_animal_does_not_run_off():
    rng, young = np.random.default_rng(1), np.arange(240)
    data = pd.DataFrame({"id": 1000 + young, "sire": 1 + young // 12, "dam": 101 + young // 4})
    A, x = tm.pedigree(data), rng.normal(size=240)
    values = A.simulate(sd=1.5, seed=rng)[data["id"]].to_numpy()
    data = data.assign(x=x, y=rng.binomial(1, special.expit(0.3 + 0.6 * x + values)))
    model = tm.glmm("y ~ x + (1 | gr(id, cov=A))", data, "binomial", context={"A": A})
    full, restricted = (model.fit_quietly(reml=each).params["sd(Intercept|id)"] for each in (False, True))
    assert full < restricted < 2 * full
