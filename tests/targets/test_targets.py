import numpy as np
import pandas as pd
import pytest
from assays import AXES, colonies, species, species_data
from hypothesis import given, settings
from hypothesis import strategies as st

import tlsmixed as tm


def estimate(text, result=None):
    return (result or species()).confint(text, method="wald")["estimate"].iloc[0]


def test_a_bare_name_expands_to_labels_that_read_back():
    table = species().confint("CTmax", method="wald")
    assert table.index.tolist() == ["CTmax[species=a b]", "CTmax[species=c]", 'CTmax[species="d,e"]']
    assert table["estimate"].to_numpy() == pytest.approx([35, 36, 38], abs=0.4)
    pd.testing.assert_frame_equal(species().confint(table.index, method="wald"), table)


def test_arithmetic():
    params = species().params
    z = np.exp(params["log_z.Intercept"])
    expected = {
        "CTmax[species=c] - CTmax[ species = 'a b' ]": params["CTmax.species[T.c]"],
        "z[species=c]/z[species=a b]": np.exp(params["log_z.species[T.c]"]),
        "-z[species=a b]^2 + 1e1": 10 - z**2,
        "2 * (log(z[species=a b]) - log_z[species=a b]) + phi": params["phi"],
        "CTmax.species[T.d,e] + CTmax.Intercept": estimate("CTmax[species='d,e']"),
        "k[species=c]": np.exp(params["log_k.Intercept"]),
    }
    assert {text: estimate(text) for text in expected} == pytest.approx(expected)


def test_a_ratio_gets_its_wald_limits_on_the_log_scale():
    row = species().confint("z[species=c] / z[species=a b]", method="wald").iloc[0]
    assert [row["lower"], row["upper"]] == pytest.approx(
        np.exp(species().conf_int().loc["log_z.species[T.c]"]).tolist()
    )


def test_spaces_in_a_name_are_optional():
    assert estimate("sd(CTmax.Intercept | colony) ** 2", colonies()) == pytest.approx(
        colonies().cov_re.iloc[0, 0]
    )


def test_numeric_covariates_are_at_their_means_unless_set():
    data = species_data().assign(rate=lambda d: d.index % 5)
    result = tm.tls(AXES + "; CTmax ~ species + rate; log_k ~ temp", data, tref=60).fit()
    params = result.params
    assert estimate("k", result) == pytest.approx(
        np.exp(params["log_k.Intercept"] + 36 * params["log_k.temp"])
    )
    assert estimate("log_k[temp=1] - log_k[temp=0]", result) == pytest.approx(params["log_k.temp"])
    assert estimate('CTmax[species=a b, Q("rate")=0]', result) == pytest.approx(params["CTmax.Intercept"])
    with pytest.raises(tm.FormulaError, match=r'Q\("rate"\)'):
        estimate("CTmax[rate=0]", result)


def test_an_empty_cell_is_not_estimable():
    data = species_data().assign(age=lambda d: d.index % 2).query("species != 'c' or age == 0")
    result = tm.tls(AXES + "; CTmax ~ species * C(age)", data, tref=60).fit()
    assert len(result.confint("CTmax", method="wald")) == 5
    with pytest.warns(tm.IdentificationWarning, match="not estimable"):
        row = result.confint("CTmax[species=c, age=1]").iloc[0]
    assert np.isnan(row["estimate"])
    assert row["lower_status"] == row["upper_status"] == "unavailable"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ctmax", "nearest names are: CTmax"),
        ("CTmax[species=x]", "no level 'x'"),
        ("CTmax[sex=F]", "no covariate 'sex'"),
        ("CTmax - z", "must be specific"),
        ("k[species=c, species=c]", "given twice"),
        ("k[survival=0.5]", "does not take survival="),
        ("CTmax[species]", "write pairs"),
        ("(k + 1", "closing bracket"),
        ("1 + 1", "names no parameter"),
        ("__import__('os')", "Unknown target"),
        ("(" * 500 + "k" + ")" * 500, "nested at most"),
    ],
)
def test_bad_targets_are_named(text, message):
    with pytest.raises(tm.FormulaError, match=message):
        species().confint(text)


PIECES = ["CTmax", "k", "z", "phi", "species", "c", "log(", *"[]=,()+-*/^ 1'.\""]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_gives_a_table_or_a_formula_error(text):
    try:
        assert len(species().confint(text, method="wald"))
    except tm.FormulaError as error:
        assert str(error)


def test_every_listed_target_can_be_asked_for():
    for result in (species(), colonies()):
        listed = result.profile_targets().set_index("parm")
        assert result.confint(listed.index, method="wald")["estimate"].tolist() == pytest.approx(
            listed["estimate"].tolist()
        )
        assert listed.index[listed["target_type"] == "direct"].tolist() == result.params.index.tolist()
    assert listed.loc["z", ["target_class", "transformation"]].tolist() == ["curve", "log"]
    assert listed.loc["z", "link_estimate"] == pytest.approx(result.params["log_z.Intercept"])


def test_a_held_target_is_listed_but_not_ready():
    result = tm.tls(AXES, species_data(), tref=60, fixed={"low": 0.0}).fit()
    assert set(result.profile_targets()["parm"]) - set(result.profile_targets(ready_only=True)["parm"]) == {
        "low"
    }
