"""``(x | g)``: any covariance matrix."""

from collections.abc import Iterator

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.constrained import Constrained
from tlsmixed.covariance.declarations import Factors, TermEffects
from tlsmixed.covariance.entrywise import Entrywise, triangle
from tlsmixed.covariance.sds_and_correlations import SdsAndCorrelations
from tlsmixed.covariance.structure import CovarianceStructure


class Unstructured(Entrywise, SdsAndCorrelations):
    """Lambda is lower triangular. Its first entry is a multiple of one SD, so a held SD goes first."""

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        self._whiten(sorted(range(self.size), key=lambda e: e not in self.held_sds))
        sd = self.held_sds.get(self.order[0])
        held = {} if sd is None else {0: sd / self.transform[self.order[0], 0]}
        self._place(triangle(self.size), dict.fromkeys(range(self.size), 0.0) if sd == 0 else held)

    @classmethod
    def of(cls, effects: TermEffects) -> CovarianceStructure:
        free = cls(effects)
        return free if len(free.held) == len(free.held_sds) <= 1 else Constrained(effects)

    def other_starts(self, theta: Floats, variance: float) -> Iterator[Floats]:
        """Nearly singular covariances along several axes. A model of traits has starts of its own."""
        if self.by_trait or not self.pairs:
            return
        size = np.sqrt(max(self.inner_matrix(theta).trace(), variance))
        for first in (-0.2, 0.2, -1.5, 1.5):
            axis = size * np.r_[first, np.ones(self.size - 1)] / np.hypot(first, 1)
            yield self.start_at(Factors((self.transform @ axis)[:, None], (size * self.units / 10) ** 2))

    def _theta_from(self, sds: Floats, correlations: Floats) -> Floats:
        scaled = np.linalg.inv(self.transform) * sds[..., None, :]
        return self.nearest(scaled @ correlations @ scaled.swapaxes(-1, -2))
