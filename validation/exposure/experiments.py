"""Simulated ramps and split doses, from closed forms that share no code with the package."""

import numpy as np
import pandas as pd

CTMAX, Z, SIGMA, K, SD, TREF, START = 37.0, 3.0, 0.12, 7.0, 0.5, 60.0, 25.0
LOW, UP = 0.01, 0.98
RATES = (0.05, 0.2, 0.8)
#: The minutes of each of two bouts, and of the rests between them.
BOUT, RESTS = 20.0, (5.0, 60.0, 240.0)
_B = np.log(10) / Z


def ramps(rng: np.random.Generator, colonies: int, animals: int = 6) -> pd.DataFrame:
    """Failure temperatures of some animals of each colony at each rate. `own` is the colony's true CTmax."""
    colony, rate, _ = (axis.ravel() for axis in np.meshgrid(range(colonies), RATES, range(animals)))
    own = rng.normal(CTMAX, SD, colonies)[colony]
    dose = 10 ** rng.normal(0, SIGMA, len(own))
    fell = START + np.log1p(dose * _B * rate * TREF * np.exp(_B * (own - START))) / _B
    return pd.DataFrame({"colony": colony, "start": START, "rate": rate, "fell": fell, "own": own})


def incipient(repair: float) -> float:
    return CTMAX + Z * np.log10(-np.expm1(-repair * TREF)) if repair else -np.inf


def split_doses(
    rng: np.random.Generator, colonies: int, repair: float
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Vials of 20 after static exposures and after two bouts with a rest, and the traces of the latter."""

    def kept(time: float) -> float:
        return -np.expm1(-repair * time) / repair if repair else time

    rows, traces = [], {}
    for temp in (35.0, 36.5, 38.0):
        rows += [(temp, None, time, np.exp(_B * temp) * kept(time)) for time in (15.0, 60.0, 240.0)]
    for temp in (37.0, 38.0, 39.0):
        for rest in RESTS:
            name, times = f"{temp:g} with {rest:g}", np.cumsum([0, BOUT, 0, rest, 0, BOUT])
            traces[name] = pd.Series([temp, temp, START, START, temp, temp], times)
            bouts = np.exp(_B * temp) * kept(BOUT) * (1 + np.exp(-repair * (rest + BOUT)))
            rows.append((None, name, times[-1], bouts + np.exp(_B * START - repair * BOUT) * kept(rest)))
    data = pd.DataFrame(rows * colonies, columns=["temp", "regime", "minutes", "damage"])
    data["colony"] = np.repeat(np.arange(colonies), len(rows))
    own = rng.normal(CTMAX, SD, colonies)[data["colony"]]
    log_dose = np.log10(data.pop("damage") / kept(TREF)) - own / Z
    return data.assign(
        total=20, alive=rng.binomial(20, LOW + (UP - LOW) / (1 + np.exp(K * log_dose)))
    ), traces
