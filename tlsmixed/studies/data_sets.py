"""Where a study's data sets come from. Each source maps a random generator to a model of new data."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tlsmixed.errors import DataError
from tlsmixed.models.model import Model
from tlsmixed.studies.model_factory import ModelFactory
from tlsmixed.targets.rows import Simulator

#: How many data sets may be refused before the fault is taken to lie with the design.
_PILOTS = 20


class SimulatedResponses:
    """New responses for a model's own rows, at true values of all its `params`."""

    def __init__(self, model: Model, params: Mapping[str, float]) -> None:
        likelihood = model.likelihood
        if wrong := set(params) ^ set(likelihood.names):
            raise ValueError(
                f"params must give a true value for each of {', '.join(likelihood.names)}, and no other. "
                f"Check {min(wrong)!r}."
            )
        if (likelihood.frequencies != 1).any():
            raise DataError("A study cannot redraw rows with frequency weights. Repeat the rows instead.")
        x = likelihood.coordinates(np.array([params[name] for name in likelihood.names]))
        if not np.isfinite(x).all():
            raise ValueError("params has a value outside its range, such as a negative SD.")
        self.model, self.x = model, np.clip(x, likelihood.problem.lower, likelihood.problem.upper)
        self._simulator = Simulator(likelihood, self.x)

    def __call__(self, rng: np.random.Generator) -> Model:
        return self.model.with_response(self._simulator.response(rng))


class SimulatedFrames:
    """Data sets from a function. `model` is that of a first one, which shows what targets there are."""

    def __init__(self, simulate: Callable[[np.random.Generator], Any], build: ModelFactory) -> None:
        self._simulate, self._build, rng = simulate, build, np.random.default_rng(0)
        for _ in range(_PILOTS):
            with suppress(DataError):
                self.model = self(rng)
                break
        else:  # the fault lies with the design, so let it be raised
            self.model = self(rng)
        build.drop_variables(list(self.model.design.frame))

    def __call__(self, rng: np.random.Generator) -> Model:
        return self._build(self._simulate(rng))
