"""The fixed part of one parameter, in the engine's coordinates and in the user's.

Functions of the coordinates `x` accept leading axes and complex values.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.parameter import Parameter
from tlsmixed.formula import FixedDesign, FixedRows
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.sparse_columns import Coded, Columns, compressed, stacked

#: The link-scale value that stands for a limit. Its inverse link is the limit to every digit.
AT_LIMIT = 50.0
#: A slope that stands for an infinite one, as a link has at its limits.
STEEP = 1e60
#: The row of a design that is an intercept alone.
ONE_ROW = FixedRows(np.ones((1, 1)), None, np.ones(1, dtype=bool))
#: Among so many values, it pays to see whether they are complex steps from one point, which are mostly zeros.
_MANY_STEPS = 50_000
#: The number of coefficients above which one target should not touch them all.
WIDE = 100


def project(design: FixedDesign, eta: Floats) -> Floats:
    """The least-squares fit of link-scale values, with the design's offset."""
    columns, offset = design.whitened[1], design.offset
    if offset is None:
        return _least_squares(columns, eta) @ columns
    return offset + _least_squares(columns, eta - offset) @ columns


def _least_squares(columns: Columns, values: Floats) -> Floats:
    """Coefficients on whitened columns. A second pass removes what rounding left of their correlation."""
    rough = columns @ values / len(values)
    return rough + columns @ (values - rough @ columns) / len(values)


class Predictor(ABC):
    """One parameter's coordinates, which begin at `first`.

    Attributes
    ----------
    columns, lower, upper
        The engine's design for them, one row a coordinate, and their bounds.
    direct
        Whether the predictor is the parameter's working value itself, without a link.
    names
        The coefficients that are estimated.
    """

    direct: bool
    columns: Columns
    lower: list[float]
    upper: list[float]

    def __init__(self, parameter: Parameter, design: FixedDesign, first: int) -> None:
        self.parameter, self.design, self.names = parameter, design, design.names
        self.span = slice(first, first + len(design.names))

    @abstractmethod
    def coefficients(self, x: Numeric) -> Numeric:
        """The coefficients, on the link scale."""

    @abstractmethod
    def coordinates(self, coefficients: Numeric) -> Numeric:
        """The inverse of `coefficients`."""

    @abstractmethod
    def start(self, eta: Floats | float) -> Floats:
        """The coordinates nearest to link-scale values for all rows, or to one for each."""

    @property
    @abstractmethod
    def log_jacobian(self) -> float:
        """The log determinant of the reported scale's derivative in the coordinates."""

    def named(self, x: Numeric) -> Numeric:
        """The values of `names`: the coefficients, unless those follow from fewer parameters."""
        return self.coefficients(x)

    def combined(self, x: Numeric, matrix: Coded) -> Numeric:
        """Each row of a matrix times the coefficients."""
        coefficients = self.coefficients(x)
        if isinstance(matrix, np.ndarray):
            return coefficients @ matrix.T
        return (coefficients.reshape(-1, matrix.shape[1]) @ matrix.T).reshape(*x.shape[:-1], -1)

    def linked(self, x: Numeric, rows: FixedRows) -> Numeric:
        """The predictor on the link scale."""
        eta = self.combined(x, rows.coded)
        return eta if rows.offset is None else eta + rows.offset

    def working(self, x: Numeric, rows: FixedRows, effects: Numeric = 0.0) -> Numeric:
        """The parameter as expressions receive it, with any random `effects` added to its predictor."""
        return self.parameter.working(self.parameter.link.inverse(self.linked(x, rows) + effects))

    def is_direct_at(self, rows: FixedRows) -> bool:
        """Whether the working value at these rows is linear in the coordinates, up to its limits."""
        return False


