"""The exponential in plain arithmetic, against the C library's."""

import numpy as np

from tlsmixed.numerics.exponential import WIDEST, exp


def test_it_is_exact_to_rounding():
    halfway = np.log(2) * (np.arange(-5, 5) + 0.5)
    y = np.concatenate([np.linspace(-WIDEST, WIDEST, 2001), halfway, [1e-20, np.nan]])
    np.testing.assert_allclose([exp(each) for each in y], np.exp(y), rtol=1e-15)
