"""``(x | g)``: any covariance matrix."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.constrained import Constrained
from tlsmixed.covariance.entrywise import Entrywise, triangle
from tlsmixed.covariance.sds_and_correlations import SdsAndCorrelations
from tlsmixed.covariance.structure import CovarianceStructure, TermEffects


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

    def _theta_from(self, sds: Floats, correlations: Floats) -> Floats:
        scaled = np.linalg.inv(self.transform) * sds[..., None, :]
        return self.nearest(scaled @ correlations @ scaled.swapaxes(-1, -2))
