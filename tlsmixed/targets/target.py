"""A target: any smooth scalar function of the parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.links import IDENTITY, Link
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.gradients import Differentiable, chained

_ROUNDING = 1e-12


def _identity(value: Numeric) -> Numeric:
    return value


class GroupLevel(NamedTuple):
    """A level of a random term: the term's position, its own, and its number of effects."""

    term: int
    code: int
    size: int


def with_effects(x: Floats, by_level: Sequence[Floats], levels: Sequence[GroupLevel]) -> Floats:
    """The coordinates, followed by these levels' effects, from each term's array (..., levels, effects)."""
    return np.concatenate([x, *(by_level[term][..., code, :] for term, code, _ in levels)], axis=-1)


class Excess(NamedTuple):
    """For a quantity that can be infinite: a smooth function that is positive where it is `over` a value.

    That function falls as the value rises. `usual` is a finite value from which to look for limits, and
    `step` a large but plausible change on the link scale.
    """

    over: Callable[[float], Callable[[Numeric], Numeric]]
    usual: float
    step: float


@dataclass(frozen=True)
class Target:
    """One quantity to estimate, as a function of the engine's coordinates.

    Attributes
    ----------
    working
        The quantity on a scale that stays smooth at its limits, such as an SD's square. It maps coordinates
        of the shape (..., P) to the shape (...), and must be analytic in complex ones. Profiles run on it.
    natural
        The monotone map from the working scale to the quantity itself.
    link
        The scale of its Wald interval. Its limits are the quantity's.
    kind
        One of fixed_effect, variance, correlation, dispersion, curve, loading and derived.
    in_params
        Whether it is a name in `params`.
    refusal
        Why it has no estimate, if it has none.
    divides_by
        The variances that it is a ratio to, as a correlation is. Where one is zero, any value fits as well.
    is_share
        Whether it is a share of variances, and so profiled as they are, even if a slope converts their units.
    excess
        What its intervals come from, if it can be infinite at ordinary values of the parameters.
    levels
        The levels of random terms that it names. Its functions take their effects after the coordinates.
    """

    label: str
    working: Callable[[Numeric], Numeric]
    natural: Callable[[Numeric], Numeric] = _identity
    link: Link = IDENTITY
    kind: str = "derived"
    in_params: bool = False
    refusal: str | None = None
    divides_by: tuple["Target", ...] = ()
    is_share: bool = False
    excess: Excess | None = None
    levels: tuple[GroupLevel, ...] = ()

    @property
    def definition(self) -> tuple[object, ...]:
        """A key that targets share if they differ only in their labels and levels."""
        return id(self.working), id(self.natural), id(self.link), self.refusal, self.in_params

    @np.errstate(all="ignore")
    def value(self, x: Numeric) -> Numeric:
        """The quantity itself; NaN if it is refused."""
        return np.full(x.shape[:-1], np.nan) if self.refusal else self.natural(self.working(x))

    @np.errstate(all="ignore")
    def linked(self, x: Numeric) -> Numeric:
        """The quantity on the scale of its Wald interval."""
        if self.natural == self.link.inverse:
            return self.working(x)
        return self.link.forward(self.natural(self.working(x)))

    @np.errstate(all="ignore")
    def linked_gradient(self, x: Floats) -> Floats:
        """The gradient of `linked` in the coordinates."""
        if not isinstance(self.working, Differentiable):
            return complex_step.gradient(self.linked, x)
        if self.natural == self.link.inverse:
            return self.working.gradient(x)
        slope = complex_step.derivative(lambda at: self.link.forward(self.natural(at)), self.working(x))
        return slope * self.working.gradient(x)

    @property
    def direction(self) -> int:
        """Whether the quantity rises (1) or falls (-1) with its working value."""
        return 1 if self.natural(np.float64(0.25)) < self.natural(np.float64(0.5)) else -1

    def limit_at(self, value: float) -> float | None:
        """The limit on which a value rests, if it does."""
        return next(
            (
                end
                for end in self.link.limits
                if value == end or abs(value - end) <= _ROUNDING * abs(end) < np.inf
            ),
            None,
        )


def combined(
    label: str, parts: Sequence[Target], working: Callable[..., Numeric], **described: Any
) -> Target:
    """The target ``working(x, *parts)``. It names all their levels, and is refused if any of them is."""
    levels = tuple(dict.fromkeys(level for part in parts for level in part.levels))
    shared = [part if part.levels == levels else _reading_from(levels, part) for part in parts]
    refusal = next((part.refusal for part in parts if part.refusal), None)
    return Target(label, lambda x: working(x, *shared), refusal=refusal, levels=levels, **described)


def without_effects(target: Target) -> Target:
    """The same target, where the effects of the levels that it names are zero."""
    size = sum(level.size for level in target.levels)

    def working(x: Numeric) -> Numeric:
        return target.working(np.concatenate([x, np.zeros((*x.shape[:-1], size))], axis=-1))

    return replace(target, working=working, levels=())


def _reading_from(levels: tuple[GroupLevel, ...], target: Target) -> Target:
    """The same target, for coordinates that end with the effects of more levels than its own."""
    owners = [level for level in levels for _ in range(level.size)]
    own = [k - len(owners) for level in target.levels for k, owner in enumerate(owners) if owner == level]

    def working(x: Numeric) -> Numeric:
        return target.working(np.concatenate([x[..., : -len(owners)], x[..., own]], axis=-1))

    return replace(target, working=working, levels=levels)


def of_values(
    label: str, parts: Sequence[Target], function: Callable[..., Numeric], **described: Any
) -> Target:
    """The target whose working value is a function of the parts' values. It keeps their quick gradients."""
    if any(part.levels for part in parts):
        return combined(label, parts, lambda x, *own: function(*(part.value(x) for part in own)), **described)

    def outer(*working: Numeric) -> Numeric:
        return function(*(part.natural(value) for part, value in zip(parts, working, strict=True)))

    refusal = next((part.refusal for part in parts if part.refusal), None)
    return Target(label, chained(outer, *(part.working for part in parts)), refusal=refusal, **described)
