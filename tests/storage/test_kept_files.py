"""Files of every format version still give the figures that they gave when they were saved."""

import json

import numpy as np
import pytest
from kept import FOLDER, figures

import tlsmixed as tm
from tlsmixed.storage.archive import VERSION

FILES = sorted(FOLDER.glob("version_*/*.tlsmixed"))


def test_every_version_is_kept():
    assert {path.parent.name for path in FILES} == {f"version_{k + 1}" for k in range(VERSION)}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_file_gives_its_figures_even_when_saved_again(path, tmp_path):
    then, loaded = json.loads((path.parent / "figures.json").read_text())[path.stem], tm.load(path)
    loaded.save(tmp_path / "again")
    for now in map(figures, (loaded, tm.load(tmp_path / "again"))):
        assert list(now) == list(then)
        as_numbers = (np.array(list(each.values()), dtype=float) for each in (now, then))
        np.testing.assert_allclose(*as_numbers, rtol=1e-3, atol=1e-6)


def old(name):
    return tm.load(FOLDER / "version_1" / f"{name}.tlsmixed")


def test_an_old_beta_fit_keeps_its_margin_and_says_so():
    res = old("clipped_beta")
    assert (res.model.endog == res.model.design.frame.y.clip(0.001, 0.999)).all()
    assert "beta_clipped" in list(res.diagnostics["code"])
    assert res.model.fit_quietly().llf == pytest.approx(res.llf)


def test_an_old_formula_is_shown_as_it_would_be_written_today():
    formula = "y ~ (0 + x) + f + 1 + ((x - 1) + 1 | g); log_sigma ~ (0 + x) + 1"
    assert old("bracketed_zero").model.formula == formula


@pytest.mark.parametrize("name", ["summaries", "padded_ids", "exp10", "bracketed_zero"])
def test_an_old_fit_predicts_its_own_rows(name):
    res = old(name)
    np.testing.assert_allclose(res.predict(res.model.design.frame.head(3)), res.fittedvalues.head(3))


def test_refits_in_other_units_give_the_limits_that_they_gave():
    then = [[0.0074019, 0.0081926], [0.0005028, 0.0011802], [1237.2524689, 2128.9134105]]
    np.testing.assert_allclose(old("small_beta_bootstrap").confint()[["lower", "upper"]], then, rtol=1e-3)
