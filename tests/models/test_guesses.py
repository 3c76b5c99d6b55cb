"""What users of other packages try first either works, or gets our spelling in its error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tlsmixed as tm

DATA = pd.DataFrame(
    {"y": [1.0, 2, 1, 4, 3, 5, 2, 1], "x": np.arange(1.0, 9), "my fate": ["dead", "alive"] * 4}
)


@pytest.mark.parametrize(
    ("keyword", "spelling"),
    [
        ("groups", r"\(1 \| g\)"),
        ("weights", r"weights\(w\)"),
        ("offset", r"offset\(column\)"),
        ("exposure", r"offset\(log\(column\)\)"),
        ("ziformula", "zi ~ x"),
        ("REML", r"fit\(reml=False\)"),
    ],
)
def test_a_foreign_keyword_gets_our_spelling(keyword, spelling):
    for call in (tm.glmm, tm.nlmm, tm.tls, tm.tpc, lambda *given, **named: tm.glmm(*given).fit(**named)):
        with pytest.raises(TypeError, match=spelling):
            call("y ~ x", DATA, **{keyword: 1})


def test_extra_zeros_name_their_families():
    with pytest.raises(tm.FormulaError, match="zero_inflated_poisson"):
        tm.glmm("y ~ x; zi ~ 1", DATA, "poisson")


def test_a_text_response_is_told_a_formula_that_works():
    written = "I(Q('my fate') == 'dead')"
    with pytest.raises(tm.DataError, match="could be the success") as error:
        tm.glmm("`my fate` ~ x", DATA, "binomial")
    assert written in str(error.value)
    assert tm.glmm(f"{written} ~ x", DATA, "binomial").endog.tolist() == [1, 0] * 4


def test_sqrt_and_pi_work_wherever_log_does(tmp_path):
    formula = "sqrt(y) | weights(x / pi) ~ sqrt(x) + np.sin(pi * x / 4) + offset(sqrt(pi * x))"
    res = tm.glmm(formula, DATA).fit()
    plain = tm.glmm(formula.replace("sqrt", "np.sqrt").replace("pi", "np.pi"), DATA).fit()
    res.save(tmp_path / "fit.zip")
    for each in (res, tm.load(tmp_path / "fit.zip")):
        assert_allclose(each.predict({"x": [2.5]}), plain.predict({"x": [2.5]}))
    assert_allclose(res.confint("sqrt(pi) * sigma")["estimate"], np.sqrt(np.pi) * res.params["sigma"])


def test_a_column_named_pi_is_the_column():
    assert_allclose(tm.glmm("y ~ I(2 * pi)", DATA.assign(pi=DATA["x"])).exog[:, 1], 2 * DATA["x"])
