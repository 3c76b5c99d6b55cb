"""Simulated designs with small groups: who is related to whom, and what is recorded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import tlsmixed as tm

CTMAX, Z, K, LOW, UP = 37.0, 3.0, 8.0, 0.01, 0.98
SLOPE = 0.7


class Groups(NamedTuple):
    """Grouping columns, each row's total effect, the random terms, and each factor's true SD."""

    frame: pd.DataFrame
    effect: np.ndarray
    terms: str
    sds: dict[str, float]
    context: dict[str, Any]


Structure = Callable[[np.random.Generator], Groups]


def _independent(rng: np.random.Generator, frame: pd.DataFrame, sd: float) -> Groups:
    effect = sum(rng.normal(0, sd, frame[name].max() + 1)[frame[name]] for name in frame)
    terms = " + ".join(f"(1 | {name})" for name in frame)
    return Groups(frame, effect, terms, dict.fromkeys(frame, sd), {})


def one_factor(groups: int, least: int, most: int | None = None, sd: float = 1.0) -> Structure:
    def draw(rng: np.random.Generator) -> Groups:
        sizes = rng.integers(least, (most or least) + 1, groups)
        return _independent(rng, pd.DataFrame({"group": np.repeat(np.arange(groups), sizes)}), sd)

    return draw


def sires_and_dams(sires: int, dams: int, offspring: int, sd: float = 0.7) -> Structure:
    dam = np.arange(sires * dams).repeat(offspring)
    return lambda rng: _independent(rng, pd.DataFrame({"sire": dam // dams, "dam": dam}), sd)


def crossed(levels: int, mates: int, sd: float = 0.7) -> Structure:
    """Each sire has one offspring by each of `mates` dams, and each dam as many."""

    def draw(rng: np.random.Generator) -> Groups:
        sire = np.arange(levels).repeat(mates)
        return _independent(rng, pd.DataFrame({"sire": sire, "dam": rng.permutation(sire)}), sd)

    return draw


def animals(sires: int, offspring: int, sd: float = 1.0) -> Structure:
    """One record an animal. Each sire has two dams, and shares each of them with another sire."""
    family = np.arange(2 * sires).repeat(offspring)
    sire, dam = family // 2, (family + 1) // 2 % sires
    related = ((sire[:, None] == sire) * 1.0 + (dam[:, None] == dam)) / 4 + np.eye(len(family)) / 2
    root, frame = np.linalg.cholesky(related), pd.DataFrame({"animal": np.arange(len(family))})
    terms, context = "(1 | gr(animal, cov=A))", {"A": pd.DataFrame(related)}
    return lambda rng: Groups(frame, sd * root @ rng.normal(size=len(root)), terms, {"animal": sd}, context)


Drawn = tuple[Any, dict[str, float]]  # a model, and its targets' true values
Response = Callable[[np.random.Generator, Groups], Drawn]


def _thermal(groups: Groups, response: str, frame: pd.DataFrame, family: str | None) -> Drawn:
    formula = f"{response}; CTmax ~ 1 + {groups.terms}"
    truth = {f"sd(CTmax.Intercept|{name})": sd for name, sd in groups.sds.items()}
    return tm.tls(formula, frame, family, tref=60, context=groups.context), {"CTmax": CTMAX, "z": Z} | truth


def survival(total: int = 1, family: str | None = "binomial") -> Response:
    """Each row is one animal or one vial, at one of 20 combinations of temperature and duration."""

    def draw(rng: np.random.Generator, groups: Groups) -> Drawn:
        count = len(groups.frame)
        temp, minutes = rng.choice([34, 35.5, 37, 38.5], count), rng.choice([15, 30, 60, 120, 240], count)
        excess = np.log10(minutes / 60) + (temp - CTMAX - groups.effect) / Z
        alive = rng.binomial(total, LOW + (UP - LOW) * expit(-K * excess))
        frame = groups.frame.assign(temp=temp, minutes=minutes, total=total, alive=alive)
        return _thermal(groups, "alive | trials(total) ~ time(minutes) + temp(temp)", frame, family)

    return draw


def censored_times(rng: np.random.Generator, groups: Groups) -> Drawn:
    """Weibull knockdown times. Watching ends after two hours, which about two in five animals outlast."""
    temp = rng.choice([34, 35.5, 37, 38.5], len(groups.frame))
    errors = 0.2 * np.log(rng.exponential(size=len(temp)) / np.log(2))
    minutes = 60 * 10 ** ((CTMAX + groups.effect - temp) / Z + errors)
    frame = groups.frame.assign(temp=temp, minutes=np.minimum(minutes, 120), outlasted=minutes > 120)
    return _thermal(groups, "minutes | cens(outlasted) ~ temp(temp)", frame, "weibull")


def linear(family: str) -> Response:
    """Binary data, or counts whose typical mean is 0.6."""

    def draw(rng: np.random.Generator, groups: Groups) -> Drawn:
        x = rng.normal(size=len(groups.frame))
        eta = -0.5 + SLOPE * x + groups.effect
        y = rng.binomial(1, expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))
        model = tm.glmm(
            f"y ~ x + {groups.terms}", groups.frame.assign(x=x, y=y), family, context=groups.context
        )
        return model, {"Intercept": -0.5, "x": SLOPE} | {
            f"sd(Intercept|{g})": sd for g, sd in groups.sds.items()
        }

    return draw


DESIGNS: dict[str, tuple[Structure, Response]] = {
    "Survival, 150 families of 4": (one_factor(150, 4), survival()),
    "Survival, 300 families of 1 to 3": (one_factor(300, 1, 3), survival()),
    "Survival, 30 families of 1 to 20": (one_factor(30, 1, 20), survival()),
    "Survival, 100 lines, one vial of 10": (one_factor(100, 1), survival(10)),
    "Survival, 40 lines, 4 vials, beta-binomial": (one_factor(40, 4), survival(10, None)),
    "Survival, 30 sires, 4 dams each, 5 offspring": (sires_and_dams(30, 4, 5), survival()),
    "Survival, 40 sires crossed with 40 dams, 400 offspring": (crossed(40, 10), survival()),
    "Survival, animal model, 300 animals": (animals(30, 5), survival()),
    "Censored times, 100 families of 3": (one_factor(100, 3), censored_times),
    "Censored times, 30 sires, 3 dams each, 3 offspring": (sires_and_dams(30, 3, 3), censored_times),
    "Binary, 200 pairs": (one_factor(200, 2, sd=1.5), linear("binomial")),
    "Binary, 30 groups of 8": (one_factor(30, 8, sd=1.5), linear("binomial")),
    "Binary, 60 by 60 crossed, 360 rows": (crossed(60, 6, sd=1.0), linear("binomial")),
    "Counts, 200 groups of 1": (one_factor(200, 1), linear("poisson")),
    "Counts, 30 sires, 3 dams each, 2 offspring": (sires_and_dams(30, 3, 2), linear("poisson")),
    "Counts, animal model, 180 animals": (animals(30, 3), linear("poisson")),
}
