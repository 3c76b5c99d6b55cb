"""MkDocs hooks, so that one Markdown source reads well on a code host and on the site."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    """Code hosts need a bar in a table's code span escaped, and Python-Markdown would show the backslash."""
    return re.sub(r"`[^`\n]*`", lambda span: span[0].replace(r"\|", "|"), markdown)
