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
    temps : sequence of float
        The assay temperatures.
    durations : sequence of float
        The exposures, in any one unit of time. A duration of 0 is a control.
    replicates : int
        The rows of each combination, in each colony.
    total : int
        The individuals in a row.
    n_groups : int
        The number of colonies. With none there is no `colony` column.
    ctmax : float or sequence of float
        The temperature that takes survival halfway down in `tref`: a typical colony's, or one for each
        colony. Under cold stress it is CTmin.
    z : float or sequence of float
        The degrees that change the lethal time tenfold: a typical colony's, or one for each colony.
    k : float
        The steepness of survival against log10 time.
    low, up : float
        Survival after the harshest exposure, and after none.
    phi : float
        The beta-binomial precision. The default is the binomial.
    sd_ctmax, sd_log_z : float
        The SDs between colonies of CTmax and of the natural log of z.
    correlation : float
        The correlation of those two random effects.
    tref : float
        The exposure at which `ctmax` is stated, in the unit of `durations`.
    stress : {"heat", "cold"}
        Whether survival falls with rising or with falling temperature.
    curve : {"loglogistic", "lognormal", "weibull1", "weibull2"}
        The shape of survival against log time.
    seed : int or Generator, optional
        The source of randomness. A seed always gives the same data.

    Returns
    -------
    DataFrame
        With the columns `colony` (if there are groups), `temp`, `duration`, `total` and `survived`.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> tm.simulate_tls(temps=[34, 36], durations=[30, 240], replicates=1, seed=1)
       temp  duration  total  survived
    0    34        30     20        20
    1    34       240     20        11
    2    36        30     20        17
    3    36       240     20         1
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
