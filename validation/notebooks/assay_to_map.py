# %% [markdown]
# # From an assay to a map
#
# Two assays of one insect give a survival model and a curve of development. Both are then carried to loggers
# and to a map. Everything here is simulated, so the truth is known, and the last section counts how often the
# bands hold it.

# %%
import os
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

import tlsmixed as tm

QUICK = bool(os.environ.get("QUICK"))
SIDE, DATA_SETS = (6, 0) if QUICK else (40, 200)
TRUTH = {"ctmax": 38.0, "z": 3.0, "k": 8.0, "low": 0.02, "up": 0.95}
warnings.simplefilter("ignore", tm.DiagnosticWarning)


def true_rate(temp):
    """Briere's curve of development, per day."""
    return np.where(temp > 9, 4e-5 * temp * (temp - 9) * np.sqrt(np.maximum(37 - temp, 0)), 0)


def fits(seed):
    assay = tm.simulate_tls(temps=[34, 36, 38, 40, 42], **TRUTH, seed=seed)
    formula = "survived | trials(total) ~ time(duration) + temp(temp)"
    temp = np.repeat(np.arange(12.0, 37, 3), 6)
    rate = true_rate(temp) + np.random.default_rng(seed).normal(0, 0.004, len(temp))
    return (
        tm.tls(formula, assay, "binomial", time_unit="minutes", temp_unit="C").fit(),
        tm.tpc("rate ~ temp(temp)", {"temp": temp, "rate": rate}, curve="briere", temp_unit="C").fit(),
    )


res, curve = fits(1)
if not QUICK:
    _, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    res.plot_survival(ax=left)
    curve.plot_performance(ax=right)

# %% [markdown]
# ## The weather
#
# Two summers of hourly temperatures, in kelvin as a reanalysis would give them. It is warmer in the south and
# cooler on a mountain, the days swing more inland, and the sea has no data. The second summer is a degree
# warmer. The array is lazy, and is chunked in time too.

# %%
lat = xr.DataArray(np.linspace(36, 44, SIDE), dims="lat", attrs={"units": "degrees_north"})
lon = xr.DataArray(np.linspace(0, 10, SIDE), dims="lon", attrs={"units": "degrees_east"})
summers = [pd.date_range(f"{year}-06-01", periods=92 * 24, freq="h") for year in (2023, 2024)]
time = xr.DataArray(summers[0].append(summers[1]), dims="time")
day = time.dt.dayofyear + time.dt.hour / 24
season = 3 * np.sin(np.pi * (day - 152) / 92) + 1.5 * np.sin(day / 2.3) + (time.dt.year - 2023)
place = 24.8 - 0.45 * (lat - 36) - 8 * np.exp(-((lat - 39) ** 2 + (lon - 6.5) ** 2) / 2)
swing = (4.5 + 0.35 * lon) * np.sin(np.pi * (time.dt.hour - 9) / 12).chunk(time=1500)
tas = (273.15 + season + swing + place.chunk(lat=20)).where(lon > 1 + np.sin(lat))
tas = tas.assign_coords(time=time, lat=lat, lon=lon).assign_attrs(units="K", source="simulated")

# %% [markdown]
# ## Two loggers

# %%
sites = {"valley": {"lat": 37, "lon": 8}, "hill": {"lat": 40, "lon": 6}}
first = tas.sel(time="2023") - 273.15
loggers = pd.DataFrame({name: first.sel(at, method="nearest").to_series() for name, at in sites.items()})
injury, growth = res.heat_injury(loggers, reset="1D"), curve.performance(loggers)
if not QUICK:
    injury.plot()
    growth.plot()
growth.final.round(3)

# %% [markdown]
# ## The maps
#
# There is one for each summer. The cells of the two loggers must agree with the loggers.

# %%
maps = xr.merge([res.heat_injury(tas, reset="1D", freq="YS"), curve.performance(tas, freq="YS")]).compute()
for k, at in enumerate(sites.values()):
    for name, value in maps.isel(time=0).sel(at, method="nearest").items():
        final = injury.final if name in injury.final else growth.final
        assert np.isclose(value, final.loc[k, name], rtol=1e-3, atol=1e-9), name

shown = {
    "Survival": maps["survival"],
    "Width of its 95% band": maps["survival_upper"] - maps["survival_lower"],
    "Days to develop": 1 / maps["mean_rate"],
}
_, axes = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained", sharex=True, sharey=True)
for column, (title, values) in zip(axes.T, shown.items(), strict=True):
    for ax, summer in zip(column, values.transpose("time", "lat", "lon"), strict=True):
        summer.plot(ax=ax, vmin=values.min().item(), vmax=values.max().item(), cbar_kwargs={"label": ""})
        ax.set(title=f"{title}, {summer.time.dt.year.item()}", xlabel="Longitude", ylabel="Latitude")
        ax.label_outer()

# %% [markdown]
# ## Do the bands hold the truth?
#
# The truth is worked out minute by minute from the simulation's own formulas. Both assays are then simulated
# and fitted afresh, many times. With 200 data sets, a coverage has a Monte Carlo error of 0.015.

# %%
minutes = loggers.resample("1min").interpolate()
doses = (10 ** ((minutes - TRUTH["ctmax"]) / TRUTH["z"]) / 60).resample("D").sum()
daily = TRUTH["low"] + (TRUTH["up"] - TRUTH["low"]) * special.expit(-TRUTH["k"] * np.log10(doses))
truth = {"survival": TRUTH["up"] * (daily / TRUTH["up"]).prod(), "mean_rate": minutes.apply(true_rate).mean()}


def holds(res, curve):
    finals = res.heat_injury(loggers, reset="1D").final, curve.performance(loggers).final
    return {
        (name, row["sensor"]): row[f"{name}_lower"] <= truth[name][row["sensor"]] <= row[f"{name}_upper"]
        for name, final in zip(truth, finals, strict=True)
        for _, row in final.iterrows()
    }


coverage = pd.DataFrame([holds(*fits(seed)) for seed in range(DATA_SETS)]).mean()
print(pd.DataFrame(truth), coverage, sep="\n")
assert (coverage > 0.9).all()
