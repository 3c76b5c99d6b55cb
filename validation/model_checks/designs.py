"""Simulated data, each with a model: the one that drew them in `RIGHT`, and one that errs in `WRONG`."""

from functools import partial

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.curves.links import Link
from tlsmixed.curves.sigmoids import SIGMOIDS
from tlsmixed.families import family_named, family_names
from tlsmixed.families.censored.event_times import EVENT_TIMES

AXES = "survived | trials(total) ~ time(duration) + temp(temp)"
COLONIES = f"{AXES}; CTmax ~ 1 + (1 | colony)"
#: The true value of any family's own parameters.
OWN = {"sigma": 0.5, "shape": 3.0, "phi": 8.0, "nu": 5.0, "zi": 0.2, "hu": 0.2, "sd0": 0.5, "sd_slope": 0.1}
OWN |= {"c0": -2.0, "c1": 3.0, "power": 1.4}


def layout(rng, groups, rows, sd):
    """Groups `g` of unequal sizes, a skewed covariate `x` and a factor `f`, and each row's group effect."""
    g = np.sort(
        np.r_[np.arange(groups), rng.choice(groups, groups * (rows - 1), p=rng.dirichlet([6] * groups))]
    )
    frame = pd.DataFrame({"g": g, "x": (rng.gamma(9, 1 / 3, len(g)) - 3).clip(max=3)})
    frame["f"] = rng.permutation(np.resize(["a", "b", "c"], len(g)))
    return frame, rng.normal(0, sd, groups)[g]


def drawn(rng, name, eta, trials=1):
    if name == "ordinal":
        return np.searchsorted([-0.5, 0.7, 2.0], eta + rng.logistic(size=len(eta)))
    family = family_named(name)
    own = {each.name: each.working(OWN.get(each.name, each.link.inverse(-1.0))) for each in family.parameters}
    mean = Link(family.links[0]).inverse(np.asarray(eta)) + 4 * (name == "gaussian_power")
    own |= {"sigma": 0.1} if name == "gaussian_power" else {}
    return family.sample(rng, mean, own | {"trials": np.full(len(eta), trials), "precision": 1.0})


def grouped(rng, family, groups, rows, sd=0.7, level=0.7, trials=1, more=lambda data: 0.0):
    data, effect = layout(rng, groups, rows, sd)
    eta = level + 0.4 * data.x + 0.3 * (data.f == "b") + effect + more(data)
    return data.assign(n=trials, y=drawn(rng, family, eta, trials))


def glmm(rng, family, groups, rows, terms=" + (1 | g)", fitted=None, **design):
    trials = design.pop("trials", 10 if "trials" in family_named(family).accepts else 1)
    data = grouped(rng, family, groups, rows, **{"sd": 0.7 * bool(terms), "trials": trials} | design)
    return tm.glmm(f"y{' | trials(n)' * (trials > 1)} ~ x + f{terms}", data, fitted or family)


def two_factors(rng, family, groups, rows, second):
    """A second factor `h`: crossed, nested in g, or with a level for each row."""
    data, effect = layout(rng, groups, rows, 0.7)
    data["h"] = {"crossed": rng.integers(0, 10, len(data)), "nested": 3 * data.g + data.index % 3}.get(
        second, data.index
    )
    eta = 0.7 + 0.4 * data.x + effect + rng.normal(0, 0.6, data.h.max() + 1)[data.h]
    return tm.glmm("y ~ x + f + (1 | g) + (1 | h)", data.assign(y=drawn(rng, family, eta)), family)


def slopes(rng, family, groups, rows, term="(1 + x || g)", sd=0.4, correlation=0.0):
    data, effect = layout(rng, groups, rows, 0.7)
    slope = sd * (correlation * effect / 0.7 + np.sqrt(1 - correlation**2) * rng.normal(size=groups)[data.g])
    y = drawn(rng, family, 0.7 + (0.4 + slope) * data.x + effect)
    return tm.glmm(f"y ~ x + {term}", data.assign(y=y), family)


def assay(rng, formula=COLONIES, family=None, shape=None, at=60, **design):
    data = tm.simulate_tls(**{"sd_ctmax": 1.0 * ("n_groups" in design)} | design, seed=rng)
    return tm.tls(formula, data, family, tref=at, curve=shape or design.get("curve", "loglogistic"))


def small_vials(rng, groups, rows, total):
    data, effect = layout(rng, groups, rows, 1.5)
    data = data.assign(temp=rng.uniform(33, 39, len(data)), duration=rng.choice([20, 60, 180], len(data)))
    alive = 0.05 + 0.9 / (1 + np.exp(5 * (np.log10(data.duration / 60) + (data.temp - 36 - effect) / 4)))
    data = data.assign(total=total, survived=rng.binomial(total, alive))
    return tm.tls(f"{AXES}; CTmax ~ (1 | g)", data, "binomial", tref=60)


