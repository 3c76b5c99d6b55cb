"""Each site's *tilted* density: its likelihood times its cavity.

The likelihood is evaluated once at each node, and a sweep only weighs the nodes by the new cavity. Their
error is measured each time, as in `integrand`, and a site whose nodes no longer suffice gets new ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine import corners
from tlsmixed.engine.forest import ranges
from tlsmixed.engine.integration import loops, site_loops
from tlsmixed.engine.integration.integrand import STILL_ACCURATE, Integrand, allowance
from tlsmixed.engine.integration.nodes import starts_of
from tlsmixed.engine.integration.placement import NARROW, TooRoughError, can_fold, place_in_runs
from tlsmixed.engine.integration.site_nodes import SiteNodes, flattened, hermite_nodes, regrouped
from tlsmixed.engine.integration.sites import Cavities, SiteMoments
from tlsmixed.engine.joint_density import Joint
from tlsmixed.numerics import stacks

#: The Gauss-Hermite rules that are tried before nodes are placed, and their errors when new and when kept.
_HERMITE, _HERMITE_ERROR, _HERMITE_KEPT = (11, 16, 23), STILL_ACCURATE / 10, STILL_ACCURATE / 3
#: The most numbers that are kept of the kernel's output, and of the tables. The rest are worked out again.
_MOST_KEPT, _MOST_TABULATED = 4e6, 8e6
#: The share of the slope's mean square that its mean may have. Under an exact rule it has none.
_ONE_SIDED = 0.01
_BATCH = 64  # blocks that are weighed together


class _Block:
    """Some sites' nodes with their rows, and the likelihood there."""

    def __init__(self, integrand: Integrand, nodes: SiteNodes, table: Floats | None = None) -> None:
        self._integrand, self.nodes, forest = integrand, nodes, integrand.forest
        homes = (nodes.sites + 1) * forest.height - 1
        counts = forest.row_counts[homes]
        self.rows = forest.row_order[ranges(forest.row_starts[homes], counts)]
        self.owner, self.firsts = np.repeat(np.arange(len(homes)), counts), starts_of(counts)[:-1]
        self.has_single_rows = len(self.rows) == len(homes)
        self.out: Floats | None = None
        self.kept_table: Floats | None = table if table is not None else self.evaluate()

    @property
    def table(self) -> Floats:
        if self.kept_table is not None:
            return self.kept_table
        table, self.out = self.evaluate(), None
        return table

    def of_rows(self, of_sites: Floats) -> Floats:
        return of_sites if self.has_single_rows else of_sites.take(self.owner, axis=-1)

    def evaluate(self) -> Floats:
        """The table. This also sets `out`, the kernel's output up to the Hessian, by nodes by rows."""
        joint, s = self._integrand.joint, self.of_rows(self.nodes.s)
        pair_rows, random, count = joint.problem.pair_rows, joint.random, s.shape[1]
        eta = np.tile(self._integrand.fixed.take(self.rows, axis=1), count)
        for k, shifts in zip(random, s, strict=True):
            eta[k] += shifts.ravel()
        out = self._integrand.outputs(eta, np.tile(joint.columns.take(self.rows, axis=1), count))
        self.out = out[: pair_rows.max() + 1].reshape(-1, *s.shape[1:])
        sources = np.append(1 + random, pair_rows[random[:, None], random])
        table = np.zeros((loops.SLOPES + len(sources), *self.nodes.log_width.shape))
        table[loops.HEIGHT] = self.nodes.log_width
        site_loops.tabulate(self.out, sources, self.owner, s, table)
        return table

    def standardised(self, centre: Floats, root: Floats) -> tuple[Floats, Floats]:
        """The nodes' v for ``s = centre + root v``, and these sites' roots. Sites are on the last axis."""
        own = root.take(self.nodes.sites, axis=-1)
        return site_loops.standardise(self.nodes.s, centre.take(self.nodes.sites, axis=-1), own), own

    def weigh(self, centre: Floats, root: Floats, measures: bool) -> tuple[Floats, Floats, Floats]:
        """Set the nodes' `weights` under a cavity, for `site_loops.moments`. Its sums start with the logs."""
        (v, own), table = self.standardised(centre, root), self.table
        logs, top = site_loops.log_weights(table, v)
        self.weights = np.exp(logs, out=logs)
        means, covariances, sums = site_loops.moments(table, v, own, self.weights, measures)
        sums[:, 0] = top + np.log(sums[0, 0])
        return means, covariances, sums

    def part(self, kept: Flags) -> "_Block":
        if kept.all():
            return self
        block = _Block(self._integrand, self.nodes.part(kept), self.table.compress(kept, axis=-1))
        block.weights = self.weights.compress(kept, axis=-1)
        block.kept_table = None if self.kept_table is None else block.kept_table
        return block


