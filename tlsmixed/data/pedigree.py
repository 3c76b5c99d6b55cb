"""Pedigrees: a table of animals and their parents, read and checked, for ``gr(id, cov=A)``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Integers
from tlsmixed.data.ancestry import Ancestry, match_ids
from tlsmixed.data.columns import Column
from tlsmixed.data.inbreeding import inbreeding_of, parents_first
from tlsmixed.data.levels import as_list, as_number
from tlsmixed.data.source import Source
from tlsmixed.display import Card
from tlsmixed.errors import DataError, DataWarning, Diagnostic, listing, warn
from tlsmixed.numerics.recursion import Recursion
from tlsmixed.storage import Record

#: Beside zero and negative numbers, what stands for an unknown parent unless it is some animal's id.
_UNKNOWN = {"na", "n/a", "#n/a", "<na>", "nan", "none", "null", "unk", "unknown", ".", "*", "-", "?"}


def pedigree(frame: Any, *, id: str = "id", sire: str = "sire", dam: str = "dam") -> "Pedigree":
    """The additive relationships among animals, with inbreeding, for ``gr(id, cov=A)``.

    No dense matrix is formed. Every animal gets a BLUP, whether it has data or not.

    Parameters
    ----------
    frame : DataFrame or dict
        A row for each animal, in any order. A parent without a row is a founder. An unknown parent is
        missing, blank, zero, a negative number, or text such as ``"NA"``, ``"."`` or ``"*"``, unless that is
        an animal's id. Ids may be numbers in one column or table, and text in another.
    id, sire, dam : str
        The names of the three columns, in upper or lower case.

    Returns
    -------
    Pedigree
        Given the name ``A``, it goes into a formula as ``(1 | gr(id, cov=A))``.

    Raises
    ------
    DataError
        If an animal is its own ancestor, has no id, or has two rows with different parents.

    Warns
    -----
    DataWarning
        If a row is repeated, or an animal is both a sire and a dam.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> A = tm.pedigree({"id": [3, 4, 5], "sire": [1, 1, 3], "dam": [2, 2, 4]})
    >>> A.covariance([1, 3, 4, 5])
         1     3     4     5
    1  1.0  0.50  0.50  0.50
    3  0.5  1.00  0.50  0.75
    4  0.5  0.50  1.00  0.75
    5  0.5  0.75  0.75  1.25
    """
    source = Source(frame)
    names = [_column_name(source, role, name) for role, name in (("id", id), ("sire", sire), ("dam", dam))]
    if len(set(names)) < 3:
        raise DataError(f"id, sire and dam must be three different columns, not {names}.")
    (ids, animals), *others = (_coded(name, source.column(name)) for name in names)
    parents = np.column_stack([_numbered(labels, ids)[codes] for labels, codes in others])
    if (nameless := (animals < 0) & (parents >= 0).any(axis=1)).any():
        where = listing([str(label) for label in source.index[nameless]])
        raise DataError(f"The pedigree has parents but no '{names[0]}' at index {where}. Give each an id.")
    animals, parents = animals[animals >= 0], parents[animals >= 0]
    if not len(animals):
        raise DataError("The pedigree has no animals.")
    table = np.full((len(ids), 2), -1, np.intp)
    table[animals] = parents
    if len(clashes := np.unique(animals[(table[animals] != parents).any(axis=1)])):
        raise DataError(
            f"The pedigree repeats the id {_named(ids, clashes)}, with different parents. "
            "Give each animal one row, and an id of its own."
        )
    result = Pedigree(pd.Index(ids, name=names[0], tupleize_cols=False), table)
    warn(_doubts(ids, animals, table))
    return result


class Pedigree(Ancestry, kind="pedigree"):
    """Animals and their parents, as `tm.pedigree` gives them.

    Attributes
    ----------
    labels : Index
        The animals in the order of their ids, and then the parents that had no row.
    inbreeding : Series
        Each animal's inbreeding coefficient. Unknown parents count as unrelated, and as not inbred.
    """

    _remedy = "Give each a row in it, with its parents missing if they are unknown."

    def __init__(self, labels: pd.Index, parents: Integers) -> None:
        parents = np.arange(-1, len(labels))[parents.reshape(len(labels), 2) + 1]  # which checks a file's
        order, loop = parents_first(parents)
        if loop:
            first, *line = map(repr, labels[loop].tolist())
            raise DataError(
                f"The pedigree has a loop: {first} is its own ancestor, by way of the parents "
                f"{listing(line)}. Correct one of those rows. If an id is also your mark for an unknown "
                "parent, leave the unknown parents missing instead."
            )
        inbreeding = inbreeding_of(parents, order)
        self.labels = self._members = labels
        self.inbreeding, self._variances = pd.Series(inbreeding, labels, name="inbreeding"), 1 + inbreeding
        mendelian = 1 - np.append(self._variances, 0)[parents].sum(axis=1) / 4
        self._recursion = Recursion(order, parents, np.full(parents.shape, 0.5), mendelian)

    def _record(self) -> Record:
        return {"labels": self.labels, "parents": self._recursion.parents}

    def _card(self) -> Card:
        parents = self._recursion.parents
        counts = {
            "animals": len(parents),
            "founders": np.count_nonzero((parents < 0).all(axis=1)),
            "sires": len(np.setdiff1d(parents[:, 0], -1)),
            "dams": len(np.setdiff1d(parents[:, 1], -1)),
            "mean inbreeding": self.inbreeding.mean(),
        }
        return Card("Pedigree", pd.DataFrame(counts, [""]))


def _column_name(source: Source, role: str, name: str) -> str:
    if name in source.names:
        return name
    alike = [each for each in source.typed_names if str(each).lower() == str(name).lower()]
    if len(alike) != 1:
        raise DataError(
            f"The pedigree has no column '{name}'. Name the right one with {role}=. "
            f"It has: {listing([repr(each) for each in source.typed_names])}."
        )
    return alike[0]


def _coded(name: str, column: Column) -> tuple[list[Any], Integers]:
    """The labels that occur, with whole numbers as integers, and each row's place among them or -1."""
    codes = np.full(len(column.values), -1)
    rows = np.arange(len(codes)) if column.missing is None else np.flatnonzero(~column.missing)
    factor = column.take(rows).factor
    codes[rows], labels = factor.codes, as_list(factor.levels)
    if any(isinstance(each, float) and abs(each) >= 2**53 for each in labels):
        raise DataError(f"'{name}' has ids that are too long to be held as floats. Read the column as text.")
    return [int(k) if isinstance(k, float) and k.is_integer() else k for k in labels], codes


