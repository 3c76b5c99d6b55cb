"""Simulated inputs. A shape is a function of its size, where 1 is usual and 10 is ten times as many rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import tlsmixed as tm
from validation import relatives
from validation.exposure import experiments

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
    if family == "ordinal":
        return np.digitize(rng.logistic(eta), [-1, 0, 1, 2])
    counts = rng.poisson(
        np.exp(eta) * (rng.gamma(3, 1 / 3, len(eta)) if "negative_binomial" in family else 1)
    )
    if family == "tweedie":
        return rng.gamma(2 * counts, 0.5)
    return counts * (rng.random(len(eta)) < 0.7) if "hurdle" in family else counts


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


def detections(size: float) -> Input:
    rng, data, b = layout(3_000 * size, 100 * size)
    y = rng.gamma(4, np.exp(0.4 * data["x0"] + 0.5 * b) / 4)
    data["y"], data["cut"] = np.maximum(y, 0.4), -(y < 0.4).astype(int)
    return Input(partial(tm.glmm, "y | cens(cut) ~ x0 + (1 | g)", family="gamma"), data, "x0")


def ramps(size: float) -> Input:
    data = experiments.ramps(np.random.default_rng(8), max(int(40 * size), 4), 16)
    data["f"] = np.resize(list("abc"), len(data))
    formula = "temp(fell) ~ temp(start) + ramp(rate); CTmax ~ f + (1 | colony)"
    return Input(partial(tm.tls, formula, time_unit="minutes"), data, "CTmax[f=b]")


def split_doses(repair: bool, size: float) -> Input:
    data, traces = experiments.split_doses(np.random.default_rng(8), max(int(40 * size), 4), 0.01 * repair)
    data["f"] = np.array(list("abc"))[data["colony"] % 3]
    formula = "alive | trials(total) ~ time(minutes) + temp(temp) + trace(regime); CTmax ~ f + (1 | colony)"
    options = {"family": "binomial", "traces": traces, "repair": repair, "time_unit": "minutes"}
    return Input(partial(tm.tls, formula, **options), data, "CTmax[f=b]")


def one_axis(size: float) -> Input:
    rng, data, b = layout(1_500 * size, 50 * size)
    data["temp"] = rng.uniform(30, 42, len(data))
    mean = 0.05 + 0.6 * expit(36 + 0.6 * b - data["temp"])
    data["y"] = rng.beta(60 * mean, 60 * (1 - mean))
    return Input(partial(tm.tls, "y ~ temp(temp); T50 ~ f + (1 | g)", family="beta"), data, "T50[f=b]")


def series(family: str, term: str, size: float) -> Input:
    rng, data, _ = layout(3_000 * size, 4)
    data["g"], data["time"] = np.divmod(np.arange(len(data)), 30)
    effects = 0.4 * lfilter([1], [1, -0.7], rng.normal(size=(len(data) // 30, 30))).ravel()
    eta = 0.5 + 0.4 * data["x0"] + effects
    data["y"] = eta if "residual" in term else respond(rng, family, eta)
    return Input(partial(tm.glmm, f"y ~ x0 + f + {term}", family=family), data, "x0")


def places(family: str, size: float) -> Input:
    """Fields of 100 places each."""
    rng, data, _ = layout(1_000 * size, 4)
    data["g"], (data["east"], data["north"]) = np.arange(len(data)) // 100, rng.random((2, len(data)))
    field = np.sin(7 * data["east"] + data["g"]) * np.cos(6 * data["north"] - data["g"])
    data["y"] = respond(rng, family, 0.5 + 0.4 * data["x0"] + 1.3 * field)
    return Input(partial(tm.glmm, "y ~ x0 + matern(east, north | g)", family=family), data, "x0")


def related(kind: str, size: float) -> Input:
    if kind == "tree":
        A = tm.phylogeny(relatives.yule_tree(int(2_000 * size)))
    else:
        A = tm.pedigree(relatives.herd(4, int(500 * size), max(int(20 * size), 5), int(100 * size)))
    term, context = "(1 | gr(id, cov=A))", {"A": A}
    if kind != "survival":
        return Input(
            partial(tm.glmm, f"y ~ x + {term}", context=context), relatives.trait(A, 0.4, seed=8), "x"
        )
    data, fixed = relatives.assay(A, 0.4, seed=8), {"low": 0.0, "up": 1.0}
    data["f"] = np.resize(list("abc"), len(data))
    options = {"context": context, "fixed": fixed, "time_unit": "minutes"}
    return Input(partial(tm.tls, f"{ASSAY}; CTmax ~ f + {term}", **options), data, "CTmax[f=b]")


def smooth(family: str, size: float) -> Input:
    rng, data, b = layout(3_000 * size, 60 * size, columns=2)
    data["y"] = respond(rng, family, 0.4 * data["x0"] + np.sin(2 * data["x1"]) + 0.5 * b)
    return Input(partial(tm.glmm, "y ~ x0 + s(x1) + (1 | g)", family=family), data, "x0")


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
    "ramps": ramps,
    "traces": partial(split_doses, False),
    "traces with repair": partial(split_doses, True),
    "one axis": one_axis,
    "ar1, residuals": partial(series, "gaussian", "ar1(time | g, residual=True)"),
    "ar1, poisson": partial(series, "poisson", "ar1(time | g)"),
    "ou, gaussian": partial(series, "gaussian", "ou(time | g)"),
    "matern, gaussian": partial(places, "gaussian"),
    "matern, poisson": partial(places, "poisson"),
    **{f"relatives, {kind}": partial(related, kind) for kind in ("pedigree", "tree", "survival")},
    **{f"smooth, {family}": partial(smooth, family) for family in ("gaussian", "poisson")},
    **{
        family: partial(linear, family, 3_000, lambda s: 100 * s)
        for family in ("ordinal", "negative_binomial_1", "hurdle_negative_binomial", "tweedie")
    },
    "censored gamma": detections,
}
