"""What the engine asks of a symmetric matrix, whether a `Cholesky` or an `Iterative` solver answers."""

from typing import Protocol

from tlsmixed.arrays import Floats


class Factorisation(Protocol):
    """If `definite` is false, solves are with a positive definite matrix near the one given."""

    definite: bool

    @property
    def log_det(self) -> float: ...

    def pivots(self) -> Floats:
        """The pivots of the first columns, which is all of them for one grouping factor or a nest."""

    def solve(self, sides: Floats) -> Floats:
        """Overwrite each row of `sides` with its solution."""

    def inverse(self) -> Floats:
        """The inverse at the entries of the matrix, which is the gradient of `log_det`."""
