"""What every curve provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.parameter import Parameter
from tlsmixed.numerics.functions import Functions, Numeric

Values = Mapping[str, Numeric]


class Limit(NamedTuple):
    """A parameter at which a curve reaches zero, and beyond which it stays there.

    `sign` is 1 if the curve is zero where the covariate `column` is greater, and -1 where it is less.
    """

    name: str
    sign: int
    column: str = "temp"


class RidgeCoordinates(Protocol):
    """Coordinates for the `parameters` that would degenerate as one of a curve's limits runs off.

    Both methods take `which` of the parameters each cell belongs to, and the `assayed` range. The last axis
    of `reads` holds the cell's own value, its lower limit and its upper limit. One that the curve lacks is 0.
    """

    @property
    def parameters(self) -> tuple[str, ...]: ...

    def straightened(self, which: Integers, reads: Floats, assayed: tuple[float, float]) -> Floats:
        """The coordinates, from the values on the link scale."""

    def linked(self, which: Integers, reads: Numeric, assayed: tuple[float, float]) -> Numeric:
        """The inverse of `straightened`. `reads` may be complex, with leading axes."""


class SuppliedColumns(Protocol):
    """Row data that depend on one or two `parameters` by no one expression, as a trace's dose does.

    The expressions of a curve and of its family read them by their `names`.
    """

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def parameters(self) -> tuple[str, ...]: ...

    def __call__(self, v: Values) -> Floats:
        """An array of rows by names by 10: each value, and its derivatives in the parameters x and y.

        Those are by x, y, xx, xy, yy, xxx, xxy, xyy and yyy. `v` holds the parameters and all the columns.
        """


class Curve(ABC):
    """The mean of a response as a function of a few parameters and of each row's covariates."""

    parameters: tuple[Parameter, ...]
    #: Whether its own form keeps it within the range of the families that it is used with.
    keeps_range = True
    #: Whether its parameters decide between expressions, so that its likelihood has corners anywhere.
    has_cases = False
    #: Whether few rows often allow it quite different shapes, so that profiles must look for other ridges.
    has_rival_shapes = False
    #: Where it meets zero at a corner. The likelihood has a cusp wherever a limit passes a row.
    limits: tuple[Limit, ...] = ()
    ridge: RidgeCoordinates | None = None
    supplied: SuppliedColumns | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} curve: {', '.join(each.name for each in self.parameters)}>"

    @property
    def key(self) -> str:
        """Text that differs whenever the expression does. It names the compiled kernel."""
        return type(self).__qualname__

    @property
    def cellwise(self) -> tuple[str, ...]:
        """The parameters that a search across cusps must move cell by cell."""
        return (*(each.name for each in self.limits), *(self.ridge.parameters if self.ridge else ()))

    def limit_powers(self, v: Values) -> dict[str, Numeric]:
        """The power of the distance with which the curve reaches each limit. Below 1, it falls vertically."""
        return {each.name: 1.0 for each in self.limits}

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        """The row data that the expression reads, computed once from the covariates."""
        return dict(covariates)

    @abstractmethod
    def mean(self, m: Functions, v: Values) -> Numeric:
        """The curve, where `v` holds the parameters and the columns by name."""

    def complement(self, m: Functions, v: Values) -> Numeric | None:
        """One minus the curve, if there is a more accurate form than subtraction."""
        return None

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        """The units of default priors, where the search's will not do. `start` has typical values.

        The search may clip or round a unit. A prior must not, or it would differ between two units of data.
        """
        return {}

    def positive_within(self, covariates: Values) -> dict[str, tuple[Numeric, Numeric]]:
        """For any parameter, each row's limits on the link scale beyond which the curve is zero there."""
        return {}
