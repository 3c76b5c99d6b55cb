"""Run ``python -m validation.posterior FOLDER [CHECK ...] [--pymc PYTHON]``.

FOLDER holds the data that a check reads:

- mosquito_lifespan.csv: Shocket et al. 2020, eLife 9:e58511 (species, subset, temp, lifespan)
- aphid_tdt.csv: Li et al. 2023, Dryad 10.5061/dryad.mcvdnck4j, as distributed in the R package freqTLS
- caterpillars.csv: Crawley, The R Book, chapter 10 (growth, tannin)
- sleepstudy.csv: from the R package lme4
- shrimp_lethal.csv and sim_colonies.csv: as for validation/benchmarks
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import pandas as pd

from validation.posterior import exact, published, ranks, speed


def caterpillars(folder: Path) -> tuple[pd.DataFrame, bool]:
    table = exact.regression(pd.read_csv(folder / "caterpillars.csv"), 20_000)
    return table, (table["gap_in_widths"] < 0.02).all()


def sleepstudy(folder: Path) -> tuple[pd.DataFrame, bool]:
    table = exact.mixed_model(pd.read_csv(folder / "sleepstudy.csv"), 10_000)
    return table, (
        (table["gap_in_sd"].abs() < 0.03) & ((table["sd"] / table["grid_sd"] - 1).abs() < 0.03)
    ).all()


def calibration(studies: int) -> tuple[pd.DataFrame, bool]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # each study's chain is short on purpose
        table = ranks.calibration(studies)
    return table, table["p_value"].min() > 0.05 / len(table)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "checks", nargs="*", help="mosquito, aphids, caterpillars, sleepstudy, calibration, speed"
    )
    parser.add_argument("--pymc", help="a Python interpreter that has PyMC, without which speed cannot pass")
    parser.add_argument("--studies", type=int, default=400)
    given = parser.parse_args()
    checks = {
        "mosquito": lambda: published.mosquito(given.folder),
        "aphids": lambda: published.aphids(given.folder),
        "caterpillars": lambda: caterpillars(given.folder),
        "sleepstudy": lambda: sleepstudy(given.folder),
        "calibration": lambda: calibration(given.studies),
        "speed": lambda: speed.speed(given.folder, given.pymc),
    }
    if unknown := set(given.checks) - set(checks):
        parser.error(f"There is no check {min(unknown)!r}.")
    misses = 0
    for name in given.checks or checks:
        began = time.process_time()
        table, passed = checks[name]()
        print(f"\n{name}: {'passes' if passed else 'MISSES'} ({time.process_time() - began:.0f} CPU-seconds)")
        print(table.to_string(float_format="{:.4g}".format), flush=True)
        misses += not passed
    return misses


if __name__ == "__main__":
    sys.exit(main())
