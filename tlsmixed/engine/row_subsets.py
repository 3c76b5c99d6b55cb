"""What some of a problem's rows add to its likelihood: as a problem of their own, or row by row."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.kernels.loading import kernel_for
from tlsmixed.engine.problem import Data, Problem
from tlsmixed.engine.scores import ScoredProblem

P = TypeVar("P", bound=Problem)


def of_rows(problem: P, rows: Integers) -> P:
    """The same coordinates for these rows alone. A level that they lack is kept only if it has relatives."""
    related = {term.grouping for term in problem.terms if term.known and term.known.clusters is None}
    codes, levels = [each[rows] for each in problem.codes], list(problem.levels)
    kept = [np.arange(size) for size in levels]
    for k in set(range(len(codes))) - related:
        kept[k], codes[k] = np.unique(codes[k], return_inverse=True)
        levels[k] = len(kept[k])
    design = problem.design.take(rows, axis=1)
    changes: dict[str, Any] = {"design": design, "codes": tuple(codes), "levels": tuple(levels)}
    changes["terms"] = tuple(
        replace(term, z=term.z.take(rows, axis=1), known=term.known and term.known.part(kept[term.grouping]))
        for term in problem.terms
    )
    if edges := problem.edges:
        covariates = {name: column[rows] for name, column in edges.covariates.items()}
        changes["edges"] = replace(edges, design=design, covariates=covariates)
    if isinstance(problem, ScoredProblem):
        changes["slopes"] = problem.slopes.take(rows, axis=1)
    return replace(problem, **changes)


def row_derivatives(problem: Problem, data: Data, predictors: Floats) -> tuple[Floats, Floats]:
    """The gradient of each row's log density in its predictors, and minus the Hessian. Rows come last."""
    rows = np.empty((len(problem.derivative_rows), predictors.shape[1]))
    kernel_for(problem.density, 2)(predictors, data.columns, problem.settings, rows)
    return rows[1 : 1 + len(predictors)], -rows[problem.pair_rows]


def owned_design(problem: Problem, rows: Integers | slice) -> Floats:
    """The derivatives of the rows' predictors in the coefficients: rows by predictors by coefficients."""
    is_owner = np.arange(problem.n_predictors)[:, None] == problem.owners
    return np.moveaxis(problem.design[:, rows], 0, -1)[..., None, :] * is_owner


def fixed_predictors(problem: Problem, x: Floats) -> Floats:
    """The part of each row's predictors that the coefficients give."""
    return (
        (np.arange(problem.n_predictors)[:, None] == problem.owners) * x[: problem.n_fixed]
    ) @ problem.design
