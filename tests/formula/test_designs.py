import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose, assert_array_equal

from tlsmixed.errors import DataError, FormulaError


@pytest.mark.parametrize(
    "right",
    [
        "1",
        "x + d + x",
        "f + x + C(age)",
        "0 + x + f + C(age)",
        "C(age) + f - 1",
        "-1 + f + 1",
        "0 + Q('f') + `x`",
        "f * C(age)",
        "x * f * C(age) + d",
        "d + C(age):f + x * d + f + C(age) + f:C(age)",
        "x * f:d",
        "x + f:x",
        "0 + f * x",
        "f / x",
        "(x + d + f)**2 - x:d",
        "C(f, Treatment('c')) + np.log(d)",
        "bs(x, df=4) + {d + 1} + I(f == 'a')",
    ],
)
def test_columns_are_formulaics(linear, data, right):
    fixed, expected = linear(f"y ~ {right}").fixed["mu"], model_matrix(right, data)
    assert fixed.names == tuple(expected.columns)
    assert_allclose(fixed.matrix, expected.to_numpy(float))
    assert [j for columns in fixed.terms.values() for j in columns] == list(range(len(fixed.names)))


def test_main_effects_and_their_interactions_leave_formulaic_unloaded():
    code = (
        "import sys; from tlsmixed.formula import *;"
        "build(parse('np.log(y) ~ f * x + (1 | f)'), {'y': [1, 2], 'x': [0, 1], 'f': ['a', 'b']},"
        "ModelSyntax({}, mean='mu'));"
        "sys.exit('formulaic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("dtype", [object, "string", "large_string[pyarrow]", pd.CategoricalDtype([*"azbc"])])
@pytest.mark.parametrize("right", ["f", "f * x"])
def test_every_text_type_is_a_factor(linear, data, dtype, right):
    fixed = linear(f"y ~ {right}", data.astype({"f": dtype})).fixed["mu"]
    assert fixed.names[:3] == ("Intercept", "f[T.b]", "f[T.c]")


def test_offsets_and_empty_designs(linear, data):
    fixed = linear("y ~ 0 + offset(x) + offset(center(d))").fixed["mu"]
    assert fixed.matrix.shape == (24, 0)
    assert_allclose(fixed.offset, data.x + data.d - data.d.mean())
    assert_allclose(fixed.at([{"x": 1.0, "d": 0.0}]).offset, 1 - data.d.mean())
    assert not linear("y ~ offset(x)").fixed["mu"].constant


@pytest.mark.parametrize("others", ["1", "0 + f"])
@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-9, 0), (1e200, 0), (1, 2000), (1, 1e8)])
def test_rank_does_not_depend_on_units(linear, data, others, scale, shift):
    fixed = linear(f"y ~ {others} + u + x + d", data.assign(u=data.x * scale + shift)).fixed["mu"]
    assert fixed.aliased == ("x",)
    assert fixed.names[-2:] == ("u", "d")


def test_an_empty_cell_is_named_and_not_estimable(linear, data):
    design = linear("y ~ f * C(age)", subset=(data.f != "b") | (data.age != 6))
    fixed = design.fixed["mu"]
    assert "f[T.b]:C(age)[T.6]" in design.diagnostics[0].message
    assert fixed.terms == {"Intercept": (0,), "f": (1, 2), "C(age)": (3,), "f:C(age)": (4,)}
    assert fixed.at([{"f": "b", "age": 6}, {"f": "c", "age": 6}]).estimable.tolist() == [False, True]


def test_more_columns_than_rows(linear, data):
    assert linear("y ~ x + d + temp", data[:2]).fixed["mu"].aliased == ("d", "temp")


