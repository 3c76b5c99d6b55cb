"""A small simulated example of every kind of model, for the tests that must hold for all of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from assays import AXES, survival
from scipy import special

import tlsmixed as tm


@dataclass(frozen=True)
class Example:
    """In every example `g` is a random factor, `f` a fixed one and `x` a covariate.

    `dimensions` gives those of the "response", of a glmm's linear predictor ("mean"), and of any column or
    parameter that `invariance.units` does not know. Each pair in `spellings` is a piece of the formula, and
    another way to write it. `rule` is how the fit integrates, if its groups are small.
    """

    entry: Callable
    formula: str
    simulate: Callable
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)
    dimensions: dict = field(default_factory=dict)
    spellings: tuple = ()
    rule: str | None = None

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


def chilled(rng):
    """Counts after cold exposures, with controls, and a curve that is steeper in the colder ones."""
    layouts = [
        tm.simulate_tls(
            temps=[temp], durations=[0, 15, 40, 100, 250, 600], replicates=1, n_groups=2, ctmax=[0.5, 1.5],
            k=5 - 0.3 * temp, low=0.08, up=0.9, total=40, stress="cold", seed=rng,
        )
        for temp in (-2.0, -0.5, 1.0, 2.5, 4.0)
    ]  # fmt: skip
    data = pd.concat(layouts, ignore_index=True)
    g = pd.factorize(data.pop("colony"))[0]
    return data.assign(g=g, f=np.where(g, "b", "a"), x=rng.normal(size=len(g)))


def exposures(rng, groups, rows, sd):
    """Exposures around the lethal ones, and the survival that each leaves."""
    data, b = layout(rng, groups, rows)
    data["temp"] = rng.choice([33.0, 34.5, 36, 37.5, 39], len(data))
    data["duration"] = rng.choice([20.0, 60, 180], len(data))
    ctmax = 36 + sd * b[0] + 0.3 * data.x + 0.5 * (data.f == "b")
    return data, survival(data, ctmax, low=0.08, up=0.92)


def vials(rng):
    data, alive = exposures(rng, 24, 3, 1.5)
    return data.assign(total=10, survived=rng.binomial(10, alive))


def proportions(rng):
    data, mean = exposures(rng, 6, 15, 0.0)
    return data.assign(y=(1.04 * rng.beta(12 * mean, 12 * (1 - mean)) - 0.02).clip(0, 1))


def percentages(rng):
    data, mean = exposures(rng, 6, 15, 0.0)
    return data.assign(y=rng.normal(100 * mean, 6))


def bleaching(rng):
    """Fv/Fm after one duration."""
    data, b = layout(rng, 8, 14)
    data["temp"] = np.resize(np.linspace(29, 42, 14), len(data))
    t50 = 36 + 0.6 * b[0] + 0.3 * data.x + 0.5 * (data.f == "b")
    mean = 0.05 + 0.6 * special.expit(t50 - data.temp)
    return data.assign(y=rng.beta(100 * mean, 100 * (1 - mean)))


def quarantine(rng):
    """Counts after exposures to one temperature, with controls."""
    data = layout(rng, 4, 21)[0].assign(duration=np.resize([0.0, 8, 25, 60, 130, 300, 900], 84), total=40)
    log_lt50 = np.log(60) + 0.2 * data.x + 0.3 * (data.f == "b")
    alive = 0.08 + 0.82 * special.expit(2 * (log_lt50 - np.log(data.duration + 1e-9)))
    return data.assign(survived=rng.binomial(40, alive))


def inspections(rng):
    """Knockdowns that are known only to lie between two looks, each row standing for `count` animals."""
    data, looks = knockdowns(rng), np.array([0, 10, 20, 40, 80, 160, 300.0])
    last = np.searchsorted(looks, data.t, "right") - 1
    upper = np.r_[looks, np.nan][last + 1]
    return data.assign(t=looks[last], upper=upper, cut=2 - data.cut, count=rng.integers(1, 4, len(data)))


def ramps(rng):
    """Temperatures of failure at three rates, of which the fastest ramp ends too soon for some."""
    data, b = layout(rng, 8, 12)
    data = data.assign(temp=25.0, speed=rng.choice([0.05, 0.2, 0.8], len(data)))
    tolerance = 10 ** ((11 + 0.5 * b[0] + (data.f == "b")) / 4 + rng.normal(0, 0.15, len(data)))
    fell = 25 + 4 * np.log10(1 + tolerance * data.speed * 60 * np.log(10) / 4)
    return data.assign(y=fell.clip(upper=43), cut=(fell > 43).astype(int))


#: Two bouts of heat, with a rest between them.
BOUTS = {
    f"{temp} with {rest}": pd.Series([temp, temp, 25.0, 25, temp, temp], np.cumsum([0, 20, 2, rest, 2, 20]))
    for temp in (37, 39)
    for rest in (5, 60, 240)
}


def split_doses(rng):
    static = {"temps": [34, 36, 38], "durations": [15, 60, 240], "replicates": 1, "total": 40}
    data = tm.simulate_tls(
        **static, traces=BOUTS, repair=0.01, n_groups=4, ctmax=[36, 37] * 2, low=0.08, up=0.9, seed=rng
    )
    g = pd.factorize(data.pop("colony"))[0]
    return data.assign(g=g, f=np.where(g % 2, "b", "a"), x=rng.normal(size=len(g)))


def enzyme(rng):
    data, _ = layout(rng, 4, 14)
    data["temp"] = np.resize(np.linspace(8, 41, 14), len(data))
    coldness = 11604.5 / (data.temp + 273.15)
    rate = np.exp(0.6 * (39.585 - coldness) + 0.2 * (data.f == "b")) / (1 + np.exp(4 * (37.9 - coldness)))
    return data.assign(y=rng.normal(2 * rate, 0.15))


def amounts(rng):
    data, b = layout(rng)
    mean = np.exp(1 + 0.4 * data.x + 0.3 * (data.f == "b") + 0.6 * b[0])
    return data.assign(y=mean * rng.gamma(5, 0.2, len(data)))


def catches(rng):
    """Counts over unequal times, with extra zeros."""
    data, b = layout(rng)
    data["duration"] = rng.uniform(30, 120, len(data))
    mean = data.duration / 15 * np.exp(0.4 * data.x + 0.3 * (data.f == "b") + 0.6 * b[0])
    return data.assign(y=rng.poisson(mean) * (rng.random(len(data)) > 0.25))


def ratings(rng):
    data = linear(rng)
    return data.assign(y=np.digitize(data.y + rng.logistic(size=len(data)), [-0.5, 0.7, 1.7, 3]))


def waves(rng):
    data, b = layout(rng)
    data["age"] = rng.uniform(0, 6, len(data))
    return data.assign(
        y=rng.normal(np.sin(data.age) + 0.5 * data.x + 0.4 * (data.f == "b") + 0.7 * b[0], 0.5)
    )


def detections(rng):
    """Measurements that are known only to lie below 0 or above 2.5, where they do."""
    data = linear(rng)
    return data.assign(y=data.y.clip(0, 2.5), cut=np.digitize(data.y, [0, 2.5]) - 1)


def presences(rng, groups, rows, second):
    """Binary rows in small groups. `second` gives the levels of `h`, and its effects."""
    data, b = layout(rng, groups, rows)
    data["h"], effect = second(data)
    return data.assign(y=rng.binomial(1, special.expit(0.6 * data.x + 1.3 * b[0] + effect)))


def sires_and_dams(rng):
    dams = np.repeat(np.arange(30), 4)
    return presences(rng, 10, 12, lambda _: (dams % 3, rng.normal(0, 1.2, 30)[dams]))


def matings(rng):
    mates = rng.permutation(np.repeat(np.arange(30), 6))
    return presences(rng, 30, 6, lambda _: (mates, rng.normal(0, 1.2, 30)[mates]))


#: Ten families of four, whose members are related by one half.
KINSHIP = pd.DataFrame(np.kron(np.eye(10), 0.5 + 0.5 * np.eye(4)))


def kin(rng):
    return presences(rng, 40, 4, lambda data: (data.h, rng.normal(0, 1.0, 10)[data.g // 4]))


#: Twelve animals with data, of which the last are inbred. Their founders, from 12 on, have none.
PARENTS = pd.DataFrame(
    {"id": range(12), "sire": [12] * 4 + [13] * 4 + [0, 0, 4, 8], "dam": [14, 14, 15, 15] * 2 + [1, 5, 7, 5]}
)


def species(rng):
    """Traits of related species, which share a latent variable that `site` predicts."""
    data, b = layout(rng, 40, 3)
    data["site"] = rng.normal(size=40)[data.g]
    inherited = (np.linalg.cholesky(KINSHIP) @ rng.normal(0, 0.7, (40, 3)) + rng.normal(0, 0.5, (40, 3))).T
    own = zip("uvw", (1, 0.8, -0.7), inherited[:, data.g], strict=True)
    return data.assign(
        **{name: rng.normal(load * (b[0] + 0.6 * data.site) + value, 0.4) for name, load, value in own}
    )


def series(rng):
    """Irregular series, of measurements and of counts."""
    data, b = layout(rng)
    data["t"] = 6.0 * (2 * np.resize(np.arange(10), len(data)) + rng.integers(0, 2, len(data)))
    gaps = np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2))
    u = np.linalg.cholesky(np.exp(-gaps / 40) * np.equal.outer(*[data.g.to_numpy()] * 2)) @ rng.normal(
        size=120
    )
    eta = 1 + 0.5 * data.x + 0.4 * (data.f == "b") + 0.8 * u
    return data.assign(
        y=rng.normal(eta + b[0], 0.4), count=rng.poisson(np.exp(eta)), step=data.t.astype(int) // 6
    )


MINUTES = {"tref": 60}
ML = {"reml": False}
LEVELS = {"response": "level", "mean": "level", "sigma": "amount"}
AMOUNTS = {"response": "amount", "sigma": "amount"}
TIMES = {"response": "time"}

#: The files that `kept.py` has saved rest on these, so their formulas, options and data never change.
EXAMPLES = {
    "ols": Example(
        tm.glmm,
        "y ~ x + f",
        linear,
        dimensions=LEVELS,
        spellings=[("x + f", "f + x + 1; sigma ~ 1"), ("x", "I(x)")],
    ),
    "slopes": Example(
        tm.glmm,
        "y ~ x + f + (1 + x | g)",
        linear,
        dimensions=LEVELS,
        spellings=[("(1 + x | g)", "(1 | p | g) + (0 + x | p | g)")],
    ),
    "crossed": Example(
        tm.glmm,
        "y ~ x + f + (1 | g) + (1 | h)",
        linear,
        fit_options=ML,
        dimensions=LEVELS,
        spellings=[("(1 | g) + (1 | h)", "(1 | h) + (1 || g)")],
    ),
    "counts": Example(
        tm.glmm,
        "y ~ x + f + (1 | g)",
        counts,
        {"family": "negative_binomial"},
        spellings=[("~ x", "~ Q('x')"), ("+ f", "+ C(f)")],
    ),
    "quadrature": Example(
        tm.glmm,
        "y | trials(n) ~ x + f + (1 | g)",
        successes,
        {"family": "binomial"},
        {"nagq": 7},
        spellings=[("y | trials(n)", "cbind(y, n - y)")],
    ),
    "survival": Example(
        tm.tls,
        f"{AXES}; CTmax ~ x + f + (1 | g)",
        assay,
        MINUTES,
        spellings=[("time(duration) + temp(temp); ", "temp(temp) + time(duration)\nz + log_k ~ 1\n")],
    ),
    "event times": Example(
        tm.tls,
        "t | cens(cut) ~ temp(temp); CTmax ~ x + f + (1 | g)",
        knockdowns,
        MINUTES,
        dimensions=TIMES,
        spellings=[("cens(cut)", "cens(cut > 0)")],
    ),
    "performance": Example(
        tm.tpc,
        "y ~ temp(temp); log_rmax ~ x + f + (1 | g)",
        performance,
        dimensions=AMOUNTS,
        spellings=[("log_rmax", "rmax")],
    ),
    "own curve": Example(
        tm.nlmm,
        "y ~ top / (1 + exp((mid - age) / scale)); top ~ x + f + (1 | g)",
        growth,
        {"start": {"top": 15, "mid": 10, "scale": 2}},
        dimensions=AMOUNTS | {"top": "amount", "age": "time", "mid": "time", "scale": "time"},
        spellings=[("top / (1 + exp((mid - age) / scale))", "top * expit((age - mid) / scale)")],
    ),
    "traits": Example(
        tm.glmm,
        "traits(u, v, w) ~ x + f + latent(1 | g, d=1)",
        traits,
        fit_options=ML,
        dimensions=LEVELS,
        spellings=[("latent(1 | g, d=1)", "latent(1 | C(g), unique=True)")],
    ),
}

#: Every example. A new kind of model goes here, and the test of invariance then puts every call to it.
CATALOGUE = EXAMPLES | {
    "cold": Example(
        tm.tls,
        f"{AXES}; CTmin ~ x + f; log_k ~ center(temp)",
        chilled,
        MINUTES | {"family": "binomial", "stress": "cold"},
        spellings=[("survived | trials(total)", "cbind(survived, total - survived)")],
    ),
    "penalised": Example(
        tm.tls,
        f"{AXES}; CTmax ~ x + f + (1 | g)",
        assay,
        MINUTES | {"fixed": {"low": 0.05}},
        {"priors": {"z": tm.priors.Normal(4.5, 0.2)}},
    ),
    "proportions": Example(tm.tls, "y ~ time(duration) + temp(temp); CTmax ~ x + f", proportions, MINUTES),
    "percentages": Example(
        tm.tls,
        "y ~ time(duration) + temp(temp); CTmax ~ x + f",
        percentages,
        MINUTES | {"family": "gaussian", "bounds": (0, 125)},
        dimensions=AMOUNTS | dict.fromkeys(["low", "up", "survival"], "amount"),
    ),
    "bleaching": Example(
        tm.tls,
        "y ~ temp(temp); T50 ~ x + f + (1 | g)",
        bleaching,
        {"family": "beta"},
        dimensions={"k": "per degree"},
    ),
    "quarantine": Example(
        tm.tls,
        "survived | trials(total) ~ time(duration); log_LT50 ~ x + f",
        quarantine,
        {"family": "binomial"},
    ),
    "inspections": Example(
        tm.tls,
        "t | cens(cut, upper) + weights(count) ~ temp(temp); CTmax ~ x + f",
        inspections,
        MINUTES | {"family": "weibull"},
        dimensions=TIMES,
    ),
    "ramps": Example(
        tm.tls,
        "temp(y) | cens(cut) ~ temp(temp) + ramp(speed); CTmax ~ x + f + (1 | g)",
        ramps,
        MINUTES,
        dimensions={"response": "temperature", "speed": "speed"},
    ),
    "split doses": Example(
        tm.tls,
        f"{AXES} + trace(regime); CTmax ~ x + f",
        split_doses,
        MINUTES | {"family": "binomial", "traces": BOUTS, "repair": True},
        dimensions={"repair": "rate", "half_life": "time", "T_incipient": "temperature"},
    ),
    "enzyme": Example(
        tm.tpc, "y ~ temp(temp); r20 ~ x + f", enzyme, {"curve": "sharpe_schoolfield"}, dimensions=AMOUNTS
    ),
    "amounts": Example(
        tm.glmm,
        "y ~ x + f + (1 | g)",
        amounts,
        {"family": "gamma"},
        dimensions={"response": "amount", "mean": "log amount"},
    ),
    "extra zeros": Example(
        tm.glmm,
        "y ~ x + f + offset(np.log(duration)) + (1 | g)",
        catches,
        {"family": "zero_inflated_poisson"},
        dimensions={"mean.Intercept": "log rate"},
    ),
    "ratings": Example(
        tm.glmm, "y ~ x + f + (1 | g)", ratings, {"family": "ordinal"}, spellings=[("~ x", "~ 0 + x")]
    ),
    "smooth": Example(
        tm.glmm,
        "y ~ x + f + s(age, k=6) + (1 | g)",
        waves,
        dimensions=LEVELS | {"age": "time"},
        spellings=[("k=6)", "by=None, k=6) + age")],
    ),
    "detections": Example(tm.glmm, "y | cens(cut) ~ x + f + (1 | g)", detections, dimensions=LEVELS),
    "species": Example(
        tm.glmm,
        "traits(u, v, w) ~ x + f + indep(1 | gr(g, cov=A)) + latent(1 | g, lv='site')",
        species,
        {"context": {"A": KINSHIP}},
        dimensions=LEVELS,
    ),
    "pedigree": Example(
        tm.glmm,
        "y ~ x + f + (1 | gr(g, cov=A))",
        linear,
        {"context": {"A": tm.pedigree(PARENTS)}},
        dimensions=LEVELS,
    ),
    "series": Example(
        tm.glmm,
        "y ~ x + f + ou(step | g)",
        series,
        dimensions=LEVELS,
        spellings=[("step | g", "`step` | g, residual=False")],
    ),
    "correlated residuals": Example(
        tm.glmm, "y ~ x + f + (1 | g) + ar1(step | g, residual=True)", series, dimensions=LEVELS
    ),
    # Groups too small for Laplace's approximation.
    "vials": Example(
        tm.tls,
        f"{AXES}; CTmax ~ x + f + (1 | g)",
        vials,
        MINUTES | {"family": "binomial", "fixed": {"low": 0.08, "up": 0.92}},
        rule="quadrature",
    ),
    "sires and dams": Example(
        tm.glmm,
        "y ~ x + f + (1 | g/h)",
        sires_and_dams,
        {"family": "binomial"},
        {"nagq": "quadrature"},
        spellings=[("(1 | g/h)", "(1 | g:h) + (1 | g)")],
        rule="quadrature",
    ),
    "matings": Example(
        tm.glmm,
        "y ~ x + f + (1 | g) + (1 | h)",
        matings,
        {"family": "binomial"},
        spellings=[("(1 | g) + (1 | h)", "(1 | h) + (1 | g)")],
        rule="ep",
    ),
    "counts in time": Example(
        tm.glmm, "count ~ x + f + ar1(step | g)", series, {"family": "poisson"}, rule="ep"
    ),
    "kin": Example(
        tm.glmm,
        "y ~ x + f + (1 | gr(g, cov=A))",
        kin,
        {"family": "binomial", "context": {"A": KINSHIP}},
        rule="ep",
    ),
}


@functools.cache
def fitted(name):
    return CATALOGUE[name].fit()
