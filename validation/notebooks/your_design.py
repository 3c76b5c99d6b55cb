# %% [markdown]
# # A template: validate your own design
#
# Copy this notebook and edit the first cell. It simulates the experiment that you plan, fits each data set as
# you will fit the real one, and reports whether the intervals cover, how wide they are, and the power.

# %%
import os

import pandas as pd

import tlsmixed as tm

NSIM = 20 if os.environ.get("QUICK") else 1000  # 1,000 give a coverage to within 0.014

ASSAY = {"temps": [32, 34, 36, 38, 40], "durations": [0, 30, 120, 480], "replicates": 2, "total": 10}
COLONIES = 6  # in each treatment
BIOLOGY = {"z": 4.0, "k": 5.0, "low": 0.02, "up": 0.95, "phi": 20.0, "sd_ctmax": 0.6}
CTMAX = {"control": 36.0, "warm": 37.0}

FORMULA = """survived | trials(total) ~ time(duration) + temp(temp)
             CTmax ~ treatment + (1 | treatment:colony)"""
OPTIONS = {"tref": 60}
EFFECT = "CTmax[treatment=warm] - CTmax[treatment=control]"
TRUTH = {
    EFFECT: CTMAX["warm"] - CTMAX["control"],
    "CTmax[treatment=control]": CTMAX["control"],
    "z": BIOLOGY["z"],
}


def experiment(rng):
    """One data set. Add here whatever you fear of the real one, such as lost batches or a drifting bath."""
    arms = [
        tm.simulate_tls(**ASSAY, **BIOLOGY, n_groups=COLONIES, ctmax=ctmax, seed=rng).assign(treatment=name)
        for name, ctmax in CTMAX.items()
    ]
    return pd.concat(arms, ignore_index=True)


# %% [markdown]
# ## Look at one data set
#
# Does it look like data that you could get? Does the fit raise a diagnostic?

# %%
example = tm.tls(FORMULA, experiment(1), **OPTIONS).fit()
example.plot_survival()

# %% [markdown]
# ## Repeat it

# %%
study = tm.coverage(
    experiment, formula=FORMULA, options=OPTIONS, truth=TRUTH, null={EFFECT: 0}, nsim=NSIM, seed=1
)
table = study.summary()
table[["bias", "coverage", "coverage_mcse", "failed", "open", "median_width", "power"]].round(3)

# %% [markdown]
# ## Judge it
#
# | If | Then |
# |---|---|
# | `coverage` is under 0.95 by over three Monte Carlo errors | Do not trust that method here. |
# | `failed` is above 0.01 | Read `study.replicates["note"]`, and simplify the model. |
# | `open` is above 0 | Some experiments will set no limit. Widen the temperatures or durations. |
# | CTmax is too wide, or `power` too low | Add colonies. More animals in each hardly help. |
# | z is too wide | Spread the durations further, or add animals. |

# %%
assert (table["coverage"] > 0.95 - 3 * (0.95 * 0.05 / NSIM) ** 0.5).all()
assert (table["failed"] <= 0.01).all()
