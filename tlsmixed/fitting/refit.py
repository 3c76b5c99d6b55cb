"""A fit repeated on another response, as the bootstrap needs it: on the same arrays, from the estimate."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats
from tlsmixed.engine.newton import UNDETERMINED, Optimum, climb, interior, maximise
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Objective
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.maxima import Steps

#: Where else a search might start, given a doubtful fit.
Starts = Callable[[Fit], Iterable[Floats]]

# With this gain left, the last step is under 0.05 standard errors, and is taken without being checked.
_TOLERANCE = 1e-3
_QUICK_STEPS, _THOROUGH_STEPS = 25, 90


class Refitter:
    """A quick climb from the estimate, and a thorough search if that leaves any doubt.

    The refit of a restricted fit is restricted only where that has a closed form.
    """

    def __init__(self, fit: Fit, starts: Starts) -> None:
        self._fit, self._starts = fit, starts
        optimum, problem = fit.optimum, fit.problem
        self._correction = np.nan_to_num(optimum.information - optimum.point.information)
        self._least_curvature = np.diag((UNDETERMINED * fit.scale) ** -2.0)
        # Zero is a stationary point for a column of Lambda with several entries, so a climb can stall there.
        self._roots = problem.is_theta & fit.estimated & np.isinf(problem.lower)
        self._roots[problem.n_fixed :] &= problem.covariance.is_pivot

    def __call__(self, marginal: MarginalLikelihood) -> Fit:
        """The maximum of the likelihood of a new response."""
        fit = self._fit
        if not fit.is_smooth:  # its limits may now lie between other assay temperatures
            starts = [fit.x, fit.likelihood.start]
            return fit.highest(fit.likelihood, marginal, marginal, starts, fit.calibration, fit.nagq)
        objective = (fit.reml and marginal.restricted(0.0)) or marginal
        quick = None if fit.other_maxima else self._quick(objective)
        optimum = quick or maximise(objective, fit.x, maxiter=_THOROUGH_STEPS)
        refit = Fit(fit.likelihood, marginal, objective, optimum, fit.calibration, fit.nagq)
        return refit if quick else self._thorough(refit)

    def _quick(self, objective: Objective) -> Optimum | None:
        start = objective(self._fit.x)
        if start.value == -np.inf:
            return None
        point, correction, last, gain, steps, _ = climb(
            objective, start, self._correction, _QUICK_STEPS, _TOLERANCE
        )
        point = point._replace(x=last, gradient=point.gradient - point.information @ (last - point.x))
        free, roots = interior(objective.problem, point.x), self._roots
        curvature = (point.information - self._least_curvature)[free][:, free]
        stalled = (point.x[roots] ** 2 * point.information.diagonal()[roots] < 0.1).any()
        if not gain <= _TOLERANCE or stalled or (free.any() and lapack.dpotrf(curvature)[1]):
            return None
        return Optimum(point, True, steps, gain, free, point.information + correction, {})

    def _thorough(self, refit: Fit) -> Fit:
        starts = [point.x for point in self._fit.other_maxima]
        if not refit.is_settled:
            starts += [refit.likelihood.start, *self._starts(refit)]
        return refit.from_starts(starts, Steps(_THOROUGH_STEPS))
