"""The parametric bootstrap: draw responses from a fit and refit them, all on the design's arrays."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Data, Problem
from tlsmixed.errors import DataError
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.penalised import Penalised
from tlsmixed.fitting.refit import Refitter, Starts
from tlsmixed.limits import MAX_ENTRIES
from tlsmixed.parallel import check_count, replicate
from tlsmixed.targets import rows

_MOST_COPIES = 5_000_000
_MOST_DRAWS = 1_000  # for one data set that has every category of an ordinal response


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


class Resampler:
    """Draws data sets from a fit. A row with the frequency weight 3 becomes three rows, each drawn anew."""

    def __init__(self, fit: Fit) -> None:
        likelihood = fit.likelihood
        design, frequencies = likelihood.design, likelihood.frequencies
        design.reject(
            frequencies != np.rint(frequencies),
            "The bootstrap cannot draw a fractional number of observations, but a weight is not whole",
            lambda row: f"{frequencies[row]:g}",
            "Use whole frequency weights, or profile intervals.",
        )
        self._x, self._penalty, fitted = fit.x, fit.penalty, rows.fitted_rows(design)
        self._response, self._family = design.response, likelihood.family
        self._columns, self._marginal = likelihood.data.columns, fit.plain
        if (frequencies != 1).any():
            copies = _copies(likelihood.problem, frequencies)
            fitted, self._family = rows.take(fitted, copies), self._family.at_rows(copies)
            self._response = replace(design.response.at_rows(copies), weights=None)
            self._columns = self._columns.take(copies, axis=1)
            self._columns[-1] = 1  # the frequencies
            problem = _repeat_rows(likelihood.problem, copies)
            self._marginal = Marginal(problem, Data(self._columns, 0.0), fit.nagq)
        self._simulator = rows.Simulator(likelihood, fit.x, fitted)

    def __call__(self, rng: np.random.Generator) -> MarginalLikelihood:
        """The likelihood of a new data set, less its constant.

        Priors are drawn anew too. Otherwise what they alone determine would never vary, and look certain.
        """
        family, columns = self._family, self._columns.copy()
        for _ in range(_MOST_DRAWS):
            if family.can_fit(drawn := self._simulator.response(rng)):
                break
        own = family.columns(family.prepare(family.censor(self._response, drawn))[0])
        columns[-1 - len(own) : -1] = list(own.values())
        plain = self._marginal.with_data(Data(columns, 0.0))
        return Penalised(plain, self._penalty.redrawn(self._x, rng)) if self._penalty else plain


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
    task = partial(_replicate, fit.reml, Resampler(fit), Refitter(fit, starts))
    ends = [end for end in replicate(task, nboot, seed, n_jobs, "bootstrap") if end]
    size = len(fit.x)
    x, gradient, information, free = (
        np.array([end[k] for end in ends], np.float64).reshape(-1, size) for k in range(4)
    )
    return Refits(x, gradient, information.reshape(-1, size, size), free.astype(bool), nboot - len(ends))
