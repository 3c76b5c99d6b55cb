"""The normal family of a model whose residuals are correlated in time or space."""

from typing import cast

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.correlated_points import PointCorrelation
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Link, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.gaussian import Gaussian
from tlsmixed.formula import Observed, RandomDesign
from tlsmixed.numerics.functions import Functions, Numeric

#: Up to this many rows, other maxima are sought.
_FEW_ROWS = 300


class CorrelatedGaussian(Gaussian):
    """The correlation's parameter follows sigma. Each row alone is still normal with the SD sigma."""

    def __init__(self, term: RandomDesign) -> None:
        self.term, self.correlation = term, cast(PointCorrelation, term.known)
        own = term.residual_parameter
        self._link = Link(*own.link)
        self.parameters = (
            *Gaussian.parameters,
            Parameter(own.name, f"{self._link.name}_{own.name}", self._link, spread=1),
        )

    def _value_at(self, coordinate: float) -> dict[str, float]:
        return {self.parameters[1].name: float(self._link.inverse(self.correlation.origin + coordinate))}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        raise ValueError("This needs independent rows, but the model's residuals are correlated.")

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        return super().start(response, mean) | self._value_at(0.0)

    def other_starts(self, response: Observed, first: Values) -> list[dict[str, float]]:
        others = self.term.points.structure.other_coordinates if len(response.value) <= _FEW_ROWS else ()
        return list(map(self._value_at, others))

    def sample_fitted(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        linked = self._link.forward(np.ravel(v[self.parameters[1].name])[0])
        root = self.correlation.at(linked - self.correlation.origin).root()
        noise = root @ rng.standard_normal(self.term.n_levels)
        return mean + np.sqrt(self.variance(mean, v)) * noise[self.term.codes]
