"""The cluster-robust covariance, with Bell and McCaffrey's (2002) corrections for few clusters.

With C the model's covariance and s_g the score of cluster g, the sandwich is ``C (sum s_g s_g') C``. A fit
follows its own data, so the scores are too small. In coordinates where the information is the identity, let
L_g be cluster g's share of it, its leverage. CR2 multiplies s_g by ``(I - L_g)^(-1/2)``, which makes the
sandwich of a linear model unbiased if that model is right.

A quantity with the gradient c then has the estimated variance ``sum (c' (I - L_g)^(-1/2) s_g)^2``. Its terms
have the covariance W: ``W_gg = c' L_g c``, and ``W_gh = -m_g' m_h`` for ``m_g = L_g (I - L_g)^(-1/2) c``.
Satterthwaite's degrees of freedom are ``(c' c)^2 / |W|^2``. Joint tests match the moments of Hotelling's
distribution in the same way (Tipton and Pustejovsky 2015).

What one cluster alone determines has no scatter between clusters, and so no robust variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.problem import Problem
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.clusters import Clusters, cluster_derivatives
from tlsmixed.numerics.whitening import covariance_root

_WHOLE = 1 - 1e-6  # the leverage of a cluster in a direction that it alone determines
_NO_INFORMATION = 1e-4  # as a share of the curvature that the model's covariance grants
#: The share of a variance that single clusters may hold. That share is taken from the model.
_MOST_UNSEEN = 0.1
_MOST_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A fit's robust covariance.

    Attributes
    ----------
    corrected, classical
        CR2, and the covariance of statsmodels and Stata, which is the sandwich times a count-based factor.
    design_effect
        The mean ratio of robust to model variance, over all directions.
    whitening
        It takes a gradient to the coordinates in which the information is the identity.
    unseen
        There, the sum of the projections on what single clusters determine.
    leverages, residuals, squares
        There, the stacks of L_g, of the maps from c to m_g, and of their squares. Only sums of products
        over a stack are needed, so a long one gives way to a short one with the same sums.
    """

    clusters: Clusters
    corrected: Floats
    classical: Floats
    design_effect: float
    whitening: Floats
    unseen: Floats
    leverages: Floats
    residuals: Floats
    squares: Floats

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        clusters: Clusters,
        x: Floats,
        nagq: Nagq,
        covariance: Floats,
        information: Floats,
        of_priors: Floats,
    ) -> Self:
        """From a fit's estimate, rule, covariance and information, and the priors' part of the last."""
        problem, count = likelihood.problem, len(clusters.levels)
        root = covariance_root(covariance)
        scores, shares = (np.nan_to_num(each) for each in cluster_derivatives(likelihood, clusters, x, nagq))
        shares = root.T @ _working_information(problem, clusters, shares, information) @ root
        shares = _matrix_function(shares, lambda roots: roots.clip(0))
        # What the priors determine, or nothing does, keeps the model's variance.
        kept = _matrix_function(root.T @ of_priors @ root, lambda roots: roots.clip(0))
        kept += _matrix_function(kept + shares.sum(axis=0), lambda roots: roots < _NO_INFORMATION)
        total = kept + shares.sum(axis=0)
        inward, whitening = (
            _matrix_function(total, lambda r: r**-0.5),
            root @ _matrix_function(total, np.sqrt),
        )

        roots, axes = np.linalg.eigh(inward @ shares @ inward)
        is_seen, scores = roots < _WHOLE, scores @ root @ inward
        leverages = _composed(axes, roots)
        # The scores sum to zero only at a maximum of the likelihood itself, and not under REML or priors.
        scores -= leverages @ scores.sum(axis=0)
        gains = is_seen / np.sqrt(np.where(is_seen, 1 - roots, 1))
        adjusted = np.einsum("gab,gb->ga", _composed(axes, gains), scores) @ whitening.T
        unseen, residuals = _composed(axes, ~is_seen).sum(axis=0), _composed(axes, roots * gains)
        of_model = root @ kept @ root.T + whitening @ unseen @ whitening.T
        corrected = adjusted.T @ adjusted + of_model

        rows = likelihood.frequencies.sum()
        coefficients = np.count_nonzero(problem.is_mean & (problem.lower < problem.upper))
        plain = scores @ whitening.T * np.sqrt(count / (count - 1) * (rows - 1) / max(rows - coefficients, 1))
        inverse = np.linalg.pinv(root)
        effect = float(np.trace(inverse @ corrected @ inverse.T)) / max(len(inverse), 1)
        stacks = map(_shortened, (_composed(axes, roots * is_seen), residuals, residuals @ residuals))
        return cls(clusters, corrected, plain.T @ plain + of_model, effect, whitening, unseen, *stacks)

    @property
    def most_df(self) -> float:
        return len(self.clusters.levels) - 1.0

    def covariance(self, calibration: str) -> Floats:
        """The covariance of the coordinates that goes with a fit's calibration."""
        return self.corrected if calibration == "auto" else self.classical

    def _whitened(self, jacobian: Floats) -> Floats:
        """Gradients of unit length, or NaN for what does not move."""
        whitened = np.where(self.whitening.any(axis=1), jacobian, 0.0) @ self.whitening
        with np.errstate(all="ignore"):
            return whitened / np.linalg.norm(whitened, axis=-1, keepdims=True)

    def is_unseen(self, jacobian: Floats) -> Flags:
        """Which quantities rest on what some cluster alone determines."""
        c = self._whitened(jacobian)
        return ((c @ self.unseen) * c).sum(axis=-1) > _MOST_UNSEEN

    def df(self, jacobian: Floats, calibration: str) -> Floats:
        """The degrees of freedom of the quantities whose gradients are the rows of `jacobian`."""
        if calibration != "auto":
            return np.full(len(jacobian), np.inf if calibration == "none" else self.most_df)
        size = 1 + _MOST_VALUES // (1 + max(self.residuals[:, :1].size, self.unseen.size))
        batches = np.split(self._whitened(jacobian), range(size, len(jacobian), size))
        with np.errstate(all="ignore"):
            return np.fmin(1 / np.concatenate([*map(self._spread, batches)]), self.most_df).clip(1)

    def _spread(self, c: Floats) -> Floats:
        """``|W|^2`` for each row of `c`."""
        own, squares = (np.einsum("gna,na->gn", c @ stack, c) for stack in (self.leverages, self.squares))
        m = (c @ self.residuals).swapaxes(0, 1)
        between = m @ m.mT if m.shape[1] < m.shape[2] else m.mT @ m
        return (own**2).sum(axis=0) - (squares**2).sum(axis=0) + (between**2).sum(axis=(1, 2))

    def joint_df(self, jacobian: Floats) -> float:
        """The degrees of freedom of the Wishart distribution that several quantities' covariance is like."""
        c, spread = np.linalg.qr(self._whitened(jacobian).T)[0].T, 0.0
        for stack, sign in ((self.leverages, 1), (self.squares, -1)):
            own = c @ stack @ c.T
            spread += sign * ((own**2).sum() + (np.trace(own, axis1=1, axis2=2) ** 2).sum())
        m = c @ self.residuals
        for first in m.swapaxes(0, 1):
            products = np.tensordot(first, m, (0, 0))
            spread += (products * (products + products.T)).sum()
        return min(len(c) * (len(c) + 1) / spread, self.most_df)


