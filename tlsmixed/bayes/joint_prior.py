"""A prior for all of a model's parameters, as factors that each give one linear function of `y` its density.

What the model holds comes first, then what the caller stated. Weak defaults cover the directions that those
leave open, so every stated prior is the exact marginal prior of its target.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import null_space

from tlsmixed.arrays import Floats
from tlsmixed.bayes import default_priors
from tlsmixed.bayes.distributions import LKJ, Fixed
from tlsmixed.bayes.link_scale import LinkScale
from tlsmixed.bayes.prior_density import PriorDensity, PriorFactor, rank_of
from tlsmixed.bayes.statements import Key, Statement, resolve
from tlsmixed.curves.links import IDENTITY
from tlsmixed.errors import listing
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.target import Target

# The quantiles of a precision's reference distribution between which a window confines it.
_WINDOW = (0.99, 0.01)


@dataclass(frozen=True, eq=False)
class JointPrior:
    """The `factors` of a model's prior. `from_data` tells whether some were taken from a fit."""

    catalogue: Catalogue
    scale: LinkScale
    factors: tuple[PriorFactor, ...]
    from_data: bool

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, priors: Mapping[Key, Any] | None, catalogue: Catalogue) -> Self:
        """The caller's `priors`, completed by defaults."""
        likelihood = catalogue.likelihood
        if likelihood.scored:
            raise ValueError(
                "A latent() term with lv= takes no priors, so it cannot be sampled. Make those predictors "
                "fixed terms, as in 'trait:x'."
            )
        scale, statements = LinkScale(likelihood), resolve(priors, catalogue)
        factors = [*_held(scale), *(factor for each in statements if (factor := _stated(each, scale)))]
        _require_independent(factors)
        for predictor in likelihood.predictors.values():
            if predictor.names and predictor is not likelihood.strata:
                factors += default_priors.for_predictor(predictor, factors, scale, catalogue)
        # A default is added where it has a component outside the span of the factors so far.
        open_directions = null_space(_unit_rows(factors).reshape(-1, scale.size), 1e-9)
        for default in (default_priors.for_covariance(each, scale) for each in scale.covariance_entries):
            if np.abs(component := default.row @ open_directions).max(initial=0) > 1e-9:
                factors.append(default)
                component /= np.linalg.norm(component)
                open_directions -= np.outer(open_directions @ component, component)
        return cls(catalogue, scale, tuple(factors), any(each.from_data for each in statements))

    def with_windows(self, estimate: Floats) -> Self:
        """Confine each sampled SD of a random effect to a window around its value at the point `estimate`.

        With J levels, the precision keeps to the central 98% of Gamma((J + 1) / 2, rate SD^2 (J - 1) / 2).
        """
        sds = (each for each in self.scale.covariance_entries if each.parameter.kind == "sd")
        levels = {each.parameter.name: each.block.design.n_observed for each in sds if each.block}

        def confined(factor: PriorFactor) -> PriorFactor:
            if factor.name not in levels or isinstance(factor.density.distribution, Fixed):
                return factor
            count, sd = levels[factor.name], self.catalogue.one(factor.name).value(estimate)
            if sd == 0:
                raise ValueError(
                    f"The estimate of {factor.name} is zero, so it has no window. Use window=False."
                )
            lower, upper = sd * np.sqrt((count - 1) / 2 / special.gammaincinv((count + 1) / 2, _WINDOW))
            description = f"{factor.description} within {lower:.4g} to {upper:.4g}"
            return replace(
                factor, density=replace(factor.density, window=(lower, upper)), description=description
            )

        factors = tuple(map(confined, self.factors))
        if all(after is before for after, before in zip(factors, self.factors, strict=True)):
            raise ValueError(
                "window=True confines the sampled SDs of random effects, and this model has none."
            )
        return replace(self, factors=factors)

    def mass_outside(self, x: Floats) -> dict[str, float]:
        """The share of some draws that lies outside each window, and outside "any"."""
        outside = {}
        for factor in (each for each in self.factors if np.isfinite(each.density.window[1])):
            sds, (lower, upper) = self.catalogue.one(factor.name).value(x), factor.density.window
            outside[factor.name] = (sds < lower) | (sds > upper)
        outside["any"] = np.any(list(outside.values()), axis=0)
        return {name: float(flags.mean()) for name, flags in outside.items()}

    def with_descriptions(self, defaults: Mapping[str, str]) -> Self:
        """The same prior, with its defaults described in these words, by name."""
        factors = (
            replace(each, description=defaults[each.name])
            if each.source == "default" and each.name in defaults
            else each
            for each in self.factors
        )
        return replace(self, factors=tuple(factors))

    def table(self) -> pd.DataFrame:
        """Each prior in words, by the name that it is on, with its source."""
        rows = dict.fromkeys((f.name, f.description, f.source) for f in self.factors if f.source != "held")
        return pd.DataFrame(list(rows), columns=["target", "prior", "source"]).set_index("target")

    def describe(self, targets: Sequence[Target]) -> list[str]:
        """In words, the priors from which each target's follows. A derived quantity gets none."""
        inverse, texts = np.linalg.pinv(_unit_rows(self.factors)), []
        for target in targets:
            own = [each for each in self.factors if each.name == target.label]
            if not (own or target.levels) and (line := self.scale.line(target)):
                shares = np.abs(line[0] @ inverse)
                own = [self.factors[k] for k in np.flatnonzero(shares > 1e-8 * shares.max())]
            parts = dict.fromkeys(
                f"{'' if each.name == target.label else f'{each.name} ~ '}{each.description}"
                + (" (default)" if each.source == "default" else "")
                for each in own
            )
            texts.append(listing(list(parts), most=2))
        return texts


