"""A row's log density as a function of its linear predictors, and the layout of its derivatives."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Curve
from tlsmixed.curves.links import Link
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families import Family


@dataclass(frozen=True)
class Density:
    """Predictors go through their links to parameters, the curve and `link` give the mean, and the family
    gives the log density. The result is multiplied by the row's frequency.

    Attributes
    ----------
    columns
        The names of the row data, in order: the curve's, then the family's. The frequency follows them.
    curve_columns
        How many of them are the curve's.
    random
        The predictors that have random effects.
    """

    curve: Curve
    link: Link
    family: Family
    columns: tuple[str, ...]
    curve_columns: int
    random: tuple[int, ...]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.curve.parameters + self.family.parameters

    @cached_property
    def key(self) -> str:
        forms = [(parameter.link.name, parameter.scale) for parameter in self.parameters]
        parts = (self.curve.key, self.link.name, self.family.key, forms, len(self.columns), self.random)
        return repr(
            (*parts, self.columns, own.names, own.parameters) if (own := self.curve.supplied) else parts
        )

    @cached_property
    def suppliers(self) -> list[int]:
        """The predictors on which the curve's supplied columns depend."""
        names = [parameter.name for parameter in self.parameters]
        return [names.index(name) for name in self.curve.supplied.parameters] if self.curve.supplied else []

    def settings(self, direct: tuple[bool, ...]) -> Floats:
        """What a kernel reads at run time: each link's range, and which predictors bypass their link."""
        links = (parameter.link for parameter in self.parameters)
        rows = [(bypass, link.shift, link.span) for bypass, link in zip(direct, links, strict=True)]
        return np.array(rows, dtype=float)


def derivatives(count: int, random: tuple[int, ...], order: int) -> list[tuple[int, ...]]:
    """The predictors by which each row of a kernel's output is differentiated.

    The value comes first, then the gradient and, past the first order, the Hessian. The Laplace gradient
    also needs each second derivative among the random predictors, differentiated by every predictor.
    """
    every = range(count)
    rows: list[tuple[int, ...]] = [(), *((k,) for k in every)]
    if order > 1:
        rows += combinations_with_replacement(every, 2)
        rows += [(a, b, k) for a, b in combinations_with_replacement(random, 2) for k in every]
    return rows
