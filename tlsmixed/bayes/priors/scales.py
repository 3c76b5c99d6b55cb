"""Link-scale coordinates `y`, in which every parameter is free and every usual target is linear.

`y` has one entry for each of the engine's coordinates `x`. A linear predictor keeps its own. A closed
parameter has each cell's value on the link scale. A block of random effects has the log of each SD, and then
the inverse hyperbolic tangent of each partial correlation.
"""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.priors.joint_prior import partial_correlation
from tlsmixed.curves.flextpc import OUTWARD, FlexTPC
from tlsmixed.curves.survival import DeathTime
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Cellwise, Linked
from tlsmixed.targets.rows import distinct_rows

# A start keeps this far, in plausible steps, from the limits that `y` cannot reach.
_INSIDE = 0.02


def slots(likelihood: Likelihood, term: int) -> Integers:
    """The places in `y` of a block's SDs, on the diagonal, and of its partial correlations below; else -1."""
    problem, block = likelihood.problem, likelihood.blocks[term]
    first, size = problem.n_fixed + problem.covariance.span(term).start, len(block.effects)
    places = np.full((size, size), -1, np.intp)
    places[np.diag_indices(size)] = first + np.arange(size)
    for position, (a, b) in enumerate(block.pairs):
        places[b, a] = first + size + position
    return places


def effect_units(likelihood: Likelihood, term: int) -> Floats:
    """A large but plausible SD for each effect of a block."""
    return np.linalg.norm(likelihood.blocks[term].transform, axis=1)


def prior_stretch(likelihood: Likelihood, name: str) -> float:
    """The unit of a parameter's default priors, over the engine's.

    The engine clips or rounds the unit of a temperature to suit its search. A prior must not, or it would
    differ between Celsius and Fahrenheit. Its unit is an eighth of the assayed range, or z if that is more.
    """
    curve, own, z = likelihood.curve, likelihood.predictors[name], 0.0
    is_critical = isinstance(curve, DeathTime) and name == curve.critical
    is_limit = isinstance(curve, FlexTPC) and name in OUTWARD
    if not (isinstance(own, Linked) and own.names and (is_critical or is_limit)):
        return 1.0
    if is_critical:
        slope = likelihood.predictors["z"]
        z = slope.working(likelihood.start, distinct_rows(slope.design)).mean()
    return max(z, np.ptp(likelihood.design.covariates["temp"]) / 8) / own.unit


def covariance_root(places: Integers, y: Floats) -> Floats:
    """The Cholesky factor of the effects' covariance. `y` may have leading axes."""
    partials = np.where(np.tril(places >= 0, -1), np.tanh(y[..., places]), 0.0)
    left = np.cumprod(np.sqrt(1 - partials**2), axis=-1)
    before = np.concatenate([np.ones_like(left[..., :1]), left[..., :-1]], axis=-1)
    return np.exp(y[..., places.diagonal(), None]) * (partials + np.eye(len(places))) * before


@np.errstate(all="ignore")
def to_engine(likelihood: Likelihood, y: Floats) -> Floats:
    """The engine's coordinates. `y` may have leading axes."""
    x, problem, covariance = y.copy(), likelihood.problem, likelihood.problem.covariance
    for predictor in likelihood.predictors.values():
        if isinstance(predictor, Cellwise):
            parameter = predictor.parameter
            x[..., predictor.span] = parameter.working(parameter.link.inverse(y[..., predictor.span]))
            x[..., predictor.span] /= parameter.step
    for term, block in enumerate(likelihood.blocks):
        root = np.linalg.inv(block.transform) @ covariance_root(slots(likelihood, term), y)
        # Unlike Cholesky's factor, this one exists for a singular matrix too.
        upper = np.asarray(np.linalg.qr(root.swapaxes(-1, -2), mode="r"))
        upper *= np.where(np.diagonal(upper, axis1=-2, axis2=-1) < 0, -1, 1)[..., None]
        rows, columns = np.transpose(problem.terms[term].entries)
        values, span = upper[..., columns, rows], covariance.span(term)
        x[..., problem.n_fixed :][..., span] = np.where(covariance.power[span] == 2, values**2, values)
    return x


@np.errstate(all="ignore")
def from_engine(likelihood: Likelihood, x: Floats) -> Floats:
    """The `y` of one point, moved a little inside any limit that it rests on."""
    y, problem = x.copy(), likelihood.problem
    for predictor in likelihood.predictors.values():
        if isinstance(predictor, Cellwise):
            parameter, span = predictor.parameter, predictor.span
            cells = np.clip(x[span], problem.lower[span] + _INSIDE, problem.upper[span] - _INSIDE)
            y[span] = parameter.link.forward(parameter.natural(parameter.step * cells))
    for term, block in enumerate(likelihood.blocks):
        places, sds = slots(likelihood, term), np.sqrt(likelihood.block_matrix(term, x).diagonal())
        y[places.diagonal()] = np.log(np.maximum(sds, _INSIDE * effect_units(likelihood, term)))
        for a, b in block.pairs:
            y[places[b, a]] = np.arctanh(np.clip(partial_correlation(likelihood, term, a, b, x), -0.9, 0.9))
    return y


def engine_slopes(likelihood: Likelihood, y: Floats) -> Floats:
    """The derivative of each of the engine's coordinates, in rows, by central differences."""
    steps = 1e-5 * np.eye(len(y))
    return (to_engine(likelihood, y + steps) - to_engine(likelihood, y - steps)).T / 2e-5