def proportions(rng, family):
    data = tm.simulate_tls(low=0.08, up=0.9, total=10**6, replicates=2, seed=rng)
    mean = data.survived / data.total
    y = rng.normal(mean, 0.07) if family == "gaussian" else rng.beta(15 * mean, 15 * (1 - mean))
    return tm.tls("y ~ time(duration) + temp(temp)", data.assign(y=y), family, tref=60)


def knockdowns(rng, family, groups, rows, sd=0.8, bend=0.0):
    data, effect = layout(rng, groups, rows, sd)
    data["temp"] = rng.permutation(np.resize([34.0, 36, 38, 40], len(data)))
    errors = 0.15 * EVENT_TIMES[family].sigmoid.quantile(rng.random(len(data)))
    t = 60 * 10 ** ((36 + effect - data.temp) / 4 + bend * (data.temp - 37) ** 2 + errors)
    return data.assign(t=t.clip(upper=250), cut=(t > 250).astype(int))


def event_times(rng, family, groups, rows, terms="; CTmax ~ (1 | g)", fitted=None, **design):
    data = knockdowns(rng, family, groups, rows, 0.8 * bool(terms), **design)
    return tm.tls("t | cens(cut) ~ temp(temp)" + terms, data, fitted or family, tref=60)


def ramps(rng):
    data, effect = layout(rng, 10, 15, 0.7)
    data = data.assign(rate=rng.choice([0.05, 0.2, 0.5], len(data)), start=25.0)
    growth, dose = np.log(10) / 4 * data.rate, 10 ** rng.normal((11 + effect) / 4, 0.15)
    data["t"] = np.log1p(60 * dose * growth) / growth
    return tm.tls("t ~ temp(start) + ramp(rate); CTmax ~ (1 | g)", data, tref=60)


def one_axis(rng):
    data = tm.simulate_tls(temps=range(31, 42), durations=[60], n_groups=8, sd_ctmax=0.7, seed=rng)
    return tm.tls("survived | trials(total) ~ temp(temp); T50 ~ (1 | colony)", data, "binomial")


