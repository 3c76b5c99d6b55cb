"""A fit's `params`, with their calibrated standard errors, covariance and limits."""

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import wald_calibration, wald_covariance, wald_variance
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.components import summary_interval
from tlsmixed.numerics import complex_step
from tlsmixed.targets.catalogue import Catalogue


class ParameterTable:
    """`values`, `errors` and `df`. The last two are NaN for a parameter on its limit or undetermined."""

    @np.errstate(all="ignore")
    def __init__(self, fit: Fit) -> None:
        likelihood = fit.likelihood
        values, jacobian = likelihood.params(fit.x), complex_step.jacobian(likelihood.params, fit.x)
        variances, count = wald_variance(fit, jacobian), len(likelihood.coefficient_names)
        on_limit = [
            name.startswith("cor(") and abs(v) == 1 for name, v in zip(likelihood.names, values, strict=True)
        ]
        usable = (variances > 0) & (variances < np.inf) & ~np.array(on_limit, dtype=bool)
        errors, df = np.sqrt(variances), np.full(len(values), np.nan)
        inflation, df[:count] = wald_calibration(fit, jacobian[:count])
        errors[:count] *= np.sqrt(inflation)
        self._fit, self._jacobian, self.values = fit, jacobian, values
        self.errors, self.df = np.where(usable, [errors, df], np.nan)

    @property
    def tvalues(self) -> Floats:
        return np.where(np.isnan(self.df), np.nan, self.values / self.errors)

    @property
    def pvalues(self) -> Floats:
        return 2 * special.stdtr(self.df, -np.abs(self.tvalues))

    @np.errstate(all="ignore")
    def covariance(self) -> Floats:
        """The delta method's correlations, with the calibrated errors on the diagonal."""
        inner = np.where(self._fit.optimum.free & np.isfinite(self.errors)[:, None], self._jacobian, 0.0)
        plain = inner @ wald_covariance(self._fit) @ inner.T
        scale = self.errors / np.sqrt(plain.diagonal())
        return plain * scale * scale[:, None]

    def limits(self, catalogue: Catalogue, alpha: float) -> Floats:
        """Wald limits for the fixed effects, and the summary's for variances and dispersions."""
        check_alpha(alpha)
        likelihood = self._fit.likelihood
        limits = self.values[:, None] + np.outer(self.errors * special.stdtrit(self.df, alpha / 2), [1, -1])
        for j, name in enumerate(likelihood.names):
            target = catalogue.named[name]
            if j >= len(likelihood.coefficient_names) or target.kind == "dispersion":
                row = summary_interval(self._fit, target, alpha)
                is_usable = row.method != "wald" or np.isfinite(self.errors[j])
                limits[j] = (row.lower, row.upper) if is_usable else np.nan
        return limits
