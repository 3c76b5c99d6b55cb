"""Grouping factors: their levels, new rows' places among them, and known covariances between them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelCovariance
from tlsmixed.covariance.inherited import Inherited
from tlsmixed.covariance.known import KnownMatrix
from tlsmixed.data.ancestry import Ancestry, match_ids
from tlsmixed.data.columns import as_typed
from tlsmixed.data.levels import as_list, as_number, combine, match
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.limits import MAX_KNOWN

_UNSEEN = "Pass allow_new_levels=True to treat such a group as a typical one."
_EXACT = 1e-10  # a negative eigenvalue above minus this share of the variances is zero


class Grouping:
    """The observed combinations of one or more columns."""

    def __init__(self, columns: tuple[str, ...], table: Table) -> None:
        factors = [table.columns[name].factor for name in columns]
        self.columns, self.name = columns, ":".join(columns)
        self.labels = [factor.levels for factor in factors]
        self.codes, self.size = factors[0].codes, len(factors[0].levels)
        if len(columns) > 1:
            self.codes, self._members = combine(factors, len(table))
            self.size = len(self._members)
        if self.size < 2:
            raise DataError(
                f"The group '{self.name}' has only one level ({self.levels.tolist()[0]!r}), so its variance "
                "cannot be estimated. Remove the random term, or use data from several groups."
            )

    @property
    def n_observed(self) -> int:
        """How many of the levels have rows. They are the first."""
        return self.size

    @cached_property
    def levels(self) -> pd.Index:
        if len(self.columns) == 1:
            return pd.Index(self.labels[0], name=self.name, tupleize_cols=False)
        parts = [as_list(labels[codes]) for labels, codes in zip(self.labels, self._members.T, strict=True)]
        joined = [":".join(map(str, each)) for each in zip(*parts, strict=True)]
        if len(set(joined)) < len(joined):  # the labels hold colons themselves
            joined = [":".join(map(repr, each)) for each in zip(*parts, strict=True)]
        return pd.Index(joined, name=self.name)

    def locate(self, table: Table, allow_new_levels: bool) -> Integers:
        """Each new row's level, or -1 for an unseen one if that is allowed."""
        mend = None if allow_new_levels else _UNSEEN
        parts = [table.codes(name, each, mend) for name, each in zip(self.columns, self.labels, strict=True)]
        if len(parts) == 1:
            return parts[0]
        codes = pd.MultiIndex.from_arrays(self._members.T).get_indexer(pd.MultiIndex.from_arrays(parts))
        if mend is not None:
            table.reject(
                codes < 0,
                f"'{self.name}' has a level that the fit did not see",
                lambda row: ":".join(str(each[at[row]]) for each, at in zip(self.labels, parts, strict=True)),
                mend,
            )
        return codes


class Relatives(Grouping):
    """The levels of a column, and after them all other members of a pedigree or a tree.

    Attributes
    ----------
    members
        Each level's place in the `ancestry`.
    """

    def __init__(self, name: str, ancestry: Ancestry, observed: Grouping) -> None:
        if len(observed.columns) > 1:
            raise DataError(
                f"The ids of '{name}' must be in one column of the data, not in '{observed.name}'."
            )
        own = as_list(observed.labels[0])
        places = ancestry._places(own, f"'{observed.name}' has the id")
        if len(twice := np.flatnonzero(np.bincount(places)[places] > 1)):
            first, second, *_ = (own[k] for k in np.flatnonzero(places == places[twice[0]]))
            raise DataError(
                f"'{observed.name}' has {first!r} and {second!r} for one id of '{name}'. Use one."
            )
        others = np.setdiff1d(np.arange(len(ancestry._members)), places, assume_unique=True)
        self.ancestry, self.members, self._observed = ancestry, np.append(places, others), observed
        self.columns, self.name, self.codes = observed.columns, observed.name, observed.codes
        labels = own + _written_like(own, ancestry._members[others].tolist())
        self.labels, self.size = [pd.Index(labels, tupleize_cols=False).to_numpy()], len(labels)

    @property
    def n_observed(self) -> int:
        return self._observed.size

    def locate(self, table: Table, allow_new_levels: bool) -> Integers:
        factor = table.columns[self.name].factor
        labels = as_list(factor.levels)
        places = match_ids(labels, self.ancestry._members.tolist())
        codes = np.append(np.argsort(self.members), -1)[places][factor.codes]
        if not allow_new_levels:
            problem = f"'{self.name}' has an id that the {type(self.ancestry).__name__.lower()} lacks"
            table.reject(codes < 0, problem, lambda row: repr(labels[factor.codes[row]]), _UNSEEN)
        return codes


