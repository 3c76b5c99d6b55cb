"""Failures under a moving temperature or under repair: as times, or as the temperatures of a ramp.

An animal fails when log10 of its dose reaches ``sigma e``. The dose is stated as the time that it would take
at the row's reference temperature without repair. On that clock these are ordinary event times about `mid`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol, Self

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.families.censored.censoring import EXACT, LEFT, RIGHT, censor_as_observed, ends_of, flags_of
from tlsmixed.families.censored.event_times import EventTime
from tlsmixed.formula import Design, Observed
from tlsmixed.formula.response import INTERVAL
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

# Moments are sums over evenly spaced normal scores of the error.
_SCORES = np.linspace(-6, 6, 33)
_SHARES, _WEIGHTS = special.ndtr(-_SCORES), special.softmax(-(_SCORES**2) / 2)
_FOR_EVER = 1e30
_MOST_VALUES = 20_000  # rows times scores at one time, so that they stay in the processor's cache


class DoseClock(Protocol):
    """The map between a row's real time and log10 of the time that its dose takes at its reference."""

    @property
    def sign(self) -> int:
        """1 under heat, and -1 under cold."""

    def log_time(self, v: Values, time: Numeric) -> Numeric: ...

    def time_to(self, v: Values, log_time: Numeric) -> Numeric:
        """The inverse of `log_time`, which is inf for a dose that the row never has."""

    def time_left(self, v: Values) -> Floats:
        """How long each row's trace lasts after its entry: inf without one."""


