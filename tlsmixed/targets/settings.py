"""The covariate values at which a target is read."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tlsmixed.data.levels import match
from tlsmixed.errors import FormulaError
from tlsmixed.formula import Design, Variable
from tlsmixed.targets.named_levels import GroupingColumns, slope_variables
from tlsmixed.targets.target_text import Key, Reference

#: The keys that do not name a covariate, in a model with a temperature axis.
RESERVED = ("time", "temp", "survival", "rate", "fraction")


def number(key: str, text: str) -> float:
    """The value of a key that takes a number."""
    try:
        value = float(text)
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise FormulaError(f"{key}= takes a finite number, not {text!r}.")
    return value


class Settings:
    """Turns a reference's keys into covariate values, and fills in those that it leaves open."""

    def __init__(self, design: Design) -> None:
        self.design = design
        #: The column on the temperature axis, which ``temp=`` sets in every formula.
        self.temperature = design.covariate_names.get("temp")
        self.reserved = RESERVED if self.temperature else ()
        self.groups = GroupingColumns(design)
        self._spellings: dict[str, dict[str, int]] = {}
        self._observed: dict[tuple[str, ...], list[dict[str, Any]]] = {}

    def split_keys(
        self, reference: Reference, accepted: Iterable[str]
    ) -> tuple[dict[str, str], dict[str, Any]]:
        """Split a reference's keys into the text of each reserved key, and the value of each covariate."""
        keys: dict[str, str] = {}
        given: dict[str, Any] = {}
        variables = self.design.variables
        for name, text, quoted in reference.keys:
            reserved = not quoted and (name in self.reserved or name in accepted)
            if name in (keys if reserved else given):
                raise FormulaError(f"In {reference.name}[...], {name!r} is given twice.")
            if not reserved:
                given[name] = self.value(name, text)
                continue
            keys[name] = text
            if name == "temp" and self.temperature in variables:
                given[self.temperature] = self.value(self.temperature, text)
            elif name not in accepted and name != "temp":
                hint = f' A covariate of that name is written Q("{name}").' if name in variables else ""
                raise FormulaError(f"{reference.name!r} does not take {name}=.{hint}")
        return keys, given

    def value(self, name: str, given: Any) -> Any:
        """A covariate's or a grouping column's value as the data hold it, from text or another type."""
        variables, groups = self.design.variables, self.groups.labels
        if name not in variables and name not in groups:
            known = difflib.get_close_matches(name, [*variables, *groups], 5, 0.0)
            hint = f"Its covariates include: {', '.join(known)}." if known else "It has none."
            raise FormulaError(f"The model has no covariate {name!r}. {hint}")
        levels = groups[name] if name in groups else variables[name].levels
        if levels is None:
            return number(name, given)
        if name not in self._spellings:
            self._spellings[name] = {str(level): k for k, level in reversed(list(enumerate(levels)))}
        spelled = self._spellings[name]
        position = spelled[str(given)] if str(given) in spelled else match([given], list(levels))[0]
        if position < 0:
            nearest = difflib.get_close_matches(str(given), spelled, 8, 0.0)
            raise FormulaError(f"{name!r} has no level {given!r}. Its levels include: {', '.join(nearest)}.")
        return levels[position]

    def variables(self, parameters: Iterable[str], at: Iterable[str] = ()) -> list[Variable]:
        """The covariates that these parameters read in their fixed parts, or in terms that `at` names."""
        parameters = list(parameters)
        names = [name for parameter in parameters for name in self.design.fixed[parameter].variables]
        names += slope_variables(self.groups.terms(at).values(), parameters)
        return [self.design.variables[name] for name in dict.fromkeys(names)]

    def complete(
        self, given: Mapping[str, Any], parameters: Iterable[str]
    ) -> list[tuple[tuple[Key, ...], dict[str, Any]]]:
        """A full setting for each observed combination of the open factors, with the keys that name it.

        Open numeric covariates are at their means. What a named group implies, such as a colony's species,
        is not open.
        """
        parameters = list(parameters)
        completed = [
            (self._keys(opened, group) + added, at)
            for opened, group in self.groups.members(given)
            for added, at in self._filled(group, self.variables(parameters, group))
        ]
        for name in parameters:
            self.design.fixed[name].expect([at for _, at in completed])
        return completed

    def _keys(self, names: Iterable[str], at: Mapping[str, Any]) -> tuple[Key, ...]:
        return tuple(Key(name, str(at[name]), name in self.reserved) for name in names)

    def _cells(self, factors: list[str]) -> list[dict[str, Any]]:
        if (key := tuple(factors)) not in self._observed:
            self._observed[key] = self.design.cells(factors)[0]
        return self._observed[key]

    def _filled(
        self, given: Mapping[str, Any], variables: list[Variable]
    ) -> list[tuple[tuple[Key, ...], dict[str, Any]]]:
        means = {variable.name: variable.mean for variable in variables if variable.levels is None}
        factors = [variable.name for variable in variables if variable.levels is not None]
        unset = [name for name in factors if name not in given]
        if not unset:
            return [((), means | dict(given))]
        cells = self._cells(factors)
        cells = [
            cell for cell in cells if all(given.get(name, level) == level for name, level in cell.items())
        ]
        return [(self._keys(unset, cell), means | cell | dict(given)) for cell in cells or self._cells(unset)]
