"""Simulated assays and formulas that several test modules share. Each is fitted once."""

import functools

import numpy as np

import tlsmixed as tm

AXES = "survived | trials(total) ~ time(duration) + temp(temp)"
MIXED = AXES + "; CTmax ~ 1 + (1 | colony)"


@functools.cache
def colonies():
    data = tm.simulate_tls(n_groups=10, sd_ctmax=1.2, replicates=1, phi=25, seed=4)
    return tm.tls(MIXED, data, tref=60).fit()


def species_data():
    data = tm.simulate_tls(n_groups=3, ctmax=[35, 36, 38], z=[3, 4, 5], replicates=2, phi=20, seed=2)
    return data.assign(species=data.pop("colony").map({"c01": "a b", "c02": "c", "c03": "d,e"}))


@functools.cache
def species(calibration="auto"):
    return tm.tls(AXES + "; CTmax + z ~ species", species_data(), tref=60).fit(calibration=calibration)


def survival(data, ctmax=36.0, z=4.0, k=5.0, low=0.02, up=0.98, tref=60):
    """The curve, written out from its definition."""
    mid = np.log10(tref) - (np.asarray(data["temp"]) - ctmax) / z
    return low + (up - low) / (1 + np.exp(k * (np.log10(np.asarray(data["duration"])) - mid)))


def numerical_gradient(function, x, step=1e-5):
    moves = step * np.eye(len(x))
    return np.array([(function(x + move) - function(x - move)) / (2 * step) for move in moves])
