import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlsmixed.errors import DataError, FormulaError
from tlsmixed.formula import ModelSyntax, build, parse


def test_one_mask_over_used_columns_comes_before_transforms(linear, data):
    data = data.astype({"g": "Int64", "f": object}).assign(unused=np.nan)
    data.loc[100, "x"], data.loc[101, "g"], data.loc[102, "f"] = np.nan, pd.NA, None
    before = data.copy()
    design = linear("y ~ center(x) + f + (1 | g)", data)
    assert design.dropped == {"missing values": 3}
    assert design.index.equals(data.index[3:])
    assert_allclose(design.fixed["mu"].matrix[:, 1], data.x[3:] - data.x[3:].mean())
    assert list(design.frame) == ["y", "x", "f", "g"]
    pd.testing.assert_frame_equal(data, before)
    with pytest.raises(DataError, match=r"'x' is missing in 1 row \(index 100"):
        linear("y ~ x", data, missing="raise")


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


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda d: d.to_dict("list"), lambda d: dict(d.items())])
def test_other_containers_agree(linear, data, convert):
    data = data.astype({"g": "Int64"})
    data.loc[100, "f"], data.loc[101, "g"] = None, pd.NA
    design, plain = (linear("y ~ f + x + (1 | g)", each) for each in (convert(data), data))
    assert_array_equal(design.fixed["mu"].matrix, plain.fixed["mu"].matrix)
    assert design.random[0].levels.equals(pd.Index([1, 2, 3, 4]))


def test_polars_enum_keeps_its_order(linear, data):
    frame = pl.from_pandas(data).with_columns(pl.col("f").cast(pl.Enum(["c", "z", "b", "a"])))
    assert linear("y ~ f", frame).fixed["mu"].names == ("Intercept", "f[T.b]", "f[T.a]")


def test_subset(linear, data):
    mask = data.f != "a"
    for subset in (mask, mask.to_numpy(), mask[::-1], data.index[mask], list(data.index[mask])):
        design = linear("y ~ f", subset=subset)
        assert design.index.equals(data.index[mask])
        assert design.fixed["mu"].names == ("Intercept", "f[T.c]")
    for subset in ([5], [True, False], data.x > 99):
        with pytest.raises(DataError, match="subset"):
            linear("y ~ f", subset=subset)


@pytest.mark.parametrize("dtype", [str, "string", "category", object, "Float64", "float32[pyarrow]"])
def test_numbers_are_read_by_value(thermal, data, dtype):
    design = thermal("low ~ np.log(temp)", data.astype({"temp": dtype, "y": dtype, "n": dtype}))
    assert_array_equal(design.covariates["temp"], data.temp)
    assert_array_equal(design.response.value, data.y)
    assert_allclose(design.fixed["low"].matrix[:, 1], np.log(data.temp))
    assert design.variables["temp"].mean == 32.5


@pytest.mark.parametrize("formula", ["temp ~ 1", "I(temp * 2) ~ 1", "y ~ np.log(temp)", "y ~ offset(temp)"])
@pytest.mark.parametrize("cell", ["36,5", "38 C"])
def test_other_text_is_named(linear, data, formula, cell):
    data = data.astype({"temp": str})
    data.loc[105, "temp"] = cell
    with pytest.raises(DataError, match=re.escape(f"plain number in 1 row (index 105: '{cell}')")):
        linear(formula, data)


@pytest.mark.parametrize(
    "formula", ["x ~ 1", "y ~ x", "y ~ np.log(d)", "y ~ (x | g)", "y ~ offset(np.log(d))"]
)
def test_infinities_are_named(linear, data, formula):
    data.loc[103, ["x", "d"]] = np.inf, 0.0
    with pytest.raises(DataError, match=r"not finite in 1 row \(index 103: -?inf\)"):
        linear(formula, data)


def test_suspicious_levels_get_diagnostics(linear, data):
    data = data.assign(age=data.age.astype(str), f=data.f.replace("c", "A "), one="k")
    found = {each.code: each.message for each in linear("y ~ age + one + (1 | f)", data).diagnostics}
    assert set(found) == {"numeric_text", "single_level", "similar_levels"}
    assert "'A' and 'a'" in found["similar_levels"]
    padded = linear("y ~ f", data.assign(f=data.f.replace("A ", " a")))
    assert padded.fixed["mu"].names == ("Intercept", "f[T.b]")
    assert "' a' and 'a'" in padded.diagnostics[0].message
    assert linear("y ~ C(age)", data).diagnostics == ()


