"""Integrate over a forest, with the conditional expectations that the gradient and the Hessian need.

Nodes from an earlier evaluation are kept for as long as they are accurate enough. So near a maximum the rule
is fixed, and the likelihood is exactly smooth.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine import corners
from tlsmixed.engine.forest import ranges
from tlsmixed.engine.integration import loops
from tlsmixed.engine.integration.integrand import CompressedDirections, Directions, Integrand, allowance
from tlsmixed.engine.integration.nodes import NodeLevel, Nodes, joined, part, runs, under
from tlsmixed.engine.integration.placement import BLOCK, TooRoughError, place_in_runs

#: A part's work grows with the square of its directions, so with compressed ones parts are smaller.
_COMPRESSED_BLOCK = BLOCK // 3


class Placed(NamedTuple):
    """Nodes, and by root the error in tolerances that they may have."""

    nodes: Nodes
    allowed: Floats


class Expectations:
    """The log of the integral, and moments given the data.

    Attributes
    ----------
    placed
        What was used, for the next evaluation to try first.
    scores
        For each entry of Lambda and each root, the expected score.
    variance
        The covariance of the scores.
    rows, mixed
        The expectation of the kernel's output, and of the second derivatives in each entry of Lambda and any
        direction up to it.
    """

    def __init__(
        self,
        integrand: Integrand,
        directions: Directions | CompressedDirections,
        guess: Floats,
        earlier: Placed | None,
    ) -> None:
        self._integrand, self._directions = integrand, directions
        forest, count = integrand.forest, len(directions.owners)
        self.value, self.scores = 0.0, np.zeros((len(directions.depths), len(forest.parent)))
        self.variance, self.mixed = np.zeros((count, count)), np.zeros((len(directions.depths), count))
        self.rows = np.zeros((len(integrand.joint.problem.derivative_rows), len(forest.home)))
        self._sums = np.zeros((len(forest.parent), loops.POWERS + forest.height + count))
        self._in_sums = loops.POWERS + forest.height + np.arange(count)

        pieces, roots, allowed = [], forest.roots, np.zeros(len(forest.parent))
        if earlier:
            allowed, nodes = earlier.allowed.copy(), earlier.nodes
            stale = ~(self._add(nodes, allowed) < np.inf)
            roots = nodes[0].latent[stale]
            pieces.append(under(nodes, np.flatnonzero(~stale)) if len(roots) else nodes)
        try:
            for run, nodes in place_in_runs(integrand, roots, guess) if len(roots) else ():
                pieces.append(nodes)
                allowed[run] = allowance(self._add(nodes, None))
        except TooRoughError:
            self.value, self.placed = np.nan, Placed([], allowed)
            return
        self.placed = Placed(joined(pieces, [len(each[0].latent) for each in pieces]), allowed)

    @property
    def mean(self) -> Floats:
        return self._sums[:, 0]

    @property
    def with_scores(self) -> Floats:
        """The covariance of each latent with the score in each direction."""
        return self._sums[:, loops.POWERS + self._integrand.forest.height :]

    def with_ancestors(self) -> Floats:
        """The covariance of each latent with its ancestor of each depth, itself included."""
        forest = self._integrand.forest
        covariances = self._sums[:, loops.POWERS :][:, : forest.height].copy()
        latents = np.arange(len(forest.parent))
        covariances[latents, forest.depth] = self._sums[:, 1]
        ancestors = latents
        while len(latents):
            covariances[latents, forest.depth[ancestors]] -= self.mean[latents] * self.mean[ancestors]
            goes_on = forest.parent[ancestors] >= 0
            latents, ancestors = latents[goes_on], forest.parent[ancestors[goes_on]]
        return covariances

    def _add(self, nodes: Nodes, allowed: Floats | None) -> Floats:
        """Add the trees whose error is within what their root is `allowed`. Returns each error, or inf."""
        roots = np.arange(len(nodes[0].latent))
        pairs, row_counts = np.zeros(len(roots)), self._integrand.forest.row_counts
        for level in nodes:
            roots = roots[level.parent]
            pairs += np.bincount(roots, row_counts[level.latent] * level.sizes, len(pairs))
            roots = roots if level is nodes[-1] else np.repeat(roots, level.sizes)
        most = BLOCK if isinstance(self._directions, Directions) else _COMPRESSED_BLOCK
        return np.concatenate([self._add_part(part(nodes, *each), allowed) for each in runs(pairs, most)])

    def _directions_of(self, nodes: Nodes) -> tuple[Directions, Integers | slice]:
        """The directions that move the rows under some nodes, and their places among all."""
        if isinstance(self._directions, Directions):
            return self._directions, slice(None)
        forest, latents = self._integrand.forest, np.unique(np.concatenate([each.latent for each in nodes]))
        return self._directions.of_rows(
            forest.row_order[ranges(forest.row_starts[latents], forest.row_counts[latents])]
        )

    def _add_part(self, nodes: Nodes, allowed: Floats | None) -> Floats:
        integrand, (directions, places) = self._integrand, self._directions_of(nodes)
        scores, in_sums = integrand.n_slopes, self._in_sums[places]
        variance, mixed = np.zeros((len(in_sums),) * 2), np.zeros((len(self.mixed), len(in_sums)))
        outputs, jets = zip(*(integrand.evaluate(level, directions) for level in nodes), strict=True)
        totals = np.zeros((len(jets[0]), len(nodes[0].latent)))
        upwards = reversed(list(zip(nodes, jets, (totals, *jets), strict=False)))
        shares = [integrand.integrate(*each) for each in upwards][::-1]
        stale = np.zeros(len(nodes[0].latent), dtype=bool)
        if allowed is not None:
            stale = ~((totals[loops.ERROR] <= allowed[nodes[0].latent]) & np.isfinite(totals[loops.HEIGHT]))
        self.value += totals[loops.HEIGHT, ~stale].sum()
        self.scores[:, nodes[0].latent] = totals[len(totals) - len(self.scores) :]

        # A node's score is centred within its integral. With those of its ancestors, it is centred overall.
        weights, centred = 1.0 - stale, None
        for level, out, jet, share in zip(nodes, outputs, jets, shares, strict=True):
            parent, own = np.repeat(level.parent, level.sizes), jet[scores:]
            weights = weights[parent] * share
            variance += (own * weights) @ own.T
            joint = integrand.joint
            if joint.shard.has_corners and integrand.forest.height == len(joint.random) == 1:
                self._bend_by_parts(level, directions, out, jet[loops.SLOPES] - level.u, weights)
            loops.add_averages(
                *integrand.pairs(level),
                weights,
                joint.problem.pair_rows,
                *directions,
                out,
                self.rows,
                mixed,
            )
            centred = own if centred is None else own + centred.take(parent, axis=1)
            loops.add_moments(
                level.latent, level.above, level.starts, level.u, weights, centred, in_sums, self._sums
            )
        self.variance[places if isinstance(places, slice) else np.ix_(places, places)] += variance
        self.mixed[:, places] += mixed
        return np.where(stale, np.inf, totals[loops.ERROR])

    def _bend_by_parts(
        self, level: NodeLevel, directions: Directions, out: Floats, slope: Floats, weights: Floats
    ) -> None:
        """Replace the second derivatives in the one random predictor by what has the same expectations.

        With s a row's score and h the log integrand, whose `slope` is given, ``E[u^p ds/du]`` is
        ``-E[u^p s dh/du + p u^(p - 1) s]``. The first part goes into `out`, and the second into `mixed`.
        What this gains is a corner's curvature.
        """
        integrand, (values, owners, depths) = self._integrand, directions
        forest, (k,), places = integrand.forest, integrand.joint.random, integrand.joint.problem.pair_rows
        counts = forest.row_counts[level.latent]
        sizes = np.repeat(level.sizes, counts)
        row = np.repeat(forest.row_order[ranges(forest.row_starts[level.latent], counts)], sizes)
        node, load = ranges(np.repeat(level.starts[:-1], counts), sizes), integrand.loads[0, k, row]
        pairs = np.flatnonzero((np.abs(load) > corners.LEAST_LOAD) & (weights[node] > 0))
        row, node, ratios = row[pairs], node[pairs], out[1 : 1 + len(places), pairs] / load[pairs]

        def expected(terms: Floats) -> Floats:
            return np.array([np.bincount(row, each, len(forest.home)) for each in terms * weights[node]])

        own, curvatures = np.ix_(places[k], pairs), -ratios * slope[node]
        corner, out[own] = expected(curvatures - out[own]), curvatures
        corners.add_curvature(self.rows, corner, k, places)

        plain = len(owners) - len(depths)
        entries = values[plain:] * (depths == 0)
        self.mixed[:, :plain] -= entries @ (values[:plain] * expected(ratios)[owners[:plain]]).T
        self.mixed[:, plain:] -= 2 * np.tril((entries * expected(ratios[[k]] * level.u[node])) @ entries.T)
