"""The bracketing search, on profiles that are given in closed form."""

import numpy as np
import pytest

from tlsmixed.intervals.bracket import RESOLUTION, Bracket
from tlsmixed.intervals.slices import Slice

CUTOFF = 4.0


class Given:
    """Stands for a slicer, with the estimate at zero and the target within `limit` of it."""

    origin, spread, reach, undetermined, start = 0.0, 1.0, 1.0, False, Slice(0.0, 0.0, 0.0, None)

    def __init__(self, deviance, limit=np.inf):
        self.deviance, self.limit, self.slices = deviance, limit, 0

    def distance(self, value):
        return abs(value)

    def at(self, aim, near, slope, verify=False):
        self.slices += 1
        value = np.clip(aim, -self.limit, self.limit)
        rise = self.deviance(value + 1e-100j)
        return Slice(value, rise.real, -rise.imag / 2e-100, None, stuck=value != aim)

    def search(self, side):
        return Bracket(self, side, CUTOFF, self.start).search()


@pytest.mark.parametrize(("side", "exact"), [(-1, np.log(1 / 3)), (1, np.log(5 / 3))])
def test_a_skewed_profile_is_crossed_in_a_few_slices(side, exact):
    profile = Given(lambda t: (3 * np.expm1(t)) ** 2)
    assert profile.search(side)[:2] == (pytest.approx(exact, abs=1e-7), "crossed")
    assert profile.slices <= 9


def test_a_profile_below_the_cutoff_is_open_or_ends_at_its_limit():
    assert Given(lambda t: 3 * np.tanh(t) ** 2).search(-1)[:2] == (-np.inf, "open")
    assert Given(lambda t: t**2, limit=1.5).search(1)[:2] == (1.5, "limit")


def test_a_jump_ends_the_ridge():
    profile = Given(lambda t: 0.01 * t**2 + 20 * (t.real > 3))
    bracket = Bracket(profile, 1, CUTOFF, profile.start)
    assert bracket.search() is None
    assert 3 * (1 - RESOLUTION) < bracket.inner.value <= 3