def test_variables_and_cells_follow_the_coding(linear, data):
    design = linear("y ~ C(f, levels=['c', 'a', 'b']) + x; sigma ~ C(age)")
    assert design.variables["f"].levels == ("c", "a", "b")
    assert design.variables["age"].levels == (2, 6)
    assert design.variables["x"].mean == pytest.approx(data.x.mean())
    cells, codes = design.cells(["f", "age"])
    assert cells[:3] == [{"f": "c", "age": 2}, {"f": "c", "age": 6}, {"f": "a", "age": 2}]
    assert [cells[code] for code in codes] == data[["f", "age"]].to_dict("records")
    assert design.cells([])[0] == [{}]


@pytest.mark.parametrize("right", ["C(id)", "C(a):C(b)"])
def test_huge_designs_are_refused(linear, right):
    ids = np.arange(10_000)
    with pytest.raises(DataError, match="limits are 5,000 columns"):
        linear(f"y ~ {right}", {"y": ids, "id": ids, "a": ids // 100, "b": ids % 100})


@pytest.mark.parametrize(
    ("parts", "blocks"),
    [
        ("CTmax + z ~ (1 | g)", [("g", "CTmax.Intercept"), ("g", "log_z.Intercept")]),
        ("z + CTmax ~ (1 | p | g)", [("g", "log_z.Intercept", "CTmax.Intercept")]),
        ("low ~ (0 + x | p | g); z ~ (x | p | g)", [("g", "low.x", "log_z.Intercept", "log_z.x")]),
        ("low ~ (1 | f/g)", [("f", "low.Intercept"), ("f:g", "low.Intercept")]),
        ("low ~ (0 + C(age) || g)", [("g", "low.C(age)[2]", "low.C(age)[6]")]),
    ],
)
def test_blocks(thermal, parts, blocks):
    random = thermal(parts).random
    assert [(b.group, *map("{}.{}".format, b.parameters, b.effects)) for b in random] == blocks
    assert all(b.correlated != ("||" in parts) and b.matrix.shape == (24, len(b.effects)) for b in random)
    assert len({id(b.codes) for b in random}) == len({b.group for b in random})


@pytest.mark.parametrize("dtype", [int, float, str, "category", "Int64", "uint8", "string", "int32[pyarrow]"])
def test_ids_of_any_type(linear, data, dtype):
    typed = data.astype({"g": dtype})
    design = linear("y ~ (1 | g)", typed)
    assert_array_equal(design.random[0].codes, data.g - 1)
    assert design.random[0].levels[design.random[0].codes].tolist() == typed.g.tolist()
    for other in (int, float, str):
        assert_array_equal(
            design.new_rows(data.astype({"g": other}), groups=True).random[0].codes, data.g - 1
        )


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_dates_as_groups_and_factors(linear, data, zone):
    data = data.assign(day=pd.Timestamp("2024-01-01", tz=zone) + pd.to_timedelta(data.g, unit="D"))
    design = linear("y ~ day * x + (1 | day)", data)
    assert design.random[0].levels[0] == design.variables["day"].levels[0] == data.day.min()
    assert_array_equal(design.fixed["mu"].at([{"day": data.day.max(), "x": 0.0}]).matrix[0, :4], [1, 0, 0, 1])


@pytest.mark.parametrize(("a", "b"), [([1, 11], [11, 1]), (["a", "a:b"], ["b:c", "c"])])
def test_pairs_stay_distinct(linear, a, b):
    block = linear("y ~ (1 | a:b)", {"y": [1, 2], "a": a, "b": b}).random[0]
    assert block.n_levels == block.levels.nunique() == 2


def test_hopeless_random_terms(linear, data):
    with pytest.raises(DataError, match="'n' has only one level"):
        linear("y ~ (1 | n)")
    with pytest.raises(DataError, match=r"cannot be estimated: I\(2 \* x\)"):
        linear("y ~ (x + I(2 * x) | g)")
    with pytest.raises(DataError, match=r"'id' has 300 levels.*\(1 \| g:id\)"):
        linear("y ~ (C(id) | g)", {"y": range(300), "id": range(300), "g": [0, 1] * 150})


@pytest.mark.parametrize("label", [" a ", "Acer\xa0rubrum", "Re\u0301union"])
def test_known_covariance_labels_are_read_as_the_datas_are(linear, data, label):
    labels = [label, "b", "c"]
    cov = pd.DataFrame(np.diag([1.0, 2, 3]), labels, labels)
    renamed = data.assign(f=data.f.replace("a", label))
    (term,) = linear("y ~ (1 | gr(f, cov=A))", renamed, context={"A": cov}).random
    assert_array_equal(term.known.dense(), cov)


def test_known_covariance_is_matched_by_label(linear):
    labels = ["c", "extra", "a", "b"]
    cov = pd.DataFrame(np.diag([3.0, 9, 1, 2]) + 0.5, labels, labels)
    formula = "y ~ (1 | gr(f, cov=A)) + (1 | f)"
    known, plain = linear(formula, context={"A": cov[labels[::-1]]}).random
    assert_array_equal(known.known.dense(), np.diag([1, 2, 3]) + 0.5)
    assert plain.known is None
    for bad, words in [
        (cov.to_numpy(), "square pandas DataFrame"),
        (cov.iloc[1:, 1:], "lacks 1 of the levels of 'f', such as 'c'"),
        (cov + np.tri(4), "not symmetric"),
        (cov * 0 + 0.3 - 0.1 * np.eye(4), "not positive definite"),
        (cov * 0 + 1 - np.eye(4), "not distances"),
    ]:
        with pytest.raises(DataError, match=words):
            linear(formula, context={"A": bad})


@pytest.mark.parametrize(
    ("term", "message"),
    [("bs(x, df=10**9)", "at most 200"), ("poly(x, 201)", "at most 200"), ("I(x + 9**9**9)", "too large")],
)
def test_huge_numbers_are_refused_before_they_are_worked_out(linear, data, term, message):
    with pytest.raises(FormulaError, match=message):
        linear(f"y ~ {term}", data)


@pytest.mark.parametrize(
    "term",
    ["bs(x, knots=many)", "bs(x, None, many)", "cr(x, knots=np.linspace(-1, 1, 300))", "bs(x, df=len(many))"],
)
def test_too_many_knots_are_refused_however_they_are_given(linear, term):
    with pytest.raises(FormulaError, match="at most 200"):
        linear(f"y ~ {term}", context={"many": np.linspace(-1, 1, 100_000)})


def test_knots_count_towards_the_limit_on_columns(linear):
    with pytest.raises(DataError, match="about 10,610 columns"):
        linear("y ~ bs(x, knots=k):bs(d, knots=k)", context={"k": np.linspace(1, 1.2, 100)})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("(0 + x) + d", "0 + x + d"),
        ("d + (x - 1)", "0 + d + x"),
        ("((-1 + f) + x)", "0 + f + x"),
        ("(0 + x) * d", "0 + x * d"),
        ("(0 + x + d)**2", "0 + x * d"),
        ("x + (0)", "0 + x"),
        ("x + d - (1 + d)", "0 + x"),
        ("(0 + x) + d + 1", "x + d"),
        ("0 + (1 + x)", "x"),
        ("(x + d) + I(x * d - 1)", "x + d + I(x * d - 1)"),
    ],
)
def test_the_last_word_on_the_intercept_holds_inside_brackets_too(linear, written, meant):
    design, plain = (linear(f"y ~ {each} + ({each} | g)") for each in (written, meant))
    assert design.fixed["mu"].names == plain.fixed["mu"].names
    assert design.random[0].effects == plain.random[0].effects


def test_a_zero_in_brackets_removes_every_traits_intercept(linear):
    assert (
        linear("traits(y, d) ~ (0 + x) + temp").fixed["mu"].names
        == linear("traits(y, d) ~ 0 + x + temp").fixed["mu"].names
    )


def test_exp10_is_ten_to_the_power(linear, data):
    design = linear("exp10(x) ~ 0 + exp10(d)")
    assert_allclose([design.response.value, design.fixed["mu"].matrix[:, 0]], 10 ** data[["x", "d"]].T)
