"""A rough count of the work in one step of a search, so that optional searches need no clock.

Its unit is the work that Laplace's approximation spends on one row.
"""

import numpy as np

from tlsmixed.covariance.correlated_points import PointCorrelation
from tlsmixed.fitting.fit import Fit

_OVERHEAD = 1500.0
_COEFFICIENTS = 20.0  # so many of them double the work of a row
_PER_ENTRY = 2.0  # of each level's block of Lambda
_DENSE = 3000.0  # the cube of the factor's dense part, over this
_FIELD_PASSES = 5.0
_MOST_FACTORISATIONS = 8.0  # that a rule of integration makes


def restricted_step_cost(fit: Fit) -> float:
    """The work of one step on the restricted likelihood."""
    likelihood, problem, row_cost = fit.likelihood, fit.likelihood.problem, fit.marginal.row_cost
    rows = likelihood.design.nobs * row_cost * (1 + (problem.n_fixed / _COEFFICIENTS) ** 2)
    entries = sum(problem.levels[term.grouping] * len(term.entries) for term in problem.terms)
    layouts = fit.marginal.layouts if problem.terms else ()
    dense = sum(layout.pattern.work for layout in layouts) * np.clip(row_cost, 1, _MOST_FACTORISATIONS)
    for term in filter(None, (*likelihood.design.random, likelihood.design.correlation)):
        if isinstance(term.known, PointCorrelation):  # a field is factored, inverted and differentiated
            dense += _FIELD_PASSES * term.known.rank * term.known.neighbours**2
    # Without a closed form, the restriction's gradient takes one more evaluation for each variance parameter.
    differences = 0 if likelihood.is_linear else np.count_nonzero(fit.estimated & ~problem.is_mean)
    return float((_OVERHEAD + rows + _PER_ENTRY * entries + dense / _DENSE) * (2 + differences))
