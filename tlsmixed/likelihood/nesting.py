"""Whether one model is a special case of another, and in what they differ."""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.errors import DataError
from tlsmixed.formula import Design, FixedDesign, RandomDesign
from tlsmixed.likelihood.blocks import Block
from tlsmixed.likelihood.likelihood import Likelihood
from tlsmixed.numerics.whitening import whiten

_ROUNDING = 1e-7


class NotNestedError(ValueError):
    """The smaller model is not a special case of the larger one."""


class Difference(NamedTuple):
    """What the larger model adds.

    Attributes
    ----------
    df, on_limit
        The number of parameters added, and of those that the smaller model holds on a limit of their range.
    constraints
        Rows over the larger model's coefficients that the smaller model holds constant.
    """

    df: int
    on_limit: int
    constraints: Floats


def matching_rows(first: Likelihood, second: Likelihood) -> Integers:
    """The second model's rows in the first one's order. It raises unless they hold the same response."""
    a, b = first.design, second.design
    if a.nobs != b.nobs:
        raise DataError(
            f"The models were fitted to different rows ({a.nobs:,} and {b.nobs:,}). Drop the rows that "
            "either lacks, such as those with missing values, and fit both again."
        )
    orders = [np.arange(a.nobs)]
    if b.index.is_unique and a.index.is_unique and a.index.isin(b.index).all():
        orders.insert(0, b.index.get_indexer(a.index))
    for order in orders:
        if (part := _mismatch(a, b, order)) is None:
            return order
    raise DataError(
        f"The models differ in their response's {part}, so their likelihoods do not compare. Fit both to the "
        "same response on the same rows; a transformed response counts as another."
    )


def _mismatch(a: Design, b: Design, order: Integers) -> str | None:
    for part, usual in {"value": 0, "trials": 1, "weights": 1, "cens": 0}.items():
        own = (getattr(design.response, part) for design in (a, b))
        first, second = (np.full(a.nobs, usual) if values is None else values for values in own)
        if not np.allclose(first, second[order], rtol=1e-12, atol=0):
            return "values" if part == "value" else part
    return None


def _spans(basis: Floats, columns: Floats, size: Floats | None = None) -> bool:
    """Whether whitened columns, given as rows, can make the others."""
    rest = columns - (columns @ basis.T / basis.shape[1]) @ basis
    return bool(
        (
            np.abs(rest).max(axis=-1) <= _ROUNDING * np.abs(columns if size is None else size).max(axis=-1)
        ).all()
    )


def same_fixed_effects(first: Likelihood, second: Likelihood) -> bool:
    """Whether the fixed effects are alike up to coding, so that restricted likelihoods compare."""
    order = matching_rows(first, second)
    if first.scored or second.scored:  # their slopes are an offset that moves with the loadings
        return False
    ours, theirs = (
        {name: own.design for name, own in each.predictors.items() if own.names and not own.parameter.spread}
        for each in (first, second)
    )
    return (first.curve.key, first.link, ours.keys()) == (
        second.curve.key,
        second.link,
        theirs.keys(),
    ) and all(
        len(ours[name].names) == len(theirs[name].names)
        and _fixed_gap(ours[name], theirs[name], order) is None
        for name in ours
    )


def _fixed_gap(ours: FixedDesign, theirs: FixedDesign, order: Integers) -> str | None:
    """What part of the second design the first cannot make."""
    basis, offsets = ours.whitened[1], np.zeros((2, len(order)))
    offsets[0] = 0.0 if ours.offset is None else ours.offset
    offsets[1] = 0.0 if theirs.offset is None else theirs.offset[order]
    if not _spans(basis, theirs.whitened[1][:, order]):
        return "some fixed term"
    return None if _spans(basis, offsets[0] - offsets[1], offsets.ravel()) else "the offset"


def difference(large: Likelihood, small: Likelihood) -> Difference:
    """Check that `small` is nested in `large`, as far as their designs can tell."""
    order = matching_rows(large, small)
    sizes = [int(np.count_nonzero(each.problem.lower < each.problem.upper)) for each in (large, small)]
    if (count := sizes[0] - sizes[1]) < 1:
        raise NotNestedError(f"the restricted model has {sizes[1]} parameters, and the other {sizes[0]}")
    _check_form(large, small, order)
    on_limit = _added_effects(large, small, order)
    names, rows = large.coefficient_names, []
    for name, own in large.predictors.items():
        parameter, value = own.parameter, small.fixed.get(name)
        if name in large.fixed:
            if name in small.predictors and value != large.fixed[name]:
                raise NotNestedError(f"only the larger model holds {name} at {large.fixed[name]:g}")
        elif name not in small.predictors or (value is not None and _is_limit(large, name, value)):
            is_inside = parameter.link.name == "atanh"  # as a correlation of zero is
            on_limit += len(own.names) if own.direct else int(not is_inside)
        elif len(added := _added_columns(large, small, name, order)) and not parameter.spread:
            placed = np.zeros((len(added), len(names)))
            if name not in large.dispersions and own is not large.scored:
                placed[:, [names.index(large.label(name, column)) for column in own.names]] = added
                rows.append(placed)
    return Difference(count, min(on_limit, count), np.vstack([np.empty((0, len(names))), *rows]))


