"""Simulated inputs. A shape is a function of its size, where 1 is usual and 10 is ten times as many rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import tlsmixed as tm

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"


class Input(NamedTuple):
    """How to build a model, its data, and one target of its mean."""

    build: Callable[[pd.DataFrame], Any]
    data: pd.DataFrame
    target: str


def layout(rows: float, groups: float, columns: int = 1) -> tuple[np.random.Generator, pd.DataFrame, Any]:
    """All-distinct covariates, groups of uneven size, and an effect for each row's group."""
    rng, rows, groups = np.random.default_rng(8), int(rows), max(int(groups), 4)
    data = pd.DataFrame({f"x{k}": rng.normal(size=rows) for k in range(columns)})
    data["g"] = rng.permutation(np.r_[np.arange(groups), rng.integers(0, groups, rows - groups)])
    data["f"] = rng.choice(list("abc"), rows)
    return rng, data, rng.normal(size=groups)[data["g"]]


def linear(
    family: str, rows: int, groups: Callable[[float], float], size: float, columns: int = 1, term: str = "1"
) -> Input:
    rng, data, b = layout(rows * size, groups(size), columns)
    eta = 0.5 + 0.4 * data["x0"] + 0.7 * b
    eta += 0.3 * rng.normal(size=data["g"].max() + 1)[data["g"]] * data["x0"] * (term != "1")
    data["y"] = respond(rng, family, eta)
    formula = f"y ~ {' + '.join(f'x{k}' for k in range(columns))} + f + ({term} | g)"
    return Input(partial(tm.glmm, formula, family=family), data, "x0")


def respond(rng: np.random.Generator, family: str, eta: Any) -> Any:
    if family == "gaussian":
        return rng.normal(eta)
    if family == "binomial":
        return rng.binomial(1, expit(eta))
    return rng.poisson(np.exp(eta) * (rng.gamma(3, 1 / 3, len(eta)) if family == "negative_binomial" else 1))


def crossed(family: str, size: float) -> Input:
    rng, data, b = layout(8_000 * size, 500 * size)
    data["h"] = rng.integers(0, int(200 * size), len(data))
    data["y"] = respond(
        rng, family, 0.4 * data["x0"] + 0.6 * b + rng.normal(0, 0.5, int(200 * size))[data["h"]]
    )
    return Input(partial(tm.glmm, "y ~ x0 + (1 | g) + (1 | h)", family=family), data, "x0")


def spread(size: float) -> Input:
    rng, data, b = layout(3_000 * size, 100 * size)
    data["y"] = rng.normal(data["x0"] + b, np.where(data["f"] == "a", 1, 2))
    return Input(partial(tm.glmm, "y ~ x0 * f + (1 | g); log_sigma ~ f"), data, "x0")


def survival(rows: int, groups: Callable[[float], float], size: float, parts: str, strains: int = 3) -> Input:
    rng, data, b = layout(rows * size, groups(size))
    data["temp"], data["duration"] = rng.uniform(31, 41, len(data)), 10 ** rng.uniform(1.2, 2.7, len(data))
    data["f"] = [f"s{k}" for k in rng.integers(0, strains, len(data))]
    z = 4 * np.exp(0.1 * rng.normal(size=data["g"].max() + 1)[data["g"]] * ("| p |" in parts))
    alive = 0.03 + 0.94 * expit(-5 * (np.log10(data["duration"] / 60) + (data["temp"] - 36 - b) / z))
    data["total"], data["survived"] = 20, rng.binomial(20, rng.beta(40 * alive, 40 * (1 - alive)))
    return Input(partial(tm.tls, f"{ASSAY}; {parts}", time_unit="minutes"), data, "CTmax[f=s1]")


def event_times(size: float) -> Input:
    rng, data, b = layout(2_000 * size, 40 * size)
    data["temp"] = rng.uniform(33, 41, len(data))
    t = 60 * 10 ** ((36 + b - data["temp"]) / 4 + rng.normal(0, 0.15, len(data)))
    data["t"], data["cut"] = np.minimum(t, 240), (t > 240).astype(int)
    formula = "t | cens(cut) ~ temp(temp); CTmax ~ f + (1 | g)"
    return Input(partial(tm.tls, formula, time_unit="minutes"), data, "CTmax[f=b]")


def performance(size: float) -> Input:
    rng, data, b = layout(600 * size, 30 * size)
    data["temp"] = rng.uniform(8, 37, len(data))
    x = (data["temp"] - 5) / 34
    data["y"] = rng.normal(10 * np.exp(0.2 * b) * ((x / 0.6) ** 0.6 * ((1 - x) / 0.4) ** 0.4) ** 4, 0.5)
    return Input(partial(tm.tpc, "y ~ temp(temp); log_rmax ~ f + (1 | g)"), data, "Topt")


def own_curve(size: float) -> Input:
    rng, data, b = layout(1_000 * size, 60 * size)
    data["age"] = rng.uniform(0, 20, len(data))
    data["y"] = rng.normal((20 + 2 * b) * expit((data["age"] - 8) / 2.5), 0.8)
    formula = "y ~ top / (1 + exp((mid - age) / scale)); top ~ f + (1 | g)"
    return Input(partial(tm.nlmm, formula, start={"top": 15, "mid": 10, "scale": 2}), data, "mid")


def traits(family: str, size: float) -> Input:
    rng, data, b = layout(600 * size, 120 * size)
    names = [f"t{k}" for k in range(8)]
    for k, name in enumerate(names):
        own = rng.normal(0, 0.5, data["g"].max() + 1)[data["g"]]
        data[name] = respond(rng, family, 0.5 + np.cos(k) * b + own)
    formula = f"traits({', '.join(names)}) ~ x0 + latent(1 | g, d=1)"
    return Input(partial(tm.glmm, formula, family=family), data, "trait[t1]:x0")


SHAPES: dict[str, Callable[[float], Input]] = {
    "tls, distinct covariates": partial(survival, 1_500, lambda s: 20 * s, parts="CTmax ~ f + (1 | g)"),
    "tls, correlated effects": partial(
        survival, 1_500, lambda s: 20 * s, parts="CTmax + z ~ f + (1 | p | g)"
    ),
    "tls, tiny groups": partial(survival, 3_000, lambda s: 500 * s, parts="CTmax ~ f + (1 | g)"),
    "tls, 200 coefficients": partial(
        survival, 20_000, lambda s: 20, parts="CTmax ~ f + (1 | g); z ~ f", strains=100
    ),
    "event times": event_times,
    "tpc": performance,
    "nlmm": own_curve,
    "gaussian, tiny groups": partial(linear, "gaussian", 20_000, lambda s: 8_000 * s),
    "gaussian, huge groups": partial(linear, "gaussian", 20_000, lambda s: 6, term="1 + x0"),
    "gaussian, 200 coefficients": partial(linear, "gaussian", 5_000, lambda s: 100 * s, columns=197),
    "gaussian, crossed": partial(crossed, "gaussian"),
    "gaussian, sigma by factor": spread,
    "binomial, tiny groups": partial(linear, "binomial", 20_000, lambda s: 6_000 * s),
    "binomial, 200 coefficients": partial(linear, "binomial", 5_000, lambda s: 100 * s, columns=197),
    "poisson, huge groups": partial(linear, "poisson", 20_000, lambda s: 6, term="1 + x0"),
    "poisson, crossed": partial(crossed, "poisson"),
    "negative binomial, slopes": partial(
        linear, "negative_binomial", 3_000, lambda s: 100 * s, term="1 + x0"
    ),
    "traits, gaussian": partial(traits, "gaussian"),
    "traits, poisson": partial(traits, "poisson"),
}
