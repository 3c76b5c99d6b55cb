"""The variance of individuals' log lethal times in a thermal assay, in parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.sigmoids import SIGMOIDS
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.sparse_columns import row_keys
from tlsmixed.targets import rows


class LethalVariance:
    """An individual's log10 lethal time is its group's midpoint, plus an error of the scale sigma or 1 / k.

    The parts are averaged over the exposed rows. Effects on log z move the midpoint to first order. Those on
    the asymptotes say how many die anyway, not when, and have no part.
    """

    def __init__(self, fit: Fit, diagonals: bool = True) -> None:
        self.likelihood, self._diagonals = fit.likelihood, diagonals
        assert isinstance(self.likelihood.curve, DeathTime)
        self.curve = self.likelihood.curve
        self._scale = "k" if isinstance(self.curve, Survival) else "sigma"
        # The critical temperature matters only through the effects of the line's other parameters.
        others = [name for name in self.curve.line if name != self.curve.critical]
        self._line = others if self.likelihood.mixed.isdisjoint(others) else list(self.curve.line)

    def acts_on_mean(self, term: int) -> bool:
        is_smooth = term in self.likelihood.design.smooths
        return not (is_smooth or set(self.curve.line).isdisjoint(self.likelihood.blocks[term].parameters))

    @cached_property
    def _rows(self) -> tuple[NewRows, Floats, list[Floats]]:
        """The distinct exposed rows, their shares of the individuals, and their levels' known variances."""
        design, read = self.likelihood.design, (*self._line, self._scale)
        fitted, trials = rows.fitted_rows(design), design.response.trials
        weights = self.likelihood.frequencies * (1.0 if trials is None else trials)
        weights = weights * (design.covariates.get("time", 1.0) > 0)
        known = [b.row_variances if self._diagonals else np.ones(design.nobs) for b in design.random]
        temp = design.covariates.get("assayed", design.covariates.get("temp"))  # where a ramp does its damage
        fitted = replace(fitted, covariates={} if temp is None else {"temp": temp})
        columns = [temp, *known, *(block.matrix for block in design.random)]
        for name in read:
            columns += [row_keys(fitted.fixed[name].coded), fitted.fixed[name].offset]
        table = np.column_stack([each for each in columns if each is not None])
        _, firsts, codes = np.unique(table, axis=0, return_index=True, return_inverse=True)
        shares = np.bincount(codes.ravel(), weights) / weights.sum()
        return rows.take(fitted, firsts), shares, [each[firsts] for each in known]

    def _values(self, x: Numeric, names: Sequence[str]) -> dict[str, Numeric]:
        return {
            name: self.likelihood.predictors[name].working(x, self._rows[0].fixed[name]) for name in names
        }

    def _variance(self, x: Numeric, slopes: dict[str, Numeric], terms: Sequence[int] | None) -> Numeric:
        """For each row, that of a quantity with these slopes in some parameters' predictors."""
        (distinct, shares, known), total = self._rows, 0.0
        for term in filter(self.acts_on_mean, range(len(known))) if terms is None else terms:
            block = self.likelihood.blocks[term]
            each = np.broadcast_arrays(shares, *(slopes.get(name, 0.0) for name in block.design.parameters))[
                1:
            ]
            weights = np.stack(each, axis=-1) * distinct.random[term].matrix
            total = total + ((weights @ block.matrix(x)) * weights).sum(axis=-1) * known[term]
        return total

    def random(self, x: Numeric, terms: Sequence[int] | None = None) -> Numeric:
        """The variance between groups, from some terms or all."""
        values = {self.curve.critical: 0.0} | self._values(x, self._line) | self._rows[0].covariates
        return self._variance(x, self.curve.mid_slopes(values), terms) @ self._rows[1]

    def residual(self, x: Numeric) -> Numeric:
        """The variance between the individuals of a group."""
        scale, curve = self._values(x, [self._scale])[self._scale], self.curve
        if isinstance(curve, Survival):
            typical = SIGMOIDS[curve.shape].variance / scale**2
        else:
            typical = self.likelihood.family.sigmoid.variance * scale**2  # type: ignore[attr-defined]
        return (typical * np.exp(2 * self._variance(x, {self._scale: 1.0}, None))) @ self._rows[1]

    def correlation(self, terms: Sequence[int] | None, x: Numeric) -> Numeric:
        return self.random(x, terms) / (self.random(x) + self.residual(x))
