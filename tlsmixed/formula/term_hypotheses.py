"""What it means that a term has no effect, in words that do not depend on how its factors are coded.

Each term spans some columns. A hypothesis on a term is blind to the terms that do not contain it, and
orthogonal to the hypotheses on those that do. The types differ in what contains a term, and in the metric.

Type II takes the covariance of the coefficients, which compares the models with and without the term when
both lack those that contain it. Type III weighs all observed cells equally, as SAS and lmerTest do, and there
a term is contained only in those with the same numeric factors.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from tlsmixed.arrays import Floats
from tlsmixed.data.table import Table
from tlsmixed.formula.design import Design
from tlsmixed.formula.fixed import FixedDesign, FixedRows
from tlsmixed.formula.term_structure import UncodedTerm, uncoded_terms
from tlsmixed.formula.trait_design import ScoredDesign

_ROUNDING = 1e-10  # the share of a column's length below which others explain it


class TermHypothesis(NamedTuple):
    """Rows over the coefficients: those that are zero without the term, and without those that contain it."""

    rows: Floats
    containing: Floats


class TermHypotheses:
    """Those of one parameter's terms."""

    def __init__(self, design: Design, fixed: FixedDesign) -> None:
        self._design, self._fixed = design, fixed
        self.names = [name for name in fixed.coding.terms if name != "Intercept"]

    def of(self, name: str, kind: int, covariance: Floats | None) -> TermHypothesis:
        """One term's. Without the coefficients' `covariance`, type II takes that of least squares."""
        fixed = self._fixed
        if fixed.coding.source.plain and fixed.coding.source.intercept and fixed.aliasing is None:
            own = (np.array(fixed.terms.get(name, ()))[:, None] == np.arange(len(fixed.names))) * 1.0
            return TermHypothesis(own, own[:0])
        # In whitened coordinates, where lengths and angles are those of the columns themselves.
        terms, spans, transform = self._terms, self._spans, fixed.whitened[0]
        containing = [other for other in terms if _contains(terms[other], terms[name], kind)]
        others = [spans[other] for other in spans if other not in (name, *containing)]
        blind = _split(np.eye(len(transform)), np.hstack([transform[:, :0], *others]))[1]
        rows, rest = _split(blind, spans[name])
        if rows.size and rest.size:
            if kind == 3:
                cells = np.hstack([spans[each] for each in (name, *containing)])
                weighted = rest.T @ cells @ cells.T
            else:
                weighted = rest.T @ self._whitened_covariance(covariance)
            rows = rows - rest @ np.linalg.solve(weighted @ rest, weighted @ rows)
        return TermHypothesis(rows.T @ self._inverse, rest.T @ self._inverse)

    @cached_property
    def _terms(self) -> dict[str, UncodedTerm]:
        return uncoded_terms(self._design, self._fixed)

    @cached_property
    def _spans(self) -> dict[str, Floats]:
        """Each term's columns as combinations of the whitened ones. Those of ``lv=`` go by no name."""
        fixed, whitened = self._fixed, self._fixed.whitened[1]
        columns = {name: term.columns for name, term in self._terms.items()}
        if fixed.centre is not None:
            del columns["Intercept"]
        if isinstance(fixed, ScoredDesign):
            columns[""] = fixed.matrix[:, fixed.n_free :]
        return {name: whitened @ each / len(each) for name, each in columns.items()}

    @cached_property
    def _inverse(self) -> Floats:
        transform = self._fixed.whitened[0]
        return linalg.solve_triangular(transform, np.eye(len(transform)))

    def _whitened_covariance(self, covariance: Floats | None) -> Floats:
        return (
            np.eye(len(self._inverse)) if covariance is None else self._inverse @ covariance @ self._inverse.T
        )


def _contains(larger: UncodedTerm, term: UncodedTerm, kind: int) -> bool:
    return larger.factors > term.factors and (kind == 2 or larger.numeric == term.numeric)


def _split(basis: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """Split orthonormal columns into those that span the projection of other `columns`, and the rest."""
    if not (basis.size and columns.size):
        return basis[:, :0], basis
    turn, triangle, _ = linalg.qr(basis.T @ (columns / np.linalg.norm(columns, axis=0)), pivoting=True)
    rank, turned = np.count_nonzero(np.abs(triangle.diagonal()) > _ROUNDING), basis @ turn
    return turned[:, :rank], turned[:, rank:]


@dataclass(frozen=True, eq=False)
class RestrictedDesign(FixedDesign):
    """Some `combinations` of the columns of a `wider` design."""

    wider: FixedDesign = field(kw_only=True, repr=False)
    combinations: Floats = field(kw_only=True, repr=False)

    def rows(self, table: Table) -> FixedRows:
        rows = self.wider.rows(table)
        return rows._replace(coded=rows.coded @ self.combinations)


def restricted_design(fixed: FixedDesign, constraints: Floats) -> FixedDesign:
    """The design whose coefficients, as those of `fixed`, make every row of `constraints` zero."""
    transform = fixed.whitened[0]
    free = linalg.qr((constraints @ transform).T)[0][:, len(constraints) :]
    combinations = transform @ free
    matrix = sparse.csr_array(fixed.coded) @ combinations  # which, unlike BLAS, leaves equal rows equal
    names: tuple[str, ...] = tuple(f"combination {j + 1}" for j in range(matrix.shape[1]))
    if len(names) == 1 and np.ptp(matrix) < 1e-8:
        names, combinations, matrix = ("Intercept",), combinations / matrix[0, 0], np.ones_like(matrix)
    return RestrictedDesign(
        matrix,
        names,
        fixed.offset,
        {},
        fixed.variables,
        (),
        fixed.coding,
        fixed.offsets,
        None,
        centre=None if fixed.centre is None else fixed.centre @ combinations,
        wider=fixed,
        combinations=combinations,
    )
