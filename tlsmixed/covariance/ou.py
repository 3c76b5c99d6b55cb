"""``ou(time | g)``: the Ornstein-Uhlenbeck process. Effects at any times have ``exp(-gap / range)``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.by_distance import RANGE, ByDistance
from tlsmixed.covariance.correlated_points import Points
from tlsmixed.covariance.markov import Gaps, Markov


def _exponential(log_range: float, gaps: Floats) -> tuple[Floats, Floats]:
    scaled = gaps * np.exp(-log_range)
    correlation = np.exp(-scaled)
    return correlation, scaled * correlation


class OrnsteinUhlenbeck(ByDistance):
    parameter = RANGE

    @classmethod
    def correlation(cls, points: Points, options: Mapping[str, Any]) -> Markov:
        gaps = Gaps.of(points)
        return Markov(points, _exponential, np.log(2 * gaps.typical), gaps=gaps)


STRUCTURE = OrnsteinUhlenbeck
