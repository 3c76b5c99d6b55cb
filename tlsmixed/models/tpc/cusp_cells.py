"""A likelihood in which each group's limits and shape are coordinates of their own, which can be bounded."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.flextpc import OUTWARD
from tlsmixed.engine.problem import Problem
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Linked

_MOST_KNOTS = 15  # at each end of the assayed range


class PerCell(Linked):
    """A predictor with as many distinct rows as coefficients. Its coordinates are those rows' values."""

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


class Limit(NamedTuple):
    """One cell's Tmin or Tmax. Its `knots` are assay temperatures times `sign`, so they run outwards."""

    name: str
    coordinate: int
    sign: int
    unit: float
    knots: Floats
    rows: Flags

    def stretch(self, x: Floats) -> int:
        """The number of the last knot that lies inside this limit."""
        return max(int(np.searchsorted(self.knots, self.sign * self.unit * x[self.coordinate])) - 1, 0)


class PerformanceLikelihood(Likelihood):
    def _problem(self, columns: tuple[str, ...]) -> Problem:
        for name in (*OUTWARD, "alpha", "beta"):
            plain = self.predictors[name]
            if isinstance(plain, Linked) and plain.names and plain.design.offset is None:
                _, firsts, cells = np.unique(plain.design.matrix, True, True, axis=0)
                if len(firsts) == len(plain.names):
                    self.predictors[name] = PerCell(plain, cells.ravel(), firsts)
        return super()._problem(columns)

    @cached_property
    def limits(self) -> list[Limit]:
        """The limits that have a cusp at each assay temperature. Random effects average the cusps away."""
        temp, found = self.design.covariates["temp"], []
        # Only under the Gaussian family can a row outside the limits have a positive response.
        needed = (self.design.response.value > 0) & (self.family.mean_limits[0] == 0)
        for name, sign in OUTWARD.items():
            own = self.predictors[name]
            if not isinstance(own, PerCell) or name in self.mixed:
                continue
            for j, rows in enumerate(own.members, own.span.start):
                knots = np.unique(sign * temp[rows])
                knots = knots[knots >= (sign * temp[rows & needed]).max(initial=-np.inf)]
                knots = np.union1d(knots[:1], knots[-_MOST_KNOTS:])
                found.append(Limit(name, j, sign, own.unit, knots, rows))
        return found

    @cached_property
    def assayed(self) -> tuple[float, float]:
        """The coolest and the hottest temperature."""
        return self.design.covariates["temp"].min(), self.design.covariates["temp"].max()

    @cached_property
    def shapes(self) -> tuple[Integers, Flags, Floats]:
        """The coordinates of alpha's and beta's cells, which of them are alpha's, and what each reads.

        The last maps the coordinates to the cell's own predictor, its mean Tmin and its mean Tmax.
        """
        problem, coordinates, is_alpha, maps = self.problem, [], [], []
        owners = np.array([list(self.parameters).index(name) for name in OUTWARD])
        for name in ("alpha", "beta"):
            if isinstance(own := self.predictors[name], PerCell):
                for j, rows in enumerate(own.members, own.span.start):
                    reads = np.zeros((3, len(problem.lower)))
                    reads[0, j] = 1
                    reads[1:, : problem.n_fixed] = problem.design[:, rows].mean(axis=1) * (
                        problem.owners == owners[:, None]
                    )
                    coordinates.append(j)
                    is_alpha.append(name == "alpha")
                    maps.append(reads)
        stacked = np.reshape(maps, (-1, 3, len(problem.lower)))
        return np.array(coordinates, dtype=np.intp), np.array(is_alpha, dtype=bool), stacked
