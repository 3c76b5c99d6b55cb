"""Time a year of 5-minute readings for 10 groups: python -m validation.thermal_coverage.timing"""

import time
import timeit
import warnings
from functools import partial

import numpy as np
import pandas as pd

import tlsmixed as tm

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp); CTmax + log_z ~ colony"


def main() -> None:
    warnings.simplefilter("ignore", tm.DiagnosticWarning)
    days = np.arange(365 * 288) / 288
    noise = np.random.default_rng(0).normal(0, 0.3, len(days))
    temps = 14 - 10 * np.cos(2 * np.pi * days / 365) + 6 * np.sin(2 * np.pi * days) + noise
    trace = pd.Series(temps, pd.date_range("2023-01-01", periods=len(days), freq="5min", tz="Europe/Berlin"))
    data = tm.simulate_tls(n_groups=10, ctmax=np.linspace(35, 38, 10), seed=1)
    for shape in ("log_k ~ 1", "log_k ~ temp"):
        result = tm.tls([FORMULA, shape], data, time_unit="minutes").fit()
        for repair in (None, tm.Repair(r_ref=0.005, ta=8000, t_high=32, tah=1e5)):
            call = partial(result.heat_injury, trace, repair=repair)
            seconds = min(timeit.repeat(call, timer=time.process_time, repeat=3, number=1))
            print(f"{shape}, {'with' if repair else 'no'} repair: {seconds:.2f} s")


if __name__ == "__main__":
    main()
