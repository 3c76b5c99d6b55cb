"""The dose along a path, against closed forms."""

import numpy as np
import pytest

from tlsmixed.engine.dose import accumulate, lethal_distance
from tlsmixed.engine.exposure import Exposure, cut


def test_steps_are_cut_where_they_cross_a_temperature():
    stretches = cut(np.array([20.0, 24, 24, 22]), np.ones(3), np.array([21.0, 23, 24]))
    assert stretches.duration.tolist() == [0.25, 0.5, 0.25, 1, 0.5, 0.5]
    assert stretches.end.tolist() == [21, 23, 24, 24, 23, 22]
    assert stretches.stops.tolist() == [0, 3, 4, 6]


def test_a_ramp_has_given_a_dose_of_one_at_its_lethal_distance():
    knots, speed = np.array([30.0, 33, 35, 45]), 2.0
    log_rate = np.array([-5.0, -2, -1, 6])
    (stretch,), (distance,) = lethal_distance(log_rate - np.log(speed), np.diff(knots))
    assert stretch == 2
    path = np.array([30, knots[stretch] + distance])
    exposure = Exposure.of(cut(path, np.diff(path) / speed, knots), knots)
    found = accumulate(exposure, log_rate, np.array([-1.0, 1]), np.ones((2, 4)), np.ones(2))
    assert found.dose == pytest.approx([0, 1])
    assert found.by_cell[0] == pytest.approx((np.exp(-2) - np.exp(-5)) / speed)
