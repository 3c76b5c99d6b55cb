# %% [markdown]
# # Coverage with few colonies
#
# A 95% interval should hold the truth in 95% of experiments. With few colonies, intervals that count rows
# for their degrees of freedom (`"residual"`), or none at all (`"none"`), fall far short for CTmax. The
# default (`"auto"`) does not. All data are simulated, and a fit or endpoint that fails counts as a miss.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlsmixed as tm

NSIM = 25 if os.environ.get("QUICK") else 500

studies = {
    colonies: tm.coverage(
        {"n_groups": colonies, "sd_ctmax": 1.5, "replicates": 1},
        ["CTmax", "z"],
        calibration=["auto", "residual", "none"],
        nsim=NSIM,
        seed=colonies,
    ).summary()
    for colonies in (3, 5, 14)
}
table = pd.concat(studies, names=["colonies"]).reset_index()
table.pivot_table("coverage", ["target", "method", "calibration"], "colonies").round(3)

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, (method, part) in zip(axes, table.query("target == 'CTmax'").groupby("method"), strict=True):
    for (calibration, line), marker in zip(part.groupby("calibration"), "os^", strict=True):
        ax.errorbar(
            line["colonies"], line["coverage"], 2 * line["coverage_mcse"], marker=marker, label=calibration
        )
    ax.axhline(0.95, color="grey", linestyle=":")
    ax.set(title=f"CTmax, {method}", xlabel="colonies", xticks=[3, 5, 14])
axes[0].set(ylabel="coverage, with two Monte Carlo errors")
axes[0].legend(title="calibration")
plt.show()

# %% [markdown]
# The default's coverage is within three Monte Carlo errors of 0.95 in every cell. Its price is width: three
# colonies say little about CTmax, and the interval shows it.

# %%
default = table.query("calibration == 'auto'")
assert ((default["coverage"] - 0.95).abs() < 3 * np.sqrt(0.95 * 0.05 / NSIM)).all()
table.query("target == 'CTmax'").pivot_table("median_width", ["method", "calibration"], "colonies").round(2)
