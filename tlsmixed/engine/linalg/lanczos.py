"""Functions of a symmetric matrix T that is known only by its products, by Lanczos's method.

From a start z, k products give an orthonormal basis V in which T is tridiagonal, with eigenvalues r and
eigenvectors U. Then ``f(T) z`` is about ``|z| V U f(r) U' e1``. With ``f = 1 / r`` that is the method of
conjugate gradients, whose residual tells when to stop. All vectors come in the bundles of `lanes`.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.numerics import lanes

_MOST_STEPS = 1500
_KEPT = 2**28  # bytes of a basis, beyond which it is worked out again when it is needed
_EXHAUSTED = 1e-14  # the length of a new direction that is only rounding


class Krylov:
    """The spaces that T spans from each of the `starts`. `times` gives its product with a bundle.

    Attributes
    ----------
    roots
        For each start, the eigenvalues r.
    loads
        For each start, its coordinates along the eigenvectors: ``|z| U' e1``.
    definite
        Whether the residuals fell below the tolerance with no sign that T is not positive definite.
    """

    def __init__(self, times: Callable[[Floats], Floats], starts: Floats, tolerance: float) -> None:
        self._times, self._starts, self._lengths = times, starts, np.sqrt(lanes.dots(starts, starts))
        self._basis: list[Floats] = []
        diagonal: list[Floats] = []
        beside, (pivots, residuals) = [np.zeros(lanes.WIDTH)], np.ones((2, lanes.WIDTH))
        for vectors, alpha, beta in islice(self._steps(), _MOST_STEPS):
            if len(diagonal) * vectors.nbytes < _KEPT:
                self._basis.append(vectors)
            pivots = alpha - beside[-1] ** 2 / pivots
            diagonal.append(alpha)
            beside.append(beta)
            residuals *= beta / pivots
            if not (pivots.min() > 0 and residuals.max() > tolerance):
                break
        self.definite = bool(pivots.min() > 0 and residuals.max() <= tolerance)
        at = np.arange(len(diagonal))
        matrices = np.zeros((lanes.WIDTH, len(at), len(at)))
        matrices[:, at, at], matrices[:, at[1:], at[:-1]] = np.array(diagonal).T, np.array(beside).T[:, 1:-1]
        self.roots, self._vectors = np.linalg.eigh(np.nan_to_num(matrices, posinf=0, neginf=0))
        self.loads = self._vectors[:, 0] * self._lengths[:, None]

    def _steps(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Each bundle of the basis, with its entries of the tridiagonal matrices."""
        ahead, beta, vectors = self._starts, self._lengths, self._starts
        while True:
            behind, vectors = vectors, lanes.zeros(len(ahead))
            lanes.add_scaled(vectors, 1 / np.where(beta > 0, beta, np.inf), ahead)
            ahead = self._times(vectors)
            if behind is not self._starts:
                lanes.add_scaled(ahead, -beta, behind)
            alpha = np.where(beta > 0, lanes.dots(ahead, vectors), 1.0)
            lanes.add_scaled(ahead, -alpha, vectors)
            beta = np.sqrt(lanes.dots(ahead, ahead))
            beta[beta < _EXHAUSTED] = 0
            yield vectors, alpha, beta

    def combined(self, coordinates: Floats) -> list[Floats]:
        """Bundles from their coordinates along the eigenvectors: an array of starts by roots by bundles."""
        weights = np.ascontiguousarray((self._vectors @ coordinates).transpose(1, 2, 0))
        sums = [lanes.zeros(len(self._starts)) for _ in weights[0]]
        basis = self._basis if len(self._basis) == len(weights) else (step[0] for step in self._steps())
        for own, vectors in zip(weights, basis, strict=False):
            for out, weight in zip(sums, own, strict=True):
                lanes.add_scaled(out, weight, vectors)
        return sums

    def applied(self, values: Floats) -> Floats:
        """``f(T) z``, from the `values` of f at the roots."""
        return self.combined((self.loads * values)[..., None])[0]
