"""The gradients of many quantities, each a combination of a few out of some shared vectors.

A prediction's gradient in a thousand coordinates combines those of its level's coefficient, its slopes and
its group's effect. Its variance then takes a few entries of the covariance of those, which is found once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers

#: Some bilinear forms of an array's rows. It pairs two arrays of rows by the function that it is given.
Forms = Callable[[Floats, Callable[[Floats, Floats], Floats]], list[Floats]]


@dataclass(frozen=True, eq=False)
class Basis:
    """The shared `vectors`, one a row."""

    vectors: Floats
    _between: dict[Forms, list[Floats]] = field(default_factory=dict)

    def between(self, forms: Forms) -> list[Floats]:
        """Each form's matrix, for all pairs of the vectors."""
        if forms not in self._between:
            self._between[forms] = forms(self.vectors, np.inner)
        return self._between[forms]


@dataclass(frozen=True, eq=False)
class Combinations:
    """The `places` of vectors in the `basis`, and their `weights`, with a column for each quantity."""

    places: Integers
    weights: Floats
    basis: Basis

    def __len__(self) -> int:
        return self.weights.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.times(self.basis.vectors)

    def times(self, values: Floats) -> Floats:
        """The same combinations of these rows of values, one for each vector."""
        return sum(w[:, None] * values[at] for at, w in zip(self.places, self.weights, strict=True))  # type: ignore[return-value]

    def paired(self, other: "Combinations", between: Floats) -> Floats:
        """A bilinear form of each quantity here and there, from its matrix `between` the vectors."""
        entries = between.take(self.places[:, None] * len(between) + other.places)
        return np.einsum("jkn,jn,kn->n", entries, self.weights, other.weights)


#: An array with a gradient in each row, or `Combinations`.
Gradients = Any


def quadratic_forms(gradients: Gradients, forms: Forms) -> list[Floats]:
    """The value of each form at each gradient."""
    if isinstance(gradients, Combinations):
        return [gradients.paired(gradients, each) for each in gradients.basis.between(forms)]
    return forms(gradients, _row_products)


def _row_products(first: Floats, second: Floats) -> Floats:
    return np.einsum("...p,...p->...", first, second)


def exceeds(gradients: Gradients, among: Flags, least: float = 0.0) -> Flags:
    """Which gradients have a slope larger than `least` in some of the coordinates `among`."""
    if isinstance(gradients, Combinations):
        sizes = np.abs(gradients.basis.vectors[:, among]).max(axis=1, initial=0)
        return ~(np.abs(gradients.weights * sizes[gradients.places]) <= least).all(axis=0)
    return (np.abs(gradients[..., among]) > least).any(axis=-1)


def only(gradients: Gradients, among: Flags) -> Gradients:
    """The gradients with no slope outside the coordinates `among`, which should be few."""
    if not isinstance(gradients, Combinations):
        return gradients * among
    vectors = np.flatnonzero(among)[:, None] == np.arange(len(among))
    weights = gradients.times(gradients.basis.vectors[:, among]).T
    return Combinations(np.indices(weights.shape)[0], weights, Basis(vectors * 1.0))
