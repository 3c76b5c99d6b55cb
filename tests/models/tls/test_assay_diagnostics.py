import numpy as np
import pandas as pd
import pytest
from assays import AXES, MIXED, survival

import tlsmixed as tm


def assay(**options):
    return tm.simulate_tls(phi=15, seed=3, **options)


def diagnostics(data, formula=AXES):
    return tm.tls(formula, data, tref=60).fit().diagnostics.set_index("code")["message"]


def test_a_sound_assay_raises_no_concern():
    assert diagnostics(tm.datasets.load("colonies"), MIXED).empty


@pytest.mark.parametrize(
    ("code", "data"),
    [
        ("few_temperatures", assay(temps=[34, 37])),
        ("few_durations", assay(durations=[0, 30, 240])),
        ("few_durations_at_temperature", assay().query("temp > 30 or duration > 200")),
        ("no_deaths", assay().assign(survived=20)),
        ("no_survivors", assay().assign(survived=0)),
        ("never_crosses_half", assay(ctmax=47)),
        ("no_upper_plateau", assay(up=0.6, total=200, replicates=9)),
        ("no_lower_plateau", assay(low=0.4, total=200, replicates=9)),
        ("extrapolated", assay(temps=[30, 32, 34])),
        ("not_identified", assay(durations=[120])),
        ("asymptote_on_boundary", assay(up=1, k=20)),
        ("controls_disagree", pd.concat([assay(up=0.75, replicates=9), assay(durations=[0], up=1)])),
    ],
)
def test_each_concern_is_a_row_and_a_warning(code, data):
    with pytest.warns(tm.DiagnosticWarning) as caught:
        message = diagnostics(data)[[code]].iloc[0]
    (warning,) = [each for each in caught if str(each.message).startswith(message)]
    assert warning.filename == __file__


def test_concerns_name_the_group():
    data = pd.concat([assay().assign(sex="F"), assay(temps=[36]).assign(sex="M")])
    found = diagnostics(data, AXES + "; CTmax + z ~ sex")
    assert found["few_temperatures"].endswith("for [sex=M].")
    assert "CTmax.sex[T.M], log_z.sex[T.M]:" in found["not_identified"]


def test_few_colonies_and_a_zero_variance():
    one = assay()
    found = diagnostics(pd.concat([one.assign(colony=name) for name in "abc"]), MIXED)
    assert "only 3 levels" in found["few_levels"]
    assert "sd(CTmax.Intercept|colony) is zero" in found["variance_on_boundary"]


def test_simulated_assays_follow_the_curve():
    data = tm.simulate_tls(replicates=400, phi=9, seed=1)
    p = survival(data)
    standardised = (data["survived"] - 20 * p) / np.sqrt(20 * p * (1 - p) * (1 + 19 / 10))
    assert data.columns.tolist() == ["temp", "duration", "total", "survived"]
    assert (standardised.mean(), standardised.std()) == pytest.approx((0, 1), abs=0.03)


def test_the_bundled_assay_is_what_it_says():
    result = tm.tls(MIXED, tm.datasets.load("colonies"), tref=60).fit()
    table = result.confint(["CTmax", "z", "phi"])
    assert ((table["lower"] < [36, 4, 30]) & (table["upper"] > [36, 4, 30])).all()


def test_an_impossible_simulation_is_refused():
    with pytest.raises(ValueError, match="n_groups for random effects"):
        tm.simulate_tls(sd_ctmax=1)
