"""Simulate a survival assay."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.curves.survival import Survival
from tlsmixed.families import family_named
from tlsmixed.numerics import functions


def simulate_tls(
    *,
    temps: Sequence[float] = (30, 32, 34, 36, 38, 40, 42),
    durations: Sequence[float] = (30, 60, 120, 240, 480),
    replicates: int = 3,
    total: int = 20,
    n_groups: int = 0,
    ctmax: float | Sequence[float] = 36.0,
    z: float | Sequence[float] = 4.0,
    k: float = 5.0,
    low: float = 0.02,
    up: float = 0.98,
    phi: float = np.inf,
    sd_ctmax: float = 0.0,
    sd_log_z: float = 0.0,
    correlation: float = 0.0,
    tref: float = 60.0,
    stress: str = "heat",
    curve: str = "loglogistic",
    seed: Any = None,
) -> pd.DataFrame:
    """Simulate survivors at every combination of temperature and duration.

    Parameters
    ----------
    temps, durations : sequence of float
        A duration of 0 is a control.
    replicates, total : int
        The rows of each combination in each colony, and the individuals in a row.
    n_groups : int
        The number of colonies. With none there is no `colony` column.
    ctmax, z : float or sequence of float
        For a typical colony, or one value for each colony. Under cold stress `ctmax` is CTmin.
    k, low, up, tref, stress, curve
        As in `tls`.
    phi : float
        The beta-binomial precision. The default is the binomial.
    sd_ctmax, sd_log_z, correlation : float
        The colonies' random effects.
    seed : int or Generator, optional

    Returns
    -------
    DataFrame
        With the columns `colony` (if there are groups), `temp`, `duration`, `total` and `survived`.
    """
    counts = {"replicates": (replicates, 1), "total": (total, 1), "n_groups": (n_groups, 0)}
    for name, (count, least) in counts.items():
        if not isinstance(count, int | np.integer) or count < least:
            raise ValueError(f"{name} must be a whole number from {least} up, not {count!r}.")
    ranges = {
        "0 <= low < up <= 1": 0 <= low < up <= 1,
        "positive z, k, phi and tref": min(np.min(z), k, phi, tref) > 0,
        "durations and SDs of 0 or more": min(*durations, sd_ctmax, sd_log_z) >= 0,
        "a correlation from -1 to 1": abs(correlation) <= 1,
        "n_groups for random effects": n_groups or not (sd_ctmax or sd_log_z),
        "one ctmax and z, or one for each colony": {np.size(ctmax), np.size(z)} <= {1, n_groups},
    }
    for need in (need for need, met in ranges.items() if not met):
        raise ValueError(f"A simulated assay needs {need}.")

    rng, shape = np.random.default_rng(seed), Survival(stress, tref, curve, (0.0, 1.0), 0.5)
    axes = np.meshgrid(np.arange(max(n_groups, 1)), temps, durations, np.arange(replicates), indexing="ij")
    colony, temp, duration, _ = (axis.ravel() for axis in axes)
    first, second = rng.standard_normal((2, max(n_groups, 1)))
    second = correlation * first + np.sqrt(1 - correlation**2) * second
    values = {
        shape.critical: (ctmax + sd_ctmax * first)[colony],
        "z": (z * np.exp(sd_log_z * second))[colony],
    }
    values |= {"k": k, "low": low, "up": up} | shape.columns({"temp": temp, "time": duration})
    family = family_named("binomial" if phi == np.inf else "beta_binomial")
    survived = family.sample(rng, shape.mean(functions, values), {"trials": total, "phi": 1 / phi})

    frame = pd.DataFrame(
        {"temp": temp, "duration": duration, "total": total, "survived": survived.astype(int)}
    )
    if n_groups:
        labels = [f"c{number:0{max(2, len(str(n_groups)))}}" for number in range(1, n_groups + 1)]
        frame.insert(0, "colony", pd.Index(labels).take(colony))
    return frame
