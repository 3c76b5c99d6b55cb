"""The covariance between species that a phylogeny implies, for ``gr(species, cov=A)``."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.levels import as_number
from tlsmixed.errors import DataError
from tlsmixed.limits import MAX_TIPS

_TOKEN = re.compile(r"'(?:[^']|'')*'|[^][(),;:'\s][^][(),;:\r\n]*|\S")
_IN_COMMENT = re.compile(r"[][]")
_ONE_TREE = "The text must hold exactly one Newick tree, as in '((a:1,b:1):1,c:2);'."


def phylo_covariance(tree: str | os.PathLike[str], correlation: bool = True) -> pd.DataFrame:
    """The covariance of a tree's tips under Brownian motion: the length of the path that each pair shares.

    Parameters
    ----------
    tree : str or path
        One rooted tree with branch lengths, as Newick text or the path of a file of it. Tip labels are kept
        as written, underscores included, less any quotes.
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

    Given the name ``A``, the matrix goes into a formula as ``(1 | gr(species, cov=A))``.
    """
    tips, forks = _walk(_read(tree))
    names, heights = pd.Index(tips), np.array(list(tips.values()))
    if len(tips) > MAX_TIPS:
        raise DataError(
            f"The tree has {len(tips):,} tips, so its matrix needs {8 * len(tips) ** 2 / 2**30:,.0f} GiB. "
            f"The limit is {MAX_TIPS:,}. Prune it to the species in the data."
        )
    if correlation and not (heights > 0).all():
        raise DataError(f"The tip {names[heights <= 0][0]!r} lies on the root. Give its branch a length.")
    matrix = np.diag(heights)
    for k, row in enumerate(matrix):  # two tips part at the shallowest fork between them
        row[k + 1 :] = np.minimum.accumulate(forks[k:])
        row[:k] = np.minimum.accumulate(forks[:k][::-1])[::-1]
        if correlation:
            row /= np.sqrt(heights * heights[k])
    return pd.DataFrame(matrix, names, names, copy=False)


@dataclass
class _Node:
    """Nodes are numbered as they open, so a parent comes before its children."""

    parent: int
    name: str = ""
    length: str | None = None
    is_tip: bool = True


def _read(tree: str | os.PathLike[str]) -> list[_Node]:
    """The nodes of Newick text. No recursion is used, since a tree may be as deep as it has tips."""
    is_text = isinstance(tree, str) and "(" in tree and not os.path.isfile(tree)
    text = str(tree) if is_text else Path(tree).read_text(encoding="utf-8-sig")
    nodes, at, has_ended = [_Node(-1)], 0, False
    for place, token in _tokens(text):
        node = nodes[at]
        if has_ended and token != ";":
            raise DataError(_ONE_TREE)
        if token == "(" and node == _Node(node.parent):
            node.is_tip, parent, at = False, at, len(nodes)
            nodes.append(_Node(parent))
        elif token == "," and at:
            at = len(nodes)
            nodes.append(_Node(node.parent))
        elif token == ")" and at:
            at = node.parent
        elif token == ";" and not at:
            has_ended = True
        elif token == ":" and node.length is None:
            node.length = ""
        elif token[0] in "(),;:[]" or token == "'" or node.length or (node.name and node.length is None):
            raise DataError(f"The tree cannot be read as Newick text: {token!r} at character {place + 1:,}.")
        elif node.length is None:
            node.name = token[1:-1].replace("''", "'") if token[0] == "'" else token
        else:
            node.length = token
    if at:
        raise DataError("The tree cannot be read as Newick text: a bracket is never closed.")
    if nodes[0].is_tip:
        raise DataError(_ONE_TREE)
    return nodes


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    """Each mark, name and number with its place. Comments, in square brackets that may nest, are left out."""
    place = depth = 0
    while found := (_IN_COMMENT if depth else _TOKEN).search(text, place):
        place = found.end()
        if depth or found[0] == "[":
            depth += 1 if found[0] == "[" else -1
        else:
            yield found.start(), found[0].rstrip()
    if depth:
        raise DataError("The tree cannot be read as Newick text: a comment is never closed.")


def _walk(nodes: list[_Node]) -> tuple[dict[str, float], Floats]:
    """Each tip's distance from the root, and that of the fork between each tip and the next."""
    tips: dict[str, float] = {}
    depths, forks = [0.0], []
    for number, node in enumerate(nodes[1:], 1):
        depths.append(depths[node.parent] + _length(node))
        if node.parent != number - 1:  # it is not a first child
            forks.append(depths[node.parent])
        if node.is_tip:
            if not node.name or node.name in tips:
                raise DataError(f"Each tip needs a name of its own, but one is {node.name or 'unnamed'!r}.")
            tips[node.name] = depths[-1]
    return tips, np.array(forks)


def _length(node: _Node) -> float:
    length = as_number(node.length)
    if length is None or not 0 <= length < np.inf:
        where = f"to {node.name!r}" if node.name else "inside the tree"
        raise DataError(
            f"A branch {where} has a missing or negative length. Every branch needs one of 0 or more."
        )
    return length
