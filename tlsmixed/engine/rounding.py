"""How finely a point's information can be differenced."""

import numpy as np

from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Point

_HARMLESS = 1e5  # a ratio that leaves enough digits for the usual steps


def least_step(objective: MarginalLikelihood, point: Point) -> float:
    """The step, in standard errors, below which differences of a point's information drown in rounding.

    The information is what the random effects leave of the rows'. Where the rows are very precise, as under
    a tiny sigma, that is a small difference of large numbers, and H's largest pivot is their ratio.
    A tree's short branches make pivots large too, but those are the prior's, and do not count.
    """
    shards = objective.modes(point) if objective.problem.terms and point.modes else ()
    ratios = (
        each.factor.pivots().max(initial=1) / each.structure.precision.max(initial=1) for each in shards
    )
    ratio = max(ratios, default=1)
    return float(min(9 * np.cbrt(np.finfo(float).eps * ratio), 0.1)) if ratio > _HARMLESS else 0.0
