"""Weighted averages of a function of rows, with the gradients of all of them worked out together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.formula import NewRows
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Linked
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.gradients import Differentiable
from tlsmixed.targets.rows import Effects, take

#: From coordinates (..., P), some rows and additions to their predictors, to values of the shape (..., rows).
OfRows = Callable[[Numeric, NewRows, Effects], Numeric]


class RowAverages:
    """The rows come in runs, one for each average, and every run has the same `weights`."""

    def __init__(self, likelihood: Likelihood, function: OfRows, rows: NewRows, weights: Floats) -> None:
        self._likelihood, self._function, self._rows, self._weights = likelihood, function, rows, weights
        self._point, self._table = b"", np.empty((0, 0))

    def __getitem__(self, run: int) -> Differentiable:
        return _RowAverage(self, run)

    def value(self, run: int, x: Numeric) -> Numeric:
        """One average, at any coordinates."""
        if x.ndim == 1 and not np.iscomplexobj(x) and self._point in (b"", x.tobytes()):
            return self.table(x)[run, 0]
        size = len(self._weights)
        return self._averaged(x, take(self._rows, slice(run * size, (run + 1) * size)), {})[..., 0]

    def _averaged(self, x: Numeric, rows: NewRows, added: Effects) -> Numeric:
        values = np.broadcast_to(self._function(x, rows, added), (*x.shape[:-1], len(rows.complete)))
        return values.reshape(*x.shape[:-1], -1, len(self._weights)) @ self._weights

    @np.errstate(all="ignore")
    def table(self, x: Floats) -> Floats:
        """Each average followed by its gradient. The last point's are kept."""
        if x.tobytes() == self._point:
            return self._table
        rows, values = self._rows, self._averaged(x, self._rows, {})
        jacobian, stepped = np.zeros((len(values), len(x))), np.ones(len(x), dtype=bool)
        are_apart = not self._likelihood.family.cumulative_link  # cutpoints move with the mean's coordinates
        for name, predictor in self._likelihood.predictors.items():
            if are_apart and isinstance(predictor, Linked) and predictor.names:  # one step serves them all
                slopes = self._function(x, rows, {name: 1j * complex_step.STEP}).imag / complex_step.STEP
                shares = np.broadcast_to(slopes, len(rows.complete)).reshape(len(values), -1) * self._weights
                matrix = rows.fixed[name].matrix.reshape(*shares.shape, -1)
                jacobian[:, predictor.span] = (shares[:, None] @ matrix)[:, 0] @ predictor.transform
                stepped[predictor.span] = False
        if stepped.any():
            axes = (np.flatnonzero(stepped)[:, None] == np.arange(len(x))) * 1.0
            jacobian[:, stepped] = complex_step.jacobian(
                lambda shift: self._averaged(x + shift @ axes, rows, {}), np.zeros(len(axes))
            )
        self._point, self._table = x.tobytes(), np.column_stack([values, jacobian])
        return self._table


@dataclass(frozen=True, eq=False)
class _RowAverage(Differentiable):
    averages: RowAverages
    run: int

    def __call__(self, x: Numeric) -> Numeric:
        return self.averages.value(self.run, x)

    def gradient(self, x: Floats) -> Floats:
        return self.averages.table(x)[self.run, 1:].copy()
