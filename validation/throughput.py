"""Measure what a second process gains, and how soon Ctrl-C is heard: ``python -m validation.throughput``.

Run it on an idle machine, with OPENBLAS_NUM_THREADS=1 and NUMBA_NUM_THREADS=1.
The Dask rows need `distributed`.
"""

import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from time import perf_counter, time
from typing import Any

import joblib
import numpy as np
import pandas as pd

import tlsmixed as tm
from validation.calls.shapes import SHAPES

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"


def long_runs() -> dict[str, Callable[[int, float], Any]]:
    """Each takes its workers, and the share of its full length to run."""
    res, rng = tm.tls(FORMULA, tm.datasets.load("colonies"), tref=60).fit(), np.random.default_rng(1)
    design = {"dose": np.tile(np.arange(6.0), 8), "plate": np.repeat(np.arange(8), 6)}
    counts = {f"gene{k}": rng.poisson(20 * rng.gamma(9, 1 / 9, 8)[design["plate"]]) for k in range(3000)}
    return {
        "bootstrap": lambda n_jobs, part: res.bootstrap(int(4000 * part), seed=1, n_jobs=n_jobs),
        "coverage": lambda n_jobs, part: tm.coverage(res, "z", nsim=int(800 * part), seed=1, n_jobs=n_jobs),
        "fit_many": lambda n_jobs, part: tm.fit_many(
            tm.glmm,
            "y ~ dose + (1 | plate)",
            pd.DataFrame(design | counts),
            responses=list(counts)[: int(3000 * part)],
            parm="dose",
            family="poisson",
            n_jobs=n_jobs,
        ),
    }


def seconds(run: Callable[[int, float], Any], n_jobs: int) -> float:
    run(n_jobs, 0.03)  # starts the workers, and loads their code
    began = perf_counter()
    run(n_jobs, 1)
    return perf_counter() - began


def delay(call: Callable[[], Any], after: float) -> float:
    """The seconds from a SIGINT, sent by another process, until the call gives way."""
    code = (
        f"import os, time; time.sleep({after}); print(time.time()); os.kill({os.getpid()}, {signal.SIGINT:d})"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as sender:
        try:
            while True:
                call()
        except KeyboardInterrupt:
            return time() - float(sender.communicate()[0])


def interrupts(runs: dict[str, Callable[[int, float], Any]]) -> None:
    crossed, wide = SHAPES["gaussian, crossed"](40), SHAPES["binomial, 200 coefficients"](20)
    large = SHAPES["tls, distinct covariates"](400)
    colonies = tm.tls(FORMULA, tm.datasets.load("colonies"), tref=60)
    colonies.sample(draws=10)  # LLVM can swallow an interrupt, so compile first
    calls = {
        "bootstrap": lambda: runs["bootstrap"](1, 10),
        "coverage, two workers": lambda: runs["coverage"](2, 10),
        "fit, 600,000 rows": lambda: large.build(large.data).fit(),
        "fit, 100,000 rows by 200 coefficients": lambda: wide.build(wide.data).fit(),
        "sample": lambda: colonies.sample(draws=20_000),
        "fit, 8,000 crossed levels": lambda: crossed.build(crossed.data).fit(),
    }
    for name, call in calls.items():
        longest = max(delay(call, after) for after in (2.5, 1.7, 3.2))
        print(f"Ctrl-C, {name}: at most {longest:.2f} s", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
    runs = long_runs()
    alone = {name: seconds(run, 1) for name, run in runs.items()}
    for name, run in runs.items():
        print(
            f"{name}: {alone[name]:.1f} s alone, {alone[name] / seconds(run, 2):.2f} times on two processes"
        )
    if find_spec("distributed"):
        import dask
        from distributed import Client

        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
            for name, run in runs.items():
                with joblib.parallel_config(backend="dask"):
                    print(
                        f"{name}: {alone[name] / seconds(run, -1):.2f} times on two Dask workers", flush=True
                    )
    interrupts(runs)


if __name__ == "__main__":
    main()
