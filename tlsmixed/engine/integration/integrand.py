"""A likelihood over a forest of standard normal latents, and how far a rule is from its integral.

A rule's error is measured, not extrapolated. With f the integrand, the integrals of f' and f'' are zero, and
what a rule gives for them is its error in the likelihood's gradient and Hessian.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine import corners
from tlsmixed.engine.forest import Forest
from tlsmixed.engine.integration import loops
from tlsmixed.engine.integration.nodes import NodeLevel
from tlsmixed.engine.joint_density import Joint

#: By the forest's height and an integral's depth, the error allowed in the derivatives of its logarithm.
_TOLERANCES = {1: (1e-6,), 2: (1e-5, 3e-6), 3: (1e-3, 3e-4, 1e-4)}
#: How much an error in the first derivative counts beside one in the second.
SLOPE_WEIGHT = 5.0
#: The error, in tolerances, up to which nodes are kept.
STILL_ACCURATE = 30.0
#: Nodes that were new with more tolerances of error lie beside a jump, and would not show that it has moved.
_ROUGHEST_KEPT = 30.0


def allowance(errors: Floats) -> Floats:
    """The error up to which nodes are kept, given what they had when new."""
    return STILL_ACCURATE / 3 * np.fmax(errors, 3).clip(max=_ROUGHEST_KEPT)


class Directions(NamedTuple):
    """Parameters, each by its value in every row and the predictor that it moves.

    The last ones may be entries of Lambda, which multiply the latent at the row's `depths`.
    """

    values: Floats
    owners: Integers
    depths: Integers

    @classmethod
    def of_columns(cls, values: Floats, owners: Integers) -> "Directions":
        return cls(values, owners, np.empty((0, values.shape[1]), np.intp))


class CompressedDirections:
    """Directions that begin with the `stored` columns of a compressed design. A few rows use few of those."""

    def __init__(self, stored: Any, entries: Floats, owners: Integers, depths: Integers) -> None:
        self._stored, self._entries, self.owners, self.depths = stored, entries, owners, depths
        self._values = np.empty((0, stored.shape[0]))

    def of_rows(self, rows: Integers) -> tuple[Directions, Integers]:
        """Those that move some rows, and their places among all. The next call overwrites them."""
        own = self._stored[rows]
        used, local = np.unique(own.indices, return_inverse=True)
        places = np.concatenate([used, self._stored.shape[1] + np.arange(len(self._entries))])
        if len(places) > len(self._values):
            self._values = np.empty((len(places), self._values.shape[1]))
        values = self._values[: len(places)]
        values[: len(used), rows], values[len(used) :, rows] = 0, self._entries[:, rows]
        values[local, np.repeat(rows, np.diff(own.indptr))] = own.data
        return Directions(values, self.owners[places], self.depths), places


@dataclass(frozen=True)
class Integrand:
    """Each row's predictors are `fixed`, plus ``loads[d]`` times its latent of depth d."""

    joint: Joint
    forest: Forest
    fixed: Floats
    loads: Floats

    @property
    def n_slopes(self) -> int:
        """The rows of a jet that come before its scores."""
        return loops.SLOPES + 2 * self.forest.height

    def pairs(self, level: NodeLevel) -> tuple[Integers, Integers, Integers, Floats, Integers, Floats]:
        """The arguments by which a compiled loop finds a level's pairs."""
        return self.forest.row_order, self.forest.row_starts, level.latent, level.above, level.starts, level.u

    def outputs(self, eta: Floats, data: Floats) -> Floats:
        """The kernel's output for these predictors and row data."""
        out = self.joint.rows(eta, columns=data)
        if corners.is_clipped(self.joint.problem):  # as it is in simulation
            corners.clip(self.joint.problem, eta, data, out)
        return out

    def evaluate(self, level: NodeLevel, directions: Directions) -> tuple[Floats, Floats]:
        """The kernel's output for a level's pairs, and the jets of those rows."""
        joint, pairs = self.joint, self.pairs(level)
        out = self.outputs(*loops.expand(*pairs, self.fixed, self.loads, joint.columns))
        return out, loops.gather(*pairs, self.loads, joint.random, joint.problem.pair_rows, *directions, out)

    def tolerance(self, depth: int, steepness: Any) -> Any:
        """The error allowed, given the mean square of the log integrand's slope. Rounding grows with that."""
        return _TOLERANCES[self.forest.height][depth] * (1 + 1e-4 * steepness)

    def allowed(self, depth: int, sums: Floats) -> Floats:
        """The tolerance of integrals with these sums from `loops.weigh`, plus their weights' rounding."""
        steepness = sums[4] / sums[1]
        return self.tolerance(depth, steepness) + 1e-14 * np.abs(sums[0]) * steepness

    def errors(self, depth: int, sums: Floats, whole: Floats) -> Floats:
        """The error, in tolerances, of the part of an integral with these `sums` from `loops.weigh`."""
        measured = SLOPE_WEIGHT * np.abs(sums[2]) + (0 if self.joint.shard.has_corners else np.abs(sums[3]))
        return np.maximum(measured / self.allowed(depth, whole), sums[5]) / whole[1]

    def integrate(self, level: NodeLevel, jets: Floats, into: Floats) -> Floats:
        """Add a level's integrals to their parents' jets. Returns each node's share of its integral."""
        depth = level.above.shape[1]
        weights, sums = loops.weigh(level.starts, level.u, level.log_width, jets, depth)
        errors = self.errors(depth, sums, sums)
        errors[~(errors < np.inf)] = 0  # an integral of nothing
        loops.collapse(level.starts, level.parent, weights, sums, errors, jets, depth, self.n_slopes, into)
        return weights
