"""A block of random effects, in the engine's coordinates and in the user's."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.structure import Covariance, Entries, Term, diagonal, triangle
from tlsmixed.formula import RandomDesign
from tlsmixed.formula.rank import whiten
from tlsmixed.numerics.functions import Numeric


class Factors(NamedTuple):
    """A covariance between traits, as ``loadings loadings' + diag(unique)``."""

    loadings: Floats
    unique: Floats


class Block:
    """The user's effects are `transform` times the engine's, which are whitened and scaled by their units.

    `units` holds one for each effect. The dummies of traits are only scaled, so each keeps to its own rows.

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
        units: Floats,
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
        if design.structure:
            self.transform[self._order, range(size)] = units[self._order] / known
            self._z[:] = (design.matrix * units / known).T[self._order]
            return
        together = self.parameters if self.correlated else list(range(size))
        for key in dict.fromkeys(together):
            places = [k for k in reversed(range(size)) if together[k] == key]
            members = [self._order[k] for k in places]
            transform, columns = whiten(design.matrix if size == 1 else design.matrix[:, members])
            unit = units[members[0]] / known
            self.transform[np.array(members)[:, None], places], self._z[places] = (
                unit * transform,
                unit * columns,
            )

    @property
    def entries(self) -> Entries:
        return (triangle if self.correlated else diagonal)(len(self.effects))

    @property
    def names(self) -> list[str]:
        """This block's part of `params`."""
        return [name for e, name in enumerate(self.sd_names) if e not in self.held] + self.cor_names

    def term(self, grouping: int, predictors: Mapping[str, int]) -> Term:
        owners = tuple(predictors[name] for name in self.parameters)
        traits = tuple(self._order) if self.design.structure else None
        return Term(grouping, owners, self._z, self.entries, self.design.known, traits)

    def held_entries(self) -> dict[int, float]:
        """The values of this block's part of theta that the held SDs fix."""
        ratios = {
            self._order.index(e): sd / self.transform[e, self._order.index(e)] for e, sd in self.held.items()
        }
        if not self.correlated:
            return {k: ratio**2 for k, ratio in ratios.items()}
        return dict.fromkeys(range(len(self.effects)), 0.0) if ratios.get(0) == 0 else ratios

    def matrix(self, covariance: Covariance, term: int, theta: Numeric) -> Numeric:
        """The covariance of the user's effects."""
        return self.transform @ covariance.matrix(term, theta) @ self.transform.T

    def entry(self, covariance: Covariance, term: int, a: int, b: int) -> Callable[[Numeric], Numeric]:
        """One entry of a structured term's `matrix`, as a function of theta."""
        i, j = self._order.index(a), self._order.index(b)
        entry, unit = covariance.entry(term, i, j), self.transform[a, i] * self.transform[b, j]
        return lambda theta: unit * entry(theta)

    def params(self, covariance: Covariance, term: int, theta: Numeric) -> Numeric:
        """The values of `names`."""
        matrix, effects = self.matrix(covariance, term, theta), range(len(self.effects))
        parts = [np.sqrt(matrix[..., e, e, None]) for e in effects if e not in self.held]
        parts += [correlation(matrix, a, b)[..., None] for a, b in self.pairs]
        return np.concatenate([theta[..., :0], *parts], axis=-1)

    def theta(self, covariance: Covariance, term: int, given: Mapping[str, float]) -> Floats:
        """The inverse of `params`, from values by name. Values outside their ranges give NaN."""
        sds, matrix = np.array([given[name] for name in self.sd_names]), np.eye(len(self.effects))
        for (a, b), name in zip(self.pairs, self.cor_names, strict=True):
            matrix[a, b] = matrix[b, a] = given[name]
        if not (np.isfinite(matrix).all() and sds.min() >= 0 and np.linalg.eigvalsh(matrix)[0] > -1e-9):
            return np.full(len(self.entries), np.nan)
        return self._from_matrix(covariance, term, matrix * sds * sds[:, None])

    def theta_at(self, covariance: Covariance, term: int, factors: Factors) -> Floats:
        return self._from_matrix(
            covariance, term, factors.loadings @ factors.loadings.T + np.diag(factors.unique)
        )

    def _from_matrix(self, covariance: Covariance, term: int, matrix: Floats) -> Floats:
        inverse = np.linalg.inv(self.transform)
        return covariance.parameters(term, inverse @ matrix @ inverse.T)


def correlation(matrix: Numeric, a: int, b: int) -> Numeric:
    return standardised(matrix[..., a, b], matrix[..., a, a], matrix[..., b, b])


@np.errstate(all="ignore")
def standardised(covariance: Numeric, first: Numeric, second: Numeric) -> Numeric:
    """A correlation, which counts as 0 where either variance is."""
    ratio = np.where(first.real * second.real > 1e-150, covariance / np.sqrt(first * second), 0.0)
    return np.where(np.abs(ratio.real) > 1 - 1e-13, ratio - ratio.real + np.sign(ratio.real), ratio)
