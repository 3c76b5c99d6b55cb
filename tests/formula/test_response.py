import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlsmixed.errors import DataError


def test_counts_and_weights(linear, data):
    data = data.assign(w=1.0, dead=data.n - data.y)
    data.loc[100, ["y", "n", "dead"]], data.loc[101, "w"] = 0, 0
    for left in ("y | trials(n) + weights(w)", "cbind(y, dead) | weights(w)"):
        design = linear(f"{left} ~ center(x)", data)
        assert design.dropped == {"zero trials": 1, "zero weight": 1}
        assert_array_equal(design.response.trials, np.full(22, 10))
        assert_allclose(design.fixed["mu"].matrix[:, 1].sum(), 0, atol=1e-12)
    assert_array_equal(linear("y | trials(12) ~ 1").response.trials, np.full(24, 12))
    with pytest.raises(DataError, match=r"in 23 rows .*; \.\.\.\)\. Are the two columns swapped"):
        linear("y | trials(n) ~ 1", data.assign(n=0))
    with pytest.raises(DataError, match="'x' is negative"):
        linear("y | weights(x) ~ 1")


@pytest.mark.parametrize("flags", [[0, 1, -1, 2, 2], ["none", "Right", "left", "interval", "2"]])
def test_only_intervals_need_an_upper_end(linear, flags):
    data = {"t": [1.0, 2, 3, 4, 5], "c": flags, "u": [None, None, np.inf, 6, 7]}
    design = linear("t | cens(c, u) ~ 1", data)
    assert_array_equal(design.response.cens, [0, 1, -1, 2, 2])
    assert design.response.upper[3] == 6
    assert design.dropped == {}
    for formula, change, words in [
        ("t | cens(c) ~ 1", {}, "upper ends"),
        ("t | cens(c, u) ~ 1", {"u": 4.5}, "index 4: from 5 to 4.5"),
        ("t | cens(c, u) ~ 1", {"u": [None, None, None, 6, None]}, "'u' is missing.*index 4"),
        ("t | cens(c, u) ~ 1", {"c": 3}, "not a censoring flag"),
    ]:
        with pytest.raises(DataError, match=words):
            linear(formula, data | change)


def test_a_response_has_one_value_a_row(linear):
    with pytest.raises(DataError, match="'x, y'"):
        linear("x, y ~ 1")


@pytest.mark.parametrize("flag", [1, -1, True, "right", 2])
@pytest.mark.parametrize("left", ["t | cens(c, u)", "np.sqrt(t) | cens(c, u)"])
def test_a_censored_row_without_its_time_is_not_dropped(linear, left, flag):
    data = {"t": [1.0, 2, None, None, None], "c": [0, 0, flag, 0, flag], "u": 9, "x": [1, 2, 3, 4, None]}
    with pytest.raises(DataError, match=r"censored in 1 row \(index 2"):
        linear(f"{left} ~ x", data)
    assert linear(f"{left} ~ x", data, subset=[0, 1, 3, 4]).dropped == {"missing values": 2}


def test_a_blank_flag_is_dropped_only_beside_both_kinds(linear):
    for flags in ([1, None, 1, None], [0, None, 0, None]):
        with pytest.raises(DataError, match="If a blank has a meaning"):
            linear("t | cens(c) ~ 1", {"t": [1.0, 2, 3, 4], "c": flags})
    assert linear("t | cens(c) ~ 1", {"t": [1.0, 2, 3, 4], "c": [0, 1, None, 1]}).nobs == 3
    assert linear("t | cens(c) ~ 1", {"t": [1.0, 2, None], "c": [0, 0, None]}).nobs == 2
