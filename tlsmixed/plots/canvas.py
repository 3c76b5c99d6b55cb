"""What every figure shares: its axes, the look of its groups, and literal text."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours for all kinds of colour vision, without the faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*")
LINES = ("-", "--", "-.", ":")
GREY = "#666666"
BAND_ALPHA = 0.2
TEMPERATURE = "Temperature (°C)"


class Style(NamedTuple):
    """The look of one group."""

    color: Any
    marker: str
    linestyle: str


def styles(count: int, ordered: bool = False) -> list[Style]:
    """Distinct looks for `count` groups; `ordered` ones run from dark to light."""
    if ordered:
        from matplotlib import colormaps

        shades = colormaps["viridis"](np.linspace(0.0, 0.88, count))
        return [Style(tuple(shade), MARKERS[i % len(MARKERS)], "-") for i, shade in enumerate(shades)]
    return [
        Style(
            COLOURS[i % len(COLOURS)],
            MARKERS[i % len(MARKERS)],
            LINES[i // len(COLOURS) % len(LINES)],
        )
        for i in range(count)
    ]


def panels(
    ax: Axes | Iterable[Axes] | None,
    count: int = 1,
    columns: int | None = None,
    size: tuple[float, float] = (5.5, 3.8),
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """The figure and `count` axes: the caller's, or new ones of `size` inches each.

    New figures belong to pyplot, so that `plt.show()` shows them. `options` go to
    `Figure.subplots`.
    """
    if ax is not None:
        given = list(np.ravel(cast(Any, ax)))
        if len(given) != count:
            raise ValueError(
                f"This figure has {count} panel(s), but ax= holds {len(given)}. "
                f"Pass {count} axes, or leave ax out."
            )
        owner = given[0].figure
        return owner.figure, given  # the second step leaves a subfigure

    columns = min(count, columns or math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure = _new_figure((size[0] * columns, size[1] * rows))
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).ravel())
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    for panel in axes[:count]:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def _new_figure(size: tuple[float, float]) -> Figure:
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=size, layout="constrained")
    if "inline" in plt.get_backend():
        _show_once(figure)
    return figure


def _show_once(figure: Figure) -> None:
    """A notebook shows a cell's value and then every open figure: close it between."""
    import matplotlib.pyplot as plt

    ipython = sys.modules.get("IPython")
    if ipython is not None and ipython.get_ipython() is not None:
        figure._ipython_display_ = lambda: _display(figure, plt)  # type: ignore[attr-defined]


def _display(figure: Any, plt: Any) -> None:
    from IPython.display import display

    del figure._ipython_display_
    display(figure)
    plt.close(figure)


def literal(text: object) -> str:
    """Users' text, escaped so that matplotlib prints it and does not typeset it."""
    from matplotlib import rcParams

    if not rcParams["text.usetex"]:
        return str(text).replace("$", r"\$")
    return str(text).translate(_TEX)


_TEX = str.maketrans(
    {sign: "\\" + sign for sign in "$%&#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def legend(
    ax: Axes,
    handles: Sequence[Artist | tuple[Artist, ...]],
    labels: Iterable[object],
    title: object = None,
    outside: bool = False,
) -> None:
    """A legend of users' text. `outside` puts it right of the axes, clear of data."""
    where: dict[str, Any] = {"loc": "best"}
    if outside:
        where = {"loc": "upper left", "bbox_to_anchor": (1.02, 1.0), "borderaxespad": 0}
    # Matplotlib before 3.10 drops labels that begin with "_", so they are set after.
    box = ax.legend(
        handles,
        [" "] * len(handles),
        title=None if title is None else literal(title),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        ncols=math.ceil(len(handles) / 14),
        **where,
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(literal(label))


def with_unit(name: str, unit: str | None) -> str:
    """An axis label, with its unit in brackets where that is known."""
    return literal(f"{name} ({unit})" if unit else name)
