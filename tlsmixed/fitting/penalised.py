"""A likelihood times priors, as one more objective."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.gaussian.closed_form import LinearGaussian
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.modes import Modes
from tlsmixed.engine.problem import Point
from tlsmixed.targets.target import Target


class Penalty(Protocol):
    """What inference needs of the priors of a fit. `priors.penalty` provides it."""

    @property
    def priors(self) -> Any:
        """What the caller gave."""

    @property
    def from_data(self) -> bool:
        """Whether some prior was taken from a fit of the same data."""

    @property
    def exact(self) -> Flags:
        """The coordinates among which a point's `information` is exact."""

    def __call__(self, x: Floats) -> Point: ...

    def redrawn(self, x: Floats, rng: np.random.Generator) -> "Penalty":
        """The penalty that goes with a new data set, if `x` is the truth."""

    def pins(self, x: Floats, slopes: Floats) -> Flags:
        """Which quantities, by their slopes, are held at `x` by the end of a prior's support."""

    def limits(self, x: Floats, target: Target) -> tuple[float, float]:
        """The range to which priors confine a target's working value."""

    def is_kept(self, moves: Flags) -> bool:
        """Whether some prior on these coordinates stays as it is in `redrawn`."""

    def shares(self, x: Floats, covariance: Floats) -> Sequence[tuple[str, str, float]]:
        """Each prior's target, its own description, and its share of the information on that target."""


def natural_limits(penalty: Penalty, x: Floats, target: Target) -> Floats:
    """The range to which priors confine a target, rounded so that it shows the limits as they were given."""
    ends = np.array(penalty.limits(x, target))
    natural = np.where(np.isfinite(ends), target.natural(ends), ends * target.direction)
    return np.array([float(f"{end:.12g}") for end in natural[:: target.direction]])


class Penalised:
    """The log likelihood `plain` plus a penalty."""

    def __init__(self, plain: Marginal | LinearGaussian, penalty: Penalty) -> None:
        self.plain, self.penalty = plain, penalty
        self.problem, self.resolution, self.levels = plain.problem, plain.resolution, plain.levels
        # Coefficients are orthogonal to a residual SD only at the likelihood's own maximum.
        self.exact = plain.exact & penalty.exact & plain.problem.is_mean

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        added = self.penalty(x)
        point = self.plain(x, near, lean) if added.value > -np.inf else added
        if point.value == -np.inf:
            return point
        return point._replace(
            value=point.value + added.value,
            gradient=point.gradient + added.gradient,
            information=point.information + added.information,
        )

    def modes(self, point: Point) -> list[Modes]:
        return self.plain.modes(point)


#: What a fit maximises, before any restriction.
Unrestricted = Marginal | LinearGaussian | Penalised
