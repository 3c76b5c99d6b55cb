"""Time maps of an hourly year against reading the same values and taking their exponential.

The weather is simulated, and stored in a temporary folder as uncompressed chunks of 73 days by 2,500 cells.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

import tlsmixed as tm

HOURS, CHUNK = np.arange(8760), (1752, 2500)


def weather(folder, cells, dtype):
    """A lazy array. To spare the disk, each 2,500 cells read the same five files."""
    rng = np.random.default_rng(1)
    cycle = -8 * np.cos(2 * np.pi * HOURS / 8760) + 5 * np.sin(np.pi * (HOURS - 9) / 12)
    for k, part in enumerate(cycle.reshape(-1, CHUNK[0], 1)):
        np.save(
            f"{folder}/{k}", (part + np.linspace(8, 20, CHUNK[1]) + rng.normal(0, 0.7, CHUNK)).astype(dtype)
        )

    def read(block_id=None):
        return np.load(f"{folder}/{block_id[0]}.npy")

    chunks = ((CHUNK[0],) * 5, (CHUNK[1],) * (cells // CHUNK[1]))
    values = da.map_blocks(read, chunks=chunks, meta=np.empty((0, 0), dtype))
    clock = pd.date_range("2023-01-01", periods=len(HOURS), freq="h")
    return xr.DataArray(values, {"time": clock}, ("time", "cell"), attrs={"units": "degC"})


def seconds(call):
    began = time.process_time()
    call()
    return time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--only", nargs="+", default=["heat_injury", "reset", "performance"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", tm.DiagnosticWarning)
    formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ (1 | colony)"
    res = tm.tls(formula, tm.datasets.load("colonies"), time_unit="minutes").fit()
    temp = np.repeat(np.arange(8.0, 39, 3), 4)
    rate = (temp - 5) ** 2 * (40 - temp) / 60_000 + np.random.default_rng(1).normal(0, 0.003, 44)
    curve = tm.tpc("rate ~ temp(temp)", {"temp": temp, "rate": rate}).fit()
    calls = {
        "heat_injury": res.heat_injury,
        "reset": partial(res.heat_injury, reset="1D"),
        "performance": curve.performance,
    }
    with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="synchronous"):
        array = weather(folder, args.cells, args.dtype)
        exponential = array.data.map_blocks(lambda block: np.exp(block)[:1, :1].copy(), chunks=(1, 1))
        print(f"{array.size:,} values of {args.dtype}, {array.nbytes / 1e6:,.0f} MB")
        for name in args.only:
            calls[name](array[:, :10]).compute()
            plain = seconds(exponential.compute)
            ours = seconds(lambda name=name: calls[name](array).compute())
            tracemalloc.start()
            calls[name](array).compute()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{name}: {ours:.2f} s, exp {plain:.2f} s, ratio {ours / plain:.2f}, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
