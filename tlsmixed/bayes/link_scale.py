"""Link-scale coordinates `y`, in which every parameter is unbounded and every usual target is linear.

A linear predictor keeps the engine's coordinates. A closed parameter has each cell's value on its link scale,
and a residual for each trait has the logs of its SDs. Each block of random effects then follows, in the
`unbounded` coordinates of its covariance structure.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.declarations import CovarianceParameter
from tlsmixed.covariance.structure import LEAST_SD
from tlsmixed.curves.links import Link
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import Block
from tlsmixed.likelihood.predictors import Cellwise
from tlsmixed.targets.target import Target

# A value that is held on a limit stands this far inside it, in its unit, so that its link is finite.
_BESIDE_LIMIT = 1e-12
# A closed parameter's start keeps this many plausible steps from its limits.
_INSIDE = 0.02


class CovarianceEntry(NamedTuple):
    """A parameter of a covariance, at one `place` in `y`. `block` is None for a trait's residual SD."""

    parameter: CovarianceParameter
    place: int
    unit: float
    held: float | None
    block: Block | None

    @property
    def link(self) -> Link:
        return Link(*self.parameter.link)


class LinkScale:
    """The maps between `y` and the engine's coordinates `x`, which have the same layout."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.size = likelihood, len(likelihood.start)
        self._cellwise = [each for each in likelihood.predictors.values() if isinstance(each, Cellwise)]
        self.covariance_entries = list(_covariance_entries(likelihood))
        self.start = self.from_engine(likelihood.start)

    def axis(self, place: int) -> Floats:
        """The row that reads one entry of `y`."""
        return np.eye(1, self.size, place)[0]

    @np.errstate(all="ignore")
    def to_engine(self, y: Floats) -> Floats:
        """The engine's coordinates. `y` may have leading axes."""
        x = y.copy()
        for predictor in self._cellwise:
            parameter, span = predictor.parameter, predictor.span
            x[..., span] = parameter.working(parameter.link.inverse(y[..., span])) / parameter.step
        if strata := self.likelihood.strata:
            x[..., strata.span] = np.clip(strata.coordinates(y[..., strata.span]), strata.lower, strata.upper)
        for block in self.likelihood.blocks:
            x[..., block.span] = block.structure.from_unbounded(y[..., block.span])
        return x

    @np.errstate(all="ignore")
    def from_engine(self, x: Floats) -> Floats:
        """The `y` of one point, moved a little inside any limit that it rests on."""
        problem, y = self.likelihood.problem, x.copy()
        for predictor in self._cellwise:
            parameter, span = predictor.parameter, predictor.span
            cells = np.clip(x[span], problem.lower[span] + _INSIDE, problem.upper[span] - _INSIDE)
            y[span] = parameter.link.forward(parameter.natural(parameter.step * cells))
        if strata := self.likelihood.strata:
            least = (LEAST_SD if strata.sds else _BESIDE_LIMIT) * strata.units
            y[strata.span] = np.log(np.maximum(np.sqrt(strata.variances(x)), least))
        for block in self.likelihood.blocks:
            y[block.span] = block.structure.to_unbounded(x[block.span])
        for each in self.covariance_entries:
            if each.held is not None:
                (lower, upper), gap = each.parameter.limits, _BESIDE_LIMIT * each.unit
                y[each.place] = each.link.forward(np.clip(each.held, lower + gap, upper - gap))
        return y

    def jacobian(self, y: Floats) -> Floats:
        """The derivatives of the engine's coordinates, one a row, by central differences."""
        steps = 1e-5 * np.eye(len(y))
        return (self.to_engine(y + steps) - self.to_engine(y - steps)).T / 2e-5

    @cached_property
    def _probes(self) -> tuple[Floats, Floats]:
        """Two arbitrary moves; and `x` at the start, half a step along each axis, and after those moves."""
        checks = 0.4 * np.sin(np.outer([1, 2], np.arange(1, self.size + 1)) ** 2)
        moves = np.vstack([np.zeros(self.size), np.eye(self.size) / 2, checks])
        return checks, self.to_engine(self.start + moves)

    def line(self, target: Target) -> tuple[Floats, float] | None:
        """The row and the offset that give a target's link-scale value from `y`; None if it is curved."""
        checks, points = self._probes
        values = target.linked(points)
        row = 2 * (values[1:-2] - values[0])
        tolerance = 1e-8 * np.abs(row).max() + 1e-12 * np.abs(values).max()
        if not (np.abs(values[-2:] - values[0] - checks @ row) <= tolerance).all():
            return None
        row[np.abs(row) < 1e-10 * np.abs(row).max()] = 0
        return row, values[0] - row @ self.start


def _covariance_entries(likelihood: Likelihood) -> Iterator[CovarianceEntry]:
    if strata := likelihood.strata:
        for t, sd in enumerate(strata.sds):
            yield CovarianceEntry(sd, strata.span.start + t, strata.units[t], strata.held.get(sd.name), None)
    for block in likelihood.blocks:
        structure = block.structure
        for place, each in enumerate(structure.unbounded, block.span.start):
            unit = structure.units[each.effects[0]] if each.kind in ("sd", "loading") else 1.0
            yield CovarianceEntry(each, place, unit, structure.held.get(each.name), block)
