"""Random simulated problems. About a third are hard: few or sparse groups, wild scales or extreme means."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import tlsmixed as tm

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"
Rng = np.random.Generator

STRUCTURES = {
    "none": "",
    "intercept": " + (1 | g)",
    "slopes": " + (1 + x | g)",
    "independent": " + (1 + x || g)",
    "nested": " + (1 | g/h)",
    "crossed": " + (1 | g) + (1 | h)",
}
FAMILIES = (
    *("gaussian", "binomial", "poisson") * 2,
    *("beta_binomial", "negative_binomial", "gamma", "lognormal", "beta", "ordered_beta", "student_t"),
    *("zero_inflated_poisson", "zero_inflated_negative_binomial", "hurdle_gamma", "hurdle_lognormal"),
)


class Problem(NamedTuple):
    label: str
    build: Callable[[], Any]
    fit_options: dict[str, Any]


def choice(rng: Rng, options: Any) -> Any:
    return list(options)[rng.integers(len(options))]


def grouped(rng: Rng, hard: bool, rows: tuple[int, int] = (6, 25)) -> tuple[pd.DataFrame, np.ndarray, float]:
    """Rows in uneven groups, two standard normal effects for each row's group, and their SD."""
    groups = rng.integers(3, 12) if hard else rng.integers(8, 40)
    sizes = rng.integers(*((rows[0] // 2, rows[0] + 4) if hard and rng.random() < 0.5 else rows), groups)
    g = np.repeat(np.arange(groups), sizes)
    data = pd.DataFrame({"g": g, "h": rng.integers(0, 4, len(g)), "x": rng.normal(size=len(g))})
    data["f"] = rng.permutation(np.resize(list("ab"), len(g)))
    return data, rng.normal(size=(2, groups))[:, g], choice(rng, [0, 0.05, 2] if hard else [0.3, 0.6, 1])


def respond(rng: Rng, family: str, eta: Any, trials: int) -> Any:
    mean, p, size = np.exp(np.minimum(eta, 12)), expit(eta).clip(1e-4, 1 - 1e-4), len(eta)
    extra = rng.random(size) > 0.25 if family.startswith(("zero", "hurdle")) else 1
    match family.removeprefix("zero_inflated_").removeprefix("hurdle_"):
        case "gaussian":
            return rng.normal(eta)
        case "student_t":
            return eta + rng.standard_t(choice(rng, [3, 8, 100]), size)
        case "binomial":
            return rng.binomial(trials, p)
        case "beta_binomial":
            return rng.binomial(trials, rng.beta(10 * p, 10 * (1 - p)))
        case "poisson":
            return extra * rng.poisson(mean)
        case "negative_binomial":
            return extra * rng.poisson(mean * rng.gamma(3, 1 / 3, size))
        case "gamma":
            return extra * rng.gamma(3, mean / 3)
        case "lognormal":
            return extra * rng.lognormal(eta, 0.6)
    inner = rng.beta(12 * p, 12 * (1 - p)).clip(1e-6, 1 - 1e-6)
    if family == "beta":
        return inner
    latent = eta + rng.logistic(size=size)
    return np.select([latent < -2, latent > 2.5], [0.0, 1.0], inner)


def linear(rng: Rng, hard: bool) -> Problem:
    (data, b, sd), family, structure = grouped(rng, hard), choice(rng, FAMILIES), choice(rng, STRUCTURES)
    centre = choice(rng, [-1.5, 0, 3]) if hard else 0.7
    eta = centre + 0.5 * data["x"] + 0.4 * (data["f"] == "b") + sd * b[0] * (structure != "none")
    if structure in ("slopes", "independent"):
        eta += 0.4 * sd * data["x"] * b[choice(rng, [0, 1]) if hard else 1]
    elif structure in ("nested", "crossed"):
        eta += 0.5 * sd * rng.normal(size=200)[data["h"] + 4 * data["g"] * (structure == "nested")]
    trials = choice(rng, [1, 10]) if family == "binomial" else 12
    data["n"], data["y"] = trials, respond(rng, family, eta.to_numpy(), trials)
    if hard and structure != "independent":
        data["x"] = data["x"] * choice(rng, [1, 1e5, 1e-4]) + choice(rng, [0, 0, 50])
    formula = f"y{' | trials(n)' * (family in ('binomial', 'beta_binomial'))} ~ x + f"
    nodes = {"nagq": 9} if structure == "intercept" and rng.random() < 0.2 else {}
    return Problem(f"glmm {family}", lambda: tm.glmm(formula + STRUCTURES[structure], data, family), nodes)


def survival(rng: Rng, hard: bool) -> Problem:
    parts = choice(
        rng, ["", "CTmax ~ (1 | colony)", "CTmax + z ~ (1 | p | colony)", "CTmax + z ~ f; log_k ~ temp"]
    )
    design: dict[str, Any] = {
        "n_groups": int(rng.integers(3, 6) if hard else rng.integers(6, 20)),
        "replicates": 1,
        "total": choice(rng, [1, 3, 20] if hard else [10, 20]),
        "durations": choice(rng, [(30, 120, 480), (0, 30, 60, 120, 240, 480)]),
        "sd_ctmax": choice(rng, [0, 0.3, 1, 2]) * ("|" in parts),
        "sd_log_z": choice(rng, [0, 0.15]) * ("| p |" in parts),
        "phi": choice(rng, [5, 30, np.inf]),
        "ctmax": rng.uniform(31, 41) if hard else 36,
        "z": rng.uniform(2.5, 6),
        "k": rng.uniform(3, 10),
        "low": choice(rng, [0, 0.02, 0.2]),
        "up": choice(rng, [1, 0.98, 0.8]),
        "curve": choice(rng, ["loglogistic"] * 3 + ["weibull1"]),
    }
    data = tm.simulate_tls(**design, seed=rng)
    data["f"] = np.where(pd.factorize(data["colony"])[0] % 2, "a", "b")
    return Problem(
        "tls survival", lambda: tm.tls(f"{ASSAY}; {parts}", data, tref=60, curve=design["curve"]), {}
    )


def event_times(rng: Rng, hard: bool) -> Problem:
    data, b, sd = grouped(rng, hard)
    data["temp"] = rng.choice([33.0, 35, 37, 39], len(data))
    t = 60 * 10 ** ((36 + sd * b[0] - data["temp"]) / 4 + rng.logistic(0, 0.1, len(data)))
    limit = np.quantile(t, 0.4 if hard else 0.9)
    data["t"], data["cut"] = np.minimum(t, limit), (t > limit).astype(int)
    family = choice(rng, ["lognormal", "loglogistic", "weibull"])
    formula = "t | cens(cut) ~ temp(temp); CTmax ~ f + (1 | g)"
    return Problem("tls event times", lambda: tm.tls(formula, data, family, tref=60), {})


def performance(rng: Rng, hard: bool) -> Problem:
    temps, curves, is_mixed = np.linspace(8, 38, 8 if hard else 13), rng.integers(2, 8), rng.random() < 0.4
    data = pd.DataFrame({"g": np.repeat(np.arange(curves), len(temps)), "temp": np.tile(temps, curves)})
    alpha, lower, upper = rng.uniform(0.4, 0.8), rng.uniform(0, 10), rng.uniform(36, 44)
    x = ((data["temp"] - lower) / (upper - lower)).clip(0, 1)
    shape = ((x / alpha) ** alpha * ((1 - x) / (1 - alpha)) ** (1 - alpha)) ** (alpha * (1 - alpha) / 0.25**2)
    data["y"] = rng.normal(
        shape * np.exp(0.2 * is_mixed * rng.normal(size=curves))[data["g"]], 0.12 if hard else 0.04
    )
    return Problem("tpc", lambda: tm.tpc("y ~ temp(temp)" + "; log_rmax ~ (1 | g)" * is_mixed, data), {})


def own_curve(rng: Rng, hard: bool) -> Problem:
    data, b, sd = grouped(rng, hard)
    data["age"] = rng.uniform(0, 20, len(data))
    data["y"] = rng.normal((20 + 2 * sd * b[0]) * expit((data["age"] - 8 - sd * b[1]) / 2.5), 1)
    parts = choice(rng, ["top ~ f", "top ~ (1 | g)", "top + mid ~ (1 | p | g)"])
    start = {
        k: v * rng.lognormal(0, 0.7 if hard else 0.2) for k, v in {"top": 20, "mid": 8, "scale": 2.5}.items()
    }
    return Problem("nlmm", lambda: tm.nlmm(f"y ~ top * expit((age - mid) / scale); {parts}", data, start), {})


def traits(rng: Rng, hard: bool) -> Problem:
    sites, family = (
        rng.integers(12, 25) if hard else rng.integers(30, 60),
        choice(rng, ["gaussian", "poisson"]),
    )
    data = pd.DataFrame({"g": np.repeat(np.arange(sites), 3)})
    effects = rng.normal(size=(sites, 2)) @ rng.normal(0, 0.5, (2, 5)) + rng.normal(0, 0.35, (sites, 5))
    for k in range(5):
        data[f"t{k}"] = respond(rng, family, 1 + effects[data["g"], k], 1)
    term = choice(rng, ["latent(1 | g, d=1)", "latent(1 | g, d=2)", "indep(1 | g)", "dep(1 | g)"])
    return Problem("traits", lambda: tm.glmm(f"traits(t0, t1, t2, t3, t4) ~ 1 + {term}", data, family), {})


def unbalanced(rng: Rng, hard: bool) -> Problem:
    """Levels of very different sizes. In the hard ones, the small levels differ more than the large."""
    groups = choice(rng, [5, 8, 15, 40])
    sizes = rng.choice(choice(rng, [[1, 2, 3, 30, 60], [1, 1, 2, 2, 120], [2, 3, 5, 8, 25]]), groups)
    g, large = np.repeat(np.arange(groups), sizes), choice(rng, [0, 0.15]) if hard else 1
    h = rng.choice(8, len(g), p=np.array([40, 30, 20, 4, 2, 2, 1, 1]) / 100)
    data = pd.DataFrame({"g": g, "h": h, "x": rng.normal(size=len(g)), "n": 5})
    family = choice(rng, ["gaussian", "gaussian", "poisson", "binomial", "negative_binomial"])
    structure, sd = choice(rng, list(STRUCTURES)[1:]), choice(rng, [0.3, 1, 2])
    b = (rng.normal(0, sd, (2, groups)) * np.where(sizes < 6, 1, large))[:, g]
    eta = 0.5 + b[0] + data["x"] * b[1] / 2 * (structure in ("slopes", "independent"))
    eta += (rng.normal(0, sd, 8) * np.where(np.arange(8) > 2, 1, large))[h] * ("h" in STRUCTURES[structure])
    data["y"] = respond(rng, family, eta.clip(-5, 5).to_numpy(), 5)
    formula = f"y{' | trials(n)' * (family == 'binomial')} ~ x{STRUCTURES[structure]}"
    return Problem("unbalanced", lambda: tm.glmm(formula, data, family), {})


def small_groups(rng: Rng, hard: bool) -> Problem:
    """Families of a few animals, each scored alive or dead after one exposure."""
    groups, size = (
        rng.integers(30, 60) if hard else rng.integers(60, 150),
        choice(rng, [2, 4] if hard else [4, 10]),
    )
    g = np.repeat(np.arange(groups), size)
    data = pd.DataFrame({"g": g, "total": 1, "temp": rng.choice([33.0, 34.5, 36, 37.5, 39], len(g))})
    data["duration"] = rng.choice([20.0, 60, 180], len(g))
    critical = 36 + rng.normal(0, choice(rng, [0.5, 1]), groups)[g]
    excess = np.log10(data["duration"] / 60) + (data["temp"] - critical) / 4
    data["survived"] = rng.binomial(1, 0.02 + 0.96 * expit(-choice(rng, [4, 8]) * excess))
    return Problem("small groups", lambda: tm.tls(f"{ASSAY}; CTmax ~ (1 | g)", data, tref=60), {})


def growth(rng: Rng, hard: bool) -> Problem:
    """Logistic growth with three random parameters. In the hard ones, some animals drop out early."""
    groups, ages = rng.integers(10, 25), np.linspace(0, 21, choice(rng, [7, 12]))
    seen = np.where(hard & (rng.random(groups) < 0.2), rng.integers(2, 6, groups), len(ages))
    g = np.repeat(np.arange(groups), seen)
    age = np.concatenate([ages[:count] for count in seen])
    root = np.linalg.cholesky(np.eye(3) + choice(rng, [0, 0.7]) * (1 - np.eye(3)))
    sds = np.array([0.3, 0.2, 0.15]) * choice(rng, [0.5, 1])
    top, mid, scale = (np.array([300, 13, 5]) * np.exp(rng.normal(size=(groups, 3)) @ root.T * sds))[g].T
    data = {"g": g, "age": age, "y": rng.normal(top * expit((age - mid) / scale), 6)}
    formula = "y ~ top / (1 + exp((mid - age) / scale)); top + mid + scale ~ (1 | p | g)"
    return Problem("growth", lambda: tm.nlmm(formula, data, {"top": 250, "mid": 10, "scale": 4}), {})


Kind = Callable[[Rng, bool], Problem]
KINDS: dict[Kind, float] = {
    linear: 0.42,
    survival: 0.18,
    event_times: 0.05,
    own_curve: 0.05,
    performance: 0.03,
    traits: 0.03,
    unbalanced: 0.16,
    small_groups: 0.05,
    growth: 0.03,
}


def problem(rng: Rng, kind: Kind | None = None) -> tuple[Problem, bool]:
    """A problem of any kind, or of the one given, and whether it is hard."""
    drawn, hard = list(KINDS)[rng.choice(len(KINDS), p=list(KINDS.values()))], rng.random() < 1 / 3
    return (kind or drawn)(rng, hard), hard
