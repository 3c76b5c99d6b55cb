import pickle

import numpy as np
import pandas as pd
import pytest
from assays import AXES
from catalogue import EXAMPLES
from numpy.testing import assert_allclose, assert_array_equal

from tlsmixed.errors import DataError, FormulaError


@pytest.mark.parametrize(
    "right",
    ["1", "f + x", "center(x) * f", "bs(x, df=4) + C(age, Sum)", "poly(d, 2) + C(x > 0)", "x + I(2 * x)"],
)
@pytest.mark.parametrize("rows", [[], [5], [20, 3, 3]])
def test_fitted_rows_are_coded_as_before(thermal, data, right, rows):
    design = thermal(f"CTmax ~ {right} + offset(scale(d)) + (center(x) | f/g)")
    new = design.new_rows(data.iloc[rows], groups=True)
    assert_allclose(new.fixed["CTmax"].matrix, design.fixed["CTmax"].matrix[rows], atol=1e-12)
    assert_allclose(new.fixed["CTmax"].offset, design.fixed["CTmax"].offset[rows])
    assert new.fixed["CTmax"].estimable.all()
    assert_array_equal(new.covariates["time"], design.covariates["time"][rows])
    assert_array_equal(new.trials, design.response.trials[rows])
    for coded, block in zip(new.random, design.random, strict=True):
        assert_allclose(coded.matrix, block.matrix[rows])
        assert_array_equal(coded.codes, block.codes[rows])


@pytest.mark.parametrize("right", ["f", "f * x", "C(age)", "C(age // 2)"])
def test_an_unseen_fixed_level_raises(linear, right):
    with pytest.raises(DataError, match=r"did not see|outside its levels"):
        linear(f"y ~ {right}").new_rows({"f": "new", "age": 4, "x": 0}, groups=False)


@pytest.mark.parametrize("right", ["age", "age * x"])
@pytest.mark.parametrize("age", [6, 6.0, "6"])
def test_a_categorical_given_as_numbers_is_recast(linear, data, right, age):
    design = linear(f"y ~ {right}", data.astype({"age": "category"}))
    assert design.new_rows({"age": age, "x": 0}, groups=False).fixed["mu"].matrix[0, :2].tolist() == [1, 1]


def test_incomplete_rows_are_marked(thermal):
    design = thermal("CTmax ~ center(x) + (1 | g)")
    new = design.new_rows({"x": [1, None, 2], "d": 1, "temp": [30, 31, np.nan], "g": None}, groups=False)
    assert new.complete.tolist() == [True, False, False]
    assert (len(new.index), len(new.fixed["CTmax"].matrix), len(new.random[0].matrix)) == (3, 1, 1)
    assert new.trials is None
    assert new.random[0].codes is None


def test_axes_are_needed_only_if_asked_for(thermal):
    design = thermal("CTmax ~ f")
    assert design.new_rows({"f": "a"}, groups=False, covariates=False).covariates == {}
    with pytest.raises(DataError, match="lack 'd', 'temp'"):
        design.new_rows({"f": "a"}, groups=False)


def test_unseen_groups(linear, data):
    design = linear("y ~ (1 | f/g)", subset=(data.f != "a") | (data.g != 1))
    new = {"f": ["a", "a", "z"], "g": [2, 1, 1]}
    rows = design.new_rows(new, groups=True, allow_new_levels=True)
    assert [each.codes.tolist() for each in rows.random] == [[0, 0, -1], [0, -1, -1]]
    with pytest.raises(DataError, match=r"index 0: a:1\). Pass allow_new_levels"):
        design.new_rows({"f": "a", "g": 1}, groups=True)


def test_an_ambiguous_id_is_not_guessed(linear):
    design = linear("y ~ (1 | g)", {"y": [1, 2, 3], "g": ["01", "1", "2"]})
    codes = design.new_rows({"g": [1, 2, "02"]}, groups=True, allow_new_levels=True).random[0].codes
    assert codes.tolist() == [-1, 2, -1]


def test_has_groups(linear, data):
    design = linear("y ~ (1 | f) + (1 | g)")
    assert design.has_groups(data)
    assert not design.has_groups(data[["x"]])
    assert not linear("y ~ f + (1 | f:g)").has_groups(data[["f"]])
    with pytest.raises(DataError, match="'f' but not 'g'"):
        design.has_groups(data[["f"]])


def demean(values):
    return values - values.mean()


def without_outliers(values):
    return np.where(np.abs(values - values.mean()) > 4 * np.nan_to_num(values.std()) + 5, 0, values)


OWN = {"demean": demean, "twice": lambda v: 2 * v, "spread": np.ptp, "tidy": without_outliers}
PLACES = ["CTmax ~ {}", "CTmax ~ f:{}", "CTmax ~ offset({})", "CTmax ~ (0 + {} | g)"]


