"""The formula lines that would mend a model. Each replaces the line of the parameter that it names."""

import keyword
from collections.abc import Mapping
from itertools import count

from tlsmixed.formula import Formula
from tlsmixed.formula.terms import RandomTerm, RightSide
from tlsmixed.likelihood import Likelihood


def quoted(column: str) -> str:
    """A column's name as a formula must have it."""
    return column if column.isidentifier() and not keyword.iskeyword(column) else f"`{column}`"


def is_plain(term: RandomTerm) -> bool:
    """Whether a term is written with bars alone, and its levels are independent."""
    return term.function is None and term.cov is None


def group_text(columns: tuple[str, ...]) -> str:
    return ":".join(map(quoted, columns))


class FormulaLines:
    """A model's formula, parameter by parameter. Parameters go by their natural names."""

    def __init__(self, formula: Formula, likelihood: Likelihood) -> None:
        self._likelihood, parameters = likelihood, likelihood.parameters
        self._left = {name: each.linked for name, each in parameters.items()}
        self._sides: dict[str, RightSide] = {}
        # A curve may answer to a spelling that its parameter has lost, such as log_rmax for a probability.
        names = {f"log_{name}": name for name in parameters} | {
            text: name for name, text in self._left.items()
        }
        for part in formula.parts:
            for written, _ in part.names:
                name = written if written in parameters else names[written]
                self._left[name], self._sides[name] = written, part.right
        if likelihood.is_bare(mean := next(iter(parameters))):
            self._left[mean] = formula.text[: formula.first.span.start].rstrip("~ ")
            self._sides[mean] = formula.first

    def shown(self, name: str) -> str:
        """A parameter, for a message."""
        return "the mean" if self._likelihood.is_bare(name) else f"`{name}`"

    def with_term(self, name: str, term: str) -> str:
        """A parameter's line, with one more term."""
        side = self._sides.get(name)
        return self._written({name: f"{side.span.text if side else 1} + {term}"})

    def with_effects(self, group: tuple[str, ...], name: str | None = None, slope: str | None = None) -> str:
        """The lines that let a group's effects correlate, with any new intercept or slope of `name`."""
        slopes: dict[str, list[str]] = {}
        for owner, side in self._sides.items():
            for term in (term for term in side.random if is_plain(term) and group in term.groups):
                written = (
                    f"{sign} {span.text}" for sign, span in term.slopes.written if span.text not in "01"
                )
                slopes.setdefault(owner, []).extend(written)
        intercepts = {
            owner
            for block in self._likelihood.design.random
            for owner, effect in zip(block.parameters, block.effects, strict=True)
            if (block.columns, effect) == (group, "Intercept")
        }
        if name:
            intercepts |= {name} if slope is None or name not in slopes else set()
            slopes.setdefault(name, []).extend([f"+ {slope}"] if slope else [])
        taken = {term.link for side in self._sides.values() for term in side.random}
        link = next(each for each in ("p" + "p" * k for k in count()) if each not in taken)
        bar = f"| {link} |" if len(slopes) > 1 else "|"
        sides = {}
        for owner, terms in slopes.items():
            effects = " ".join([str(int(owner in intercepts)), *dict.fromkeys(terms)])
            sides[owner] = f"{self._without(owner, group)} + ({effects} {bar} {group_text(group)})"
        return self._written(sides)

    def _without(self, name: str, group: tuple[str, ...]) -> str:
        """A parameter's right side, less its plain terms on this group."""
        if not (side := self._sides.get(name)):
            return "1"
        terms = [" ".join(f"{sign} {span.text}" for sign, span in side.fixed).removeprefix("+ ") or "1"]
        terms += [f"offset({offset.text})" for offset in side.offsets]
        for term in side.random:
            if not (is_plain(term) and group in term.groups):
                terms.append(term.span.text)
                continue
            for k, other in enumerate(each for each in term.groups if each != group):
                bar = f"| {term.link}_{k} |" if term.link else "|" if term.correlated else "||"
                terms.append(f"({term.slopes.text} {bar} {group_text(other)})")
        return " + ".join(terms)

    def _written(self, sides: Mapping[str, str]) -> str:
        """These lines, and those of any parameter that shared a line with one of them."""
        replaced = [self._sides.get(name) for name in sides]
        shared = {
            name: side.span.text for name, side in self._sides.items() if any(side is s for s in replaced)
        }
        lines = shared | dict(sides)
        return "; ".join(f"{left} ~ {lines[name]}" for name, left in self._left.items() if name in lines)
