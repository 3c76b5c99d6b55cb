"""What the sampler returns."""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.likelihood import Likelihood
from tlsmixed.storage import Record


class Draws(NamedTuple):
    """One run of chains, as arrays whose first two axes are chains and draws.

    `x` holds the engine's coordinates, and `effects` each block's levels by effects, in the user's units.
    """

    x: Floats
    effects: list[Floats]
    statistics: dict[str, Floats]

    def pooled(self) -> "Draws":
        """The same draws along one axis."""
        return Draws(np.concatenate(list(self.x)), [np.concatenate(list(b)) for b in self.effects], {})

    def record(self, likelihood: Likelihood) -> Record:
        return {"params": likelihood.params(self.x), "effects": self.effects, "statistics": self.statistics}

    @classmethod
    def of(cls, likelihood: Likelihood, params: Floats, effects: list[Floats], statistics: Record) -> "Draws":
        return cls(np.apply_along_axis(likelihood.coordinates, -1, params), effects, statistics)
