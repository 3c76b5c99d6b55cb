"""A whole prior, as factors that are each a distribution of one linear function of `y` through a link.

The caller's priors come first. Weak defaults cover the directions that they leave open, so every stated prior
is the exact marginal prior of its target.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from tlsmixed.arrays import Floats
from tlsmixed.bayes.priors import scales
from tlsmixed.bayes.priors.distributions import LKJ, Distribution, Fixed, Normal, StudentT, Uniform
from tlsmixed.bayes.priors.joint_prior import STANDARD, Prior, Statement, resolve
from tlsmixed.curves.links import IDENTITY, LOG, Link
from tlsmixed.errors import listing
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Cellwise, Predictor
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.rows import distinct_rows
from tlsmixed.targets.target import Target

_CORRELATIONS = LKJ(2)
# An SD that is held at zero stands at this share of its unit, so that it has a logarithm.
_ZERO = 1e-12


@dataclass(frozen=True)
class Factor:
    """``link.inverse(row @ y + offset)`` has this distribution, confined to `window`.

    `name` and `prior` are its description, and `source` is "stated", "default" or "held".
    """

    name: str
    prior: str
    source: str
    row: Floats
    offset: float
    link: Link
    distribution: Distribution
    weight: float = 1.0
    window: tuple[float, float] = (-np.inf, np.inf)

    @property
    def limits(self) -> tuple[float, float]:
        """The values that the link, the distribution and the window all allow."""
        lower, upper = zip(self.link.limits, self.distribution.support, self.window, strict=True)
        return float(max(lower)), float(min(upper))

    @property
    @np.errstate(all="ignore")
    def ends(self) -> tuple[float, float]:
        """The limits on the link scale."""
        lower, upper = sorted(self.link.forward(np.array(self.limits)))
        return lower, upper


class Linearity:
    """Reads a target's link-scale value as a linear function of `y`, if it is one."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.origin = scales.from_engine(likelihood, likelihood.start)
        size = len(self.origin)
        self._checks = 0.4 * np.sin(np.outer([1, 2], np.arange(1, size + 1)) ** 2)
        moves = np.vstack([np.zeros(size), np.eye(size) / 2, self._checks])
        self._points = scales.to_engine(likelihood, self.origin + moves)

    def __call__(self, target: Target) -> tuple[Floats, float] | None:
        values = target.linked(self._points)
        row, size = 2 * (values[1:-2] - values[0]), np.abs(values).max()
        tolerance = 1e-8 * np.abs(row).max() + 1e-12 * size
        if not (np.abs(values[-2:] - values[0] - self._checks @ row) <= tolerance).all():
            return None
        row[np.abs(row) < 1e-10 * np.abs(row).max()] = 0
        return row, values[0] - row @ self.origin


def factors_of(prior: Prior, catalogue: Catalogue) -> list[Factor]:
    """What the model holds, what the caller stated, and defaults for the rest."""
    likelihood = catalogue.likelihood
    if likelihood.design.residual or any(block.structure.is_reduced_rank for block in likelihood.blocks):
        raise ValueError(
            "A model with latent(), or with a term in the place of sigma, cannot be sampled. Use "
            "dep() or indep() on the groups, with 'log_sigma ~ 0 + trait' for the residual."
        )
    linearity = Linearity(likelihood)
    stated = [_factor(statement, prior, linearity) for statement in prior.statements]
    factors = [*_held(likelihood), *stated]
    _require_independent(factors)
    for predictor in likelihood.predictors.values():
        if predictor.names:
            factors += _for_predictor(predictor, factors, catalogue, linearity)
    for term in range(len(likelihood.blocks)):
        for default in _for_block(likelihood, term):
            if _rank([*factors, default], likelihood.problem.is_theta) > _rank(
                factors, likelihood.problem.is_theta
            ):
                factors.append(default)
    return factors


def _factor(statement: Statement, prior: Prior, linearity: Linearity) -> Factor:
    target, distribution = statement.target, statement.distribution
    if (line := linearity(target)) is None:
        raise ValueError(
            f"{target.label!r} is a curved function of several parameters, so it cannot have a prior of its "
            "own in sampling. Put priors on those parameters, on their differences or on their ratios."
        )
    text = f"jointly {prior.stated[target.label]!r}" if distribution is STANDARD else repr(distribution)
    if isinstance(distribution, LKJ):
        distribution = _partial(distribution, statement.given, statement.size)
    return Factor(target.label, text, "stated", *line, target.link, distribution, statement.weight)


def _partial(matrix: LKJ, given: int, size: int) -> LKJ:
    """The distribution of a partial correlation under the LKJ distribution of its matrix."""
    return LKJ(matrix.eta + (size - 2 - given) / 2)


def _axis(likelihood: Likelihood, place: int) -> Floats:
    return np.eye(1, len(likelihood.start), place)[0]


