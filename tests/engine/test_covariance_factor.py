import numpy as np
import pytest

import tlsmixed as tm
from tlsmixed.engine.covariance_factor import _triangle_curvature


@pytest.mark.parametrize("smallest", [0.5, 1e-4])
def test_the_slope_in_a_covariance_is_recovered_from_that_in_its_factor(smallest):
    rng = np.random.default_rng(1)
    data = dict(zip("yxz", rng.normal(size=(3, 60)), strict=True), g=np.arange(60) % 10)
    (places,) = tm.glmm("y ~ (x + z | g)", data).likelihood.problem.covariance._correlated.values()
    root = np.tril(rng.normal(size=(3, 3)), -1) + np.diag([1.0, smallest, 0.7])
    falling = (half := rng.normal(size=(3, 3))) @ half.T
    at = places.rows, places.columns
    in_variances, curvature = _triangle_curvature(places, root[at], (-2 * falling @ root)[at], root[at])
    np.testing.assert_allclose(in_variances, -falling.diagonal()[places.rows], rtol=1e-6)
    np.testing.assert_allclose(curvature[:3, :3], 2 * falling, rtol=1e-6)
