"""The rate of repair, against its formula."""

import numpy as np
import pytest

import tlsmixed as tm

REPAIR = tm.Repair(r_ref=0.05, ta=8000, t_high=32, tah=1e5, t_low=10, tal=5e4)


def test_the_rate_of_repair_is_sharpe_and_schoolfield_s():
    kelvin = np.array([278.15, 293.15, 308.15])
    inactive = 1 + np.exp(5e4 * (1 / kelvin - 1 / 283.15)) + np.exp(1e5 * (1 / 305.15 - 1 / kelvin))
    expected = 0.05 * np.exp(8000 * (1 / 293.15 - 1 / kelvin)) / inactive
    np.testing.assert_allclose(REPAIR.rate([5, 20, 35]), expected)


@pytest.mark.parametrize(
    "options", [{"r_ref": -1}, {"t_ref": 293.15}, {"t_low": 5}, {"t_low": 9, "tal": 1, "t_high": 8, "tah": 1}]
)
def test_impossible_repair_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tm.Repair(**{"r_ref": 0.1} | options)
