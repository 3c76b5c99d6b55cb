"""Brackets, quotes and parts of a formula's text, and errors that point into it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from tlsmixed.errors import FormulaError
from tlsmixed.limits import MAX_CHARACTERS, MAX_NESTING

QUOTED = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`\n]*`"""
NAME = r"[^\W\d][\w.]*"
_MARKS = re.compile(QUOTED + r"""|[][(){}"'`]""")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_OPERATORS = tuple("+-*/:|~^")
_CONTEXT = 70


@dataclass(frozen=True)
class Span:
    """A part of a formula's text, by its positions in the whole."""

    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @cached_property
    def outline(self) -> str:
        """The text with all that is inside brackets or quotes blanked, so patterns see the top level only."""
        outline = list(self.text)
        opened: list[re.Match[str]] = []
        for mark in _MARKS.finditer(self.text):
            start, end = mark.span()
            if mark[0] in _CLOSERS:
                opened.append(mark)
                if len(opened) > MAX_NESTING:
                    raise self.cut(start, end).error(f"Brackets may nest at most {MAX_NESTING} deep.")
                continue
            if mark[0] in _CLOSERS.values():
                if not opened or _CLOSERS[opened[-1][0]] != mark[0]:
                    raise self.cut(start, end).error(f"This '{mark[0]}' has no matching opening bracket.")
                start = opened.pop().start()
            elif len(mark[0]) == 1:
                raise self.cut(start, end).error("This quote is never closed.")
            if not opened:
                outline[start + 1 : end - 1] = "_" * (end - start - 2)
        if opened:
            raise self.cut(*opened[-1].span()).error(f"This '{opened[-1][0]}' is never closed.")
        return "".join(outline)

    def cut(self, start: int, end: int) -> "Span":
        """The span between two positions of this one, without its outer spaces."""
        text = self.source[self.start + start : self.start + end]
        first = self.start + start + len(text) - len(text.lstrip())
        return Span(self.source, first, first + len(text.strip()))

    def split(self, pattern: str) -> tuple[list["Span"], list["Span"]]:
        """The pieces between the top-level matches of a pattern, and those matches."""
        pieces, separators, start = [], [], 0
        for match in re.finditer(pattern, self.outline):
            pieces.append(self.cut(start, match.start()))
            separators.append(self.cut(*match.span()))
            start = match.end()
        return [*pieces, self.cut(start, len(self.text))], separators

    def operands(self, pattern: str) -> list["Span"]:
        """The pieces between top-level operators, none of which may be empty."""
        pieces, operators = self.split(pattern)
        for operator, before, after in zip(operators, pieces, pieces[1:], strict=False):
            if not before.text or not after.text:
                side = "after" if before.text else "before"
                raise operator.error(f"Something is missing {side} this '{operator.text}'.")
        return pieces

    def unbracketed(self) -> "Span":
        """This span without any round brackets that enclose the whole of it."""
        if re.fullmatch(r"\(_*\)", self.outline):
            return self.cut(1, len(self.text) - 1).unbracketed()
        return self

    def call(self) -> tuple[str, list["Span"]]:
        """The function and arguments if the whole span is one call; otherwise an empty name."""
        function, arguments = self._call
        return function, list(arguments)

    @cached_property
    def _call(self) -> tuple[str, list["Span"]]:
        match = re.fullmatch(rf"({NAME}) ?\((_*)\)", self.outline)
        if match is None:
            return "", []
        inside = self.cut(*match.span(2))
        return match[1], inside.operands(",") if inside.text else []

    def error(self, message: str) -> FormulaError:
        """An error that shows the formula with carets under this span."""
        end = min(self.end, self.start + _CONTEXT)
        before, after = self.source[: self.start].rpartition("\n")[2], self.source[end:].partition("\n")[0]
        before = "..." + before[-_CONTEXT:] if len(before) > _CONTEXT else before.lstrip()
        after = after[:_CONTEXT] + "..." if len(after) > _CONTEXT else after
        line = re.sub(r"\s", " ", before + self.source[self.start : end] + after)
        return FormulaError(f"{message}\n    {line}\n    {' ' * len(before)}{'^' * max(end - self.start, 1)}")

    def error_at(self, message: str, token: str) -> FormulaError:
        """An error that points at a token, taken as a whole word and not a function where there is one."""
        word = rf"(?<![\w.]){re.escape(token)}(?!\w)"
        for pattern in (word + r"(?! ?\()", word, re.escape(token)):
            if token and (match := re.search(pattern, self.text)):
                return self.cut(*match.span()).error(message)
        return self.error(message)


def whole(text: str) -> Span:
    return Span(text, 0, len(text))


def normalise(texts: tuple[str, ...]) -> str:
    """One line that holds every part, separated by semicolons, with single spaces."""
    length = sum(map(len, texts))
    if length > MAX_CHARACTERS:
        raise FormulaError(f"The formula has {length:,} characters; the limit is {MAX_CHARACTERS:,}.")
    parts = [part for text in texts for piece in whole(text).split(";")[0] for part in _join_lines(piece)]
    if not parts:
        raise FormulaError("The formula is empty. Write it as 'response ~ terms'.")
    return re.sub(rf"({QUOTED})|\s+", lambda match: match[1] or " ", "; ".join(parts))


def _join_lines(span: Span) -> list[str]:
    parts: list[list[str]] = []
    for line in (line.text for line in span.split(r"[\r\n]")[0] if line.text):
        if parts and (parts[-1][-1].endswith(_OPERATORS) or line.startswith(_OPERATORS)):
            parts[-1].append(line)
        else:
            parts.append([line])
    return [" ".join(lines) for lines in parts]


def nearest(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the closest of the known names, or lists the first of them."""
    names = [str(each) for each in known]
    folded = {each.strip().casefold(): each for each in names}
    close = get_close_matches(name.casefold(), folded, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(folded[each]) for each in close)}?"
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return f"The choices are {listed}." if names else "There are none to choose from."
