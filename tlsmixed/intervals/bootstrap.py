"""The parametric bootstrap: draw responses from a fit and refit them, all on the design's arrays."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.gaussian.closed_form import LinearGaussian
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.newton import Optimum, climb, interior, maximise
from tlsmixed.engine.problem import Data, Objective, Problem
from tlsmixed.errors import DataError
from tlsmixed.fitting.fit import UNDETERMINED, Fit, best_of
from tlsmixed.fitting.penalised import Penalised, Unrestricted
from tlsmixed.limits import MAX_ENTRIES
from tlsmixed.parallel import check_count, replicate
from tlsmixed.targets import rows

#: Where else a search might start, given a doubtful fit.
Starts = Callable[[Fit], Iterable[Floats]]
#: From the likelihood of a new data set to its maximum, with the options of the first fit.
Refitter = Callable[[Unrestricted], Fit]
T = TypeVar("T")

# With this gain left, the last step is under 0.05 standard errors, and is taken without being checked.
_TOLERANCE = 1e-3
_QUICK_STEPS, _THOROUGH_STEPS = 25, 90
_MOST_COPIES = 5_000_000


class Refits(NamedTuple):
    """Where the refits that converged ended, one row each, and how many others did not."""

    x: Floats
    gradient: Floats
    information: Floats
    free: Flags
    failures: int


def _copies(problem: Problem, frequencies: Floats) -> Integers:
    """Each row's position, as often as its frequency weight says."""
    columns = len(problem.design) + sum(len(term.z) for term in problem.terms)
    most = max(min(_MOST_COPIES, MAX_ENTRIES // columns), len(frequencies))
    if (total := frequencies.sum()) > most:
        raise DataError(
            f"The bootstrap draws every observation anew, but the frequency weights add up to {total:,.0f}, "
            f"and the limit for this model is {most:,}. Use profile intervals, or write binary outcomes as "
            "counts out of trials()."
        )
    return np.repeat(np.arange(len(frequencies)), frequencies.astype(np.intp))


def _repeat_rows(problem: Problem, copies: Integers) -> Problem:
    return replace(
        problem,
        design=problem.design.take(copies, axis=1),
        codes=tuple(codes[copies] for codes in problem.codes),
        terms=tuple(replace(term, z=term.z.take(copies, axis=1)) for term in problem.terms),
    )


def _repeat_arrays(holder: T, copies: Integers) -> T:
    """A response or a family, whose arrays have one value for each row."""
    other = copy.copy(holder)
    vars(other).update({k: v[copies] for k, v in vars(holder).items() if isinstance(v, np.ndarray)})
    return other


class Resampler:
    """Draws data sets from a fit. A row with the frequency weight 3 becomes three rows, each drawn anew."""

    def __init__(self, fit: Fit) -> None:
        likelihood = self._likelihood = fit.likelihood
        design, frequencies = likelihood.design, likelihood.frequencies
        design.reject(
            frequencies != np.rint(frequencies),
            "The bootstrap cannot draw a fractional number of observations, but a weight is not whole",
            lambda row: f"{frequencies[row]:g}",
            "Use whole frequency weights, or profile intervals.",
        )
        self._x, self._simulator = fit.x, rows.Simulator(likelihood, fit.x)
        self._response, self._columns, self._marginal = design.response, likelihood.data.columns, fit.plain
        self._family, self._penalty, self._copies = likelihood.family, fit.penalty, None
        if (frequencies != 1).any():
            self._copies = copies = _copies(likelihood.problem, frequencies)
            self._response = _repeat_arrays(replace(design.response, weights=None), copies)
            self._family = _repeat_arrays(self._family, copies)
            self._columns = self._columns.take(copies, axis=1)
            self._columns[-1] = 1
            problem = _repeat_rows(likelihood.problem, copies)
            self._marginal = Marginal(problem, Data(self._columns, 0.0), fit.nagq)

    def _values(self, rng: np.random.Generator) -> Floats:
        if self._copies is None:
            return self._simulator.response(rng)
        likelihood, fitted = self._likelihood, rows.fitted_rows(self._likelihood.design)
        effects = rows.effects_at(likelihood, fitted, self._simulator.effects(rng))
        mean, values = rows.distribution(likelihood, self._x, fitted, effects)
        mean, *others = (
            np.broadcast_to(each, likelihood.design.nobs)[self._copies] for each in (mean, *values.values())
        )
        return likelihood.family.sample(rng, mean, dict(zip(values, others, strict=True)))

    def __call__(self, rng: np.random.Generator) -> Unrestricted:
        """The likelihood of a new data set, less its constant.

        Priors are drawn anew too. Otherwise what they alone determine would never vary, and look certain.
        """
        family, columns = self._family, self._columns.copy()
        own = family.columns(family.prepare(family.censor(self._response, self._values(rng)))[0])
        columns[-1 - len(own) : -1] = list(own.values())
        plain = self._marginal.with_data(Data(columns, 0.0))
        return Penalised(plain, self._penalty.redrawn(self._x, rng)) if self._penalty else plain


class _Refitter:
    """A quick climb from the estimate, and a thorough search if that leaves any doubt."""

    def __init__(self, fit: Fit, starts: Starts) -> None:
        self._fit, self._starts = fit, starts
        optimum, problem = fit.optimum, fit.likelihood.problem
        self._correction = np.nan_to_num(optimum.information - optimum.point.information)
        self._least_curvature = np.diag((UNDETERMINED * fit.scale) ** -2.0)
        # Zero is a stationary point for a column of Lambda with several entries, so a climb can stall there.
        self._roots = problem.is_theta & fit.estimated & np.isinf(problem.lower)
        self._roots[problem.n_fixed :] &= problem.covariance.on_diagonal

    def __call__(self, marginal: Unrestricted) -> Fit:
        fit = self._fit
        objective: Objective = marginal
        if fit.reml and isinstance(marginal, LinearGaussian):
            objective = marginal.restricted(0.0)
        quick = None if fit.rivals else self._quick(objective)
        optimum = quick or maximise(objective, fit.x, maxiter=_THOROUGH_STEPS)
        refit = replace(
            fit, marginal=marginal, objective=objective, optimum=optimum, rivals=(), unrestricted=None
        )
        return self._thorough(refit) if quick is None else refit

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
        starts = [rival.x for rival in self._fit.rivals]
        if not (refit.optimum.converged and refit.is_determined):
            starts += [refit.likelihood.start, *self._starts(refit)]
        return best_of(refit, starts, _THOROUGH_STEPS)


@singledispatch
def refitter(fit: Fit, starts: Starts) -> Refitter:
    """How a fit is repeated. A kind of fit whose likelihood is not smooth registers its own search."""
    return _Refitter(fit, starts)


def _replicate(
    reml: bool, draw: Resampler, refit: Refitter, _: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats, Flags] | None:
    fit = refit(draw(rng))
    optimum = (fit.restricted if reml and fit.optimum.converged else fit).optimum
    point = optimum.point
    return (point.x, point.gradient, point.information, optimum.free) if optimum.converged else None


def resample(fit: Fit, starts: Starts, nboot: int, seed: Any, n_jobs: int) -> Refits:
    """Refit `nboot` data sets drawn from a fit, with its options."""
    check_count("nboot", nboot)
    task = partial(_replicate, fit.reml, Resampler(fit), refitter(fit, starts))
    ends = [end for end in replicate(task, nboot, seed, n_jobs, "bootstrap") if end]
    size = len(fit.x)
    x, gradient, information, free = (
        np.array([end[k] for end in ends], np.float64).reshape(-1, size) for k in range(4)
    )
    return Refits(x, gradient, information.reshape(-1, size, size), free.astype(bool), nboot - len(ends))
