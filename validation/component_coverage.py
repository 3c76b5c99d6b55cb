"""Coverage of the 95% limits that `summary()` and `conf_int()` give to SDs, correlations and dispersions.

The data are simulated, and a missing limit counts as a miss. "Closed form" is what a fit gets if it is too
large or too weak for the profile. Run as ``python -m validation.component_coverage``.
"""

import argparse
import re
import sys
import time
import zlib
from collections.abc import Iterator
from unittest import mock

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.intervals import components
from tlsmixed.intervals.interval import wald_interval
from tlsmixed.studies.data_sets import SimulatedResponses
from validation.interval_coverage.cells import ASSAY, Cell

SD_G, SD_X, COR = "sd(Intercept|g)", "sd(x|g)", "cor(Intercept,x|g)"


def grouped(formula: str, sizes: list[int], family: str = "gaussian") -> tm.GLMM:
    """A model with these group sizes. Its response is a placeholder, which every data set replaces."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    y = rng.integers(0, 2, len(g)) if family == "binomial" else rng.integers(family == "gamma", 9, len(g))
    data = {"y": y, "x": rng.normal(size=len(g)), "g": g, "w": g % 2, "h": np.arange(len(g)) // 2}
    return tm.glmm(formula, data, family)


def designs() -> Iterator[tuple[str, object, dict[str, float]]]:
    """Each design's name, its model, and the true parameters that are not zero."""
    for colonies, sd in ((4, 0.1), (4, 0.3), (4, 1.5), (8, 0.15), (30, 0.1)):
        cell = Cell("", ("SD",), colonies, sd)
        yield f"{colonies} colonies, SD {sd}", cell.model(), cell.params(cell.model())
    for df, phi in ((35, 5), (35, 50), (101, 50)):
        cell = Cell("", ("contrast",), df=df, phi=phi)
        yield f"{df} df, phi {phi}", cell.model(), cell.params(cell.model())
    model = tm.tls(f"{ASSAY}; CTmax ~ 1 + (1 | colony)", tm.simulate_tls(n_groups=5, replicates=1), tref=60)
    yield "5 colonies, SD 0.3, phi 20", model, Cell("", (), 5, 0.3, phi=20).params(model)
    for name, sizes, sd in (
        ("5 groups of 6", [6] * 5, 0.5),
        ("7 groups of 1 to 60", [1, 1, 2, 3, 5, 30, 60], 0.5),
        ("100 groups of 3", [3] * 100, 0.3),
        ("50 groups of 5", [5] * 50, 1.5),
    ):
        yield f"Gaussian, {name}, SD {sd}", grouped("y ~ x + w + (1 | g)", sizes), {SD_G: sd, "sigma": 1}
    nested = {SD_G: 0.5, "sd(Intercept|h)": 0.7, "sigma": 1}
    yield "Gaussian, pairs within 6 groups", grouped("y ~ 1 + (1 | g) + (1 | h)", [8] * 6), nested
    for groups, slope in ((6, 0.7), (20, 0.3), (60, 0.7)):
        true = {SD_G: 1, SD_X: slope, COR: 0.6, "sigma": 1}
        yield f"Gaussian, slopes in {groups} groups", grouped("y ~ x + (1 + x | g)", [8] * groups), true
    yield "Gaussian, 30 rows, 11 coefficients", grouped("y ~ x + C(g)", [3] * 10), {"sigma": 1}
    yield "Gaussian, 2 sigmas of 6 rows", grouped("y ~ w; sigma ~ w", [6] * 2), {}
    yield "Gamma, 20 rows", grouped("y ~ x + w", [10] * 2, "gamma"), {"shape": 3}
    yield "Binary, 40 groups of 6", grouped("y ~ x + (1 | g)", [6] * 40, "binomial"), {SD_G: 0.8}
    zeros = {"Intercept": 1.0, SD_G: 0.5, "shape": 2, "zi.Intercept": -1}
    model = grouped("y ~ x + (1 | g); zi ~ x + w", [20] * 12, "zero_inflated_negative_binomial")
    yield "Counts with extra zeros, 12 groups of 20", model, zeros
    counts = {"Intercept": 1.5, SD_G: 0.3, "shape": 8}
    yield "Counts, 8 groups of 10", grouped("y ~ x + (1 | g)", [10] * 8, "negative_binomial"), counts


def covered(results: tm.Results, true: dict[str, float]) -> dict[tuple[str, str], bool]:
    named, fit = results.catalogue.named, results.fit
    targets = [named[name] for name in true if named[name].kind in ("variance", "correlation", "dispersion")]
    limits = results.conf_int()
    found = {("default", t.label): tuple(limits.loc[t.label]) for t in targets}
    with mock.patch.object(components, "_MOST_WORK", 0):
        found |= {("closed form", t.label): components.summary_interval(fit, t, 0.05)[1:3] for t in targets}
    found |= {("Wald", t.label): wald_interval(fit, t, 0.05)[1:3] for t in targets}
    return {key: lower <= true[key[1]] <= upper for key, (lower, upper) in found.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.component_coverage", description=__doc__)
    parser.add_argument("--nsim", type=int, default=500, help="data sets a design")
    parser.add_argument("--only", default="", metavar="REGEX", help="designs such as 'colonies'")
    options, lowest = parser.parse_args(), 1.0
    for name, model, given in (each for each in designs() if re.search(options.only, each[0])):
        true = dict.fromkeys(model.likelihood.names, 0.0) | given
        rng, draw, began = (
            np.random.default_rng(zlib.crc32(name.encode())),
            SimulatedResponses(model, true),
            time.process_time(),
        )
        rates = pd.DataFrame([covered(draw(rng).fit_quietly(), true) for _ in range(options.nsim)]).mean()
        table = pd.Series(rates.to_dict()).unstack(0)[["default", "closed form", "Wald"]]
        lowest = min(lowest, table["default"].min())
        print(f"{name} ({time.process_time() - began:.0f} s)")
        print(table.to_string(float_format="{:.3f}".format), end="\n\n", flush=True)
    return int(lowest < 0.93 - 2 * np.sqrt(0.93 * 0.07 / options.nsim))


if __name__ == "__main__":
    sys.exit(main())
