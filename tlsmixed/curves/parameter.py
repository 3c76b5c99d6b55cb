"""A parameter of a curve or a family."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tlsmixed.curves.links import IDENTITY, Link
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

# name -> (natural to working, working to natural)
_WORKING_SCALES: dict[str, tuple[Callable[..., Numeric], Callable[..., Numeric]]] = {
    "natural": (lambda m, value: value, lambda work: work),
    "reciprocal": (lambda m, value: 1 / value, lambda work: 1 / work),
    "square": (lambda m, value: value**2, np.sqrt),
    "exp": (lambda m, value: m.exp(value), np.log),
    "exp_negative": (lambda m, value: m.exp(-value), lambda work: -np.log(work)),
}


@dataclass(frozen=True)
class Parameter:
    """One quantity that has its own linear predictor.

    Attributes
    ----------
    name, linked
        Its names on the natural and the link scale, such as ``z`` and ``log_z``.
    scale
        The working scale, on which expressions receive it. ``phi`` arrives as ``1 / phi``, so that the
        binomial limit is the ordinary point 0.
    closed
        Whether an estimate can rest on a limit of the link's range. Such a parameter is optimised on its
        working scale, between bounds, wherever its formula gives each cell a value of its own.
    step
        A large but plausible change on the working scale, for a closed parameter. With 0, the start gives it.
    spread
        For a dispersion, the power of it that acts as a variance: 2 for an SD, 1 for a precision. It is 0
        for every other parameter, whose coefficients count as fixed effects in REML and in calibration.
    limit
        The simpler distribution that an infinite value gives, for messages.
    is_plain
        Whether it needs no link, so that `params` can show one value for all rows under its own name.
    """

    name: str
    linked: str
    link: Link = IDENTITY
    scale: str = "natural"
    closed: bool = False
    step: float = field(default=0.25, compare=False)
    spread: int = 0
    limit: str = ""
    is_plain: bool = False

    def working(self, value: Numeric, m: Functions = functions) -> Numeric:
        return _WORKING_SCALES[self.scale][0](m, value)

    def natural(self, work: Numeric) -> Numeric:
        return _WORKING_SCALES[self.scale][1](work)

    @property
    def working_limits(self) -> tuple[float, float]:
        with np.errstate(divide="ignore"):
            lower, upper = sorted(self.working(np.array(self.link.limits, dtype=float)))
        return lower, upper
