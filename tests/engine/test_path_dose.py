"""The dose of a row along its path, against direct integration and against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from tlsmixed.engine.path_dose import PathRows, log_doses, times_to
from tlsmixed.engine.trace_sums import JoinedTraces

TREF = 60.0
RNG = np.random.default_rng(3)
TIME = np.r_[0, np.cumsum(RNG.integers(1, 12, 70))].astype(float)
TEMP = 34 + 4 * np.sin(TIME / 25) + RNG.normal(0, 0.7, len(TIME))
ENTRY, STAY = RNG.uniform(0, 150, 12), RNG.uniform(2, 250, 12)


def joined(time=TIME, temp=TEMP):
    return JoinedTraces(time, temp - temp.max(), np.array([0, len(time)]), np.array([temp.max()]))


def rows(z, repair, entry=ENTRY, trace=0.0, rate=0.0):
    return PathRows(*(np.full(len(entry), each) for each in (trace, entry, 30.0, rate, 36.0, z, repair)))


def jets(z, repair, **path):
    return log_doses(joined(), rows(z, repair, **path), STAY, TREF, True, True)


def direct(temp_at, stay, z, repair):
    """log10 of the highest dose, by the midpoint rule."""
    step = stay / 40_000
    rates = 10 ** ((temp_at((np.arange(40_000) + 0.5) * step) - 36) / z) / TREF
    doses = lfilter([step * np.exp(-repair * step / 2)], [1, -np.exp(-repair * step)], rates)
    return np.log10(doses.max() * (repair * TREF / -np.expm1(-repair * TREF) if repair else 1))


@pytest.mark.parametrize("repair", [0.0, 0.004, 0.1])
def test_doses_are_the_highest_so_far_of_the_integral(repair):
    on_trace = [
        direct(lambda u, e=e: np.interp(e + u, TIME, TEMP), t, 3, repair)
        for e, t in zip(ENTRY, STAY, strict=True)
    ]
    assert_allclose(jets(3.0, repair)[:, 0, 0], on_trace, atol=1e-6)
    on_ramp = [direct(lambda u: 30 + 0.04 * u, t, 3, repair) for t in STAY]
    assert_allclose(jets(3.0, repair, trace=-1.0, rate=0.04)[:, 0, 0], on_ramp, atol=1e-6)


@pytest.mark.parametrize("path", [{}, {"trace": -1.0, "rate": 0.04}])
def test_every_derivative_is_the_difference_of_the_one_before(path):
    centre, h = jets(3.0, 0.02, **path), 1e-6
    is_rising = np.isfinite(centre[:, 1, 0])
    assert path or 2 < is_rising.sum() < 10  # so that peaks, whose time moves, are among them
    for by, move, places in (("z", (h, 0), [1, 3, 4, 6, 7, 8]), ("repair", (0, h / 100), [2, 4, 5, 7, 8, 9])):
        ahead, behind = (jets(3 + s * move[0], 0.02 + s * move[1], **path)[..., :6] for s in (1, -1))
        for part, chosen in ((0, slice(None)), (1, is_rising)):
            slopes = (ahead[chosen, part] - behind[chosen, part]) / (2 * max(move))
            assert_allclose(centre[chosen, part][:, places], slopes, rtol=2e-4, atol=1e-5, err_msg=by)


def test_the_short_way_for_ramps_gives_the_general_one():
    on_ramps = rows(3.0, 0.0, trace=-1.0, rate=0.04)
    short, general = (log_doses(joined(), on_ramps, STAY, TREF, True, each) for each in (False, True))
    assert_allclose(short[..., [0, 1, 3, 6]], general[..., [0, 1, 3, 6]], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("repair", [0.0, 0.02])
@pytest.mark.parametrize("path", [{}, {"trace": -1.0, "rate": 0.04}, {"trace": -1.0}])
def test_times_invert_doses(path, repair):
    found = jets(3.0, repair, **path)
    is_rising = np.isfinite(found[:, 1, 0])
    times = times_to(joined(), rows(3.0, repair, **path), found[:, 0, 0], TREF)
    assert_allclose(times[is_rising], STAY[is_rising], rtol=1e-8)
    is_bounded = not path or (repair and "rate" not in path)
    assert np.isinf(times_to(joined(), rows(3.0, repair, **path), np.full(12, 3.0), TREF)).all() == bool(
        is_bounded
    )


def test_an_animal_that_goes_in_after_a_hot_spell_keeps_its_digits():
    time, temp = np.arange(40.0), np.where(np.arange(40) < 10, 70.0, 36.0)
    found = log_doses(
        joined(time, temp), rows(1.0, 0.0, np.array([0.0, 12.0])), np.full(2, 24.0), TREF, False, False
    )
    assert_allclose(found[1, 0, 0], np.log10(24 / TREF), rtol=1e-12)
