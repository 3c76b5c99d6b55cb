"""Simulate a survival assay."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.curves.survival import Survival
from tlsmixed.data.regimes import Regimes
from tlsmixed.families import family_named
from tlsmixed.families.censored.event_times import EVENT_TIMES
from tlsmixed.families.censored.moving_times import FailureTemperature
from tlsmixed.models.tls.moving.moving_curves import MovingSurvival
from tlsmixed.models.tls.moving.paths import Paths
from tlsmixed.numerics import functions


def simulate_tls(
    *,
    temps: Sequence[float] = (30, 32, 34, 36, 38, 40, 42),
    durations: Sequence[float] = (30, 60, 120, 240, 480),
    rates: Sequence[float] | None = None,
    start: float = 25.0,
    traces: Mapping[Any, pd.Series] | None = None,
    replicates: int = 3,
    total: int = 20,
    n_groups: int = 0,
    ctmax: float | Sequence[float] = 36.0,
    z: float | Sequence[float] = 4.0,
    k: float = 5.0,
    low: float = 0.02,
    up: float = 0.98,
    phi: float = np.inf,
    repair: float = 0.0,
    sd_ctmax: float = 0.0,
    sd_log_z: float = 0.0,
    correlation: float = 0.0,
    tref: float = 60.0,
    stress: str = "heat",
    curve: str = "loglogistic",
    seed: Any = None,
) -> pd.DataFrame:
    """Simulate survivors at every combination of temperature and duration, or failures on ramps.

    Parameters
    ----------
    temps : sequence of float
        The assay temperatures.
    durations : sequence of float
        The exposures, in any one unit of time. A duration of 0 is a control.
    rates : sequence of float, optional
        The rates of ramps, in degrees per unit of time, which then take the place of `temps` and `durations`.
        Each has ``replicates * total`` individuals of each colony, whose temperatures of failure are
        recorded. Their ``sigma`` is ``1 / k``, and their family that of `curve`.
    start : float
        The temperature at which the ramps start.
    traces : mapping, optional
        Further treatments, such as split doses: Series of temperatures, indexed by numbers in the unit of
        time. Survivors are counted at the end of each.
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
    repair : float
        The share of the damage that is mended per unit of time: ln 2 over its half-life.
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
        With the columns `colony` (if there are groups), `temp`, `duration`, `total` and `survived`, and
        `regime` if there are traces. For ramps they are `colony`, `start`, `rate` and `fell`.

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
        "durations, SDs and repair of 0 or more": min(*durations, repair, sd_ctmax, sd_log_z) >= 0,
        "a correlation from -1 to 1": abs(correlation) <= 1,
        "n_groups for random effects": n_groups or not (sd_ctmax or sd_log_z),
        "one ctmax and z, or one for each colony": {np.size(ctmax), np.size(z)} <= {1, n_groups},
        "positive rates, without traces": rates is None or (min(rates, default=0) > 0 and traces is None),
        "a curve other than 'weibull2', and no phi, for ramps": rates is None
        or (curve != "weibull2" and phi == np.inf),
    }
    for need in (need for need, met in ranges.items() if not met):
        raise ValueError(f"A simulated assay needs {need}.")

    rng, shape = np.random.default_rng(seed), Survival(stress, tref, curve, (0.0, 1.0), 0.5)
    regimes = None if traces is None else Regimes(traces, "hours", shape.sign)
    treatments = (
        _treatments(temps, durations, regimes)
        if rates is None
        else pd.DataFrame({"temp": start, "ramp": rates})
    )
    copies = replicates if rates is None else replicates * total
    colony, place = np.divmod(
        np.arange(max(n_groups, 1) * len(treatments) * copies) // copies, len(treatments)
    )
    rows = {name: column.to_numpy()[place] for name, column in treatments.items()}
    first, second = rng.standard_normal((2, max(n_groups, 1)))
    second = correlation * first + np.sqrt(1 - correlation**2) * second
    values = {
        shape.critical: (ctmax + sd_ctmax * first)[colony],
        "z": (z * np.exp(sd_log_z * second))[colony],
    }
    values |= {"k": k, "low": low, "up": up, "repair": repair}
    paths = Paths(shape.sign, tref, regimes)
    if rates is None:
        shape = MovingSurvival(shape, paths, ()) if regimes or repair else shape
        mean = shape.mean(functions, values | shape.columns(rows))
        family = family_named("binomial" if phi == np.inf else "beta_binomial")
        survived = family.sample(rng, mean, {"trials": total, "phi": 1 / phi}).astype(int)
        frame = pd.DataFrame(
            {"temp": rows["temp"], "duration": rows["time"], "total": total, "survived": survived}
        )
        if regimes:
            frame["temp"] = frame["temp"].where(rows["trace"] < 0)
            frame.insert(1, "regime", np.array([*regimes.names, None], dtype=object)[rows["trace"]])
    else:
        failures = FailureTemperature(EVENT_TIMES[curve.removesuffix("1")](), paths, rows)
        mid = np.log10(tref) + shape.relative_mid(values | rows)
        fell = failures.sample(rng, mid, values | rows | {"sigma": 1 / k})
        frame = pd.DataFrame({"start": start, "rate": rows["ramp"], "fell": fell})
    if n_groups:
        labels = [f"c{number:0{max(2, len(str(n_groups)))}}" for number in range(1, n_groups + 1)]
        frame.insert(0, "colony", pd.Index(labels).take(colony))
    return frame


def _treatments(temps: Sequence[float], durations: Sequence[float], regimes: Regimes | None) -> pd.DataFrame:
    """The covariates of each static assay, and then of each whole trace."""
    temp, time = (axis.ravel() for axis in np.meshgrid(temps, durations, indexing="ij"))
    static = pd.DataFrame({"temp": temp, "time": time})
    if regimes is None:
        return static
    if regimes.needs_unit:
        raise ValueError(
            "A simulated assay needs traces that are indexed by numbers, in the unit of `durations`."
        )
    moving = {
        "temp": [each[0] for each in regimes.temps],
        "time": regimes.lengths,
        "trace": range(len(regimes.names)),
    }
    return pd.concat([static.assign(trace=-1), pd.DataFrame(moving)])
