"""What the engine is given, and what it gives back for one vector of parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.ceilings import Ceilings
from tlsmixed.engine.covariance_factor import CovarianceFactor, TermArrays
from tlsmixed.engine.edges import Edges
from tlsmixed.engine.kernels.row_density import Density, derivatives
from tlsmixed.engine.linalg.solver_choice import CHEAPEST
from tlsmixed.numerics.sparse_columns import Columns


@dataclass(frozen=True)
class Problem:
    """A model's arrays, with rows along the last axis.

    The parameters x are the coefficients, then theta. A predictor is the columns of the design that it
    owns times their coefficients, plus its random effects. A coordinate whose two bounds are
    equal is held; offsets and fixed parameters are such columns. Designs are scaled so that a change of one
    in any coordinate is large but plausible.
    """

    density: Density
    settings: Floats
    design: Columns
    owners: Integers
    codes: tuple[Integers, ...]
    levels: tuple[int, ...]
    terms: tuple[TermArrays, ...]
    covariance: CovarianceFactor
    lower: Floats
    upper: Floats
    #: Constraints beyond the bounds, if the mean can leave its family's range.
    edges: Edges | None = field(default=None, kw_only=True)
    ceilings: Ceilings | None = field(default=None, kw_only=True)
    #: Whether large crossed factors may get the iterative solver, or must be factored exactly.
    solver: str = field(default=CHEAPEST, kw_only=True)

    @property
    def n_predictors(self) -> int:
        return len(self.settings)

    @property
    def n_fixed(self) -> int:
        return len(self.owners)

    @cached_property
    def has_known_covariance(self) -> bool:
        """Whether some term's levels are correlated. Otherwise every latent's prior precision is 1."""
        return any(term.known is not None for term in self.terms)

    @cached_property
    def is_theta(self) -> Flags:
        return np.arange(len(self.lower)) >= self.n_fixed

    @cached_property
    def is_mean(self) -> Flags:
        """The fixed effects, as against the coefficients of dispersions and theta."""
        flags = ~self.is_theta
        flags[: self.n_fixed] = [not self.density.parameters[k].spread for k in self.owners]
        return flags

    @cached_property
    def derivative_rows(self) -> dict[tuple[int, ...], int]:
        return {by: row for row, by in enumerate(derivatives(self.n_predictors, self.density.random, 2))}

    @cached_property
    def pair_rows(self) -> Integers:
        """The kernel's output row for the second derivative in any two predictors."""
        every, rows = range(self.n_predictors), self.derivative_rows
        return np.array([[rows[min(a, b), max(a, b)] for b in every] for a in every], dtype=np.intp)


class Data(NamedTuple):
    """A response as a kernel reads it: the density's columns and then the frequencies, and the constant."""

    columns: Floats
    constant: float


class Point(NamedTuple):
    """An objective at `x`. `information` approximates minus the Hessian. `modes` are a warm start.

    Over less than the `least_step`, in standard errors, a difference of the gradient drowns in rounding.
    """

    x: Floats
    value: float
    gradient: Floats
    information: Floats
    modes: Any = None
    least_step: float = 0.0

    @classmethod
    def rejected(cls, x: Floats) -> "Point":
        return cls(x, -np.inf, np.full(len(x), np.nan), np.full((len(x), len(x)), np.nan))


class Objective(Protocol):
    """A function to maximise within the problem's bounds. It is pure: warm starts are passed in."""

    @property
    def problem(self) -> Problem: ...

    @property
    def exact(self) -> Flags:
        """The coordinates among which a point's `information` is exact."""

    @property
    def resolution(self) -> float:
        """The step, in standard errors, at which differences of the gradient are most accurate."""

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        """The point at `x`. With `lean`, its information will not be read, and may be anything finite."""
