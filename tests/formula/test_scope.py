import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("name", ["C", "Q", "np", "I", "time", "z", "class", "a b", "a.b", "größe", "a|b"])
def test_awkward_names(linear, data, name):
    data = data.rename(columns={"d": name})
    for quoted in (f"`{name}`", f"Q('{name}')"):
        design = linear(f"np.sqrt({quoted}) ~ {quoted} + C(age):I(np.log({quoted})) + (1 | {quoted})", data)
        assert_allclose(design.response.value, np.sqrt(data[name]))
        assert_allclose(design.fixed["mu"].matrix[:, 2:].sum(axis=1), np.log(data[name]))
        assert design.fixed["mu"].names[2].startswith("C(age)[2]:I(np.log(")
        assert design.random[0].group == name
        centred = linear(f"y ~ center({quoted})", data).fixed["mu"].at([{name: 0.0}])
        assert_allclose(centred.matrix, [[1, -data[name].mean()]])


def test_callers_variables_are_copied_masked_and_pickled(linear, data):
    data.loc[100, "x"] = np.nan
    w, shift, expected = np.arange(24.0), [2.0], data.x[1:] ** 2 + 2
    context = {"w": w, "shift": shift, "square": lambda v: v**2, "numpy": np, "x": 0, "center": 1, "other": 2}
    design = linear("y ~ w + numpy.add(square(x), shift[0]) + center(d)", context=context)
    new = data.assign(w=w.copy())
    w[:], shift[0], data.loc[:, "y"] = 0, 99, 0
    design = pickle.loads(pickle.dumps(design))
    assert set(design.captured) == {"shift", "square", "numpy"}
    assert design.response.value.min() > 0
    assert_allclose(design.fixed["mu"].matrix[:, 1:3].T, [np.arange(1, 24), expected])
    assert_allclose(design.new_rows(new, groups=False).fixed["mu"].matrix, design.fixed["mu"].matrix)


def test_a_series_that_is_only_summarised_is_no_column(linear, data):
    design = linear("y ~ 0 + I(x - every.mean())", data.head(9), context={"every": data.x})
    assert_allclose(design.fixed["mu"].matrix[:, 0], data.x.head(9) - data.x.mean())