class MovingTime(EventTime):
    """Failure times with the errors of a `static` family. `covariates` are those of the fitted rows.

    Some animals may outlast their trace, or under repair a mild temperature. Their draws are inf, and the
    mean and the variance are those of the others.
    """

    reads = ("z", "repair", "temp", "ramp", "trace", "entry", "assayed")

    def __init__(self, static: EventTime, clock: DoseClock, covariates: Mapping[str, Floats]) -> None:
        super().__init__(static.assays)
        self.static, self.clock, self.covariates = static, clock, covariates
        vars(self).update(name=static.name, sigmoid=static.sigmoid)

    @property
    def key(self) -> str:
        return f"moving {self.static.key}"

    def log_pdf(self, m: Functions, e: Numeric) -> Numeric:
        return self.static.log_pdf(m, e)

    def log_tails(self, m: Functions, e: Numeric) -> tuple[Numeric, Numeric]:
        return self.static.log_tails(m, e)

    def log_within(self, m: Functions, e: Numeric, half: Numeric) -> Numeric:
        return self.static.log_within(m, e, half)

    def moment(self, s: Numeric) -> Numeric:
        return self.static.moment(s)

    def as_times(self, response: Observed) -> Observed:
        """A response of the fitted rows, as times."""
        return response

    def _response(self, time: Numeric, v: Values) -> Numeric:
        """What is recorded of a failure at this time."""
        return time

    def check(self, design: Design) -> None:
        super().check(design)
        lower, upper = ends_of(design.response)
        design.refuse_past_end(np.where(np.isinf(upper), lower, upper))

    def at_rows(self, rows: Integers) -> Self:
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        return type(self)(self.static.at_rows(rows), self.clock, covariates)  # type: ignore[arg-type]

    def censor(self, response: Observed, drawn: Floats) -> Observed:
        """An animal that does not fail is censored when its trace ends, or else after all the others."""
        left = self.clock.time_left(self.covariates)
        late = np.isinf(drawn) | ((drawn > left) & (drawn != response.value))
        seen = censor_as_observed(response, np.where(late, _FOR_EVER, drawn), self.assays)
        unseen = late & (flags_of(seen) == EXACT)
        if not unseen.any():
            return seen
        ended = np.where(np.isinf(left), max(response.value.max(), drawn[~late].max(initial=0)), left)
        return replace(
            seen, value=np.where(unseen, ended, seen.value), cens=np.where(unseen, RIGHT, flags_of(seen))
        )

    def columns(self, response: Observed) -> dict[str, Floats]:
        """Each row's kind, its time or limit, and the end of any interval."""
        times = self.as_times(response)
        if times.cens is None:
            return {"kind": np.zeros(len(times.value)), "first": times.value, "last": times.value}
        (lower, upper), kind = ends_of(times), self.static.columns(times)["kind"]
        first = np.where(lower > 0, lower, upper)
        return {"kind": kind, "first": first, "last": np.where(kind == INTERVAL, upper, first)}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        """The curve supplies `y` and an `extent`: an interval's half-width, or an exact time's log growth."""
        return super().log_density(m, mean, {**v, "half": v["extent"], "log_growth": v["extent"]})

    @np.errstate(all="ignore")
    def log_constant(self, response: Observed) -> Floats:
        """The width of an interval that is narrow enough to count as exact."""
        if response.upper is None:
            return np.zeros(len(response.value))
        times = self.as_times(response)
        lower, upper = ends_of(times)
        is_narrow = (self.static.columns(times)["kind"] == EXACT) & (upper > lower)
        return np.where(is_narrow, np.log(upper - lower), 0.0)

    @np.errstate(all="ignore")
    def _moments(self, mean: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        """The mean and the variance of the response, among the animals that fail."""
        failing = np.ones((1,) * np.broadcast(mean, v["sigma"]).ndim)
        if "repair" in v or "trace" in v:
            left = self.clock.time_left(v)
            most = self.clock.log_time(v, np.where(v.get("ramp", 0) > 0, 1.0, np.minimum(left, _FOR_EVER)))
            failing = np.where(
                v.get("ramp", 0) > 0, 1.0, self.sigmoid.dying(functions, (most - mean) / v["sigma"])
            )
            failing = np.where(failing.real > 1e-6, failing, np.nan)
        shares = _SHARES.reshape(-1, *[1] * failing.ndim)
        errors = self.sigmoid.quantile(1 - failing * (1 - shares))
        parts = np.array_split(errors, min(1 + np.size(mean) * len(errors) // _MOST_VALUES, len(errors)))
        values = np.concatenate(
            [self._response(self.clock.time_to(v, mean + v["sigma"] * each), v) for each in parts]
        )
        weights = _WEIGHTS.reshape(shares.shape) * np.isfinite(
            values
        )  # rounding may put the last out of reach
        values, weights = np.where(weights > 0, values, 0.0), weights / weights.sum(axis=0)
        centre = (weights * values).sum(axis=0)
        return centre, (weights * (values - centre) ** 2).sum(axis=0)

    def _is_plain(self, v: Values) -> Numeric:
        """The rows whose clock is time itself, so that their moments have a closed form."""
        return (v.get("ramp", 0) == 0) & (v.get("trace", -1) < 0) & (np.real(v.get("repair", 0)) == 0)

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        return np.where(self._is_plain(v), super().expectation(mean, v), self._moments(mean, v)[0])

    def variance(self, mean: Floats, v: Values) -> Floats:
        return np.where(self._is_plain(v), super().variance(mean, v), self._moments(mean, v)[1])

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return self._response(self.clock.time_to(v, np.log10(super().sample(rng, mean, v))), v)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        log_time = self.clock.log_time(v, np.minimum(y, _FOR_EVER))
        below = self.sigmoid.dying(functions, (log_time - mean) / v["sigma"])
        below = np.where(y > self.clock.time_left(v) * (1 + 1e-9), 1.0, below)
        return below, below


class FailureTemperature(MovingTime):
    """The temperature at which an animal fails on a ramp, whose density is the time's over the rate.

    Its flags are those of a number: under cold, an animal that outlasted the ramp is censored on the left.
    """

    is_unbounded = True

    def _time(self, temp: Numeric, v: Values) -> Numeric:
        return self.clock.sign * (temp - v["temp"]) / v["ramp"]

    def _response(self, time: Numeric, v: Values) -> Numeric:
        return v["temp"] + self.clock.sign * v["ramp"] * time

    def as_times(self, response: Observed) -> Observed:
        return self._mapped(response, self._time)

    def _mapped(self, response: Observed, convert: Numeric) -> Observed:
        """Times as temperatures, or the reverse. Under cold that reverses their order."""
        value = convert(response.value, self.covariates)
        upper = None if response.upper is None else convert(response.upper, self.covariates)
        if self.clock.sign > 0:
            return replace(response, value=value, upper=upper)
        if upper is not None:
            value, upper = np.where(response.cens == INTERVAL, upper, value), value
        return replace(mirrored_flags(response), value=value, upper=upper)

    def check(self, design: Design) -> None:
        response, (start, rate) = design.response, (design.covariates[role] for role in ("temp", "ramp"))
        design.reject(
            rate == 0,
            f"The response is a failure temperature, but the rate {design.covariate_names['ramp']!r} is 0",
            lambda row: f"{response.value[row]:g}",
            "To fit static rows with ramps, give each failure as a time: `t ~ temp(start) + ramp(rate)`.",
        )
        times = self.as_times(response)
        side, ramp, other = (
            ("below", "heating", "cold") if self.clock.sign > 0 else ("above", "cooling", "heat")
        )
        design.reject(
            (times.value < 0) | ((times.value == 0) & (flags_of(times) != INTERVAL)),
            f"The failure temperature {response.name!r} is at or {side} the start of a {ramp} ramp",
            lambda row: f"{response.value[row]:g} from {start[row]:g}",
            f"If the ramp ran the other way, pass stress={other!r}.",
        )

    def censor(self, response: Observed, drawn: Floats) -> Observed:
        if response.cens is None:
            return replace(response, value=drawn)
        times = censor_as_observed(self.as_times(response), self._time(drawn, self.covariates), self.assays)
        return self._mapped(times, self._response)

    def log_constant(self, response: Observed) -> Floats:
        return super().log_constant(response) - (flags_of(response) == EXACT) * np.log(
            self.covariates["ramp"]
        )

    def _is_plain(self, v: Values) -> Numeric:
        return False

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        failed = super().cdf(self._time(y, v), mean, v)[0]
        return (failed, failed) if self.clock.sign > 0 else (1 - failed, 1 - failed)


def mirrored_flags(response: Observed) -> Observed:
    """The response with left and right censoring swapped."""
    flags = response.cens
    return (
        response
        if flags is None
        else replace(response, cens=np.where(np.isin(flags, (LEFT, RIGHT)), -flags, flags))
    )