def coded(design):
    fixed = design.fixed["CTmax"]
    offsets = [] if fixed.offset is None else [fixed.offset]
    return np.column_stack([fixed.matrix, *offsets, *(each.matrix for each in design.random)])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I((x - np.mean(x)) / x.std())",
        "I(d / max(d) + sum(x) / len(x))",
        "I(x > np.median(x))",
        "I(x - x[d > 2].mean())",
        "I(x - x.iloc[0] - x @ d / (d @ d) * d)",
        "np.clip(x, *np.quantile(x, [0.2, 0.8]))",
        "np.log(`d` / `d`.min() + 1)",
        "I(x - g.map(x.groupby(g).mean()))",
        "I(twice(x) / spread(x))",
        "I(scale(x - d.mean()) / scale(x).max())",
        "I(center(x) * center(x))",
        "np.maximum(x, np.zeros(len(x)))",
        "x.apply(lambda v: v**2)",
    ],
)
def test_a_summary_keeps_its_fitted_value(thermal, data, place, term):
    design = thermal(place.format(term), context=OWN)
    for rows in ([5], [20, 3, 3]):
        new = pickle.loads(pickle.dumps(design)).new_rows(data.iloc[rows], groups=False)
        assert_allclose(coded(new), coded(design)[rows], atol=1e-12)


@pytest.mark.parametrize(
    "term", ["poly(x - x.mean(), 2)", "cr(x, knots=np.quantile(x, [0.3, 0.6]))", "C(x > x.mean(), Sum):f"]
)
def test_a_summary_inside_a_basis_or_a_coding(linear, data, term):
    design = linear(f"y ~ {term}")
    assert_allclose(
        design.new_rows(data.tail(2), groups=False).fixed["mu"].matrix, design.fixed["mu"].matrix[-2:]
    )


def test_summaries_hold_at_new_values_and_on_the_axes(thermal, data):
    data = data.assign(end=pd.Timestamp("2024-01-01") + pd.to_timedelta(data.d, "h"))
    first = "y | trials(n) ~ time(end - end.min()) + temp(temp - temp.mean())"
    design = thermal("CTmax ~ I(x - x.mean()) + C(d > d.median()) + bs(x / x.std(), df=3)", data, first)
    new = design.new_rows({"x": 0.5, "d": 99, "temp": 40, "end": pd.Timestamp("2024-01-02")}, groups=False)
    assert design.fixed["CTmax"].names[1:3] == ("I(x - x.mean())", "C(d > d.median())[T.True]")
    assert_allclose(new.fixed["CTmax"].matrix[0, :3], [1, 0.5 - data.x.mean(), 1])
    assert_allclose([new.covariates["time"], new.covariates["temp"]], [[24 - data.d.min()], [7.5]])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "term",
    [
        "demean(x)",
        "I(x.rank())",
        "np.cumsum(d)",
        "np.sort(x)",
        "I(x.diff().fillna(0))",
        "I(np.arange(len(x)))",
        "I(x - x.groupby(g).transform('mean'))",
        "I(1e-12 * demean(x))",
    ],
)
def test_what_does_not_act_row_by_row_is_not_predicted(thermal, data, place, term):
    design = thermal(place.format(term), context=OWN)
    assert_array_equal(coded(design.new_rows(data, groups=False)), coded(design))
    with pytest.raises(FormulaError, match=r"row by row.*column of the data"):
        design.new_rows(data.head(3), groups=False)


def test_a_function_that_looks_across_only_the_new_rows_is_found_out(linear, data):
    design = linear("y ~ tidy(x)", context=OWN)
    assert design.new_rows({"x": [0.5]}, groups=False).fixed["mu"].matrix[0, 1] == 0.5
    with pytest.raises(FormulaError, match="row by row"):
        design.new_rows({"x": [500.0]}, groups=False)


def test_weights_that_look_across_rows_do_not_stop_a_mean(linear, data):
    assert linear("y | weights(d.rank()) ~ x").new_rows(data.head(3), groups=False).weights is None


def test_new_dates_are_computed_with_in_the_fitted_zone(linear, data):
    data["when"] = pd.date_range("2024-01-01", periods=24, freq="5h", tz="Asia/Tokyo")
    design = linear("y ~ 0 + I(when.dt.hour) + I((when - when.min()).dt.days)")
    new = design.new_rows({"when": [pd.Timestamp("2024-02-01 01:00", tz="UTC")]}, groups=False)
    assert new.fixed["mu"].matrix.tolist() == [[10, 31]]


@pytest.mark.parametrize("term", ["demean(x)", "x + offset(demean(x))"])
def test_a_fit_that_cannot_predict_still_reports_its_coefficients(term):
    res = EXAMPLES["survival"].fit(formula=f"{AXES}; CTmax ~ {term}", context=OWN, time_unit="minutes")
    assert "CTmax.Intercept" in str(res.summary())
    assert {"CTmax.Intercept", "z"} <= set(res.confint(method="wald").index)
    assert "CTmax" not in res.profile_targets().index
    with pytest.raises(FormulaError, match="row by row"):
        res.confint("CTmax[x=1]")


def test_a_summary_holds_in_targets():
    own, plain = (
        EXAMPLES["survival"].fit(formula=f"{AXES}; CTmax ~ {term}").confint("CTmax[x=2]", method="wald")
        for term in ("I(x - x.mean())", "x")
    )
    pd.testing.assert_frame_equal(own, plain, rtol=1e-4)