class Averages(NamedTuple):
    """Expectations under the tilted densities.

    Attributes
    ----------
    rows
        Those of the kernel's output, of which the Hessian counts only together with `information`.
    slopes
        The regression of each row's scores on its s, as (predictors, size of s, rows).
    information
        What must be added to the information in the coefficients that `rows` give.
    """

    rows: Floats
    slopes: Floats
    information: Floats


class Tilted:
    """The sites of one shard at one value of the coefficients. They try the given `nodes` first."""

    def __init__(self, joint: Joint, beta: Floats, nodes: Sequence[SiteNodes] = ()) -> None:
        _, self._of_row, forest = joint.shard.sites
        fixed = joint.predictors(beta)
        self._joint, self._integrand = joint, Integrand(joint, forest, fixed, fixed[None, :0])
        self._size, self._row_counts = forest.height, forest.row_counts[forest.height - 1 :: forest.height]
        self._outputs_made, self._tabulated, self._is_regrouped = 0, 0, True
        self._blocks = self._evaluated(nodes)

    @property
    def nodes(self) -> list[SiteNodes]:
        """What was last used, for the next evaluation to try first."""
        nodes = [block.nodes for block in self._blocks]
        return nodes if self._is_regrouped else regrouped(nodes, self._row_counts)

    def _evaluated(self, nodes: Sequence[SiteNodes]) -> list[_Block]:
        blocks = []
        for each in nodes:
            blocks.append(block := _Block(self._integrand, each))
            self._outputs_made += 0 if block.out is None else block.out.size
            self._tabulated += block.table.size
            block.out = block.out if self._outputs_made < _MOST_KEPT else None
            block.kept_table = block.kept_table if self._tabulated < _MOST_TABULATED else None
        return blocks

    def moments(self, cavities: Cavities, has_moved: bool = True) -> SiteMoments | None:
        """None if some site has no integral, or no rule for it is affordable.

        Unless a cavity `has_moved` much since the last call, the nodes are taken to be as accurate as then.
        """
        size, count = self._size, len(self._row_counts)
        self._cavities, self._cavity = cavities, (cavities.centre.T.copy(), _sites_last(cavities.root))
        self._found = np.empty((1 + 2 * size * (1 + size), count))
        is_stale = np.full(count, has_moved)
        if has_moved:
            self._blocks = self._accurate(self._blocks, is_stale)
        else:
            for batch in _batches(self._blocks):
                self._weigh(batch, False)
        if is_stale.any():
            self._is_regrouped = False
            self._try_hermite(is_stale)
        if is_stale.any():
            try:
                self._place(np.flatnonzero(is_stale))
            except TooRoughError:
                return None
        logs, means, covariances = (
            self._found[0],
            self._found[1 : 1 + 2 * size].T,
            self._found[1 + 2 * size :],
        )
        log_det = np.log(cavities.root.diagonal(axis1=1, axis2=2)).sum()
        value = float(logs.sum() - log_det - size * count * np.log(2 * np.pi) / 2)
        covariances = covariances.reshape(size, 2 * size, count).transpose(2, 0, 1)
        self._moments = SiteMoments(
            value, means[:, :size], means[:, size:], covariances[..., :size], covariances[..., size:]
        )
        return self._moments if np.isfinite(value) else None

    def forget_cavities(self) -> None:
        """Free what belongs to the latest `moments`, to make room for the next cavities."""
        del self._cavities, self._cavity, self._found, self._moments

    def _weigh(self, blocks: Sequence[_Block], measures: bool) -> Floats:
        """Note the moments of these blocks' sites, and return their sums."""
        weighed = zip(*(block.weigh(*self._cavity, measures) for block in blocks), strict=True)
        means, covariances, sums = (np.concatenate(each, axis=-1) for each in weighed)
        sites, logs = np.concatenate([block.nodes.sites for block in blocks]), sums[0, 0]
        for row, own in zip(self._found, (logs, *means, *covariances.reshape(-1, len(sites))), strict=True):
            row[sites] = own
        return sums

    def _with_errors(self, blocks: Sequence[_Block]) -> Iterator[tuple[_Block, Floats]]:
        """Weigh these blocks, and give each with its sites' errors."""
        for batch in _batches(blocks):
            sums = self._weigh(batch, True)
            errors = np.max(
                [self._integrand.errors(depth, each, each) for depth, each in enumerate(sums)], axis=0
            )
            # Far from all the nodes the slope is steep, which would otherwise excuse any error as rounding.
            errors[(sums[:, 2] ** 2 > _ONE_SIDED * sums[:, 4]).any(axis=0)] = np.inf
            ends = accumulate((len(block.firsts) for block in batch), initial=0)
            yield from zip(batch, (errors[first:end] for first, end in pairwise(ends)), strict=True)

    def _accurate(self, blocks: Sequence[_Block], is_stale: Flags, most: float = np.inf) -> list[_Block]:
        """The blocks without the sites that err by more than is allowed, or than `most`, which stay stale."""
        accurate = []
        for block, errors in self._with_errors(blocks):
            if (kept := errors <= np.minimum(block.nodes.allowed, most)).any():
                accurate.append(block.part(kept))
                is_stale[accurate[-1].nodes.sites] = False
        return accurate

    def _try_hermite(self, is_stale: Flags) -> None:
        """A tilted density has nearly the moments of its s, so it is often close to that normal density."""
        if self._size > 1 or self._joint.shard.has_corners:
            return
        cavities = self._cavities
        mean, sd = cavities.mean[:, 0], np.sqrt(cavities.covariance[:, 0, 0])
        suits = sd > NARROW * cavities.root[:, 0, 0] * can_fold(self._joint)
        for count in _HERMITE:
            if len(sites := np.flatnonzero(is_stale & suits)):
                nodes = hermite_nodes(sites, mean[sites], sd[sites], count)
                nodes.allowed[:] = _HERMITE_KEPT
                blocks = self._evaluated(regrouped([nodes], self._row_counts))
                del nodes
                self._blocks += self._accurate(blocks, is_stale, _HERMITE_ERROR)

    def _place(self, sites: Integers) -> None:
        cavities, random, size = self._cavities, self._joint.random, self._size
        fixed = self._integrand.fixed.copy()
        loads = np.zeros((size, *fixed.shape))
        fixed[random] += cavities.centre[self._of_row].T
        loads[:, random] = cavities.root[self._of_row].T
        guess = stacks.solve(cavities.root, (cavities.mean - cavities.centre)[..., None]).ravel()
        placed = place_in_runs(replace(self._integrand, fixed=fixed, loads=loads), sites * size, guess)
        nodes = [each for _, run in placed for each in flattened(run, cavities.centre, cavities.root)]
        for block, errors in self._with_errors(self._evaluated(regrouped(nodes, self._row_counts))):
            block.nodes.allowed[:] = allowance(errors)
            self._blocks.append(block)

    def _outputs(self) -> Iterator[tuple[_Block, Floats, Floats]]:
        """Each block with the kernel's output and its weights, by nodes by rows."""
        for block in self._blocks:
            if not (was_kept := block.out is not None):
                block.evaluate()
            assert block.out is not None
            out, block.out = block.out, block.out if was_kept else None
            yield block, out, block.of_rows(block.weights)

    def scores(self) -> Floats:
        """Each row's expected score in each predictor, under the cavities of the latest `moments`."""
        scores = np.empty(self._integrand.fixed.shape)
        for block, out, weights in self._outputs():
            scores[:, block.rows] = np.einsum("pkr,kr->pr", out[1 : 1 + len(scores)], weights)
        return scores

    def averages(self) -> Averages:
        """Under the cavities of the latest `moments`.

        What a site's s does not explain of its scores' variance is lost to the information.
        """
        joint, cavities, moments = self._joint, self._cavities, self._moments
        problem, (count, n) = joint.problem, self._integrand.fixed.shape
        root = stacks.product(cavities.root, stacks.cholesky(moments.covariance))
        tilted = (cavities.centre + stacks.times(cavities.root, moments.mean)).T.copy(), _sites_last(root)
        rows, slopes = np.empty((problem.pair_rows.max() + 1, n)), np.empty((count, self._size, n))
        information = np.zeros((problem.n_fixed,) * 2)
        for block, out, weights in self._outputs():
            means, white = np.einsum("pkr,kr->pr", out[1:], weights), block.standardised(*tilted)[0]
            scores, white = out[1 : 1 + count] - means[:count, None], block.of_rows(white)
            if joint.shard.has_corners:
                self._bend_by_parts(block, out, weights, means)
            own = np.einsum("pkr,dkr->pdr", scores, weights * white)
            scores -= np.einsum("pdr,dkr->pkr", own, white)
            if block.has_single_rows:
                for a, weighted in enumerate(scores * weights):
                    means[problem.pair_rows[a, a:] - 1] += np.einsum("pkr,kr->pr", scores[a:], weighted)
            else:
                information -= _variance_in_coefficients(joint, block, scores * np.sqrt(weights))
            rows[1:, block.rows], slopes[..., block.rows] = means, own
        return Averages(rows, stacks.solve(root[self._of_row].mT, slopes.T).T, information)

    def _bend_by_parts(self, block: _Block, out: Floats, weights: Floats, means: Floats) -> None:
        """Give the Hessian's `means` the curvature of a corner, as `Expectations` does."""
        (k,), places = self._joint.random, self._joint.problem.pair_rows - 1
        v, root = block.standardised(*self._cavity)
        slope = block.of_rows(block.table[loops.SLOPES] - v[0] / root[0])
        by_parts = -np.einsum("pkr,kr->pr", out[1 : 1 + len(places)], weights * slope)
        corner = (by_parts - means[places[k]]) * (block.of_rows(root[0]) > corners.LEAST_LOAD)
        means[places[k]] += corner
        corners.add_curvature(means, corner, k, places)

    def cumulants(self) -> tuple[Floats, Floats, Floats]:
        """The variance, skewness and excess kurtosis of each site's v, along each of its axes in turn."""
        moments = self._moments
        variance, powers = moments.covariance.diagonal(axis1=1, axis2=2), np.empty((2, *moments.mean.T.shape))
        for block in self._blocks:
            sites = block.nodes.sites
            centred = block.standardised(*self._cavity)[0] - moments.mean[sites].T[:, None]
            cubes = block.weights * centred * centred * centred
            powers[..., sites] = cubes.sum(axis=1), (cubes * centred).sum(axis=1)
        skewness, kurtosis = powers[0].T / variance**1.5, powers[1].T / variance**2 - 3
        return variance.ravel(), skewness.ravel(), kurtosis.ravel()


def _batches(blocks: Sequence[_Block]) -> list[Sequence[_Block]]:
    return [blocks[first : first + _BATCH] for first in range(0, len(blocks), _BATCH)]


def _sites_last(stack: Floats) -> Floats:
    return np.ascontiguousarray(stack.transpose(1, 2, 0))


def _variance_in_coefficients(joint: Joint, block: _Block, deviations: Floats) -> Floats:
    """The sum over sites of the covariance of their scores, from each row's weighted `deviations`."""
    columns = zip(joint.shard.design.take(block.rows, axis=1), joint.problem.owners, strict=True)
    scores = np.array([np.add.reduceat(x * deviations[k], block.firsts, axis=1).ravel() for x, k in columns])
    return scores @ scores.T
