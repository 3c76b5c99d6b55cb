import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tlsmixed.errors import DataError, FormulaError


@pytest.mark.parametrize(
    "index", [[7] * 24, np.arange(24)[::-1], pd.MultiIndex.from_product([list("abc"), range(8)])]
)
def test_rows_are_read_by_position(linear, data, index):
    data.loc[100, "x"] = np.nan
    formula = "np.log(y) ~ C(f) * x + (1 | g)"
    design, plain = linear(formula, data.set_axis(index)), linear(formula)
    assert design.index.equals(data.set_axis(index).index[1:])
    assert design.frame.index.equals(design.index)
    assert_array_equal(design.fixed["mu"].matrix, plain.fixed["mu"].matrix)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda d: d.to_dict("list"), lambda d: dict(d.items())]
)
def test_other_containers_agree(linear, data, convert):
    data = data.astype({"g": "Int64"})
    data.loc[100, "f"], data.loc[101, "g"] = None, pd.NA
    design, plain = (linear("y ~ f + x + (1 | g)", each) for each in (convert(data), data))
    assert_array_equal(design.fixed["mu"].matrix, plain.fixed["mu"].matrix)
    assert design.random[0].levels.equals(pd.Index([1, 2, 3, 4]))


def test_subset(linear, data):
    mask = data.f != "a"
    for subset in (
        mask,
        pl.Series(list(data.index[mask])),
        mask.to_numpy(),
        mask[::-1],
        data.index[mask],
        list(data.index[mask]),
    ):
        design = linear("y ~ f", subset=subset)
        assert design.index.equals(data.index[mask])
        assert design.fixed["mu"].names == ("Intercept", "f[T.c]")
    for subset in ([5], [True, False], data.x > 99):
        with pytest.raises(DataError, match="subset"):
            linear("y ~ f", subset=subset)


def test_arrays_of_a_dict_are_copied(linear):
    data = {"y": np.arange(4.0), "g": np.array([0, 1, 0, 1])}
    design = linear("y ~ (1 | g)", data)
    data["y"][:], data["g"][:] = 0, 0
    assert design.frame.to_dict("list") == {"y": [0, 1, 2, 3], "g": [0, 1, 0, 1]}


@pytest.mark.parametrize(
    ("frame", "error", "words"),
    [
        ([1, 2], DataError, "pandas or polars"),
        (pl.LazyFrame({"y": [1], "x": [1]}), DataError, "not LazyFrame"),
        ({"y": [], "x": []}, DataError, "no rows"),
        ({"y": [1, 2], "x": [1]}, DataError, "same length"),
        ({"y": [1, 2], "x": [None, None]}, DataError, "'x' is missing in every row"),
        ({"y": [1, None], "x": [None, 2]}, DataError, "No rows are left"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"]), DataError, "several columns"),
        ({"y;x": ["1;2"]}, FormulaError, "sep="),
    ],
)
def test_unusable_frames(linear, frame, error, words):
    with pytest.raises(error, match=words):
        linear("y ~ x", frame)


MASKS = [
    lambda m: m * 1,
    lambda m: m * 1.0,
    lambda m: (m * 1).tolist(),
    lambda m: tuple(m * 1),
    lambda m: m.to_numpy(np.uint8),
    lambda m: (m * 1).astype("category"),
    lambda m: m.astype("Int64").mask(~m),
    lambda m: m.astype("boolean").mask(~m),
    lambda m: m.astype(object),
    lambda m: pl.Series((m * 1).to_numpy()),
    lambda m: pl.Series([each or None for each in m]),
    lambda m: pa.chunked_array([m.to_numpy()]),
]


@pytest.mark.parametrize("spell", MASKS)
@pytest.mark.parametrize("index", [range(24), range(100, 124), np.arange(24) // 2])
def test_every_spelling_of_a_mask(linear, data, spell, index):
    data = data.set_axis(index)
    assert_array_equal(linear("x ~ 1", data, subset=spell(data.x > 0)).response.value, data.x[data.x > 0])


def test_masks_and_labels_are_told_apart(linear, data):
    data = data.reset_index(drop=True)
    mask = (data.x > 0) * 1
    assert linear("y ~ 1", data, subset=mask[::-1]).index.equals(data.index[mask == 1])
    assert list(linear("y ~ 1", data, subset=[0, 1]).index) == [0, 1]
    with pytest.raises(DataError, match="mask of 23 values"):
        linear("y ~ 1", data, subset=mask.to_numpy()[1:])


def test_labels_on_a_repeated_index_never_multiply_rows(linear, data):
    by_group = data.set_index("g", drop=False)
    for subset in ([2, 3], by_group.index[by_group.g.isin([2, 3])]):
        assert_array_equal(
            linear("x ~ 1", by_group, subset=subset).response.value, data.x[data.g.isin([2, 3])]
        )
    two_sheets = data.set_axis(np.arange(24) % 12)
    for subset in (two_sheets.index[:12], list(two_sheets.index[:15])):
        with pytest.raises(DataError, match="index repeats labels"):
            linear("x ~ 1", two_sheets, subset=subset)


@pytest.mark.parametrize(
    "formula", ["y ~ {}", "np.log({}) ~ x", "y ~ I(x * {})", "y ~ offset({}) + center({})"]
)
def test_a_series_is_matched_by_its_index(linear, data, formula):
    def arrays(design):
        return np.column_stack([design.response.value, design.fixed["mu"].matrix])

    mass, own = data.d.sort_values(), formula.replace("{}", "mass")
    for part in (data, data[data.x > 0], data.iloc[[3, 3, 5, 9, 1, 2]]):
        expected = arrays(linear(formula.replace("{}", "d"), part))
        assert_array_equal(arrays(linear(own, part, context={"mass": mass})), expected)
    assert_array_equal(
        arrays(linear(own, dict(data.items()) | {"mass": mass})), arrays(linear(own, data.assign(mass=mass)))
    )
    for bad in (mass.reset_index(drop=True), mass.iloc[1:], mass.set_axis([100] * 24)):
        with pytest.raises(DataError, match="'mass' is matched to the rows by its index"):
            linear(own, context={"mass": bad})


def test_new_rows_in_a_dict_are_matched_too(linear, data):
    new = linear("y ~ 0 + x + d").new_rows({"x": data.x, "d": data.d[::-1]}, groups=False)
    assert_array_equal(new.fixed["mu"].matrix, data[["x", "d"]])


def test_a_padded_name_is_its_column(linear, data):
    padded = data.rename(columns=" {}\xa0".format)
    design = linear("y ~ np.log(d) + (1 | g)", padded)
    assert_array_equal(design.new_rows(padded, groups=True).fixed["mu"].matrix[:, 1], np.log(data.d))
    both = data.assign(**{"x ": data.d, " z": 1, "z ": 2})
    assert_array_equal(linear("y ~ 0 + x + Q('x ')", both).fixed["mu"].matrix, data[["x", "d"]])
    with pytest.raises(DataError, match="Both ' z' and 'z '"):
        linear("y ~ z", both)
