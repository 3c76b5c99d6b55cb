"""A small frame, and builders of its designs, for the tests of `data` and `formula`."""

import numpy as np
import pandas as pd
import pytest

from tlsmixed.formula import ModelSyntax, build, parse

LINEAR = ModelSyntax({"sigma": "log_sigma", "log_sigma": "log_sigma"}, mean="mu")
THERMAL = ModelSyntax({"CTmax": "CTmax", "z": "log_z", "log_z": "log_z", "low": "low"}, axes=("time", "temp"))


@pytest.fixture
def data():
    """24 rows, in which f, g and age are fully crossed."""
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "y": rng.integers(1, 10, 24),
            "n": 10,
            "x": rng.normal(size=24),
            "d": rng.uniform(1, 5, 24),
            "temp": np.tile([30.0, 32.5, 35.0], 8),
            "f": np.repeat(["b", "a", "c"], 8),
            "g": np.tile([4, 2, 3, 1], 6),
            "age": np.tile(np.repeat([2, 6], 4), 3),
        },
        index=np.arange(100, 124),
    )


@pytest.fixture
def linear(data):
    return lambda text, frame=data, **options: build(parse(text), frame, LINEAR, **options)


@pytest.fixture
def thermal(data):
    def make(parts="", frame=data, first="y | trials(n) ~ time(d) + temp(temp)", **options):
        return build(parse([first, parts]), frame, THERMAL, **options)

    return make
