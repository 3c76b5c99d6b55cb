"""Columns that a formula does not use are found for the rows that it kept."""

import pickle

import numpy as np
import pandas as pd
import pytest

import tlsmixed as tm


@pytest.fixture
def data():
    y = [1.0, np.nan, 4.0, 2.0, 8.0, 5.0]
    return pd.DataFrame({"y": y, "w": np.arange(6.0) ** 2, "site": [*"uvwxy", "secret"]}, [7, 7, 8, 8, 9, 9])


def test_every_spelling_gives_the_kept_rows(data):
    design = tm.glmm("y ~ 1", data, subset=data["w"] != 9).design
    for given in ("site", data["site"], data["site"].tolist(), ["u", "w", "y", "secret"]):
        assert design.column(given, "groups").array().tolist() == ["u", "w", "y", "secret"]


def test_a_series_is_matched_by_its_index(data):
    data = data.reset_index(drop=True)
    design = tm.glmm("y ~ 1", data).design
    for given in (data["site"][::-1], data.dropna()["site"][::-1]):
        assert design.column(given, "groups").array().tolist() == [*"uwxy", "secret"]


def test_wide_rows_repeat_their_values(data):
    design = tm.glmm("traits(y, w) ~ 1", data).design
    assert design.column("site", "groups").array().tolist() == [*"uuvwwxxyy", "secret", "secret"]


def test_replacing_a_column_later_changes_nothing(data):
    design = tm.glmm("y ~ 1", data).design
    data["site"] = "z"
    assert design.column("site", "groups").array().tolist() == [*"uwxy", "secret"]


def test_a_pickle_holds_no_unused_column(data):
    assert b"secret" not in pickle.dumps(tm.glmm("y ~ 1", data))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("sight", "'sight'.*'site'"),
        ([1, 2], "2 values"),
        (3, "column's name"),
        ([1, 2, None, 1, 2, 1], "missing"),
    ],
)
def test_refusals(data, given, message):
    with pytest.raises(tm.DataError, match=message):
        tm.glmm("y ~ 1", data).design.column(given, "groups")
