"""``ar1(time | g)``: a first-order autoregression. Effects a whole number of steps apart have ``rho^gap``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.by_distance import ByDistance
from tlsmixed.covariance.correlated_points import Points
from tlsmixed.covariance.declarations import CovarianceParameter
from tlsmixed.covariance.markov import Gaps, Markov


def _power(atanh_rho: float, gaps: Floats) -> tuple[Floats, Floats]:
    rho = np.tanh(atanh_rho)
    return rho**gaps, gaps * rho ** np.maximum(gaps - 1, 0) * (1 - rho * rho)


class Autoregressive(ByDistance):
    parameter = CovarianceParameter("rho", "correlation", (-1.0, 1.0))
    is_discrete = True
    other_coordinates = (-2.0, -1.0, 1.0, 2.0)

    @classmethod
    def correlation(cls, points: Points, options: Mapping[str, Any]) -> Markov:
        gaps = Gaps.of(points)
        return Markov(points, _power, np.arctanh(0.5 ** (1 / gaps.typical)), gaps=gaps)

    def bounds(self) -> tuple[float, float]:
        most = np.arctanh(np.exp(-np.exp(-super().bounds()[1])))
        return -most, most


STRUCTURE = Autoregressive