class Linked(Predictor):
    """A linear predictor on an orthonormal design, scaled by the parameter's `unit`. An offset is held at 1.

    Where each row has a unit of its own, a column takes the smallest of those that it moves.
    """

    direct = False

    def __init__(self, parameter: Parameter, design: FixedDesign, first: int, unit: Floats | float) -> None:
        super().__init__(parameter, design, first)
        self.unit = unit if isinstance(unit, float | int) else float(unit.min())
        if design.constant:
            unit = self.unit
            self.transform, self.columns = (
                np.array([[unit]]),
                np.broadcast_to(unit, (1, design.coded.shape[0])),
            )
        else:
            transform, columns = design.whitened
            unit = np.mean((columns / unit) ** 2, axis=1) ** -0.5 if np.ndim(unit) else unit
            self.transform, self.columns = (
                transform * unit,
                (columns.T * unit).T if np.ndim(unit) else columns * unit,
            )
        self._units = unit
        self.lower, self.upper = [-np.inf] * len(self.names), [np.inf] * len(self.names)
        if design.offset is not None:
            self.columns = stacked([self.columns, design.offset[None]])
            self.lower.append(1.0)
            self.upper.append(1.0)

    def coefficients(self, x: Numeric) -> Numeric:
        own = x[..., self.span]
        if (
            own.size > _MANY_STEPS
            and own.ndim == 2
            and np.iscomplexobj(own)
            and (own.real == own[0].real).all()
        ):
            return self.transform @ own[0].real + 1j * (compressed(own.imag.copy()) @ self.transform.T)
        return own @ self.transform.T

    def combined(self, x: Numeric, matrix: Coded) -> Numeric:
        rows, points = matrix.shape[0], x.size // x.shape[-1]
        if rows < points or (rows == 1 and len(self.transform) > WIDE):  # as for one target, or its slopes
            return x[..., self.span] @ self.weights(matrix).T
        return super().combined(x, matrix)

    def weights(self, matrix: Coded) -> Floats:
        """Each row of a matrix as weights on the coordinates."""
        if matrix.shape[0] == 1 and len(self.transform) > WIDE:  # then it is mostly zeros
            used = matrix.nonzero()[1]
            return matrix[:, used] @ self.transform[used]
        return matrix @ self.transform

    def coordinates(self, coefficients: Numeric) -> Numeric:
        return np.linalg.solve(self.transform, coefficients[..., None])[..., 0]

    def start(self, eta: Floats | float) -> Floats:
        if self.design.constant:
            return np.array([np.mean(eta) / self.unit])
        offset = self.design.offset
        if offset is not None:
            eta = eta - (offset if np.ndim(eta) else offset.mean())
        return (
            _least_squares(self.design.whitened[1], np.broadcast_to(eta, self.columns.shape[1])) / self._units
        )

    @property
    def log_jacobian(self) -> float:
        return np.log(self.transform.diagonal()).sum()


class Held(Linked):
    """A parameter that the caller holds at a natural-scale `value`. Only random effects need its link."""

    def __init__(
        self, parameter: Parameter, design: FixedDesign, first: int, value: float, mixed: bool
    ) -> None:
        super().__init__(parameter, design, first, 1.0)
        self.value, self.direct, self.names = value, not mixed, ()
        with np.errstate(all="ignore"):
            self._working, self._eta = (
                parameter.working(np.float64(value)),
                parameter.link.forward(np.float64(value)),
            )
        self.lower = self.upper = [self._eta if mixed else self._working]

    def start(self, eta: Floats | float) -> Floats:
        return np.array(self.lower)

    def linked(self, x: Numeric, rows: FixedRows) -> Numeric:
        return np.full((*x.shape[:-1], rows.size), self._eta)

    def working(self, x: Numeric, rows: FixedRows, effects: Numeric = 0.0) -> Numeric:
        if not self.direct:
            return super().working(x, rows, effects)
        return np.full((*x.shape[:-1], rows.size), self._working)

    def is_direct_at(self, rows: FixedRows) -> bool:
        return self.direct


