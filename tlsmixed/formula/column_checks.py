"""Checks for mistakes in typed or exported data, such as misspelt levels and numbers held as text."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from string import ascii_lowercase
from typing import Any

import numpy as np

from tlsmixed.data.columns import Column, are_plain, as_typed
from tlsmixed.data.levels import as_number
from tlsmixed.data.source import Source
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError, DataWarning, Diagnostic
from tlsmixed.formula.scan import nearest

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([ ,'\u2019]\d{3})+(\.\d+)?")
# Numbers with a symbol: percentages, money, and a typeset minus.
_WITH_SYMBOL = re.compile(r"[-+]?[\d.]+ ?%|[-+]?[$€£] ?[\d.,]+|[\u2212\u2013][\d.]+")
_STOPS = ".,;"
_MANY_NUMBERS = 10  # distinct ones, from which a column with a few words in it is taken for a covariate
_NEARLY_ALL, _MOST = 0.8, 0.6  # shares of the levels that are numbers: to raise, and to warn


def _collisions(texts: Iterable[str], key: Callable[[str], str]) -> str:
    """The first few sets of texts that share a key, for a message."""
    sets: dict[str, list[str]] = {}
    for text in texts:
        sets.setdefault(key(text), []).append(repr(text))
    return "; ".join([" and ".join(each) for each in sets.values() if len(each) > 1][:5])


def _folded(text: str) -> str:
    """The text without case, spacing, a closing stop, unseen marks, or the wide forms of letters."""
    if not text.isascii():
        text = "".join(k for k in unicodedata.normalize("NFKC", text) if unicodedata.category(k) != "Cf")
    return " ".join(text.casefold().rstrip(_STOPS).split())


def _have_same_folding(labels: list[Any]) -> bool:
    """Whether some texts among these distinct labels differ only in what `_folded` takes out."""
    joined = " ".join(labels) + " " if are_plain(labels) else ""
    if joined and not any(stop in joined and f"{stop} " in joined for stop in _STOPS):  # only case is left
        has_both_cases = any(letter in joined and letter.upper() in joined for letter in ascii_lowercase)
        return has_both_cases and len(set(joined.lower().split())) < len(labels)
    texts = [label for label in labels if isinstance(label, str)]
    return len(set(map(_folded, texts))) < len(texts)


def similar_levels(name: str, column: Column) -> list[Diagnostic]:
    """Report levels that were merged as they look the same, and those that differ only in case or spacing."""
    found, levels = [], column.factor.levels
    if shown := _collisions(column.merged, as_typed):
        message = f"Some levels of '{name}' differ only in unseen spaces or accents: {shown}."
        found.append(Diagnostic("similar_levels", message, "They were taken as one level.", DataWarning))
    if levels.dtype == object and _have_same_folding(levels.tolist()):
        texts = (level for level in levels if isinstance(level, str))
        message = (
            f"Some levels of '{name}' differ only in case, spacing or a mark: {_collisions(texts, _folded)}."
        )
        action = "They were kept apart. If they are one level, clean the column, as with .str.lower()."
        found.append(Diagnostic("similar_levels", message, action, DataWarning))
    return found


def numbers_as_text(name: str, table: Table) -> list[Diagnostic]:
    """Report numbers in a column of text that is a term by itself, where each value becomes a level.

    Raises
    ------
    DataError
        If it is plainly a covariate that could not be read as numbers.
    """
    column = table.columns[name]
    if column.declared or column.labels is None or not all(isinstance(k, str) for k in column.factor.levels):
        return []
    codes, levels = column.factor.codes, column.factor.levels
    is_number = np.array([as_number(level) is not None for level in levels])
    has_comma, has_thousands, has_symbol = (
        np.array([bool(pattern.fullmatch(level)) for level in levels])
        for pattern in (_DECIMAL_COMMA, _THOUSANDS, _WITH_SYMBOL)
    )
    count = np.count_nonzero(is_number | has_comma | has_thousands | has_symbol)
    as_levels = f"If these are levels, write C({name})."
    if (has_comma | has_thousands).any() and count >= _NEARLY_ALL * len(levels):
        problem, remedy = f"'{name}' has a decimal comma", "Read the file with decimal=','."
        if not (has_comma & ~has_thousands).any():
            problem = f"'{name}' has a thousands separator" + " or a decimal comma" * bool(has_comma.any())
            remedy = (
                "Read the file with thousands=" + " or decimal=, as it needs" * bool(has_comma.any()) + "."
            )
        table.reject(
            (has_comma | has_thousands)[codes],
            problem,
            lambda row: repr(levels[codes[row]]),
            f"{remedy} {as_levels}",
        )
    if count >= max(_MANY_NUMBERS, _NEARLY_ALL * len(levels)):
        remedy = f"Write numbers without units, and leave missing cells empty. {as_levels}"
        table.reject(
            ~is_number[codes], f"'{name}' is not a plain number", lambda row: repr(levels[codes[row]]), remedy
        )
    if is_number.all() and count > 1:
        for word in (label for label in column.labels if as_number(label) is None):
            raise DataError(
                f"'{name}' holds numbers, but is text because of {word!r} in a row that is not used, such "
                f"as a row of units. Skip that row, or use pandas.to_numeric(errors='coerce'). {as_levels}"
            )
    if count < max(2, _MOST * len(levels)):
        return []
    message = f"'{name}' holds numbers as text, so each of its {len(levels)} values is a level."
    action = f"For a slope, convert it with pandas.to_numeric. For levels, write C({name})."
    return [Diagnostic("numeric_text", message, action, DataWarning)]


def not_found(name: str, source: Source) -> str:
    """A message for a missing column, with its likely cause."""
    names = [str(each) for each in source.keys]
    message = f"'{name}' is not a column of the data."
    if len(names) == 1 and any(mark in names[0] for mark in ";\t,"):
        return f"{message} They have one column, {names[0]!r}: read the file with the right sep=."
    is_shifted = len(names) == 1 and source.index.nlevels > 1  # the rows have more cells than the first line
    if is_shifted or (
        len(names) > 1 and all(each.startswith("Unnamed: ") for each in names[len(names) // 2 :])
    ):
        return f"{message} Most columns are unnamed: if the file has a title row, read it with skiprows=."
    if name in source.index.names:
        return f"{message} It is in the index: use data.reset_index()."
    if name.partition(".")[0] in source.names:
        return f"{message} For an attribute of a column, write I({name})."
    if dotted := [each for each in names if each.startswith(f"{name}.")]:
        return f'{message} Inside an expression, write Q("{dotted[0]}").'
    title = " If the file has a title row, read it with skiprows=." * (len(names) == 1)
    return f"{message} {nearest(name, names)}{title}"
