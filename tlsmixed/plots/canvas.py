"""What every figure shares: its axes, the look of its groups, and literal text."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.data.temperature import symbol

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

# Okabe and Ito's colours for all kinds of colour vision, without the faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "<", ">", "p", "*")
LINES = ("-", "--", "-.", ":")
GREY = "#666666"
BAND_ALPHA = 0.2
#: Beyond this many, marks are rasterised, which keeps a PDF small.
MOST_VECTORS = 2_000
#: Beyond this many, groups get a panel each.
MOST_OVERLAID = 4


class Style(NamedTuple):
    """The look of one group."""

    color: Any
    marker: Any
    linestyle: str


class FittedLine(NamedTuple):
    """An estimate and its pointwise limits, `at` each of some values."""

    at: Floats
    estimate: Floats
    lower: Floats
    upper: Floats


def styles(count: int) -> list[Style]:
    """Distinct looks for `count` groups."""
    return [
        Style(
            COLOURS[i % len(COLOURS)],
            MARKERS[i % len(MARKERS)],
            LINES[i // len(COLOURS) % len(LINES)],
        )
        for i in range(count)
    ]


def shades() -> "Colormap":
    """From dark to light, without the faint yellow."""
    from matplotlib import colormaps, colors

    return colors.ListedColormap(colormaps["viridis"](np.linspace(0.0, 0.88, 256)))


def shaded_styles(shares: Iterable[float]) -> list[Style]:
    """Looks for ordered groups, which lie at these shares of the way along `shades`."""
    palette = shades()
    return [Style(palette(float(share)), MARKERS[i % len(MARKERS)], "-") for i, share in enumerate(shares)]


def panels(
    ax: "Axes | Iterable[Axes] | None",
    count: int = 1,
    columns: int | None = None,
    size: tuple[float, float] = (5.5, 3.8),
    **options: Any,
) -> "tuple[Figure, list[Axes]]":
    """The figure and `count` axes: the caller's, or new ones of `size` inches each.

    A caller's single axes shares its space with the other panels. New figures belong to pyplot, so that
    `plt.show()` shows them. `options` go to `Figure.subplots`.
    """
    columns = min(count, columns or max(math.ceil(math.sqrt(count)), 2 if count == 4 else 3))
    rows = math.ceil(count / columns)
    if ax is not None:
        axes = list(np.ravel(cast(Any, ax)))
        if len(axes) == 1 < count and (space := axes[0].get_subplotspec()):
            grid = space.subgridspec(rows, columns, height_ratios=options.get("height_ratios"))
            axes[0].set_subplotspec(grid[0])
            axes += [axes[0].figure.add_subplot(grid[k]) for k in range(1, count)]
        if len(axes) != count:
            raise ValueError(
                f"This figure has {count} panel(s), but ax= holds {len(axes)}. Pass {count}, or just one."
            )
        return axes[0].figure.figure, axes  # the second step leaves a subfigure

    figure = _new_figure((size[0] * columns, size[1] * rows))
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).ravel())
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    for panel in axes[:count]:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def _new_figure(size: tuple[float, float]) -> "Figure":
    import matplotlib.pyplot as plt

    figure: Any = plt.figure(figsize=size, layout="constrained")
    if "inline" in plt.get_backend():
        figure._ipython_display_ = partial(_display_once, figure)
    return figure


def _display_once(figure: Any) -> None:
    """A notebook shows a cell's value, and then every figure that is still open: close it in between."""
    import matplotlib.pyplot as plt
    from IPython.display import display

    del figure._ipython_display_
    display(figure)
    plt.close(figure)


def label_edges(axes: "Sequence[Axes]", x: str, y: str) -> None:
    """Label the axes of like panels once: along the bottom and the left."""
    boxes = [panel.get_position() for panel in axes]
    for panel, box in zip(axes, boxes, strict=True):
        if not any(np.isclose(other.x0, box.x0) and other.y0 < box.y0 for other in boxes):
            panel.set_xlabel(x)
        if not any(np.isclose(other.y0, box.y0) and other.x0 < box.x0 for other in boxes):
            panel.set_ylabel(y)


def log_axis(ax: "Axes", which: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers on it. Call it once the data are drawn."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1,) if decades > 3 else (1, 3) if decades > 1.6 else (1, 2, 5) if decades > 0.7 else range(1, 10)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter("{x:.10g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def percent(alpha: float) -> str:
    """The confidence level, as a label."""
    return literal(f"{100 * (1 - alpha):g}%")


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
    ax: "Axes",
    handles: "Sequence[Artist | tuple[Artist, ...]]",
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
        ncols=math.ceil(len(handles) / 11),
        **where,
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(literal(label))


def key(axes: "Sequence[Axes]", looks: Sequence[Style], labels: Iterable[object], title: object) -> None:
    """One legend for like panels, right of the top row."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], ms=5, **look._asdict()) for look in looks]
    legend(corner(axes), handles, labels, title, outside=True)


def corner(axes: "Sequence[Axes]") -> "Axes":
    """The last panel of the top row."""
    return max(axes, key=lambda panel: (round(panel.get_position().y1, 3), panel.get_position().x1))


def with_unit(name: str, unit: str | None) -> str:
    """An axis label, with its unit in brackets where that is known."""
    return literal(f"{name} ({unit})" if unit else name)


def temperature(unit: str | None) -> str:
    """The label of a temperature axis, whose unit is "C", "K", "F" or not stated."""
    return with_unit("Temperature", symbol(unit))
