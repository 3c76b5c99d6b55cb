"""The covariance between species that a phylogeny implies, for ``gr(species, cov=A)``."""

import math
import os
from collections import Counter

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.ancestry import Ancestry
from tlsmixed.data.levels import as_number
from tlsmixed.data.newick import Node, read_tree
from tlsmixed.display import Card
from tlsmixed.errors import DataError
from tlsmixed.numerics.recursion import Recursion
from tlsmixed.storage import Record


def phylogeny(tree: str | os.PathLike[str], correlation: bool = True) -> "Phylogeny":
    """Brownian motion along a tree, for ``gr(species, cov=A)``.

    No dense matrix is formed, so time and memory grow in step with the tips. Every tip gets a BLUP, whether
    it has data or not, and so does every inner node.

    Parameters
    ----------
    tree : str or path
        One rooted tree with branch lengths, as Newick or NEXUS text or the path of a file of it. An
        underscore in a tip's label matches a space in the data's.
    correlation : bool, default True
        Whether to scale each tip's variance to 1, so that a phylogenetic SD is in the response's units.

    Returns
    -------
    Phylogeny
        Given the name ``A``, it goes into a formula as ``(1 | gr(species, cov=A))``.

    Raises
    ------
    DataError
        If the text is not one tree, a tip has no name or a repeated one, or a length is missing or negative.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> A = tm.phylogeny("((a:1,b:1):3,c:4);")
    >>> A.covariance(["a", "b"])
          a     b
    a  1.00  0.75
    b  0.75  1.00
    """
    nodes = read_tree(tree)
    lengths = [0.0, *map(_length, nodes[1:])]
    tips = [k for k, node in enumerate(nodes) if node.is_tip]
    # An inner node at the end of a branch of no length is its parent over again. The root's effect is zero.
    inner = [k for k, node in enumerate(nodes) if not node.is_tip and lengths[k] > 0][::-1]
    numbers = dict(zip(tips + inner, range(len(nodes)), strict=False)) | {0: -1}
    for k, node in enumerate(nodes):
        if k not in numbers:
            numbers[k] = numbers[node.parent]
    parents = np.array([numbers[nodes[k].parent] for k in tips + inner])
    labels = _labels([nodes[k].name for k in tips], [nodes[k].name for k in inner])
    return Phylogeny(pd.Index(labels), parents, np.array(lengths)[tips + inner], len(tips), correlation)


def phylo_covariance(tree: str | os.PathLike[str], correlation: bool = True) -> pd.DataFrame:
    """The covariance of a tree's tips under Brownian motion: the length of the path that each pair shares.

    Parameters
    ----------
    tree : str or path
        One rooted tree with branch lengths, as Newick or NEXUS text or the path of a file of it. Tip labels
        are kept as written, underscores included, less any quotes.
    correlation : bool, default True
        Whether to scale the diagonal to 1, so that a phylogenetic SD is in the response's units.

    Returns
    -------
    DataFrame
        The covariance or correlation matrix, labelled by tip on both axes, in the tree's order.

    Raises
    ------
    DataError
        If the text is not one tree, a tip has no name or a repeated one, a length is missing or negative,
        or there are more than 16,000 tips.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> tm.phylo_covariance("((a:1,b:1):3,c:4);")
          a     b    c
    a  1.00  0.75  0.0
    b  0.75  1.00  0.0
    c  0.00  0.00  1.0

    For a model, `phylogeny` gives the same fit without the matrix.
    """
    return phylogeny(tree, correlation).covariance()


class Phylogeny(Ancestry, kind="phylogeny"):
    """A rooted tree with branch lengths, as `tm.phylogeny` gives it.

    Attributes
    ----------
    labels : Index
        The tips, in the tree's order.
    """

    _remedy = "Check the spelling, add them to the tree, or leave them out."

    def __init__(
        self, members: pd.Index, parents: Integers, lengths: Floats, tips: int, correlation: bool
    ) -> None:
        """The members are the tips and then the inner nodes, each before its parent. The root is -1."""
        order = np.arange(len(members) - 1, -1, -1)
        parents = np.arange(-1, len(members))[parents.reshape(len(members), 1) + 1]  # which checks a file's
        self.labels, self._members, self._correlation = members[:tips], members, correlation
        self._lengths = lengths = lengths.reshape(len(members))
        self._depths = Recursion(order, parents, np.ones(parents.shape), lengths).passed_on(lengths)
        heights, units = self._depths[:tips], np.ones(len(members))
        if not ((heights > 0).all() if correlation else heights.any()):
            name = self.labels[heights <= 0][0]
            raise DataError(f"The tip {name!r} lies on the root. Give its branch a length.")
        if correlation:
            units[:tips], units[tips:] = heights, heights.mean()
        self._variances = self._depths / units
        self._recursion = Recursion(order, parents, np.sqrt(units[parents] / units[:, None]), lengths / units)

    def _record(self) -> Record:
        return {
            "members": self._members,
            "parents": self._recursion.parents,
            "lengths": self._lengths,
            "tips": len(self.labels),
            "correlation": self._correlation,
        }

    def _card(self) -> Card:
        heights = self._depths[: len(self.labels)]
        counts = {"tips": len(heights), "inner nodes": len(self._members) - len(heights)}
        sizes = {"least height": heights.min(), "greatest height": heights.max()}
        return Card("Phylogeny", pd.DataFrame(counts | sizes, [""]))


def _labels(tips: list[str], inner: list[str]) -> list[str]:
    """An inner node is numbered, unless it has a name of its own that is no measure of support."""
    for name, count in Counter(tips).items():
        if not name or count > 1:
            raise DataError(f"Each tip needs a name of its own, but one is {name or 'unnamed'!r}.")
    counts, labels = Counter(tips + inner), list(tips)
    for number, name in zip(range(len(inner), 0, -1), inner, strict=True):
        if counts[name] > 1 or not any(map(str.isalpha, name)):
            name = f"node{number}"
            while name in counts:
                name += "'"
        labels.append(name)
    return labels


def _length(node: Node) -> float:
    length = as_number(node.length)
    if length is None or not 0 <= length < math.inf:
        where = f"to {node.name!r}" if node.name else "inside the tree"
        raise DataError(
            f"A branch {where} has a missing or negative length. Every branch needs one of 0 or more."
        )
    return length