@pytest.mark.parametrize("name", ["C", "Q", "np", "I", "time", "z", "class", "a b", "a.b", "größe", "a|b"])
def test_awkward_names(linear, data, name):
    data = data.rename(columns={"d": name})
    for quoted in (f"`{name}`", f"Q('{name}')"):
        design = linear(f"np.sqrt({quoted}) ~ {quoted} + C(age):I(np.log({quoted})) + (1 | {quoted})", data)
        assert_allclose(design.response.value, np.sqrt(data[name]))
        assert_allclose(design.fixed["mu"].matrix[:, 2:].sum(axis=1), np.log(data[name]))
        assert design.fixed["mu"].names[2].startswith("C(age)[2]:I(np.log(")
        assert design.random[0].group == name
        centred = linear(f"y ~ center({quoted})", data).fixed["mu"].at([{name: 0.0}])
        assert_allclose(centred.matrix, [[1, -data[name].mean()]])


def test_counts_and_weights(linear, data):
    data = data.assign(w=1.0, dead=data.n - data.y)
    data.loc[100, ["y", "n", "dead"]], data.loc[101, "w"] = 0, 0
    for left in ("y | trials(n) + weights(w)", "cbind(y, dead) | weights(w)"):
        design = linear(f"{left} ~ center(x)", data)
        assert design.dropped == {"zero trials": 1, "zero weight": 1}
        assert_array_equal(design.response.trials, np.full(22, 10))
        assert_allclose(design.fixed["mu"].matrix[:, 1].sum(), 0, atol=1e-12)
    assert_array_equal(linear("y | trials(12) ~ 1").response.trials, np.full(24, 12))
    with pytest.raises(DataError, match=r"in 23 rows .*; \.\.\.\)\. Are the two columns swapped"):
        linear("y | trials(n) ~ 1", data.assign(n=0))
    with pytest.raises(DataError, match="'x' is negative"):
        linear("y | weights(x) ~ 1")


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "category"])
def test_true_is_success(linear, data, dtype):
    assert_array_equal(linear("y ~ 1", data.assign(y=(data.x > 0).astype(dtype))).response.value, data.x > 0)


@pytest.mark.parametrize("flags", [[0, 1, -1, 2, 2], ["none", "Right", "left", "interval", "2"]])
def test_only_intervals_need_an_upper_end(linear, flags):
    data = {"t": [1.0, 2, 3, 4, 5], "c": flags, "u": [None, None, np.inf, 6, 7]}
    design = linear("t | cens(c, u) ~ 1", data)
    assert_array_equal(design.response.cens, [0, 1, -1, 2, 2])
    assert design.response.upper[3] == 6
    assert design.dropped == {}
    for formula, change, words in [
        ("t | cens(c) ~ 1", {}, "upper ends"),
        ("t | cens(c, u) ~ 1", {"u": 4.5}, "index 4: from 5 to 4.5"),
        ("t | cens(c, u) ~ 1", {"u": [None, None, None, 6, None]}, "'u' is missing.*index 4"),
        ("t | cens(c, u) ~ 1", {"c": 3}, "not a censoring flag"),
    ]:
        with pytest.raises(DataError, match=words):
            linear(formula, data | change)


@pytest.mark.parametrize(("unit", "factor"), [(None, 1), ("minutes", 60), ("days", 1 / 24)])
def test_timedeltas_take_the_unit(thermal, data, unit, factor):
    timed = data.assign(d=pd.to_timedelta(data.d, unit="h"))
    design = thermal("low ~ d + offset(np.log(d))", timed, time_unit=unit)
    assert_allclose(design.fixed["low"].matrix[:, 1], data.d * factor)
    assert_allclose(design.fixed["low"].offset, np.log(data.d * factor), atol=1e-8)
    assert design.time_unit == (unit or "hours")
    assert_allclose(design.covariates["time"], data.d * factor)
    assert_allclose(design.new_rows(timed, groups=False).covariates["time"], data.d * factor)


def test_a_unit_is_never_guessed(thermal, data):
    design = thermal()
    assert design.time_unit is None
    with pytest.raises(DataError, match="no time unit"):
        design.new_rows(data.assign(d=pd.Timedelta("1h")), groups=False)


def test_own_curve_columns(data):
    design = build(parse("y ~ a * x**2 / k; a ~ f"), data, ModelSyntax({"a": "a", "k": "k"}, columns=("x",)))
    assert_array_equal(design.covariates["x"], data.x)
    assert design.specified == {"a"}
    assert design.fixed["k"].constant


def test_callers_variables_are_copied_masked_and_pickled(linear, data):
    data.loc[100, "x"] = np.nan
    w, shift, expected = np.arange(24.0), [2.0], data.x[1:] ** 2 + 2
    context = {"w": w, "shift": shift, "square": lambda v: v**2, "numpy": np, "x": 0, "center": 1, "other": 2}
    design = linear("y ~ w + numpy.add(square(x), shift[0]) + center(d)", context=context)
    new = data.assign(w=w.copy())
    w[:], shift[0], data.loc[:, "y"] = 0, 99, 0
    design = pickle.loads(pickle.dumps(design))
    assert set(design.captured) == {"shift", "square", "numpy"}
    assert design.response.value.min() > 0
    assert_allclose(design.fixed["mu"].matrix[:, 1:3].T, [np.arange(1, 24), expected])
    assert_allclose(design.new_rows(new, groups=False).fixed["mu"].matrix, design.fixed["mu"].matrix)


