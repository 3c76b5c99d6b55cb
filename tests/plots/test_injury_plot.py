"""The stacked figure shows the frame."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import tlsmixed as tm

HOURS = pd.to_timedelta([0, 1, 2, 3, 12, 13], "h")


@pytest.mark.parametrize(
    ("index", "label"),
    [(HOURS, "Time (hours)"), (HOURS + pd.Timestamp("2024-07-01", tz="Asia/Tokyo"), "Time (Asia/Tokyo)")],
)
def test_trace_dose_and_survival_are_stacked(index, label):
    data = tm.simulate_tls(n_groups=2, seed=1).replace({"colony": {"c01": "$a_$", "c02": "_b"}})
    formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ colony"
    result = tm.tls(formula, data, "binomial", time_unit="minutes").fit()
    injury = result.heat_injury(pd.Series([25, 35, 33, 30, 30, 35], index), gaps="skip", cutoff=28)
    figure = injury.plot()
    figure.canvas.draw()
    top, middle, bottom = figure.axes
    np.testing.assert_array_equal(top.lines[0].get_ydata(), [25, 35, 33, 30, np.nan, 30, 35])
    np.testing.assert_array_equal(middle.lines[1].get_ydata(), injury.frame["dose"][6:])
    np.testing.assert_array_equal(bottom.lines[0].get_ydata(), injury.frame["survival"][:6])
    assert [text.get_text() for text in middle.get_legend().get_texts()] == [r"colony=\$a_\$", "colony=_b"]
    assert (bottom.get_xlabel(), len(bottom.collections)) == (label, 2)
    own, axes = plt.subplots(3)
    assert injury.plot(ax=axes) is own
