"""The normal likelihood that stands for each level's rows in `effect_loops`, from Laplace's approximation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.link_scale import LinkScale
from tlsmixed.bayes.sampler.residual_rows import residual_block
from tlsmixed.engine.conditional import Conditional
from tlsmixed.likelihood.blocks import Block
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.recursion import Recursion

# A group follows the effects of smaller ones while that takes at most this many products a row, or in all.
_PRODUCTS_A_ROW, _FREE_PRODUCTS = 30, 30_000
# A variance or an SD below this share of the usual one counts as zero.
_NEGLIGIBLE = 1e-6


class EffectGroup(NamedTuple):
    """The blocks of random effects that share their levels.

    Attributes
    ----------
    width
        The latent variables of one level.
    curvature, potential
        W, as (effects, effects, levels). r, as (effects, levels, terms): its derivatives in the coefficients
        and in the effects of any earlier groups that it follows, and last the constant.
    basis
        A root of the known covariance between levels, whose columns then take the place of the levels.
    recursion
        How the levels inherit their effects, if their covariance has that form. There is then no `basis`.
    """

    terms: tuple[int, ...]
    width: int
    curvature: Floats
    potential: Floats
    basis: Floats | None
    recursion: Recursion | None


def joint_root(blocks: Sequence[Block], y: Numeric) -> Numeric:
    """Lambda for the effects of some blocks together, in the user's units, at one point."""
    return block_diag(*(block.structure.root(y[None, block.span])[0] for block in blocks))


def effect_groups(scale: LinkScale, conditional: Conditional, y: Floats) -> tuple[EffectGroup, ...]:
    """All blocks but the residual, in groups from the smallest up. `conditional` describes them at `y`."""
    likelihood = scale.likelihood
    shared: dict[object, list[int]] = {}
    for term, block in enumerate(likelihood.blocks):
        if block is not residual_block(likelihood):
            shared.setdefault(block.design.group if block.design.known is None else term, []).append(term)

    def size(terms: Sequence[int]) -> int:
        return sum(conditional.places[term].size for term in terms)

    budget = max(_PRODUCTS_A_ROW * likelihood.design.nobs, _FREE_PRODUCTS) / len(conditional.mean)
    groups, given = [], list[int]()
    for terms in sorted(shared.values(), key=size):
        groups.append(_group(scale, conditional, y, tuple(terms), given))
        if size(given + terms) <= budget:
            given += terms
    return tuple(groups)


def _moments(
    scale: LinkScale, conditional: Conditional, y: Floats, at: Integers, given: Sequence[int]
) -> tuple[Floats, Callable[[Integers, Integers], Floats]]:
    """The mean of the effects `at`, laid out like a potential, and the covariance of any two flat positions.

    Both are conditional on the parameters, and on the effects of the `given` blocks.
    """
    count = scale.likelihood.problem.n_fixed
    moves = scale.jacobian(y)[:count, :count].T @ conditional.response[:count]
    means = np.vstack([moves, conditional.mean - y[:count] @ moves]).T

    def covariance(first: Integers, second: Integers) -> Floats:
        first, second = np.broadcast_arrays(first, second)
        return conditional.covariance(first.ravel(), second.ravel()).reshape(first.shape)

    if not given:
        return means[at], lambda i, j: covariance(at.ravel()[i], at.ravel()[j])
    known = np.concatenate([conditional.places[term].T.ravel() for term in given])
    whitener = inverse_root(covariance(known[:, None], known), 1e-12, scaled=True)
    loadings = covariance(at.reshape(-1, 1), known) @ whitener
    regression = (loadings @ whitener.T).reshape(*at.shape, -1)
    blocks = [scale.likelihood.blocks[term] for term in given]
    units = block_diag(*(np.kron(np.linalg.inv(b.transform), np.eye(b.design.n_levels)) for b in blocks))
    mean = means[at] - regression @ means[known]
    return (
        np.concatenate([mean[..., :-1], regression @ units, mean[..., -1:]], axis=-1),
        lambda i, j: (
            covariance(at.ravel()[i], at.ravel()[j]) - np.einsum("...k,...k", loadings[i], loadings[j])
        ),
    )


