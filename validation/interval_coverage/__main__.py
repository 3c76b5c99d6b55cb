"""Measure the coverage of 95% intervals on simulated assays. A failed fit or limit counts as a miss."""

import argparse
import re
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.intervals.calibration import CALIBRATIONS
from validation.interval_coverage.cells import Cell, cells

SHOWN = ["nsim", "coverage", "too_low", "too_high", "failed", "open", "median_width", "bias", "verdict"]


def verdict(coverage: float, nsim: int, goal: tuple[float, float] | None) -> str:
    """Whether a coverage lies in its range, within two Monte Carlo errors of the nearer end."""
    if goal is None:
        return ""
    lower, upper = (
        end + sign * 2 * np.sqrt(end * (1 - end) / nsim) for end, sign in zip(goal, (-1, 1), strict=True)
    )
    return "LOW" if coverage < lower else "HIGH" if coverage > upper else "ok"


def run(cell: Cell, options: argparse.Namespace) -> pd.DataFrame:
    model = cell.model()
    study = tm.coverage(
        model,
        list(cell.labels),
        params=cell.params(model),
        method=["profile", "wald", *["bootstrap"] * bool(options.nboot)],
        nboot=options.nboot or 1,
        calibration=options.calibrations,
        nsim=options.nsim,
        at_most={("profile", rule): options.nsim_others for rule in options.calibrations if rule != "auto"},
        seed=[options.seed, zlib.crc32(cell.name.encode())],
        n_jobs=options.n_jobs,
    )
    table = study.summary().rename(index=cell.labels, level="target")
    table["verdict"] = [
        verdict(row["coverage"], row["nsim"], cell.goal(target, method) if rule == "auto" else None)
        for (target, method, rule), row in table.iterrows()
    ]
    return table


def markdown(tables: dict[str, pd.DataFrame]) -> str:
    """Coverage (median width), with one column for each method and calibration. Misses are in bold."""
    lines = []
    for name, table in tables.items():
        for target, rows in table.groupby("target", sort=False):
            if not lines:
                heads = ["Design", "Target", *(f"{method}, {rule}" for _, method, rule in rows.index)]
                lines += [heads, ["---"] * len(heads)]
            marks = ["**" if each in ("LOW", "HIGH") else "" for each in rows["verdict"]]
            figures = zip(marks, rows["coverage"], rows["median_width"], strict=True)
            lines.append(
                [name, target, *(f"{mark}{p:.3f}{mark} ({width:.2f})" for mark, p, width in figures)]
            )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.interval_coverage", description=__doc__)
    parser.add_argument("--nsim", type=int, default=2000, help="data sets a cell")
    parser.add_argument("--nsim-others", type=int, default=200, help="of them, for profiles not under 'auto'")
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="cells such as '^5 colonies' or 'phi 200'"
    )
    parser.add_argument("--calibrations", nargs="+", choices=CALIBRATIONS, default=list(CALIBRATIONS))
    parser.add_argument("--nboot", type=int, help="also study the bootstrap, with this many refits")
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--csv", type=Path, help="a file for every measure, rewritten after each cell")
    options = parser.parse_args()
    chosen = [cell for cell in cells() if re.search(options.only, cell.name)]
    if not chosen:
        parser.error(f"--only matches none of: {'; '.join(cell.name for cell in cells())}")

    tables = {}
    for cell in chosen:
        began = time.perf_counter()
        tables[cell.name] = table = run(cell, options)
        print(f"{cell.name} ({time.perf_counter() - began:.1f} s)")
        print(table[SHOWN].to_string(float_format="{:.3f}".format), end="\n\n", flush=True)
        if options.csv:
            pd.concat(tables, names=["design"]).to_csv(options.csv)
    verdicts = pd.concat(tables)["verdict"]
    met, judged = (verdicts == "ok").sum(), (verdicts != "").sum()
    print(markdown(tables), f"{met} of {judged} coverages are in range.", sep="\n\n")
    return int(met < judged)


if __name__ == "__main__":
    sys.exit(main())
