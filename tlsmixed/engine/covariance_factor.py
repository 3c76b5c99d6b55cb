"""Lambda for all random terms together. Each level's effects are ``b = Lambda(theta) u``.

The objectives and their rules differentiate in the entries of Lambda. `complete` turns that into *entrywise*
coordinates, in which a lone entry goes by its square, and `in_theta` turns those into theta. For an
`Entrywise` structure the two are the same, and the second step does nothing.

A parameter of the covariance between levels travels with the entries as one more, which multiplies nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.covariance.between_levels import LevelCovariance
from tlsmixed.covariance.declarations import Entries
from tlsmixed.covariance.entrywise import triangle
from tlsmixed.covariance.structure import FLOOR, CovarianceStructure
from tlsmixed.numerics.complex_step import jacobian
from tlsmixed.numerics.spectra import eigen

# A column of Lambda counts as zero if its sum of squares, and the deviance that it explains, are below these.
_SMALL_VARIANCE, _NO_LOSS = 1e-6, 1e-7
_LEAST_ENERGY = 1e-6  # as a share of the largest in the term


@dataclass(frozen=True)
class TermArrays:
    """Effects that share a grouping factor and one covariance matrix.

    Attributes
    ----------
    predictors, z
        For each effect, the predictor that it adds to and its column of the design, as a row of `z`.
    known
        The covariance between levels, if they are not independent.
    traits
        For each effect, the trait to whose rows it is confined, if any. Different traits share no row.
    """

    grouping: int
    predictors: tuple[int, ...]
    z: Floats
    entries: Entries
    known: LevelCovariance | None = None
    traits: tuple[int, ...] | None = None

    @property
    def width(self) -> int:
        """The number of latent variables."""
        return 1 + self.entries[-1][1]


class _Places(NamedTuple):
    """A term's entries, their rows and columns in its block, and the pairs of them that share a column."""

    span: slice
    rows: Integers
    columns: Integers
    paired: Flags


