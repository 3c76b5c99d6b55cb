"""What a covariance structure is given, and the records in which it declares its keywords and parameters."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.between_levels import LevelCovariance

#: Positions (effect, latent variable) in Lambda, column by column.
Entries = tuple[tuple[int, int], ...]


class Option(NamedTuple):
    """A keyword of a term: the pattern of its literal value, that pattern in words, and its default."""

    pattern: str
    wanted: str
    default: Any = None
    read: Callable[[str], Any] = ast.literal_eval


@dataclass(frozen=True, eq=False)
class TermEffects:
    """The effects of one random term, in the user's order.

    Attributes
    ----------
    names, predictors
        For each effect, its name and the parameter that it adds to.
    columns
        Their design, one row an observation.
    units
        A large but plausible SD for each, were its column all ones.
    options
        The values of the term's keywords.
    fixed
        All that the model holds, by name.
    between
        The covariance between levels that the formula gives, as in ``gr(g, cov=A)``.
    by_trait
        Whether each column marks the rows of one trait.
    is_residual
        Whether the term's diagonal part is the model's residual, and so lies outside the structure.
    within
        For a term in time or space, the factor whose levels are its series, if it has several.
    """

    names: tuple[str, ...]
    group: str
    predictors: tuple[str, ...]
    columns: Floats
    units: Floats
    options: Mapping[str, Any]
    fixed: Mapping[str, float]
    between: LevelCovariance | None = None
    by_trait: bool = False
    is_residual: bool = False
    within: str = ""


class Coordinate(NamedTuple):
    """One entry of theta.

    Attributes
    ----------
    power
        The power of an SD that it scales as: 2 for a variance, 1 for an entry of Lambda, 0 for a correlation.
    effect
        The row of Lambda to whose variance it adds, or -1.
    start
        Its start, where the variances start at 1.
    held
        The value at which `fixed=` holds it, if it does.
    """

    power: int
    effect: int = -1
    start: float = 0.0
    lower: float = -np.inf
    upper: float = np.inf
    held: float | None = None

    def spread(self, share: float, sd: float) -> float:
        """The value at this `share` of its plausible range, where SDs are about `sd`."""
        if np.isfinite(self.upper):
            return self.lower + (self.upper - self.lower) * (0.02 + 0.96 * share)
        if self.lower == 0:
            return (2 * sd * 0.05**share) ** self.power
        return 2 * (2 * share - 1) * sd**self.power


class CovarianceParameter(NamedTuple):
    """A quantity with a name. Its `kind` and `limits` decide its link, its intervals and its default prior.

    Attributes
    ----------
    effects
        The effect whose SD or loading it is, or the two whose correlation it is.
    given
        Among `unbounded`, a correlation is a partial one, given this many other effects.
    """

    name: str
    kind: Literal["sd", "correlation", "loading", "other"]
    limits: tuple[float, float] = (0.0, np.inf)
    effects: tuple[int, ...] = (0,)
    given: int = 0

    @property
    def link(self) -> tuple[str, float, float]:
        """The name, shift and span of the link that takes the limits to infinity."""
        lower, upper = self.limits
        if np.isfinite(upper):
            return "atanh", (lower + upper) / 2, (upper - lower) / 2
        return ("log", lower, 1) if np.isfinite(lower) else ("identity", 0, 1)


class Factors(NamedTuple):
    """A covariance of the user's effects, as ``loadings loadings' + diag(unique)``."""

    loadings: Floats
    unique: Floats


def held_values(parameters: Sequence[CovarianceParameter], fixed: Mapping[str, float]) -> dict[str, float]:
    """The values at which `fixed` holds any of these parameters. It raises if one is out of range."""
    held = {each.name: fixed[each.name] for each in parameters if each.name in fixed}
    for name, _, (lower, upper), *_ in parameters:
        if name in held and not (np.isfinite(held[name]) and lower <= held[name] <= upper):
            raise ValueError(f"{name!r} cannot be held at {held[name]}: that is outside its range.")
    return held
