"""What each of many cells would gain by moving its limit, found for all of them at once.

Given the other parameters and the random effects, a cell's limit acts on its own rows alone. So one pass over
the rows tries a new place for every cell's limit, where a climb would try one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.problem import Point
from tlsmixed.fitting.cusps import Cusps
from tlsmixed.fitting.regions import Region

#: Where a limit is tried, as shares of its stretch; and how often the best of those is refined.
_SHARES, _HALVINGS = np.array([1e-9, 1e-3, 0.01, 0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 0.99, 1]), 3
#: How far from its estimate a limit's endpoint is sought, in assayed ranges; and how often that is refined.
_DISTANCES, _BISECTIONS = np.r_[0, np.geomspace(1e-3, 4, 40)], 14
#: The gain in log likelihood for which a limit is moved.
_WORTH_A_MOVE = 1e-3


class Places(NamedTuple):
    """For each cell: a stretch, the best `outward` place of its limit there, and the gain.

    A place `is_peak` unless it is the end of that stretch which is nearest to where the limit now lies.
    """

    stretches: Integers
    outward: Floats
    gain: Floats
    is_peak: Flags


class LimitScreen:
    """The rows' likelihood around a plain `point`, as a function of some `chosen` limits of one name.

    Places run outwards, as knots do. `tilt` is the slope, in the coordinates, of a term to add to the gains.
    """

    def __init__(self, cusps: Cusps, point: Point, chosen: Integers, tilt: Floats | None = None) -> None:
        self.cusps, self.chosen, self.at, marginal = cusps, chosen, cusps.at[chosen], cusps.marginal
        problem, self._factor = marginal.problem, cusps.factors[chosen]
        self.outward, self._owner = point.x[self.at] / self._factor, problem.owners[self.at[0]]
        self._tilt = 0.0 if tilt is None else tilt[self.at] * self._factor
        self._shards, effects = [], marginal.modes(point) if problem.terms else None
        for k, (joint, beta, _) in enumerate(marginal.states(point)):
            eta, members = joint.predictors(beta), joint.shard.design[self.at] != 0
            eta = joint.shifted(eta, effects[k].values, effects[k].u) if effects else eta
            cells = np.where(members.any(axis=0), members.argmax(axis=0), len(chosen))
            self._shards.append((joint, eta, cells, joint.rows(eta)))

    @classmethod
    def each(
        cls, cusps: Cusps, point: Point, among: Flags, tilt: Floats | None = None
    ) -> Iterator["LimitScreen"]:
        """One for the lower and one for the upper of these limits."""
        for sign in (-1, 1):
            if (chosen := among & (sign * cusps.factors > 0)).any():
                yield cls(cusps, point, np.flatnonzero(chosen), tilt)

    def _changes(self, outward: Floats) -> Iterator[tuple[Floats, Integers, Floats]]:
        """For each shard: its design, each row's cell, and the change in the kernel's output."""
        places = np.append(np.sign(self._factor) * outward, 0.0)
        for joint, eta, cells, before in self._shards:
            moved = eta.copy()
            moved[self._owner] = np.where(cells < len(outward), places[cells], eta[self._owner])
            yield joint.shard.design, cells, joint.rows(moved) - before

    @np.errstate(all="ignore")
    def gains(self, outward: Floats) -> Floats:
        """Each cell's gain in log likelihood with its limit there, and all else as it is."""
        sums = (np.bincount(cells, rows[0], len(outward) + 1) for _, cells, rows in self._changes(outward))
        return np.fmax(sum(sums, np.zeros(1))[:-1] + self._tilt * (outward - self.outward), -np.inf)

    @np.errstate(all="ignore")
    def responses(self, outward: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """For each cell, the Newton step that the other coordinates would then take, and what that gains."""
        owners, every = self.cusps.marginal.problem.owners, np.arange(len(outward))
        gradients = np.zeros((len(outward), len(covariance)))
        for design, cells, rows in self._changes(outward):
            gradients[:, : len(owners)] += (cells == every[:, None]) @ np.nan_to_num(
                design * rows[1 + owners]
            ).T
        gradients[every, self.at] = 0
        steps, own = gradients @ covariance, covariance[self.at]
        steps -= own * np.nan_to_num(steps[every, self.at] / own[every, self.at])[:, None]
        return steps, np.nan_to_num((steps * gradients).sum(axis=1) / 2, nan=np.inf)

    def farthest(self, side: int, falls: Floats) -> Floats:
        """The innermost (`side` -1) or outermost (1) places at which the cells lose no more than `falls`."""
        distances = np.ptp(self.cusps.assayed) * _DISTANCES
        allowed = np.array([self.gains(self.outward + side * each) > -falls for each in distances])
        last = (allowed * np.arange(len(distances))[:, None]).max(axis=0)
        near, far = distances[last], distances[np.minimum(last + 1, len(distances) - 1)]
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            is_allowed = self.gains(self.outward + side * middle) > -falls
            near, far = np.where(is_allowed, [middle, far], [near, middle])
        return self.outward + side * near

    def best_places(self, region: Region, step: int) -> Places:
        """In the stretches one further out (1) or in (-1) than a region's, or in its own (0)."""
        stretches = np.array(region.stretches)[self.chosen] + step
        exists = (stretches >= 0) & (stretches < self.cusps.n_stretches[self.chosen])
        knot, end = (self.cusps.knots[self.chosen, stretches * exists + k] for k in (0, 1))
        length = np.where(np.isinf(end), region.span, end - knot)
        gains = np.array([self.gains(knot + share * length) for share in _SHARES])
        best, gain = gains.argmax(axis=0).astype(float), gains.max(axis=0)
        for half in 0.5 ** np.arange(1, _HALVINGS + 1):
            for trial in (best - half, best + half):
                found = self.gains(knot + _share(trial) * length)
                best, gain = np.where(found > gain, trial, best), np.maximum(found, gain)
        is_peak = exists & ((best >= 1) if step > 0 else (best < len(_SHARES) - 1) | (step == 0))
        return Places(stretches, knot + _share(best) * length, np.where(exists, gain, -np.inf), is_peak)


def _share(index: Floats) -> Floats:
    return np.interp(index, np.arange(len(_SHARES)), _SHARES)


def moved_together(
    region: Region, point: Point, among: Flags, tilt: Floats | None = None
) -> tuple[Region, Floats] | None:
    """A higher start than a plain point, with each of these limits at its best place nearby; or None."""
    cusps = region.cusps
    for screen in LimitScreen.each(cusps, point, among, tilt):
        options = np.array([screen.best_places(region, step) for step in (-1, 0, 1)])
        stretch, outward, gain, _ = options[options[:, 2].argmax(axis=0), :, np.arange(len(screen.at))].T
        if (moves := gain > _WORTH_A_MOVE).any():
            x, stretches, chosen = point.x.copy(), np.array(region.stretches), screen.chosen[moves]
            x[cusps.at[chosen]], stretches[chosen] = cusps.factors[chosen] * outward[moves], stretch[moves]
            region = Region(cusps, tuple(stretches.tolist()))
            return region, region.z(x)
    return None