class CovarianceFactor:
    """The coordinates theta of all terms, and the entries of Lambda that they give.

    Attributes
    ----------
    size, power, row, is_pivot, lower, upper
        Of theta: its length, each coordinate's `Coordinate.power`, the row of Lambda to whose variance it
        adds or -1, whether it sets the size of a column, and its bounds, which are equal where it is held.
    entries, effect, latent, squared, is_mapped
        Of the entries: their positions, the rows and columns of those, whether each goes by its square, and
        whether it is a function of other coordinates.
    is_between
        Which of them are no entries of Lambda, but parameters of a covariance between levels.
    """

    def __init__(self, structures: Sequence[CovarianceStructure]) -> None:
        self.structures = structures
        self.effect_starts = [0, *accumulate(each.size for each in structures)]
        self.latent_starts = [0, *accumulate(each.entries[-1][1] + 1 for each in structures)]
        entries = [each.entries + each.entries[-1:] * each.n_between for each in structures]
        self._entry_starts = [0, *accumulate(map(len, entries))]
        self._theta_starts = [0, *accumulate(len(each.coordinates) for each in structures)]
        self.size = self._theta_starts[-1]
        self.scales_freely = all(each.scales_freely for each in structures)
        theta = [(t, each) for t, structure in enumerate(structures) for each in structure.coordinates]
        self.power = np.array([each.power for _, each in theta], dtype=np.intp)
        self.row = np.array([self.effect_starts[t] + c.effect if c.power else -1 for t, c in theta], np.intp)
        self.is_pivot = np.array([bool(each.power and each.start) for _, each in theta], dtype=bool)
        bounds = [(each.lower, each.upper) if each.held is None else (each.held,) * 2 for _, each in theta]
        self.lower, self.upper = np.array(bounds, dtype=float).reshape(-1, 2).T

        self.entries = [
            (self.effect_starts[t] + effect, self.latent_starts[t] + latent)
            for t, own in enumerate(entries)
            for effect, latent in own
        ]
        self.is_between = np.zeros(len(self.entries), dtype=bool)
        for structure, end in zip(structures, self._entry_starts[1:], strict=True):
            self.is_between[end - structure.n_between : end] = True
        self.effect, self.latent = np.array(self.entries, dtype=np.intp).reshape(-1, 2).T
        self._is_first = self.latent > np.append(-1, self.latent[:-1])  # in its column
        self.squared, self.is_mapped = np.zeros((2, len(self.entries)), dtype=bool)
        self._mapped = [t for t, structure in enumerate(structures) if not structure.is_entrywise]
        self._correlated: dict[int, _Places] = {}
        for t in range(len(structures)):
            if t in self._mapped:
                self.is_mapped[self._entries_of(t)] = True
                continue
            self.squared[self._entries_of(t)] = self.power[self.span(t)] == 2
            if (self.power[self.span(t)] == 1).any():
                self._correlated[t] = self._places(t)
        self._reduced = {t for t in self._correlated if structures[t].entries != triangle(structures[t].size)}

    def span(self, term: int) -> slice:
        """A term's place in theta."""
        return slice(self._theta_starts[term], self._theta_starts[term + 1])

    def _entries_of(self, term: int) -> slice:
        return slice(self._entry_starts[term], self._entry_starts[term + 1])

    def _places(self, term: int) -> _Places:
        span = self._entries_of(term)
        rows, columns = (
            self.effect[span] - self.effect_starts[term],
            self.latent[span] - self.latent_starts[term],
        )
        return _Places(span, rows, columns, (columns[:, None] == columns) & ~self.squared[span])

    def values(self, theta: Floats) -> Floats:
        """The entries of Lambda, with every column kept off zero."""
        if not self._mapped:
            return self.from_entrywise(theta)
        return self.from_entrywise(self._entrywise(self._inside(theta)))

    def exact_values(self, theta: Floats) -> Floats:
        """The entries of Lambda, with zeros as zeros."""
        entrywise = self._entrywise(theta)
        return np.where(entrywise == 0, 0.0, self.from_entrywise(entrywise))

    def from_entrywise(self, entrywise: Floats) -> Floats:
        values = np.sqrt(entrywise, out=entrywise.copy(), where=self.squared)
        is_small = (
            (np.abs(values) < FLOOR) & ~self.is_mapped | (values == 0)
            if self._mapped
            else np.abs(values) < FLOOR
        )
        values[self._is_first & is_small] = FLOOR
        return values

    def _inside(self, theta: Floats) -> Floats:
        """Theta, just within the limits at which a factor's derivative is infinite."""
        theta = theta.copy()
        for t in self._mapped:
            lower, upper = np.reshape([(c.lower, c.upper) for c in self.structures[t].coordinates], (-1, 2)).T
            theta[self.span(t)] = np.clip(theta[self.span(t)], lower + FLOOR**2, upper - FLOOR**2)
        return theta

    @np.errstate(all="ignore")
    def _entrywise(self, theta: Floats) -> Floats:
        parts = [theta[..., self.span(t)] for t in range(len(self.structures))]
        for t in self._mapped:
            rows, columns = zip(*self.structures[t].entries, strict=True)
            parts[t] = self.structures[t].factor(parts[t])[..., rows, columns]
        return np.concatenate([theta[..., :0], *parts], axis=-1)

    def slopes(self, values: Floats) -> Floats:
        """The derivative of each entry of Lambda in its entrywise coordinate."""
        return np.divide(0.5, values, out=np.ones(len(values)), where=self.squared)

    def rows_in_theta(self, theta: Floats, derivatives: Floats) -> Floats:
        """Derivatives whose last rows are in the entrywise coordinates, with those rows in theta."""
        if not self._mapped:
            return derivatives
        count = len(derivatives) - len(self.entries)
        slopes = (
            jacobian(self._entrywise, self._inside(theta)) if self.size else np.empty((len(self.entries), 0))
        )
        return np.concatenate([derivatives[:count], slopes.T @ derivatives[count:]])

    def in_theta(self, theta: Floats, gradient: Floats, information: Floats) -> tuple[Floats, Floats]:
        """The gradient and the information in theta, from those that end in the entrywise coordinates."""
        if not self._mapped:
            return gradient, information
        chain = self.rows_in_theta(theta, np.eye(len(gradient)))
        return chain @ gradient, chain @ information @ chain.T

    def block(self, term: int, values: Floats) -> Floats:
        """A term's part of Lambda, from the values of all entries."""
        span, effects, latents = self._entries_of(term), self.effect_starts, self.latent_starts
        span = slice(span.start, span.stop - self.structures[term].n_between)
        block = np.zeros((effects[term + 1] - effects[term], latents[term + 1] - latents[term]))
        block[self.effect[span] - effects[term], self.latent[span] - latents[term]] = values[span]
        return block

    def matrix(self, term: int, theta: Floats) -> Floats:
        """The covariance of a term's effects. `theta` may be complex, and may have leading axes."""
        return self.structures[term].inner_matrix(theta[..., self.span(term)])

    def vanished(self, theta: Floats, information: Floats) -> Flags:
        """The unbounded entries whose whole column is zero, as far as the likelihood can tell."""
        flags = np.zeros(self.size, dtype=bool)
        for t, places in self._correlated.items():
            span, columns = self.span(t), places.columns
            norms = np.bincount(columns, theta[span] ** 2)
            losses = np.bincount(columns, np.abs(information[span]) * theta[span] ** 2)
            is_zero = (norms < _SMALL_VARIANCE) & (losses < _NO_LOSS)
            flags[span] = (self.power[span] == 1) & is_zero[columns]
        return flags

    def complete(self, values: Floats, gradient: Floats, information: Floats, energy: Floats) -> None:
        """Turn derivatives in the entries of Lambda, the last coordinates, into entrywise ones, in place.

        `information` arrives as the Gram matrix of the directions ``dSigma a``, where a is the score of the
        effects and `energy` its sum of squares. Half of that is the average information. Scaling it by the
        ratio of the expected energy to the observed makes it Fisher's in a balanced design, whose step lands
        on the optimum from anywhere. Where Sigma is quadratic in an entry, the curvature that a negative
        slope in Sigma causes is added, so that a vanishing column converges quadratically.
        """
        tail = slice(len(gradient) - len(values), None)
        slope, energy = gradient[tail], energy[self.effect]
        is_diagonal = self._is_first & ~self.is_mapped if self._mapped else self._is_first
        variance_slope = np.divide(slope, 2 * values, out=np.zeros(len(values)), where=is_diagonal)
        curvatures = []
        for term, places in self._correlated.items():
            span = places.span
            # An entry's direction holds the scores of its whole column, so it outlasts one effect's.
            own = energy[span]
            np.maximum(own, _LEAST_ENERGY * own.max(), out=own, where=~self.squared[span])
            curvature_of = self._loading_curvature if term in self._reduced else _triangle_curvature
            variance_slope[span], curvature = curvature_of(
                places, values[span], slope[span], variance_slope[span]
            )
            curvatures.append((span, curvature))
        slopes = self.slopes(values)
        scale = slopes * average_to_expected(2 * variance_slope, energy)
        slope *= slopes
        information[tail] *= scale[:, None]
        information[:, tail] *= scale
        for span, curvature in curvatures:
            information[tail, tail][span, span] += curvature

    def _loading_curvature(
        self, places: _Places, values: Floats, slope: Floats, variance_slope: Floats
    ) -> tuple[Floats, Floats]:
        """As `_triangle_curvature`, for loadings, which reveal the slope in Sigma only along their columns.

        The slope in each effect's variance is read off its unique part, and else counts as zero.
        """
        alone, rows, columns = self.squared[places.span], places.rows, places.columns
        in_scale = np.bincount(columns, slope * values) / np.bincount(columns, values**2)
        in_variances = np.bincount(rows, variance_slope * alone).astype(float)
        return in_variances[rows], np.diag(np.maximum(-in_scale, 0)[columns] * ~alone)