def _held(likelihood: Likelihood) -> Iterator[Factor]:
    problem = likelihood.problem
    for j in np.flatnonzero((problem.lower == problem.upper) & ~problem.is_theta).tolist():
        name, predictor = list(likelihood.predictors.items())[problem.owners[j]]
        name = "offset" if predictor.names else name
        yield Factor(name, "held", "held", _axis(likelihood, j), 0.0, IDENTITY, Fixed(problem.lower[j]))
    for term, block in enumerate(likelihood.blocks):
        for e, sd in block.held.items():
            row = _axis(likelihood, scales.slots(likelihood, term)[e, e])
            value = Fixed(sd or _ZERO * scales.effect_units(likelihood, term)[e])
            yield Factor(block.sd_names[e], "held", "held", row, 0.0, LOG, value)


def _rank(factors: Sequence[Factor], within: Any = slice(None)) -> int:
    rows = [each.row[within] / np.linalg.norm(each.row) for each in factors if each.row[within].any()]
    return int(np.linalg.matrix_rank(rows, 1e-9)) if rows else 0


def _require_independent(factors: Sequence[Factor]) -> None:
    if sum(each.weight for each in factors) > _rank(factors) + 1e-6:
        ties = null_space(np.transpose([each.row / np.linalg.norm(each.row) for each in factors]), 1e-9)
        names = [repr(each.name) for each, tie in zip(factors, ties, strict=True) if np.abs(tie).max() > 1e-6]
        raise ValueError(
            f"The priors on {listing(names)} overlap: some of these quantities follow from the others. "
            "Give each one prior."
        )


def _for_predictor(
    predictor: Predictor, factors: Sequence[Factor], catalogue: Catalogue, linearity: Linearity
) -> list[Factor]:
    """A uniform prior for each cell of a proportion. Otherwise a normal one on the link scale.

    That one is alike in every direction of the orthonormal design, so it does not depend on the coding.
    """
    likelihood, parameter, span = catalogue.likelihood, predictor.parameter, predictor.span
    own = [each.row[span] / np.linalg.norm(each.row) for each in factors if each.row[span].any()]
    if parameter.link.name == "logit" and not own:
        uniform = resolve({parameter.name: Uniform(*parameter.link.limits)}, catalogue)
        cells = [replace(_factor(each, uniform, linearity), source="default") for each in uniform.statements]
        if len(cells) == len(predictor.names) == _rank(cells):
            return cells

    x = scales.to_engine(likelihood, linearity.origin)
    linked, unit = predictor.linked(x, distinct_rows(predictor.design)), getattr(predictor, "unit", 1.0)
    centre = 0.0 if parameter.link.name == "logit" else float(linked.mean())
    width = 2.5 if parameter.link.name == "identity" or parameter.spread else 1.5
    if isinstance(predictor, Cellwise):
        mean = np.full(len(predictor.names), centre)
    else:  # where covariates explain far more than a unit, the prior must be as much wider
        mean, offset = predictor.start(centre), predictor.design.offset
        explained = np.std(linked - (0.0 if offset is None else offset)) / unit
        width *= max(explained, scales.prior_stretch(likelihood, parameter.name))
    name = "linear predictor" if likelihood.is_bare(parameter.name) else parameter.linked
    text = repr(Normal(centre, width * unit))
    if len(mean) > 1:
        by_cell = (np.count_nonzero(predictor.columns, axis=0) == 1).all()
        text += " in each cell" if by_cell else " on average, and that SD for each contrast"
    defaults = []
    for direction in null_space(np.array(own), 1e-9).T if own else np.eye(len(mean)):
        row = np.zeros(len(likelihood.start))
        row[span] = direction / width
        defaults.append(Factor(name, text, "default", row, -row[span] @ mean, IDENTITY, STANDARD))
    return defaults


def _for_block(likelihood: Likelihood, term: int) -> Iterator[Factor]:
    block, places = likelihood.blocks[term], scales.slots(likelihood, term)
    stretches = [scales.prior_stretch(likelihood, name) for name in block.design.parameters]
    units = scales.effect_units(likelihood, term) * stretches
    for name, place, unit in zip(block.sd_names, places.diagonal(), units, strict=True):
        spread = StudentT(3, 0, unit)
        yield Factor(name, f"half {spread!r}", "default", _axis(likelihood, place), 0.0, LOG, spread)
    for name, (a, b) in zip(block.cor_names, block.pairs, strict=True):
        row, partial = _axis(likelihood, places[b, a]), _partial(_CORRELATIONS, a, len(places))
        yield Factor(name, repr(_CORRELATIONS), "default", row, 0.0, Link("atanh"), partial)


def describe(targets: Sequence[Target], factors: Sequence[Factor], linearity: Linearity) -> list[str]:
    """In words, the priors from which each target's follows. A derived quantity gets none."""
    inverse, texts = np.linalg.pinv([each.row / np.linalg.norm(each.row) for each in factors]), []
    for target in targets:
        own = [each for each in factors if each.name == target.label]
        if not own and (line := linearity(target)):
            shares = np.abs(line[0] @ inverse)
            own = [each for each, share in zip(factors, shares, strict=True) if share > 1e-8 * shares.max()]
        parts = dict.fromkeys(
            f"{'' if each.name == target.label else f'{each.name} ~ '}{each.prior}"
            + (" (default)" if each.source == "default" else "")
            for each in own
        )
        texts.append(listing(list(parts), most=2))
    return texts
