"""The cutpoints of an ordinal model whose mean has centred columns."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.parameter import Parameter
from tlsmixed.formula import FixedDesign
from tlsmixed.likelihood.predictors import Linked, Predictor
from tlsmixed.numerics.functions import Numeric


class Cutpoint(Linked):
    """The engine measures it from the `mean` at the `centre` of that one's columns, and users from zero."""

    def __init__(
        self, parameter: Parameter, design: FixedDesign, first: int, mean: Predictor, centre: Floats
    ) -> None:
        super().__init__(parameter, design, first, 1.0)
        self._mean, self._centre = mean, centre[None]

    def shift(self, x: Numeric) -> Numeric:
        """What the mean at its centre adds to each coefficient: all of it to the intercept."""
        return self._mean.combined(x, self._centre) * np.eye(1, len(self.names))[0]

    def coefficients(self, x: Numeric) -> Numeric:
        return super().coefficients(x) + self.shift(x)

    def one_named(self, j: int, x: Numeric) -> Numeric:
        return self.coefficients(x)[..., j]

    def combined(self, x: Numeric, matrix: Floats) -> Numeric:
        return self.coefficients(x) @ matrix.T