def average_to_expected(excess: Floats, energy: Floats) -> Floats:
    """The factor on a variance's direction, given its observed `energy` and its excess over the expected."""
    return np.sqrt(np.maximum(1 - excess / (energy + 1e-200), 1e-4) / 2)


def _triangle_curvature(places: _Places, values: Floats, slope: Floats, _: Floats) -> tuple[Floats, Floats]:
    """For each entry of a triangular block, the slope in its effect's variance; and the added curvature.

    The slope in Sigma is the symmetric G for which `slope` is the lower triangle of ``2 G Lambda``. That
    triangle alone gives the lower triangle of the symmetric ``2 Lambda' G Lambda`` (Murray 2016).
    """
    rows, columns, paired = places[1:]
    root, inner = np.zeros((2, rows[-1] + 1, rows[-1] + 1))
    root[rows, columns], inner[rows, columns] = values, slope
    inner[rows, columns] = inner[columns, rows] = (root.T @ inner)[rows, columns]
    inverse = lapack.dtrtri(root, lower=True)[0]
    doubled = inverse.T @ inner @ inverse
    roots, vectors = eigen(doubled)
    vectors = vectors.take(rows, axis=0)
    return doubled.diagonal()[rows] / 2, (vectors * np.maximum(-roots, 0)) @ vectors.T * paired
