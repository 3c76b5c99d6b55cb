# %% [markdown]
# # The heritability of CTmax, measured or from alive or dead
#
# Forty sires each have 3 dams, and each dam 6 offspring. If every offspring's CTmax is measured, the animal
# model must agree with the classical analysis. If each is only exposed once, and lives or dies, the
# likelihood still gives the heritability, provided that it is integrated accurately. All data are simulated.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlsmixed as tm

NSIM = 2 if os.environ.get("QUICK") else 20
SD, Z, K = 0.55, 3.0, 8.0
TRUE = SD**2 / (SD**2 + (Z / K * np.pi) ** 2 / 3)

young = np.arange(720)
parents = pd.DataFrame({"id": 1000 + young, "sire": 1 + young // 18, "dam": 101 + young // 6})
A, rng = tm.pedigree(parents), np.random.default_rng(1)


def experiment():
    """Each animal's own CTmax, and whether it outlives one exposure."""
    ctmax = 38 + A.simulate(SD, rng)[parents["id"]].to_numpy() + rng.logistic(0, Z / K, len(young))
    temp, dose = rng.choice([36, 38, 40], len(young)), rng.choice([36.8, 37.5, 38.5, 39.2], len(young))
    return parents.assign(
        ctmax=ctmax, temp=temp, minutes=60 * 10 ** ((dose - temp) / Z), alive=1 * (ctmax > dose)
    )


def measured(data):
    return tm.glmm("ctmax ~ 1 + (1 | gr(id, cov=A))", data).fit_quietly()


def exposed(data, nagq="auto"):
    formula = "alive ~ time(minutes) + temp(temp); CTmax ~ 1 + (1 | gr(id, cov=A))"
    return tm.tls(formula, data, "binomial", tref=60, fixed={"low": 0, "up": 1}).fit_quietly(nagq)


# %% [markdown]
# ## Against the classical analysis
#
# A sire's and a dam's components of variance are each a quarter of the additive variance. With a term for
# what else full siblings share, the animal model is the nested analysis of variance over again, whose
# estimate is four times the sires' share.

# %%
data = experiment()
data["ctmax"] += rng.normal(0, 0.3, 120)[young // 6]  # an effect of each dam's vial
values = data["ctmax"].to_numpy().reshape(40, 3, 6)
within = values.var(axis=2, ddof=1).mean()
dams = values.mean(axis=2).var(axis=1, ddof=1).mean() - within / 6
sires = values.mean(axis=(1, 2)).var(ddof=1) - dams / 3 - within / 18
classical = 4 * sires / (sires + dams + within)

animal = tm.glmm("ctmax ~ 1 + (1 | gr(id, cov=A)) + (1 | dam)", data).fit().confint("heritability(id)")
assert abs(animal["estimate"].item() - classical) < 1e-4
animal.assign(classical=classical)

# %% [markdown]
# ## Over many experiments
#
# The intervals from survival are wider than those from measurements, and both hold the truth.

# %%
rows = []
for _ in range(NSIM):
    data = experiment()
    rows += [
        measured(data).confint("heritability(id)").assign(source="measured"),
        exposed(data).confint("heritability(id)").assign(source="alive or dead"),
    ]
table = pd.concat(rows).eval("width = upper - lower").eval("covers = lower <= @TRUE <= upper")
means = table.groupby("source", sort=False)[["estimate", "width", "covers"]].mean()

assert (means["covers"] > 0.95 - 3 * np.sqrt(0.95 * 0.05 / NSIM)).all()
assert ((means["estimate"] - TRUE).abs() < 3 * 0.14 / np.sqrt(NSIM)).all()
assert means.loc["alive or dead", "width"] > means.loc["measured", "width"]
means.assign(true=TRUE).round(3)

# %%
figure, axes = plt.subplots(1, 2, figsize=(8, 3.4), sharey=True, layout="constrained")
for ax, (source, part) in zip(axes, table.groupby("source", sort=False), strict=True):
    part = part.sort_values("estimate")
    ax.vlines(range(NSIM), part["lower"], part["upper"], np.where(part["covers"], "C0", "C3"))
    ax.plot(range(NSIM), part["estimate"], "k.")
    ax.axhline(TRUE, color="grey", linestyle=":")
    ax.set(title=source, xlabel="experiments, by estimate", xticks=[], ylim=(0, 1))
axes[0].set(ylabel="heritability, with its 95% interval")
plt.show()

# %% [markdown]
# ## Why the integration matters
#
# With one binary row an animal, Laplace's approximation (`nagq=1`) has a false maximum, at which the curve is
# a step and nearly all the variation is inherited.

# %%
shares = {nagq: exposed(data, nagq).confint("heritability(id)", method="wald") for nagq in ("auto", 1)}
estimates = pd.concat(shares, names=["nagq"])["estimate"]
assert estimates.iloc[0] < 0.8 < 0.95 < estimates.iloc[1]
estimates.round(3)
