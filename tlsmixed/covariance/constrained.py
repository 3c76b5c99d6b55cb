"""An unstructured covariance in which `fixed=` holds several SDs, or any correlation."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.correlations import Vine, clique_order, correlation, semidefinite_root
from tlsmixed.covariance.declarations import Coordinate, TermEffects
from tlsmixed.covariance.entrywise import triangle
from tlsmixed.covariance.sds_and_correlations import SdsAndCorrelations
from tlsmixed.covariance.structure import FLOOR, CovarianceStructure
from tlsmixed.errors import listing
from tlsmixed.numerics.functions import Numeric


class Constrained(SdsAndCorrelations):
    """The effects that something held bears on come first, and any whose SD is held at zero come last.

    The coordinates of those first effects are their free SDs, and then the partial correlations of a `Vine`.
    The other effects keep their rows of Lambda, as in `Unstructured`.
    """

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        absent = [e for e, sd in self.held_sds.items() if sd == 0]
        held = {each.effects: self.held[each.name] for each in self.parameters if each.name in self.held}
        self._correlations = {
            (at[0], at[1]): value for at, value in held.items() if len(at) == 2 and not {*at} & {*absent}
        }
        named = {*self.held_sds, *(e for pair in self._correlations for e in pair)}
        self._first = clique_order(sorted(named - {*absent}), self._correlations)
        self._present = self._first + [e for e in range(self.size) if e not in named]
        self._whiten(self._present + absent)
        self._inverse, count = np.linalg.inv(self.transform), len(self._first)
        self._head = self._vine_of(self._first)
        self._free_sds = [k for k, e in enumerate(self._first) if e not in self.held_sds]
        self._tail = [at for at in triangle(len(self._present)) if at[0] >= count]
        self.entries = triangle(self.size)
        self.coordinates = [
            *map(self._sd_coordinate, self._free_sds),
            *[Coordinate(0, lower=-1.0, upper=1.0)] * len(self._head.pairs),
            *(Coordinate(1, row, float(row == column)) for row, column in self._tail),
        ]
        if self._tail:  # alone in its column
            self.coordinates[-1] = Coordinate(2, len(self._present) - 1, 1.0, 0.0)
        self._squared = np.array([each.power == 2 for each in self.coordinates], dtype=bool)
        self._check()

    def _vine_of(self, rows: Sequence[int]) -> Vine:
        held = {}
        for pair, value in self._correlations.items():
            a, b = sorted(map(rows.index, pair))
            held[a, b] = value * (1 - FLOOR**2 * (abs(value) == 1))
        return Vine(len(rows), held)

    def _sd_coordinate(self, row: int) -> Coordinate:
        """A free SD, in the form that does not trap a search at zero."""
        held = [value for pair, value in self._correlations.items() if self._first[row] in pair]
        if any(held):
            return Coordinate(1, row, 1.0, 0.0)
        if len(held) == len(self._present) - 1:  # independent of the rest, so only its square matters
            return Coordinate(2, row, 1.0, 0.0)
        return Coordinate(1, row, 1.0)  # a negative SD reverses its free correlations

    @np.errstate(all="ignore")
    def _check(self) -> None:
        names = listing([repr(name) for name in self.held if name not in self.sd_names])
        if len(self._present) > 2 and 1 in map(abs, self._correlations.values()):
            raise ValueError(
                f"Of {names}, none can be held at -1 or 1, since the term has more than two effects. Give "
                "the two effects one column instead."
            )
        diagonal = self._head.factor(np.zeros(len(self._head.pairs))).diagonal()
        if not (diagonal > (1e-6 if len(self._present) > 2 else 0)).all():
            raise ValueError(
                f"No positive definite correlation matrix was found with the values of {names} in fixed=. "
                "Hold fewer of them, or at values nearer to zero."
            )

    def _parts(self, theta: Numeric) -> tuple[Numeric, Numeric, Numeric]:
        """The first effects' SDs and the factor of their correlations, and Lambda."""
        values, count = np.sqrt(theta, out=theta.copy(), where=self._squared), len(self._first)
        free, partials, tail = np.split(values, np.cumsum([len(self._free_sds), len(self._head.pairs)]), -1)
        sds = np.empty((*theta.shape[:-1], count), theta.dtype)
        sds[...] = [self.held_sds.get(e, 0.0) for e in self._first]
        sds[..., self._free_sds] = free * self.units[self._first][self._free_sds]
        head = self._head.factor(partials)
        factor = np.zeros((*theta.shape[:-1], self.size, self.size), theta.dtype)
        factor[..., :count, :count] = self._inverse[:count, self._first] @ (sds[..., None] * head)
        factor[..., [row for row, _ in self._tail], [column for _, column in self._tail]] = tail
        if (present := len(self._present)) < self.size:  # whitening mixes the others into the absent rows
            own = self.transform[self._present, :present] @ factor[..., :present, :]
            factor[..., present:, :] = self._inverse[present:, self._present] @ own
        return sds, head, factor

    def factor(self, theta: Numeric) -> Numeric:
        return self._parts(theta)[2]

    def _user_factor(self, theta: Numeric, standardised: bool) -> Numeric:
        """A factor of `matrix` with exact zeros. If `standardised`, the first effects' rows have length 1."""
        (sds, head, factor), count = self._parts(theta), len(self._first)
        rows = np.zeros_like(factor)
        rows[..., self._present[count:], :] = self.transform[self._present[count:]] @ factor
        scale = np.where(sds.real < 0, -1, 1) if standardised else sds
        rows[..., self._first, :count] = scale[..., None] * head
        return rows

    def matrix(self, theta: Numeric) -> Numeric:
        rows = self._user_factor(theta, standardised=False)
        return rows @ rows.swapaxes(-1, -2)

    def working(self, theta: Numeric, which: Sequence[int]) -> list[Numeric]:
        # Correlations do not come from `matrix`, since they must stay a valid set where an SD reaches zero.
        values = []
        for j in which:
            rows = self._user_factor(theta, standardised=j >= self.size)[..., self.parameters[j].effects, :]
            products = rows @ rows.swapaxes(-1, -2)
            values.append(products[..., 0, 0] if j < self.size else correlation(products, 0, 1))
        return values

    def _theta_from(self, sds: Floats, correlations: Floats) -> Floats:
        present, count = self._present, len(self._first)
        rows = semidefinite_root(correlations[..., present, :][..., present])
        factor = self._inverse[: len(present), present] @ (sds[..., present, None] * rows)
        parts = [
            (sds / self.units)[..., self._first][..., self._free_sds],
            self._head.partials(rows[..., :count, :count]),
            factor[..., [row for row, _ in self._tail], [column for _, column in self._tail]],
        ]
        values = np.concatenate(parts, axis=-1)
        return np.where(self._squared, values**2, values)

    def admits(self, other: CovarianceStructure) -> bool:
        names = other.effects.names
        for (a, b), value in self._correlations.items():
            pair = {self.effects.names[a], self.effects.names[b]}
            held = [
                other.held.get(each.name)
                for each in other.parameters
                if {names[e] for e in each.effects} == pair
            ]
            if pair <= {*names} and (held if other.is_correlated else [0]) != [value]:
                return False
        return True

    @cached_property
    def _vine(self) -> tuple[Vine, list[int]]:
        return self._vine_of(self._present), self._present

    @cached_property
    def _sds_in_y(self) -> list[int]:
        return [e for e in range(self.size) if e not in self.held_sds]
