"""What a new process does in the rows that time one. Its argument names the work.

All data are simulated.
"""

import sys

import numpy as np
import pandas as pd

import tlsmixed as tm

AXES = "survived | trials(total) ~ time(duration) + temp(temp)"
COLONIES = f"{AXES}; CTmax ~ 1 + (1 | colony)"


def readme() -> None:
    print(tm.tls(COLONIES, tm.datasets.load("colonies"), tref=60).fit().summary())


def ten_kinds() -> None:
    rng, assay = np.random.default_rng(1), tm.datasets.load("colonies")
    g, h = np.repeat(np.arange(12), 20), rng.integers(0, 8, 240)
    (b, slope), (x, noise) = rng.normal(size=(2, 12))[:, g], rng.normal(size=(2, 240))
    temp, share = rng.choice([34.0, 36, 38, 40], 240), np.resize(np.linspace(0.1, 0.9, 10), 240)
    data = pd.DataFrame({"g": g, "h": h, "x": x, "temp": temp, "rearing": 5 + 34 * share, "age": 20 * share})
    minutes = 60 * 10 ** ((36 + 0.8 * b - temp) / 4 + 0.15 * noise)
    data = data.assign(
        minutes=minutes.clip(max=300),
        cut=(minutes > 300).astype(int),
        rate=250 * np.exp(0.2 * b) * share**3 * (1 - share) ** 2 + 0.3 * noise,
        size=(20 + 2 * b) / (1 + np.exp((8 - data["age"]) / 2.5)) + 0.6 * noise,
        y=x + b + 0.5 * slope * x + rng.normal(size=8)[h] + noise,
        count=rng.poisson(np.exp(2 + 0.4 * x + 0.6 * b) * rng.gamma(4, 0.25, 240)),
        alive=rng.binomial(10, 1 / (1 + np.exp(-0.6 * x - b))),
        total=10,
    )
    growth, start = "size ~ top / (1 + exp((mid - age) / scale))", {"top": 15, "mid": 10, "scale": 2}
    kinds = {
        "survival with colonies": tm.tls(COLONIES, assay, tref=60),
        "binomial survival without them": tm.tls(AXES, assay, "binomial", tref=60),
        "knockdown times": tm.tls("minutes | cens(cut) ~ temp(temp); CTmax ~ (1 | g)", data, tref=60),
        "a performance curve": tm.tpc("rate ~ temp(rearing); log_rmax ~ (1 | g)", data),
        "a curve of one's own": tm.nlmm(f"{growth}; top ~ (1 | g)", data, start=start),
        "Gaussian random slopes": tm.glmm("y ~ x + (1 + x | g)", data),
        "Gaussian crossed factors": tm.glmm("y ~ x + (1 | g) + (1 | h)", data),
        "a binomial GLMM": tm.glmm("alive | trials(total) ~ x + (1 | g)", data, "binomial"),
        "a Poisson GLMM": tm.glmm("count ~ x + (1 | g)", data, "poisson"),
        "a negative binomial GLMM": tm.glmm("count ~ x + (1 | g)", data, "negative_binomial"),
    }
    for name, model in kinds.items():
        print(name, model.fit_quietly().bse, sep="\n")


if __name__ == "__main__":
    {work.__name__: work for work in (readme, ten_kinds)}[sys.argv[1]]()
