"""What people report of several traits, as targets: each tier's covariance, and shares of the variance."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import combinations, combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.curves.links import LOG, LOGIT, Link
from tlsmixed.curves.numeric import Term
from tlsmixed.formula import RandomDesign
from tlsmixed.inference.catalogue import root
from tlsmixed.inference.fit import Fit
from tlsmixed.inference.target import Target
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import standardised
from tlsmixed.likelihood.traits import LatentBlock
from tlsmixed.results.explained import Partition

Function = Callable[[Term], Term]


class Reported(NamedTuple):
    """A target, with the table that it belongs to, its tier, and the columns that identify its row there."""

    target: Target
    table: str
    tier: "Tier"
    keys: dict[str, Any]


class Tier:
    """One structured term: a block of random effects, the residual variances, or both together."""

    def __init__(self, likelihood: Likelihood, design: RandomDesign) -> None:
        self.likelihood, self.design, self.effects = likelihood, design, design.effects
        self.term = next((t for t, block in enumerate(likelihood.blocks) if block.design is design), None)
        self.block = None if self.term is None else likelihood.blocks[self.term]
        self.strata = likelihood.strata if design is likelihood.design.residual else None
        self.group = self.block.group if self.block else design.group
        self._entries: dict[tuple[int, int], Function] = {}

    def name(self, what: str, *traits: int) -> str:
        return f"{what}({','.join(self.effects[t] for t in traits)}|{self.group})"

    def own(self, x: Term) -> Term:
        """The block's part of theta."""
        problem = self.likelihood.problem
        return x[..., problem.n_fixed :][..., problem.covariance.span(self.term or 0)]

    def covariance(self, a: int, b: int, x: Term) -> Term:
        value = (
            self.strata.variances(x)[..., a] if self.strata and a == b else np.zeros(x.shape[:-1], x.dtype)
        )
        if self.block is None or self.term is None:
            return value
        problem = self.likelihood.problem
        if (a, b) not in self._entries:
            self._entries[a, b] = self.block.entry(problem.covariance, self.term, a, b)
        return value + self._entries[a, b](x[..., problem.n_fixed :])

    def unique(self, t: int, x: Term) -> Term:
        """A latent term's psi."""
        if self.strata:
            return self.strata.variances(x)[..., t]
        assert isinstance(self.block, LatentBlock)
        return self.own(x)[..., t] * self.block.units[t] ** 2

    def correlation(self, a: int, b: int, x: Term) -> Term:
        if self.design.rank == 1 and not self.design.unique:  # one axis allows only -1 and 1
            return np.sign(self.covariance(a, b, x).real).astype(x.dtype)
        return standardised(self.covariance(a, b, x), self.covariance(a, a, x), self.covariance(b, b, x))

    def loading(self, position: int, x: Term) -> Term:
        assert isinstance(self.block, LatentBlock)
        return self.block.loadings(self.own(x))[..., position]

    @cached_property
    def sds(self) -> list[Target]:
        variances = (partial(self.covariance, t, t) for t in range(len(self.effects)))
        return [Target(self.name("sd", t), each, root, LOG, "variance") for t, each in enumerate(variances)]


def _share(part: Term, whole: Term) -> Term:
    """A ratio that is 0 where the whole is. Its real part is divided apart, so that all is exactly 1."""
    ratio = part / whole
    return np.where(whole.real > 1e-150, ratio - ratio.real + part.real / whole.real, 0.0)


