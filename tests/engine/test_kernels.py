import pytest
from assays import AXES

import tlsmixed as tm
from tlsmixed.engine import kernels


@pytest.fixture
def fit_afresh(tmp_path, monkeypatch):
    """Fits a small model as a new process would, with a cache of its own."""
    monkeypatch.setenv("TLSMIXED_CACHE", str(tmp_path / "cache"))
    data = tm.simulate_tls(seed=1).rename(columns={"survived": "secret_name"})

    def fit():
        monkeypatch.setattr(kernels, "_loaded", {})
        return tm.glmm("secret_name | trials(total) ~ temp", data, "binomial").fit().llf

    return fit


def test_a_filled_cache_needs_no_derivation_and_holds_no_user_text(fit_afresh, tmp_path, monkeypatch):
    first = fit_afresh()
    (source,) = (tmp_path / "cache").glob("*.py")
    assert "secret_name" not in source.read_text()
    monkeypatch.setattr("tlsmixed.engine.codegen.kernel_source", None)
    assert fit_afresh() == first


@pytest.mark.parametrize("damaged", ["*.py", "*.index", "*.nb?"])
def test_a_damaged_entry_only_costs_time(fit_afresh, tmp_path, monkeypatch, damaged):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    first = fit_afresh()
    files = list((tmp_path / "cache").rglob(damaged))
    for file in files:
        file.write_bytes(b"raise SystemExit \xff")
    assert files
    assert fit_afresh() == first


def test_a_cache_that_cannot_be_written_only_costs_time(fit_afresh, tmp_path):
    (tmp_path / "cache").write_text("a file stands where the folder should be")
    assert fit_afresh() < 0


def test_options_that_are_numbers_share_one_kernel():
    data = tm.simulate_tls(seed=1)
    variants = [{}, {"bounds": (0.01, 0.99)}, {"fixed": {"low": 0.0}}]
    assert len({tm.tls(AXES, data, tref=30, **each).likelihood.problem.density.key for each in variants}) == 1
