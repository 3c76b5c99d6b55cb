"""Shares of each trait's variance: repeatability, communality, heritability and phylogenetic signal."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product

import numpy as np

from tlsmixed.curves.links import LOG, LOGIT
from tlsmixed.fitting.fit import Fit
from tlsmixed.numerics.functions import Numeric
from tlsmixed.results.explained import Partition, share_of
from tlsmixed.targets.heritability import heritabilities
from tlsmixed.targets.target import Target
from tlsmixed.targets.tiers import Reported, Tier, tiers_of


class TraitTargets:
    """Every target of a model's tiers, in the order that `profile_targets` lists them."""

    def __init__(self, fit: Fit) -> None:
        likelihood = self.likelihood = fit.likelihood
        traits = likelihood.design.traits
        assert traits is not None
        self.labels, self.traits = traits.labels, range(len(traits.labels))
        self.tiers = tiers_of(likelihood)
        self.partitions = [Partition(fit, traits.codes == t) for t in self.traits]
        self._bases = [Partition(fit, traits.codes == t, diagonals=False) for t in self.traits]

    @cached_property
    def reported(self) -> list[Reported]:
        return [each for tier in self.tiers for each in (*tier.reported, *self._shares(tier))]

    @cached_property
    def heritabilities(self) -> list[Target]:
        names, likelihood = self.tiers[0].effects, self.likelihood
        return [
            target
            for t, base in enumerate(self._bases)
            for target in heritabilities(likelihood, base.acts_on_mean, base.correlation, f"{names[t]}|")
        ]

    def _shares(self, tier: Tier) -> Iterator[Reported]:
        design, shares = tier.design, {}
        if design.known is not None or not design.is_per_row:
            shares["repeatability"] = self._repeatability
        if tier.is_latent:
            shares["communality"] = self._communality
        if design.known is not None and (len(self._among(tier)) > 1 or self._ends_in_residual(tier)):
            shares["phylo_signal"] = self._signal
        for (what, share), t in product(shares.items(), self.traits):
            name = tier.name(what, t)
            lost: tuple[Target, ...] = ()
            if what == "phylo_signal":
                name = f"{what}({tier.effects[t]}|{design.group})"
                lost = (Target(name, partial(self._among_levels, tier, t), link=LOG),)
            elif what == "communality" and self.likelihood.is_normal and design.unique:
                lost = (tier.sds[t],)
            target = Target(name, partial(share, tier, t), link=LOGIT, divides_by=lost)
            yield Reported(target, what, tier, {"trait": self.labels[t]})

    def _variance(self, term: int, t: int, x: Numeric) -> Numeric:
        """What one block adds to the variance of a row of this trait."""
        tier = next((tier for tier in self.tiers if tier.term == term and not tier.strata), None)
        if tier is None:
            return self.partitions[t].random(x, [term])
        return tier.covariance(t, t, x) * self.partitions[t].random_moments[term][t, t]

    def _repeatability(self, tier: Tier, t: int, x: Numeric) -> Numeric:
        parts = [self._variance(term, t, x) for term in range(len(self.likelihood.blocks))]
        return share_of(parts[tier.term or 0], sum(parts) + self.partitions[t].residual(x))

    def _communality(self, tier: Tier, t: int, x: Numeric) -> Numeric:
        if self.likelihood.is_normal and not tier.design.unique:
            return np.ones(x.shape[:-1], x.dtype)
        total = tier.covariance(t, t, x)
        shared = total - tier.unique(t, x) if tier.design.unique else total
        if self.likelihood.is_normal:
            return share_of(shared, total)
        size = 1.0 if tier.design.known is None else tier.design.known.mean_variance
        return share_of(shared, total + self.partitions[t].residual(x) / size)

    def _among(self, tier: Tier) -> list[int]:
        """The blocks on the same levels as this tier."""
        return [
            t for t, block in enumerate(self.likelihood.blocks) if block.design.group == tier.design.group
        ]

    def _ends_in_residual(self, tier: Tier) -> bool:
        """Whether each level has one normal row a trait, so that the residual too lies among the levels."""
        return self.likelihood.is_normal and tier.design.is_per_row

    def _among_levels(self, tier: Tier, t: int, x: Numeric) -> Numeric:
        residual = self.partitions[t].residual(x) if self._ends_in_residual(tier) else 0.0
        return sum(self._variance(term, t, x) for term in self._among(tier)) + residual

    def _signal(self, tier: Tier, t: int, x: Numeric) -> Numeric:
        return share_of(self._variance(tier.term or 0, t, x), self._among_levels(tier, t, x))
