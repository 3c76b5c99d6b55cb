"""The maximum of a performance curve's likelihood, over every stretch in which its limits might lie."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.flextpc import exponents
from tlsmixed.engine.newton import SAME_HEIGHT, Optimum, examine, maximise
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.engine.restricted import restricted
from tlsmixed.fitting.fit import Fit, Peak
from tlsmixed.models.tpc.cusp_cells import PerformanceLikelihood
from tlsmixed.models.tpc.cusp_coordinates import NEAREST, Chart, Charted
from tlsmixed.numerics import complex_step
from tlsmixed.targets import rows

#: Within this share of the assayed range, a limit counts as resting on an assay temperature.
TOUCHING = 1e-3
_WORTH_A_VISIT = 6.0  # log likelihood below the best, within which a box's neighbours are searched too
_BOXES_A_LIMIT = 10


class Summit(NamedTuple):
    """A maximum within one chart, in its coordinates."""

    objective: Charted
    optimum: Optimum

    @property
    def chart(self) -> Chart:
        return self.objective.chart

    @property
    def height(self) -> float:
        return self.optimum.point.value

    @property
    def clearance(self) -> Floats:
        """How far each limit is from the nearer end of its stretch."""
        distance = self.chart.distance(self.optimum.point.x)
        return np.minimum(distance, np.where(self.chart.outer, np.inf, self.chart.gap - distance))

    def as_fit(self, calibration: str) -> Fit:
        """A fit in the chart's coordinates. Its likelihood gives bounds and counts, not parameters."""
        likelihood, objective = copy.copy(self.chart.likelihood), self.objective
        likelihood.problem, likelihood.start = self.chart.problem, self.optimum.point.x
        return Fit(likelihood, objective, objective, self.optimum, calibration)  # type: ignore[arg-type]


def escaped(chart: Chart, z: Floats) -> Flags:
    """The limits that have run off as far as a chart goes."""
    return chart.outer & (chart.distance(z) > chart.gap / 10)


def drift(chart: Chart, z: Floats, in_z: Floats) -> Floats:
    """Which way each escaped limit carries off quantities with these slopes; 0 if it does not."""
    gone = escaped(chart, z)
    others = np.delete(in_z, chart.at[gone], axis=-1)
    per_e_fold = in_z[..., chart.at[gone]] * chart.span / chart.distance(z)[gone] / 2
    return np.sign(per_e_fold) * (np.abs(per_e_fold) > 0.2 * np.linalg.norm(others, axis=-1, keepdims=True))


def explore(
    likelihood: PerformanceLikelihood,
    objective: Objective,
    starts: Iterable[Floats],
    maxiter: int = 200,
    report: Callable[[Point], None] | None = None,
) -> list[Summit]:
    """Distinct maxima, the best first: from each start, and then in the stretches next to the good ones."""
    found: list[Summit] = []

    def visit(chart: Chart, z: Floats, near: Point | None = None) -> None:
        charted = Charted(objective, chart)
        found.append(Summit(charted, maximise(charted, z, near, maxiter=maxiter, report=report)))

    for x in starts:
        chart = Chart(likelihood, tuple(limit.stretch(x) for limit in likelihood.limits))
        visit(chart, chart.z(x))
    left: set[tuple[int, ...]] = set()
    most = len(found) + _BOXES_A_LIMIT * len(likelihood.limits)
    while True:
        found.sort(key=lambda each: -each.height - 10 * SAME_HEIGHT * each.optimum.converged)
        summit = next((each for each in found if each.chart.box not in left), None)
        if summit is None or not summit.height > found[0].height - _WORTH_A_VISIT:
            break
        if summit is not found[0] and len(found) > most:
            break
        left.add(summit.chart.box)
        for chart, z in _neighbours(summit):
            if summit is found[0] or all(each.chart.box != chart.box for each in found):
                visit(chart, z, summit.optimum.point)
    distinct = {(each.chart.box, round(each.height, 2)): each for each in reversed(found)}
    return [each for each in found if distinct[each.chart.box, round(each.height, 2)] is each]


