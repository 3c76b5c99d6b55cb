"""Coverage of the default 95% interval of a heritability, from Gaussian traits and from survival.

The data are simulated, and a failed endpoint counts as a miss. Run as ``python -m validation.heritability``.
"""

import argparse
import re
import sys
import time
import warnings
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import tlsmixed as tm
from validation.relatives import TREF, assay, half_sibs, herd, trait, yule_tree

TERM = "(1 | gr(id, cov=A))"
SURVIVAL = f"survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + {TERM}"


def gaussian(A, ids, share, rng):
    return tm.glmm(f"y ~ x + {TERM}", trait(A, share, ids, rng))


def thermal(A, ids, share, rng):
    return tm.tls(SURVIVAL, assay(A, share, ids, rng), "binomial", tref=TREF, fixed={"low": 0, "up": 1})


def threshold(A, ids, share, rng):
    """Survival of one exposure: the trait is a liability, and about two in three pass."""
    data = trait(A, share, ids, rng)
    return tm.glmm(f"alive ~ x + {TERM}", data.assign(alive=1 * (data.y > 9.6)), "binomial", link="probit")


class Design(NamedTuple):
    name: str
    model: Callable
    relatives: pd.DataFrame | str
    share: float


DESIGNS = (
    Design("Gaussian, 5 generations of 100", gaussian, herd(5, 100, 10, 30), 0.3),
    Design("Gaussian, 3 generations of 40", gaussian, herd(3, 40, 4, 10), 0.3),
    Design("Gaussian, 8 sires, 3 dams each, 4 young each", gaussian, half_sibs(8, 3, 4), 0.4),
    Design("Gaussian, a tree of 100 tips", gaussian, yule_tree(100), 0.6),
    Design("Probit, 4 generations of 150", threshold, herd(4, 150, 10, 30), 0.3),
    Design("tls, 4 generations of 100", thermal, herd(4, 100, 8, 20), 0.3),
)


def study(design: Design, nsim: int) -> pd.DataFrame:
    """The estimate and the limits from each data set."""
    is_tree, rng = isinstance(design.relatives, str), np.random.default_rng(zlib.crc32(design.name.encode()))
    A = tm.phylogeny(design.relatives) if is_tree else tm.pedigree(design.relatives)
    fits = (design.model(A, None if is_tree else design.relatives.id, design.share, rng) for _ in range(nsim))
    with warnings.catch_warnings(action="ignore"):
        return pd.concat(model.fit().confint("heritability(id)") for model in fits)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.heritability", description=__doc__)
    parser.add_argument("--nsim", type=int, default=500, help="data sets a design")
    parser.add_argument("--only", default="", metavar="REGEX", help="designs such as 'tls'")
    options, lowest = parser.parse_args(), 1.0
    print("| Design | True | Mean estimate | Coverage | Too low | Too high | Failed | Median width | CPU s |")
    for design in (each for each in DESIGNS if re.search(options.only, each.name)):
        began, rows, true = time.process_time(), study(design, options.nsim), design.share
        coverage = ((rows.lower <= true) & (true <= rows.upper)).mean()
        misses = (rows.upper < true), (rows.lower > true), (rows.upper - rows.lower).isna()
        shares = " | ".join(f"{each:.3f}" for each in (rows.estimate.mean(), coverage, *map(np.mean, misses)))
        width, seconds = (rows.upper - rows.lower).median(), time.process_time() - began
        print(f"| {design.name} | {true} | {shares} | {width:.2f} | {seconds:.0f} |", flush=True)
        lowest = min(lowest, coverage)
    return int(lowest < 0.93 - 2 * np.sqrt(0.93 * 0.07 / options.nsim))


if __name__ == "__main__":
    sys.exit(main())
