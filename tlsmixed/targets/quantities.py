"""Quantities: families of targets, one for each setting of the covariates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.gradients import linear_predictors
from tlsmixed.targets.named_levels import ParameterAt, named_terms
from tlsmixed.targets.target import Target

NOT_ESTIMABLE = "it is not estimable, because it needs an empty cell or an aliased column of the design"


class Quantity(Protocol):
    """A name, such as ``CTmax`` or ``LT``, that gives a target once its covariates and keys are set."""

    @property
    def needs_no_keys(self) -> bool:
        """Whether it has a value without any keys, and so belongs in `profile_targets`."""

    @property
    def keys(self) -> tuple[str, ...]:
        """The reserved keys that it takes in its square brackets, such as ``time`` and ``survival``."""

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        """The parameters that it reads, given those keys. Their covariates must be set."""

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        """The target at a value for each of those covariates, with the text of each reserved key."""


@dataclass(frozen=True)
class ParameterValue:
    """A parameter for a typical group or the named levels, on its natural scale or its `linked` one."""

    likelihood: Likelihood
    name: str
    linked: bool = False
    keys: tuple[str, ...] = ()
    needs_no_keys: bool = True

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return (self.name,)

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        own = ParameterAt(self.likelihood, self.name, [at])
        predictor, parameter, rows = own.predictor, own.predictor.parameter, own.rows
        described: dict[str, Any] = {
            "kind": "curve" if parameter in self.likelihood.curve.parameters else "dispersion",
            "refusal": None if rows.estimable[0] else NOT_ESTIMABLE,
        }

        def of_levels(x: Numeric) -> Numeric:
            return own.linked(x)[..., 0]

        linked = of_levels if own.weights.size else linear_predictors(predictor, rows)[0]

        def working(x: Numeric) -> Numeric:
            return own.working(x)[..., 0]

        if self.linked:
            return Target(label, linked, **described)
        if predictor.is_direct_at(rows):
            return Target(label, working, parameter.natural, parameter.link, **described)
        return Target(label, linked, parameter.link.inverse, parameter.link, **described)


@dataclass(frozen=True)
class OwnCoefficient:
    """A coefficient plus the named levels' random effects of the same name, such as one subject's slope."""

    likelihood: Likelihood
    coefficient: Target
    keys: tuple[str, ...] = ()
    needs_no_keys: bool = True

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return ()

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        blocks = (self.likelihood.blocks[term] for term in named_terms(self.likelihood.design, at))
        effects = [effect for block in blocks for effect in block.effects]
        first = len(self.likelihood.start)
        own = [first + k for k, effect in enumerate(effects) if effect == self.coefficient.label]
        return Target(label, lambda x: self.coefficient.working(x) + x[..., own].sum(axis=-1))
