"""Time ramps against static assays, and many animals on long traces: python -m validation.exposure.timing"""

import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import tlsmixed as tm
from validation.exposure import experiments

COLONIES = "; CTmax ~ 1 + (1 | colony)"


def fit(formula: str, data: pd.DataFrame, **options: object) -> None:
    assert tm.tls(formula, data, time_unit="minutes", **options).fit().converged


def seconds(*calls: Callable[[], None], repeat: int) -> np.ndarray:
    """The least processor time of each call, taken in turns."""
    return np.min(
        [[timeit.timeit(call, timer=time.process_time, number=1) for call in calls] for _ in range(repeat)], 0
    )


def ramps_against_static(rng: np.random.Generator) -> None:
    for animals in (6, 200, 2_000):
        data = experiments.ramps(rng, 15, animals)
        data["temp"] = 35 + 2 * pd.factorize(data["rate"])[0]
        data["t"] = 60 * 10 ** rng.normal((data["own"] - data["temp"]) / experiments.Z, experiments.SIGMA)
        for random in ("", COLONIES):
            formulas = ("t ~ temp(temp)", "temp(fell) ~ temp(start) + ramp(rate)")
            static, ramp = seconds(*(partial(fit, each + random, data) for each in formulas), repeat=7)
            name = f"{len(data):,} rows{', colonies' * bool(random)}"
            print(
                f"{name}: static {1e3 * static:.1f} ms, ramps {1e3 * ramp:.1f} ms, ratio {ramp / static:.2f}"
            )


def on_traces(rng: np.random.Generator, repair: float) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """10,000 animals on 100 noisy cycles of 5,000 readings. Each goes in at its own time."""
    clock, traces, parts = np.arange(5_000) / 10, {}, []
    for name in range(100):
        cycle = rng.uniform(31.5, 34.5) + 3 * np.sin(clock / rng.uniform(8, 30) + rng.uniform(0, 7))
        traces[name] = pd.Series(cycle + rng.normal(0, 0.1, len(clock)), clock)
        entry, colony = rng.uniform(0, 100, 100), rng.integers(0, 15, 100)
        parts.append(
            pd.DataFrame({"regime": name, "entry": entry, "colony": colony, "t": rng.uniform(50, 390, 100)})
        )
    data = pd.concat(parts, ignore_index=True).assign(alive=np.resize([0, 1], 10_000))
    own = rng.normal(experiments.CTMAX - 2 * bool(repair), experiments.SD, 15)[data["colony"]]
    data["own"] = own
    held = {"z": experiments.Z, "k": experiments.K, "low": 0.01, "up": 0.98, "repair": repair}
    truth = tm.tls(
        "alive ~ time(t) + trace(regime, start=entry); CTmax ~ 0 + offset(own)",
        data, traces=traces, repair=True, time_unit="minutes", fixed=held,
    )  # fmt: skip
    return data.assign(alive=truth.fit_quietly().simulate(seed=rng)[0]), traces


def main() -> None:
    warnings.simplefilter("ignore", tm.DiagnosticWarning)
    rng = np.random.default_rng(1)
    ramps_against_static(rng)
    for repair in (0.0, 0.01):
        data, traces = on_traces(rng, repair)
        for random in ("", COLONIES):
            formula = "alive ~ time(t) + trace(regime, start=entry)" + random
            (taken,) = seconds(partial(fit, formula, data, traces=traces, repair=repair > 0), repeat=2)
            print(
                f"10,000 animals on 100 traces{', colonies' * bool(random)}, repair {repair:g}: {taken:.2f} s"
            )


if __name__ == "__main__":
    main()
