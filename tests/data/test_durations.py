"""A time is read from text wholly, or refused."""

import re

import numpy as np
import pandas as pd
import pytest
from assays import AXES

import tlsmixed as tm
from tlsmixed.data.durations import read_time

NINETY_MINUTES = ["90", "9e1", "1.5h", " 1.5 Hours", "90m", "5400 s", "1h30min", "1 hour, 30 mins", ".0625D"]
NINETY_MINUTES += ["01:30:00", "0 days 01:30:00", "PT1H30M", pd.Timedelta(hours=1.5), np.timedelta64(90, "m")]
MISTYPED = ["0,5h", "0,5", "1,000s", "1 5h", "1 1/2h", "1.5.2h", "1-2h", "1h30", "1h,5min", "1h 2h", "1:30"]
MISTYPED += ["1M", "P1M", "PT0,5H", "1_0", "h", "", "2 sols", "0, 5h", "1h 01:00:00"]


@pytest.mark.parametrize("given", NINETY_MINUTES)
def test_spellings_of_one_time_agree(given):
    assert read_time(given, "minutes", "tref") == 90


@pytest.mark.parametrize("text", MISTYPED)
def test_no_part_of_a_time_is_dropped(text):
    with pytest.raises(tm.DataError, match=re.escape(f"tref={text!r} is not a time")):
        read_time(text, "minutes", "tref")


def test_every_reader_of_a_time_refuses_a_decimal_comma():
    data, trace = tm.simulate_tls(seed=1), pd.Series(33.0, pd.to_timedelta([0, 1], "h"))
    res = tm.tls(AXES, data, "binomial", time_unit="minutes").fit()
    for call in (
        lambda: tm.tls(AXES, data, time_unit="minutes", tref="0,5h"),
        lambda: res.tdt(time="0,5h"),
        lambda: res.confint("CTmax[time='0,5h']"),
        lambda: res.confint("CTmax[time=0,5h]"),
        lambda: res.confint("T_fail[temp=25, rate='1/0,5h']"),
        lambda: res.heat_injury(trace, max_gap="0,5h"),
    ):
        with pytest.raises(ValueError, match="0,5h"):
            call()
    with pytest.raises(ValueError, match="no unit"):
        res.heat_injury(trace, max_gap="30")