def _working_information(problem: Problem, clusters: Clusters, observed: Floats, whole: Floats) -> Floats:
    """The clusters' information, without the parts that are mostly noise in one cluster.

    Those are the entries between means, dispersions and random terms, and a term's own. The last is
    replaced by the cluster's share of the term's levels.
    """
    working = observed * (problem.is_mean == problem.is_mean[:, None]) * ~problem.is_theta
    working[:, problem.is_theta] = 0
    for t, term in enumerate(problem.terms):
        at = np.arange(problem.n_fixed, len(whole))[problem.covariance.span(t)]
        firsts = np.unique(problem.codes[term.grouping], return_index=True)[1]
        shares = np.bincount(clusters.codes[firsts], minlength=len(working)) / len(firsts)
        working[:, at[:, None], at] = shares[:, None, None] * np.nan_to_num(whole[at[:, None], at])
    return working


def _composed(axes: Floats, roots: Floats | Flags) -> Floats:
    return (axes * roots[..., None, :]) @ axes.mT


def _matrix_function(matrices: Floats, function: Callable[[Floats], Floats | Flags]) -> Floats:
    roots, axes = np.linalg.eigh(matrices)
    return _composed(axes, function(roots))


def _shortened(stack: Floats) -> Floats:
    """A stack with the same sums of products of entries, and no more matrices than one has entries."""
    if not 0 < stack[0].size < len(stack):
        return stack
    return np.reshape(np.linalg.qr(stack.reshape(len(stack), -1), mode="r"), (-1, *stack.shape[1:]))