class Cellwise(Predictor):
    """A closed parameter whose design gives each cell a value of its own.

    The coordinates are those values, between the bounds of the working scale, so a limit is an ordinary
    point. The coefficients follow from them through the link.
    """

    direct = True

    def __init__(
        self, parameter: Parameter, design: FixedDesign, first: int, firsts: Integers, cells: Integers
    ) -> None:
        super().__init__(parameter, design, first)
        self._rows, self._firsts = design.matrix[firsts], firsts
        self.columns = parameter.step * (cells == np.arange(len(firsts))[:, None])
        self._limits = [limit / parameter.step for limit in parameter.working_limits]
        self.lower, self.upper = ([limit] * len(firsts) for limit in self._limits)

    @cached_property
    def _inverse(self) -> Floats:
        if len(self._rows) == 1:
            return 1 / self._rows
        inverse = np.linalg.inv(self._rows)
        return np.where(np.abs(inverse) > 1e-13 * np.abs(inverse).max(axis=1, keepdims=True), inverse, 0.0)

    def _link(self, cells: Numeric) -> Numeric:
        return self.parameter.link.forward(self.parameter.natural(self.parameter.step * cells))

    @np.errstate(all="ignore")
    def coefficients(self, x: Numeric) -> Numeric:
        cells, (lower, upper) = x[..., self.span], self._limits
        linked, side = self._link(cells), np.subtract(cells.real >= upper, cells.real <= lower, dtype=float)
        if side.any():
            inside = np.float64(lower + 1e-6 if np.isfinite(lower) else upper - 2e-6)
            rising = np.sign(self._link(inside + 1e-6) - self._link(inside))
            linked = np.where(side == 0, linked, AT_LIMIT * side * rising + STEEP * (cells - cells.real))
        return linked @ self._inverse.T

    def coordinates(self, coefficients: Numeric) -> Numeric:
        return self._cells(coefficients @ self._rows.T)

    def _cells(self, eta: Numeric) -> Numeric:
        return self.parameter.working(self.parameter.link.inverse(eta)) / self.parameter.step

    def start(self, eta: Floats | float) -> Floats:
        return self._cells(np.broadcast_to(eta, self.columns.shape[1])[self._firsts])

    @property
    def log_jacobian(self) -> float:
        return len(self.names) * np.log(self.parameter.step)

    def _shares(self, rows: FixedRows) -> Floats | None:
        """For each row, a one in its cell's column; None if some row lies between the cells."""
        if self.design.constant and (rows.matrix == 1).all():
            return rows.matrix
        shares = rows.matrix @ self._inverse
        whole = np.rint(shares)
        exact = np.abs(shares - whole).max(initial=0) < 1e-9 and whole.min(initial=0) >= 0
        return whole if exact and (whole.sum(axis=1) == 1).all() else None

    def working(self, x: Numeric, rows: FixedRows, effects: Numeric = 0.0) -> Numeric:
        shares = self._shares(rows)
        if shares is None:
            return super().working(x, rows)
        return self.parameter.step * x[..., self.span] @ shares.T

    def is_direct_at(self, rows: FixedRows) -> bool:
        return self._shares(rows) is not None


def estimated(
    parameter: Parameter, design: FixedDesign, first: int, unit: Floats | float, mixed: bool
) -> Predictor:
    """The predictor of a parameter that is not held. `mixed` says whether it has random effects."""
    if not parameter.step:
        parameter, unit = replace(parameter, step=float(np.mean(unit))), 1.0
    if parameter.closed and not mixed and design.offset is None and design.names:
        if design.constant:
            return Cellwise(
                parameter, design, first, np.zeros(1, np.intp), np.zeros(design.coded.shape[0], np.intp)
            )
        keys = (design.matrix * np.sqrt(np.arange(len(design.names)) + np.pi)).sum(axis=1)
        _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) == len(design.names):
            return Cellwise(parameter, design, first, firsts, cells)
    return Linked(parameter, design, first, unit)
