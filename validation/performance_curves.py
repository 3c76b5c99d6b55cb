"""Do performance curves reach the maximum? Run ``python -m validation.performance_curves FOLDER``.

FOLDER holds two files. chlorella_tpc.csv has the 60 curves of Padfield et al. (2016), published as the data
set ``chlorella_tpc`` of the R package rTPC (GPL >= 3). moth_development.csv has Briere's rates for 7 stages
of Lobesia botrana, from github.com/mcruzloya/flexTPC, in the columns stage, temp and rate.

Each default fit is held against plain climbs from random starts, which know nothing of cusps or ridges.
"""

import argparse
import re
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.curves.performance import performance_curves
from tlsmixed.engine.newton import maximise
from tlsmixed.likelihood import Start
from tlsmixed.numerics import functions

TOLERANCE, LEAST_SHARE = 0.01, 0.99
#: The ranges of random starts: shares of the assayed range for a temperature, and log-uniform for the rest.
TEMPERATURES = {"Tmin": (-1, 0.3), "Tmax": (0.7, 1.3), "Topt": (0.3, 1), "Th": (0.4, 1.2), "Tl": (-0.3, 0.7)}
POSITIVE = {"alpha": (0.3, 0.97), "beta": (0.08, 0.5), "fall": (0.001, 2), "Q10": (1.1, 6)}
POSITIVE |= {"E": (0.1, 2), "Eh": (1, 20), "El": (0.5, 20)}
OWN = {
    "briere2": {"b": (0.2, 10)},
    "gaussian": {"a": (1, 30)},
    "deutsch": {"a": (1, 30)},
    "lactin2": {"a": (0.001, 0.3)},
    "logan6": {"a": (0.01, 0.5)},
    "ratkowsky": {"b": (0.01, 3)},
    "thomas": {"b": (0.001, 0.4)},
}


def assays(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for file, column in (("chlorella_tpc.csv", "curve_id"), ("moth_development.csv", "stage")):
        yield from ((str(name), data) for name, data in pd.read_csv(folder / file).groupby(column))


def random_start(model: tm.TPC, data: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    temp, top, curve = data["temp"].to_numpy(), data["rate"].max(), model.curve
    ranges = POSITIVE | OWN.get(curve.name, {})
    shares = TEMPERATURES | ({"b": (0, 0.9)} if curve.name == "rezende" else {})
    v = {name: temp.min() + np.ptp(temp) * rng.uniform(*ends) for name, ends in shares.items()}
    v |= {name: np.exp(rng.uniform(*np.log(ends))) for name, ends in ranges.items()}
    v = {"b": 0.0, "rmax": 1.0, "r20": 1.0} | v | model.fixed
    highest, wanted = curve.mean(functions, v | {"temp": temp}).max(), top * rng.uniform(0.5, 1.2)
    v |= {"b": wanted - highest} if curve.name == "lactin2" else {"rmax": wanted, "r20": wanted / highest}
    values = {each.name: v[each.name] for each in curve.parameters} | {"sigma": data["rate"].std()}
    return model.likelihood.start_at(Start(values, {}))


@np.errstate(all="ignore")
def one_fit(
    curve: str, data: pd.DataFrame, starts: int, targets: list[str], rng: np.random.Generator
) -> dict[str, object]:
    began = time.process_time()
    result = tm.tpc("rate ~ temp(temp)", data, curve=curve).fit_quietly()
    seconds, codes = time.process_time() - began, set(result.diagnostics["code"])
    points = (random_start(result.model, data, rng) for _ in range(starts))
    heights = [maximise(result.fit.marginal, x, maxiter=120).point.value for x in points]
    shortfall = max(heights, default=-np.inf) - result.llf
    with warnings.catch_warnings(action="ignore"):
        rows = [result.confint(each).iloc[0] for each in targets]
    return {
        "failed profiles": sum("failed" in (row["lower_status"], row["upper_status"]) for row in rows),
        "reached": shortfall <= TOLERANCE,
        "converged": result.converged,
        "says_so": any(re.search("several_maxima|not_converged|not_identified", code) for code in codes),
        "shortfall": shortfall,
        "llf": result.llf,
        "ms": 1000 * seconds,
        "codes": " ".join(sorted(codes)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--starts", type=int, default=100)
    parser.add_argument("--only", default="", metavar="REGEX", help="curves such as '^briere'")
    parser.add_argument("--profile", nargs="*", default=[], metavar="TARGET", help="such as Topt")
    parser.add_argument("--csv", type=Path, help="where to write a row for each fit")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    runs = pd.DataFrame(
        {"curve": curve, "assay": name} | one_fit(curve, data, options.starts, options.profile, rng)
        for curve in performance_curves()
        if re.search(options.only, curve)
        for name, data in assays(options.folder)
    )
    runs["silent"] = ~(runs["reached"] | runs["says_so"])
    counts = dict.fromkeys(["reached", "converged", "silent", "failed profiles"], "sum")
    print(runs.groupby("curve").agg(counts | {"shortfall": "max", "ms": "median"}).round(3).to_string())
    print(f"{runs['reached'].sum()} of {len(runs)} ended within {TOLERANCE} of the best random start.")
    if options.csv:
        runs.to_csv(options.csv, index=False)
    return int(runs["reached"].mean() < LEAST_SHARE or runs["silent"].any())


if __name__ == "__main__":
    sys.exit(main())
