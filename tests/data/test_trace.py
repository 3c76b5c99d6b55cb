"""Loggers' records are read as they come, or refused with the mend."""

import numpy as np
import pandas as pd
import pytest

from tlsmixed import DataError
from tlsmixed.data.trace import read_trace
from tlsmixed.data.trace_readings import Assayed

HOURLY = pd.Series(np.arange(20.0, 32.0), pd.date_range("2024-10-26 22:00", periods=12, freq="h", tz="UTC"))


def read(series, **options):
    return read_trace(series, Assayed(30, 42), **options)


def codes(trace):
    return [concern.code for concern in trace.concerns]


@pytest.mark.parametrize(
    ("index", "unit"),
    [
        (HOURLY.index.tz_convert("Europe/Berlin"), None),  # the clocks go back
        (pd.date_range("2024-03-31", periods=12, freq="h", tz="Europe/Berlin").as_unit("s"), None),
        (pd.Index([pd.Timestamp(t.isoformat()) for t in HOURLY.index.tz_convert("Europe/Berlin")]), None),
        (pd.period_range("2024-01-01", periods=12, freq="h"), None),
        (HOURLY.index - HOURLY.index[3], None),
        (np.arange(12) * 60, "minutes"),
        (np.arange(12) / 24, "days"),
    ],
)
def test_every_kind_of_index_gives_elapsed_time_in_any_order(index, unit):
    trace = read(HOURLY.set_axis(index).sample(frac=1, random_state=0), time_unit=unit)
    np.testing.assert_allclose(trace.steps, np.ones(11))
    np.testing.assert_array_equal(trace.temp, HOURLY)
    assert codes(trace) == []


def test_repeated_stamps_are_averaged_and_reported_only_if_they_differ():
    assert codes(read(pd.concat([HOURLY, HOURLY]))) == []
    trace = read(pd.concat([HOURLY, HOURLY[:1] + 2]))
    assert (trace.temp[0], codes(trace)) == (21, ["repeated_times"])


def test_missing_readings_and_stamps_are_left_out():
    series = HOURLY.astype("Float64").mask(HOURLY == 23).set_axis(HOURLY.index.where(HOURLY != 31))
    trace = read(series)
    assert trace.steps.tolist() == [1, 1, 2, 1, 1, 1, 1, 1, 1]
    assert "2 of 12" in trace.concerns[0].message


@pytest.mark.parametrize("code", [-999, -127, 85, np.inf])
def test_error_codes_raise_until_the_valid_range_is_given(code):
    series = HOURLY.replace(25, code)
    with pytest.raises(DataError, match=r"2024-10-27 03:00.*valid="):
        read(series)
    assert read(series, valid=(-40, 60)).temp.tolist() == HOURLY[HOURLY != 25].tolist()


def test_a_long_gap_needs_a_decision():
    broken = HOURLY.mask(HOURLY.between(23, 27))
    for series in (broken, broken.dropna()):
        with pytest.raises(DataError, match="6 h after 2024-10-27 00:00"):
            read(series)
    assert read(broken, gaps="linear").steps.sum() == 11
    assert read(broken, gaps="skip").steps.sum() == 5
    assert codes(read(broken.dropna(), gaps="skip")) == ["gaps_bridged"]
    assert codes(read(broken.dropna(), max_gap="6h")) == []


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (HOURLY.to_frame(), {}, "Series"),
        (HOURLY.reset_index(drop=True), {}, "time_unit"),
        (HOURLY, {"time_unit": "hours"}, "numeric index"),
        (HOURLY.set_axis(HOURLY.index.astype(str)), {}, "to_datetime"),
        (HOURLY.astype(str).replace("25.0", "25,0"), {}, "'25,0'"),
        (HOURLY[:1], {}, "two or more"),
        (HOURLY[:0], {}, "two or more"),
        (HOURLY * np.nan, {}, "two or more"),
        (HOURLY + 273.15, {}, "another temperature scale"),
        (HOURLY, {"gaps": "fill"}, "gaps must"),
        (HOURLY, {"max_gap": 3}, "no unit"),
        (HOURLY, {"valid": (60, -40)}, "rising pair"),
    ],
)
def test_bad_input_is_named(series, options, message):
    with pytest.raises(ValueError, match=message):
        read(series, **options)
