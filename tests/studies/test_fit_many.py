import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import EXAMPLES

import tlsmixed as tm


def stacked(name, count=3):
    return pd.concat([EXAMPLES[name].data(seed).assign(gene=f"g{seed}") for seed in range(count)])


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_row_is_that_of_a_fit_on_its_own(name):
    example, data = EXAMPLES[name], stacked(name, 2).sample(frac=1, random_state=1)
    table = tm.fit_many(
        example.entry,
        example.formula,
        data,
        "gene",
        method="wald",
        fit_options=example.fit_options,
        **example.options,
    )
    for gene, rows in table.groupby("gene"):
        alone = example.fit(data[data.gene == gene])
        expected = alone.confint(method="wald")
        pd.testing.assert_frame_equal(rows.set_index("target")[expected.columns], expected)
        assert set(rows.llf) == {alone.llf}
    assert set(table.error) == {""}


def test_responses_share_a_design_and_still_equal_single_fits():
    rng, data = np.random.default_rng(1), EXAMPLES["slopes"].data().drop(columns="y")
    genes = {f"gene {k}": rng.poisson(5 + k, len(data)).astype(float) for k in range(4)}
    genes["gene 2"][:5] = np.nan
    data, formula = data.assign(**genes), "y ~ x * f + (1 | g)"
    table = tm.fit_many(
        tm.glmm, formula, data, responses=list(genes), parm=["x", "x:f[T.b]"], family="poisson"
    )
    for row in table.itertuples():
        alone = tm.glmm(formula, data.assign(y=data[row.response]), "poisson").fit()
        assert (row.std_error, row.pvalue) == pytest.approx(
            (alone.bse[row.target], alone.pvalues[row.target])
        )
        assert (row.nobs, row.lower) == (alone.nobs, alone.confint(row.target).lower.item())
    assert len(table) == 8


def test_failures_given_as_a_second_column_are_not_shared_between_groups():
    data = EXAMPLES["quadrature"].data().assign(dead=3)
    both = pd.concat([data.assign(k=0), data.assign(k=1, y=data.y // 2)])
    table = tm.fit_many(tm.glmm, "cbind(y, dead) ~ x", both, "k", parm="x", family="binomial")
    assert table.llf[1] == tm.glmm("cbind(y, dead) ~ x", both[both.k == 1], "binomial").fit().llf


def test_a_failure_has_its_own_row():
    data = stacked("ols", 4)
    data.loc[data.gene == "g1", "y"] = 3.0
    data = data[(data.gene != "g2") | (data.f != "c")]
    with pytest.warns(tm.DiagnosticWarning, match="2 of 4 fits failed"):
        table = tm.fit_many(tm.glmm, "y ~ x + f", data, "gene", parm=["x", "f[T.c]"])
    assert list(table.gene) == ["g0", "g0", "g1", "g2", "g2", "g3", "g3"]
    assert (
        list(table.estimate.isna())
        == list(table.error != "")
        == [False, False, True, False, True, False, False]
    )
    assert "The response is constant" in table.error[2]
    assert "Unknown target" in table.error[4]


def test_a_fit_that_did_not_converge_gives_no_numbers():
    example = EXAMPLES["survival"]
    table = tm.fit_many(
        tm.tls, example.formula, stacked("survival", 2), "gene", fit_options={"maxiter": 1}, tref=60
    )
    assert table.estimate.isna().all()
    assert (set(table.error), set(table.converged)) == ({"The fit did not converge."}, {False})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (x", {}, "never closed"),
        ("y ~ genes", {}, "Did you mean 'gene'"),
        ("y ~ x", {"family": "normal"}, "Unknown family"),
        ("y ~ x", {"parm": "slope"}, "Unknown target"),
        ("y ~ x", {"by": "Gene"}, "Did you mean 'gene'"),
        ("y ~ x", {"by": None}, "what differs"),
        ("y ~ x", {"method": "bootstrap"}, "'profile' or 'wald'"),
    ],
)
def test_a_mistake_that_concerns_every_fit_is_raised(formula, options, message):
    with pytest.raises(ValueError, match=message):
        tm.fit_many(tm.glmm, formula, stacked("ols"), **{"by": "gene"} | options)


def test_variables_subsets_and_labels():
    data = stacked("ols").reset_index(drop=True).assign(day=lambda d: d.h % 2)
    dose, power = data.x.to_numpy() + 5, 2  # noqa: F841
    data.loc[0, "gene"] = None
    with pytest.warns(tm.DataWarning, match="1 rows lack a value"):
        table = tm.fit_many(
            tm.glmm, "y ~ I(dose**power)", pl.from_pandas(data), ["gene", "day"], subset=data.f != "c"
        )
    rows = data.query("gene == 'g2' and day == 1 and f != 'c'")
    assert table.llf.iloc[-1] == pytest.approx(tm.glmm("y ~ I((x + 5)**2)", rows).fit().llf)
    assert (len(table), table.day.dtype) == (18, np.int64)
