"""Read one tree from Newick or NEXUS text, without recursion: a tree may be as deep as it has tips."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tlsmixed.errors import DataError

_NEWICK_TOKEN = re.compile(r"'(?:[^']|'')*'|[^][(),;:'\s][^][(),;:\r\n]*|\S")
_NEXUS_TOKEN = re.compile(r"'(?:[^']|'')*'|[^][,;='\s]+|\S")
_IN_COMMENT = re.compile(r"[][]")
_ONE_TREE = "The text must hold exactly one Newick tree, as in '((a:1,b:1):1,c:2);'."


@dataclass(slots=True)
class Node:
    """Nodes are numbered as they open, so a parent comes before its children."""

    parent: int
    name: str = ""
    length: str | None = None
    is_tip: bool = True


def read_tree(tree: str | os.PathLike[str]) -> list[Node]:
    """The nodes of a tree, from its text or the path of its file."""
    is_text = isinstance(tree, str) and "(" in tree and not os.path.isfile(tree)
    text = str(tree) if is_text else Path(tree).read_text(encoding="utf-8-sig")
    return _nexus(text) if re.match(r"\s*#nexus", text, re.IGNORECASE) else _newick(text)


def _newick(text: str) -> list[Node]:
    nodes, at, has_ended = [Node(-1)], 0, False
    for place, token in _tokens(text, _NEWICK_TOKEN):
        node = nodes[at]
        if has_ended and token != ";":
            raise DataError(_ONE_TREE)
        if token == ":" and node.length is None:
            node.length = ""
        elif token == "(" and node.is_tip and not node.name and node.length is None:
            node.is_tip, parent, at = False, at, len(nodes)
            nodes.append(Node(parent))
        elif token == "," and at:
            at = len(nodes)
            nodes.append(Node(node.parent))
        elif token == ")" and at:
            at = node.parent
        elif token == ";" and not at:
            has_ended = True
        elif token[0] in "(),;:[]" or token == "'" or node.length or (node.name and node.length is None):
            raise DataError(f"The tree cannot be read as Newick text: {token!r} at character {place + 1:,}.")
        elif node.length is None:
            node.name = _unquoted(token)
        else:
            node.length = token
    if at:
        raise DataError("The tree cannot be read as Newick text: a bracket is never closed.")
    if nodes[0].is_tip:
        raise DataError(_ONE_TREE)
    return nodes


def _nexus(text: str) -> list[Node]:
    """Tips may go by the keys of a TRANSLATE command, or by their numbers in the list of taxa."""
    trees, names, block = [], {}, ""
    for (first, *words), after_equals in _commands(text):
        if (command := first.lower()) == "begin":
            block = "".join(words).lower()
        elif command == "taxlabels":
            names = {str(k): name for k, name in enumerate(words, 1)} | {name: name for name in words}
        elif block == "trees" and command == "translate":
            names |= zip(words[::2], words[1::2], strict=False)
        elif block == "trees" and command in ("tree", "utree"):
            trees.append(after_equals)
    if len(trees) != 1:
        raise DataError(f"The NEXUS text has {len(trees):,} trees in TREES blocks. It must hold exactly one.")
    nodes = _newick(text[trees[0]])
    for node in nodes:
        node.name = names.get(node.name, node.name) if node.is_tip else node.name
    return nodes


def _commands(text: str) -> Iterator[tuple[list[str], slice]]:
    """Each NEXUS command's words before any equals sign, and the span of the text after it."""
    words, start = list[str](), 0
    for place, token in _tokens(text + ";", _NEXUS_TOKEN):
        if token == ";":
            if words:
                yield words, slice(start or place, place)
            words, start = [], 0
        elif token == "=":
            start = start or place + 1
        elif not start and token.lower() not in (",", "#nexus"):
            words.append(_unquoted(token))


def _unquoted(token: str) -> str:
    return token[1:-1].replace("''", "'") if token[0] == "'" else token


def _tokens(text: str, token: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Each mark, name and number with its place. Comments, in square brackets that may nest, are left out."""
    place = depth = 0
    while found := (_IN_COMMENT if depth else token).search(text, place):
        place, word = found.end(), found[0]
        if depth or word == "[":
            depth += 1 if word == "[" else -1
        else:
            yield found.start(), word.rstrip()
    if depth:
        raise DataError("The tree cannot be read as Newick text: a comment is never closed.")
