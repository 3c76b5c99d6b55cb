"""The tiers of a model of several traits, and the targets that their covariances give."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import combinations, combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.covariance.correlations import standardised
from tlsmixed.covariance.latent import Latent
from tlsmixed.curves.links import LOG, Link
from tlsmixed.formula import RandomDesign
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.block_targets import block_targets, root
from tlsmixed.targets.target import Target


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
        self.is_latent = design.term.structure.is_reduced_rank
        assert likelihood.design.traits is not None
        self.labels, self.traits = likelihood.design.traits.labels, range(len(self.effects))

    def name(self, what: str, *traits: int) -> str:
        return f"{what}({','.join(self.effects[t] for t in traits)}|{self.group})"

    def covariance(self, a: int, b: int, x: Numeric) -> Numeric:
        value = (
            self.strata.variances(x)[..., a] if self.strata and a == b else np.zeros(x.shape[:-1], x.dtype)
        )
        return value + self.block.structure.covariance(a, b, x[..., self.block.span]) if self.block else value

    def unique(self, t: int, x: Numeric) -> Numeric:
        """A latent term's psi."""
        if self.strata:
            return self.strata.variances(x)[..., t]
        assert self.block is not None
        return x[..., self.block.span.start + t] * self.block.structure.units[t] ** 2

    def correlation(self, a: int, b: int, x: Numeric) -> Numeric:
        if self.design.rank == 1 and not self.design.unique:  # one axis allows only -1 and 1
            return np.sign(self.covariance(a, b, x).real).astype(x.dtype)
        return standardised(self.covariance(a, b, x), self.covariance(a, a, x), self.covariance(b, b, x))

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
                self.name("cor", a, b), working, link=Link("atanh"), kind="correlation", divides_by=lost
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
        if self.block and isinstance(latent := self.block.structure, Latent):
            for target, t, k in zip(
                block_targets(self.block), latent.traits, latent.axes.tolist(), strict=False
            ):
                yield Reported(target, "loadings", self, {"trait": self.labels[t], "axis": k + 1})

    def _lv_effects(self) -> Iterator[Reported]:
        mean = self.likelihood.scored
        if mean is None or mean.design.tier is not self.design:
            return
        for position, (t, predictor) in enumerate(product(self.traits, mean.design.predictors)):
            name = f"lv_effect({self.effects[t]},{predictor}|{self.group})"
            target = Target(name, partial(mean.effect, position))
            yield Reported(target, "lv_effects", self, {"trait": self.labels[t], "predictor": predictor})


def tiers_of(likelihood: Likelihood) -> list[Tier]:
    return [Tier(likelihood, term) for term in likelihood.design.tiers]
