import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlsmixed.errors import DataError
from tlsmixed.formula import ModelSyntax, build, parse


def test_one_mask_over_used_columns_comes_before_transforms(linear, data):
    data = data.astype({"g": "Int64", "f": object}).assign(unused=np.nan)
    data.loc[100, "x"], data.loc[101, "g"], data.loc[102, "f"] = np.nan, pd.NA, None
    before = data.copy()
    design = linear("y ~ center(x) + f + (1 | g)", data)
    assert design.dropped == {"missing values": 3}
    assert design.index.equals(data.index[3:])
    assert_allclose(design.fixed["mu"].matrix[:, 1], data.x[3:] - data.x[3:].mean())
    assert list(design.frame) == ["y", "x", "f", "g"]
    pd.testing.assert_frame_equal(data, before)
    with pytest.raises(DataError, match=r"'x' is missing in 1 row \(index 100"):
        linear("y ~ x", data, missing="raise")


def test_own_curve_columns(data):
    design = build(parse("y ~ a * x**2 / k; a ~ f"), data, ModelSyntax({"a": "a", "k": "k"}, columns=("x",)))
    assert_array_equal(design.covariates["x"], data.x)
    assert design.specified == {"a"}
    assert design.fixed["k"].constant
