"""A `priors` mapping, resolved into statements that each give one target of a model its density."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.bayes.adapters import MultivariateNormal, as_distribution
from tlsmixed.bayes.distributions import LKJ, Distribution, Normal
from tlsmixed.bayes.prior_density import PriorDensity
from tlsmixed.covariance.correlations import correlation
from tlsmixed.curves.links import IDENTITY, Link
from tlsmixed.errors import FormulaError
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import Block
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.target import Target

Key = str | tuple[str, ...]
STANDARD_NORMAL = PriorDensity(Normal(0, 1), IDENTITY)


@dataclass(frozen=True)
class Statement:
    """One target's prior.

    Attributes
    ----------
    marginal
        Under a joint normal prior, the distribution of the quantity that was named. The target is then its
        standardised deviation, given those before it.
    from_data
        Whether the prior was taken from a fit of the same data.
    """

    target: Target
    density: PriorDensity
    marginal: Normal | None = None
    from_data: bool = False


def resolve(priors: Mapping[Key, Any] | None, catalogue: Catalogue) -> list[Statement]:
    """Find the targets that each key names. A prior on one cell replaces that of its bare name there."""
    if not isinstance(priors, Mapping | None):
        raise ValueError(f"priors must be a mapping such as {{'z': tm.priors.Normal(4, 1)}}, not {priors!r}.")
    likelihood = catalogue.likelihood
    by_key = {key: _statements(key, given, catalogue) for key, given in (priors or {}).items()}
    singles = [_direction(own[0].target, likelihood) for own in by_key.values() if len(own) == 1]
    statements = []
    for key, own in by_key.items():
        if len(own) > 1 and isinstance(key, str):
            directions = (_direction(each.target, likelihood) for each in own)
            named = [any(one @ direction >= 1 - 1e-14 for one in singles) for direction in directions]
            own = [each for each, is_named in zip(own, named, strict=True) if not is_named]
        statements += _sharing_weight(own, likelihood)
    return statements


def _statements(key: Key, given: Any, catalogue: Catalogue) -> list[Statement]:
    distribution = as_distribution(key, given)
    if isinstance(distribution, MultivariateNormal):
        return list(_whitened(key, _targets(key, catalogue), distribution))
    if isinstance(distribution, LKJ):
        targets = _partial_correlations(key, catalogue.likelihood)
        return [_statement(target, distribution) for target in targets]
    return [_statement(target, distribution) for target in _targets(key, catalogue)]


def _statement(target: Target, distribution: Distribution) -> Statement:
    (lower, upper), (least, most) = distribution.support, target.link.limits
    if upper <= least or lower >= most:
        raise ValueError(
            f"{target.label!r} lies between {least:g} and {most:g}, where "
            f"{distribution!r} has no mass. A prior is on the scale of the name that it is put on."
        )
    return Statement(target, PriorDensity(distribution, target.link))


def _targets(key: Key, catalogue: Catalogue) -> list[Target]:
    try:
        found = catalogue.for_priors(key)
    except FormulaError as error:
        raise FormulaError(f"There is a prior on {key!r}, which this model cannot take. {error}") from None
    targets = [target for target in found if not target.refusal]
    if not targets:
        raise FormulaError(
            f"{key!r} cannot have a prior: {found[0].refusal if found else 'it names nothing'}."
        )
    for target in targets:
        if target.kind == "loading":
            raise ValueError(
                f"{target.label!r} cannot have a prior: the sign of a loading is only a convention. Put it "
                "on an SD instead."
            )
        if not _direction(target, catalogue.likelihood).any():
            raise ValueError(
                f"{target.label!r} is held, so a prior on it can do nothing. Remove one of the two."
            )
    return targets


def _direction(target: Target, likelihood: Likelihood) -> Floats:
    """The unit vector along a target's gradient, at an arbitrary point near the start."""
    problem = likelihood.problem
    free = problem.lower < problem.upper
    x = likelihood.start + 0.01 * free * np.cos(np.arange(1, len(free) + 1)) ** 2
    gradient = np.nan_to_num(complex_step.gradient(target.working, np.minimum(x, problem.upper)) * free)
    return gradient / (np.linalg.norm(gradient) or 1.0)


def _sharing_weight(statements: list[Statement], likelihood: Likelihood) -> list[Statement]:
    """The statements of one key, weighted so that together they count as often as they are independent."""
    if len(statements) < 2 or statements[0].marginal or isinstance(statements[0].density.distribution, LKJ):
        return statements
    rank = np.linalg.matrix_rank([_direction(each.target, likelihood) for each in statements], 1e-9)
    weight = rank / len(statements)
    return [replace(each, density=replace(each.density, weight=weight)) for each in statements]


def _whitened(key: Key, targets: Sequence[Target], joint: MultivariateNormal) -> Iterator[Statement]:
    if len(targets) != len(joint.mean):
        raise ValueError(f"{key!r} names {len(targets)} targets, but its prior has {len(joint.mean)} means.")

    def deviation(row: Floats, x: Numeric) -> Numeric:
        return sum(row[j] * (targets[j].value(x) - joint.mean[j]) for j in np.flatnonzero(row).tolist())

    for j, (target, row) in enumerate(zip(targets, joint.whitener, strict=True)):
        standardised = Target(target.label, partial(deviation, row))
        yield Statement(standardised, STANDARD_NORMAL, joint.marginal(j), joint.from_data)


def _partial_correlations(key: Key, likelihood: Likelihood) -> Iterator[Target]:
    """The targets of an LKJ prior: ``det R`` is the product of ``1 - c^2`` over the partial correlations."""
    blocks = [block for block in likelihood.blocks if block.structure.pairs]
    names = {block: {each.effects: each.name for each in block.structure.parameters} for block in blocks}
    named = [
        block
        for block in blocks
        if key in (f"cor({block.group})", *(names[block][pair] for pair in block.structure.pairs))
    ]
    if not named:
        known = ", ".join(repr(f"cor({block.group})") for block in blocks) or "none"
        raise FormulaError(
            f"LKJ is a prior for a correlation matrix, not for {key!r}. This model has: {known}."
        )
    for block in named:
        for a, b in block.structure.pairs:
            working = partial(_partial_correlation, block, a, b)
            yield Target(names[block][a, b], working, link=Link("atanh"), kind="correlation")


def _partial_correlation(block: Block, a: int, b: int, x: Numeric) -> Numeric:
    """The correlation of a block's effects a and b, given those before a."""
    matrix = block.matrix(x)
    for k in range(a):
        pivot = matrix[..., k, k, None, None] + 1e-300
        matrix = matrix - matrix[..., :, k, None] * matrix[..., None, k, :] / pivot
    return correlation(matrix, a, b)
