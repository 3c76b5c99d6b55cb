"""The weak priors that sampling gives to whatever the caller leaves open. docs/priors.md lists them."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from tlsmixed.bayes.adapters import Frozen
from tlsmixed.bayes.distributions import LKJ, Distribution, Normal, StudentT, Uniform
from tlsmixed.bayes.link_scale import CovarianceEntry, LinkScale
from tlsmixed.bayes.prior_density import PriorDensity, PriorFactor, rank_of
from tlsmixed.bayes.statements import STANDARD_NORMAL, resolve
from tlsmixed.curves.links import IDENTITY
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Cellwise, Linked, Predictor
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.rows import distinct_rows

_CORRELATIONS = LKJ(2)
# The SDs of normal defaults, in units: on an identity link or for a dispersion, and on any other link.
_WIDE, _NARROW = 2.5, 1.5


def unit_ratio(likelihood: Likelihood, name: str) -> float:
    """The unit of a parameter's default priors over the engine's, which is 1 unless the curve sets one."""
    own, start = likelihood.predictors[name], {}
    for parameter in likelihood.curve.parameters:
        predictor = likelihood.predictors[parameter.name]
        start[parameter.name] = predictor.working(likelihood.start, distinct_rows(predictor.design)).mean()
    units = likelihood.curve.prior_units(likelihood.design.covariates, start)
    return units[name] / own.unit if name in units and isinstance(own, Linked) and own.names else 1.0


def for_predictor(
    predictor: Predictor, earlier: Sequence[PriorFactor], scale: LinkScale, catalogue: Catalogue
) -> list[PriorFactor]:
    """A uniform prior for each cell of a proportion. Otherwise a normal one on the link scale.

    That one covers the directions that the `earlier` factors leave open. It is the same in every direction of
    the orthonormal design, so it does not depend on the coding.
    """
    likelihood, parameter, span = scale.likelihood, predictor.parameter, predictor.span
    taken = [each.row[span] / np.linalg.norm(each.row) for each in earlier if each.row[span].any()]
    if parameter.link.name in ("logit", "atanh") and not taken:
        uniform = Uniform(*parameter.link.limits)
        cells = [
            PriorFactor(each.target.label, repr(uniform), "default", each.density, *line)
            for each in resolve({parameter.name: uniform}, catalogue)
            if (line := scale.line(each.target))
        ]
        if len(cells) == len(predictor.names) == rank_of(cells):
            return cells

    linked = predictor.linked(scale.to_engine(scale.start), distinct_rows(predictor.design))
    unit = predictor.unit if isinstance(predictor, Linked) else 1.0
    centre = 0.0 if parameter.link.name == "logit" else float(linked.mean())
    width = _WIDE if parameter.link.name == "identity" or parameter.spread else _NARROW
    if isinstance(predictor, Cellwise):
        mean = np.full(len(predictor.names), centre)
    else:  # where covariates explain far more than a unit, the prior must be as much wider
        mean, offset = predictor.start(centre), predictor.design.offset
        explained = np.std(linked - (0.0 if offset is None else offset)) / unit
        width *= max(explained, unit_ratio(likelihood, parameter.name))
    name = "linear predictor" if likelihood.is_bare(parameter.name) else parameter.linked
    text = repr(Normal(centre, width * unit))
    if len(mean) > 1:
        by_cell = (np.count_nonzero(predictor.columns, axis=0) == 1).all()
        text += " in each cell" if by_cell else " on average, and that SD for each contrast"
    defaults = []
    for direction in null_space(np.array(taken), 1e-9).T if taken else np.eye(len(mean)):
        row = np.zeros(scale.size)
        row[span] = direction / width
        defaults.append(PriorFactor(name, text, "default", STANDARD_NORMAL, row, -row[span] @ mean))
    return defaults


def for_covariance(entry: CovarianceEntry, scale: LinkScale) -> PriorFactor:
    """The default for one parameter of a covariance. It depends on the kind and the limits alone."""
    parameter, link, unit = entry.parameter, entry.link, entry.unit
    if entry.block:
        unit *= unit_ratio(scale.likelihood, entry.block.design.parameters[parameter.effects[0]])
    distribution: Distribution
    if parameter.kind == "sd":
        distribution = StudentT(3, 0, unit)
        text = f"half {distribution!r}"
    elif entry.block and parameter.kind == "correlation" and parameter.effects in entry.block.structure.pairs:
        distribution, text = partial_lkj(_CORRELATIONS, entry), repr(_CORRELATIONS)
    elif parameter.kind == "loading":
        normal = Normal(0, _NARROW * unit)
        distribution, text = _rotated(normal, entry), f"{normal!r} before rotation"
    elif np.isfinite(parameter.limits).all():
        distribution = Uniform(*parameter.limits)
        text = repr(distribution)
    else:
        distribution = Normal(scale.start[entry.place], _NARROW)
        text, link = f"{distribution!r} on the {link.name} scale", IDENTITY
    return PriorFactor(
        parameter.name, text, "default", PriorDensity(distribution, link), scale.axis(entry.place)
    )


def partial_lkj(matrix: LKJ, entry: CovarianceEntry) -> LKJ:
    """The distribution of a partial correlation, if its matrix has this one (Lewandowski et al. 2009)."""
    assert entry.block
    return LKJ(matrix.eta + (len(entry.block.effects) - 2 - entry.parameter.given) / 2)


def _rotated(normal: Normal, entry: CovarianceEntry) -> Distribution:
    """A loading's distribution, when independent normal loadings are rotated to a lower triangle.

    A diagonal entry is then the length of the part of its row that has been rotated onto it. With that, the
    prior of ``L L'`` does not depend on the order of the traits. The last axis keeps both of its signs.
    """
    from scipy import stats

    assert entry.block
    traits = [each.effects[0] for each in entry.block.structure.unbounded if each.kind == "loading"]
    position = entry.place - entry.block.span.start
    axis, rank = traits[:position].count(traits[position]), traits.count(traits[-1])
    return Frozen(stats.chi(rank - axis, 0, normal.sd)) if traits[position] == axis < rank - 1 else normal
