"""Solve with the H of large crossed factors, and estimate its log determinant, without factoring it.

An `incomplete` factor L leaves a matrix T with a unit diagonal, so ``log det H`` is ``log det(L L')`` plus
the trace of ``g(T) = log T - T + I``. That small remainder is estimated as the sum of ``z' g(T) z`` over some
*probes* z, by Lanczos quadrature. The probes do not change with the parameters, so the estimate is a smooth
function of H. What stands in for the inverse is that function's exact gradient, so searches, profiles and
rules of integration see one consistent likelihood.

Factors with few levels can form a *border*, which is eliminated last and exactly, by a solve for each latent.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular

from tlsmixed.arrays import Floats, Indices, Integers
from tlsmixed.engine.linalg.cholesky import Cholesky, Pattern
from tlsmixed.engine.linalg.incomplete import IncompleteFactor, IncompletePattern, add_outer
from tlsmixed.engine.linalg.lanczos import Krylov
from tlsmixed.numerics import dense, lanes

# The relative residuals of solves and of the probes' spaces. The log determinant errs by the square.
_SOLVED, _SPANNED = 1e-11, 1e-8
#: The most latents outside the head for which one exact factorisation gives what is reported.
_MOST_EXACT = 8_000


def remainder(roots: Floats) -> Floats:
    """g at some eigenvalues of T."""
    return np.log(roots) - (roots - 1)


def _divided_differences(roots: Floats) -> Floats:
    """``(g(a) - g(b)) / (a - b)`` for each pair of roots, which is the derivative of g of a matrix."""
    ratios = roots[:, :, None] / roots[:, None] - 1
    slopes = np.divide(np.log1p(ratios), ratios, out=np.ones(ratios.shape), where=ratios != 0)
    return slopes / roots[:, None] - 1


def _nest_size(rows: Integers, columns: Integers, factors: Sequence[Integers]) -> int:
    """The latents of as many of the first factors as are each nested in the next."""
    begin, end = 0, factors[0].size
    for within, around in pairwise(factors):
        is_between = (begin <= columns) & (columns < end) & (end <= rows) & (rows < end + around.size)
        if np.count_nonzero(is_between) > within.size * around.shape[1]:
            break
        begin, end = end, end + around.size
    return end


class IterativePattern:
    """A matrix with entries at ``(rows, columns)``, as for a `Pattern`, whose latents belong to `factors`.

    Each factor is an array of levels by latents, and the largest comes first. Those after the first `inner`
    are the border. The attributes are set by `solver_choice`.

    Attributes
    ----------
    probes
        Bundles on the tail.
    work, noise
        The predicted work of an evaluation, and the SD that the probes gave the log likelihood in a trial.
    """

    probes: list[Floats]
    work: float
    noise: float

    def __init__(self, rows: Integers, columns: Integers, factors: Sequence[Integers], inner: int) -> None:
        #: The latent in each place, and the place of each latent.
        self.order = np.concatenate([each.ravel() for each in factors])
        self.places = np.argsort(self.order)
        ends = self.places[rows], self.places[columns]
        rows, columns = np.maximum(*ends), np.minimum(*ends)
        levels = np.concatenate([np.repeat(each[:, 0], each.shape[1]) for each in factors[:inner]])
        self.incomplete = IncompletePattern(
            rows, columns, levels, _nest_size(rows, columns, factors[: inner - 1])
        )
        self.positions = rows.astype(np.uint32), columns.astype(np.uint32)
        self.in_border = np.flatnonzero(rows >= len(levels))
        #: Whether one exact factorisation is affordable, though one for each step of a search is not.
        self.may_factor_once = len(self.order) - self.incomplete.head <= _MOST_EXACT

    def factor(self, entries: Floats) -> "Iterative":
        return Iterative(self, entries)


class Iterative:
    """What takes the place of a `Cholesky`. `definite` turns false as soon as any product shows that."""

    def __init__(self, pattern: IterativePattern, entries: Floats) -> None:
        self.pattern, self.incomplete = pattern, IncompleteFactor(pattern.incomplete, entries)
        self.definite, self._of_border = self.incomplete.definite, entries[pattern.in_border]
        self._entries = entries if pattern.may_factor_once else None

    def pivots(self) -> Floats:
        """Those of the incomplete factor, for the latents before the border's first."""
        pivots, places = self.incomplete.pivots(), self.pattern.places
        return pivots[places[: np.argmax(np.append(places, len(pivots)) >= len(pivots))]]

    def space(self, starts: Floats, tolerance: float = _SPANNED) -> Krylov:
        """The Krylov spaces of T from a bundle."""
        space = Krylov(self.incomplete.times, starts, tolerance)
        self.definite &= space.definite
        return space

    def _solve_inside(self, sides: Floats) -> Floats:
        """Overwrite rows on the latents within the border. Negative curvature counts as positive."""
        for k, bundle in enumerate(lanes.bundled(sides)):
            self.incomplete.forward(bundle)
            if self.incomplete.definite:
                tail = bundle[self.pattern.incomplete.head :]
                space = self.space(tail, _SOLVED)
                tail[:] = space.applied(1 / np.abs(space.roots))
            self.incomplete.backward(bundle)
            own = sides[k * lanes.WIDTH : (k + 1) * lanes.WIDTH]
            own[:] = bundle[:, : len(own)].T
        return sides

    @cached_property
    def _border(self) -> tuple[Floats, float]:
        """Y, such that the border adds ``Y' Y`` to the inverse, and its part of the log determinant."""
        pattern, size = self.pattern, self.pattern.incomplete.size
        rows, columns = (each[pattern.in_border] for each in pattern.positions)
        strip = np.zeros((len(pattern.order) - size, len(pattern.order)))
        if not len(strip):
            return strip, 0.0
        strip[rows - size, columns] = self._of_border
        solved = self._solve_inside(strip[:, :size].copy())
        if not dense.factor(root := np.asfortranarray(strip[:, size:] - strip[:, :size] @ solved.T)):
            self.definite, root = False, np.eye(len(strip))
        strip[:, :size], strip[:, size:] = -solved, np.eye(len(strip))
        return solve_triangular(root, strip, lower=True, check_finite=False), 2 * np.log(
            root.diagonal()
        ).sum()

    def solve(self, sides: Floats) -> Floats:
        """Overwrite each row of `sides` with its solution."""
        pattern, border = self.pattern, self._border[0]
        ordered, size = sides.take(pattern.order, axis=1), pattern.incomplete.size
        solved = ordered @ border.T @ border
        solved[:, :size] += self._solve_inside(ordered[:, :size])
        return solved.take(pattern.places, axis=1, out=sides)

    def _beyond_factor(self, rows: Indices, columns: Indices) -> tuple[float, Floats, Floats]:
        """What the probes and the border add to the log determinant of ``L L'``, with its gradient.

        That is in H, at these places, while L is held; and in the tail's blocks of L.
        """
        incomplete, blocks, (border, log_det) = self.incomplete, self.pattern.incomplete.blocks, self._border
        in_entries, in_blocks = np.zeros(len(rows)), np.zeros(len(blocks[0]))
        for probes in self.pattern.probes:
            if not (self.definite and (space := self.space(probes)).definite):
                return np.nan, in_entries + np.nan, in_blocks
            log_det += (space.loads**2 * remainder(space.roots)).sum()
            for weights, tail in _gradient_in_t(space):
                whole, product = incomplete.extended(tail)
                add_outer(in_blocks, *blocks, whole[-len(tail) :], -2 * weights, product)
                if len(border):
                    whole = np.concatenate([whole, lanes.zeros(len(border))])
                add_outer(in_entries, rows, columns, whole, weights, whole)
        for bundle in lanes.bundled(border):
            add_outer(in_entries, rows, columns, bundle, np.ones(lanes.WIDTH), bundle)
        return log_det, in_entries, in_blocks

    @cached_property
    def _determinant(self) -> tuple[float, Floats]:
        """The estimate of the log determinant, and its gradient."""
        log_det, inverse, in_blocks = self._beyond_factor(*self.pattern.positions)
        self.incomplete.add_gradient(inverse, in_blocks)
        return log_det + np.log(self.incomplete.pivots()).sum(), inverse

    @property
    def log_det(self) -> float:
        return self._determinant[0]

    def inverse(self) -> Floats:
        """An estimate of the inverse at the entries of the matrix."""
        return self._determinant[1]

    def _exact(self) -> Cholesky:
        assert self._entries is not None
        rows, columns = (each.astype(np.intp) for each in self.pattern.positions)
        return Pattern(len(self.pattern.order), rows, columns).factor(self._entries)

    def best_inverse(self) -> Floats:
        """The inverse itself, if affordable. The probes' errors cancel in sums, but not in one entry."""
        return (self._exact() if self.pattern.may_factor_once else self).inverse()

    @cached_property
    def error(self) -> float:
        """That of the `log_det`, or NaN if finding it is not affordable."""
        return self.log_det - self._exact().log_det if self.pattern.may_factor_once else np.nan

    def inverse_apart(self, rows: Integers, columns: Integers) -> Floats:
        """An estimate for latents of different factors that share no entry, where L adds nothing."""
        return self._beyond_factor(*(self.pattern.places[at].astype(np.uint32) for at in (rows, columns)))[1]


def _gradient_in_t(space: Krylov) -> list[tuple[Floats, Floats]]:
    """The gradient of ``z' g(T) z`` in T, as the weights w and bundles y of a sum of a few ``w y y'``."""
    loads = space.loads
    weights, vectors = np.linalg.eigh(loads[:, :, None] * _divided_differences(space.roots) * loads[:, None])
    order = np.argsort(-np.abs(weights))
    weights = np.take_along_axis(weights, order, 1)
    count = max(1, np.count_nonzero(np.abs(weights).max(axis=0) > _SPANNED * (loads**2).sum(axis=1).min()))
    bundles = space.combined(np.take_along_axis(vectors, order[:, None, :count], 2))
    return list(zip(np.ascontiguousarray(weights.T), bundles, strict=False))
