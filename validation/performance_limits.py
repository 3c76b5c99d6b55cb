"""Bands near the limits, and the limits of many species. Run ``python -m validation.performance_limits``.

The data are simulated: two rates at every third degree from 8 to 41, with a peak of 10 and an SD of 0.7.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.arrays import Floats

TEMPS = np.repeat(np.arange(8.0, 42, 3), 2)
#: Where bands are judged: from Tmin (9 degrees), at the peak, and from Tmax (36.5).
POINTS = {
    "Tmin + 0.5": 9.5,
    "Tmin + 2": 11,
    "peak": 30,
    "Tmax - 2": 34.5,
    "Tmax - 0.5": 36,
    "Tmax - 0.1": 36.4,
}


def rate(temp: Floats, highest: Floats | float = 36.5) -> Floats:
    """A flexTPC curve that rises with the power 2 and falls with the power 0.5."""
    x = np.clip((temp - 9) / (highest - 9), 0, 1)
    return 10 * (x / 0.8) ** 2 * ((1 - x) / 0.2) ** 0.5


def briere(temp: Floats) -> Floats:
    return 0.0063 * temp * np.maximum(temp - 9, 0) * np.sqrt(np.maximum(36.5 - temp, 0))


TRUTHS = {"briere": briere, "flextpc": rate}


def coverage(curve: str, truth: Callable[[Floats], Floats], runs: int) -> pd.DataFrame:
    """The shares of bands that hold the truth, beside those of the estimate and two standard errors."""
    rng, temps, hits = np.random.default_rng(0), np.array([*POINTS.values()], float), []
    for _ in range(runs):
        data = {"temp": TEMPS, "rate": truth(TEMPS) + rng.normal(0, 0.7, len(TEMPS))}
        prediction = (
            tm.tpc("rate ~ temp(temp)", data, curve=curve).fit_quietly().get_prediction({"temp": temps})
        )
        (mean, lower, upper), true = prediction.band(), truth(temps)
        hits.append([(lower <= true) & (true <= upper), np.abs(mean - true) <= 2.09 * prediction.se_mean])
    return pd.DataFrame(np.mean(hits, axis=0), [curve, f"{curve}, delta method"], list(POINTS))


def seconds(count: int) -> dict[str, float]:
    """The processor time that one model of this many species takes."""
    rng, times = np.random.default_rng(0), {}
    data = pd.DataFrame({"species": np.repeat(np.arange(count), len(TEMPS)), "temp": np.tile(TEMPS, count)})
    data["rate"] = rate(data["temp"], rng.uniform(32, 40, count)[data["species"]]) + rng.normal(
        0, 0.7, len(data)
    )
    data["species"] = [f"s{each}" for each in data["species"]]
    began = time.process_time()
    result = tm.tpc("rate ~ temp(temp); Tmax ~ species", data).fit_quietly()
    for name, call in {
        "fit": lambda: None,
        "rmax": lambda: result.confint("rmax"),
        "one Tmax": lambda: result.confint("Tmax[species=s1]"),
        "all bands": lambda: result.get_prediction().band(),
    }.items():
        call()
        times[name], began = time.process_time() - began, time.process_time()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--species", type=int, nargs="*", default=[12, 25, 50, 100])
    parser.add_argument("--curves", nargs="*", choices=list(TRUTHS), default=list(TRUTHS))
    options = parser.parse_args()
    for curve in options.curves if options.runs else ():
        print(coverage(curve, TRUTHS[curve], options.runs).round(3).to_string(), flush=True)
    seconds(5)  # loads the compiled code
    for count in options.species:
        print(count, {name: round(value, 2) for name, value in seconds(count).items()}, flush=True)


if __name__ == "__main__":
    main()
