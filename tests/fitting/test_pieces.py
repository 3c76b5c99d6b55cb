"""The search across cusps, for a curve that only declares its limit, against a grid."""

import numpy as np
import pandas as pd
import pytest
from catalogue import fitted

import tlsmixed as tm
from tlsmixed.curves.curve import Limit
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import LimitedPerformance, performance_curves

TEMP = np.repeat(np.arange(10.0, 41, 3), 2)


class RootFall(LimitedPerformance):
    """``a T sqrt(Tmax - T)``, which meets zero vertically."""

    name = "root_fall"
    parameters = (Parameter("Tmax", "Tmax"), Parameter("a", "log_a", LOG))
    limits = (Limit("Tmax", 1),)

    def inside(self, m, v):
        return v["a"] * v["temp"] * m.exp(m.log(v["Tmax"] - v["temp"]) / 2)

    def limit_powers(self, v):
        return {"Tmax": 0.5}

    def optimum(self, v):
        return 2 * v["Tmax"] / 3

    def starts(self, rates):
        return grid_starts(self, rates, {}, "a")[:1]


def shape(limit):
    return TEMP * np.sqrt(np.maximum(limit - TEMP, 0))


@pytest.mark.parametrize("seed", range(6))
def test_the_fit_and_its_profile_are_those_of_a_grid(seed, monkeypatch):
    monkeypatch.setitem(performance_curves(), "root_fall", RootFall)
    rate = 0.1 * shape(34.2) + np.random.default_rng(seed).normal(0, 2.5, len(TEMP))
    limits = np.arange(25, 50, 0.001)
    shapes = shape(limits[:, None])
    deviance = len(TEMP) * np.log((rate @ rate - (shapes @ rate) ** 2 / (shapes**2).sum(axis=1)) / len(TEMP))
    allowed = limits[deviance < deviance.min() + 3.841459]

    model = tm.tpc("rate ~ temp(temp)", pd.DataFrame({"temp": TEMP, "rate": rate}), curve="root_fall")
    result = model.fit_quietly(calibration="none")
    row = result.confint("Tmax").iloc[0]
    assert result.converged
    assert result.llf == pytest.approx(-(deviance.min() + len(TEMP) * np.log(2 * np.pi * np.e)) / 2, abs=1e-3)
    assert [row["lower"], row["upper"]] == pytest.approx(allowed[[0, -1]], abs=0.01)


def test_a_regions_coordinates_are_inverted_and_differentiated():
    piece = fitted("performance").fit.pieces[0]
    region, rng = piece.region, np.random.default_rng(0)
    z, weights = piece.optimum.point.x - 0.1, rng.normal(size=len(piece.x))
    np.testing.assert_allclose(region.z(region.x(z)), z, atol=1e-8)
    jacobian, hessian = region.with_derivatives(z)[1](weights)
    for j, step in enumerate(1e-5 * np.eye(len(z))):
        np.testing.assert_allclose(
            (region.x(z + step) - region.x(z - step)) / 2e-5, jacobian[:, j], atol=1e-6
        )
        ahead, behind = (
            weights @ region.with_derivatives(z + side * step)[1](weights)[0] for side in (1, -1)
        )
        np.testing.assert_allclose((ahead - behind) / 2e-5, hessian[j], atol=1e-4)