def revisit(
    likelihood: PerformanceLikelihood, objective: Objective, peak: Peak, near: Point | None
) -> Summit:
    """The summit that an earlier search reported."""
    charted = Charted(objective, Chart(likelihood, peak.stretches))
    z, at, lower = charted.chart.z(peak.x), charted.chart.at, charted.problem.lower
    z[at] = np.where(z[at] - lower[at] < 0.02, lower[at], z[at])  # so near a knot, a distance has few digits
    near = near and near._replace(modes=near)
    return Summit(charted, examine(charted, z, near, peak.converged, peak.iterations))


def _neighbours(summit: Summit) -> Iterator[tuple[Chart, Floats]]:
    """A start in each box that differs from a summit's by one stretch of one limit."""
    likelihood, box = summit.chart.likelihood, summit.chart.box
    for k, limit in enumerate(likelihood.limits):
        for stretch in (box[k] + 1, box[k] - 1):
            if 0 <= stretch < len(limit.knots):
                chart = Chart(likelihood, (*box[:k], stretch, *box[k + 1 :]))
                distance = np.minimum(0.2 * chart.gap, 0.02 * chart.span) if stretch > box[k] else chart.gap
                z = summit.optimum.point.x.copy()
                z[limit.coordinate] = chart.of_distance(distance)[k]
                yield chart, z


