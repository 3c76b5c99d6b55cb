"""Covariance terms. Each level's effects are ``b = Lambda(theta) u``, with u standard normal."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers

# Lambda's diagonal is kept this far from zero, so that the slope in a zero variance is a ratio of two
# small numbers rather than 0 / 0.
_FLOOR = 1e-7

Entries = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Term:
    """Effects that share a grouping factor and one covariance matrix.

    Attributes
    ----------
    predictors, z
        For each effect, the predictor that it adds to and its column of the design, as a row of `z`.
    entries
        The positions (effect, latent variable) in Lambda that are not zero, column by column.
    known
        The covariance between levels, if they are not independent.
    traits
        For each effect, the trait to whose rows it is confined, if any. Different traits share no row.
    """

    grouping: int
    predictors: tuple[int, ...]
    z: Floats
    entries: Entries
    known: Floats | None = None
    traits: tuple[int, ...] | None = None

    @property
    def width(self) -> int:
        """The number of latent variables."""
        return 1 + max(latent for _, latent in self.entries)


def diagonal(size: int) -> Entries:
    return tuple((k, k) for k in range(size))


def triangle(size: int) -> Entries:
    return tuple((row, column) for column in range(size) for row in range(column, size))


class Covariance:
    """The parameters theta of all terms, one for each entry of Lambda.

    An entry that is alone in its column enters the covariance only through its square. That square is its
    parameter, bounded below by zero: the limit is then reached exactly, and is accepted only if the slope
    in the variance agrees. The other entries are parameters as they are, without bounds.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self.effect_starts = [0, *accumulate(len(term.predictors) for term in terms)]
        self.latent_starts = [0, *accumulate(term.width for term in terms)]
        self.entry_starts = [0, *accumulate(len(term.entries) for term in terms)]
        self.entries = [
            (self.effect_starts[t] + effect, self.latent_starts[t] + latent)
            for t, term in enumerate(terms)
            for effect, latent in term.entries
        ]
        column_sizes = Counter(latent for _, latent in self.entries)
        self.size = len(self.entries)
        self.effect, self.latent = np.array(self.entries, dtype=np.intp).reshape(-1, 2).T
        self.squared = np.array([column_sizes[latent] == 1 for _, latent in self.entries], dtype=bool)
        self.on_diagonal = np.diff(self.latent, prepend=-1) > 0  # each column's first entry
        self.lower = np.where(self.squared, 0.0, -np.inf)
        self._correlated = [t for t, term in enumerate(terms) if len(term.entries) > term.width]
        self._reduced = {
            t for t in self._correlated if terms[t].entries != triangle(len(terms[t].predictors))
        }

    def span(self, term: int) -> slice:
        """A term's place in theta."""
        return slice(self.entry_starts[term], self.entry_starts[term + 1])

    def values(self, theta: Floats) -> Floats:
        """The entries of Lambda."""
        values = np.sqrt(theta, out=theta.copy(), where=self.squared)
        values[self.on_diagonal & (np.abs(values) < _FLOOR)] = _FLOOR
        return values

    def slopes(self, values: Floats) -> Floats:
        """The derivative of each entry of Lambda in its parameter."""
        return np.divide(0.5, values, out=np.ones(self.size), where=self.squared)

    def block(self, term: int, values: Floats) -> Floats:
        """A term's part of Lambda, from the values of all entries."""
        span, effects, latents = self.span(term), self.effect_starts, self.latent_starts
        shape = (effects[term + 1] - effects[term], latents[term + 1] - latents[term])
        block = np.zeros(values.shape[:-1] + shape, dtype=values.dtype)
        block[..., self.effect[span] - effects[term], self.latent[span] - latents[term]] = values[..., span]
        return block

    def matrix(self, term: int, theta: Floats) -> Floats:
        """A term's covariance matrix. `theta` may be complex, and may have leading axes."""
        left, right = self.block(term, theta), self.block(term, np.where(self.squared, 1.0, theta))
        return left @ right.swapaxes(-1, -2)

    def entry(self, term: int, a: int, b: int) -> Callable[[Floats], Floats]:
        """One entry of `matrix`, as a function of theta that does no other work."""
        first, second = (np.flatnonzero(self.effect == self.effect_starts[term] + e) for e in (a, b))
        i, j = np.nonzero(self.latent[first, None] == self.latent[second])
        left, right, squared = first[i], second[j], self.squared[first[i]]
        return lambda theta: (theta[..., left] * np.where(squared, 1.0, theta[..., right])).sum(axis=-1)

    def parameters(self, term: int, matrix: Floats) -> Floats:
        """The parameters that give a diagonal or triangular term this covariance, which may be singular."""
        rest, root = np.array(matrix, dtype=float), np.zeros(np.shape(matrix))
        for k in range(len(rest)):
            if rest[k, k] > 1e-14 * matrix[k, k]:
                root[k:, k] = rest[k:, k] / np.sqrt(rest[k, k])
                rest -= np.outer(root[:, k], root[:, k])
        span = self.span(term)
        values = root[
            self.effect[span] - self.effect_starts[term], self.latent[span] - self.latent_starts[term]
        ]
        return np.where(self.squared[span], values**2, values)

    def vanished(self, theta: Floats, information: Floats) -> Flags:
        """The unbounded entries whose whole column is zero, as far as the likelihood can tell."""
        if not self._correlated:
            return np.zeros(self.size, dtype=bool)
        norms = np.bincount(self.latent, theta**2)
        losses = np.bincount(self.latent, np.abs(information) * theta**2)
        return ~self.squared & ((norms < 1e-6) & (losses < 1e-7))[self.latent]

    def complete(self, values: Floats, gradient: Floats, information: Floats, energy: Floats) -> None:
        """Turn derivatives in the entries of Lambda, the last coordinates, into ones in theta, in place.

        `information` arrives as the Gram matrix of the directions ``dSigma a``, where a is the score of the
        effects and `energy` its sum of squares. Half of that is the average information. Scaling it by the
        ratio of the expected energy to the observed makes it Fisher's in a balanced design, whose step lands
        on the optimum from anywhere. Where Sigma is quadratic in theta, the curvature that a negative slope
        in Sigma causes is added, so that a vanishing column converges quadratically.
        """
        tail = slice(len(gradient) - self.size, None)
        slope, energy = gradient[tail], energy[self.effect]
        variance_slope = np.divide(slope, 2 * values, out=np.zeros(self.size), where=self.on_diagonal)
        bends = []
        for term in self._correlated:
            span = self.span(term)
            rows = self.effect[span] - self.effect_starts[term]
            if term in self._reduced:
                bends.append((span, self._reduced_bend(span, rows, values, slope, variance_slope)))
                continue
            in_sigma = _slope_in_covariance(self.block(term, values), self.block(term, slope))
            variance_slope[span] = in_sigma[rows, rows]
            roots, vectors = np.linalg.eigh(in_sigma)
            falling = (vectors * np.maximum(-roots, 0)) @ vectors.T
            paired = (self.latent[span, None] == self.latent[span]) & ~self.squared[span]
            bends.append((span, 2 * falling[rows[:, None], rows] * paired))
        slopes = self.slopes(values)
        scale = slopes * average_to_expected(2 * variance_slope, energy)
        slope *= slopes
        information[tail] *= scale[:, None]
        information[:, tail] *= scale
        for span, bend in bends:
            information[tail, tail][span, span] += bend

    def _reduced_bend(
        self, span: slice, rows: Integers, values: Floats, slope: Floats, variance_slope: Floats
    ) -> Floats:
        """The added curvature for loadings, which reveal the slope in Sigma only along their own columns.

        The slope in each effect's variance is read off its unique part, and else counts as zero.
        """
        alone, columns = self.squared[span], self.latent[span] - self.latent[span.start]
        variance_slope[span] = np.bincount(rows, variance_slope[span] * alone)[rows]
        along = np.bincount(columns, slope[span] * values[span]) / np.bincount(columns, values[span] ** 2)
        return np.diag(np.maximum(-along, 0)[columns] * ~alone)


def average_to_expected(excess: Floats, energy: Floats) -> Floats:
    """The factor on a variance's direction, given its observed `energy` and its excess over the expected."""
    return np.sqrt(np.maximum(1 - excess / (energy + 1e-200), 1e-4) / 2)


def _slope_in_covariance(root: Floats, slope: Floats) -> Floats:
    """The symmetric G for which the lower triangle of ``2 G root`` is `slope`."""
    result = np.zeros_like(root)
    for k in reversed(range(len(root))):
        result[k + 1 :, k] = (slope[k + 1 :, k] / 2 - result[k + 1 :, k + 1 :] @ root[k + 1 :, k]) / root[
            k, k
        ]
        result[k, k + 1 :] = result[k + 1 :, k]
        result[k, k] = (slope[k, k] / 2 - result[k, k + 1 :] @ root[k + 1 :, k]) / root[k, k]
    return result
