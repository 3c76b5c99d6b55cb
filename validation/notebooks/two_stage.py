# %% [markdown]
# # The joint fit against the two-stage method
#
# The two-stage method finds an LT50 at each temperature, and then a line through their logs. Its first stage
# takes survival to run from 1 to 0. Here some of the simulated animals die of handling, so that `up` is
# below 1. Both methods aim at the true z and the true temperature of 50% survival after an hour.

# %%
import os
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlsmixed as tm

warnings.simplefilter("ignore", tm.DiagnosticWarning)  # most data sets have a temperature left out
NSIM = 15 if os.environ.get("QUICK") else 500
FORMULA = "survived | trials(total) ~ time(duration) + temp(temp)"
CTMAX, Z, K, LOW = 36, 4, 5, 0.02

tm.two_stage(FORMULA, tm.simulate_tls(up=0.8, seed=1), family="binomial", tref=60)


# %%
def errors(up, seed):
    truth = [CTMAX + Z * np.log((up - 0.5) / (0.5 - LOW)) / K, Z]
    data = tm.simulate_tls(ctmax=CTMAX, z=Z, k=K, low=LOW, up=up, seed=seed)
    both = tm.two_stage(FORMULA, data, family="binomial", tref=60)
    joint = both.joint.confint(["CTmax[survival=0.5]", "z"])
    for method, table in (("two-stage", both.frame), ("joint", joint)):
        for target, true, row in zip(("CTmax", "z"), truth, table.itertuples(), strict=True):
            yield up, target, method, row.estimate - true, row.lower <= true <= row.upper


runs = pd.DataFrame(
    [row for up in (0.98, 0.9, 0.8) for seed in range(NSIM) for row in errors(up, seed)],
    columns=["up", "target", "method", "error", "covered"],
)
table = runs.groupby(["target", "method", "up"]).agg(
    bias=("error", "mean"), bias_mcse=("error", "sem"), sd=("error", "std"), coverage=("covered", "mean")
)
table.round(3)

# %% [markdown]
# The two-stage z is too low, and both its estimates scatter more than those of the joint fit.

# %%
assert (table.loc[("z", "two-stage"), "bias"] < 0).all()
assert (table.xs("joint", level="method")["sd"] < table.xs("two-stage", level="method")["sd"]).all()

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for ax, target in zip(axes, ("CTmax", "z"), strict=True):
    for method, marker, shift in (("joint", "o", 0.003), ("two-stage", "s", -0.003)):
        part = table.loc[(target, method)]
        ax.errorbar(part.index + shift, part["bias"], part["sd"], fmt=marker, label=method)
    ax.axhline(0, color="grey", linestyle=":")
    ax.set(title=target, xlabel="true survival without stress", ylabel="error, mean and SD (°C)")
    ax.set_xticks(part.index)
figure.legend(*ax.get_legend_handles_labels(), loc="outside right upper")
plt.show()
