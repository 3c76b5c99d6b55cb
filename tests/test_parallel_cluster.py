"""Long runs on a real Dask cluster on loopback, and interrupts."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from assays import AXES
from catalogue import EXAMPLES, fitted
from distributed import Client, LocalCluster

import tlsmixed as tm

GENES = pd.concat([EXAMPLES["counts"].data(seed).assign(gene=seed) for seed in range(30)])
RUNS = {
    "bootstrap": lambda n_jobs: fitted("counts").bootstrap(60, seed=1, n_jobs=n_jobs).params,
    "coverage": lambda n_jobs: tm.coverage(fitted("counts"), "x", nsim=30, seed=1, n_jobs=n_jobs).replicates,
    "fit_many": lambda n_jobs: tm.fit_many(
        tm.glmm, "y ~ x + (1 | g)", GENES, "gene", parm="x", n_jobs=n_jobs, family="negative_binomial"
    ),
}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("name", RUNS)
def test_a_cluster_gives_the_answers_of_one_process(client, name):
    alone, before = RUNS[name](1), sum(tasks_run(client).values())
    with joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(RUNS[name](-1), alone, check_exact=True)
    assert sum(tasks_run(client).values()) > before


@pytest.mark.filterwarnings("ignore::tlsmixed.DiagnosticWarning")
def test_a_cluster_gives_the_maps_of_one_process(client):
    hours = xr.DataArray(np.arange(72), {"time": pd.date_range("2024-07-01", periods=72, freq="h")})
    weather = xr.DataArray(np.linspace(22, 28, 6), dims="cell") + 7 * np.sin(np.pi * hours / 12)
    res = tm.tls(AXES, tm.simulate_tls(seed=1), "binomial", time_unit="minutes").fit()
    injury, before = res.heat_injury, sum(tasks_run(client).values())
    for call in (injury, partial(injury, reset="1D"), fitted("performance").performance):
        xr.testing.assert_allclose(call(weather.chunk(time=20, cell=3)).compute(), call(weather))
    assert sum(tasks_run(client).values()) > before


def test_a_worker_killed_in_mid_run_changes_nothing(client):
    res, (address, victim) = fitted("counts"), client.run(os.getpid).popitem()
    before, finished, in_time = tasks_run(client)[address], threading.Event(), []

    def kill_once_busy():
        while tasks_run(client)[address] < before + 2:
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        in_time.append(not finished.is_set())

    threading.Thread(target=kill_once_busy, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        spread = res.bootstrap(1500, seed=2, n_jobs=-1).params
    finished.set()
    assert in_time == [True]
    pd.testing.assert_frame_equal(spread, res.bootstrap(1500, seed=2).params, check_exact=True)


INTERRUPTED = """
import signal, numpy as np, tlsmixed as tm
signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(1)
data = dict(y=rng.normal(size=60_000), a=rng.integers(0, 7000, 60_000), b=rng.integers(0, 7000, 60_000))
small = tm.glmm("y ~ 1 + (1 | a) + (1 | b)", {k: v[:999] %% 70 for k, v in data.items()}).fit_quietly()
print("ready", flush=True)
try:
    %s
except KeyboardInterrupt:
    print("stopped", small.bootstrap(3, seed=1).nboot, flush=True)
"""


@pytest.mark.parametrize(
    "call",
    [
        "small.bootstrap(10**7)",
        "small.bootstrap(10**7, n_jobs=2)",
        "tm.glmm(small.model.formula, data).fit(solver='exact')",
    ],
)
def test_an_interrupt_ends_a_long_call_and_leaves_the_results_usable(call):
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED % call], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0] == "stopped 3\n"
        finally:
            child.kill()
    assert child.returncode == 0
