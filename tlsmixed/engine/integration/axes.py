"""The axes along which a group's correlated effects are integrated.

Latents are standard normal along any orthogonal axes, but quadrature is not indifferent. If the innermost
axis moves only an effect that enters the curve linearly, such as an asymptote, its integrals are normal, and
they smooth a thin, curved ridge into a wide hill for the outer ones. So the axes are turned until the
innermost moves only the effect whose density is least skewed, the next that and the next least, and so on.
"""

from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.forest import Nesting
from tlsmixed.engine.joint_density import Joint
from tlsmixed.engine.linalg.sparse_layout import EffectLayout

#: How much of an effect's loading on its own innermost axis the axes within may take before they are turned.
_ASKEW = 0.2


class Axes(NamedTuple):
    """With ``u = turn v`` among the latents of each level, the effects are ``b = (Lambda turn) v``.

    `orders` has each chain's effects, outermost first. `effect` and `latent` list that product's entries.
    """

    turn: Floats
    orders: list[Integers]
    effect: Integers
    latent: Integers

    @classmethod
    def choose(cls, joint: Joint, nesting: Nesting, fixed: Floats, values: Floats, u: Floats) -> Self:
        structure = joint.structure
        root, turn, orders = _root(structure, values), np.eye(len(structure.latents)), []
        is_entry = _root(structure, np.ones_like(values)) != 0
        skews = _skews(joint, joint.shifted(fixed, values, u), root) if nesting.chains else root
        for chain in nesting.chains:
            effects = np.flatnonzero(is_entry[:, chain].any(axis=1))
            orders.append(effects[np.argsort(-skews[effects], kind="stable")])
            turn[np.ix_(chain, chain)] = np.linalg.qr(root[np.ix_(orders[-1], chain)].T, "complete")[0]
            is_entry[np.ix_(effects, chain)] = True
        return cls(turn, orders, *np.nonzero(is_entry))

    def suit(self, structure: EffectLayout, nesting: Nesting, values: Floats) -> bool:
        """Whether the axes still do for this Lambda what they were chosen for."""
        for order, chain in zip(self.orders, nesting.chains, strict=True):
            sizes = np.abs(_root(structure, values) @ self.turn)[np.ix_(order, chain)]
            if (np.triu(sizes, 1).max(axis=1) > _ASKEW * np.tril(sizes).max(axis=1)).any():
                return False
        return True

    def jacobian(self, structure: EffectLayout) -> Floats:
        """The entries of the turned Lambda are this matrix times those of Lambda."""
        covariance = structure.covariance
        return (self.effect[:, None] == covariance.effect) * self.turn[covariance.latent][:, self.latent].T

    def turned(self, structure: EffectLayout, vectors: Floats, back: bool = False) -> Floats:
        """u from v, for each row of `vectors`; or `back` again."""
        if not self.orders:
            return vectors
        turn, result = self.turn.T if back else self.turn, np.zeros(vectors.shape)
        for k, m in zip(*np.nonzero(turn), strict=True):
            result[:, structure.latents[k][1]] += turn[k, m] * vectors[:, structure.latents[m][1]]
        return result


def _root(structure: EffectLayout, values: Floats) -> Floats:
    """Lambda for one level of every term."""
    root = np.zeros((len(structure.effects), len(structure.latents)))
    root[structure.covariance.effect, structure.covariance.latent] = values
    return root


def _skews(joint: Joint, eta: Floats, root: Floats) -> Floats:
    """For each effect, the mean size of the skewness of a level's density along it."""
    structure, rows, places = joint.structure, joint.rows(eta), joint.problem.derivative_rows
    skews = np.zeros(len(root))
    for e, (k, grouping, _) in enumerate(structure.effects.tolist()):
        z, codes = structure.z[e] * np.linalg.norm(root[e]), structure.cells[grouping]
        second, third = (np.bincount(codes, rows[places[(k,) * n]] * z**n) for n in (2, 3))
        skews[e] = np.mean(np.abs(third) / (1 + np.abs(second)) ** 1.5)
    return skews
