"""What pedigrees and trees share: labelled members, each of which inherits its effect from its parents."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.columns import as_typed
from tlsmixed.data.levels import match
from tlsmixed.display import Displayed
from tlsmixed.errors import DataError, listing
from tlsmixed.limits import MAX_TIPS
from tlsmixed.numerics.recursion import Recursion
from tlsmixed.storage import Stored

_WHOLE_FLOAT = re.compile(r"^(\d+)\.0$")
_PANEL = 2**22  # entries of a matrix that are worked out at a time


class Ancestry(Stored, Displayed):
    """The base of `Pedigree` and `Phylogeny`, either of which is the `A` of ``gr(id, cov=A)``.

    Attributes
    ----------
    labels : Index
        The animals of a pedigree, or the tips of a tree.
    """

    labels: pd.Index
    #: All members, which are `labels` and then any inner nodes; how they inherit; and each one's variance.
    _members: pd.Index
    _recursion: Recursion
    _variances: Floats

    @property
    @abstractmethod
    def _remedy(self) -> str:
        """What to do about labels that are not found."""

    def covariance(self, labels: Iterable[Any] | None = None) -> pd.DataFrame:
        """The dense matrix, to look at or to use elsewhere. A model does not need it.

        Parameters
        ----------
        labels : list, optional
            The animals or tips that are wanted, at most 16,000. By default, all.

        Returns
        -------
        DataFrame
            A pedigree's additive relationships, or a tree's covariances, labelled on both axes.
        """
        names = self.labels if labels is None else pd.Index(list(labels))
        if len(names) > MAX_TIPS:
            raise DataError(
                f"A matrix for {len(names):,} tips or animals needs {len(names) ** 2 / 2**27:,.0f} GiB. The "
                f"limit is {MAX_TIPS:,}. In gr(), tm.phylogeny() and tm.pedigree() need no matrix."
            )
        chosen, size = self._places(names.tolist(), "A matrix was asked for"), len(self._members)
        matrix, width = np.empty((len(names), len(names))), 1 + _PANEL // size
        for first in range(0, len(names), width):
            units = np.equal.outer(np.arange(size), chosen[first : first + width])
            matrix[:, first : first + width] = self._recursion.times(units)[chosen]
        return pd.DataFrame(matrix, names, names, copy=False)

    def simulate(self, sd: float = 1.0, seed: Any = None) -> pd.Series:
        """Draw an effect for every animal or tip, such as its breeding value.

        Parameters
        ----------
        sd : float
            The effects have the covariance ``sd**2 * covariance()``.
        seed : int or Generator, optional
            The seed of the random numbers. The same seed gives the same effects.

        Returns
        -------
        Series
            The effects, by label.
        """
        if not 0 <= sd < np.inf:
            raise ValueError(f"sd must be a finite number from 0 up, not {sd!r}.")
        effects = self._recursion @ np.random.default_rng(seed).normal(0, sd, len(self._members))
        return pd.Series(effects[: len(self.labels)], self.labels, name="effect")

    def _places(self, labels: list[Any], subject: str) -> Integers:
        """The members that have these labels. `subject` begins the message if some are not found."""
        places = match_ids(labels, self._members.tolist())
        if absent := [repr(labels[k]) for k in np.flatnonzero(places < 0)]:
            kind = type(self).__name__.lower()
            raise DataError(f"{subject} {listing(absent, most=3)}, which the {kind} lacks. {self._remedy}")
        return places


def match_ids(labels: Sequence[Any], ids: Sequence[Any]) -> Integers:
    """The position of each label among the ids, or -1.

    Where that is unambiguous, text matches a number, '12.0' matches '12', and an underscore matches a space.
    """
    places = match(labels, ids)
    if len(absent := np.flatnonzero(places < 0)):
        plain = pd.Series([_plain(each) for each in ids], dtype=object).drop_duplicates(keep=False)
        found = match([_plain(labels[k]) for k in map(int, absent)], plain.tolist())
        places[absent] = np.append(plain.index, -1)[found]
    return places


def _plain(label: Any) -> Any:
    return _WHOLE_FLOAT.sub(r"\1", as_typed(label)).replace("_", " ") if isinstance(label, str) else label
