import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tlsmixed.data.columns import read_column


def test_polars_enum_keeps_its_order(linear, data):
    frame = pl.from_pandas(data).with_columns(pl.col("f").cast(pl.Enum(["c", "z", "b", "a"])))
    assert linear("y ~ f", frame).fixed["mu"].names == ("Intercept", "f[T.b]", "f[T.a]")


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "category"])
def test_true_is_success(linear, data, dtype):
    assert_array_equal(linear("y ~ 1", data.assign(y=(data.x > 0).astype(dtype))).response.value, data.x > 0)


@pytest.mark.parametrize(
    "ids", [["1.1", "1.10", "1.2", "2"], ["01", "1", "001", "2"], ["07", "08", "1e1", "10"]]
)
@pytest.mark.parametrize("spoil", ["{} ", "\xa0{}", " "])
@pytest.mark.parametrize("right", ["(1 | id)", "id", "C(id)"])
def test_one_padded_cell_leaves_ids_as_they_are(linear, data, ids, spoil, right):
    data["id"] = np.array(ids)[data.g - 1]
    padded = data.copy()
    padded.loc[100, "id"] = spoil.format(data.id[100])
    design = linear(f"y ~ {right}", padded)
    clean = linear(f"y ~ {right}", data.loc[design.index])
    pd.testing.assert_frame_equal(design.frame, clean.frame)
    assert design.fixed["mu"].names == clean.fixed["mu"].names


def test_padding_changes_neither_a_groups_labels_nor_a_new_rows_level(linear, data):
    design = linear("y ~ (1 | id)", data.assign(id=np.resize(["1.10", "1.2", "1.2\xa0"], 24)))
    assert list(design.random[0].levels) == ["1.10", "1.2"]
    new = design.new_rows({"id": ["1.1 ", "1.10 "]}, groups=True, allow_new_levels=True)
    assert new.random[0].codes.tolist() == [-1, 0]


def test_a_padded_cell_among_a_spreadsheets_numbers_is_a_number(linear, data):
    sheet = data.astype({"temp": object, "g": object})
    sheet.loc[100, ["temp", "g"]] = "30 ", "4 "
    design = linear("y ~ temp + (1 | g)", sheet)
    assert_array_equal(design.fixed["mu"].matrix[:, 1], data.temp)
    assert design.random[0].n_levels == 4


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    "values",
    [
        pd.array([2**60 + 1, None, 2**60], "Int64"),
        pd.array([True, None, False], "boolean"),
        [1.5, np.nan, 0.5],
        ["b", None, "a"],
        pd.Categorical(["b", None, "a"]),
        pd.to_timedelta([2, None, 1], "h"),
        pd.to_datetime(["2020-01-02", None, "2020-01-01"]),
    ],
)
def test_other_libraries_columns_are_read_as_pandas_are(convert, values):
    frame = pd.DataFrame({"x": values})
    column, expected = (read_column("x", each["x"]) for each in (convert(frame), frame))
    assert column.missing.tolist() == [False, True, False]
    assert_array_equal(column.array()[::2], expected.array()[::2])
    assert column.declared == expected.declared


def test_an_arrow_dictionary_keeps_its_order_across_chunks():
    chunks = [pa.array(each).dictionary_encode() for each in (["c", "a"], ["b", "a"])]
    column = read_column("f", pa.chunked_array(chunks))
    assert column.factor.levels.tolist() == ["c", "a", "b"]
    assert column.array().tolist() == ["c", "a", "b", "a"]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pl.Series,
        lambda ids: pl.Series(ids, dtype=pl.Categorical),
        lambda ids: pa.chunked_array([ids], pa.string_view()),
        lambda ids: pd.Series(ids, dtype="string[python]"),
        lambda ids: pd.Series(ids, dtype=pd.ArrowDtype(pa.string())),
    ],
)
@pytest.mark.parametrize("letters", ["aB1_~", "aB1é"])
def test_many_ids_are_coded_in_sorted_order(convert, letters):
    rng = np.random.default_rng(1)
    ids = ["".join(rng.choice(list(letters), size)) for size in rng.integers(1, 12, 1500)]
    column = read_column("id", convert([*ids, None]))
    assert column.labels.tolist() == sorted(set(ids))
    assert column.array()[:-1].tolist() == ids
    assert np.flatnonzero(column.missing).tolist() == [len(ids)]


def test_a_padded_category_keeps_the_declared_order():
    column = read_column("grade", pd.Categorical(["low", "high "], ["low", "high "], ordered=True))
    assert column.ordered
    assert column.labels.tolist() == ["low", "high"]
