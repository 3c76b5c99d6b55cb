"""The tiers of a model of several traits, and the targets that their covariances give."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import combinations, combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.curves.links import LOG, Link
from tlsmixed.formula import RandomDesign
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import standardised
from tlsmixed.likelihood.trait_blocks import LatentBlock
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import Target


def root(variance: Numeric) -> Numeric:
    return np.sqrt(np.where(np.real(variance) < 0, 0, variance))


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
        assert likelihood.design.traits is not None
        self.labels, self.traits = likelihood.design.traits.labels, range(len(self.effects))
        self._entries: dict[tuple[int, int], Callable[[Numeric], Numeric]] = {}

    def name(self, what: str, *traits: int) -> str:
        return f"{what}({','.join(self.effects[t] for t in traits)}|{self.group})"

    def own(self, x: Numeric) -> Numeric:
        """The block's part of theta."""
        problem = self.likelihood.problem
        return x[..., problem.n_fixed :][..., problem.covariance.span(self.term or 0)]

    def covariance(self, a: int, b: int, x: Numeric) -> Numeric:
        value = (
            self.strata.variances(x)[..., a] if self.strata and a == b else np.zeros(x.shape[:-1], x.dtype)
        )
        if self.block is None or self.term is None:
            return value
        problem = self.likelihood.problem
        if (a, b) not in self._entries:
            self._entries[a, b] = self.block.entry(problem.covariance, self.term, a, b)
        return value + self._entries[a, b](x[..., problem.n_fixed :])

    def unique(self, t: int, x: Numeric) -> Numeric:
        """A latent term's psi."""
        if self.strata:
            return self.strata.variances(x)[..., t]
        assert isinstance(self.block, LatentBlock)
        return self.own(x)[..., t] * self.block.units[t] ** 2

    def correlation(self, a: int, b: int, x: Numeric) -> Numeric:
        if self.design.rank == 1 and not self.design.unique:  # one axis allows only -1 and 1
            return np.sign(self.covariance(a, b, x).real).astype(x.dtype)
        return standardised(self.covariance(a, b, x), self.covariance(a, a, x), self.covariance(b, b, x))

    def loading(self, position: int, x: Numeric) -> Numeric:
        assert isinstance(self.block, LatentBlock)
        return self.block.loadings(self.own(x))[..., position]

    @cached_property
    def sds(self) -> list[Target]:
        variances = (partial(self.covariance, t, t) for t in self.traits)
        return [Target(self.name("sd", t), each, root, LOG, "variance") for t, each in enumerate(variances)]

    @cached_property
    def reported(self) -> list[Reported]:
        return [*self._covariances(), *self._loadings(), *self._lv_effects()]

    def _covariances(self) -> Iterator[Reported]:
        design, labels = self.design, self.labels
        for t, sd in enumerate(self.sds):
            yield Reported(sd, "sd", self, {"trait": labels[t]})
        for t in self.traits if design.rank and design.unique else ():
            target = Target(self.name("unique_sd", t), partial(self.unique, t), root, LOG, "variance")
            yield Reported(target, "unique_sd", self, {"trait": labels[t]})
        for a, b in combinations(self.traits, 2) if design.rank else ():
            lost = (self.sds[a], self.sds[b])
            working = partial(self.correlation, a, b)
            target = Target(
                self.name("cor", a, b), working, link=Link("atanh"), kind="correlation", lost_with=lost
            )
            yield Reported(target, "correlations", self, {"trait_1": labels[a], "trait_2": labels[b]})
        for a, b in combinations_with_replacement(self.traits, 2):
            if design.rank or a == b:
                link = LOG if a == b else Link("identity")
                target = Target(
                    self.name("cov", a, b), partial(self.covariance, a, b), link=link, kind="variance"
                )
                yield Reported(target, "cov", self, {"trait_1": labels[a], "trait_2": labels[b]})

    def _loadings(self) -> Iterator[Reported]:
        if isinstance(block := self.block, LatentBlock):
            for position, (name, (t, k)) in enumerate(zip(block.loading_names, block.places, strict=True)):
                target = Target(name, partial(self.loading, position), kind="loading")
                yield Reported(target, "loadings", self, {"trait": self.labels[t], "axis": k + 1})

    def _lv_effects(self) -> Iterator[Reported]:
        mean = self.likelihood.scored
        if mean is None or mean.block is not self.block:
            return
        for position, (t, predictor) in enumerate(product(self.traits, mean.design.predictors)):
            name = f"lv_effect({self.effects[t]},{predictor}|{self.group})"
            target = Target(name, partial(mean.effect, position))
            yield Reported(target, "lv_effects", self, {"trait": self.labels[t], "predictor": predictor})


def tiers_of(likelihood: Likelihood) -> list[Tier]:
    return [Tier(likelihood, term) for term in likelihood.design.tiers]
