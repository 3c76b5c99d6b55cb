"""A predictor whose coordinates are its cells' own values, so that each cell's value can be bounded."""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.likelihood.predictors import Linked, Predictor


class PerCell(Linked):
    """A predictor with as many distinct rows as coefficients. `members` flags the rows of each cell."""

    def __init__(self, plain: Linked, cells: Integers, firsts: Integers) -> None:
        super().__init__(plain.parameter, plain.design, plain.span.start, plain.unit)
        self.members = cells == np.arange(len(firsts))[:, None]
        self.transform = self.unit * np.linalg.inv(self.design.matrix[firsts])
        self.columns = self.unit * self.members

    def start(self, eta: Floats | float) -> Floats:
        return (self.members * eta).sum(axis=1) / self.columns.sum(axis=1)

    @property
    def log_jacobian(self) -> float:
        return np.linalg.slogdet(self.transform)[1]


def per_cell(plain: Predictor) -> Predictor:
    """The same predictor with a coordinate for each cell, if its formula gives each cell its own value."""
    if not (isinstance(plain, Linked) and plain.names and plain.design.offset is None):
        return plain
    _, firsts, cells = np.unique(plain.design.matrix, True, True, axis=0)
    return PerCell(plain, cells.ravel(), firsts) if len(firsts) == len(plain.names) else plain
