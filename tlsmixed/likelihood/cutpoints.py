"""The cutpoints of an ordinal model whose mean has centred columns."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.likelihood.predictors import Linked, Predictor
from tlsmixed.numerics.functions import Numeric


class Cutpoint(Predictor):
    """The engine's `own` measures it from the `mean` at the `centre` of that one's columns, and users from 0.

    So, unlike a `Linked` predictor, it depends on coordinates outside its span.
    """

    direct = False

    def __init__(self, own: Linked, mean: Predictor, centre: Floats) -> None:
        super().__init__(own.parameter, own.design, own.span.start)
        self.columns, self.lower, self.upper = own.columns, own.lower, own.upper
        self._own, self._mean, self._centre = own, mean, centre[None]

    def shift(self, x: Numeric) -> Numeric:
        """What the mean at its centre adds to each coefficient: all of it to the intercept."""
        return self._mean.combined(x, self._centre) * np.eye(1, len(self.names))[0]

    def coefficients(self, x: Numeric) -> Numeric:
        return self._own.coefficients(x) + self.shift(x)

    def coordinates(self, coefficients: Numeric) -> Numeric:
        """The inverse of `coefficients` less `shift`."""
        return self._own.coordinates(coefficients)

    def start(self, eta: Floats | float) -> Floats:
        return self._own.start(eta)

    @property
    def log_jacobian(self) -> float:
        return self._own.log_jacobian
