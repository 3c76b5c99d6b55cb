"""The largest of several t statistics, against scipy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from tlsmixed.intervals.simultaneous import dunnett, tukey


@pytest.mark.parametrize(("levels", "df"), [(2, 5.0), (3, 1.0), (5, 7.5), (40, 12.0), (200, np.inf)])
def test_tukeys_is_the_studentised_range(levels, df):
    t, dfs = np.array([0.0, 1.0, 3.0, 5.5]), np.full(4, df)
    found = 2 * special.stdtr(df, -t) * tukey(levels).multiple(t, dfs)
    assert_allclose(found, stats.studentized_range.sf(np.sqrt(2) * t, levels, df), 1e-5)
    critical = -special.stdtrit(df, tukey(levels).alpha(0.05, dfs)[0] / 2)
    assert_allclose(stats.studentized_range.sf(np.sqrt(2) * critical, levels, df), 0.05, 1e-5)


@pytest.mark.parametrize(("shared", "tolerance"), [(0.0, 5e-4), (0.5, 3e-3)])
def test_dunnetts_is_the_multivariate_t(shared, tolerance):
    """Five unequal groups. With a covariate's `shared` error, Hsu's approximation is no longer exact."""
    rng = np.random.default_rng(1)
    slope = shared * rng.normal(size=4) / 3
    covariance = np.diag(1 / np.array([3, 5, 12, 30])) + 1 / 6 + np.outer(slope, slope)
    reach = -special.stdtrit(9, dunnett(covariance).alpha(0.05, np.array([9.0])) / 2) * np.sqrt(
        covariance.diagonal()
    )
    covered = stats.multivariate_t(shape=covariance, df=9).cdf(
        reach, lower_limit=-reach, maxpts=40_000, random_state=rng
    )
    assert_allclose(covered, 0.95, atol=tolerance)
