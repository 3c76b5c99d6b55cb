"""The covariance between species that a phylogeny implies, for ``gr(species, cov=A)``."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import DataError


def phylo_covariance(tree: str | os.PathLike[str], correlation: bool = True) -> pd.DataFrame:
    """The covariance of a tree's tips under Brownian motion: the length of the path that each pair shares.

    Parameters
    ----------
    tree : str or path
        One rooted tree with branch lengths, as Newick text or the path of a file of it. Tip labels are kept
        as written, underscores included, less any quotes.
    correlation : bool
        Whether to scale the diagonal to 1, so that a phylogenetic SD is in the response's units.

    Returns
    -------
    DataFrame
        Labelled by tip on both axes, in the tree's order.

    Raises
    ------
    DataError
        If the text is not one tree, a tip has no name or a repeated one, or a length is missing or negative.
    """
    tips, forks = _walk(_read(tree))
    names, heights = pd.Index(tips), np.array(list(tips.values()))
    if not (heights > 0).all():
        raise DataError(f"The tip {names[heights <= 0][0]!r} lies on the root. Give its branch a length.")
    matrix = np.diag(heights)
    for k, depth in enumerate(forks):  # two tips part at the shallowest fork between them
        matrix[k + 1, : k + 1] = matrix[: k + 1, k + 1] = np.minimum(matrix[k, : k + 1], depth)
    return pd.DataFrame(matrix / np.sqrt(heights * heights[:, None]) if correlation else matrix, names, names)


def _read(tree: str | os.PathLike[str]) -> Any:
    import newick

    is_text = isinstance(tree, str) and "(" in tree and not os.path.isfile(tree)
    text = str(tree) if is_text else Path(tree).read_text(encoding="utf-8-sig")
    try:
        roots = newick.loads(text.strip(), strip_comments=True)
    except (ValueError, AssertionError, IndexError, RecursionError) as error:
        raise DataError(f"The tree cannot be read as Newick text ({error}).") from None
    if len(roots) != 1 or roots[0].is_leaf:
        raise DataError("The text must hold exactly one Newick tree, as in '((a:1,b:1):1,c:2);'.")
    return roots[0]


def _walk(root: Any) -> tuple[dict[str, float], list[float]]:
    """Each tip's distance from the root, and that of the fork between each tip and the next."""
    tips: dict[str, float] = {}
    forks: list[float] = []
    waiting: list[tuple[Any, float, float | None]] = [(root, 0.0, None)]
    while waiting:
        node, depth, fork = waiting.pop()
        forks += [] if fork is None else [fork]
        children = [
            (each, depth + _length(each), depth if k else None) for k, each in enumerate(node.descendants)
        ]
        waiting += reversed(children)
        if not children:
            name = node.unquoted_name if node.name else None
            if not name or name in tips:
                raise DataError(f"Each tip needs a name of its own, but one is {name or 'unnamed'!r}.")
            tips[name] = depth
    return tips, forks


def _length(node: Any) -> float:
    try:
        length = float(node._length)  # the public attribute reads a missing length as 0
    except (TypeError, ValueError):
        length = np.nan
    if not 0 <= length < np.inf:
        where = f"to {node.name!r}" if node.name else "inside the tree"
        raise DataError(
            f"A branch {where} has a missing or negative length. Every branch needs one of 0 or more."
        )
    return length
