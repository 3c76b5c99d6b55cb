"""What every family provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Link, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.errors import Diagnostic
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric


class Family(ABC):
    """The distribution of one row's response, given its mean.

    In every method `v` holds the family's own parameters by name, on their working scales, together with
    the row's ``trials`` and ``precision`` where the response has them.
    """

    name: ClassVar[str]
    #: The links that suit the mean. The first is the default.
    links: ClassVar[tuple[str, ...]]
    #: The range of the mean, whatever its link.
    mean_limits: ClassVar[tuple[float, float]] = (0.0, np.inf)
    #: Whether the response is a count. It then has no unit, and a perfect fit has a finite likelihood.
    counted: ClassVar[bool] = False
    #: The family's own parameters, such as a dispersion.
    parameters: tuple[Parameter, ...] = ()
    #: The curve's parameters and the covariates that `v` holds too, outside `log_density`.
    reads: tuple[str, ...] = ()
    #: What the response may carry after its bar, besides weights.
    accepts: ClassVar[tuple[str, ...]] = ()
    #: Whether the log density is linear in `columns`, so that rows with one design point add up.
    pools: ClassVar[bool] = False
    #: Whether weights are precisions. Otherwise they are frequencies.
    precision_weights: ClassVar[bool] = False
    #: The families that this one becomes when some of its parameters reach their limits.
    limiting_cases: ClassVar[tuple[str, ...]] = ()
    #: Whether its spread follows its mean so freely that a group can be fitted far from its own data.
    has_distant_modes: ClassVar[bool] = False
    #: Whether the response can be any real number.
    is_unbounded: ClassVar[bool] = False
    #: For ordered categories, the link of their cumulative probabilities. The mean then needs no link.
    cumulative_link: str | None = None

    def __repr__(self) -> str:
        return f"<Family: {', '.join([self.name, *(each.name for each in self.parameters)])}>"

    @property
    def key(self) -> str:
        """Identifies the log density's expression in the cache of compiled kernels."""
        return type(self).__qualname__

    @property
    def response_limits(self) -> tuple[float, float]:
        """The range of the scaled response."""
        return self.mean_limits if self.is_unbounded or self.mean_limits == (0, 1) else (0.0, np.inf)

    def with_link(self, name: str) -> tuple["Family", Link]:
        """The family, and the link of its mean, that go with one of `links`."""
        return self, Link(name)

    def suited_to(self, design: Design, held: Mapping[str, float]) -> "Family":
        """The form of this family that a response needs, such as the censored one."""
        return self

    def can_fit(self, drawn: Floats) -> bool:
        """Whether a simulated response suits these parameters. If not, the bootstrap draws another."""
        return True

    @abstractmethod
    def check(self, design: Design) -> None:
        """Raise a DataError for a response that this family cannot produce."""

    def prepare(self, response: Observed) -> tuple[Observed, list[Diagnostic]]:
        """The response as it is fitted, and a diagnostic for anything that had to be changed."""
        return response, []

    def censor(self, response: Observed, drawn: Floats) -> Observed:
        """Simulated values, censored in the way that `response` was."""
        return replace(response, value=drawn)

    def at_rows(self, rows: Integers) -> "Family":
        """The family of these rows of the data, which may repeat."""
        return self

    def absent(self, response: Observed) -> dict[str, float]:
        """Parameters on which this response has no data, with the values that switch them off."""
        return {}

    def columns(self, response: Observed) -> dict[str, Floats]:
        """The row data that `log_density` reads."""
        return {"y": response.value}

    @abstractmethod
    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        """The log density, less `log_constant`. Here `v` holds the columns too."""

    def log_constant(self, response: Observed) -> Floats | float:
        """The part of each row's log density that no parameter touches."""
        return 0.0

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        """Natural-scale starting values for the family's parameters, given a rough mean."""
        return {}

    def units(self, response: Observed) -> dict[str, float]:
        """A large but plausible change in the predictor of any of its parameters, where that is not 1."""
        return {}

    def other_starts(self, response: Observed, first: Values) -> list[dict[str, float]]:
        """Changes to the `first` starting values that may lead to another maximum."""
        return []

    def scaled(self, response: Observed) -> Floats:
        """The response on the scale of its expectation: counts out of trials become proportions."""
        return response.value if response.trials is None else response.value / response.trials

    def rough_mean(self, response: Observed) -> Floats:
        """Each row's mean, estimated from its own response, strictly inside the range of the links."""
        return response.value

    def informs_mean(self, response: Observed) -> Flags:
        """The rows to use for the mean's starting values. Zeros that may be structural are left out."""
        return np.ones(len(response.value), dtype=bool)

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        """The expected scaled response."""
        return mean

    @property
    def expects_its_mean(self) -> bool:
        """Whether the expected response is the mean itself, whatever the family's other values."""
        return type(self).expectation is Family.expectation

    @abstractmethod
    def variance(self, mean: Floats, v: Values) -> Floats:
        """The variance of the scaled response."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        """One new response for each row, on the scale of the data."""

    def sample_fitted(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        """The same for the fitted rows together, which differs only if their residuals are correlated."""
        return self.sample(rng, mean, v)

    @abstractmethod
    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y <= y), on the scale of the data."""

    # A family of counts may give these two, which make its prediction intervals quicker.

    def masses(self, mean: Floats, v: Values) -> Iterator[Floats]:
        """P(Y = 0), P(Y = 1) and so on. Each array may be overwritten by the next."""
        return iter(())

    def quick_cdf(self, y: Floats, mean: Floats, v: Values) -> Floats:
        """P(Y <= y) for a count within the range, to about four decimals of its normal score."""
        return self.cdf(y, mean, v)[1]
