"""Where the time of a small fit goes: the least CPU time of each stage, and the functions that it calls."""

import argparse
import cProfile
import pstats
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from time import process_time
from typing import Any

import pandas as pd

import tlsmixed as tm

from . import cases
from .records import Model, Skipped

MODELS = ("sleepstudy", "colonies", "bundled", "aphids")
REPEATS = 200


def stages(model: Model, frame: pd.DataFrame) -> dict[str, Callable[[Any], Any]]:
    """Each takes what the one before it gives."""
    options = {"family": model.family} | ({"tref": model.tref} if model.entry == "tls" else {})
    return {
        "model": lambda _: getattr(tm, model.entry)(model.formula, frame, **options),
        "search": lambda built: built.fit_quietly(model.nagq, reml=model.reml),
        "diagnostics and checks": lambda result: (result.concerns, result)[1],
        "standard errors": attrgetter("bse"),
    }


def run(steps: dict[str, Callable[[Any], Any]]) -> dict[str, float]:
    milliseconds, given = {}, None
    for name, step in steps.items():
        start = process_time()
        given = step(given)
        milliseconds[name] = 1000 * (process_time() - start)
    return milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.benchmarks.stages", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="where the real data sets are")
    folder, rows = parser.parse_args().data, {}
    for name in MODELS:
        model = getattr(cases, name)
        try:
            fit = partial(run, stages(model, model.data(folder)))
        except Skipped as reason:
            print(f"{name} {reason}")
            continue
        least = pd.DataFrame([fit() for _ in range(REPEATS)]).min()
        with cProfile.Profile() as profile:
            fit()
        rows[name] = {**least, "all": least.sum(), "calls": pstats.Stats(profile).total_calls}
    print("Times are in ms.", pd.DataFrame(rows).T.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