def series(rng):
    data, walks = (
        pd.DataFrame({"g": np.arange(240) // 20, "t": np.arange(240) % 20}),
        rng.normal(size=(12, 20)),
    )
    for t in range(1, 20):
        walks[:, t] = 0.7 * walks[:, t - 1] + np.sqrt(0.51) * walks[:, t]
    data["y"] = rng.normal(0.02 * data.t + 0.6 * walks.ravel() + rng.normal(0, 0.5, 12)[data.g], 0.5)
    return tm.glmm("y ~ t + (1 | g) + ar1(t | g)", data)


def censored(rng):
    data = grouped(rng, "gaussian", 12, 10)
    data = data.assign(flag=-1 * (data.y < 0.5), y=data.y.clip(lower=0.5))
    return tm.glmm("y | cens(flag) ~ x + f + (1 | g)", data)


def performance(rng, groups):
    data = pd.DataFrame({"g": np.arange(groups).repeat(14), "temp": np.tile(np.linspace(10, 36, 14), groups)})
    x, peak = (data.temp - 5) / 34, 10 * np.exp(rng.normal(0, 0.2 * (groups > 2), groups))[data.g]
    data["y"] = rng.normal(peak * ((x / 0.6) ** 0.6 * ((1 - x) / 0.4) ** 0.4) ** 4, 0.3)
    return tm.tpc("y ~ temp(temp)" + "; log_rmax ~ (1 | g)" * (groups > 2), data)


def growth(rng):
    data, effect = layout(rng, 10, 7, 2.0)
    data["age"] = rng.uniform(0, 20, len(data))
    data["y"] = rng.normal((20 + effect) / (1 + np.exp((8 - data.age) / 2.5)), 0.6)
    formula = "y ~ top / (1 + exp((mid - age) / scale)); top ~ (1 | g)"
    return tm.nlmm(formula, data, start={"top": 15, "mid": 10, "scale": 2})


def traits(rng):
    data, shared = layout(rng, 30, 3, 1.0)
    own = {
        name: load * shared + rng.normal(0, 0.6, 30)[data.g]
        for name, load in zip("uvw", (1, 0.8, -0.7), strict=True)
    }
    data = data.assign(**{name: rng.normal(0.3 * data.x + value, 0.5) for name, value in own.items()})
    return tm.glmm("traits(u, v, w) ~ x + latent(1 | g, d=1)", data)


def _of(function, *arguments, **named):
    return partial(lambda rng: function(rng, *arguments, **named))


#: Twelve colonies of 100 batches each.
TWELVE = {"n_groups": 12, "temps": (32, 34, 36, 38, 40), "replicates": 4, "phi": 30}
SIZES = {"24 rows": (6, 4, ""), "6 groups of 5": (6, 5), "20 groups of 10": (20, 10)}
SKEWED = ("gaussian", "poisson", "negative_binomial", "gamma")
RIGHT = {
    **{
        f"{name}, {size}": _of(glmm, name, *shape) for name in family_names() for size, shape in SIZES.items()
    },
    **{f"{name}, 400 groups of 3": _of(glmm, name, 400, 3) for name in (*SKEWED, "binomial")},
    **{f"{name}, independent slopes": _of(slopes, name, 12, 8) for name in SKEWED[:2]},
    **{
        f"{name}, {h}": _of(two_factors, name, 12, 12, h)
        for name in SKEWED[:2]
        for h in ("crossed", "nested")
    },
    "gaussian, 10 rows": _of(glmm, "gaussian", 2, 5, ""),
    "gaussian, 4,000 groups of 5": _of(glmm, "gaussian", 4_000, 5),
    "poisson, an effect for each row": _of(two_factors, "poisson", 12, 20, "row"),
    "poisson, mean 0.1": _of(glmm, "poisson", 20, 10, level=-2.5),
    "poisson, mean 100": _of(glmm, "poisson", 10, 5, level=4.5),
    "poisson, 1,000 groups of 10": _of(glmm, "poisson", 1_000, 10),
    "binary, 40 rows": _of(glmm, "binomial", 8, 5, "", trials=1),
    "binary, rare": _of(glmm, "binomial", 20, 20, trials=1, level=-3),
    "binary, 400 groups of 4": _of(glmm, "binomial", 400, 4, trials=1, sd=1.5),
    "binary, crossed": _of(two_factors, "binomial", 20, 8, "crossed"),
    **{f"assay, {shape}": _of(assay, AXES, phi=30, curve=shape) for shape in SIGMOIDS},
    "assay, 35 rows, binomial": _of(assay, AXES, "binomial", replicates=1),
    "assay, single animals": _of(assay, n_groups=8, total=1, low=0.05, up=0.95),
    "assay, 4 colonies": _of(assay, n_groups=4, replicates=1, phi=30),
    "assay, 12 colonies": _of(assay, **TWELVE),
    "assay, 12 colonies, binomial": _of(assay, family="binomial", **TWELVE | {"phi": np.inf}),
    "assay, 300 colonies, binomial": _of(assay, family="binomial", n_groups=300, replicates=1),
    "assay, independent CTmax and z": _of(assay, f"{COLONIES}; z ~ (1 | colony)", sd_log_z=0.1, **TWELVE),
    "assay, 60 lines of 3 vials": _of(small_vials, 60, 3, 10),
    "assay, 150 families of 4 animals": _of(small_vials, 150, 4, 1),
    **{f"assay, {name}": _of(proportions, name) for name in ("beta", "gaussian")},
    **{
        f"{name} times, {size}": _of(event_times, name, *shape)
        for name in EVENT_TIMES
        for size, shape in SIZES.items()
    },
    "weibull times, 200 groups of 3": _of(event_times, "weibull", 200, 3),
    "performance, 28 rows": _of(performance, 2),
    "performance, 8 groups": _of(performance, 8),
    "ramps": ramps,
    "assay, one axis": one_axis,
    "gaussian, ar1": series,
    "gaussian, censored": censored,
    "own curve": growth,
    "three traits": traits,
}
WRONG = {
    "omitted_effect: z varies, SD 0.1": _of(assay, sd_log_z=0.1, **TWELVE),
    "omitted_effect: a Poisson slope": _of(slopes, "poisson", 20, 10, "(1 | g)"),
    "omitted_correlation: tref of 1 minute": _of(
        assay, f"{COLONIES}; z ~ (1 | colony)", at=1, sd_log_z=0.2, **TWELVE
    ),
    "omitted_correlation: 0.7, 40 groups": _of(slopes, "gaussian", 40, 10, correlation=0.7),
    "dispersion: shape 3, 60 rows": _of(glmm, "negative_binomial", 6, 10, fitted="poisson", level=1.5),
    "dispersion: phi 30, as binomial": _of(assay, family="binomial", **TWELVE),
    "zeros: a fifth, 200 rows": _of(glmm, "zero_inflated_poisson", 20, 10, fitted="poisson", level=1.2),
    "distribution: Weibull times, 200 rows": _of(event_times, "weibull", 10, 20, fitted="lognormal"),
    "distribution: weibull1 sigmoid": _of(assay, shape="loglogistic", curve="weibull1", **TWELVE),
    "curvature: a bent line, 200 rows": _of(event_times, "lognormal", 10, 20, bend=0.02),
    "curvature: a square, 200 rows": _of(glmm, "gaussian", 20, 10, more=lambda data: 0.2 * data.x**2),
    "unequal_spread: gamma as Gaussian": _of(glmm, "gamma", 20, 10, "", fitted="gaussian"),
    "outlying_group: 7 SDs out": _of(glmm, "gaussian", 20, 10, more=lambda data: 5.0 * (data.g == 3)),
}
