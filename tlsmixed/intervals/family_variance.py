"""How well the family's own variance is known at each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.curves.parameter import Parameter
from tlsmixed.intervals.calibration import Calibrated, calibrate
from tlsmixed.intervals.row_predictors import RowPredictors
from tlsmixed.numerics.combinations import only

_LOG_STEP = 1e-4  # of a dispersion, for a forward difference
_LEAST_SQUARED_ELASTICITY = 0.1  # keeps a dispersion that hardly acts from being moved without bound


def _is_scale(parameter: Parameter) -> bool:
    """Whether it is a dispersion that multiplies a variance, unlike the power of the mean in one."""
    return bool(parameter.spread) and parameter.link.name == "log"


@dataclass(frozen=True, eq=False)
class FamilyVariance:
    """The variance of a response given its predictors, as the estimated dispersions determine it."""

    predictors: RowPredictors

    @cached_property
    def _elasticities(self) -> Floats:
        """The derivative of the log variance in the log of each dispersion, at most that one's power."""
        predictors, family = self.predictors, self.predictors.fit.likelihood.family
        mean, values = predictors.distribution(predictors.centre)
        elasticities, variance = np.zeros_like(predictors.centre), family.variance(mean, values)
        for name, power in ((each.name, each.spread) for each in family.parameters if _is_scale(each)):
            moved = family.variance(mean, values | {name: values[name] * np.exp(_LOG_STEP)})
            slope = np.nan_to_num(np.log(moved / variance) / _LOG_STEP, nan=0.0)
            elasticities[:, predictors.names.index(name)] = np.clip(slope, -power, power)
        for each in (each for each in family.parameters if each.spread and not _is_scale(each)):
            step = _LOG_STEP * np.equal(predictors.names, each.name)  # in its predictor, and not in its log
            moved = family.variance(*predictors.distribution(predictors.centre + step))
            elasticities[:, step > 0] = np.nan_to_num(np.log(moved / variance) / _LOG_STEP)[:, None]
        return elasticities

    @cached_property
    def _log_derivatives(self) -> Floats:
        """The derivative of the log of each dispersion's working value in its own predictor."""
        centre = self.predictors.centre
        derivatives = np.zeros_like(centre)
        for k, own in enumerate(self.predictors.fit.likelihood.predictors.values()):
            if _is_scale(own.parameter) and own.direct:
                derivatives[:, k] = np.where(centre[:, k] > 0, 1 / centre[:, k], 0)
            elif own.parameter.spread:
                derivatives[:, k] = -1.0 if own.parameter.scale == "reciprocal" else 1.0
        return derivatives

    @cached_property
    def calibration(self) -> Calibrated:
        """Satterthwaite's degrees of freedom, and the correction for bias that least squares makes."""
        fit = self.predictors.fit
        is_mean = fit.likelihood.problem.is_mean
        jacobian = only(self.predictors.in_coordinates(self._elasticities * self._log_derivatives), ~is_mean)
        if fit.calibration != "auto":
            return calibrate(fit, jacobian)
        left = max(fit.n_observations - np.count_nonzero(fit.estimated & is_mean), 1)
        inflation = np.full(len(jacobian), 1.0 if fit.reml else fit.n_observations / left)
        return Calibrated(inflation, np.fmax(2 / (inflation * fit.variance(jacobian)), 1))

    def widened(self, alpha: float) -> Floats:
        """The predictors at which the variance allows for its own bias and uncertainty."""
        predictors = self.predictors.fit.likelihood.predictors.values()
        centre = self.predictors.centre.copy(order="K")
        if not any(_is_scale(own.parameter) and own.names for own in predictors):
            return centre
        calibration = self.calibration
        widening = calibration.inflation * (calibration.quantile(alpha) / special.ndtri(alpha / 2)) ** 2
        for k, own in enumerate(predictors):
            if _is_scale(own.parameter) and own.names:
                elasticity = self._elasticities[:, k]
                if own.direct:  # the variance is linear in it, from a floor such as the binomial's
                    centre[:, k] *= 1 + np.where(elasticity > 0, (widening - 1) / elasticity, 0)
                else:
                    power = elasticity / np.maximum(elasticity**2, _LEAST_SQUARED_ELASTICITY)
                    centre[:, k] += np.log(widening) * power * self._log_derivatives[:, k]
        return centre