def _written_like(own: list[Any], others: list[Any]) -> list[Any]:
    """Ids as text if the data's `own` are, and else as numbers where that loses nothing."""
    if isinstance(own[0], str):
        return list(map(str, others))
    return [number if str(number := as_number(each)) == each else each for each in others]


def known_covariance(
    name: str, context: Mapping[str, Any], grouping: Grouping
) -> tuple[Grouping, LevelCovariance]:
    """The levels of ``gr(g, cov=name)``, and the covariance between them."""
    if not isinstance(given := context[name], Ancestry):
        return grouping, _known_matrix(name, given, grouping)
    relatives = Relatives(name, given, grouping)
    return relatives, Inherited(given, relatives.members, grouping.size)


def _known_matrix(name: str, frame: Any, grouping: Grouping) -> KnownMatrix:
    """The caller's matrix for the observed levels, in their order."""
    if not isinstance(frame, pd.DataFrame) or frame.shape[0] != frame.shape[1]:
        raise DataError(
            f"'{name}' must be a square pandas DataFrame with the levels of '{grouping.name}' as its index "
            f"and columns: pd.DataFrame({name}, index=labels, columns=labels). For a table of parents use "
            "tm.pedigree(), and for a tree tm.phylogeny()."
        )
    if grouping.size > MAX_KNOWN:
        raise DataError(
            f"'{grouping.name}' has {grouping.size:,} levels, but a known covariance is dense, and may join "
            f"at most {MAX_KNOWN:,}. Use tm.pedigree() or tm.phylogeny(), or fit fewer levels at a time."
        )
    rows, columns = (_positions(name, labels, grouping) for labels in (frame.index, frame.columns))
    try:
        matrix = np.ascontiguousarray(frame.iloc[rows, columns].to_numpy(np.float64, na_value=np.nan))
    except (TypeError, ValueError):
        raise DataError(f"'{name}' must hold only numbers.") from None
    if not np.isfinite(matrix).all():
        raise DataError(f"'{name}' has missing or infinite entries. Give every covariance a value.")
    if (matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max():
        raise DataError(f"'{name}' is not symmetric. Check that its rows and columns are labelled alike.")
    matrix = matrix + matrix.T
    matrix /= 2
    return KnownMatrix(_semidefinite(name, matrix))


def _semidefinite(name: str, matrix: Floats) -> Floats:
    """The matrix itself, if it is a covariance. Otherwise its diagonal is raised by what rounding took.

    Written with five decimals, a singular matrix has eigenvalues down to about -1e-5 sqrt(n).
    """
    from scipy.linalg import lapack

    variances = matrix.diagonal().copy()
    size = np.where(variances > 0, variances, variances.mean())
    most = 1e-5 * np.sqrt(len(matrix))
    for share in (_EXACT, 1e-8, 1e-7, 1e-6, 1e-5, most / 2, most) if variances.mean() > 0 else ():
        raised = matrix.copy()
        np.fill_diagonal(raised, variances + share * size)
        if lapack.dpotrf(raised.T, lower=True, clean=False, overwrite_a=True)[1] == 0:
            np.fill_diagonal(matrix, variances + (share > _EXACT) * share * size)
            return matrix
    raise DataError(
        f"'{name}' is not positive definite or semidefinite. It must hold covariances or correlations, not "
        "distances. If it was rounded, keep more digits."
    )


def _positions(name: str, labels: pd.Index, grouping: Grouping) -> Integers:
    if labels.has_duplicates:
        raise DataError(f"'{name}' has the label {labels[labels.duplicated()].tolist()[0]!r} more than once.")
    trimmed = [as_typed(label) if isinstance(label, str) else label for label in labels.tolist()]
    positions = match(grouping.levels.tolist(), trimmed)
    if absent := grouping.levels[positions < 0].tolist():
        raise DataError(
            f"'{name}' lacks {len(absent)} of the levels of '{grouping.name}', such as "
            f"{', '.join(map(repr, absent[:3]))}. Add them to its index and columns, or leave those rows out."
        )
    return positions
