import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlsmixed.errors import DataError


@pytest.mark.parametrize("dtype", [str, "string", "category", object, "Float64", "float32[pyarrow]"])
def test_numbers_are_read_by_value(thermal, data, dtype):
    design = thermal("low ~ np.log(temp)", data.astype({"temp": dtype, "y": dtype, "n": dtype}))
    assert_array_equal(design.covariates["temp"], data.temp)
    assert_array_equal(design.response.value, data.y)
    assert_allclose(design.fixed["low"].matrix[:, 1], np.log(data.temp))
    assert design.variables["temp"].mean == 32.5


@pytest.mark.parametrize("formula", ["temp ~ 1", "I(temp * 2) ~ 1", "y ~ np.log(temp)", "y ~ offset(temp)"])
@pytest.mark.parametrize("cell", ["36,5", "38 C"])
def test_other_text_is_named(linear, data, formula, cell):
    data = data.astype({"temp": str})
    data.loc[105, "temp"] = cell
    with pytest.raises(DataError, match=re.escape(f"plain number in 1 row (index 105: '{cell}')")):
        linear(formula, data)


@pytest.mark.parametrize(
    "formula", ["x ~ 1", "y ~ x", "y ~ np.log(d)", "y ~ (x | g)", "y ~ offset(np.log(d))"]
)
def test_infinities_are_named(linear, data, formula):
    data.loc[103, ["x", "d"]] = np.inf, 0.0
    with pytest.raises(DataError, match=r"not finite in 1 row \(index 103: -?inf\)"):
        linear(formula, data)


@pytest.mark.parametrize(("unit", "factor"), [(None, 1), ("minutes", 60), ("days", 1 / 24)])
def test_timedeltas_take_the_unit(thermal, data, unit, factor):
    timed = data.assign(d=pd.to_timedelta(data.d, unit="h"))
    design = thermal("low ~ d + offset(np.log(d))", timed, time_unit=unit)
    assert_allclose(design.fixed["low"].matrix[:, 1], data.d * factor)
    assert_allclose(design.fixed["low"].offset, np.log(data.d * factor), atol=1e-8)
    assert design.time_unit == (unit or "hours")
    assert_allclose(design.covariates["time"], data.d * factor)
    assert_allclose(design.new_rows(timed, groups=False).covariates["time"], data.d * factor)


def test_a_unit_is_never_guessed(thermal, data):
    design = thermal()
    assert design.time_unit is None
    with pytest.raises(DataError, match="no time unit"):
        design.new_rows(data.assign(d=pd.Timedelta("1h")), groups=False)


def test_reject_names_the_callers_rows(linear):
    design = linear("y ~ 1")
    design.reject(np.zeros(24, dtype=bool), "Odd", str, "Mend it.")
    with pytest.raises(DataError) as error:
        design.reject(np.arange(24) % 20 == 1, "Odd", lambda row: f"at {row}", "Mend it.")
    assert str(error.value) == "Odd in 2 rows (index 101: at 1; index 121: at 21). Mend it."
