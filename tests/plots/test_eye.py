import numpy as np
import pytest


def lenses(ax):
    return [(lambda x: [x.min(), x.max()])(each.get_paths()[0].vertices[:, 0]) for each in ax.collections]


@pytest.mark.parametrize("method", ["profile", "wald"])
def test_lenses_span_the_intervals_and_scales_get_panels(lines, method):
    table = lines.confint(["CTmax", "z"], 0.1, method)
    figure = lines.plot_confidence_eye(["CTmax", "z"], 0.1, method)
    figure.canvas.draw()
    first, second = figure.axes
    np.testing.assert_allclose(lenses(first) + lenses(second), table[["lower", "upper"]])
    np.testing.assert_allclose(first.lines[0].get_xdata(), table["estimate"][:2])
    assert first.lines[0].get_markerfacecolor() == "white"
    assert first.get_title().lower().startswith(f"90% {method}")
    assert first.get_xlabel() == "°C"


def test_an_open_interval_has_only_its_point(sheet, fit_assay):
    res = fit_assay(sheet[sheet["duration"] == 60])
    (ax,) = res.plot_confidence_eye("z").axes
    assert not np.isfinite(res.confint("z")[["lower", "upper"]]).all(axis=None)
    assert lenses(ax) == [] and len(ax.lines[0].get_xdata()) == 1
    assert "limit" in ax.texts[0].get_text()


def test_the_profile_meets_its_cutoff_at_the_drawn_limits(colonies):
    inspection = colonies.confint_inspect("sd(CTmax.Intercept|colony)")
    (ax,) = inspection.plot().axes
    profile, wald = ([segment[0, 0] for segment in each.get_segments()] for each in ax.collections)
    np.testing.assert_allclose(np.interp(profile, *ax.lines[0].get_data()), inspection.cutoff, rtol=0.01)
    np.testing.assert_allclose(wald, inspection.bounds["wald"])
