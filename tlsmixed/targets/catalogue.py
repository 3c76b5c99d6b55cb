"""The targets of a model, found by their text."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tlsmixed.curves.links import LOG, Link
from tlsmixed.errors import FormulaError
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets import target_text
from tlsmixed.targets.block_targets import block_targets
from tlsmixed.targets.gradients import named_coefficients
from tlsmixed.targets.quantities import OwnCoefficient, ParameterValue, Quantity
from tlsmixed.targets.settings import Settings
from tlsmixed.targets.target import Target, combined, without_effects
from tlsmixed.targets.target_text import Reference, Tree
from tlsmixed.targets.tiers import tiers_of

_OPERATIONS: dict[str, Callable[..., Numeric]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": np.divide,
    "**": np.power,
    **{name: getattr(functions, name) for name in target_text.FUNCTIONS},
}
_MAX_OPERATIONS = 200
_NO_SUCH_LEVEL = "no row has that combination of levels, so it has no effect of its own"


class Catalogue:
    """Every name that a target may use: those of `params`, the parameters, and `derived` quantities.

    Attributes
    ----------
    quantities
        The names that take covariate values in square brackets. Each stands for many targets.
    settings
        Reads those values, and fills in the rest.
    """

    def __init__(
        self, likelihood: Likelihood, derived: Mapping[str, Quantity], extra: Iterable[Target] = ()
    ) -> None:
        self.likelihood, self._extra = likelihood, list(extra)
        self.quantities: dict[str, Quantity] = {}
        for name, parameter in likelihood.parameters.items():
            if likelihood.is_bare(name):
                continue
            self.quantities[parameter.linked] = ParameterValue(likelihood, name, linked=True)
            self.quantities[name] = ParameterValue(likelihood, name)
        self._keyless = [
            name for name, each in derived.items() if each.needs_no_keys and name not in self.quantities
        ]
        self.quantities |= derived
        self.settings = Settings(likelihood.design)
        self._of_levels: dict[tuple, Target] = {}

    @cached_property
    def named(self) -> dict[str, Target]:
        """The targets that need no covariate values: all of `params`, and what is held or hidden."""
        likelihood, targets = self.likelihood, list(self._extra)
        for name, predictor in likelihood.predictors.items():
            for column, coefficient in zip(predictor.names, named_coefficients(predictor), strict=True):
                kind = "dispersion" if predictor.parameter.spread else "fixed_effect"
                kind = "loading" if likelihood.scored and column in likelihood.scored.score_names else kind
                targets.append(Target(likelihood.label(name, column), coefficient, kind=kind))
        targets += [each.target for tier in tiers_of(likelihood) for each in tier.reported]
        targets += [
            each for block in likelihood.blocks if not block.design.by_trait for each in block_targets(block)
        ]
        targets += [self.quantities[name].target(name, {}, {}) for name in likelihood.dispersions]
        shown = set(likelihood.names)
        return {target.label: replace(target, in_params=target.label in shown) for target in targets}

    @cached_property
    def natural_names(self) -> list[str]:
        """The parameters whose natural-scale values are worth showing beside `params`."""
        likelihood = self.likelihood
        unused = [*likelihood.family.absent(likelihood.design.response), *["sigma"] * bool(likelihood.strata)]
        shown = (
            name for name in likelihood.parameters if not likelihood.is_bare(name) and name not in unused
        )
        return [
            name
            for name in shown
            if not (likelihood.parameters[name].spread and likelihood.is_scalar(name))
            and name not in likelihood.dispersions
            and self._has_values(name)
        ]

    def _has_values(self, name: str) -> bool:
        """Whether a quantity can be worked out at chosen covariates. If not, only coefficients are listed."""
        designs = (self.likelihood.predictors[each].design for each in self.quantities[name].parameters({}))
        return all(design.acts_by_row for design in designs)

    def summary_targets(self) -> list[Target]:
        """The natural-scale parameters in each observed cell, any total SDs, and then `params`."""
        natural = [target for name in self.natural_names for target in self.expand(Reference(name), name)]
        latent = [block for block in self.likelihood.blocks if block.structure.is_reduced_rank]
        totals = [name for block in latent for name in block.structure.sd_names]
        return natural + [self.named[name] for name in totals + self.likelihood.names]

    def all_targets(self) -> list[Target]:
        """Those of the summary, with what is held and the derived quantities that need no keys."""
        derived = [
            t for name in filter(self._has_values, self._keyless) for t in self.expand(Reference(name), name)
        ]
        held = [self.named[name] for name in self.likelihood.fixed if name in self.named]
        extra = [self.named[target.label] for target in self._extra]
        return list(
            {target.label: target for target in self.summary_targets() + held + derived + extra}.values()
        )

    def default_targets(self) -> list[Target]:
        """Those of the summary, less loadings and the coefficients behind natural scales."""
        likelihood = self.likelihood
        covered = {
            likelihood.label(name, c)
            for name in self.natural_names
            for c in likelihood.predictors[name].names
        }
        return [
            target
            for target in self.summary_targets()
            if target.label not in covered and target.kind != "loading"
        ]

    def find(self, parm: str | Iterable[str], levels: bool = False) -> list[Target]:
        """The targets that one text or several stand for. They may name random factors' `levels` if asked."""
        texts = [parm] if isinstance(parm, str) or not isinstance(parm, Iterable) else list(parm)
        targets = [target for text in texts for target in self._find(text)]
        return targets if levels else without_levels(targets)

    def for_priors(self, parm: str | Iterable[str] | None) -> list[Target]:
        """As `find`, or else those of the summary. A prior applies to the straight line of any smooth."""
        targets = self.summary_targets() if parm is None else self.find(parm, levels=True)
        smooths = set(self.likelihood.design.smooths)
        return without_levels(
            [
                without_effects(t) if t.levels and smooths >= {each.term for each in t.levels} else t
                for t in targets
            ]
        )

    def one(self, text: str) -> Target:
        """The target of a text that must stand for exactly one."""
        targets = self.find([text])
        if len(targets) > 1:
            raise FormulaError(
                f"{text!r} stands for {len(targets)} targets. Name one, as in {targets[0].label!r}."
            )
        return targets[0]

    def _find(self, text: str) -> list[Target]:
        return self.of_tree(self.read(text), text)

    def read(self, text: str) -> Tree:
        """Parse a target's text, with this model's names."""
        if not isinstance(text, str):
            raise TypeError(f"A target is given as text, such as 'CTmax', not as {text!r}.")
        if text in self.named or text in self.quantities:
            return Reference(text)
        return target_text.read(text, [*self.named, *self.quantities])

    def of_tree(self, tree: Tree, text: str, ignored: Collection[str] = ()) -> list[Target]:
        """The targets of a text that was read. It may set `ignored` covariates, which the model lacks."""
        if isinstance(tree, Reference):
            return self.expand(tree, text, ignored)
        return [self._expression(tree, text, ignored)]

    def expand(self, reference: Reference, label: str, ignored: Collection[str] = ()) -> list[Target]:
        """One target for each observed combination of the levels that a reference leaves open."""
        written, reserved = reference.keys, self.settings.reserved
        kept = (
            key for key in written if key.name not in ignored or (key.name in reserved and not key.quoted)
        )
        reference = reference._replace(keys=tuple(kept))
        if reference.name in self.named and not reference.keys:
            return [replace(self.named[reference.name], label=label)]
        quantity = self._quantity(reference)
        keys, given = self.settings.split_keys(reference, quantity.keys)
        return [
            self.target(
                reference.name,
                target_text.spell(reference.name, (*added, *written)) if added else label,
                at,
                keys,
            )
            for added, at in self.settings.complete(given, quantity.parameters(keys))
        ]

    @cached_property
    def _own_coefficients(self) -> dict[str, Quantity]:
        """The coefficients that have a random effect of the same name."""
        effects = (effect for block in self.likelihood.blocks for effect in block.effects)
        return {
            name: OwnCoefficient(self.likelihood, self.named[name]) for name in effects if name in self.named
        }

    def _quantity(self, reference: Reference) -> Quantity:
        name, groups = reference.name, self.settings.groups.labels
        if name in self.quantities:
            return self.quantities[name]
        if name not in self._own_coefficients or not any(key.name in groups for key in reference.keys):
            what = "covariates" if name in self._own_coefficients or not groups else "covariates or groups"
            raise FormulaError(f"{name!r} does not depend on {what}. Leave out its square brackets.")
        return self._own_coefficients[name]

    def target(self, name: str, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        """A quantity at a full setting, which may name levels. All levels of a factor share one function."""
        quantity, groups = self.quantities.get(name) or self._own_coefficients[name], self.settings.groups
        if not (terms := groups.terms(at)):
            return quantity.target(label, at, keys)
        read = quantity.parameters(keys)
        varies = not read or any(each in read for block in terms.values() for each in block.parameters)
        values = {each.name: at[each.name] for each in self.settings.variables(read, at) if each.name in at}
        key = (name, tuple(terms), *keys.items(), None, *values.items())
        if key not in self._of_levels:
            self._of_levels[key] = quantity.target(label, at if varies else values, keys)
        target, levels = self._of_levels[key], groups.levels(at) if varies else ()
        refusal = _NO_SUCH_LEVEL if any(level.code < 0 for level in levels) else target.refusal
        return replace(target, label=label, levels=levels, refusal=refusal)

    def _expression(self, tree: Tree, text: str, ignored: Collection[str]) -> Target:
        """Flatten the arithmetic into steps, each of which reads the results of earlier ones."""
        steps: list[Any] = []

        def add(node: Tree) -> int:
            if isinstance(node, Reference):
                first, *others = self.expand(node, target_text.spell(*node), ignored)
                if others:
                    raise FormulaError(
                        f"Inside {text!r}, {node.name!r} must be specific, as in {first.label!r}."
                    )
                steps.append(first)
            else:
                steps.append(
                    node if isinstance(node, float) else (_OPERATIONS[node[0]], [*map(add, node[1:])])
                )
            return len(steps) - 1

        if sum(map(text.count, "+-*/^")) > _MAX_OPERATIONS:
            raise FormulaError(f"A target may hold at most {_MAX_OPERATIONS} operations.")
        add(tree)
        parts = [step for step in steps if isinstance(step, Target)]
        if not parts:
            raise FormulaError(f"The target {text!r} names no parameter.")

        def working(x: Numeric, *read: Target) -> Numeric:
            results: list[Numeric] = []
            values = (part.value(x) for part in read)
            for step in steps:
                if isinstance(step, tuple):
                    results.append(step[0](*(results[k] for k in step[1])))
                else:
                    results.append(next(values) if isinstance(step, Target) else step)
            return results[-1]

        return combined(text, parts, working, link=LOG if _is_product(steps, -1) else Link("identity"))


def without_levels(targets: list[Target]) -> list[Target]:
    """The same targets, for a call that can take only functions of the parameters."""
    for target in (target for target in targets if target.levels):
        raise FormulaError(
            f"{target.label!r} names a level of a random factor or reads a smooth, so it is a prediction, "
            "not a parameter. Ask the result's own confint for it."
        )
    return targets


def _is_product(steps: list[Any], at: int) -> bool:
    """Whether a step is a product, ratio or power of positive quantities, whose Wald scale is the log."""
    step = steps[at]
    if isinstance(step, Target):
        return step.link.limits == (0, np.inf)
    if isinstance(step, float):
        return step > 0
    function, operands = step
    if function in (operator.mul, np.divide, np.sqrt):
        return all(_is_product(steps, k) for k in operands)
    return function is np.exp or (function is np.power and _is_product(steps, operands[0]))
