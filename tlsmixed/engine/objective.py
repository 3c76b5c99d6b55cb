"""The one objective: a log likelihood with its random effects integrated out.

`Marginal` integrates by a rule, and `LinearGaussian` in closed form. Searches, intervals and results use what
is declared here, and do not ask which of them they have.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.determinant_curvature import determinant_curvature
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.problem import Data, Point, Problem
from tlsmixed.engine.shards import Shard

#: A number of Gauss-Hermite nodes, or the name of another rule of integration.
Nagq = int | str

#: The fewest fixed effects for `missing_information`, and the most of them times the entries of A.
_MANY_COEFFICIENTS, _MOST_CHANGES = 16, 20_000_000


class MarginalLikelihood(ABC):
    """An `Objective` that also knows its random effects. The defaults describe a closed form.

    Attributes
    ----------
    levels
        For each set of modes, the problem's numbers of each grouping factor's levels.
    rule_name
        What a summary calls the rule of integration. It is empty if there is none.
    takes_effects_as_normal
        Whether the effects, given the data, are normal or are treated so, as by Laplace's approximation.
    serves_small_groups
        Whether the rule is meant for effects that are far from normal.
    shards
        The sets of rows that a rule integrates one at a time.
    penalty
        The log prior that is added to the likelihood, if any.
    """

    problem: Problem
    exact: Flags
    resolution: float
    levels: list[list[Integers]]
    rule_name = ""
    takes_effects_as_normal = True
    serves_small_groups = False
    shards: Sequence[Shard] = ()
    penalty: Any = None

    @abstractmethod
    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        """The point at `x`, as for any `Objective`."""

    @abstractmethod
    def modes(self, point: Point) -> list[Any]:
        """A point's random effects given the data, shard by shard."""

    @abstractmethod
    def with_data(self, data: Data) -> Self:
        """The same design with another response."""

    def with_rule(self, nagq: Nagq) -> Self:
        """The same likelihood by another rule. The points of each are warm starts for the other."""
        return self

    @property
    def plain(self) -> "MarginalLikelihood":
        """The likelihood without its `penalty`."""
        return self

    @property
    def row_cost(self) -> float:
        """The work that one evaluation spends on a row, where Laplace's approximation spends 1."""
        return 0.0

    @property
    def layouts(self) -> list[EffectLayout]:
        """The random effects of each set of rows."""
        return [shard.structure for shard in self.shards]

    @property
    def noise(self) -> float | None:
        """The SD of the error that iterative solvers give the value; None if all are exact."""
        found = [layout.noise for layout in self.layouts if layout.noise is not None]
        return math.hypot(*found) if found else None

    def restricted(self, constant: float) -> "MarginalLikelihood | None":
        """The restricted likelihood with this constant, if it has a closed form."""
        return None

    def heavier_modes(self, point: Point) -> Point | None:
        """A warm start at the same parameters, if the value there is built on some group's lesser mode."""
        return None

    def flattest_mode(self, point: Point) -> float:
        """The least curvature of any effect, if the value rests on it. The prior alone gives 1."""
        return 1.0

    def states(self, point: Point) -> list[tuple[Joint, Floats, Any]]:
        """For each shard at a point: its joint density, the coefficients, and the rule's state."""
        return []

    def missing_information(self, point: Point) -> Floats | None:
        """What a point's information lacks of the observed among the fixed effects, if that is quick."""
        problem = self.problem
        if np.count_nonzero(problem.is_mean) < _MANY_COEFFICIENTS or not problem.terms:
            return None
        entries = max(len(each.a_positions[0]) for each in self.layouts)
        if not self.takes_effects_as_normal or self.noise or problem.n_fixed * entries > _MOST_CHANGES:
            return None
        missing: Any = sum(determinant_curvature(*each) for each in self.states(point))
        return missing if np.ndim(missing) and np.isfinite(missing).all() else None


class Delegating(MarginalLikelihood):
    """A marginal likelihood that is computed from an `inner` one, and shares its rule and its effects."""

    def __init__(self, inner: MarginalLikelihood) -> None:
        self.inner, self.problem, self.exact, self.levels = inner, inner.problem, inner.exact, inner.levels
        self.resolution, self.rule_name, self.shards = inner.resolution, inner.rule_name, inner.shards
        self.takes_effects_as_normal = inner.takes_effects_as_normal
        self.serves_small_groups = inner.serves_small_groups

    @abstractmethod
    def around(self, inner: Any) -> Self:
        """The same construction on another likelihood."""

    def missing_information(self, point: Point) -> Floats | None:
        return None

    def inner_point(self, point: Point) -> Point:
        """The inner likelihood's point, from one of this."""
        return point

    def modes(self, point: Point) -> list[Any]:
        return self.inner.modes(self.inner_point(point))

    def with_data(self, data: Data) -> Self:
        return self.around(self.inner.with_data(data))

    def with_rule(self, nagq: Nagq) -> Self:
        return self.around(self.inner.with_rule(nagq))

    @property
    def row_cost(self) -> float:
        return self.inner.row_cost

    @property
    def layouts(self) -> list[EffectLayout]:
        return self.inner.layouts

    def flattest_mode(self, point: Point) -> float:
        return self.inner.flattest_mode(self.inner_point(point))

    def states(self, point: Point) -> list[tuple[Joint, Floats, Any]]:
        return self.inner.states(self.inner_point(point))
