"""A likelihood times priors, as one more objective."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.objective import Delegating, MarginalLikelihood
from tlsmixed.engine.problem import Point
from tlsmixed.numerics.functions import Numeric


class LogPrior(Protocol):
    """A log density of the coordinates."""

    @property
    def exact(self) -> Flags:
        """The coordinates among which a point's `information` is exact."""

    def __call__(self, x: Floats) -> Point: ...


class Penalty(LogPrior, Protocol):
    """What a search and its intervals need of the priors of a fit. `bayes.penalty` provides it."""

    @property
    def priors(self) -> Any:
        """What the caller gave."""

    @property
    def from_data(self) -> bool:
        """Whether some prior was taken from a fit of the same data."""

    def redrawn(self, x: Floats, rng: np.random.Generator) -> "Penalty":
        """The penalty that goes with a new data set, if `x` is the truth."""

    def pins(self, x: Floats, gradients: Floats) -> Flags:
        """Which quantities, by their gradients, are held at `x` by the end of a prior's support."""

    def limits(self, x: Floats, working: Callable[[Numeric], Numeric]) -> tuple[float, float]:
        """The range to which priors confine a function of the coordinates."""

    def is_kept(self, moves: Flags) -> bool:
        """Whether some prior on these coordinates stays as it is in `redrawn`."""

    def shares(self, x: Floats, covariance: Floats) -> Sequence[tuple[str, str, float]]:
        """Each prior's target, its own description, and its share of the information on that target."""


class Penalised(Delegating):
    """A log likelihood plus a penalty."""

    penalty: LogPrior

    def __init__(self, plain: MarginalLikelihood, penalty: LogPrior) -> None:
        super().__init__(plain)
        self.penalty = penalty
        # Coefficients are orthogonal to a residual SD only at the likelihood's own maximum.
        self.exact = plain.exact & penalty.exact & plain.problem.is_mean

    def around(self, inner: MarginalLikelihood) -> Self:
        return type(self)(inner, self.penalty)

    @property
    def plain(self) -> MarginalLikelihood:
        return self.inner

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        added = self.penalty(x)
        point = self.inner(x, near, lean) if added.value > -np.inf else added
        if point.value == -np.inf:
            return point
        return point._replace(
            value=point.value + added.value,
            gradient=point.gradient + added.gradient,
            information=point.information + added.information,
        )

    def missing_information(self, point: Point) -> Floats | None:
        is_exact = (self.penalty.exact | ~self.problem.is_mean).all()
        return self.inner.missing_information(point) if is_exact else None

    def heavier_modes(self, point: Point) -> Point | None:
        return self.inner.heavier_modes(point)
