"""``cs(0 + f | g)``: one SD for all effects, and one correlation for all pairs."""

import numpy as np
from scipy.linalg import helmert

from tlsmixed.covariance.declarations import CovarianceParameter
from tlsmixed.covariance.parametric import Parametric


class CompoundSymmetry(Parametric):
    @classmethod
    def refusal(cls, size, options):
        return "cs() needs two or more effects." if size < 2 else None

    def declare(self):
        return [
            CovarianceParameter(f"sd(cs|{self.group})", "sd"),
            CovarianceParameter(f"rho(cs|{self.group})", "correlation", (-1 / (self.size - 1), 1)),
        ]

    def factor_at(self, sd, rho):
        axes = helmert(self.size, full=True).T  # the mean of the effects, and then their contrasts
        eigenvalues = 1 - rho + self.size * rho * np.eye(self.size)[0]
        return sd * axes * np.sqrt(eigenvalues)


STRUCTURE = CompoundSymmetry
