"""Repeated counts of a cohort become interval-censored times."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tlsmixed as tm

SHEET = pd.DataFrame(
    {
        "vial": ["a"] * 4 + ["b"] * 3,
        "temp": [36] * 4 + [38] * 3,
        "minutes": [10, 20, 30, 60, 10, 20, 30],
        "alive": [9, 9, np.nan, 4, 3, 0, 0],
        "n": [10] * 4 + [8] * 3,
    }
)
EXPECTED = pd.DataFrame(
    {
        "vial": list("aaabb"),
        "temp": [36, 36, 36, 38, 38],
        "n": [10, 10, 10, 8, 8],
        "lower": [0.0, 20, 60, 0, 10],
        "upper": [10, 60, np.nan, 10, 20],
        "cens": [2, 2, 1, 2, 2],
        "count": [1, 5, 4, 5, 3],
    }
)


def convert(sheet, **options):
    return tm.cohort_times(
        sheet, **{"time": "minutes", "alive": "alive", "by": "vial", "total": "n"} | options
    )


@pytest.mark.parametrize(
    "given",
    [
        SHEET,
        SHEET[::-1].set_axis([0] * 7),
        pl.from_pandas(SHEET),
        SHEET.to_dict("list"),
        SHEET.rename(columns=" {} ".format),
        dict(SHEET) | {"alive": SHEET["alive"][::-1]},
    ],
)
def test_each_interval_gets_its_deaths(given):
    pd.testing.assert_frame_equal(convert(given), EXPECTED, check_dtype=False)


def test_a_count_at_time_zero_gives_the_size_and_timedeltas_stay():
    starts = SHEET.drop_duplicates("vial").assign(minutes=0, alive=lambda d: d.n)
    sheet = pd.concat([SHEET, starts]).assign(minutes=lambda d: pd.to_timedelta(d.minutes, "min"))
    expected = EXPECTED.assign(**{end: pd.to_timedelta(EXPECTED[end], "min") for end in ("lower", "upper")})
    pd.testing.assert_frame_equal(convert(sheet, total=None), expected, check_dtype=False)


def test_weights_stand_for_individuals():
    times, formula = convert(SHEET), "lower | cens(cens, upper){} ~ temp(temp)"
    weighted = tm.tls(formula.format(" + weights(count)"), times, tref=60).fit()
    single = tm.tls(formula.format(""), times.loc[times.index.repeat(times["count"])], tref=60).fit()
    assert [weighted.llf, *weighted.params, *weighted.bse] == pytest.approx(
        [single.llf, *single.params, *single.bse], rel=1e-4
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"alive": [1, 1, 2, 6, 5, 8, 8]}, {}, "rises within a cohort"),
        ({"n": 5}, {}, "exceeds its total"),
        ({"n": [10, 10, 10, 9, 8, 8, 8]}, {}, "changes within"),
        ({"alive": 0.5}, {}, "whole number"),
        ({"minutes": SHEET.minutes - 10}, {}, "at time 0"),
        ({}, {"by": []}, "scored twice"),
        ({}, {"total": None}, "size is unknown"),
        ({}, {"by": "tube"}, "no column 'tube'"),
    ],
)
def test_impossible_sheets_are_refused(change, options, message):
    with pytest.raises(tm.DataError, match=message):
        convert(SHEET.assign(**change), **options)


def test_a_padded_label_does_not_split_a_cohort():
    clean = pd.DataFrame({"vial": ["1.1"] * 3 + ["1.10"] * 3, "t": [1, 2, 3] * 2, "n": [8, 6, 2, 9, 5, 1]})
    padded = clean.assign(vial=clean.vial.mask(clean.index == 1, "1.1 "))
    rows = (tm.cohort_times(each, time="t", alive="n", by="vial", total=10) for each in (padded, clean))
    pd.testing.assert_frame_equal(*rows)