def _check_form(large: Likelihood, small: Likelihood, order: Integers) -> None:
    if small.family.name not in (large.family.name, *large.family.limiting_cases):
        raise NotNestedError(f"the {small.family.name} family is no special case of the {large.family.name}")
    own, other = large.design.correlation, small.design.correlation
    is_alike = own and other and (own.effects, own.term.options) == (other.effects, other.term.options)
    if other and not (own and is_alike and _same_groups(own, other, order)):
        raise NotNestedError(f"the larger model's residuals lack the correlation {other.term.span.text}")
    if (large.curve.key, large.link) != (small.curve.key, small.link):
        raise NotNestedError("their curves or links differ")
    if large.family.cumulative_link != small.family.cumulative_link:
        raise NotNestedError("their links differ")
    theirs = small.design.covariates
    for name, values in large.design.covariates.items():
        if name not in theirs or not np.allclose(values, theirs[name][order]):
            raise NotNestedError(f"they read different values of {name}")


def _is_limit(large: Likelihood, name: str, value: float) -> bool:
    parameter = large.parameters[name]
    lower, upper = parameter.link.limits
    if not lower - _ROUNDING <= value <= upper + _ROUNDING:
        # An asymptote's range stops just short of 0 and 1, which count as its limits.
        if min(abs(value - lower), abs(value - upper)) > 0.005 * (upper - lower):
            raise NotNestedError(
                f"{name} is held at {value:g}, outside the range that the larger model allows it"
            )
        return True
    return bool(np.isclose(value, (lower, upper), rtol=0, atol=_ROUNDING).any() and parameter.closed)


def _added_columns(large: Likelihood, small: Likelihood, name: str, order: Integers) -> Floats:
    """Rows over one parameter's coefficients in the larger model, for what the smaller one leaves out."""
    ours, theirs = large.design.fixed[name], small.design.fixed[name]
    (transform, basis), inner = ours.whitened, theirs.whitened[1][:, order]
    if gap := _fixed_gap(ours, theirs, order):
        whose = "" if large.is_bare(name) else f" for {name}"
        raise NotNestedError(f"the larger model lacks {gap} that the smaller has{whose}")
    kept = 0 if name in small.fixed else len(inner)
    return np.linalg.svd(basis @ inner[:kept].T)[0][:, kept:].T @ np.linalg.inv(transform)


def _same_groups(ours: RandomDesign, theirs: RandomDesign, order: Integers) -> bool:
    """Whether two terms split the rows alike, whatever they call the levels, and relate the levels alike."""
    levels = np.zeros(ours.n_observed, dtype=np.intp)
    levels[ours.codes] = theirs.codes[order]
    if ours.n_observed != theirs.n_observed or (levels[ours.codes] != theirs.codes[order]).any():
        return False
    if ours.known is None or theirs.known is None:
        return ours.known is theirs.known
    # Matrices that are proportional act alike on a vector with nothing special about it.
    probe, moved = np.zeros(ours.n_levels), np.zeros(theirs.n_levels)
    probe[: len(levels)] = moved[levels] = np.cos(np.arange(len(levels)) ** 2.0)
    own, other = ours.known.times(probe)[: len(levels)], theirs.known.times(moved)[levels]
    return np.allclose(own / ours.known.mean_variance, other / theirs.known.mean_variance)


def _varying(block: Block) -> list[int]:
    return [e for e in range(len(block.effects)) if block.structure.held_sds.get(e) != 0]


def _added_effects(large: Likelihood, small: Likelihood, order: Integers) -> int:
    """How many random effects the larger model adds. Each is a variance that is tested at zero."""
    for block in small.blocks:
        design = block.design
        hosts = [host for host in large.blocks if _same_groups(host.design, design, order)]
        together = [_varying(block)] if block.design.correlated else [[e] for e in _varying(block)]
        for effects in filter(None, together):
            if not any(_holds(host, block, effects, order) for host in hosts):
                names = ", ".join(block.structure.sd_names[e] for e in effects)
                raise NotNestedError(f"the larger model has no random term that includes {names}")
    counts = [
        sum(
            min(len(_varying(block)), len(block.structure.parameters))
            for block in each.blocks
            if block.design is not each.design.residual
        )
        for each in (large, small)
    ]
    return max(counts[0] - counts[1], 0)


def _holds(host: Block, block: Block, effects: list[int], order: Integers) -> bool:
    """Whether a block of the larger model can give these effects every covariance that they can have."""
    ours, theirs = host.design, block.design
    if not host.structure.admits(block.structure):
        return False
    choices = [_varying(host)] if host.design.correlated else [[e] for e in _varying(host)]

    def makes(members: list[int], e: int) -> bool:
        own = [m for m in members if ours.parameters[m] == theirs.parameters[e]]
        if (
            len(own) == 1
            and own[0] in host.structure.held_sds
            and host.structure.held_sds[own[0]] != block.structure.held_sds.get(e)
        ):
            return False
        return bool(own) and _spans(whiten(ours.matrix[:, own])[1], theirs.matrix[order, e])

    return any(all(makes(members, e) for e in effects) for members in choices)
