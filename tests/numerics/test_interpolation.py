import numpy as np
import pytest
from scipy import stats

from tlsmixed.intervals.calibration import Calibrated
from tlsmixed.numerics.interpolation import interpolated


@pytest.mark.parametrize("df", [np.geomspace(1, 1e6, 2000), np.linspace(28, 31, 2000), np.full(2000, np.inf)])
def test_many_t_quantiles_are_those_of_each_alone(df):
    df = np.append(df, np.nan)
    np.testing.assert_allclose(Calibrated(np.ones_like(df), df).quantile(0.01), stats.t.isf(0.005, df), 1e-9)


def test_a_function_with_a_corner_is_not_interpolated():
    values = np.linspace(-1, 2, 2000)
    np.testing.assert_array_equal(interpolated(np.abs, values), np.abs(values))
