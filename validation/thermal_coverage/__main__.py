"""Run from the repository's root: python -m validation.thermal_coverage --nsim 1000"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import tlsmixed as tm
from validation.thermal_coverage import truth

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp)"


class Cell(NamedTuple):
    colonies: int
    up: float


CELLS = {
    "no colonies": Cell(0, 0.98),
    "up 0.8": Cell(0, 0.8),
    "5 colonies": Cell(5, 0.98),
    "15 colonies": Cell(15, 0.98),
}


def one_study(
    cell: Cell, survivals: dict[float, np.ndarray], seed: np.random.SeedSequence
) -> dict[str, float]:
    """Whether each 95% interval covers, and each method's error. A missing interval does not cover."""
    warnings.simplefilter("ignore", tm.DiagnosticWarning)
    groups = {"n_groups": cell.colonies, "sd_ctmax": 1.5, "phi": 30} if cell.colonies else {}
    data = tm.simulate_tls(up=cell.up, seed=seed, **groups)
    formula = FORMULA + ("; CTmax ~ 1 + (1 | colony)" if cell.colonies else "")
    result, found = tm.tls(formula, data, time_unit="minutes").fit(), {}
    for method in ("profile", "wald"):
        row = result.confint(f"LT[temp={truth.ASSAY}, survival=0.5]", method=method).iloc[0]
        found[f"covers: LT50, {method}"] = row["lower"] <= truth.lethal_time(cell.up) <= row["upper"]
    for rate, true in survivals.items():
        days = result.heat_injury(truth.TRACE, repair=tm.Repair(r_ref=rate)).frame.iloc[truth.DAYS]
        covered = (days["survival_lower"] <= true) & (true <= days["survival_upper"])
        found |= {f"covers: survival, repair {rate:g}, day {d}": hit for d, hit in enumerate(covered, 1)}
    if not cell.colonies:
        found |= compare_stages(result, cell.up)
    return found


def compare_stages(result: tm.Results, up: float) -> dict[str, float]:
    """Both methods against the temperature at which half survive, which is what stage one aims for."""
    methods = {
        "two-stage": tm.two_stage(result, method="wald").frame,
        "joint": result.confint(["CTmax[survival=0.5]", "z"], method="wald"),
    }
    found = {}
    for method, table in methods.items():
        for (name, true), row in zip(
            (("CTmax", truth.critical(up)), ("z", truth.Z)), table.itertuples(), strict=True
        ):
            found[f"bias: {name}, {method}"] = row.estimate - true
            found[f"covers: {name}, {method}"] = row.lower <= true <= row.upper
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nsim", type=int, default=1000, help="data sets in each cell")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=list(CELLS))
    options, columns = parser.parse_args(), {}
    for name in options.cells:
        cell = CELLS[name]
        survivals = {rate: truth.survival(cell.up, rate) for rate in (0.0, truth.REPAIR)}
        seeds = np.random.SeedSequence([options.seed, list(CELLS).index(name)]).spawn(options.nsim)
        studies = Parallel(options.n_jobs)(delayed(one_study)(cell, survivals, seed) for seed in seeds)
        table = pd.DataFrame(studies, dtype=float)
        columns[name] = table.apply(lambda column: f"{column.mean():.3f} ({column.sem():.3f})")
        print(f"{name}: true survival", {rate: true.round(3).tolist() for rate, true in survivals.items()})
    print(f"\n{options.nsim} data sets a cell, with Monte Carlo standard errors in brackets")
    print(pd.DataFrame(columns).sort_index().fillna("").to_string())


if __name__ == "__main__":
    main()