@dataclass(frozen=True, eq=False, repr=False)
class PerformanceFit(Fit):
    """A fit that knows which limits rest on a cusp or have escaped. The first of its `summits` is its own."""

    @property
    def summits(self) -> tuple[Summit, ...]:
        return self.pieces

    @property
    def is_smooth(self) -> bool:
        return self.is_clear

    @classmethod
    def highest(cls, likelihood, marginal, objective, starts, calibration, nagq):  # type: ignore
        return cls.at(explore(likelihood, objective, starts), marginal, calibration, nagq)

    @classmethod
    def at(cls, summits: list[Summit], marginal: Any, calibration: str, nagq: Nagq) -> "PerformanceFit":
        best, chart = summits[0], summits[0].chart
        plain = best.optimum.point.modes or best.optimum.point
        free = best.optimum.free.copy()
        free[chart.at] &= (best.clearance > TOUCHING * chart.span) & ~escaped(chart, best.optimum.point.x)
        optimum = replace(best.optimum, point=plain, free=free, information=plain.information, changes={})
        rivals = tuple(
            each.optimum.point.modes
            for each in summits[1:]
            if each.optimum.converged and each.height < best.height - 0.01 and _stands_alone(each)
        )
        arguments = (chart.likelihood, marginal, best.objective.plain, optimum, calibration, nagq, rivals)
        return cls(*arguments, pieces=tuple(summits))

    def peaks(self) -> list[Peak]:
        return [
            Peak(chart.x(optimum.point.x), optimum.converged, optimum.iterations, chart.box)
            for chart, optimum in ((each.chart, each.optimum) for each in self.summits)
            if optimum.point.value > -np.inf
        ]

    @cached_property
    def local(self) -> Fit:
        """This fit in its chart's coordinates."""
        return self.summits[0].as_fit(self.calibration)

    @property
    def _is_charted(self) -> bool:
        """False for a copy that was given another optimum, as the bootstrap's refits are."""
        return self.optimum.point is self.summits[0].optimum.point.modes

    @cached_property
    def _jacobian(self) -> Floats:
        return complex_step.jacobian(self.summits[0].chart.x, self.local.x)

    @cached_property
    def covariance(self) -> Floats:
        if not self._is_charted:
            return super().covariance
        inner = self.local.covariance
        if self.unrestricted:  # the fixed effects, given the variance parameters
            local, is_mean = self.local, self.likelihood.problem.is_mean
            inner = replace(local, marginal=self.marginal).covariance * (is_mean == is_mean[:, None])
        return self._jacobian @ inner @ self._jacobian.T

    @cached_property
    def scale(self) -> Floats:
        scale = super().scale
        if self._is_charted:
            at = self.summits[0].chart.at
            scale[at] = np.maximum(np.abs(self._jacobian[at, at]) * self.optimum.free[at], 1)
        return scale

    @cached_property
    def escaped(self) -> Flags:
        """Which of the likelihood's `limits` have run off to infinity."""
        return escaped(self.summits[0].chart, self.local.x)

    @cached_property
    def on_cusp(self) -> Flags:
        """Which of them touch an assay temperature, or have a cusp within two standard errors."""
        best, chart = self.summits[0], self.summits[0].chart
        units = np.array([limit.unit for limit in chart.likelihood.limits])
        errors = units * np.sqrt(np.abs(self.covariance.diagonal()[chart.at]))
        near = (_powers(best) < 1) & (best.clearance < 2 * errors) & (best.clearance < 0.1 * chart.span)
        return near | (best.clearance <= TOUCHING * chart.span)

    @cached_property
    def on_cliff(self) -> Flags:
        """Which of them are as near to their knot as a chart goes, with the curve there well above 0."""
        best = self.summits[0]
        nearest = best.chart.distance(self.local.x) < 10 * NEAREST * best.chart.span
        return nearest & (NEAREST ** _powers(best) > 1e-3)

    @cached_property
    def is_clear(self) -> bool:
        """Whether no cusp, far limit or second box is within reach of the estimate."""
        near = [each for each in self.summits if each.height > self.llf - _WORTH_A_VISIT]
        return len(near) == 1 and not (self.on_cusp | self.escaped).any()

    @np.errstate(all="ignore")
    def variance(self, slopes: Floats) -> Floats:
        """As for any fit; NaN for a limit on a cusp, and inf for whatever an escaped limit carries off."""
        if not self._is_charted:
            return super().variance(slopes)
        chart, in_z = self.summits[0].chart, slopes @ self._jacobian
        spread = (((slopes * self.estimated) @ self.covariance) * slopes).sum(axis=-1)
        variance = self.local.variance(in_z)
        variance = np.where(np.isfinite(variance) & self.reml, spread, variance)
        variance = np.where(drift(chart, self.local.x, in_z).any(axis=-1), np.inf, variance)
        sizes, of_limits = np.abs(slopes * self.estimated), np.abs(slopes[..., chart.at])
        limits_alone = of_limits.sum(axis=-1) > (1 - 1e-9) * sizes.sum(axis=-1)
        rests = (of_limits * self.on_cusp).sum(axis=-1) > 1e-9 * sizes.sum(axis=-1)
        return np.where((limits_alone & rests) | self.is_pinned(slopes), np.nan, variance)

    @cached_property
    def is_determined(self) -> bool:
        return self.local.is_determined if self._is_charted else super().is_determined

    @property
    def is_restrictable(self) -> bool:
        """Always, since a chart ends the ridges."""
        return True

    @cached_property
    def restricted(self) -> Fit:
        if self.reml or not self._is_charted:
            return super().restricted
        objective = restricted(self.marginal, self.optimum, self.likelihood.restriction())
        summits = []
        for each in self.summits:
            if each.height > self.llf - _WORTH_A_VISIT:
                charted = Charted(objective, each.chart)
                summits.append(Summit(charted, maximise(charted, each.optimum.point.x)))
        summits.sort(key=lambda each: -each.height - 10 * SAME_HEIGHT * each.optimum.converged)
        return replace(
            self.at(summits, self.marginal, self.calibration, self.nagq),
            unrestricted=self,
            is_automatic=self.is_automatic,
            integration_error=self.integration_error,
        )

    def improved(self, point: Point) -> "PerformanceFit":
        summits = explore(self.summits[0].chart.likelihood, self.objective, [point.x])
        higher = self.at([*summits, *self.summits], self.marginal, self.calibration, self.nagq)
        return replace(higher, unrestricted=self.unrestricted)


def _powers(summit: Summit) -> Floats:
    """The curve's least exponent at each limit."""
    likelihood, x = summit.chart.likelihood, summit.optimum.point.modes.x
    powers = exponents(rows.working_values(likelihood, x, rows.fitted_rows(likelihood.design), {}))
    return np.array([powers[limit.name][limit.rows].min() for limit in likelihood.limits])


def _stands_alone(summit: Summit) -> bool:
    """Whether a summit is a maximum in its own right, rather than one against the wall of its box."""
    chart, optimum = summit.chart, summit.optimum
    touching = summit.clearance <= TOUCHING * chart.span
    return not touching.any() or bool((optimum.free[chart.at] & (_powers(summit) < 1))[touching].all())
