import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm

NULL = {"Intercept": 0.0}


def sample(rng):
    return pd.DataFrame({"y": rng.normal(1, 1, 5)})


def normal_model():
    return tm.glmm("y ~ 1", sample(np.random.default_rng(0)))


def test_a_normal_mean_has_its_textbook_coverage_power_and_width():
    study = tm.coverage(
        normal_model(),
        "Intercept",
        params={"Intercept": 1, "sigma": 1},
        method="wald",
        calibration=["auto", "none"],
        null=0,
        nsim=1000,
        seed=1,
    )
    (_, t), (_, normal) = study.summary().iterrows()
    quantile = stats.t.ppf(0.975, 4)
    assert abs(t["coverage"] - 0.95) < 3 * t["coverage_mcse"]
    assert (
        abs(normal["coverage"] - (1 - 2 * stats.t.sf(1.96 * np.sqrt(0.8), 4))) < 3 * normal["coverage_mcse"]
    )
    assert abs(t["power"] - stats.nct.sf(quantile, 4, np.sqrt(5))) < 3 * t["power_mcse"]
    assert abs(t["mean_width"] - quantile * stats.chi.mean(4) / np.sqrt(5)) < 3 * t["mean_width_mcse"]
    assert abs(t["rmse"] - 5**-0.5) < 3 * t["rmse_mcse"]
    assert abs(t["bias"]) < 3 * t["bias_mcse"]


def test_a_function_gives_the_same_data_sets_as_its_model_and_is_parsed_once():
    built = []

    def build(formula, data):
        built.append(formula)
        return tm.glmm(formula, data)

    common = {"method": "wald", "nsim": 10, "seed": 1}
    first = tm.coverage(sample, formula="y ~ 1", model=build, truth={"Intercept": 1}, **common)
    second = tm.coverage(normal_model(), "Intercept", params={"Intercept": 1, "sigma": 1}, **common)
    pd.testing.assert_frame_equal(first.replicates, second.replicates)
    assert len(built) == 1


def test_refused_data_sets_are_misses():
    def sometimes_constant(rng):
        return {"y": rng.normal(size=5) * (rng.random() < 0.7)}

    study = tm.coverage(sometimes_constant, formula="y ~ 1", model=tm.glmm, truth=NULL, nsim=40, seed=1)
    table = study.summary()
    assert table["failed"].between(0.1, 0.5).all()
    np.testing.assert_allclose(table[["coverage", "too_low", "too_high", "failed"]].sum(axis=1), 1)
    assert study.replicates["note"].str.contains("constant").any()


def test_a_dict_knows_the_truth_of_any_target():
    design = {"n_groups": 4, "sd_ctmax": 0.7, "ctmax": 35, "z": 3, "replicates": 1}
    parm = ["CTmax", "log_z.Intercept", "CTmax - 2 * z", "sd(CTmax.Intercept|colony)", "up"]
    table = tm.coverage(design, parm, method="wald", nsim=20, seed=1).summary()
    np.testing.assert_allclose(table["truth"], [35, np.log(3), 29, 0.7, 0.98])
    assert (table["coverage"] >= 0.75).all()


def test_a_design_of_single_individuals():
    table = tm.coverage({"total": 1, "replicates": 10, "phi": 5}, "CTmax", nsim=3, seed=1).summary()
    assert list(table["truth"]) == [36, 36]
    assert list(table["failed"]) == [0, 0]


def test_a_result_is_its_own_truth_and_a_method_leaves_the_data_sets_alone():
    res = normal_model().fit_quietly()
    common = {"params": {"sigma": 2.0}, "nsim": 6, "nboot": 40, "seed": 1}
    both = tm.coverage(res, method=["bootstrap", "wald"], at_most={("bootstrap", "-"): 2}, **common).summary()
    assert list(both["nsim"]) == [2, 6, 2, 6]
    np.testing.assert_allclose(both["truth"][::2], [res.params["Intercept"], 2])
    pd.testing.assert_frame_equal(both[1::2], tm.coverage(res, method="wald", **common).summary())


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ({"colonies": 3}, {}, "colonies"),
        ({}, {"method": "exact"}, "method"),
        ({}, {"nsim": 0}, "nsim"),
        ({}, {"null": {"CTMAX": 1}}, "CTMAX"),
        ({}, {"options": {"tref": 1}}, "tref"),
        ({}, {"params": NULL}, "params"),
        ({}, {"parm": "zz"}, "zz"),
        (sample, {"formula": "y ~ 1"}, "truth"),
    ],
)
def test_bad_arguments_are_named(source, arguments, message):
    with pytest.raises(ValueError, match=message):
        tm.coverage(source, **arguments)


def test_a_model_needs_every_true_value():
    with pytest.raises(ValueError, match="sigma"):
        tm.coverage(normal_model(), params=NULL)