class TraitTargets:
    """Every target of a model's tiers, in the order that `profile_targets` lists them."""

    def __init__(self, fit: Fit) -> None:
        likelihood = self.likelihood = fit.likelihood
        design, traits = likelihood.design, likelihood.design.traits
        assert traits is not None
        self.labels, self.traits = traits.labels, range(len(traits.labels))
        terms = dict.fromkeys((*design.random, design.residual))
        self.tiers = [Tier(likelihood, term) for term in terms if term and term.structure]
        self.partitions = [Partition(fit, traits.codes == t) for t in self.traits]
        self._is_normal = (likelihood.family.name, likelihood.link.name) == ("gaussian", "identity")

    @cached_property
    def reported(self) -> list[Reported]:
        kinds = (self._covariances, self._shares, self._loadings, self._lv_effects)
        return [each for kind in kinds for tier in self.tiers for each in kind(tier)]

    def _covariances(self, tier: Tier) -> Iterator[Reported]:
        design, labels = tier.design, self.labels
        for t, sd in enumerate(tier.sds):
            yield Reported(sd, "sd", tier, {"trait": labels[t]})
        for t in self.traits if design.rank and design.unique else ():
            target = Target(tier.name("unique_sd", t), partial(tier.unique, t), root, LOG, "variance")
            yield Reported(target, "unique_sd", tier, {"trait": labels[t]})
        for a, b in combinations(self.traits, 2) if design.rank else ():
            lost = (tier.sds[a], tier.sds[b])
            working = partial(tier.correlation, a, b)
            target = Target(
                tier.name("cor", a, b), working, link=Link("atanh"), kind="correlation", lost_with=lost
            )
            yield Reported(target, "correlations", tier, {"trait_1": labels[a], "trait_2": labels[b]})
        for a, b in combinations_with_replacement(self.traits, 2):
            if design.rank or a == b:
                link = LOG if a == b else Link("identity")
                target = Target(
                    tier.name("cov", a, b), partial(tier.covariance, a, b), link=link, kind="variance"
                )
                yield Reported(target, "cov", tier, {"trait_1": labels[a], "trait_2": labels[b]})

    def _shares(self, tier: Tier) -> Iterator[Reported]:
        design, shares = tier.design, {}
        if design.known is not None or not design.is_per_row:
            shares["repeatability"] = self._repeatability
        if design.structure == "latent":
            shares["communality"] = self._communality
        if design.known is not None and (len(self._among(tier)) > 1 or self._ends_in_residual(tier)):
            shares["phylo_signal"] = self._signal
        for (what, share), t in product(shares.items(), self.traits):
            name = tier.name(what, t)
            lost: tuple[Target, ...] = ()
            if what == "phylo_signal":
                name = f"{what}({tier.effects[t]}|{design.group})"
                lost = (Target(name, partial(self._among_levels, tier, t), link=LOG),)
            elif what == "communality" and self._is_normal and design.unique:
                lost = (tier.sds[t],)
            target = Target(name, partial(share, tier, t), link=LOGIT, lost_with=lost)
            yield Reported(target, what, tier, {"trait": self.labels[t]})

    def _variance(self, term: int, t: int, x: Term) -> Term:
        """What one block adds to the variance of a row of this trait."""
        tier = next((tier for tier in self.tiers if tier.term == term and not tier.strata), None)
        if tier is None:
            return self.partitions[t].random(x, [term])
        return tier.covariance(t, t, x) * self.partitions[t].random_moments[term][t, t]

    def _repeatability(self, tier: Tier, t: int, x: Term) -> Term:
        parts = [self._variance(term, t, x) for term in range(len(self.likelihood.blocks))]
        return _share(parts[tier.term or 0], sum(parts) + self.partitions[t].residual(x))

    def _communality(self, tier: Tier, t: int, x: Term) -> Term:
        if self._is_normal and not tier.design.unique:
            return np.ones(x.shape[:-1], x.dtype)
        total = tier.covariance(t, t, x)
        shared = total - tier.unique(t, x) if tier.design.unique else total
        if self._is_normal:
            return _share(shared, total)
        size = 1.0 if tier.design.known is None else tier.design.known.diagonal().mean()
        return _share(shared, total + self.partitions[t].residual(x) / size)

    def _among(self, tier: Tier) -> list[int]:
        """The blocks on the same levels as this tier."""
        return [
            t for t, block in enumerate(self.likelihood.blocks) if block.design.group == tier.design.group
        ]

    def _ends_in_residual(self, tier: Tier) -> bool:
        """Whether each level has one normal row a trait, so that the residual too lies among the levels."""
        return self._is_normal and tier.design.is_per_row

    def _among_levels(self, tier: Tier, t: int, x: Term) -> Term:
        residual = self.partitions[t].residual(x) if self._ends_in_residual(tier) else 0.0
        return sum(self._variance(term, t, x) for term in self._among(tier)) + residual

    def _signal(self, tier: Tier, t: int, x: Term) -> Term:
        return _share(self._variance(tier.term or 0, t, x), self._among_levels(tier, t, x))

    def _loadings(self, tier: Tier) -> Iterator[Reported]:
        if isinstance(block := tier.block, LatentBlock):
            for position, (name, (t, k)) in enumerate(zip(block.loading_names, block.places, strict=True)):
                target = Target(name, partial(tier.loading, position), kind="loading")
                yield Reported(target, "loadings", tier, {"trait": self.labels[t], "axis": k + 1})

    def _lv_effects(self, tier: Tier) -> Iterator[Reported]:
        mean = self.likelihood.scored
        if mean is None or mean.block is not tier.block:
            return
        for position, (t, predictor) in enumerate(product(self.traits, mean.design.predictors)):
            name = f"lv_effect({tier.effects[t]},{predictor}|{tier.group})"
            target = Target(name, partial(mean.effect, position))
            yield Reported(target, "lv_effects", tier, {"trait": self.labels[t], "predictor": predictor})
