"""A survival curve for a Gaussian response on a scale of its own."""

import numpy as np
import pytest
from catalogue import CATALOGUE, fitted

import tlsmixed as tm
from tlsmixed.models.tls.tls_model import SurvivalTLS

EXAMPLE = CATALOGUE["percentages"]


@pytest.mark.parametrize("factor", [1e-4, 10, 1e6])
def test_the_fit_and_its_diagnostics_follow_the_bounds(factor):
    data, usual = EXAMPLE.data(), fitted("percentages")
    res = EXAMPLE.fit(data.assign(y=data.y * factor), bounds=(0, 125 * factor))
    assert res.llf + len(data) * np.log(factor) == pytest.approx(usual.llf, abs=1e-6)
    assert res.diagnostics["code"].tolist() == usual.diagnostics["code"].tolist()


def test_a_file_without_a_scale_keeps_the_ranges_that_it_was_fitted_with(monkeypatch, tmp_path):
    """Format 1 kept the asymptotes 0.001 from the bounds, whatever those were."""
    old = fitted("percentages").model._with_scale(1.0).fit()
    record = SurvivalTLS._record
    monkeypatch.setattr(
        SurvivalTLS, "_record", lambda m: {k: v for k, v in record(m).items() if k != "scale"}
    )
    old.save(tmp_path / "old")
    loaded = tm.load(tmp_path / "old")
    assert loaded.model.curve.margin == 0.001
    assert loaded.params.tolist() == pytest.approx(old.params.tolist())
