"""A small simulated example of every kind of model, for the tests that must hold for all of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from assays import AXES

import tlsmixed as tm


@dataclass(frozen=True)
class Example:
    """In every example `g` is a random factor, `f` a fixed one and `x` a covariate."""

    entry: Callable
    formula: str
    simulate: Callable
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)

    def data(self, seed=0):
        return self.simulate(np.random.default_rng(seed))

    def fit(self, data=None, formula=None, **options):
        model = self.entry(
            formula or self.formula, self.data() if data is None else data, **self.options | options
        )
        return model.fit_quietly(**self.fit_options)


def layout(rng, groups=12, rows=10):
    g = np.repeat(np.arange(groups), rows)
    frame = pd.DataFrame({"g": g, "h": rng.integers(0, 6, len(g)), "f": np.resize(["a", "b", "c"], len(g))})
    return frame.assign(x=rng.normal(size=len(g))), rng.normal(size=(2, groups))[:, g]


def linear(rng):
    data, b = layout(rng)
    eta = 1 + 0.5 * data.x + 0.4 * (data.f == "b") + 0.7 * b[0] + 0.5 * b[1] * data.x
    return data.assign(y=rng.normal(eta + rng.normal(0, 0.6, 6)[data.h], 0.6))


def counts(rng):
    data, b = layout(rng)
    mean = np.exp(1.2 + 0.4 * data.x + 0.3 * (data.f == "b") + 0.6 * b[0])
    return data.assign(y=rng.poisson(mean * rng.gamma(4, 0.25, len(data))))


def successes(rng):
    data, b = layout(rng)
    return data.assign(n=8, y=rng.binomial(8, 1 / (1 + np.exp(-0.6 * data.x - 0.5 * (data.f == "b") - b[0]))))


def assay(rng):
    data = tm.simulate_tls(n_groups=8, sd_ctmax=1.0, replicates=1, phi=30, low=0.05, up=0.95, seed=rng)
    g = pd.factorize(data.pop("colony"))[0]
    return data.assign(g=g, f=np.where(g % 2, "b", "a"), x=rng.normal(size=len(g)))


def knockdowns(rng):
    data, b = layout(rng)
    data["temp"] = rng.choice([34.0, 36.0, 38.0, 40.0], len(data))
    t = 60 * 10 ** ((36 + 0.8 * b[0] + (data.f == "b") - data.temp) / 4 + rng.normal(0, 0.15, len(data)))
    return data.assign(t=t.clip(upper=300), cut=(t > 300).astype(int))


def performance(rng):
    data, b = layout(rng, 8, 14)
    data["temp"] = np.resize(np.linspace(10, 36, 14), len(data))
    x = (data.temp - 5) / 34
    peak = 10 * np.exp(0.2 * b[0] + 0.1 * (data.f == "b"))
    return data.assign(y=rng.normal(peak * ((x / 0.6) ** 0.6 * ((1 - x) / 0.4) ** 0.4) ** 4, 0.3))


def growth(rng):
    data, b = layout(rng)
    data["age"] = np.resize(np.linspace(0, 20, 10), len(data))
    return data.assign(
        y=rng.normal((20 + 2 * b[0] + (data.f == "b")) / (1 + np.exp((8 - data.age) / 2.5)), 0.6)
    )


def traits(rng):
    data, b = layout(rng, 30, 4)
    own = {
        name: load * b[0] + rng.normal(0, 0.6, 30)[data.g]
        for name, load in zip("uvw", (1, 0.8, -0.7), strict=True)
    }
    return data.assign(**{name: rng.normal(0.3 * data.x + value, 0.5) for name, value in own.items()})


MINUTES = {"tref": 60}
EXAMPLES = {
    "ols": Example(tm.glmm, "y ~ x + f", linear),
    "slopes": Example(tm.glmm, "y ~ x + f + (1 + x | g)", linear),
    "crossed": Example(tm.glmm, "y ~ x + f + (1 | g) + (1 | h)", linear, {}, {"reml": False}),
    "counts": Example(tm.glmm, "y ~ x + f + (1 | g)", counts, {"family": "negative_binomial"}),
    "quadrature": Example(
        tm.glmm, "y | trials(n) ~ x + f + (1 | g)", successes, {"family": "binomial"}, {"nagq": 7}
    ),
    "survival": Example(tm.tls, f"{AXES}; CTmax ~ x + f + (1 | g)", assay, MINUTES),
    "event times": Example(
        tm.tls, "t | cens(cut) ~ temp(temp); CTmax ~ x + f + (1 | g)", knockdowns, MINUTES
    ),
    "performance": Example(tm.tpc, "y ~ temp(temp); log_rmax ~ x + f + (1 | g)", performance),
    "own curve": Example(
        tm.nlmm,
        "y ~ top / (1 + exp((mid - age) / scale)); top ~ x + f + (1 | g)",
        growth,
        {"start": {"top": 15, "mid": 10, "scale": 2}},
    ),
    "traits": Example(tm.glmm, "traits(u, v, w) ~ x + f + latent(1 | g, d=1)", traits, {}, {"reml": False}),
}


@functools.cache
def fitted(name):
    return EXAMPLES[name].fit()
