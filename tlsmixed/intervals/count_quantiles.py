"""The quantiles of a mixture of counts. Small ones come from adding up masses, and others from a search."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.families import Family
from tlsmixed.families.ordinal import Ordinal

#: The counts up to which masses are added. Larger ones go apart, so that small ones do not wait for them.
_SMALL, _MIDDLING = 48, 200
_LARGEST = 2.0**52
#: Secant steps after which every other one bisects, and the product of two gaps at which one more will do.
_SECANT_STEPS, _CLOSE = 4, 4e-4


class CountMixture(NamedTuple):
    """A family's arguments, as arrays of nodes by rows, and the nodes' weights."""

    family: Family
    mean: Floats
    values: Mapping[str, Floats]
    weights: Floats

    def at(self, rows: Integers) -> "CountMixture":
        if len(rows) == self.mean.shape[1]:
            return self
        values = {name: each[..., rows] if np.ndim(each) else each for name, each in self.values.items()}
        return CountMixture(self.family, self.mean[:, rows], values, self.weights)

    def quantiles(
        self, tail: float, expected: Floats, variance: Floats, sides: Sequence[int] = (0, 1)
    ) -> Floats:
        """The least counts whose cumulative probabilities reach `tail` and 1 - `tail`, over the trials.

        `expected` and `variance` are the family's at its mean's lower limit, centre and upper limit.
        `sides` are those that are wanted, with 0 for the lower.
        """
        shares = np.take([tail, 1 - tail], sides)
        if isinstance(family := self.family, Ordinal):  # its few scores are no counts, and may be negative
            cumulative = np.cumsum(self.weights @ family.probabilities(self.mean, self.values)[:-1], axis=0)
            return family.scores[[(cumulative < share).sum(axis=0) for share in shares]]
        trials, z = np.broadcast_to(self.values["trials"], expected.shape[1:]), -special.ndtri(tail)
        most = trials if self.family.response_limits == (0, 1) else np.full(len(trials), np.inf)
        limits = np.full((len(sides), len(trials)), np.nan)
        reach = np.fmin((expected + z * np.sqrt(variance)).max(axis=0) * trials, most)
        for chosen in reach <= _SMALL, (reach > _SMALL) & (reach <= _MIDDLING):
            if len(at := np.flatnonzero(chosen)):
                limits[:, at] = self.at(at)._summed(shares, most[at], 2 * int(reach[at].max()) + 8)
        for side, own in zip(sides, limits, strict=True):
            if len(at := np.flatnonzero(np.isnan(own))):
                counts, n, sign = expected[:, at] * trials[at], most[at], 2 * side - 1
                lower, middle, upper = _log_odds(counts - 0.5, n)
                noise = (
                    np.sqrt(variance[1, at])
                    * trials[at]
                    * (1 / (counts[1] + 0.5) + 1 / (n - counts[1] + 0.5))
                )
                half_width = np.hypot((upper if side else lower) - middle, z * np.fmin(noise, 1))
                start, spread = np.nan_to_num(middle + sign * half_width), np.fmax(half_width / z, 1e-9)
                own[at] = self.at(at)._searched(sign * z, start, np.fmin(spread, 5), n)
        return limits / trials

    def _summed(self, shares: Floats, most: Floats, tried: int) -> Floats:
        """The limits for rising `shares`, which are NaN where the masses that are `tried` fall short."""
        limits, total, wanted = np.zeros((len(shares), len(most))), np.zeros(len(most)), shares[:, None]
        is_short = np.ones(limits.shape, dtype=bool)
        for count, masses in enumerate(islice(self.family.masses(self.mean, self.values), tried)):
            total += self.weights @ masses
            if count == 1:  # a node whose first masses underflow would lose its later ones too
                limits[:, (masses < 1e-300).any(axis=0) & (most > _SMALL)] = np.nan
            is_short &= ~(total >= wanted) & (count < most)
            limits += is_short
            if not (is_short[-1] & (count + 1 < most)).any():
                return limits
        return np.where(is_short, np.nan, limits)

    def _searched(self, z: float, start: Floats, spread: Floats, most: Floats) -> Floats:
        """The least count with a normal score of at least z. That score is nearly linear in the log odds.

        It rises by about 1 for each `spread` of them. Secant steps from `start` are kept within a bracket.
        """
        least, found, at = self.family.response_limits[0], np.empty(len(most)), np.arange(len(most))
        lower, upper, target = np.full(len(most), least - 1), most, _count(start, most)
        earlier = earlier_gap = np.full(len(most), np.nan)
        step = 0
        while len(at):
            trial, part = np.clip(np.minimum(np.ceil(target), _LARGEST), lower + 1, upper - 1), self.at(at)
            below = self.weights @ self.family.quick_cdf(np.maximum(trial, least), part.mean, part.values)
            gap, here = special.ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - z, _log_odds(trial, most)
            lower, upper = np.where(gap >= 0, [lower, trial], [trial, upper])
            slope = (gap - earlier_gap) / (here - earlier) * spread if step else 1.0
            reach = 4.0 * 2.0 ** min(step, 60)
            target = _count(here - spread * np.clip(gap / slope, -reach, reach), most)
            is_close = (
                (np.abs(gap) * np.fmax(np.abs(earlier_gap), 0.3) < _CLOSE) & (slope > 0.3) & (slope < 3)
            )
            is_close &= step > 0
            is_done = is_close | (upper - lower <= 1) | (lower >= _LARGEST)
            found[at] = np.where(is_close, np.clip(np.ceil(target), lower + 1, upper), upper)
            is_lost = ~((slope > 0) & (target > lower - 1) & (target <= upper))
            if (is_lost := is_lost | (step >= _SECANT_STEPS and step % 2 == 1)).any():
                middle = _count((_log_odds(lower + 0.5, most) + _log_odds(upper - 0.5, most)) / 2, most)
                middle = np.where(np.isinf(upper), (lower + 1) * np.exp(spread * reach), middle)
                target = np.where(is_lost, np.where(lower < least, least, middle), target)
            kept, step = np.flatnonzero(~is_done), step + 1
            at, going = at[kept], np.take([lower, upper, most, spread, target, here, gap], kept, axis=1)
            lower, upper, most, spread, target, earlier, earlier_gap = going
        return found


def _log_odds(count: Floats, most: Floats) -> Floats:
    """The scale on which a count's normal score is nearly linear. Without a `most`, it is the logarithm."""
    return np.log((count + 1) / (1 - (count + 1) / (most + 1)))


def _count(log_odds: Floats, most: Floats) -> Floats:
    return 1 / (np.exp(-log_odds) + 1 / (most + 1)) - 1
