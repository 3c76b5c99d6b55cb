"""The base of a structure that is written as a paper would: a few named parameters, and a factor."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.declarations import Coordinate, CovarianceParameter, TermEffects
from tlsmixed.covariance.structure import LEAST_SD, MOST_CORRELATION, CovarianceStructure, zero_variances
from tlsmixed.errors import BoundaryWarning, Diagnostic
from tlsmixed.numerics.functions import Numeric


class Parametric(CovarianceStructure):
    """A subclass writes `declare` and `factor_at`. Bounds, starts, `fixed=` and `y` follow from those.

    Theta has each SD's square, in the unit of its effect, and any other parameter as it is. A parameter with
    two finite limits can rest on them; one with a lower limit alone goes by its logarithm.
    """

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        sizes = np.sqrt((effects.columns**2).sum(axis=0) / np.count_nonzero(effects.columns, axis=0))
        self._scale(range(self.size), effects.units / sizes)
        self.parameters = self.declare()
        self._is_sd = np.array([each.kind == "sd" for each in self.parameters])
        self._is_log = np.array([each.link[0] == "log" for each in self.parameters]) & ~self._is_sd
        self._units = np.where(self._is_sd, [self.units[each.effects[0]] for each in self.parameters], 1.0)
        self._lower, self._upper = np.array([each.limits for each in self.parameters], dtype=float).T
        held = self.theta_of(np.array([self.held.get(each.name, np.nan) for each in self.parameters]))
        self.coordinates = [self._coordinate(j, value) for j, value in enumerate(held)]
        anywhere = self.root(0.3 * np.cos(np.arange(len(self.parameters))))
        self.entries = tuple((row, column) for column, row in np.argwhere(anywhere.T).tolist())

    @abstractmethod
    def declare(self) -> list[CovarianceParameter]:
        """The parameters, in the order of `params`."""

    @abstractmethod
    def factor_at(self, *values: Numeric) -> Numeric:
        """A factor F of the covariance ``F F'``, effects by latent variables.

        Each value has the shape (..., 1, 1), and may be complex. Use arithmetic and numpy's sqrt, exp, log
        and tanh, with no branch on the values. F must be proportional to the SDs.
        """

    def _coordinate(self, j: int, value: float) -> Coordinate:
        parameter, held = self.parameters[j], None if np.isnan(value) else value
        lower, upper = parameter.limits
        if self._is_sd[j]:
            return Coordinate(2, parameter.effects[0], 1.0, 0.0, held=held)
        if self._is_log[j]:
            return Coordinate(0, held=held)
        return Coordinate(0, -1, 0.0 if lower < 0 < upper else (lower + upper) / 2, lower, upper, held)

    def _factor_of(self, values: Sequence[Numeric]) -> Numeric:
        return self.factor_at(*(value[..., None] for value in values))

    def factor(self, theta: Numeric) -> Numeric:
        values = self.working(theta[..., None, :], range(len(self.parameters)))
        values = [
            np.sqrt(value) if is_sd else value for value, is_sd in zip(values, self._is_sd, strict=True)
        ]
        return self._factor_of(values) / self.units[:, None]

    def working(self, theta: Numeric, which: Sequence[int]) -> list[Numeric]:
        return [
            self._lower[j] + np.exp(theta[..., j]) if self._is_log[j] else theta[..., j] * self._units[j] ** 2
            for j in which
        ]

    @np.errstate(all="ignore")
    def theta_of(self, values: Floats) -> Floats:
        values = np.where((values >= self._lower) & (values <= self._upper), values, np.nan)
        theta = np.where(self._is_sd, (values / self._units) ** 2, values)
        return np.where(self._is_log, np.log(values - self._lower), theta)

    def boundary(self, theta: Floats, resting: Flags) -> Iterator[Diagnostic]:
        if (resting & self._is_sd).any():
            yield zero_variances([self.parameters[j].name for j in np.flatnonzero(resting & self._is_sd)])
            return
        for j in np.flatnonzero(resting):
            message = f"`{self.parameters[j].name}` rests on its limit, {theta[j]:g}."
            action = "The fit is valid, but this parameter has no standard error. Use its profile interval."
            yield Diagnostic("parameter_on_boundary", message, action, BoundaryWarning)

    def _natural(self, y: Numeric) -> list[Numeric]:
        """Each parameter's value, with a last axis of length 1."""
        values = []
        for j, (link, shift, span) in enumerate(each.link for each in self.parameters):
            own = y[..., j, None]
            values.append(
                shift + span * (np.tanh(own) if link == "atanh" else np.exp(own) if link == "log" else own)
            )
        return values

    def root(self, y: Numeric) -> Numeric:
        return self._factor_of(self._natural(y))

    def from_unbounded(self, y: Floats) -> Floats:
        return self.theta_of(np.concatenate(self._natural(y), axis=-1))

    def to_unbounded(self, theta: Floats) -> Floats:
        y = theta.copy()
        for j, (link, shift, span) in enumerate(each.link for each in self.parameters):
            if self._is_sd[j]:
                y[j] = np.log(max(np.sqrt(theta[j]), LEAST_SD) * self._units[j])
            elif link == "atanh":
                y[j] = np.arctanh(np.clip((theta[j] - shift) / span, -MOST_CORRELATION, MOST_CORRELATION))
        return y
