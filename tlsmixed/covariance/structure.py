"""What the likelihood, the targets, priors and the sampler ask of a covariance structure.

One level's effects are ``transform @ Lambda @ u``, with u standard normal. A structure gives its point in
three ways, and the maps between them:

- `theta`, the coordinates in which the likelihood is maximised. They have bounds that can be reached.
- The `parameters` that users see.
- `y`, unbounded coordinates for priors and the sampler. Each is one quantity of `unbounded` on its link
  scale, so the Jacobian of a prior on that quantity is the link's.

Functions of `theta` or `y` accept leading axes and complex values, from which their derivatives come.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.between_levels import LevelCovariance
from tlsmixed.covariance.declarations import (
    Coordinate,
    CovarianceParameter,
    Entries,
    Factors,
    Option,
    TermEffects,
    held_values,
)
from tlsmixed.errors import BoundaryWarning, Diagnostic, listing
from tlsmixed.numerics.functions import Numeric

#: Lambda's diagonal is kept this far from zero, so that the derivative in a zero variance is a ratio of two
#: small numbers rather than 0 / 0.
FLOOR = 1e-7
#: `y` cannot reach a limit. It stands at this share of an SD's unit, and at most at this correlation.
LEAST_SD, MOST_CORRELATION = 0.02, 0.9
_OTHER_STARTS = 10


class CovarianceStructure(ABC):
    """The covariance of one term's effects. `parametric.Parametric` is the usual base.

    Attributes
    ----------
    transform, z, order
        The user's effects are `transform` times the engine's, whose design is `z`, one row an effect. The
        engine's k-th effect stands in the place of the user's ``order[k]``.
    entries
        The positions in Lambda that can differ from zero.
    coordinates, parameters
        The entries of theta, and the quantities that have names, whether held or not.
    pairs
        The pairs of effects whose correlations are among the `parameters`.
    """

    #: The keywords that the term takes after its first argument.
    options: ClassVar[Mapping[str, Option]] = {}
    #: Whether the term's columns are the traits of a model of several traits.
    by_trait: ClassVar[bool] = False
    #: Whether theta has one coordinate for each entry of Lambda, as in `entrywise.Entrywise`.
    is_entrywise: ClassVar[bool] = False
    #: Whether the covariance may be singular by design.
    is_reduced_rank: ClassVar[bool] = False
    #: Whether the effects can be correlated at all.
    is_correlated: ClassVar[bool] = True
    #: How many coordinates, at the end of theta, belong to the covariance between levels. It is 0 or 1.
    n_between: ClassVar[int] = 0

    transform: Floats
    z: Floats
    order: list[int]
    entries: Entries
    coordinates: list[Coordinate]
    parameters: list[CovarianceParameter]
    pairs: Sequence[tuple[int, int]] = ()

    def __init__(self, effects: TermEffects) -> None:
        self.effects, self.group, self.size = effects, effects.group, len(effects.names)
        #: The covariance between levels, or None if they are independent.
        self.between = effects.between
        #: What each effect's own SD is called.
        self.sd_names = [f"sd({name}|{self.group})" for name in effects.names]

    @classmethod
    def of(cls, effects: TermEffects) -> "CovarianceStructure":
        """The structure of these effects. What is held may call for another class."""
        return cls(effects)

    @classmethod
    def parts(cls, size: int, options: Mapping[str, Any]) -> tuple[int, bool]:
        """For traits: how many latent variables they share, and whether each has a unique variance too."""
        return size, False

    @classmethod
    def refusal(cls, size: int, options: Mapping[str, Any]) -> str | None:
        """Why a term of `size` effects cannot have this structure, if it cannot."""
        return None

    def _scale(self, order: Sequence[int], units: Floats) -> None:
        """Make the engine's effects the user's in these units and this order, without mixing them."""
        self.order, self.transform = list(order), np.diag(units)[:, order]
        self.z = np.ascontiguousarray((self.effects.columns * units).T[self.order])

    # The likelihood

    @abstractmethod
    def factor(self, theta: Numeric) -> Numeric:
        """Lambda, for the engine's effects."""

    def between_at(self, theta: Floats) -> LevelCovariance | None:
        """The covariance between levels at one point."""
        return self.between

    def inner_matrix(self, theta: Numeric) -> Numeric:
        """The covariance of the engine's effects."""
        factor = self.factor(theta)
        return factor @ factor.swapaxes(-1, -2)

    def matrix(self, theta: Numeric) -> Numeric:
        """The covariance of the user's effects."""
        return self.transform @ self.inner_matrix(theta) @ self.transform.T

    def covariance(self, a: int, b: int, theta: Numeric) -> Numeric:
        """One entry of `matrix`."""
        return self.matrix(theta)[..., a, b]

    def start(self, variance: float) -> Floats:
        """The theta at which the engine's effects have about this variance."""
        return np.array([each.start * variance ** (each.power / 2) for each in self.coordinates])

    def other_starts(self, theta: Floats, variance: float) -> Iterator[Floats]:
        """Starts from which to seek another maximum, if the one at `theta` is weakly determined.

        They are spread over the whole range, and are the same on every run. `variance` was the first start.
        """
        size = np.sqrt(max(self.inner_matrix(theta).trace() / self.size, variance))
        for shares in np.random.default_rng(0).random((_OTHER_STARTS, len(theta))):
            yield np.array(
                [each.spread(share, size) for each, share in zip(self.coordinates, shares, strict=True)]
            )

    def start_at(self, factors: Factors) -> Floats:
        inverse = np.linalg.inv(self.transform)
        matrix = factors.loadings @ factors.loadings.T + np.diag(factors.unique)
        return self.nearest(inverse @ matrix @ inverse.T)

    def nearest(self, inner_matrix: Floats) -> Floats:
        """The theta that comes closest to a covariance of the engine's effects."""
        from scipy.optimize import least_squares

        theta = self.start(inner_matrix.diagonal().mean())
        lower, upper = np.array([(each.lower, each.upper) for each in self.coordinates]).reshape(-1, 2).T
        scale = inner_matrix.trace()

        def misfit(theta: Floats) -> Floats:
            return (self.inner_matrix(theta) - inner_matrix).ravel() / scale

        return least_squares(misfit, theta, bounds=(lower, upper)).x if len(theta) else theta

    # What users see

    @cached_property
    def held(self) -> dict[str, float]:
        """The parameters that `fixed=` holds."""
        return held_values(self.holdable, self.effects.fixed)

    @property
    def holdable(self) -> list[CovarianceParameter]:
        return self.parameters

    @cached_property
    def held_sds(self) -> dict[int, float]:
        """The held SDs of whole effects, by effect."""
        return {e: self.held[name] for e, name in enumerate(self.sd_names) if name in self.held}

    @cached_property
    def scales_freely(self) -> bool:
        """Whether every multiple of a covariance that it can have is one too."""
        return not any(self.held.get(each.name) for each in self.parameters if each.kind == "sd")

    @cached_property
    def _estimated(self) -> list[int]:
        return [j for j, each in enumerate(self.parameters) if each.name not in self.held]

    @property
    def names(self) -> list[str]:
        """This term's part of `params`."""
        return [self.parameters[j].name for j in self._estimated]

    @abstractmethod
    def working(self, theta: Numeric, which: Sequence[int]) -> list[Numeric]:
        """The values of some of the `parameters`. An SD is given as its square, which is smooth at zero."""

    def params(self, theta: Numeric) -> Numeric:
        """The values of `names`."""
        values = np.empty((*theta.shape[:-1], len(self._estimated)), theta.dtype)
        for k, (j, value) in enumerate(
            zip(self._estimated, self.working(theta, self._estimated), strict=True)
        ):
            values[..., k] = np.sqrt(value) if self.parameters[j].kind == "sd" else value
        return values

    @abstractmethod
    def theta_of(self, values: Floats) -> Floats:
        """The theta at which the `parameters` have these values. Values outside their ranges give NaN."""

    def boundary(self, theta: Floats, resting: Flags) -> Iterator[Diagnostic]:
        """What to tell the user, given which estimated coordinates rest on a limit."""
        estimates = dict(zip(self.names, self.params(theta), strict=True))
        zeros = [each.name for each in self.parameters if each.kind == "sd" and estimates.get(each.name) == 0]
        if zeros:
            yield zero_variances(zeros)
        elif resting.any():
            yield self._singularity(theta)

    def _singularity(self, theta: Floats) -> Diagnostic:
        """The warning for a limit at which no SD is zero."""
        matrix = self.matrix(theta)
        varies = np.flatnonzero(matrix.diagonal() > 0)
        names, sds = [self.effects.names[e] for e in varies], np.sqrt(matrix.diagonal()[varies])
        rank = np.linalg.matrix_rank(matrix[varies[:, None], varies] / sds / sds[:, None], 1e-9)
        rank = min(rank, max(len(names) - 1, 1))
        message = (
            f"The effects {listing(names)} of {self.group!r} are perfectly correlated."
            if rank == 1
            else f"The covariance of the effects {listing(names)} of {self.group!r} has rank {rank}: "
            f"{rank} combinations of the {len(names)} account for all their variation."
        )
        action = "The fit is valid, but cannot tell these effects apart. Consider `||`, or fewer effects."
        return Diagnostic("singular_covariance", message, action, BoundaryWarning)

    def admits(self, other: "CovarianceStructure") -> bool:
        """Whether its form allows every covariance that the other can have, columns and held SDs apart."""
        is_alike = type(other) is type(self) and other.effects.names == self.effects.names
        return is_alike and self.held.items() <= other.held.items()

    # Priors and the sampler

    @property
    def unbounded(self) -> list[CovarianceParameter]:
        """The quantity behind each entry of `y`. There are as many as theta has, and some may be `held`."""
        return self.parameters

    @cached_property
    def units(self) -> Floats:
        """A large but plausible SD for each of the user's effects, which scales default priors."""
        return np.linalg.norm(self.transform, axis=1)

    @abstractmethod
    def root(self, y: Numeric) -> Numeric:
        """A factor of `matrix`, effects by latent variables. It is arithmetic, with no branch on `y`."""

    @abstractmethod
    def from_unbounded(self, y: Floats) -> Floats:
        """The theta of `y`."""

    @abstractmethod
    def to_unbounded(self, theta: Floats) -> Floats:
        """The `y` of one point, moved a little inside any limit that it rests on."""


def zero_variances(names: Sequence[str]) -> Diagnostic:
    action = "The fit is valid. The profile interval shows how much variation the data allow."
    message = f"The estimate of {listing(list(names))} is zero."
    return Diagnostic("variance_on_boundary", message, action, BoundaryWarning)
