"""A target: any smooth scalar function of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tlsmixed.curves.links import IDENTITY, Link
from tlsmixed.numerics.functions import Numeric

_ROUNDING = 1e-12


def _identity(value: Numeric) -> Numeric:
    return value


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
    """

    label: str
    working: Callable[[Numeric], Numeric]
    natural: Callable[[Numeric], Numeric] = _identity
    link: Link = IDENTITY
    kind: str = "derived"
    in_params: bool = False
    refusal: str | None = None
    divides_by: tuple["Target", ...] = ()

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
