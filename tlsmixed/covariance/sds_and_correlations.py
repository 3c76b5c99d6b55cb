"""The base of structures that users see as an SD for each effect, and perhaps a correlation for each pair."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.correlations import Vine, correlation, semidefinite_root
from tlsmixed.covariance.declarations import CovarianceParameter, TermEffects
from tlsmixed.covariance.structure import LEAST_SD, MOST_CORRELATION, CovarianceStructure
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.whitening import whiten


class SdsAndCorrelations(CovarianceStructure):
    """`y` has the log of each SD, and then the inverse hyperbolic tangent of each partial correlation."""

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        names = effects.names
        self.pairs = list(combinations(range(self.size), 2)) if self.is_correlated else []
        self.parameters = [
            CovarianceParameter(name, "sd", effects=(e,)) for e, name in enumerate(self.sd_names)
        ] + [
            CovarianceParameter(f"cor({names[a]},{names[b]}|{self.group})", "correlation", (-1, 1), (a, b))
            for a, b in self.pairs
        ]

    def _whiten(self, order: Sequence[int]) -> None:
        """Make the engine's columns orthonormal, so that the search does not depend on how slopes are coded.

        Only correlated effects on one parameter are mixed. The user's first k effects in this `order` depend
        on the engine's first k alone. The dummies of traits are only scaled, so each keeps to its own rows.
        """
        effects, size = self.effects, self.size
        if effects.by_trait:
            self._scale(order, effects.units)
            return
        self.order, self.transform = list(order), np.zeros((size, size))
        self.z = np.empty((size, len(effects.columns)))
        keys = [effects.predictors[e] if self.pairs else e for e in order]
        for key in dict.fromkeys(keys):
            places = [k for k in reversed(range(size)) if keys[k] == key]
            members = [order[k] for k in places]
            transform, columns = whiten(effects.columns if size == 1 else effects.columns[:, members])
            unit = effects.units[members[0]]
            self.transform[np.array(members)[:, None], places] = unit * transform
            self.z[places] = unit * columns

    def working(self, theta: Numeric, which: Sequence[int]) -> list[Numeric]:
        matrix = self.matrix(theta)
        return [
            matrix[..., j, j] if j < self.size else correlation(matrix, *self.parameters[j].effects)
            for j in which
        ]

    def _correlation_matrix(self, values: Floats | list[Numeric]) -> Floats:
        """From the values of all `parameters`. An effect whose SD is held at zero is correlated with none."""
        matrix = np.eye(self.size)
        for (a, b), value in zip(self.pairs, values[self.size :], strict=True):
            if 0 not in (self.held_sds.get(a), self.held_sds.get(b)):
                matrix[a, b] = matrix[b, a] = value
        return matrix

    def theta_of(self, values: Floats) -> Floats:
        sds, matrix = values[: self.size], self._correlation_matrix(values)
        if not (np.isfinite(matrix).all() and sds.min() >= 0 and np.linalg.eigvalsh(matrix)[0] > -1e-9):
            return np.full(len(self.coordinates), np.nan)
        return self._theta_from(sds, matrix)

    @abstractmethod
    def _theta_from(self, sds: Floats, correlations: Floats) -> Floats:
        """The theta of valid SDs and a correlation matrix. They may have leading axes."""

    @cached_property
    def _vine(self) -> tuple[Vine, list[int]]:
        """The vine of `y`, and the effect in each of its rows."""
        return Vine(self.size, {}), list(range(self.size))

    @cached_property
    def _sds_in_y(self) -> list[int]:
        return list(range(self.size))

    @cached_property
    def unbounded(self) -> list[CovarianceParameter]:
        sds = [self.parameters[e] for e in self._sds_in_y]
        if not self.pairs:
            return sds
        (vine, rows), by_pair = self._vine, {frozenset(each.effects): each for each in self.parameters}
        pairs = (by_pair[frozenset((rows[a], rows[b]))] for a, b in vine.pairs)
        return sds + [each._replace(given=given) for each, given in zip(pairs, vine.given, strict=True)]

    def _parts_of(self, y: Numeric) -> tuple[Numeric, Numeric]:
        """The SDs, and a factor of the correlation matrix."""
        count, sds = len(self._sds_in_y), np.zeros((*y.shape[:-1], self.size), y.dtype)
        sds[..., list(self.held_sds)] = list(self.held_sds.values())
        sds[..., self._sds_in_y] = np.exp(y[..., :count])
        if not self.pairs:
            return sds, np.eye(self.size)
        vine, rows = self._vine
        factor = np.zeros((*y.shape[:-1], self.size, self.size), y.dtype)
        factor[..., rows, : len(rows)] = vine.factor(np.tanh(y[..., count:]))
        return sds, factor

    def root(self, y: Numeric) -> Numeric:
        sds, factor = self._parts_of(y)
        return sds[..., None] * factor

    def from_unbounded(self, y: Floats) -> Floats:
        sds, factor = self._parts_of(y)
        return self._theta_from(sds, factor @ factor.swapaxes(-1, -2))

    def to_unbounded(self, theta: Floats) -> Floats:
        values = self.working(theta, range(len(self.parameters)))
        sds = np.maximum(np.sqrt(values[: self.size]), LEAST_SD * self.units)
        y = np.log(sds[self._sds_in_y])
        if not self.pairs:
            return y
        (vine, rows), matrix = self._vine, self._correlation_matrix(values)
        partials = vine.partials(semidefinite_root(matrix[np.ix_(rows, rows)]))
        return np.append(y, np.arctanh(np.clip(partials, -MOST_CORRELATION, MOST_CORRELATION)))
