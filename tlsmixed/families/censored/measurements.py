"""Measurements, some of which are known only to lie below a limit, above one, or between two."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.errors import DataError
from tlsmixed.families.censored.censoring import EXACT, LEFT, RIGHT, censor_as_observed, ends_of
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.formula.response import INTERVAL
from tlsmixed.numerics.functions import Functions, Numeric

#: Below this share of the response's spread, an interval's density times its width beats a difference.
_NARROW = 1e-7


class Censorable(Family):
    """A continuous family that gives its tails, and so takes ``cens()``."""

    @abstractmethod
    def deviation(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        """The response on a scale that has 0 near the middle of the distribution."""

    @abstractmethod
    def log_tails(self, m: Functions, e: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        """The log probabilities that the `deviation` is below e, and above it."""

    def suited_to(self, design: Design, held: Mapping[str, float]) -> Family:
        return self if design.response.cens is None else Censored(self)


class Censored(Family):
    """The likelihood is that of what was recorded. Predictions and draws are of the values themselves."""

    accepts = ("cens",)

    def __init__(self, base: Censorable) -> None:
        self.base, self.least = base, -np.inf if base.is_unbounded else 0.0
        shared = ("links", "mean_limits", "parameters", "precision_weights", "is_unbounded")
        vars(self).update(
            {each: getattr(base, each) for each in shared},
            name=f"censored {base.name}",
            limiting_cases=tuple(f"censored {name}" for name in base.limiting_cases),
        )

    @property
    def key(self) -> str:
        return f"Censored({self.base.key})"

    def _kinds(self, response: Observed) -> tuple[Floats, Floats, Floats]:
        """Each row's kind of censoring; its value, limit or lower end; and the upper end of any interval."""
        lower, upper = ends_of(response, self.least)
        value = np.where(lower == self.least, upper, lower)
        is_narrow = upper - lower <= _NARROW * (np.std(value) if self.is_unbounded else value)
        kind = np.select([lower == self.least, np.isinf(upper), is_narrow], [LEFT, RIGHT, EXACT], INTERVAL)
        return kind, value, np.where(np.isinf(upper), value, upper)

    def _centred(self, response: Observed) -> Observed:
        """The response with each row's limit, or its interval's centre, for a value."""
        _, value, upper = self._kinds(response)
        return replace(response, value=(value + upper) / 2)

    def check(self, design: Design) -> None:
        response = design.response
        opens_at_least: Flags = (response.cens == INTERVAL) & (response.value == self.least)
        self.base.check(replace(design, response=replace(response, value=response.value + opens_at_least)))
        kind = self._kinds(response)[0]
        for side, word in (LEFT, "below"), (RIGHT, "above"):
            if (kind == side).all():
                raise DataError(
                    f"Every row of {response.name!r} is censored {word} its limit, so nothing was measured. "
                    "The flag is 0 for a measured value, -1 for one below its limit, and 1 for one above."
                )

    def censor(self, response: Observed, drawn: Floats) -> Observed:
        return censor_as_observed(response, drawn, least=self.least)

    def columns(self, response: Observed) -> dict[str, Floats]:
        kind, *ends = self._kinds(response)
        first, second = (self.base.columns(replace(response, value=end)) for end in ends)
        return {"kind": kind} | first | {f"upper {name}": column for name, column in second.items()}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        upper = {**v, **{name.removeprefix("upper "): v[name] for name in v if name.startswith("upper ")}}
        start, end = (self.base.deviation(m, mean, each) for each in (v, upper))
        (below, above), (below_end, above_end) = (self.base.log_tails(m, e, v) for e in (start, end))
        # An interval is a difference of the tails on its own side, which keep their digits.
        return m.cases(
            (v["kind"] <= LEFT, below),
            (v["kind"] <= EXACT, self.base.log_density(m, mean, v)),
            (v["kind"] <= RIGHT, above),
            (start > 0, above + m.log1mexp(above - above_end)),
            otherwise=below_end + m.log1mexp(below_end - below),
        )

    def log_constant(self, response: Observed) -> Floats:
        kind, value, upper = self._kinds(response)
        constant = self.base.log_constant(replace(response, value=value))
        return np.where(kind == EXACT, constant + np.log(np.where(upper > value, upper - value, 1.0)), 0.0)

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        return self.base.start(self._centred(response), mean)

    def other_starts(self, response: Observed, first: Values) -> list[dict[str, float]]:
        return self.base.other_starts(response, first)

    def scaled(self, response: Observed) -> Floats:
        return self._centred(response).value

    def rough_mean(self, response: Observed) -> Floats:
        return self.base.rough_mean(self._centred(response))

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        return self.base.expectation(mean, v)

    def variance(self, mean: Floats, v: Values) -> Floats:
        return self.base.variance(mean, v)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return self.base.sample(rng, mean, v)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        return self.base.cdf(y, mean, v)
