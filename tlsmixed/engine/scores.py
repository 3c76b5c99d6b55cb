"""Latent scores with a mean ``A' x``. The traits' slopes ``L A'`` are then bilinear in the parameters.

The engine's objectives see those slopes as ordinary coefficients, in a wider problem. A counts with the
variance parameters, so the restricted likelihood treats the slopes as an offset.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.objective import Delegating, MarginalLikelihood
from tlsmixed.engine.problem import Point, Problem


@dataclass(frozen=True)
class ScoredProblem(Problem):
    """A problem whose coordinates `scores` are A. Their rows of the design only hold their place.

    Attributes
    ----------
    loadings
        The coordinates of L.
    slopes, tensor
        The design of the wider problem's slopes, and their values: ``tensor @ x[loadings] @ x[scores]``.
    """

    scores: slice
    loadings: Integers
    slopes: Floats
    tensor: Floats

    @cached_property
    def is_mean(self) -> Flags:
        flags = super().is_mean
        flags[self.scores] = False
        return flags

    def _widened(self, values: Any, middle: Any) -> Any:
        return np.concatenate([values[: self.scores.start], middle, values[self.scores.stop :]])

    def wider(self) -> Problem:
        """The problem with a coefficient for each slope, which nothing there may estimate."""
        held = np.zeros(len(self.slopes))
        plain = {name: getattr(self, name) for name in Problem.__dataclass_fields__}
        return replace(
            Problem(**plain),
            design=self._widened(self.design, self.slopes),
            owners=self._widened(self.owners, held.astype(np.intp)),
            lower=self._widened(self.lower, held),
            upper=self._widened(self.upper, held),
        )

    def lift(self, x: Floats) -> tuple[Floats, Floats]:
        """The wider problem's coordinates, and their derivatives in `x`."""
        derivatives = np.zeros((len(self.slopes), len(x)))
        derivatives[:, self.scores] = self.tensor @ x[self.loadings]
        derivatives[:, self.loadings] = x[self.scores] @ self.tensor
        return self._widened(x, derivatives[:, self.scores] @ x[self.scores]), self._widened(
            np.eye(len(x)), derivatives
        )


class Scored(Delegating):
    """A scored problem's objective, from its wider problem's. Its points carry those as their modes."""

    def __init__(self, problem: ScoredProblem, wider: MarginalLikelihood) -> None:
        super().__init__(wider)
        self.problem = self._scored = problem
        self.exact = problem.is_mean & wider.exact[0]

    def around(self, inner: MarginalLikelihood) -> Self:
        return type(self)(self._scored, inner)

    def inner_point(self, point: Point) -> Point:
        return point.modes

    def restricted(self, constant: float) -> Self | None:
        closed = self.inner.restricted(constant)
        return self.around(closed) if closed else None

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        lifted, jacobian = self._scored.lift(x)
        point = self.inner(lifted, near.modes if near else None, lean)
        return Point(
            x, point.value, point.gradient @ jacobian, jacobian.T @ point.information @ jacobian, point
        )
