"""The parameters of a random term's covariance structure, as targets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tlsmixed.curves.links import LOG, Link
from tlsmixed.likelihood.blocks import Block
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import Target


def root(variance: Numeric) -> Numeric:
    return np.sqrt(np.where(np.real(variance) < 0, 0, variance))


def _working(block: Block, j: int, x: Numeric) -> Numeric:
    return block.structure.working(x[..., block.span], [j])[0]


def _logarithm(working: Callable[[Numeric], Numeric], x: Numeric) -> Numeric:
    return np.log(working(x))


def _constant(value: float, x: Numeric) -> Numeric:
    return np.full(x.shape[:-1], value, x.dtype)


def block_targets(block: Block) -> list[Target]:
    """One for each of the structure's `parameters`, whether held or not."""
    structure, targets = block.structure, []
    for j, (name, kind, *_) in enumerate(structure.parameters):
        working = partial(_working, block, j)
        if name in structure.held:
            working = partial(_constant, structure.held[name] ** (2 if kind == "sd" else 1))
        if kind == "sd":
            targets.append(Target(name, working, root, LOG, "variance"))
        elif (link := Link(*structure.parameters[j].link)) == LOG and name not in structure.held:
            # A range's estimate can be a thousand times its lower limit, which only its logarithm resolves.
            targets.append(Target(name, partial(_logarithm, working), LOG.inverse, LOG))
        else:
            targets.append(Target(name, working, link=link, kind="derived" if kind == "other" else kind))
    for j, parameter in enumerate(structure.parameters):
        if parameter.kind == "correlation" and parameter.name not in structure.held:
            pairs = zip(structure.parameters, targets, strict=True)
            sds = (sd for each, sd in pairs if each.kind == "sd" and each.effects[0] in parameter.effects)
            targets[j] = replace(targets[j], divides_by=tuple(sds))
    return targets
