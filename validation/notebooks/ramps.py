# %% [markdown]
# # Ramps, and what they can tell
#
# The temperature at which an animal falls depends on the ramp's rate, so it is not one number. A fit of its
# dose gives the CTmax and z that static assays would. All data are simulated, here from the closed form of a
# ramp's dose, and a fit or endpoint that fails counts as a miss.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlsmixed as tm

NSIM = 20 if os.environ.get("QUICK") else 500
TRUTH, FORMULA = {"CTmax": 37.0, "z": 3.0}, "temp(fell) ~ temp(start) + ramp(rate)"


def experiment(rng, rates=(0.05, 0.2, 0.8)):
    """Sixty animals, each of which falls when its dose reaches its own tolerance."""
    rate, b = np.resize(rates, 60), np.log(10) / TRUTH["z"]
    tolerance = 10 ** rng.normal(0, 0.12, 60)
    fell = 25 + np.log1p(tolerance * b * rate * 60 * np.exp(b * (TRUTH["CTmax"] - 25))) / b
    return pd.DataFrame({"start": 25.0, "rate": rate, "fell": fell})


data = experiment(np.random.default_rng(1))
res = tm.tls(FORMULA, data, time_unit="minutes").fit()
rates = np.geomspace(0.03, 1.2, 12)
median = res.confint([f"T_fail[rate={rate}, temp=25]" for rate in rates], method="wald")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
left.fill_between(rates, median["lower"], median["upper"], alpha=0.3)
left.semilogx(rates, median["estimate"], "-", data["rate"], data["fell"], "k.", ms=3)
left.set(xlabel="degrees a minute", ylabel="temperature of failure")
res.plot_tdt(ax=right)
plt.show()
res.confint(list(TRUTH))

# %% [markdown]
# ## The same ramps, written as traces
#
# Failure times on the corners of each ramp give the same estimates. The likelihoods differ by the Jacobian
# between a time and a temperature.

# %%
traces = {rate: pd.Series([25.0, 50.0], [0, 25 / rate]) for rate in data["rate"].unique()}
timed = data.assign(t=(data["fell"] - 25) / data["rate"])
on_traces = tm.tls("t ~ trace(rate)", timed, traces=traces, time_unit="minutes").fit()
assert np.allclose(on_traces.params, res.params, rtol=1e-4)
assert np.isclose(on_traces.llf, res.llf + np.log(data["rate"]).sum())

# %% [markdown]
# ## Coverage, and the spread of the rates
#
# The intervals cover within three Monte Carlo errors of 0.95. Rates that are further apart give a much
# narrower one for z from as many animals.

# %%
designs = {"0.15 to 0.3": (0.15, 0.2, 0.3), "0.05 to 0.8": (0.05, 0.2, 0.8)}
studies = {
    name: tm.coverage(
        lambda rng, rates=rates: experiment(rng, rates),
        truth=TRUTH,
        formula=FORMULA,
        options={"time_unit": "minutes"},
        method="profile",
        nsim=NSIM,
        seed=1,
    ).summary()
    for name, rates in designs.items()
}
table = pd.concat(studies, names=["rates"]).droplevel(["method", "calibration"])
assert ((table["coverage"] - 0.95).abs() < 3 * np.sqrt(0.95 * 0.05 / NSIM)).all()
assert table["median_width"]["0.05 to 0.8", "z"] < table["median_width"]["0.15 to 0.3", "z"] / 2
table[["bias", "coverage", "median_width"]].round(3)

# %% [markdown]
# ## One rate
#
# One rate gives the temperature of failure on that ramp, but hardly z, and the fit says so.

# %%
one = tm.tls(FORMULA, experiment(np.random.default_rng(1), [0.2]), time_unit="minutes").fit_quietly()
limits = one.confint(["T_fail[rate=0.2, temp=25]", "z"])
assert "one_ramp_rate" in set(one.diagnostics["code"])
assert limits["upper"].iloc[0] - limits["lower"].iloc[0] < 0.5
assert limits["upper"]["z"] > 5 * limits["lower"]["z"]
limits
