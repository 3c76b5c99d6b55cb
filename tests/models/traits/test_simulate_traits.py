"""The simulator of sites, species and traits draws what it says."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tlsmixed.models.traits.simulate_traits import simulate_traits


def test_moments_are_those_asked_for():
    loadings = np.array([0.9, 0.7, -0.5])
    data = simulate_traits(5000, means=[0, 1, 2], unique_sd=[0.2, 0.5, 0.8], lv_slopes=0.5, seed=1)
    wide = data.pivot(index=["site", "species", "x"], columns="trait", values="value")
    assert len(wide) / 5000 == pytest.approx(4, abs=0.06)
    assert_allclose(wide.mean(), [0, 1, 2], atol=0.05)
    assert_allclose(wide.groupby("site").var().mean(), 0.7**2, atol=0.02)
    left = wide - 0.5 * np.outer(wide.index.get_level_values("x"), loadings)
    assert_allclose(left.cov(), np.outer(loadings, loadings) + np.diag([0.53, 0.74, 1.13]), atol=0.06)


@pytest.mark.parametrize(
    "options",
    [{"unique_sd": [1, 2]}, {"within_sd": -1}, {"species_per_site": 13}, {"phylo_sd": 1}, {"trials": 5}],
)
def test_impossible_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulate_traits(**options)
