import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from assays import AXES, MIXED

import tlsmixed as tm
from tlsmixed.engine.kernels import loading
from tlsmixed.numerics import cache

NEW_PROCESS = """
import tlsmixed as tm
print(tm.glmm("survived | trials(total) ~ temp", tm.simulate_tls(seed=1), "binomial").fit_quietly().llf)
"""


@pytest.fixture
def fit_afresh(tmp_path, monkeypatch):
    """Fits a small model with its row kernel forgotten, and with a cache of its own."""
    data = tm.simulate_tls(seed=1).rename(columns={"survived": "secret_name"})

    def fit():
        monkeypatch.setattr(loading, "_loaded", {})
        return tm.glmm("secret_name | trials(total) ~ temp", data, "binomial").fit().llf

    fit()  # so that only the kernel is left to compile
    monkeypatch.setenv("TLSMIXED_CACHE", str(tmp_path / "cache"))
    return fit


def entries():
    return {path.name: path.read_bytes() for path in cache.folder().iterdir()}


def test_a_filled_cache_needs_no_derivation_and_holds_no_user_text(fit_afresh, monkeypatch):
    first, written = fit_afresh(), entries()
    assert {name.partition(".")[2] for name in written} == {"code", "source"}
    assert not any(b"secret_name" in content for content in written.values())
    monkeypatch.setattr("tlsmixed.engine.kernels.codegen.kernel_source", None)
    monkeypatch.setattr(cache, "write", None)
    assert fit_afresh() == first


@pytest.mark.parametrize("kind", ["*.source", "*.code"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-99] + bytes([b[-99] ^ 1]) + b[-98:]],
    ids=["emptied", "truncated", "one bit"],
)
def test_a_damaged_entry_is_never_run_and_is_mended(fit_afresh, kind, damage):
    first = fit_afresh()
    entry = max(cache.folder().glob(kind), key=lambda path: path.stat().st_mtime_ns)  # the kernel's own
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read(entry.name) is None
    assert fit_afresh() == first
    assert cache.read(entry.name)


def test_another_version_of_numba_compiles_for_itself(fit_afresh, monkeypatch):
    first, before = fit_afresh(), entries()
    monkeypatch.setattr(numba, "__version__", "99.0.0")
    assert fit_afresh() == first
    assert {name.partition(".")[2] for name in entries().keys() - before.keys()} == {"code"}


def test_a_home_that_cannot_be_written_only_costs_time(fit_afresh, tmp_path, monkeypatch):
    first, home = fit_afresh(), tmp_path / "home"
    home.write_text("A file stands where the folder should be, which stops even root.")
    monkeypatch.setenv("TLSMIXED_CACHE", str(home / ".cache"))
    assert fit_afresh() == first


def test_four_processes_can_fill_one_cache_at_once(tmp_path):
    environment = os.environ | {"TLSMIXED_CACHE": str(tmp_path)}

    def run(_):
        command = [sys.executable, "-c", NEW_PROCESS]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    with ThreadPoolExecutor(4) as pool:
        (answer,) = {done.stdout for done in pool.map(run, range(4))}
    later = run(None)
    assert (later.stdout, later.stderr) == (answer, "")  # it no longer says that it is compiling
    assert json.loads(answer) < 0
    assert not list(tmp_path.rglob(".*"))


def test_fits_on_several_threads_equal_fits_in_turn(monkeypatch):
    def analyse(seed):
        data = tm.simulate_tls(n_groups=5, sd_ctmax=1, replicates=1, seed=seed)
        res = tm.tls(MIXED + "; log_k ~ center(temp)", data, "binomial", tref=60).fit_quietly()
        return [res.llf, *res.confint(["CTmax", "z"])["lower"], *res.predict(data.head(3))]

    in_turn = [analyse(seed) for seed in range(8)]
    monkeypatch.setattr(loading, "_loaded", {})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(analyse, range(8))) == in_turn


def test_options_that_are_numbers_share_one_kernel():
    data = tm.simulate_tls(seed=1)
    variants = [{}, {"bounds": (0.01, 0.99)}, {"fixed": {"low": 0.0}}]
    assert len({tm.tls(AXES, data, tref=30, **each).likelihood.problem.density.key for each in variants}) == 1
