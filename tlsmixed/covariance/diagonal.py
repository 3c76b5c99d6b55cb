"""``(x || g)``: independent effects, each with its own SD."""

from tlsmixed.arrays import Floats
from tlsmixed.covariance.declarations import TermEffects
from tlsmixed.covariance.entrywise import Entrywise
from tlsmixed.covariance.sds_and_correlations import SdsAndCorrelations


class Diagonal(Entrywise, SdsAndCorrelations):
    """Theta holds the variances."""

    is_correlated = False

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        self._whiten(range(self.size))
        held = {e: sd / self.transform[e, e] for e, sd in self.held_sds.items()}
        self._place(tuple((e, e) for e in range(self.size)), held)

    def _theta_from(self, sds: Floats, correlations: Floats) -> Floats:
        return (sds / self.transform.diagonal()) ** 2