def _numbered(parents: list[Any], ids: list[Any]) -> Integers:
    """Each parent's place among the `ids`, to which founders are added, and last -1 for a missing one."""
    places = match_ids(parents, ids)
    founders = [k for k in np.flatnonzero(places < 0).tolist() if not _is_unknown(parents[k])]
    spellings = {_spelling(each): each for each in ids} if founders else {}
    for parent in (parents[k] for k in founders if _spelling(parents[k]) in spellings):
        raise DataError(
            f"The parent {parent!r} has no row in the pedigree, but {spellings[_spelling(parent)]!r} has. "
            "Spell them alike, or if they are two animals, give each a row."
        )
    places[founders] = len(ids) + np.arange(len(founders))
    ids += [parents[k] for k in founders]
    return np.append(places, -1)


def _is_unknown(label: Any) -> bool:
    number = as_number(label)
    return str(label).lower() in _UNKNOWN if number is None else number <= 0


def _spelling(label: Any) -> str:
    return str(label).lower().lstrip("0")


def _named(ids: list[Any], animals: Integers) -> str:
    return listing([repr(ids[k]) for k in animals[:6]], len(animals))


def _doubts(ids: list[Any], animals: Integers, parents: Integers) -> Iterator[Diagnostic]:
    if len(repeated := np.flatnonzero(np.bincount(animals) > 1)):
        yield Diagnostic(
            "repeated_animal",
            f"The pedigree repeats the id {_named(ids, repeated)}, with the same parents.",
            "Each counts once. If they are different animals, give each its own id.",
            DataWarning,
        )
    if len(both := np.setdiff1d(np.intersect1d(*parents.T), -1)):
        yield Diagnostic(
            "sire_and_dam",
            f"In the pedigree, {_named(ids, both)} occurs both as a sire and as a dam.",
            "That is right for hermaphrodites. Otherwise correct the ids.",
            DataWarning,
        )
