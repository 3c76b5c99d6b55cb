"""Each row's log likelihood at each draw of a posterior, for cross-validation."""

from collections.abc import Sequence

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.kernels.loading import kernel_for
from tlsmixed.engine.row_subsets import fixed_predictors
from tlsmixed.engine.scores import ScoredProblem
from tlsmixed.likelihood import Likelihood
from tlsmixed.targets import rows


def pointwise_log_likelihood(likelihood: Likelihood, x: Floats, effects: Sequence[Floats]) -> Floats:
    """An array of draws by rows, given each draw's coordinates and its effects by level."""
    problem, design, names = likelihood.problem, likelihood.design, list(likelihood.predictors)
    if isinstance(problem, ScoredProblem):
        x, problem = np.array([problem.lift(each)[0] for each in x]), problem.wider()
    fitted, kernel = rows.fitted_rows(design), kernel_for(problem.density, 1)
    values, output = np.empty((len(x), design.nobs)), np.empty((1 + len(names), design.nobs))
    for draw, own in enumerate(x):
        predictors = fixed_predictors(problem, own)
        for name, part in rows.effects_at(likelihood, fitted, [each[draw] for each in effects]).items():
            predictors[names.index(name)] += part
        kernel(predictors, likelihood.data.columns, problem.settings, output)
        values[draw] = output[0]
    values += likelihood.frequencies * likelihood.family.log_constant(design.response)
    return values
