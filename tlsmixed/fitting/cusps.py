"""Where a likelihood has cusps: wherever a limit of its curve passes a row.

The rows' values of the limit's covariate, such as the assay temperatures, are its *knots*. Between two knots
lies a *stretch*, within which the likelihood is smooth in that limit.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.formula import FixedRows
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.per_cell import PerCell

_MOST_KNOTS = 15  # at each end of the assayed range
_MANY_CELLS = 5


class CellLimit(NamedTuple):
    """A limit of the `rows` of one cell. Its `knots` are multiplied by `sign`, so they run outwards."""

    name: str
    coordinate: int
    sign: int
    unit: float
    knots: Floats
    rows: Flags

    def stretch(self, x: Floats) -> int:
        """The number of the last knot that lies inside this limit."""
        return max(int(np.searchsorted(self.knots, self.sign * self.unit * x[self.coordinate])) - 1, 0)


class RidgeCells(NamedTuple):
    """The cells of the parameters of a curve's `RidgeCoordinates`.

    Attributes
    ----------
    at, which
        Each cell's coordinate, and the number of its parameter among the ridge's.
    reads
        For each cell, the map from the coordinates to its own one and its rows' mean limits.
    units
        What one step of each cell's coordinate is on the link scale.
    """

    at: Integers
    which: Integers
    reads: Floats
    units: Floats


class Cusps:
    """A likelihood's `limits` that have cusps, one for each cell. Random effects average cusps away.

    Attributes
    ----------
    at, factors
        Each limit's coordinate, and the change in that for one degree outwards.
    n_stretches, knots
        How many knots each limit has, and a row of them that is filled up with infinity.
    screened
        The limits that are one of many cells' own, and so are nearly independent of one another.
    """

    def __init__(self, likelihood: Likelihood, marginal: MarginalLikelihood) -> None:
        self.likelihood, self.marginal, self.ridge = likelihood, marginal, likelihood.curve.ridge
        self._covariate = likelihood.design.covariates[likelihood.curve.limits[0].column]
        #: The least and the greatest value of the covariate.
        self.assayed = float(self._covariate.min()), float(self._covariate.max())
        self.limits, self.ridge_cells = self._limits(), self._ridge_cells()
        self.at = np.array([each.coordinate for each in self.limits], dtype=np.intp)
        self.factors = np.array([each.sign / each.unit for each in self.limits])
        self.n_stretches = np.array([len(each.knots) for each in self.limits], dtype=np.intp)
        self.knots = np.full((len(self.limits), _MOST_KNOTS + 2), np.inf)
        for row, each in zip(self.knots, self.limits, strict=True):
            row[: len(each.knots)] = each.knots
        is_upper = 1 * (self.factors > 0)
        self.screened: Flags = np.bincount(is_upper)[is_upper] >= _MANY_CELLS

    def _limits(self) -> list[CellLimit]:
        likelihood, found = self.likelihood, []
        # Unless the response can be noise around zero, a row where it is positive lies within the limits.
        inside = (likelihood.design.response.value > 0) & (likelihood.family.mean_limits[0] == 0)
        for name, sign, _ in likelihood.curve.limits:
            own, outward = likelihood.predictors[name], sign * self._covariate
            if not isinstance(own, PerCell) or name in likelihood.mixed:
                continue
            for j, rows in enumerate(own.members, own.span.start):
                knots = np.unique(outward[rows])
                knots = knots[knots >= outward[rows & inside].max(initial=-np.inf)]
                knots = np.union1d(knots[:1], knots[-_MOST_KNOTS:])
                found.append(CellLimit(name, j, sign, own.unit, knots, rows))
        return found

    def _ridge_cells(self) -> RidgeCells:
        likelihood, problem, at, which, maps = self.likelihood, self.likelihood.problem, [], [], []
        names = {each.sign: each.name for each in likelihood.curve.limits}
        owners = np.array([[*likelihood.parameters, None].index(names.get(sign)) for sign in (-1, 1)])
        shape, units = (3, len(problem.lower)), []
        for k, name in enumerate(self.ridge.parameters if self.ridge else ()):
            if isinstance(own := likelihood.predictors[name], PerCell):
                for j, rows in enumerate(own.members, own.span.start):
                    reads, typical_row = np.zeros(shape), problem.design[:, rows].mean(axis=1)
                    reads[0, j] = 1
                    reads[1:, : problem.n_fixed] = typical_row * (problem.owners == owners[:, None])
                    at.append(j)
                    which.append(k)
                    maps.append(reads)
                    units.append(own.unit)
        cells = np.array(at, np.intp), np.array(which, np.intp)
        return RidgeCells(*cells, np.reshape(maps, (-1, *shape)), np.array(units))

    @np.errstate(all="ignore")
    def powers(self, x: Floats) -> Floats:
        """For each of the `limits`, the least power of the distance with which its curve reaches zero."""
        likelihood, values = self.likelihood, {}
        everywhere = np.ones(likelihood.design.nobs, dtype=bool)
        for name, each in likelihood.predictors.items():
            values[name] = each.working(x, FixedRows(each.design.matrix, each.design.offset, everywhere))
        powers = likelihood.curve.limit_powers(values)
        return np.array([(powers[limit.name] * everywhere)[limit.rows].min() for limit in self.limits])
