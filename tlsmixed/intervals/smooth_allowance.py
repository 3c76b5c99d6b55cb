"""An allowance, in the limits of a smooth, for bends that the data cannot rule out.

The SD of a gentle curve is often estimated at zero, and the band given that SD is then a straight line's. So
the smooth's coefficients are judged against an approximate posterior. The data say of them what a normal
likelihood does near the estimate, and the SD has the sampler's default prior. Any excess of their mean
squared error there over the covariance that the delta method gives is added. It fades as bends grow clear.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.conditional import Conditional
from tlsmixed.fitting.fit import Fit

#: The SDs to average over, as multiples of the estimate, or of what the data can detect if that is more.
_GRID = np.geomspace(1e-3, 1e3, 240)


def smooth_allowance(fit: Fit, term: int, probed: Conditional, variance: float) -> Floats | None:
    """The covariance to add, in the engine's units. `probed` has the effects at this `variance` of theirs."""
    places, j = probed.places[term][0], fit.likelihood.blocks[term].span.start
    given, axes = np.linalg.eigh(probed.block(places))
    # Along each axis, the data alone have a precision and a score.
    precisions, scores = np.maximum(1 / given - 1 / variance, 0), axes.T @ probed.mean[places] / given
    if not (np.isfinite(scores).all() and precisions.max() > 0):
        return None
    sds = np.sqrt(max(fit.x[j], 1 / precisions.max())) * _GRID
    variances = 1 / (precisions + 1 / np.append(sds**2, fit.x[j] + 1e-300)[:, None])  # the last is the fit's
    means = variances * scores
    heights = (np.log(variances[:-1] / sds[:, None] ** 2) + means[:-1] * scores).sum(axis=1) / 2
    weights = np.exp(heights - heights.max()) * sds / (1 + sds**2 / 3) ** 2
    weights, shifts = weights / weights.sum(), means[:-1] - means[-1]
    excess = np.diag(weights @ variances[:-1] - variances[-1]) + (shifts.T * weights) @ shifts
    if fit.optimum.free[j] and np.isfinite(fit.covariance[j, j]):
        moves = axes.T @ fit.conditional.response[j, places]
        excess -= fit.covariance[j, j] * np.outer(moves, moves)
    roots, vectors = np.linalg.eigh(axes @ excess @ axes.T)
    return (vectors * np.maximum(roots, 0)) @ vectors.T
