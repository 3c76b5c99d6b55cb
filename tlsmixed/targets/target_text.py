"""Read a target's text: names, ``name[key=value, ...]``, numbers and arithmetic. Nothing is evaluated."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from tlsmixed.errors import FormulaError

MAX_LENGTH, MAX_DEPTH = 2_000, 40
FUNCTIONS = ("exp", "log", "log10", "sqrt", "expit", "logit")

_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_PI = re.compile(r"(np\.)?pi\b")
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_KEY = re.compile(rf"\s*(?:Q\(\s*({_QUOTED})\s*\)|({_QUOTED})|([^=,\[\]]+?))\s*=\s*")
_VALUE = re.compile(rf"({_QUOTED})\s*(?=[,\]])|([^,\]]*?)\s*(?=[,\]])")
_WORD = re.compile(r"[\w.]+(?:\([^()]*\))?(?:\[[^\[\]=]*\])?")
_PLAIN = re.compile(r"""[^\s,=\[\]'"`](?:[^,=\[\]'"`]*[^\s,=\[\]'"`])?""")


class Key(NamedTuple):
    """One ``key=value``. A `quoted` key is always a covariate."""

    name: str
    value: str
    quoted: bool = False


class Reference(NamedTuple):
    """A name, with what stands in its square brackets."""

    name: str
    keys: tuple[Key, ...] = ()


#: A Reference, a number, or a tuple of an operator or function and its operands.
Tree = Any


def spell(name: str, keys: Iterable[Key]) -> str:
    """Text that reads back as this reference."""

    def quote(text: str) -> str:
        mark = next((mark for mark in "\"'`" if mark not in text), '"')
        return mark + text + mark

    pairs = [
        f"{f'Q({quote(key.name)})' if key.quoted or not _PLAIN.fullmatch(key.name) else key.name}="
        f"{key.value if _PLAIN.fullmatch(key.value) else quote(key.value)}"
        for key in keys
    ]
    return f"{name}[{', '.join(pairs)}]" if pairs else name


def read(text: str, names: Iterable[str]) -> Tree:
    """Parse a target. Known `names` may hold any characters; spaces in them are optional."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"A target may be at most {MAX_LENGTH:,} characters long.")
    reader = _Reader(text, names)
    tree = reader.sum(0)
    if reader.peek():
        reader.fail("An operator is missing here, or this name is longer than any that the model has.")
    return tree


def references(tree: Tree) -> Iterator[Reference]:
    """Each name that a parsed target uses."""
    if isinstance(tree, Reference):
        yield tree
    elif isinstance(tree, tuple):
        for operand in tree[1:]:
            yield from references(operand)


class _Reader:
    """A recursive-descent parser: a sum of products of powers of atoms."""

    def __init__(self, text: str, names: Iterable[str]) -> None:
        self.text, self.at = text, 0
        self.names = sorted(dict.fromkeys(names), key=len, reverse=True)

    def fail(self, message: str) -> NoReturn:
        raise FormulaError(f"{message}\n    {self.text}\n    {' ' * self.at}^")

    def peek(self) -> str:
        self.at = len(self.text) - len(self.text[self.at :].lstrip())
        return self.text[self.at : self.at + 1]

    def take(self, *symbols: str) -> str | None:
        self.peek()
        found = next((symbol for symbol in symbols if self.text.startswith(symbol, self.at)), None)
        self.at += len(found or "")
        return found

    def sum(self, depth: int) -> Tree:
        tree = self.product(depth)
        while operator := self.take("+", "-"):
            tree = (operator, tree, self.product(depth))
        return tree

    def product(self, depth: int) -> Tree:
        tree = self.power(depth)
        while operator := self.take("*", "/"):
            tree = (operator, tree, self.power(depth))
        return tree

    def power(self, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            self.fail(f"A target may be nested at most {MAX_DEPTH} deep.")
        if sign := self.take("+", "-"):
            return (sign, 0.0, self.power(depth + 1))
        tree = self.atom(depth)
        return ("**", tree, self.power(depth + 1)) if self.take("**", "^") else tree

    def atom(self, depth: int) -> Tree:
        if name := self.name():
            return Reference(name, self.keys() if self.take("[") else ())
        if number := _NUMBER.match(self.text, self.at):
            self.at = number.end()
            return float(number[0])
        if constant := _PI.match(self.text, self.at):
            self.at = constant.end()
            return math.pi
        if opening := self.take("(", *(f"{prefix}{f}(" for f in FUNCTIONS for prefix in ("", "np."))):
            inside = self.sum(depth + 1)
            if not self.take(")"):
                self.fail("A closing bracket is missing here.")
            return inside if opening == "(" else (opening.removeprefix("np.")[:-1], inside)
        return self.unknown()

    def unknown(self) -> NoReturn:
        word = _WORD.match(self.text, self.at)
        if not word:
            self.fail("A name or a number is missing here.")
        nearest = difflib.get_close_matches(word[0], self.names, 5, 0.4) or self.names[::-1][:8]
        self.fail(f"Unknown target {word[0]!r}. The nearest names are: {', '.join(nearest)}.")

    def name(self) -> str | None:
        first = self.peek()
        for name in (name for name in self.names if name[0] == first):
            spaced = r"\s*".join(map(re.escape, name.replace(" ", "")))
            pattern = re.escape(name) if self.text.startswith(name, self.at) else spaced
            if match := re.compile(pattern + r"(?![\w.(])").match(self.text, self.at):
                self.at = match.end()
                return name
        return None

    def keys(self) -> tuple[Key, ...]:
        keys: list[Key] = []
        while True:
            key = _KEY.match(self.text, self.at)
            value = key and _VALUE.match(self.text, key.end())
            if not (key and value and (value[1] or value[2])):
                self.fail("Between square brackets, write pairs such as [species=R_padi, age=6].")
            quoted = key[1] or key[2]
            keys.append(
                Key(
                    quoted[1:-1] if quoted else key[3], value[1][1:-1] if value[1] else value[2], bool(quoted)
                )
            )
            self.at = value.end()
            if self.take(",", "]") == "]":
                return tuple(keys)
