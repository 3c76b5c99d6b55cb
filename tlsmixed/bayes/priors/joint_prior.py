"""A `priors` mapping, resolved against a model's targets into a log density of the engine's coordinates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.bayes.priors.adapters import MultivariateNormal, as_distribution
from tlsmixed.bayes.priors.distributions import LKJ, Distribution, Normal
from tlsmixed.covariance.correlations import correlation
from tlsmixed.curves.links import Link
from tlsmixed.errors import FormulaError
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.target import Target

Key = str | tuple[str, ...]
STANDARD = Normal(0, 1)


@dataclass(frozen=True)
class Statement:
    """One factor of a prior: `distribution`'s density at `target`, to the power `weight`.

    Attributes
    ----------
    key
        The key of the mapping that it comes from.
    weight
        Below 1 where a bare name stands for more cells than it has coefficients. Those cells share the
        weight of the coefficients, so that each is about as uncertain as stated.
    given, size
        Under `LKJ` the target is a partial correlation, given this many effects of a block of this size.
    """

    key: Key
    target: Target
    distribution: Distribution
    weight: float = 1.0
    given: int = 0
    size: int = 0

    def log_density(self, x: Numeric) -> Numeric:
        value, (lower, upper) = self.target.value(x), self.distribution.support
        inside = (value.real >= lower) & (value.real <= upper)
        return np.where(inside, self.weight * self.distribution.log_kernel(value), -np.inf)


@dataclass(frozen=True)
class Prior:
    """The priors that a caller stated. Nothing is assumed about any other parameter.

    The density is that of the named quantities, read at the coordinates `x`. It has no Jacobian, so a maximum
    is the mode on the scale on which each prior was stated. `priors.chart` adds the Jacobians for sampling.

    Attributes
    ----------
    stated
        Each named target's own distribution, by its label.
    from_data
        Whether some prior was taken from a fit of the same data.
    """

    statements: tuple[Statement, ...]
    stated: Mapping[str, Distribution]
    from_data: bool = False

    @np.errstate(all="ignore")
    def log_density(self, x: Numeric) -> Numeric:
        """The log density less a constant; -inf outside the support. `x` may be complex, with more axes."""
        return sum((each.log_density(x) for each in self.statements), np.zeros(x.shape[:-1], x.dtype))


def resolve(priors: Mapping[Key, Any] | None, catalogue: Catalogue) -> Prior:
    """Find the targets that each key names. A prior on one cell replaces that of its bare name there."""
    if not isinstance(priors, Mapping | None):
        raise ValueError(f"priors must be a mapping such as {{'z': tm.priors.Normal(4, 1)}}, not {priors!r}.")
    likelihood, from_data = catalogue.likelihood, False
    groups: list[list[Statement]] = []
    stated: dict[str, Distribution] = {}
    for key, given in (priors or {}).items():
        distribution = as_distribution(key, given)
        if isinstance(distribution, MultivariateNormal):
            targets = _targets(key, catalogue)
            groups.append(list(_whitened(key, targets, distribution)))
            stated |= {target.label: distribution.marginal(j) for j, target in enumerate(targets)}
            from_data |= distribution.from_data
        elif isinstance(distribution, LKJ):
            groups.append(list(_partial_correlations(key, distribution, likelihood)))
        else:
            groups.append([_checked(Statement(key, each, distribution)) for each in _targets(key, catalogue)])
    statements = [
        each for group in _without_overridden(groups, likelihood) for each in _shared(group, likelihood)
    ]
    stated |= {
        each.target.label: each.distribution for each in statements if each.distribution is not STANDARD
    }
    return Prior(tuple(statements), stated, from_data)


def _targets(key: Key, catalogue: Catalogue) -> list[Target]:
    try:
        found = catalogue.find(key)
    except FormulaError as error:
        raise FormulaError(f"There is a prior on {key!r}, which this model cannot take. {error}") from None
    targets = [target for target in found if not target.refusal]
    if not targets:
        raise FormulaError(
            f"{key!r} cannot have a prior: {found[0].refusal if found else 'it names nothing'}."
        )
    for target in targets:
        if not _direction(target, catalogue.likelihood).any():
            raise ValueError(
                f"{target.label!r} is held, so a prior on it can do nothing. Remove one of the two."
            )
    return targets


def _checked(statement: Statement) -> Statement:
    (lower, upper), (least, most) = statement.distribution.support, statement.target.link.limits
    if upper <= least or lower >= most:
        raise ValueError(
            f"{statement.target.label!r} lies between {least:g} and {most:g}, where "
            f"{statement.distribution!r} has no mass. A prior is on the scale of the name that it is put on."
        )
    return statement


def _direction(target: Target, likelihood: Likelihood) -> Floats:
    """The unit vector along which a target changes, at a point with nothing special about it."""
    problem = likelihood.problem
    free = problem.lower < problem.upper
    x = likelihood.start + 0.01 * free * np.cos(np.arange(1, len(free) + 1)) ** 2
    slope = np.nan_to_num(complex_step.gradient(target.working, np.minimum(x, problem.upper)) * free)
    return slope / (np.linalg.norm(slope) or 1.0)


def _without_overridden(
    groups: Sequence[list[Statement]], likelihood: Likelihood
) -> Iterator[list[Statement]]:
    single = [group[0].target for group in groups if len(group) == 1]
    directions = np.array([_direction(target, likelihood) for target in single]).reshape(
        -1, len(likelihood.start)
    )
    for group in groups:
        if len(group) > 1 and isinstance(group[0].key, str):
            group = [s for s in group if (directions @ _direction(s.target, likelihood) < 1 - 1e-14).all()]
        if group:
            yield group


def _shared(group: list[Statement], likelihood: Likelihood) -> list[Statement]:
    if len(group) == 1 or group[0].distribution is STANDARD:
        return group
    rank = np.linalg.matrix_rank([_direction(each.target, likelihood) for each in group], 1e-9)
    return [replace(each, weight=rank / len(group)) for each in group]


def _whitened(key: Key, targets: Sequence[Target], joint: MultivariateNormal) -> Iterator[Statement]:
    if len(targets) != len(joint.mean):
        raise ValueError(f"{key!r} names {len(targets)} targets, but its prior has {len(joint.mean)} means.")

    def deviation(row: Floats, x: Numeric) -> Numeric:
        return sum(row[j] * (targets[j].value(x) - joint.mean[j]) for j in np.flatnonzero(row).tolist())

    for target, row in zip(targets, joint.whitener, strict=True):
        yield Statement(key, Target(target.label, partial(deviation, row)), STANDARD)


def _partial_correlations(key: Key, distribution: LKJ, likelihood: Likelihood) -> Iterator[Statement]:
    """``det R`` is the product of ``1 - c^2`` over the partial correlations c."""
    blocks = [(t, block) for t, block in enumerate(likelihood.blocks) if block.pairs]
    named = [(t, block) for t, block in blocks if key in (f"cor({block.group})", *block.cor_names)]
    if not named:
        known = ", ".join(repr(f"cor({block.group})") for _, block in blocks) or "none"
        raise FormulaError(
            f"LKJ is a prior for a correlation matrix, not for {key!r}. This model has: {known}."
        )
    for term, block in named:
        for (a, b), name in zip(block.pairs, block.cor_names, strict=True):
            working = partial(partial_correlation, likelihood, term, a, b)
            target = Target(name, working, link=Link("atanh"), kind="correlation")
            yield Statement(key, target, distribution, given=a, size=len(block.effects))


def partial_correlation(likelihood: Likelihood, term: int, a: int, b: int, x: Numeric) -> Numeric:
    """The correlation of a block's effects a and b, given those before a."""
    matrix = likelihood.block_matrix(term, x)
    for k in range(a):
        matrix = matrix - matrix[..., :, k, None] * matrix[..., None, k, :] / (
            matrix[..., k, k, None, None] + 1e-300
        )
    return correlation(matrix, a, b)