def _whitener(root: Floats, units: Floats) -> Floats:
    """The map from a level's effects to as many independent standard variables as their rank.

    An effect whose SD is held at zero has no information to give, and rounding must not pass for any.
    Of the many maps that a low rank allows, this one leans least on effects that are small in their `units`.
    """
    sds = np.linalg.norm(root, axis=1)
    sds[sds < _NEGLIGIBLE * units] = np.inf
    _, lengths, axes = np.linalg.svd(root / sds[:, None], full_matrices=False)
    independent = root @ axes[lengths > _NEGLIGIBLE].T * np.isfinite(sds)[:, None]
    return np.linalg.pinv(independent / units[:, None]) / units


def _group(
    scale: LinkScale, conditional: Conditional, y: Floats, terms: tuple[int, ...], given: Sequence[int]
) -> EffectGroup:
    """The W and r under which each level alone has the mean and the covariance that it has among all."""
    blocks = [scale.likelihood.blocks[term] for term in terms]
    root, known = joint_root(blocks, y), blocks[0].structure.between_at(scale.to_engine(y)[blocks[0].span])
    whitener = _whitener(root, np.concatenate([block.structure.units for block in blocks]))
    from_engine = whitener @ block_diag(*(block.transform for block in blocks))
    at = np.hstack([conditional.places[term] for term in terms])
    mean, covariance = _moments(scale, conditional, y, at, given)
    own = np.arange(at.size).reshape(at.shape)
    basis, null, between = None, np.zeros(len(at), dtype=bool), known and known.root()
    recursion = between if isinstance(between, Recursion) else None
    if known is None or recursion:
        spread = covariance(own[:, :, None], own[:, None, :])
    else:
        roots, vectors = np.linalg.eigh(known.dense())
        null = roots < _NEGLIGIBLE * roots.mean()  # the data say nothing along these axes
        basis = vectors * np.sqrt(np.maximum(roots, 0))
        inverse = (vectors / np.sqrt(np.where(null, np.inf, roots))).T
        whole = covariance(own.T[:, None, :, None], own.T[None, :, None, :])
        spread, mean = np.einsum("abjm,jm->jab", inverse @ whole, inverse), np.tensordot(inverse, mean, 1)
    spread, mean = from_engine @ spread @ from_engine.T, from_engine @ mean
    if recursion:
        spread = _given_parents(
            recursion, spread, lambda i, j: from_engine @ covariance(i, j) @ from_engine.T, own
        )
    variances, axes = np.linalg.eigh(spread)
    gain = (axes * (1 / np.clip(variances, 1e-14, 1) - 1)[:, None]) @ axes.swapaxes(1, 2)
    gain[null] = 0
    curvature = whitener.T @ gain @ whitener
    pulls = gain @ mean
    if recursion:
        scales = np.sqrt(recursion.variances)[:, None, None]
        innovations = (recursion.differences() @ mean.reshape(len(at), -1)).reshape(mean.shape)
        pulls, mean = pulls / scales, innovations / scales
    potential = (whitener.T @ (pulls + mean)).swapaxes(0, 1)
    return EffectGroup(terms, root.shape[1], np.moveaxis(curvature, 0, -1), potential, basis, recursion)


def _given_parents(
    recursion: Recursion, spread: Floats, covariance: Callable[[Integers, Integers], Floats], own: Integers
) -> Floats:
    """The covariance G of each level's v given its parents, from the `spread` V of its standardised effects.

    Those are G m plus noise of the covariance G d, where d is the level's own variance. So V = G (C + d),
    where C is their covariance with m. That is exact in a tree, and near enough in a pedigree.
    """
    totals = recursion.variances[:, None, None] * np.eye(spread.shape[1])
    levels, links = np.nonzero(recursion.parents >= 0)
    shared = covariance(own[recursion.parents[levels, links], :, None], own[levels, None, :])
    np.add.at(totals, levels, recursion.weights[levels, links, None, None] * shared)
    given = spread @ np.linalg.pinv(totals)
    given = (given + given.swapaxes(1, 2)) / 2
    least = np.linalg.eigvalsh(given).min(axis=1, initial=1)
    return np.where(least[:, None, None] > 0, given, np.eye(given.shape[1]))


def inverse_root(precision: Floats, floor: float, scaled: bool = False) -> Floats:
    """A root of the inverse, with every eigenvalue made positive."""
    scale = np.abs(precision.diagonal()) ** -0.5 if scaled else np.ones(len(precision))
    roots, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    return scale[:, None] * (vectors / np.sqrt(np.maximum(np.abs(roots), floor))) @ vectors.T
