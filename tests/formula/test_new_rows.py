import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlsmixed.errors import DataError


@pytest.mark.parametrize(
    "right",
    ["1", "f + x", "center(x) * f", "bs(x, df=4) + C(age, Sum)", "poly(d, 2) + C(x > 0)", "x + I(2 * x)"],
)
@pytest.mark.parametrize("rows", [[], [5], [20, 3, 3]])
def test_fitted_rows_are_coded_as_before(thermal, data, right, rows):
    design = thermal(f"CTmax ~ {right} + offset(scale(d)) + (center(x) | f/g)")
    new = design.new_rows(data.iloc[rows], groups=True)
    assert_allclose(new.fixed["CTmax"].matrix, design.fixed["CTmax"].matrix[rows], atol=1e-12)
    assert_allclose(new.fixed["CTmax"].offset, design.fixed["CTmax"].offset[rows])
    assert new.fixed["CTmax"].estimable.all()
    assert_array_equal(new.covariates["time"], design.covariates["time"][rows])
    assert_array_equal(new.trials, design.response.trials[rows])
    for coded, block in zip(new.random, design.random, strict=True):
        assert_allclose(coded.matrix, block.matrix[rows])
        assert_array_equal(coded.codes, block.codes[rows])


@pytest.mark.parametrize("right", ["f", "f * x", "C(age)", "C(age // 2)"])
def test_an_unseen_fixed_level_raises(linear, right):
    with pytest.raises(DataError, match=r"did not see|outside its levels"):
        linear(f"y ~ {right}").new_rows({"f": "new", "age": 4, "x": 0}, groups=False)


@pytest.mark.parametrize("right", ["age", "age * x"])
@pytest.mark.parametrize("age", [6, 6.0, "6"])
def test_a_categorical_given_as_numbers_is_recast(linear, data, right, age):
    design = linear(f"y ~ {right}", data.astype({"age": "category"}))
    assert design.new_rows({"age": age, "x": 0}, groups=False).fixed["mu"].matrix[0, :2].tolist() == [1, 1]


def test_incomplete_rows_are_marked(thermal):
    design = thermal("CTmax ~ center(x) + (1 | g)")
    new = design.new_rows({"x": [1, None, 2], "d": 1, "temp": [30, 31, np.nan], "g": None}, groups=False)
    assert new.complete.tolist() == [True, False, False]
    assert (len(new.index), len(new.fixed["CTmax"].matrix), len(new.random[0].matrix)) == (3, 1, 1)
    assert new.trials is None
    assert new.random[0].codes is None


def test_axes_are_needed_only_if_asked_for(thermal):
    design = thermal("CTmax ~ f")
    assert design.new_rows({"f": "a"}, groups=False, covariates=False).covariates == {}
    with pytest.raises(DataError, match="lack 'd', 'temp'"):
        design.new_rows({"f": "a"}, groups=False)


def test_unseen_groups(linear, data):
    design = linear("y ~ (1 | f/g)", subset=(data.f != "a") | (data.g != 1))
    new = {"f": ["a", "a", "z"], "g": [2, 1, 1]}
    rows = design.new_rows(new, groups=True, allow_new_levels=True)
    assert [each.codes.tolist() for each in rows.random] == [[0, 0, -1], [0, -1, -1]]
    with pytest.raises(DataError, match=r"index 0: a:1\). Pass allow_new_levels"):
        design.new_rows({"f": "a", "g": 1}, groups=True)


def test_an_ambiguous_id_is_not_guessed(linear):
    design = linear("y ~ (1 | g)", {"y": [1, 2, 3], "g": ["01", "1", "2"]})
    codes = design.new_rows({"g": [1, 2, "02"]}, groups=True, allow_new_levels=True).random[0].codes
    assert codes.tolist() == [-1, 2, -1]


def test_has_groups(linear, data):
    design = linear("y ~ (1 | f) + (1 | g)")
    assert design.has_groups(data)
    assert not design.has_groups(data[["x"]])
    assert not linear("y ~ f + (1 | f:g)").has_groups(data[["f"]])
    with pytest.raises(DataError, match="'f' but not 'g'"):
        design.has_groups(data[["f"]])
