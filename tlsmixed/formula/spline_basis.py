"""The columns of a smooth: natural cubic splines, with the penalty ``integral f''(x)^2 dx``.

Such a spline's second derivative is zero at its outer knots and beyond, and straight between its values g at
the inner ones. So the penalty is ``g' R g`` with R tridiagonal (Green and Silverman 1994). The columns are
those whose coefficients have the identity in R's place, less their own least-squares lines.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.formula.coding import Coding
from tlsmixed.formula.groups import Grouping
from tlsmixed.formula.terms import RandomTerm
from tlsmixed.limits import MAX_BASIS, check_size

#: Rows times columns squared. The engine keeps each row's products of columns.
_MOST_PRODUCTS = 500_000_000


class SplineBasis:
    """It depends on the `distinct` values alone, so a tally and its individual rows give the same model."""

    def __init__(self, distinct: Floats, knots: int) -> None:
        from scipy.interpolate import make_interp_spline

        self._first, self._range = distinct[0], np.ptp(distinct)
        shares = (distinct - self._first) / self._range
        at = np.quantile(shares, np.linspace(0, 1, min(knots, len(distinct))))
        gaps = np.diff(at)
        penalty = np.diag(gaps[:-1] + gaps[1:]) / 3 + np.diag(gaps[1:-1], -1) / 6  # its lower triangle
        bends = np.pad(np.linalg.inv(np.linalg.cholesky(penalty)).T, ((1, 1), (0, 0)))
        self._spline = make_interp_spline(at, bends, k=1).antiderivative(2)
        self._lines, self._size = np.zeros((2, len(penalty))), 1.0
        self._lines = np.polynomial.polynomial.polyfit(shares, self(distinct), 1)
        self._size = np.sqrt((self(distinct) ** 2).sum(axis=1).mean())

    def __call__(self, x: Floats) -> Floats:
        shares = (x - self._first) / self._range
        inside = shares.clip(0, 1)
        curves = self._spline(inside) + (shares - inside)[:, None] * self._spline(inside, 1)
        return (curves - self._lines[0] - shares[:, None] * self._lines[1]) / self._size


class SplineCoding(Coding):
    """The basis at the covariate, times each column of any `by`."""

    def __init__(self, term: RandomTerm, table: Table, unit: str) -> None:
        super().__init__(term.slopes, table, unit)
        self._term, self._plain = term, Coding(term.slopes, table, unit)

    def fit(self, table: Table, captured: Mapping[str, Any], check: Callable[[int], None]) -> Floats:
        text, covariate = self._term.span.text, self.source.factors[-1]
        plain = self._plain.fit(table, captured, check)
        self._plain.require_finite(table, plain)
        if len([*self._plain.terms.values()][-1]) != 1 or not self.levels.keys().isdisjoint(covariate.reads):
            raise DataError(
                f"{text} needs one number for each row, but '{covariate.label}' does not hold that. Convert "
                "text and categories with pandas.to_numeric, and dates to the days since the first."
            )
        if len(distinct := np.unique(plain[:, -1])) < 3:
            raise DataError(f"{text} needs 3 or more different values to bend. Write {covariate.text} alone.")
        knots = min(dict(self._term.options)["k"], len(distinct))
        if (width := max(plain.shape[1] - 1, 1) * (knots - 2)) > MAX_BASIS:
            raise DataError(
                f"{text} would have {width:,} columns; the limit is {MAX_BASIS}. Lower k, or merge levels."
            )
        if len(table) * width**2 > _MOST_PRODUCTS:
            raise DataError(
                f"{text} has {width} columns, so it takes at most {_MOST_PRODUCTS // width**2:,} rows, "
                f"and there are {len(table):,}. Lower k, or fit the levels apart."
            )
        self._basis = SplineBasis(distinct, knots)
        self.names = tuple(f"{self._term.function}[{j + 1}]" for j in range(width))
        return self._columns(plain)

    def matrix(self, table: Table) -> Floats:
        return self._columns(self._plain.matrix(table))

    @property
    def acts_by_row(self) -> bool:
        return self._plain.acts_by_row

    def _columns(self, plain: Floats) -> Floats:
        by = plain[:, :-1] if plain.shape[1] > 1 else np.ones_like(plain)
        return (by[:, :, None] * self._basis(plain[:, -1])[:, None]).reshape(len(plain), len(self.names))

    @property
    def n_lines(self) -> int:
        """How many curves it stands for: one for each level of `by`."""
        return max(len(self._plain.names) - 1, 1)


class OneLevel(Grouping):
    """The grouping of a smooth, whose effects all rows share."""

    def __init__(self, name: str, rows: int) -> None:
        self.columns, self.name, self.labels = (), name, []
        self.codes, self.size = np.zeros(rows, np.intp), 1

    @cached_property
    def levels(self) -> pd.Index:
        return pd.Index([self.name], name=self.name)

    def locate(self, table: Table, allow_new_levels: bool) -> Integers:
        return np.zeros(len(table), np.intp)


def smooth_columns(
    term: RandomTerm, table: Table, captured: Mapping[str, Any], unit: str
) -> tuple[SplineCoding, Floats]:
    """A smooth's coding, and the columns of the fitted rows."""
    coding = SplineCoding(term, table, unit)
    return coding, coding.fit(table, captured, partial(check_size, term.span.text, len(table)))