def test_arrays_of_a_dict_are_copied(linear):
    data = {"y": np.arange(4.0), "g": np.array([0, 1, 0, 1])}
    design = linear("y ~ (1 | g)", data)
    data["y"][:], data["g"][:] = 0, 0
    assert design.frame.to_dict("list") == {"y": [0, 1, 2, 3], "g": [0, 1, 0, 1]}


@pytest.mark.parametrize(
    ("frame", "error", "words"),
    [
        ([1, 2], DataError, "pandas or polars"),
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


def test_a_response_has_one_value_a_row(linear):
    with pytest.raises(DataError, match="'x, y'"):
        linear("x, y ~ 1")


def test_reject_names_the_callers_rows(linear):
    design = linear("y ~ 1")
    design.reject(np.zeros(24, dtype=bool), "Odd", str, "Mend it.")
    with pytest.raises(DataError) as error:
        design.reject(np.arange(24) % 20 == 1, "Odd", lambda row: f"at {row}", "Mend it.")
    assert str(error.value) == "Odd in 2 rows (index 101: at 1; index 121: at 21). Mend it."


@pytest.mark.parametrize("flag", [1, -1, True, "right", 2])
@pytest.mark.parametrize("left", ["t | cens(c, u)", "np.sqrt(t) | cens(c, u)"])
def test_a_censored_row_without_its_time_is_not_dropped(linear, left, flag):
    data = {"t": [1.0, 2, None, None, None], "c": [0, 0, flag, 0, flag], "u": 9, "x": [1, 2, 3, 4, None]}
    with pytest.raises(DataError, match=r"censored in 1 row \(index 2"):
        linear(f"{left} ~ x", data)
    assert linear(f"{left} ~ x", data, subset=[0, 1, 3, 4]).dropped == {"missing values": 2}


def test_a_blank_flag_is_dropped_only_beside_both_kinds(linear):
    for flags in ([1, None, 1, None], [0, None, 0, None]):
        with pytest.raises(DataError, match="If a blank has a meaning"):
            linear("t | cens(c) ~ 1", {"t": [1.0, 2, 3, 4], "c": flags})
    assert linear("t | cens(c) ~ 1", {"t": [1.0, 2, 3, 4], "c": [0, 1, None, 1]}).nobs == 3
    assert linear("t | cens(c) ~ 1", {"t": [1.0, 2, None], "c": [0, 0, None]}).nobs == 2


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


def test_a_series_that_is_only_summarised_is_no_column(linear, data):
    design = linear("y ~ 0 + I(x - every.mean())", data.head(9), context={"every": data.x})
    assert_allclose(design.fixed["mu"].matrix[:, 0], data.x.head(9) - data.x.mean())


def test_new_rows_in_a_dict_are_matched_too(linear, data):
    new = linear("y ~ 0 + x + d").new_rows({"x": data.x, "d": data.d[::-1]}, groups=False)
    assert_array_equal(new.fixed["mu"].matrix, data[["x", "d"]])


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


def test_a_padded_name_is_its_column(linear, data):
    padded = data.rename(columns=" {}\xa0".format)
    design = linear("y ~ np.log(d) + (1 | g)", padded)
    assert_array_equal(design.new_rows(padded, groups=True).fixed["mu"].matrix[:, 1], np.log(data.d))
    both = data.assign(**{"x ": data.d, " z": 1, "z ": 2})
    assert_array_equal(linear("y ~ 0 + x + Q('x ')", both).fixed["mu"].matrix, data[["x", "d"]])
    with pytest.raises(DataError, match="Both ' z' and 'z '"):
        linear("y ~ z", both)


@pytest.mark.parametrize("other", ["b.", "\uff42", "b\u200b", "\ufeffb"])
def test_levels_that_differ_by_a_mark_are_named(linear, data, other):
    data.loc[100, "f"] = other
    assert [each.code for each in linear("y ~ f", data).diagnostics] == ["similar_levels"]


@pytest.mark.parametrize(
    ("spell", "words"),
    [
        (lambda v: f"{400 * v:,}", "thousands separator or a decimal comma"),
        (lambda v: f"{400 * v:,}.5", r"thousands separator in.*thousands=\."),
        (lambda v: f"{400 * v:,}".replace(",", "\u202f"), "thousands separator in"),
        (lambda v: f"{v}%", "not a plain number"),
        (lambda v: str(v - 12).replace("-", "\u2212"), "not a plain number"),
    ],
)
def test_dressed_numbers_do_not_become_levels(linear, data, spell, words):
    with pytest.raises(DataError, match=words):
        linear("y ~ x", data.assign(x=[spell(v) for v in range(24)]))
