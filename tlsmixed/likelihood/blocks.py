"""A block of random effects, in the engine's coordinates and in the user's."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.numeric import Term as Value
from tlsmixed.engine.covariance import Covariance, Term, diagonal, triangle
from tlsmixed.formula import RandomDesign
from tlsmixed.formula.rank import whiten


class Block:
    """The user's effects are `transform` times the engine's, which are whitened and scaled by their units.

    Attributes
    ----------
    effects, sd_names, cor_names
        The names of the effects, of their SDs, and of the correlations of the `pairs`.
    held
        The SDs that the caller holds, by effect.
    """

    def __init__(
        self,
        design: RandomDesign,
        effects: Sequence[str],
        group: str,
        units: Mapping[str, float],
        fixed: Mapping[str, float],
    ) -> None:
        self.design, self.effects, self.group = design, tuple(effects), group
        size = len(effects)
        self.correlated = design.correlated and size > 1
        self.pairs = list(combinations(range(size), 2)) if self.correlated else []
        self.sd_names = [f"sd({effect}|{group})" for effect in effects]
        self.cor_names = [f"cor({effects[a]},{effects[b]}|{group})" for a, b in self.pairs]
        self.held = {e: fixed[name] for e, name in enumerate(self.sd_names) if name in fixed}
        if self.correlated and len(self.held) > 1:
            raise ValueError(
                f"Only one SD of the correlated effects of {group!r} can be held. Use `||` to hold more."
            )

        # The engine's first effect is a multiple of the user's first alone, so a held SD goes first.
        self._order = sorted(range(size), key=lambda e: self.correlated and e not in self.held)
        self.parameters = [design.parameters[e] for e in self._order]
        self.transform, self._z = np.zeros((size, size)), np.empty((size, len(design.matrix)))
        known = 1.0 if design.known is None else np.sqrt(design.known.diagonal().mean())
        together = self.parameters if self.correlated else list(range(size))
        for key in dict.fromkeys(together):
            places = [k for k in reversed(range(size)) if together[k] == key]
            members = [self._order[k] for k in places]
            transform, columns = whiten(design.matrix if size == 1 else design.matrix[:, members])
            unit = units[self.parameters[places[0]]] / known
            self.transform[np.array(members)[:, None], places], self._z[places] = (
                unit * transform,
                unit * columns,
            )

    def term(self, grouping: int, predictors: Mapping[str, int]) -> Term:
        entries = (triangle if self.correlated else diagonal)(len(self.effects))
        owners = tuple(predictors[name] for name in self.parameters)
        return Term(grouping, owners, self._z, entries, self.design.known)

    def held_entries(self) -> dict[int, float]:
        """The values of this block's part of theta that the held SDs fix."""
        ratios = {
            self._order.index(e): sd / self.transform[e, self._order.index(e)] for e, sd in self.held.items()
        }
        if not self.correlated:
            return {k: ratio**2 for k, ratio in ratios.items()}
        return dict.fromkeys(range(len(self.effects)), 0.0) if ratios.get(0) == 0 else ratios

    def matrix(self, covariance: Covariance, term: int, theta: Value) -> Value:
        """The covariance of the user's effects."""
        return self.transform @ covariance.matrix(term, theta) @ self.transform.T

    def theta(self, covariance: Covariance, term: int, matrix: Floats) -> Floats:
        inverse = np.linalg.inv(self.transform)
        return covariance.parameters(term, inverse @ matrix @ inverse.T)


@np.errstate(all="ignore")
def correlation(matrix: Value, a: int, b: int) -> Value:
    """A correlation, which counts as 0 where either variance is."""
    scale = np.sqrt(matrix[..., a, a] * matrix[..., b, b])
    ratio = np.where(matrix[..., a, a].real * matrix[..., b, b].real > 1e-150, matrix[..., a, b] / scale, 0.0)
    return np.where(np.abs(ratio.real) > 1 - 1e-13, ratio - ratio.real + np.sign(ratio.real), ratio)
