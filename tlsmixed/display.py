"""How a result shows itself: the same content as text and, in a notebook, as HTML."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

_TABLE = {"float_format": "{:.5g}".format, "max_rows": 60}


class Card(NamedTuple):
    title: str
    table: pd.DataFrame
    notes: Sequence[str] = ()


def as_text(markup: str) -> str:
    """HTML in which a notebook sets no mathematics, so that a level named ``$1`` stays as it is."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


class Displayed(ABC):
    @abstractmethod
    def _card(self) -> Card:
        """What to show. It should be quick to work out."""

    def __repr__(self) -> str:
        title, table, notes = self._card()
        return "\n".join([title, table.to_string(**_TABLE), *notes])

    def _repr_html_(self) -> str:
        title, table, notes = self._card()
        lines = (f"<p>{html.escape(note)}</p>" for note in notes)
        return as_text("".join([f"<p><b>{html.escape(title)}</b></p>", table.to_html(**_TABLE), *lines]))
