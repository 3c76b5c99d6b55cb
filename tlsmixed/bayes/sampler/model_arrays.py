"""A model and the geometry of its posterior, as the arrays that compiled code reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.sampler import tape
from tlsmixed.bayes.sampler.effect_groups import EffectGroup, joint_root
from tlsmixed.bayes.sampler.geometry import Geometry
from tlsmixed.bayes.sampler.residual_rows import residual_block
from tlsmixed.engine.shards import Shard
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Cellwise
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.recursion import Recursion


class ModelArrays(NamedTuple):
    """The arrays of all `EffectGroup`s are flattened and joined.

    The fields are few, since numba spends time on each at every call.

    Attributes
    ----------
    standard, potentials
        The affine maps from a position to q, and to each level's r from the coefficients and first effects.
    effects, cells, z
        The random design, as `engine.linalg.row_loops` reads it.
    groups
        A row for each group: where it starts in b, in u, in the tape's registers, in W, in L^-1 and in
        the `bases`, and then its numbers of effects, latent variables and levels. A last row has the ends.
    steps
        Those of the tape.
    """

    standard: Floats
    design: Floats
    owners: Integers
    effects: Integers
    cells: Integers
    z: Floats
    groups: Integers
    curvatures: Floats
    potentials: Floats
    steps: Integers


class SampledModel(NamedTuple):
    """What all chains share.

    Attributes
    ----------
    columns
        The rows' data. Like the designs, they are merged where the engine merges them.
    bases
        The roots of any known covariances between levels, flattened and joined.
    roots
        The tape from `y` to each group's Lambda, and last to that of a block that is the residual.
    recursions, first_terms
        Each group's recursion, if it has one, and the number of its first block.
    """

    arrays: ModelArrays
    columns: Floats
    bases: Floats
    roots: tape.Tape
    recursions: list[Recursion | None]
    first_terms: list[int]

    @classmethod
    def of(cls, likelihood: Likelihood, geometry: Geometry) -> "SampledModel":
        problem, groups = likelihood.problem, geometry.groups
        every = [np.arange(count) for count in problem.levels]
        rows = Shard(problem, slice(None), every, list(problem.codes), [], likelihood.data.columns)
        design, terms = np.array(rows.design), rows.structure.terms
        for predictor in likelihood.predictors.values():
            if isinstance(predictor, Cellwise):
                design[predictor.span] /= predictor.parameter.step
        roots = tape.record(lambda y: _roots(likelihood, groups, y[0]), len(problem.lower))
        owners, table, effects, z = list(likelihood.predictors), [], [], []
        starts = np.array([0, 0, roots.results, 0, 0, 0])
        for g, group in enumerate(groups):
            (size, _, count), width, predictors = group.curvature.shape, group.width, []
            for term in group.terms:
                block = likelihood.blocks[term]
                predictors += [owners.index(name) for name in block.design.parameters]
                z += list(np.linalg.solve(block.transform.T, terms[term].z))  # in the user's units
            effects += [[predictor, g, starts[0] + e * count] for e, predictor in enumerate(predictors)]
            basis = 0 if group.basis is None else count**2
            lengths = (size * count, width * count, size * width, size**2 * count, width**2 * count, basis)
            table.append([*starts, size, width, count])
            starts += lengths
        codes = [rows.structure.cells[terms[group.terms[0]].grouping] for group in groups]
        arrays = ModelArrays(
            np.ascontiguousarray(np.column_stack([geometry.root, geometry.centre])),
            design,
            problem.owners,
            np.array(effects, np.intp).reshape(-1, 3),
            np.array(codes, np.intp).reshape(-1, design.shape[1]),
            np.array(z, float).reshape(-1, design.shape[1]),
            np.array([*table, [*starts, 0, 0, 0]], np.intp),
            _flat([group.curvature for group in groups]),
            _potentials(groups, problem.n_fixed),
            roots.steps,
        )
        return cls(
            arrays,
            rows.take(likelihood.data.columns),
            _flat([group.basis for group in groups if group.basis is not None]),
            roots,
            [group.recursion for group in groups],
            [group.terms[0] for group in groups],
        )


def _roots(likelihood: Likelihood, groups: Sequence[EffectGroup], y: Numeric) -> Numeric:
    blocks = [[likelihood.blocks[term] for term in group.terms] for group in groups]
    if residual := residual_block(likelihood):
        blocks.append([residual])
    return _flat([joint_root(each, y) for each in blocks])


def _potentials(groups: Sequence[EffectGroup], fixed: int) -> Floats:
    """Every group's map, with zeros before the constant for the effects that it does not follow."""
    maps = [group.potential for group in groups]
    width = max((each.shape[-1] for each in maps), default=fixed + 1)
    padded = [np.insert(each, [-1] * (width - each.shape[-1]), 0.0, axis=-1) for each in maps]
    return _flat(padded).reshape(-1, width)


def _flat(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate([np.empty(0), *(each.ravel() for each in arrays)])