def _unit_rows(factors: Sequence[PriorFactor]) -> Floats:
    return np.array([each.row / np.linalg.norm(each.row) for each in factors])


def _held(scale: LinkScale) -> Iterator[PriorFactor]:
    """A factor without spread for each entry of `y` that the model holds, offsets included."""
    likelihood, problem, names = scale.likelihood, scale.likelihood.problem, {}
    for place in np.flatnonzero((problem.lower == problem.upper) & ~problem.is_theta).tolist():
        name, predictor = list(likelihood.predictors.items())[problem.owners[place]]
        names[place] = "offset" if predictor.names else name
    names |= {each.place: each.parameter.name for each in scale.covariance_entries if each.held is not None}
    for place, name in names.items():
        density = PriorDensity(Fixed(scale.start[place]), IDENTITY)
        yield PriorFactor(name, "held", "held", density, scale.axis(place))


def _stated(statement: Statement, scale: LinkScale) -> PriorFactor | None:
    """A statement as a factor. Under LKJ, a correlation that the model holds has none."""
    name, distribution = statement.target.label, statement.density.distribution
    if isinstance(distribution, LKJ):
        for entry in scale.covariance_entries:
            if entry.parameter.name == name and entry.held is None:
                density = PriorDensity(default_priors.partial_lkj(distribution, entry), entry.link)
                return PriorFactor(name, repr(distribution), "stated", density, scale.axis(entry.place))
        return None
    if (line := scale.line(statement.target)) is None:
        raise ValueError(
            f"{name!r} is a curved function of several parameters, so it cannot have a prior of its "
            "own in sampling. Put priors on those parameters, on their differences or on their ratios."
        )
    description = f"jointly {statement.marginal!r}" if statement.marginal else repr(distribution)
    return PriorFactor(name, description, "stated", statement.density, *line)


def _require_independent(factors: Sequence[PriorFactor]) -> None:
    if sum(each.density.weight for each in factors) > rank_of(factors) + 1e-6:
        ties = null_space(_unit_rows(factors).T, 1e-9)
        names = [repr(each.name) for each, tie in zip(factors, ties, strict=True) if np.abs(tie).max() > 1e-6]
        raise ValueError(
            f"The priors on {listing(names)} overlap: some of these quantities follow from the others. "
            "Give each one prior."
        )
